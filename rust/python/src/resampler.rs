//! Resamples as rows, for Python's own statistics and for replays.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadwriteArray2};
use pyo3::prelude::*;
use reshuffle::Scheme;
use reshuffle::binding::Moving;

use crate::control::exception;
use crate::data::Design;
use crate::options::{choice, scheme};
use crate::output::Vector;

#[pyclass(module = "reshuffle._core", frozen)]
pub struct Resampler(pub Arc<reshuffle::Resampler>);

impl Resampler {
    fn new(
        resampler: reshuffle::Result<reshuffle::Resampler>,
        exact: bool,
        of_built_ins: bool,
    ) -> PyResult<Self> {
        let mut resampler = resampler.map_err(exception)?;
        if exact {
            resampler.enumerate().map_err(exception)?;
        }
        if of_built_ins {
            resampler.as_built_ins_see_them();
        }
        Ok(Self(resampler.into()))
    }
}

#[pymethods]
impl Resampler {
    #[staticmethod]
    #[pyo3(signature = (design, drawn, seed, *, of_built_ins = false, within_strata = false))]
    fn bootstrap(
        design: Design,
        #[pyo3(from_py_with = scheme)] drawn: Scheme,
        seed: u64,
        of_built_ins: bool,
        within_strata: bool,
    ) -> PyResult<Self> {
        let make = match within_strata {
            true => reshuffle::Resampler::bootstrap_within_strata,
            false => reshuffle::Resampler::bootstrap,
        };
        Self::new(make(&design.get()?, drawn, seed), false, of_built_ins)
    }

    #[staticmethod]
    #[pyo3(signature = (design, exchange, seed, *, moved = None, moves_all = false, exact = false, of_built_ins = false))]
    fn permutation(
        design: Design,
        exchange: &Bound<PyAny>,
        seed: u64,
        moved: Option<PyReadonlyArray1<u32>>,
        moves_all: bool,
        exact: bool,
        of_built_ins: bool,
    ) -> PyResult<Self> {
        let moved = moved.as_ref().map(|labels| labels.as_slice()).transpose()?;
        let (moving, exchange) = (
            if moves_all { Moving::All } else { Moving::AllButLast },
            choice("permutation_type", exchange)?,
        );
        Self::new(
            reshuffle::Resampler::moving(moving, &design.get()?, exchange, seed, moved),
            exact,
            of_built_ins,
        )
    }

    fn is_jackknife(&self) -> bool {
        self.0.is_jackknife()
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
}
