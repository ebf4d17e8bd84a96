//! Running the core without the GIL, and turning its failures into exceptions.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use reshuffle::binding::{self, in_keywords};
use reshuffle::{Algorithm, Error, Executor};

use crate::options::optional_choice;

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
        Error::Invalid(message) => PyValueError::new_err(in_keywords(&message)),
        Error::Undefined(message) => UndefinedError::new_err(in_keywords(&message)),
        Error::Outcome { column, message } => {
            OutcomeError::new_err((in_keywords(&message), column))
        }
        Error::Memory(_) => PyMemoryError::new_err(error.to_string()),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
    }
}

/// The widest vector instructions that the kernels use.
#[pyfunction]
pub fn instruction_set() -> String {
    binding::instruction_set()
}

/// Carries a Python exception across the core, which sees it as a cancellation.
#[derive(Clone, Default)]
pub struct Relay(Arc<Mutex<Option<PyErr>>>);

impl Relay {
    pub fn pass<T>(&self, result: PyResult<T>) -> reshuffle::Result<T> {
        result.map_err(|error| {
            self.0.lock().unwrap().get_or_insert(error);
            Error::Cancelled
        })
    }

    /// Runs `work` with the GIL.
    pub fn attach<T>(&self, work: impl FnOnce(Python) -> PyResult<T>) -> reshuffle::Result<T> {
        self.pass(Python::attach(work))
    }

    pub fn finish<T>(&self, result: reshuffle::Result<T>) -> PyResult<T> {
        self.0.lock().unwrap().take().map_or_else(|| result.map_err(exception), Err)
    }
}

fn kernel(name: &Bound<PyAny>) -> PyResult<Option<Algorithm>> {
    optional_choice("kernel", name)
}

/// The fields of `reshuffle._control.Control`.
#[derive(FromPyObject)]
struct Settings {
    workers: Option<usize>,
    batch: Option<usize>,
    #[pyo3(from_py_with = kernel)]
    kernel: Option<Algorithm>,
    report: Py<PyAny>,
    parts: Option<usize>,
    spread: Py<PyAny>,
    part: Option<PyBackedBytes>,
}

pub struct Control {
    settings: Settings,
    pub relay: Relay,
}

impl<'py> FromPyObject<'_, 'py> for Control {
    type Error = PyErr;

    fn extract(control: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self { settings: control.extract()?, relay: Relay::default() })
    }
}

fn bytes<'py>(py: Python<'py>, message: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, message.len(), |room| {
        room.copy_from_slice(message);
        Ok(())
    })
}

impl Executor for Control {
    fn parts(&self) -> usize {
        self.settings.parts.unwrap_or(1)
    }

    fn run(&self, parts: Vec<Vec<u8>>) -> reshuffle::Result<Vec<Vec<u8>>> {
        self.spread(parts, None)
    }

    fn run_on_columns(
        &self,
        parts: Vec<Vec<u8>>,
        columns: &[Range<usize>],
    ) -> reshuffle::Result<Option<Vec<Vec<u8>>>> {
        self.spread(parts, Some(columns.iter().map(|it| (it.start, it.end)).collect())).map(Some)
    }
}

impl Control {
    fn spread(
        &self,
        parts: Vec<Vec<u8>>,
        columns: Option<Vec<(usize, usize)>>,
    ) -> reshuffle::Result<Vec<Vec<u8>>> {
        let replies: Vec<PyBackedBytes> = self.relay.attach(|py| {
            let parts = parts.iter().map(|part| bytes(py, part)).collect::<PyResult<Vec<_>>>()?;
            self.settings.spread.call1(py, (parts, columns))?.extract(py)
        })?;
        let copied = |reply: PyBackedBytes| {
            let mut copy = Vec::new();
            binding::reserve(&mut copy, reply.len())?;
            copy.extend_from_slice(&reply);
            Ok(copy)
        };
        replies.into_iter().map(copied).collect()
    }

    /// Runs `job` without the GIL, taking it back now and then for signals and progress.
    pub fn detached<T: Send>(
        &self,
        py: Python,
        job: impl FnOnce(&reshuffle::Control) -> reshuffle::Result<T> + Send,
    ) -> PyResult<T> {
        let Settings { workers, batch, kernel, parts, ref report, .. } = self.settings;
        let monitor = |share: f64| {
            let tell =
                |py: Python| py.check_signals().and_then(|()| report.call1(py, (share,)).map(drop));
            self.relay.attach(tell).is_ok()
        };
        self.relay.finish(py.detach(|| {
            let executor = parts.map(|_| self as &dyn Executor);
            job(&reshuffle::Control { workers, batch, monitor: Some(&monitor), executor, kernel })
        }))
    }

    /// What `convert` makes of the `whole` job. An executor's worker makes the same call with a part
    /// to do, and gets the bytes of its reply.
    pub fn whole_or_part<'py, T: Send, U>(
        &self,
        py: Python<'py>,
        whole: impl FnOnce(&reshuffle::Control) -> reshuffle::Result<T> + Send,
        of_part: impl FnOnce(&[u8], &reshuffle::Control) -> reshuffle::Result<Vec<u8>> + Send,
        convert: impl FnOnce(T) -> PyResult<Bound<'py, U>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Ok(match &self.settings.part {
            Some(part) => {
                bytes(py, &self.detached(py, |control| of_part(part, control))?)?.into_any()
            }
            None => convert(self.detached(py, whole)?)?.into_any(),
        })
    }
}
