//! Running the core without the GIL, and turning its failures into exceptions.

use std::sync::Mutex;

use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;
use reshuffle::Error;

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

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::Undefined(message) => UndefinedError::new_err(message),
        Error::Outcome { column, message } => OutcomeError::new_err((message, column)),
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

#[derive(FromPyObject)]
pub struct Control {
    workers: Option<usize>,
    batch: Option<usize>,
    report: Py<PyAny>,
}

impl Control {
    /// Runs `job` without the GIL, taking it back now and then for signals and progress.
    pub fn run<T: Send>(
        &self,
        py: Python,
        job: impl FnOnce(&reshuffle::Control) -> reshuffle::Result<T> + Send,
    ) -> PyResult<T> {
        let relay = Relay::default();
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
            })
        });
        relay.finish(result)
    }
}
