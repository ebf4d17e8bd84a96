//! Simulation studies.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use reshuffle::{Bootstrap, Jackknifed, Permutation, Statistic, binding};

use crate::callback::evaluator;
use crate::control::Control;
use crate::data::Samples;
use crate::options::{bootstrap_options, choice, test_options};
use crate::output::{Vector, rows};
use crate::statistic::{Input, built_in};

/// Under `values`, a row of so many simulations for each value of `study`.
#[pyfunction]
pub fn simulate<'py>(
    study: &Bound<'py, PyAny>,
    count: u64,
    control: Control,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, study) = (study.py(), evaluator(study, &control.relay)?);
    control.whole_or_part(
        py,
        |control| binding::simulate(&*study, count, control),
        |part, control| binding::simulate_part(&*study, part, control),
        |values| {
            let dict = PyDict::new(py);
            dict.set_item("values", rows(py, values)?).map(|()| dict)
        },
    )
}

/// Two limits for each method and each outcome, which is a data set with a seed of its own.
#[pyfunction]
pub fn simulated_intervals<'py>(
    py: Python<'py>,
    data: Samples,
    #[pyo3(from_py_with = built_in)] statistic: Statistic,
    #[pyo3(from_py_with = bootstrap_options)] options: Bootstrap,
    methods: Vec<Bound<'py, PyAny>>,
    seeds: Vec<u64>,
    control: Control,
) -> PyResult<Vector<'py>> {
    let parse = |name: &Bound<PyAny>| (!name.eq("t")?).then(|| choice("method", name)).transpose();
    let (methods, dataset) =
        (methods.iter().map(parse).collect::<PyResult<Vec<_>>>()?, data.dataset()?);
    let limits = control.detached(py, |control| {
        binding::simulated_limits(&options, (&dataset, &seeds), statistic, &methods, control)
    })?;
    Ok(limits.into_flattened().into_pyarray(py))
}

#[pyfunction]
pub fn simulated_pvalues<'py>(
    data: &Bound<'py, PyAny>,
    statistic: &Bound<'py, PyAny>,
    #[pyo3(from_py_with = test_options)] options: Permutation,
    seeds: Vec<u64>,
    control: Control,
) -> PyResult<Vector<'py>> {
    let input = Input::new(data, statistic, &control)?;
    let (dataset, subject) = input.get()?;
    let pvalues = control.detached(data.py(), |control| {
        binding::simulated_pvalues(&options, (&dataset, &seeds), subject, control)
    })?;
    Ok(pvalues.into_pyarray(data.py()))
}

#[pyfunction]
pub fn t_interval(
    estimate: f64,
    standard_error: f64,
    df: f64,
    #[pyo3(from_py_with = bootstrap_options)] options: Bootstrap,
) -> [f64; 2] {
    Jackknifed { estimate, standard_error, df, ..Jackknifed::default() }.t_interval(options.request)
}
