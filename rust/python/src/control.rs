//! Running the core without the GIL, and turning its failures into exceptions.

use std::sync::Mutex;

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;
use reshuffle::Error;

use crate::values::Vector;

pyo3::create_exception!(
    reshuffle._core,
    OutcomeError,
    PyValueError,
    "A fault, and the number of the outcome that has it."
);

pyo3::create_exception!(
    reshuffle._core,
    UndefinedError,
    PyValueError,
    "The statistic or its interval has no value on this data."
);

pyo3::create_exception!(
    reshuffle._core,
    NeedsParts,
    PyException,
    "The run has work for an executor."
);

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::Undefined(message) => UndefinedError::new_err(message),
        Error::Outcome { column, message } => OutcomeError::new_err((message, column)),
        Error::NeedsParts => NeedsParts::new_err(()),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
    }
}

/// Carries a Python exception across the core, which sees it as a cancellation.
#[derive(Default)]
pub struct Relay(Mutex<Option<PyErr>>);

impl Relay {
    pub fn pass<T>(&self, result: PyResult<T>) -> reshuffle::Result<T> {
        result.map_err(|error| {
            *self.0.lock().unwrap() = Some(error);
            Error::Cancelled
        })
    }

    pub fn finish<T>(self, result: reshuffle::Result<T>) -> PyResult<T> {
        self.0.into_inner().unwrap().map_or_else(|| result.map_err(exception), Err)
    }
}

/// One process's place in a run that an executor spreads out.
#[pyclass(module = "reshuffle._core", frozen)]
pub struct Shard(reshuffle::Shard);

#[pymethods]
impl Shard {
    #[staticmethod]
    fn part(index: usize, count: usize) -> Self {
        Self(reshuffle::Shard::Part { index, count, log: Mutex::default() })
    }

    #[staticmethod]
    fn merge(logs: Vec<PyReadonlyArray1<f64>>) -> Self {
        Self(reshuffle::Shard::Merge(Mutex::new(
            logs.iter().map(|log| log.as_array().iter().copied().collect()).collect(),
        )))
    }

    fn log<'py>(&self, py: Python<'py>) -> Option<Vector<'py>> {
        let reshuffle::Shard::Part { log, .. } = &self.0 else { return None };
        Some(std::mem::take(&mut *log.lock().unwrap()).into_pyarray(py))
    }
}

#[derive(FromPyObject)]
pub struct Control {
    workers: Option<usize>,
    batch: Option<usize>,
    report: Py<PyAny>,
    shard: Option<Py<Shard>>,
}

impl Control {
    /// Runs `job` without the GIL, taking it back now and then for signals and progress.
    pub fn run<T: Send>(
        &self,
        py: Python,
        job: impl FnOnce(&reshuffle::Control) -> reshuffle::Result<T> + Send,
    ) -> PyResult<T> {
        let (relay, shard) = (Relay::default(), self.shard.as_ref().map(|shard| &shard.get().0));
        let monitor = |share: f64| {
            let heard = Python::attach(|py| {
                py.check_signals().and_then(|()| self.report.call1(py, (share,)).map(drop))
            });
            relay.pass(heard).is_ok()
        };
        let result = py.detach(|| {
            job(&reshuffle::Control {
                workers: self.workers,
                batch: self.batch,
                monitor: Some(&monitor),
                shard,
            })
        });
        relay.finish(result)
    }
}
