//! Arrays going back to Python, and the small services that the Python layer asks for.

use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyReadwriteArray1,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use reshuffle::{Centering, Data, Rows, Scheme};

use crate::control::{Control, exception};
use crate::input::{self, Dataset, Design, choice};

pub type Vector<'py, T = f64> = Bound<'py, PyArray1<T>>;
pub type Field<T> = (&'static str, fn(&T) -> f64);

/// One array for each field, with NaN for each outcome that has no result.
pub fn fields<'py, T>(
    py: Python<'py>,
    results: &[Option<T>],
    fields: &[Field<T>],
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, read) in fields {
        dict.set_item(
            name,
            PyArray1::from_iter(
                py,
                results.iter().map(|result| result.as_ref().map_or(f64::NAN, read)),
            ),
        )?;
    }
    Ok(dict)
}

/// One row for each outcome, filled out with NaN; `None` if all are empty.
pub fn rows<'py>(
    py: Python<'py>,
    mut rows: Vec<Vec<f64>>,
) -> PyResult<Option<Bound<'py, PyArray2<f64>>>> {
    let shape = [rows.len(), rows.iter().map(Vec::len).max().unwrap_or(0)];
    rows.iter_mut().for_each(|row| row.resize(shape[1], f64::NAN));
    let flat = if shape[0] == 1 { rows.remove(0) } else { rows.into_iter().flatten().collect() };
    (shape[1] > 0).then(|| flat.into_pyarray(py).reshape(shape)).transpose()
}

/// A statistic's samples and columns, and whether it is binary, an extreme, or tests a shift.
#[pyfunction]
pub fn describe(
    #[pyo3(from_py_with = input::statistic)] statistic: reshuffle::Statistic,
) -> (&'static str, usize, bool, bool, bool) {
    (
        statistic.takes().into(),
        statistic.columns(),
        statistic.is_binary(),
        statistic.is_extreme(),
        statistic.tests_a_shift(),
    )
}

/// The statistic of each outcome or, with `effect`, the effect that a test of it is about.
#[pyfunction]
pub fn measure<'py>(
    py: Python<'py>,
    data: Dataset,
    #[pyo3(from_py_with = input::statistic)] statistic: reshuffle::Statistic,
    effect: bool,
    control: Control,
) -> PyResult<Option<Vector<'py>>> {
    let input = data.get()?;
    let of = |data: Data| {
        if effect { reshuffle::effect(data, statistic) } else { statistic.of(data).map(Some) }
    };
    let found = control.run(py, |control| {
        input.apply(of, |outcomes| outcomes.each(control, 0.0, |_, rows, _| of(Data::Rows(rows))))
    })?;
    let values: Option<Vec<f64>> =
        found.into_iter().map(|value| value.unwrap_or(Some(f64::NAN))).collect();
    Ok(values.map(|values| values.into_pyarray(py)))
}

#[pyfunction]
pub fn prepared<'py>(
    values: PyReadonlyArray1<'py, f64>,
    design: Design,
    epsilon: f64,
    shift: f64,
    center: &Bound<'py, PyAny>,
) -> PyResult<Vector<'py>> {
    let centering = if center.is_none() { Centering::None } else { choice("center", center)? };
    let rows = Rows { epsilon, ..Rows::new(values.as_slice()?, design.get()?) };
    Ok(reshuffle::prepared(&rows, shift, centering).map_err(exception)?.into_pyarray(center.py()))
}

#[pyfunction]
pub fn restore_decimals(
    mut columns: PyReadwriteArray1<f64>,
    rows: usize,
    epsilon: f64,
) -> PyResult<()> {
    columns
        .as_slice_mut()?
        .chunks_mut(rows.max(1))
        .for_each(|column| reshuffle::restore_decimals(column, epsilon));
    Ok(())
}

#[pyfunction]
pub fn conditioning(
    variables: Vec<Vec<PyReadonlyArray1<f64>>>,
    paired: bool,
    epsilon: f64,
) -> PyResult<f64> {
    let slices = variables.iter().map(|all| all.iter().map(|own| own.as_slice()).collect());
    Ok(reshuffle::worst_conditioning(&slices.collect::<Result<Vec<_>, _>>()?, paired, epsilon))
}

/// The standard deviation of each column.
#[pyfunction]
pub fn spreads(values: PyReadonlyArray2<f64>) -> Vec<f64> {
    values
        .as_array()
        .columns()
        .into_iter()
        .map(|column| reshuffle::spread(column.to_vec()))
        .collect()
}

#[pyfunction]
pub fn block_length(
    design: Design,
    #[pyo3(from_py_with = input::scheme)] scheme: Scheme,
    columns: &Bound<PyAny>,
) -> PyResult<Option<f64>> {
    let design = design.get()?;
    let mut longest = None;
    for column in columns.try_iter()? {
        let column: PyReadonlyArray1<f64> = column?.extract()?;
        if let Scheme::Blocks { length, .. } =
            scheme.fitted(&design, [column.as_slice()?]).map_err(exception)?
        {
            longest = if length > longest { length } else { longest };
        }
    }
    Ok(longest)
}
