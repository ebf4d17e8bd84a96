//! The bootstrap and the jackknife of built-in statistics.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use reshuffle::{Bootstrap, Bootstrapped, Data, Error, Interval, Jackknifed, Statistic};

use crate::control::Control;
use crate::input::{self, Dataset};
use crate::values::{fields, rows};

pub fn intervals<'py>(
    py: Python<'py>,
    intervals: &[Option<Interval>],
) -> PyResult<Bound<'py, PyDict>> {
    let dict = fields(
        py,
        intervals,
        &[
            ("estimate", |it| it.estimate),
            ("bias", |it| it.bias),
            ("standard_error", |it| it.standard_error),
            ("low", |it| it.limits[0]),
            ("high", |it| it.limits[1]),
            ("low_error", |it| it.mc_error[0]),
            ("high_error", |it| it.mc_error[1]),
            ("failed", |it| it.failed as f64),
        ],
    )?;
    let methods: Vec<Option<&str>> =
        intervals.iter().map(|interval| Some(interval.as_ref()?.method.into())).collect();
    dict.set_item("methods", methods)?;
    Ok(dict)
}

#[pyfunction]
pub fn bootstrap<'py>(
    py: Python<'py>,
    data: Dataset,
    #[pyo3(from_py_with = input::statistic)] statistic: Statistic,
    #[pyo3(from_py_with = input::bootstrap_options)] options: Bootstrap,
    known: Option<PyReadonlyArray1<f64>>,
    keep: bool,
    control: Control,
) -> PyResult<Bound<'py, PyDict>> {
    let (input, known) =
        (data.get()?, known.as_ref().map_or(Ok(&[][..]), |known| known.as_slice())?);
    let results = control.run(py, |control| {
        input.apply(
            |data| options.resume(data, statistic, known, control),
            |outcomes| options.run_many(outcomes, statistic, keep, control),
        )
    })?;
    bootstrapped(py, results, keep)
}

pub fn bootstrapped<'py>(
    py: Python<'py>,
    results: Vec<Option<Bootstrapped>>,
    keep: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = intervals(
        py,
        &results.iter().map(|result| Some(result.as_ref()?.interval)).collect::<Vec<_>>(),
    )?;
    dict.set_item("drew_rows", results.iter().flatten().all(|result| result.drew_rows))?;
    let replicates = results
        .into_iter()
        .map(|result| result.filter(|_| keep).map_or(Vec::new(), |result| result.replicates));
    dict.set_item("replicates", rows(py, replicates.collect())?)?;
    Ok(dict)
}

pub fn jackknifed<'py>(
    py: Python<'py>,
    results: Vec<Option<Jackknifed>>,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = fields(
        py,
        &results,
        &[
            ("estimate", |it| it.estimate),
            ("bias", |it| it.bias),
            ("standard_error", |it| it.standard_error),
            ("acceleration", |it| it.acceleration),
            ("df", |it| it.df),
        ],
    )?;
    dict.set_item(
        "values",
        rows(py, results.into_iter().map(|result| result.unwrap_or_default().values).collect())?,
    )?;
    Ok(dict)
}

#[pyfunction]
pub fn jackknife<'py>(
    py: Python<'py>,
    data: Dataset,
    #[pyo3(from_py_with = input::statistic)] statistic: Statistic,
    control: Control,
) -> PyResult<Bound<'py, PyDict>> {
    let input = data.get()?;
    let results = control.run(py, |control| {
        let one = |data: Data| match data {
            Data::Rows(rows) => reshuffle::jackknife(&rows, statistic, control),
            Data::Table(_) => Err(Error::Invalid(
                "the jackknife leaves out rows, and a table has none; pass the observations".into(),
            )),
        };
        input.apply(one, |outcomes| {
            outcomes.each(control, 0.0, |_, rows, nested| {
                reshuffle::jackknife(&rows, statistic, nested)
            })
        })
    })?;
    jackknifed(py, results)
}
