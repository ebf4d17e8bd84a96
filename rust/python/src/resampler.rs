//! Resamples for Python's own statistics, and intervals from their replicates.

use std::ffi::c_void;

use numpy::ndarray::Axis;
use numpy::{
    IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use reshuffle::{
    Bootstrap, Error, Permutation, Replicates, Samples, Scheme, StandardErrors, guess_tolerance,
};

use crate::bootstrap::{intervals, jackknifed};
use crate::control::{Control, Relay, exception};
use crate::input::{self, Design, choice};
use crate::values::Vector;

fn call(address: usize, Samples { values, sizes }: Samples) -> f64 {
    type Callback = unsafe extern "C" fn(*mut f64, *const usize, usize, *mut c_void) -> f64;
    // SAFETY: the Python layer passes only live function pointers, declared with this signature.
    unsafe {
        std::mem::transmute::<usize, Callback>(address)(
            values.as_mut_ptr(),
            sizes.as_ptr(),
            sizes.len(),
            std::ptr::null_mut(),
        )
    }
}

#[pyfunction]
pub fn call_compiled(address: usize, samples: Vec<PyReadonlyArray1<f64>>) -> f64 {
    let sizes: Vec<usize> = samples.iter().map(|sample| sample.as_array().len()).collect();
    let mut values: Vec<f64> =
        samples.iter().flat_map(|sample| sample.as_array().to_vec()).collect();
    call(address, Samples { values: &mut values, sizes: &sizes })
}

#[pyclass(module = "reshuffle._core")]
pub struct Resampler(reshuffle::Resampler);

#[pymethods]
impl Resampler {
    #[staticmethod]
    fn bootstrap(
        design: Design,
        #[pyo3(from_py_with = input::scheme)] scheme: Scheme,
        seed: u64,
    ) -> PyResult<Self> {
        reshuffle::Resampler::bootstrap(&design.get()?, scheme, seed).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn permutation(
        design: Design,
        kind: &Bound<PyAny>,
        seed: u64,
        moved: Option<PyReadonlyArray1<u32>>,
    ) -> PyResult<Self> {
        let moved = moved.as_ref().map(|labels| labels.as_slice()).transpose()?;
        reshuffle::Resampler::permutation(
            &design.get()?,
            choice("permutation_type", kind)?,
            seed,
            moved,
        )
        .map(Self)
        .map_err(exception)
    }

    #[staticmethod]
    fn jackknife(
        design: Design,
        #[pyo3(from_py_with = input::scheme)] scheme: Scheme,
    ) -> PyResult<Self> {
        reshuffle::Resampler::jackknife(&design.get()?, scheme).map(Self).map_err(exception)
    }

    fn as_built_ins_see_them(&mut self) {
        self.0.as_built_ins_see_them();
    }

    fn enumerate(&mut self) -> PyResult<()> {
        self.0.enumerate().map_err(exception)
    }

    /// Whether a test of a Python statistic is exact, and its number of arrangements.
    fn settle(
        &mut self,
        #[pyo3(from_py_with = input::test_options)] options: Permutation,
    ) -> PyResult<(bool, u64)> {
        let settled = options.for_custom(&mut self.0).map_err(exception)?;
        Ok((settled.exact == Some(true), settled.resamples))
    }

    /// The compiled statistic at `address` on resamples `first..end`.
    fn evaluate<'py>(
        &self,
        pool: PyReadonlyArray1<'py, f64>,
        address: usize,
        first: u64,
        end: u64,
        within: Option<u64>,
        control: Control,
    ) -> PyResult<Vector<'py>> {
        let (py, pool) = (pool.py(), pool.as_slice()?);
        let values = control.run(py, |control| {
            self.0.evaluate(
                pool,
                first..end,
                within,
                |samples: Samples| call(address, samples),
                control,
            )
        })?;
        Ok(values.into_pyarray(py))
    }

    fn count(&self) -> f64 {
        self.0.count()
    }

    /// One row for each resample, and the sizes of the samples that lie along it.
    fn indices<'py>(
        &self,
        py: Python<'py>,
        first: u64,
        count: usize,
        within: Option<u64>,
    ) -> PyResult<(Bound<'py, PyArray2<i64>>, Vec<usize>)> {
        let batch = py
            .detach(|| self.0.batch(first, count, within, |row| row as i64))
            .map_err(exception)?;
        let shape = [batch.count, batch.sizes.iter().sum()];
        Ok((batch.items.into_pyarray(py).reshape(shape)?, batch.sizes))
    }

    fn fill_indices(
        &self,
        py: Python,
        first: u64,
        mut out: PyReadwriteArray2<i64>,
    ) -> PyResult<()> {
        let out = out.as_slice_mut()?;
        py.detach(|| self.0.fill(first, None, out, |row| row as i64)).map_err(exception)
    }

    fn keeps_sizes(&self) -> bool {
        self.0.keeps_sizes()
    }

    fn fill_values(
        &self,
        first: u64,
        within: Option<u64>,
        mut out: PyReadwriteArray2<f64>,
        pool: PyReadonlyArray1<f64>,
    ) -> PyResult<()> {
        let (py, out, pool) = (pool.py(), out.as_slice_mut()?, pool.as_slice()?);
        py.detach(|| self.0.gather(first, within, out, pool)).map_err(exception)
    }

    fn weights<'py>(&self, py: Python<'py>, number: u64) -> PyResult<Vector<'py>> {
        Ok(self.0.weights(number).map_err(exception)?.into_pyarray(py))
    }

    /// The jackknife of each outcome, from its row of leave-one-out `values`.
    fn summarise<'py>(
        &self,
        estimates: PyReadonlyArray1<'py, f64>,
        values: PyReadonlyArray2<f64>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let values = values.as_array();
        let results = estimates
            .as_array()
            .into_iter()
            .zip(values.rows())
            .map(|(&estimate, row)| self.0.summarise(estimate, &row.to_vec()).map(Some));
        jackknifed(estimates.py(), results.collect::<Result<_, _>>().map_err(exception)?)
    }

    /// The method that `options` would try first. Fails if the design cannot be bootstrapped.
    fn first_method(
        &self,
        #[pyo3(from_py_with = input::bootstrap_options)] options: Bootstrap,
    ) -> PyResult<&'static str> {
        let method = options.request.method;
        Ok(self.0.advice(method).map_err(exception)?.resolve(method).into())
    }

    /// The interval of each outcome, from its row of `replicates`. `errors` holds the standard
    /// errors of the estimates, if known, and of the replicates.
    #[expect(clippy::too_many_arguments)]
    fn intervals<'py>(
        &self,
        #[pyo3(from_py_with = input::bootstrap_options)] options: Bootstrap,
        estimates: Vec<f64>,
        replicates: PyReadonlyArray2<f64>,
        errors: Option<(Option<Vec<f64>>, PyReadonlyArray2<f64>)>,
        built_in: Option<Bound<PyAny>>,
        conditioning: f64,
        acceleration: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (mut advice, relay) =
            (self.0.advice(options.request.method).map_err(exception)?, Relay::default());
        if let Some(statistic) = built_in {
            advice = advice.about_replicates_of(input::statistic(&statistic)?);
        }
        let row = |matrix: &PyReadonlyArray2<f64>, outcome| {
            matrix.as_array().index_axis(Axis(0), outcome).to_vec()
        };
        let interval = |(outcome, &estimate): (usize, &f64)| {
            let values = row(&replicates, outcome);
            let errors = errors.as_ref().map(|(own, all)| StandardErrors {
                estimate: own.as_ref().map(|own| own[outcome]),
                values: row(all, outcome),
            });
            let replicates = Replicates {
                estimate,
                tolerance: guess_tolerance(estimate, &values, conditioning),
                values,
                errors,
            };
            match replicates.interval(options.request, &advice, || {
                relay.pass(acceleration.call1((outcome,)).and_then(|found| found.extract()))
            }) {
                Err(Error::Undefined(_)) if estimates.len() > 1 => Ok(None),
                other => other.map(Some),
            }
        };
        let found: reshuffle::Result<Vec<_>> = estimates.iter().enumerate().map(interval).collect();
        intervals(acceleration.py(), &relay.finish(found)?)
    }
}
