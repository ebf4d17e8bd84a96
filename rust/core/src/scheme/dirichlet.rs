//! The Bayesian bootstrap (Rubin 1981): exponential variates, scaled to add up to the size of each
//! stratum.
//!
//! A variate is a hash of a counter, so any unit's can be made without those before it. A vector
//! holds eight resamples, and long data stores no weights.

use crate::numeric::real::{LANES, Lanes, Real};
use crate::numeric::vector::{sum, vectorised};
use crate::random::{Burst, Key, Stream, exponential};
use crate::scheme::layout::Layout;

/// The variates of eight resamples, one to a lane, unit after unit.
pub struct Exponentials(Burst);

impl Exponentials {
    #[inline(always)]
    pub fn new(key: &Key, first: u64) -> Self {
        Self(Burst::interleaved(key, first))
    }

    #[inline(always)]
    fn next(&mut self) -> Lanes {
        let words = self.0.next();
        Lanes::each(|lane| exponential(words[lane]))
    }

    /// Writes the next variates, and returns their total.
    #[inline(always)]
    pub fn fill(&mut self, variates: &mut [Lanes]) -> Lanes {
        let mut total = Lanes::of(0.0);
        for variate in variates {
            *variate = self.next();
            total = total + *variate;
        }
        total
    }
}

/// The weights of eight resamples, to be read in any order.
#[derive(Default)]
pub struct Dirichlet {
    start: Burst,
    /// The variates, where they fit in the cache. Working one out again beats a miss.
    stored: Vec<Lanes>,
    /// What each stratum's variates are multiplied by.
    factors: Vec<Lanes>,
}

impl Dirichlet {
    const MOST_STORED: usize = 1 << 17;

    /// Draws the resamples from `first` on.
    pub fn draw(&mut self, layout: &Layout, key: &Key, first: u64) {
        let stores = layout.units <= Self::MOST_STORED;
        self.stored.resize(if stores { layout.units } else { 0 }, Lanes::default());
        self.factors.clear();
        vectorised!(|| {
            self.start = Burst::interleaved(key, first);
            let mut variates = Exponentials(self.start);
            for units in layout.strata.iter().map(|stratum| &stratum.units) {
                let mut total = Lanes::of(0.0);
                if stores {
                    total = variates.fill(&mut self.stored[units.clone()]);
                } else {
                    for _ in units.clone() {
                        total = total + variates.next();
                    }
                }
                self.factors.push(Lanes::of(units.len() as f64) / total);
            }
        });
    }

    pub fn is_stored(&self) -> bool {
        !self.stored.is_empty()
    }

    /// `STORED` must be [`Self::is_stored`].
    #[inline(always)]
    pub fn weight<const STORED: bool>(&self, unit: u32, stratum: u32) -> Lanes {
        let variate = match STORED {
            true => self.stored[unit as usize],
            false => Exponentials(self.start.skipping(unit.into())).next(),
        };
        variate * self.factors[stratum as usize]
    }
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
