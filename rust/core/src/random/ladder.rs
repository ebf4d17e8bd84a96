//! Counts whose law depends on one earlier count, drawn from a table for each of its usual values.

use std::ops::Range;
use std::sync::OnceLock;

use super::{Inversion, Law, Stream, binomial};

/// The most that the two counts' standard deviations may multiply to. Beyond it, filling the tables
/// costs more than they save.
const MOST_SPREAD: f64 = 500.0;
/// Beyond this variance, even a few tables cost more than they save.
const MOST_VARIANCE: u64 = 1 << 22;

fn spread(trials: u64, chance: f64) -> f64 {
    (trials as f64 * chance * (1.0 - chance)).sqrt()
}

/// The counts that a binomial nearly always gives.
fn usual(trials: u64, chance: f64) -> Range<u64> {
    let spread = spread(trials, chance);
    let first = (trials as f64 * chance - 3.5 * spread).ceil() as u64;
    first..first + (7.0 * spread) as u64 + 1
}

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
        if spread(trials, chance) * variance.sqrt() > MOST_SPREAD {
            return Self::default();
        }
        Self::over(usual(trials, chance))
    }

    fn over(counts: Range<u64>) -> Self {
        Self { first: counts.start, rungs: counts.map(|_| OnceLock::new()).collect() }
    }

    /// A draw from `law`, which follows from `earlier`; `None` where that has no table.
    #[inline(always)]
    pub fn sample(&self, stream: &mut Stream, earlier: u64, law: impl Fn() -> Law) -> Option<u64> {
        let rung = self.rungs.get(usize::try_from(earlier.checked_sub(self.first)?).ok()?)?;
        let table = rung.get_or_init(|| Inversion::new(law()));
        Some(table.first + table.sample(stream) as u64)
    }
}

/// Binomials with chance `part / whole`, whose trials are what earlier cells of a row have left.
pub struct Binomials {
    part: u64,
    whole: u64,
    ladder: Ladder,
    /// Where the trials vary too widely for a table each, the ladder has only their usual least.
    /// Binomials add up, so each hexadecimal digit of the excess has its own.
    digits: Vec<Ladder>,
}

impl Binomials {
    /// On average `whole` of the row's `size` trials are left.
    pub fn new(size: u64, part: u64, whole: u64, is_tabulated: bool) -> Self {
        let mut own = Self { part, whole, ladder: Ladder::default(), digits: Vec::new() };
        if !is_tabulated || part == 0 || part >= whole {
            return own;
        }
        let chance = whole as f64 / size as f64;
        own.ladder = Ladder::new(size, chance, part as f64);
        if own.ladder.rungs.is_empty() && part.max(whole.min(size - whole)) <= MOST_VARIANCE {
            let Range { start, end } = usual(size, chance);
            own.ladder = Ladder::over(start..start + 1);
            own.digits = (0..=(end - start).ilog(16)).map(|_| Ladder::over(0..16)).collect();
        }
        own
    }

    #[inline(always)]
    pub fn sample(&self, stream: &mut Stream, trials: u64) -> u64 {
        let mut draw = |ladder: &Ladder, rung: u64, trials: u64| {
            let found =
                ladder.sample(stream, rung, || Law::binomial(trials, self.part, self.whole));
            found.unwrap_or_else(|| binomial(stream, trials, self.part, self.whole))
        };
        let excess = trials.wrapping_sub(self.ladder.first);
        if self.digits.is_empty() || excess >> (4 * self.digits.len()) != 0 {
            return draw(&self.ladder, trials, trials);
        }
        let mut drawn = draw(&self.ladder, self.ladder.first, self.ladder.first);
        for (shift, ladder) in (0..).step_by(4).zip(&self.digits) {
            drawn += draw(ladder, excess >> shift & 15, excess & 15 << shift);
        }
        drawn
    }
}
