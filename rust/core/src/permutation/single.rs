//! A test of one outcome: by listing, counting or sampling its arrangements.

use super::null::{PreparedTest, Scratch};
use super::plan::{SumKernel, urns};
use super::rounds::{ROUND, next_round};
use super::{Distribution, Permutation, Tested};
use crate::Result;
use crate::data::Rows;
use crate::exact::{MeetInTheMiddle, ShiftAlgorithm};
use crate::inference::{Counts, Stopper, TailCounts};
use crate::run::{Cost, Runner};
use crate::scheme::Arrangements;
use crate::statistic::{LANES, Statistic};

/// The most nanoseconds that `exact=True` spends on counting.
const MAX_COUNTING: f64 = 2e10;

impl Permutation {
    pub(super) fn of_rows(
        &self,
        rows: &Rows,
        statistic: Statistic,
        runner: &Runner,
    ) -> Result<Tested> {
        let mut arrangements = self.arrangements(&rows.design, statistic)?;
        let null = PreparedTest::new(self, rows, statistic, &arrangements)?;
        let count = arrangements.count();
        if self.exact != Some(false)
            && !self.lists(count)
            && let Some(tested) = self.by_counting(&null, &arrangements, runner)?
        {
            return Ok(tested);
        }
        let listed = self.lists(count) || self.exact == Some(true);
        if listed {
            arrangements.enumerate()?;
        }
        let (mut counter, _) =
            null.counter(&arrangements, || null.mean_key(&arrangements, runner))?;
        let fill = |scratch: &mut Scratch,
                    first,
                    keys: &mut [f64],
                    statistics: &mut [f64],
                    runner: &Runner| {
            null.fill(&arrangements, scratch, first, keys, statistics, runner)
        };
        let all = listed.then_some(count);
        let mut kept = self.tally(&mut counter, all, null.cost(&arrangements), runner, fill)?;
        kept.iter_mut().for_each(|kept| null.outcome.restore(&mut kept.values));
        Ok(Tested {
            statistic: null.statistic,
            verdict: counter.verdict(all),
            exact: listed,
            arrangements: count,
            null: kept,
            drew_rows: true,
        })
    }

    /// Counts the keys that `fill` gives for `all` listed arrangements, or else for a sample.
    pub(super) fn tally<S: Default>(
        &self,
        counter: &mut TailCounts,
        all: Option<f64>,
        cost: Cost,
        runner: &Runner,
        fill: impl Fn(&mut S, u64, &mut [f64], &mut [f64], &Runner) -> Result<()> + Sync,
    ) -> Result<Option<Distribution>> {
        let total = all.map_or(self.resamples, |count| count as u64);
        let mut stopper =
            self.stop.filter(|_| all.is_none()).map(|stop| Stopper::new(stop, counter.tail));
        let (keep, mut kept) = (self.keeps(total as f64)?, Vec::new());
        let run = |first: u64, keys: &mut Vec<f64>, count: usize, kept: &mut [f64]| {
            keys.resize(count, 0.0);
            runner.fill_each(
                vec![keys, kept],
                count,
                cost,
                S::default,
                |scratch, part, outputs, runner| {
                    let [keys, statistics] = outputs else { unreachable!("there are two outputs") };
                    fill(scratch, first + part.start as u64, keys, statistics, runner)
                },
            )
        };
        let mut keys = Vec::new();
        runner.expect(total);
        if let Some(stopper) = &mut stopper {
            while (counter.counts.total as u64) < total && counter.stopped.is_none() {
                let (done, start) = (counter.counts.total as u64, kept.len());
                let round = next_round(done, total, ROUND);
                kept.resize(if keep { start + round } else { 0 }, 0.0);
                run(done, &mut keys, round, &mut kept[start..])?;
                stopper.prepare(done + round as u64, runner)?;
                stopper.feed(counter, &keys);
            }
            kept.truncate(counter.counts.total as usize);
        } else {
            kept = vec![0.0; if keep { total as usize } else { 0 }];
            let counts = runner.stage(total as usize, vec![&mut kept], |own, mut outputs| {
                let mut kept = outputs[0].chunks_mut(ROUND);
                for first in own.clone().step_by(ROUND) {
                    run(
                        first as u64,
                        &mut keys,
                        ROUND.min(own.end - first),
                        kept.next().unwrap_or_default(),
                    )?;
                    counter.add(&keys);
                }
                Ok(counter.counts.to_array().into())
            })?;
            counter.counts = Counts::from_slice(&counts);
        }
        Ok(keep.then_some(Distribution { values: kept, weights: None }))
    }

