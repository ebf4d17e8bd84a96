//! The accumulator that keeps every value: the replicates of a bootstrap or a jackknife.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::memory::{check_headroom, check_room, reserve};
use crate::run::kernel::{Accumulator, length};

/// One outcome's replicates and, when studentizing, their standard errors.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Series {
    pub values: Vec<f64>,
    pub errors: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Replicates {
    resamples: Range<u64>,
    has_errors: bool,
    pub series: Vec<Series>,
}

impl Replicates {
    pub fn new(members: usize, resamples: Range<u64>, has_errors: bool) -> Self {
        Self { resamples, has_errors, series: vec![Series::default(); members] }
    }
}

impl Accumulator for Replicates {
    type Carry = ();

    fn resamples(&self) -> Range<u64> {
        self.resamples.clone()
    }

    fn fork(&self, resamples: Range<u64>) -> Self {
        Self::new(self.series.len(), resamples, self.has_errors)
    }

    fn begin(&mut self, (): ()) -> Result<()> {
        let count = length(&self.resamples);
        for Series { values, errors } in &mut self.series {
            reserve(values, count)?;
            reserve(errors, if self.has_errors { count } else { 0 })?;
        }
        if count * self.series.len() > 1 << 18 {
            check_headroom()?;
        }
        // Reading an interval copies one outcome's replicates up to three times.
        check_room(3, count)
    }

    fn update(&mut self, member: usize, _first: u64, values: &[f64], errors: &[f64]) {
        self.series[member].values.extend_from_slice(values);
        self.series[member].errors.extend_from_slice(errors);
    }

    fn merge(&mut self, fork: Self) {
        for (member, Series { values, errors }) in fork.series.iter().enumerate() {
            self.update(member, fork.resamples.start, values, errors);
        }
    }
}
