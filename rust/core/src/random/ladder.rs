//! Table inversion for a count whose law depends on one earlier count, as the cells of a table do.
//!
//! A ladder has a rung for each usual value of the earlier count: the law that follows, tabulated
//! on first use. A draw then takes constant time. Unusual values, and laws too wide to repay their
//! tables, are drawn directly.

use std::ops::Range;
use std::sync::OnceLock;

use crate::random::Stream;
use crate::random::discrete::{Inversion, Law, binomial};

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
        let place = earlier.checked_sub(self.first).filter(|&at| at < self.rungs.len() as u64)?;
        Some(self.rung(place as usize, law).sample(stream))
    }

    #[inline(always)]
    fn rung(&self, place: usize, law: impl Fn() -> Law) -> &Inversion {
        self.rungs[place].get_or_init(|| Inversion::new(law()))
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
    pub fn without_tables(part: u64, whole: u64) -> Self {
        Self { part, whole, ladder: Ladder::default(), digits: Vec::new() }
    }

    /// On average `whole` of the row's `size` trials are left.
    pub fn new(size: u64, part: u64, whole: u64) -> Self {
        let mut binomials = Self::without_tables(part, whole);
        if part == 0 || part >= whole {
            return binomials;
        }
        let chance = whole as f64 / size as f64;
        binomials.ladder = Ladder::new(size, chance, part as f64);
        if binomials.ladder.rungs.is_empty() && part.max(whole.min(size - whole)) <= MOST_VARIANCE {
            let Range { start, end } = usual(size, chance);
            binomials.ladder = Ladder::over(start..start + 1);
            binomials.digits = (0..=(end - start).ilog(16)).map(|_| Ladder::over(0..16)).collect();
        }
        binomials
    }

    #[inline(always)]
    pub fn sample(&self, stream: &mut Stream, trials: u64) -> u64 {
        if self.part >= self.whole {
            return trials;
        }
        let excess = trials.wrapping_sub(self.ladder.first);
        if self.digits.is_empty() || excess >> (4 * self.digits.len()) != 0 {
            let tabulated = self.ladder.sample(stream, trials, || self.law(trials));
            return tabulated.unwrap_or_else(|| binomial(stream, trials, self.part, self.whole));
        }
        // A local copy keeps the state in registers.
        let (least, mut local) = (self.ladder.first, stream.clone());
        let mut drawn = self.ladder.rung(0, || self.law(least)).sample(&mut local);
        for (place, ladder) in self.digits.iter().enumerate() {
            let digit = excess >> (4 * place) & 15;
            drawn +=
                ladder.rung(digit as usize, || self.law(digit << (4 * place))).sample(&mut local);
        }
        *stream = local;
        drawn
    }

    fn law(&self, trials: u64) -> Law {
        Law::binomial(trials, self.part, self.whole)
    }
}
