//! Running sums of scores, with what it takes to judge their rounding.

use super::{Bound, COUNT, Outcome, Real, SCORES, Sums};
use crate::decimal::EXACT;

#[derive(Clone, Copy, Debug)]
pub struct Totals {
    pub origin: [f64; 2],
    pub n: f64,
    pub scores: [f64; SCORES],
    /// The sums of the scores' absolute values.
    pub sizes: [f64; SCORES],
}

impl Totals {
    pub fn new(origin: [f64; 2]) -> Self {
        Self { origin, n: 0.0, scores: [0.0; SCORES], sizes: [0.0; SCORES] }
    }

    #[inline(always)]
    pub fn add(&mut self, scores: [f64; SCORES], weight: f64) {
        self.n += weight;
        for (slot, score) in scores.into_iter().enumerate() {
            self.scores[slot] += weight * score;
            self.sizes[slot] += weight * score.abs();
        }
    }

    pub fn merge(mut self, other: &Self) -> Self {
        self.n += other.n;
        for slot in 0..SCORES {
            self.scores[slot] += other.scores[slot];
            self.sizes[slot] += other.sizes[slot];
        }
        self
    }

    fn noise(&self) -> f64 {
        (8.0 + self.n.sqrt()) * f64::EPSILON
    }

    /// The rounding in each sum over a resample, whose sums may be `reach` times these.
    pub fn rounding(&self, outcome: &Outcome, reach: f64) -> [f64; SCORES] {
        let whole = outcome.is_whole();
        // The fourth power of a half needs four bits more.
        self.sizes.map(
            |size| if whole && 16.0 * size * reach < EXACT { 0.0 } else { self.noise() * size },
        )
    }

    pub fn sums(&self, outcome: &Outcome, reach: f64) -> Sums<Bound> {
        let (rounding, input) = (self.rounding(outcome, reach), outcome.input_errors(self));
        let whole = outcome.is_whole();
        let mut slots = [Bound::of(self.n); SCORES + 1];
        for slot in 0..COUNT {
            let error = rounding[slot] + if whole { 0.0 } else { input[slot] };
            slots[slot] = Bound { value: self.scores[slot], error };
        }
        let exact = rounding[..outcome.scores().len()].iter().all(|&error| error == 0.0);
        let slack = Bound::of(if exact && whole { 4.0 * f64::EPSILON } else { self.noise() });
        Sums { slots, origin: Bound::of(self.origin[0]), slack, floor: [Bound::of(0.0); 2] }
    }

    /// The sums of the powers of derived values, each of which is off by about `error`.
    pub fn plain_sums(&self, error: f64) -> Sums<Bound> {
        let mut sums = super::counted_sums(0.0, self.n);
        let inherited = [error * self.n.sqrt(), 2.0 * error * self.sizes[1].sqrt()];
        for (slot, inherited) in inherited.into_iter().enumerate() {
            let error = self.noise() * self.sizes[slot] + inherited;
            sums.slots[slot] = Bound { value: self.scores[slot], error };
        }
        Sums { slack: Bound::of(self.noise()), ..sums }
    }
}
