//! Batches of simulated data sets: one for each outcome, each with a seed of its own.

use numpy::IntoPyArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use reshuffle::{Bootstrap, Data, Jackknifed, Permutation, Statistic};

use crate::control::Control;
use crate::input::{self, Dataset, Input, choice};
use crate::values::Vector;

/// `work(seed, data, control)` for each data set, which takes about `resamples` passes over its rows.
fn each<T: Send>(
    py: Python,
    data: &Dataset,
    seeds: &[u64],
    resamples: f64,
    control: Control,
    work: impl Fn(u64, Data, &reshuffle::Control) -> reshuffle::Result<T> + Sync + Send,
) -> PyResult<Vec<Option<T>>> {
    let outcomes = match data.get()? {
        Input::Many(outcomes) if outcomes.count() == seeds.len() => outcomes,
        _ => return Err(PyValueError::new_err("a batch needs one outcome for each seed")),
    };
    let nanos = resamples * (15.0 + 0.2 * outcomes.design.rows() as f64);
    control.run(py, |control| {
        outcomes.each(control, nanos, |number, rows, nested| {
            work(seeds[number], Data::Rows(rows), nested)
        })
    })
}

/// For each data set and method, two limits.
#[pyfunction]
pub fn simulated_intervals<'py>(
    py: Python<'py>,
    data: Dataset,
    #[pyo3(from_py_with = input::statistic)] statistic: Statistic,
    #[pyo3(from_py_with = input::bootstrap_options)] options: Bootstrap,
    methods: Vec<Bound<'py, PyAny>>,
    seeds: Vec<u64>,
    control: Control,
) -> PyResult<Vector<'py>> {
    let parse = |name: &Bound<PyAny>| (!name.eq("t")?).then(|| choice("method", name)).transpose();
    let methods = methods.iter().map(parse).collect::<PyResult<Vec<_>>>()?;
    let all = each(py, &data, &seeds, options.resamples as f64, control, |seed, data, control| {
        reshuffle::study::limits(&Bootstrap { seed, ..options }, data, statistic, &methods, control)
    })?;
    let limits =
        all.into_iter().flat_map(|limits| limits.unwrap_or(vec![[f64::NAN; 2]; methods.len()]));
    Ok(limits.flatten().collect::<Vec<_>>().into_pyarray(py))
}

#[pyfunction]
pub fn simulated_pvalues<'py>(
    py: Python<'py>,
    data: Dataset,
    #[pyo3(from_py_with = input::statistic)] statistic: Statistic,
    #[pyo3(from_py_with = input::test_options)] options: Permutation,
    seeds: Vec<u64>,
    control: Control,
) -> PyResult<Vector<'py>> {
    let all = each(py, &data, &seeds, options.resamples as f64, control, |seed, data, control| {
        Ok(Permutation { seed, ..options }.run(data, statistic, control)?.verdict.pvalue)
    })?;
    Ok(all
        .into_iter()
        .map(|pvalue| pvalue.unwrap_or(f64::NAN))
        .collect::<Vec<_>>()
        .into_pyarray(py))
}

#[pyfunction]
pub fn t_interval(
    estimate: f64,
    standard_error: f64,
    df: f64,
    #[pyo3(from_py_with = input::bootstrap_options)] options: Bootstrap,
) -> [f64; 2] {
    Jackknifed { estimate, standard_error, df, ..Jackknifed::default() }.t_interval(options.request)
}
