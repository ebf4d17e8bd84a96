//! Rules that end a sampled test early without spoiling it.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::ensure;
use crate::inference::adjust::Adjust;
use crate::inference::tail_counts::{Tail, TailCounts};
use crate::run::threads::Runner;

/// The largest cap under a decision rule, whose boundaries cost the cap to the power 1.5.
const MAX_DECISION_CAP: u64 = 10_000_000;
/// Half of the risk is spent by this many resamples.
const HALF_SPENT: f64 = 1000.0;

/// When to stop drawing arrangements for an outcome.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    /// Once the p-value has about this relative standard error (Besag and Clifford 1991).
    Precision(f64),
    /// Once the p-value's side of `alpha` is known, wrongly with chance `risk` at most (Gandy 2009).
    Decision {
        /// The level of the test.
        alpha: f64,
        /// The chance of a decision other than that of the exact test.
        risk: f64,
    },
}

impl Stop {
    /// Fails on values out of range, and on adjustments that the rule would make invalid.
    pub(crate) fn check(&self, adjust: Option<Adjust>, cap: u64) -> Result<()> {
        ensure!(
            !adjust.is_some_and(Adjust::takes_maxima),
            "stop cannot go with a max-T adjustment, which needs every outcome under every \
             arrangement; use `Adjust::Holm` or `Adjust::Fdr`"
        );
        match *self {
            Self::Precision(error) => {
                ensure!(
                    error > 0.0 && error <= 1.0,
                    "the relative error must lie between 0 and 1; got {error}"
                );
            }
            Self::Decision { alpha, risk } => {
                ensure!(alpha > 0.0 && alpha < 1.0, "alpha must lie between 0 and 1; got {alpha}");
                ensure!(risk > 0.0 && risk <= 0.25, "risk must lie between 0 and 0.25; got {risk}");
                ensure!(
                    cap <= MAX_DECISION_CAP,
                    "a decision rule takes `resamples` up to the limit of {MAX_DECISION_CAP}"
                );
                ensure!(
                    adjust.is_none(),
                    "a decision rule gives p-values that hold only against its own alpha, so they \
                     cannot be adjusted; use `Stop::Precision`"
                );
            }
        }
        Ok(())
    }
}

/// Gandy's boundaries, found by following the law of the hits where the p-value is `alpha`.
struct Boundaries {
    alpha: f64,
    risk: f64,
    /// After each resample, the test goes on while the hits lie within this range.
    open: Vec<(u32, u32)>,
    /// The chance of each count in the last range, among tests that go on.
    chances: Vec<f64>,
    spent: [f64; 2],
}

impl Boundaries {
    fn step(&mut self) {
        let Self { alpha, chances, spent, .. } = self;
        let mut below = 0.0;
        chances.push(0.0);
        for chance in chances.iter_mut() {
            *chance = *alpha * std::mem::replace(&mut below, *chance) + (1.0 - *alpha) * *chance;
        }
        let done = self.open.len() as f64 + 1.0;
        let allowed = self.risk * done / (done + HALF_SPENT);
        while chances.len() > 1 && spent[1] + chances[chances.len() - 1] <= allowed {
            spent[1] += chances.pop().unwrap_or(0.0);
        }
        let mut lowest = self.open.last().map_or(0, |range| range.0);
        while chances.len() > 1 && spent[0] + chances[0] <= allowed {
            spent[0] += chances.remove(0);
            lowest += 1;
        }
        self.open.push((lowest, lowest + chances.len() as u32 - 1));
    }
}

pub struct Stopper {
    /// The hits that end a test of precision.
    enough: f64,
    boundaries: Option<Boundaries>,
}

impl Stopper {
    pub fn new(stop: Stop, tail: Tail) -> Self {
        match stop {
            Stop::Precision(error) => {
                Self { enough: (1.0 / (error * error) - 1e-9).ceil(), boundaries: None }
            }
            Stop::Decision { alpha, risk } => {
                let (alpha, risk) = (alpha / tail.factor(), risk / tail.factor());
                let boundaries = Boundaries {
                    alpha,
                    risk,
                    open: Vec::new(),
                    chances: vec![1.0],
                    spent: [0.0; 2],
                };
                Self { enough: f64::INFINITY, boundaries: Some(boundaries) }
            }
        }
    }

    /// Gets ready to judge tests of up to `resamples`.
    pub fn prepare(&mut self, resamples: u64, runner: &Runner) -> Result<()> {
        while let Some(boundaries) =
            self.boundaries.as_mut().filter(|all| (all.open.len() as u64) < resamples)
        {
            boundaries.step();
            if boundaries.open.len() % 256 == 0 {
                runner.check()?;
            }
        }
        Ok(())
    }

    /// Whether a test goes on with `hits` after `done` resamples.
    fn goes_on(&self, hits: f64, done: f64) -> bool {
        let Some(boundaries) = &self.boundaries else { return hits < self.enough };
        let (lowest, highest) = boundaries.open[done as usize - 1];
        (f64::from(lowest)..=f64::from(highest)).contains(&hits)
    }

    /// Counts `values`, in order, until the rule ends the test.
    pub fn feed(&self, counter: &mut TailCounts, values: &[f64]) {
        for part in values.chunks(64) {
            if counter.stopped.is_some() {
                return;
            }
            let before = *counter;
            counter.add(part);
            if self.boundaries.is_none() && counter.hits() < self.enough {
                continue;
            }
            *counter = before;
            for &value in part {
                counter.add_weighted(value, 1.0);
                if !self.goes_on(counter.hits(), counter.counts.total) {
                    counter.stopped = Some(self.enough);
                    return;
                }
            }
        }
    }
}
