//! Permutation tests: of built-in statistics, and the tally for Python's own.

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use reshuffle::{Permutation, Request, Statistic, Tested, Verdict};

use crate::control::{Control, Relay, exception};
use crate::input::{self, Dataset, Design, choice};
use crate::values::{fields, rows};

fn verdicts<'py>(py: Python<'py>, verdicts: &[Option<Verdict>]) -> PyResult<Bound<'py, PyDict>> {
    let dict = fields(
        py,
        verdicts,
        &[
            ("pvalue", |it| it.pvalue),
            ("greater", |it| it.greater),
            ("less", |it| it.less),
            ("adjusted", |it| it.adjusted),
            ("resamples", |it| it.resamples),
            ("hits", |it| it.hits),
            ("failed", |it| it.failed),
        ],
    )?;
    dict.set_item(
        "tail",
        verdicts.iter().flatten().next().map(|verdict| <&str>::from(verdict.tail)),
    )?;
    Ok(dict)
}

#[pyfunction]
pub fn permutation_test<'py>(
    py: Python<'py>,
    data: Dataset,
    #[pyo3(from_py_with = input::statistic)] statistic: Statistic,
    #[pyo3(from_py_with = input::test_options)] options: Permutation,
    control: Control,
) -> PyResult<Bound<'py, PyDict>> {
    let input = data.get()?;
    let results = control.run(py, |control| {
        input.apply(
            |data| options.run(data, statistic, control),
            |outcomes| options.run_many(outcomes, statistic, control),
        )
    })?;
    tested(py, results)
}

pub fn tested<'py>(py: Python<'py>, results: Vec<Option<Tested>>) -> PyResult<Bound<'py, PyDict>> {
    let dict = fields(
        py,
        &results,
        &[
            ("statistic", |it| it.statistic),
            ("arrangements", |it| it.arrangements),
            ("counted", |it| u8::from(it.exact).into()),
        ],
    )?;
    dict.update(
        verdicts(
            py,
            &results.iter().map(|result| Some(result.as_ref()?.verdict)).collect::<Vec<_>>(),
        )?
        .as_mapping(),
    )?;
    dict.set_item("exact", results.iter().flatten().all(|result| result.exact))?;
    dict.set_item("drew_rows", results.iter().flatten().all(|result| result.drew_rows))?;
    let nulls = results.into_iter().map(|result| result.and_then(|result| result.null));
    let (values, weights) = nulls
        .map(|null| {
            null.map_or_else(Default::default, |null| {
                (null.values, null.weights.unwrap_or_default())
            })
        })
        .unzip();
    dict.set_item("null", rows(py, values)?)?;
    dict.set_item("weights", rows(py, weights)?)?;
    Ok(dict)
}

/// What a test of a built-in statistic exchanges, and what it centres on.
#[pyfunction]
pub fn test_plan(
    design: Design,
    #[pyo3(from_py_with = input::statistic)] statistic: Statistic,
    #[pyo3(from_py_with = input::test_options)] options: Permutation,
) -> PyResult<(&'static str, &'static str)> {
    Ok((
        options.exchange_for(statistic, &design.get()?).into(),
        options.centering_for(statistic).into(),
    ))
}

#[pyfunction]
pub fn binomial_interval(hits: Vec<f64>, trials: Vec<f64>, level: f64) -> PyResult<Vec<[f64; 2]>> {
    Request { level, ..Request::default() }.check().map_err(exception)?;
    let interval = |(hits, trials): (f64, f64)| {
        if hits.is_nan() { [hits; 2] } else { reshuffle::binomial_interval(hits, trials, level) }
    };
    Ok(hits.into_iter().zip(trials).map(interval).collect())
}

#[pyfunction]
pub fn unrejected(
    pvalue: &Bound<PyAny>,
    estimate: f64,
    spread: f64,
    level: f64,
    alternative: &Bound<PyAny>,
) -> PyResult<[f64; 2]> {
    let (request, relay) = (
        Request { level, alternative: choice("alternative", alternative)?, ..Request::default() },
        Relay::default(),
    );
    let limits = reshuffle::invert_test(
        |shift| relay.pass(pvalue.call1((shift,)).and_then(|found| found.extract())),
        estimate,
        spread,
        request,
    );
    relay.finish(limits)
}

#[pyfunction]
pub fn next_block(
    #[pyo3(from_py_with = input::test_options)] options: Permutation,
    done: u64,
    outcomes: u64,
) -> u64 {
    options.next_block(done, outcomes)
}

#[pyclass(module = "reshuffle._core")]
pub struct Judge(Option<reshuffle::Judge>);

fn finished() -> PyErr {
    PyRuntimeError::new_err("this tally is finished")
}

#[pymethods]
impl Judge {
    #[new]
    fn new(
        #[pyo3(from_py_with = input::test_options)] options: Permutation,
        observed: PyReadonlyArray1<f64>,
        pilot: PyReadonlyArray1<f64>,
        conditioning: f64,
    ) -> PyResult<Self> {
        let judge =
            reshuffle::Judge::new(&options, observed.as_slice()?, pilot.as_slice()?, conditioning);
        Ok(Self(Some(judge.map_err(exception)?)))
    }

    /// Fails on options that no statistic could make right, before any is computed.
    #[staticmethod]
    fn check(#[pyo3(from_py_with = input::test_options)] options: Permutation) -> PyResult<()> {
        reshuffle::Judge::new(&Permutation { resamples: 1, ..options }, &[1.0], &[1.0], 0.0)
            .map(drop)
            .map_err(exception)
    }

    fn feed(&mut self, values: PyReadonlyArray1<f64>) -> PyResult<()> {
        self.0.as_mut().ok_or_else(finished)?.feed(values.as_slice()?).map_err(exception)
    }

    fn has_stopped(&self) -> bool {
        self.0.as_ref().is_none_or(reshuffle::Judge::has_stopped)
    }

    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        verdicts(py, &self.0.take().ok_or_else(finished)?.finish())
    }
}
