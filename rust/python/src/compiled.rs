//! Statistics in machine code, which the core's threads call without the GIL.
//!
//! numba and ctypes cannot raise through C. They report an exception to `sys.unraisablehook`, on the
//! thread that called, and return a made-up number. So a hook is in place while such a statistic is
//! bound, and turns that report into the failure of the call.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::sync::Mutex;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyCFunction;
use reshuffle::Samples;
use reshuffle::binding::reserve;
use reshuffle::callback::{Evaluate, OfSamples};

use crate::control::{Relay, exception};

type Pointer = unsafe extern "C" fn(*mut f64, *const usize, usize, *mut c_void) -> f64;

/// The fields of `reshuffle._compiled.Compiled`.
#[derive(FromPyObject)]
pub struct Compiled<'py> {
    /// That of `pointer`, whose declared signature Python has checked.
    address: usize,
    /// The ctypes object, which keeps the code alive.
    pointer: Py<PyAny>,
    pool: PyReadonlyArray1<'py, f64>,
    sizes: Vec<usize>,
}

thread_local! {
    static IS_CALLING: Cell<bool> = const { Cell::new(false) };
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

impl Compiled<'_> {
    pub fn bound<'a>(self, py: Python, relay: &'a Relay) -> PyResult<impl Evaluate + use<'a>> {
        // SAFETY: `Compiled.address` gives only the address of a non-null ctypes function pointer
        // that is declared with this signature.
        let function = unsafe { std::mem::transmute::<usize, Pointer>(self.address) };
        let alive = (self.pointer, Listening::start(py)?);
        let call = move |Samples { values, sizes }: Samples| {
            let _alive = &alive;
            IS_CALLING.set(true);
            // SAFETY: the code lives as long as `alive`. `values` holds as many numbers as `sizes`
            // add up to, which is all that the documented signature lets the function touch.
            let value = unsafe {
                function(values.as_mut_ptr(), sizes.as_ptr(), sizes.len(), std::ptr::null_mut())
            };
            IS_CALLING.set(false);
            relay.pass(RAISED.take().map_or(Ok(value), Err))
        };
        let mut pool = Vec::new();
        reserve(&mut pool, self.pool.as_slice()?.len()).map_err(exception)?;
        pool.extend_from_slice(self.pool.as_slice()?);
        relay.finish(OfSamples::new(pool, &self.sizes, call))
    }
}

/// How many statistics need the hook, and the hook that it displaced. It is locked only with the
/// GIL held, and while no Python code runs.
static LISTENERS: Mutex<(usize, Option<Py<PyAny>>)> = Mutex::new((0, None));

struct Listening;

impl Listening {
    fn start(py: Python) -> PyResult<Self> {
        let sys = py.import("sys")?;
        let displaced = sys.getattr("unraisablehook")?.unbind();
        let others = displaced.clone_ref(py);
        let hook = PyCFunction::new_closure(py, None, None, move |arguments, _| {
            if !IS_CALLING.get() {
                return others.call1(arguments.py(), arguments).map(drop);
            }
            RAISED.set(Some(PyErr::from_value(arguments.get_item(0)?.getattr("exc_value")?)));
            Ok(())
        })?;
        let mut listeners = LISTENERS.lock().unwrap();
        if listeners.0 == 0 {
            sys.setattr("unraisablehook", hook)?;
            listeners.1 = Some(displaced);
        }
        listeners.0 += 1;
        Ok(Self)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        Python::attach(|py| {
            let Ok(sys) = py.import("sys") else { return };
            let mut listeners = LISTENERS.lock().unwrap();
            listeners.0 -= 1;
            if listeners.0 == 0 {
                let _ = sys.setattr("unraisablehook", listeners.1.take());
            }
        });
    }
}
