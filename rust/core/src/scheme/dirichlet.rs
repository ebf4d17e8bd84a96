//! Rubin's Bayesian bootstrap: exponential variates, scaled to add up to the size of each stratum.

use super::Layout;
use crate::random::{Burst, Key, Stream, exponential};
use crate::statistic::{LANES, Lanes, Real};
use crate::vector::{sum, vectorised};

/// The variates of eight resamples, one to a lane, unit after unit.
pub struct Exponentials(Burst);

impl Exponentials {
    #[inline(always)]
    pub fn new(key: &Key, first: u64) -> Self {
        Self(Burst::abreast(key, first))
    }

    /// Writes the next variates, and returns their total.
    #[inline(always)]
    pub fn fill(&mut self, variates: &mut [Lanes]) -> Lanes {
        let mut total = Lanes::of(0.0);
        for variate in variates {
            let words = self.0.next();
            *variate = Lanes::each(|lane| exponential(words[lane]));
            total = total + *variate;
        }
        total
    }
}

/// The weights of the eight resamples from `first` on.
pub fn dirichlet_lanes(layout: &Layout, key: &Key, first: u64, weights: &mut [Lanes]) {
    vectorised!(|| {
        let mut variates = Exponentials::new(key, first);
        for stratum in &layout.strata {
            let weights = &mut weights[stratum.units.clone()];
            let factor = Lanes::of(weights.len() as f64) / variates.fill(weights);
            weights.iter_mut().for_each(|weight| *weight = *weight * factor);
        }
    });
}

/// The weights of one resample.
pub fn dirichlet_weights(layout: &Layout, mut stream: Stream, weights: &mut [f64]) {
    vectorised!(|| {
        let mut burst = Burst::new(&mut stream);
        for weights in weights.chunks_mut(LANES) {
            let words = burst.next();
            Lanes::each(|lane| exponential(words[lane])).store(weights);
        }
        for stratum in &layout.strata {
            let weights = &mut weights[stratum.units.clone()];
            let factor = weights.len() as f64 / sum(weights);
            weights.iter_mut().for_each(|weight| *weight *= factor);
        }
    });
}