    /// The exact test from the law of one sum, if the statistic needs no more and that is cheap.
    fn by_counting(
        &self,
        null: &PreparedTest,
        arrangements: &Arrangements,
        runner: &Runner,
    ) -> Result<Option<Tested>> {
        let Some(plan) =
            null.plan().filter(|plan| plan.kernel == SumKernel::Subsets && plan.point.len() == 1)
        else {
            return Ok(None);
        };
        let sampling = self.resamples as f64 * null.cost(arrangements).nanos;
        let budget = if self.exact == Some(true) {
            MAX_COUNTING
        } else {
            (4.0 * sampling).min(MAX_COUNTING)
        };
        let (count, on_grid) = (arrangements.count(), plan.observed_sum().error == 0.0);
        // Each half has about the root of the count, and keeping the law would need them all.
        let halves = plan.follows_the_sum() && count.sqrt() < budget && self.keep != Some(true);
        if !(on_grid || halves) || 50.0 * arrangements.layout.units as f64 > budget {
            return Ok(None);
        }
        let scores = plan.first_scores(&null.outcome, arrangements);
        let urns = urns(&scores, arrangements);
        let halves_nanos = if halves { MeetInTheMiddle::nanos(&urns) } else { f64::INFINITY };
        let grid = on_grid.then(|| ShiftAlgorithm::new(&urns));
        let (counter, kept) = if let Some(grid) =
            grid.filter(|grid| grid.nanos() <= budget.min(halves_nanos))
        {
            let (mut sums, weights) = grid.law(runner)?;
            let (mut keys, mut values) = (vec![0.0; sums.len()], vec![0.0; sums.len()]);
            sums.resize(sums.len().next_multiple_of(LANES), 0.0);
            null.finish(plan, &sums, 0, &mut keys, &mut values);
            let (mut counter, _) =
                null.counter(arrangements, || Ok(weighted_mean(&keys, &weights)))?;
            keys.iter().zip(&weights).for_each(|(&key, &weight)| counter.add_weighted(key, weight));
            null.outcome.restore(&mut values);
            (
                counter,
                self.keeps(values.len() as f64)?
                    .then_some(Distribution { values, weights: Some(weights) }),
            )
        } else if halves_nanos <= budget {
            let (mut counter, _) =
                null.counter(arrangements, || unreachable!("a sum has a known mean"))?;
            let halves = MeetInTheMiddle::new(&urns, runner)?;
            counter.counts.total = halves.total();
            for (number, cut) in counter.cuts.into_iter().enumerate() {
                runner.check()?;
                counter.counts.beyond[number] = match number % 2 {
                    0 => halves.total() - halves.count(|sum| sum < cut),
                    _ => halves.count(|sum| sum <= cut),
                };
            }
            (counter, None)
        } else {
            return Ok(None);
        };
        let verdict = counter.verdict(Some(count));
        Ok(Some(Tested {
            statistic: null.statistic,
            verdict,
            exact: true,
            arrangements: count,
            null: kept,
            drew_rows: false,
        }))
    }
}

/// The mean of the finite values.
fn weighted_mean(values: &[f64], weights: &[f64]) -> f64 {
    let finite = values.iter().zip(weights).filter(|(value, _)| value.is_finite());
    let (sum, total) = finite
        .fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + value * weight, total + weight));
    if total > 0.0 { sum / total } else { 0.0 }
}
