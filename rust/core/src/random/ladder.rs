//! Counts whose law depends on one earlier count, drawn from a table for each of its usual values.

use std::sync::OnceLock;

use super::{Inversion, Law, Stream};

/// The most that the two counts' standard deviations may multiply to. Beyond it, filling the tables
/// costs more than they save.
const MOST_SPREAD: f64 = 500.0;

#[derive(Default)]
pub struct Ladder {
    first: u64,
    rungs: Vec<OnceLock<Inversion>>,
}

impl Ladder {
    /// A contingency table with more cells than this uses no ladders.
    pub const MOST_CELLS: usize = 128;

    /// The earlier count is near a binomial of `trials` and `chance`; the later has at most `variance`.
    pub fn new(trials: u64, chance: f64, variance: f64) -> Self {
        let mean = trials as f64 * chance;
        let spread = (mean * (1.0 - chance)).sqrt();
        if spread * variance.sqrt() > MOST_SPREAD {
            return Self::default();
        }
        let rungs = (0..=(7.0 * spread) as usize).map(|_| OnceLock::new()).collect();
        Self { first: (mean - 3.5 * spread).ceil() as u64, rungs }
    }

    /// A draw from `law`, which follows from `earlier`; `None` where that has no table.
    #[inline(always)]
    pub fn sample(&self, stream: &mut Stream, earlier: u64, law: impl Fn() -> Law) -> Option<u64> {
        let rung = self.rungs.get(usize::try_from(earlier.checked_sub(self.first)?).ok()?)?;
        let table = rung.get_or_init(|| Inversion::new(law()));
        Some(table.first + table.sample(stream) as u64)
    }
}
