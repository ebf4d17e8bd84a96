//! Drawing on for the p-values that an adjustment, or a wanted precision, needs to be very small.
//!
//! With B arrangements no p-value is below 1 / (B + 1), so among 20,000 outcomes 9,999 can show
//! nothing after Holm's rule. The outcomes still in doubt are tested again with ten times as many.
//! Those begin with the same arrangements, so this is one sequential test, which ends as Besag and
//! Clifford's does once enough arrangements are as extreme as the data. Where those stay rare, and
//! the statistic is one of sums in two groups or under flips, importance sampling takes over.

use crate::Result;
use crate::inference::stop::Stop;
use crate::inference::tail_counts::{Tail, Verdict};
use crate::inference::tally::Tested;
use crate::kernel::importance::{ImportanceSampler, TailChance};
use crate::kernel::moving_sums::SumKernel;
use crate::kernel::prepared_test::PreparedTest;
use crate::kernel::tilting::Population;
use crate::memory::check_room;
use crate::plan::permutation::Permutation;
use crate::plan::test_parts::TestParts;
use crate::plan::thresholds::{DEFAULT_RESAMPLES, MAX_PERMUTATION_RESAMPLES};
use crate::random::Key;
use crate::run::kernel::Algorithm;
use crate::run::threads::Runner;

/// The adjusted p-values between which more arrangements could change a finding.
const MATTERS: [f64; 2] = [0.01, 0.1];
/// The hits that make a p-value precise enough for an adjustment.
const ENOUGH_HITS: f64 = 100.0;
/// The most arrangements for each outcome in the family: 100 over the level 0.05.
const CAP_PER_OUTCOME: u64 = 2000;
/// The least cap under a rule for precision, and the cap of any callback.
const CAP_OF_A_RULE: u64 = 1_000_000;
const CAP_OF_A_CALLBACK: u64 = 100_000;
/// Up to this many rows times outcomes in doubt, the p-value of one sum is followed to its full
/// depth. Otherwise an adjustment follows it only as far as could matter.
const FOLLOWED_IN_FULL: usize = 200_000;

type Outcomes = [Option<Tested>];

impl Permutation {
    fn precision(&self) -> Option<f64> {
        if let Some(Stop::Precision(precision)) = self.stop { Some(precision) } else { None }
    }

    fn is_in_doubt(&self, Tested { verdict, exact, arrangements, .. }: &Tested) -> bool {
        let is_open = !exact && verdict.error.is_none() && verdict.resamples < 100.0 * arrangements;
        let least = verdict.adjusted * (1.0 - 3.0 / verdict.hits.sqrt());
        is_open
            && match self.precision() {
                Some(precision) => verdict.hits < precision.powi(-2) - 1e-9,
                None => {
                    verdict.hits < ENOUGH_HITS
                        && verdict.adjusted > MATTERS[0]
                        && least < MATTERS[1]
                }
            }
    }

    /// Sharpens `outcomes`. `again(test, which)` gives the results of those outcomes under `test`.
    pub(crate) fn draw_on(
        &self,
        outcomes: &mut Outcomes,
        is_callback: bool,
        again: impl Fn(&Self, &[usize]) -> Result<Vec<Option<Tested>>>,
    ) -> Result<()> {
        self.sharpen(outcomes, is_callback, again, |_, _| Ok(()))
    }

    /// As [`Self::draw_on`]. `weigh(outcomes, which)` may settle those by importance sampling.
    fn sharpen(
        &self,
        outcomes: &mut Outcomes,
        is_callback: bool,
        again: impl Fn(&Self, &[usize]) -> Result<Vec<Option<Tested>>>,
        weigh: impl Fn(&mut Outcomes, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let (has_rule, adjust) =
            (self.precision().is_some(), self.adjust.filter(|it| !it.takes_maxima()));
        if !self.draws_on || self.resamples != DEFAULT_RESAMPLES || (adjust.is_none() && !has_rule)
        {
            return Ok(());
        }
        let cap =
            (CAP_PER_OUTCOME * outcomes.len() as u64).max(CAP_OF_A_RULE * u64::from(has_rule));
        let cap = if is_callback { CAP_OF_A_CALLBACK } else { cap.min(MAX_PERMUTATION_RESAMPLES) };
        let mut test = Self { adjust: None, keep: Some(false), ..*self };
        let (mut doubtful, mut was_weighed) =
            (Vec::from_iter(0..outcomes.len()), vec![false; outcomes.len()]);
        loop {
            if let Some(adjust) = adjust {
                adjust.apply(
                    outcomes.iter_mut().flatten().map(|it| (&mut it.verdict, 0.0)).collect(),
                );
            }
            doubtful.retain(|&outcome| {
                outcomes[outcome].as_ref().is_some_and(|it| self.is_in_doubt(it))
            });
            // One more plain round is cheap for many outcomes at once, and settles most of a family.
            let is_last = test.resamples + 1 >= cap;
            let is_due = has_rule || is_last || test.resamples > DEFAULT_RESAMPLES;
            let is_rare = |it: &Tested| it.verdict.hits < 1e-3 * it.verdict.resamples;
            let mut rare = doubtful.clone();
            rare.retain(|&at| {
                is_due && !was_weighed[at] && outcomes[at].as_ref().is_some_and(is_rare)
            });
            if !rare.is_empty() {
                weigh(outcomes, &rare)?;
                rare.iter().for_each(|&outcome| was_weighed[outcome] = true);
                continue;
            }
            if doubtful.is_empty() || is_last {
                return Ok(());
            }
            test.resamples = (10 * test.resamples + 9).min(cap);
            for (&outcome, fresh) in doubtful.iter().zip(again(&test, &doubtful)?) {
                if let (Some(tested), Some(fresh)) = (&mut outcomes[outcome], fresh) {
                    (tested.verdict, tested.exact) = (fresh.verdict, fresh.exact);
                }
            }
        }
    }
}

impl TestParts<'_> {
    /// Sharpens the `outcomes` that [`Self::results`] gave.
    pub fn draw_on(&self, outcomes: &mut Outcomes, runner: &Runner) -> Result<()> {
        let ((test, dataset, _), runner) = (&self.0[0], &runner.here().worth(0.0));
        let again = |test: &Permutation, which: &[usize]| {
            let mut fresh = Vec::new();
            for mut part in self.only(which) {
                part.0[0].0 = Permutation { exact: part.0[0].0.exact, ..*test };
                fresh.extend(part.results(runner)?);
            }
            Ok(fresh)
        };
        let weigh = |outcomes: &mut Outcomes, which: &[usize]| {
            let rows = dataset.design().rows();
            let is_followed = test.precision().is_some() || rows * which.len() <= FOLLOWED_IN_FULL;
            let [full, enough] = [1e-290, 0.1 * MATTERS[0] / outcomes.len() as f64];
            let depths = [
                if is_followed { full } else { enough },
                test.precision().map_or(enough, |_| full),
            ];
            let of_outcome = |(): &mut (), at: usize, runner: &Runner| {
                let plain = outcomes[which[at]].as_ref().expect("it is in doubt").verdict;
                self.weighted(which[at], plain, depths, runner)
            };
            let verdicts = runner.map(which.len(), 2e4 * rows as f64, of_outcome)?;
            for (&outcome, verdict) in which.iter().zip(verdicts) {
                outcomes[outcome]
                    .iter_mut()
                    .zip(verdict)
                    .for_each(|(it, verdict)| it.verdict = verdict);
            }
            Ok(())
        };
        test.sharpen(outcomes, false, again, weigh)
    }

    /// The `plain` verdict on `outcome`, by importance sampling; `None` where that cannot serve.
    /// `depths` says how far to follow a statistic of one sum, and of several.
    fn weighted(
        &self,
        outcome: usize,
        plain: Verdict,
        depths: [f64; 2],
        runner: &Runner,
    ) -> Result<Option<Verdict>> {
        let (test, dataset, statistic) = &self.0[outcome / self.outcomes()];
        if dataset.table.is_some() || plain.tail == Tail::Reciprocal || plain.failed > 0.0 {
            return Ok(None);
        }
        let extract = dataset.extract(outcome % self.outcomes())?;
        let arrangements = test.arrangements(&extract.rows().design)?;
        let null = PreparedTest::new(test, &extract, *statistic, &arrangements, runner)?;
        let Some(sums) = null.plan().filter(|sums| sums.kernel == SumKernel::Subsets) else {
            return Ok(None);
        };
        check_room(2 * sums.slots.len() + 64, arrangements.layout.units)?;
        let population =
            Population::new(&sums.all_scores(&null.outcome, &arrangements), &arrangements);
        let mut sampler =
            ImportanceSampler::new(&null, sums, population, Key::new(test.seed).nested(u64::MAX));
        let [above, below, far_above, far_below] =
            null.counts(&arrangements, || null.mean_key(&arrangements, runner))?.0.cuts;

        let depth = depths[usize::from(sums.slots.len() > 1)];
        let is_upper = plain.greater < plain.less;
        let (near, far) = if is_upper {
            ((above, 1.0), (far_below, -1.0))
        } else {
            ((below, -1.0), (far_above, 1.0))
        };
        let precision = test.precision().unwrap_or(ENOUGH_HITS.powf(-0.5));
        // The data itself lies in its own tail, so a search that finds nothing there has failed.
        let Some(near) =
            sampler.tail(near, [precision, 0.0, depth], runner)?.filter(|it| it.chance > 0.0)
        else {
            return Ok(None);
        };
        let far = match plain.tail {
            Tail::Absolute => sampler.tail(far, [precision, 0.1 * near.error, depth], runner)?,
            _ => Some(TailChance::default()),
        };
        let Some(far) = far else { return Ok(None) };
        // Had the estimate been that large, plain sampling would have seen it, and the reverse.
        let (chance, factor) = (near.chance + far.chance, plain.tail.factor());
        let expected = chance * plain.resamples;
        if (plain.hits.sqrt() - expected.sqrt()).abs() > 2.5 {
            return Ok(None);
        }
        runner.record(Algorithm::ImportanceSampling);
        let (greater, less) =
            if is_upper { (near.chance, plain.less) } else { (plain.greater, near.chance) };
        Ok(Some(Verdict {
            pvalue: factor * chance,
            adjusted: factor * chance,
            greater,
            less,
            resamples: plain.resamples + sampler.drawn as f64,
            error: Some(factor * libm::hypot(near.error, far.error)),
            is_bound: near.is_bound || far.is_bound,
            ..plain
        }))
    }
}
