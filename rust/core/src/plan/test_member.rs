//! Prepares one outcome for a test: how it is evaluated, where its cuts lie, and its scale for max-T.

use crate::Result;
use crate::data::dataset::Extract;
use crate::data::design::Design;
use crate::inference::adjust::{MaxTScale, warped};
use crate::inference::moments::offset_and_spread;
use crate::inference::tail_counts::{Tail, TailCounts};
use crate::kernel::moving_sums::{MovingSums, SumKernel};
use crate::kernel::prepared_test::{Evaluation, PreparedTest};
use crate::kernel::sorted_scan::SortedScan;
use crate::memory::check_room;
use crate::numeric::real::{Approx, Real};
use crate::plan::permutation::Permutation;
use crate::plan::thresholds::CENTRE_PILOT;
use crate::run::driver::Replication;
use crate::run::executor::Stage;
use crate::run::kernel::{Algorithm, of_row};
use crate::run::threads::Runner;
use crate::scheme::arrangements::Arrangements;
use crate::statistic::builtin::CohenD;
use crate::statistic::centering::Centering;
use crate::statistic::definition::{Centre, Varies};
use crate::statistic::evaluator::Evaluator;
use crate::statistic::handle::Statistic;
use crate::statistic::outcome::Outcome;

impl<'a> PreparedTest<'a> {
    pub fn new(
        test: &Permutation,
        extract: &Extract<'a>,
        statistic: Statistic,
        arrangements: &Arrangements,
        runner: &Runner,
    ) -> Result<Self> {
        let (mut outcome, design) =
            (Outcome::of(extract, statistic, test.null_value)?, extract.rows().design);
        if test.centering != Centering::None {
            outcome.centre(test.centering, &design)?;
        }
        // A value that moves to a cluster of another size changes the ranks.
        if arrangements.re_pairs() && arrangements.layout.has_uneven_units() {
            arrangements.check_partners(|a, b| outcome.x.at(a) == outcome.x.at(b))?;
        } else if outcome.properties.is_ranked() {
            outcome.fix_ranks();
        }
        let accurate = outcome.observed()?;
        // Sums about one origin lose the digits of a group that lies far from the others.
        let keeps_digits = |sums: &MovingSums| {
            let quick = sums.formula.at(&sums.point);
            let allowed = (1e-9 * accurate.value.abs()).max(1e3 * accurate.error);
            let same =
                quick.value == accurate.value || (quick.value - accurate.value).abs() <= allowed;
            same && (quick.value.is_infinite() || quick.error <= allowed)
        };
        let sums = MovingSums::new(&outcome, arrangements)
            .filter(|sums| sums.follows_the_sum() || keeps_digits(sums));
        let is_linear = sums
            .as_ref()
            .is_some_and(|sums| sums.follows_the_sum() && sums.varies == Varies::Linearly);

        // Strata that the groups fill unevenly move the statistic's centre.
        let stratified = design.strata.is_some() && arrangements.layout.strata.len() > 1;
        let (centre, known) = match outcome.properties.centre {
            Centre::Zero if !stratified => (Some(0.0), Centre::Zero),
            Centre::Zero | Centre::Unknown => {
                (None, if is_linear { Centre::Zero } else { Centre::Unknown })
            }
            Centre::One => ((!stratified).then_some(1.0), Centre::One),
            Centre::Floor => (None, Centre::Floor),
        };
        let (tail, statistic) =
            (test.tail_of(outcome.statistic, known)?, outcome.restored(accurate.value));

        if let Some(sums) = sums.filter(|_| !runner.forces(Algorithm::Reference)) {
            check_room(if sums.kernel == SumKernel::Subsets { 0 } else { 8 }, outcome.rows())?;
            let (observed, evaluation) = (sums.formula.at(&sums.point), Evaluation::Summed(sums));
            return Ok(Self { outcome, evaluation, statistic, observed, tail, centre });
        }
        if arrangements.flips() && outcome.ranges.len() == 1 {
            outcome.mirror();
        }
        let (observed, evaluation) =
            if SortedScan::serves(&outcome, true) && !runner.forces(Algorithm::Reference) {
                (
                    accurate,
                    Evaluation::SortedScan(SortedScan::new(&outcome, &arrangements.layout, true)),
                )
            } else {
                let evaluator = Evaluator::new(&outcome)?;
                (
                    evaluator.evaluate(&outcome, &mut evaluator.resample(&outcome)),
                    Evaluation::General(evaluator),
                )
            };
        Ok(Self { outcome, evaluation, statistic, observed, tail, centre })
    }

    /// The empty counts of keys, and their centre. `mean()` is asked for the mean key where no
    /// formula gives that.
    pub fn counts(
        &self,
        arrangements: &Arrangements,
        mean: impl FnOnce() -> Result<f64>,
    ) -> Result<(TailCounts, Approx)> {
        let by_sum = self.plan().filter(|sums| sums.follows_the_sum());
        let centre = match (by_sum, self.centre) {
            _ if self.tail != Tail::Absolute => Approx::of(0.0),
            (Some(sums), _) => sums.expected_sum(&self.outcome, arrangements),
            (None, Some(centre)) => Approx::of(centre),
            (None, None) => Approx { value: mean()?, error: self.observed.error },
        };
        Ok((
            TailCounts::new(
                by_sum.map_or(self.observed, MovingSums::observed_sum),
                centre,
                self.tail,
            )?,
            centre,
        ))
    }

    /// The scale on which max-T compares this outcome with the others. `centre` is that of its keys.
    ///
    /// Sums compare only under one design, so an outcome with gaps is compared by its statistic. If
    /// the others go by standardised sums, `warp` takes the statistic to their scale.
    pub fn max_t(&self, centre: Approx, is_complete: bool, warp: Option<[f64; 2]>) -> MaxTScale {
        let (by_sum, is_absolute) =
            (self.plan().filter(|sums| sums.follows_the_sum()), self.tail == Tail::Absolute);
        let centre = match by_sum {
            Some(sums) if is_complete => {
                let (zero, unit) = sums.zero_and_unit(&self.outcome);
                return MaxTScale::new(
                    sums.observed_sum(),
                    if is_absolute { centre } else { zero },
                    unit,
                    self.tail,
                );
            }
            Some(sums) if is_absolute => sums.formula.at(&[centre.value]),
            _ => centre,
        };
        let [observed, centre] =
            [self.observed, centre].map(|value| warp.map_or(value, |warp| warped(value, warp)));
        let scale =
            MaxTScale::new(observed, centre, Approx::of(self.outcome.restored(1.0)), self.tail);
        MaxTScale { reads_keys: by_sum.is_none(), warp, ..scale }
    }

    /// The mean key: over all listed arrangements if they are not too many, and otherwise over
    /// a pilot that the test itself never reaches.
    pub fn mean_key(&self, arrangements: &Arrangements, runner: &Runner) -> Result<f64> {
        let (count, is_listed) = (arrangements.count(), !arrangements.is_sampled());
        let size = if is_listed { count.min(CENTRE_PILOT[1]) } else { CENTRE_PILOT[0] };
        let name = (self.algorithm(), self.cost(arrangements));
        let kernel = of_row(name, 0, false, |scratch, first, [keys, _], runner| {
            let together = if is_listed && count > size { 1 } else { keys.len() };
            for (item, keys) in (first..).zip(keys.chunks_mut(together)) {
                let number = if is_listed {
                    (item as f64 * (count / size)) as u64
                } else {
                    (1 << 63) + item
                };
                self.fill(arrangements, scratch, number, keys, &mut [], runner)?;
            }
            Ok(())
        });
        let pilot = Replication {
            kernel: &*kernel,
            members: 1,
            has_errors: false,
            stage: Stage::of(0..size as u64),
        };
        let mut keys = pilot.run(&runner.here().worth(0.0))?.remove(0).values;
        keys.retain(|key| key.is_finite());
        Ok(if keys.is_empty() { 0.0 } else { offset_and_spread(&keys, 0.0).0 })
    }
}

/// Where outcomes without gaps are compared by a standardised sum s: see [`MaxTScale::warp`].
///
/// The share of the squares that the groups explain is `r^2 = b s^2`, with b = 1 / n for one sample
/// and `N^2 / (n m)` for two. Then `t^2 = df r^2 / (1 - r^2)`, which solves to `s^2 = t^2 / (b df + b t^2)`.
pub fn standardising_warp(
    statistic: Statistic,
    design: &Design,
    arrangements: &Arrangements,
) -> Option<[f64; 2]> {
    let in_equal_groups = statistic
        .properties()
        .in_equal_groups
        .filter(|_| design.sizes.iter().all(|&size| size == design.sizes[0]));
    let sizes_move =
        arrangements.observed_labels().is_some() && arrangements.layout.has_uneven_units();
    if in_equal_groups.unwrap_or(statistic).properties().varies != Varies::Standardised
        || sizes_move
    {
        return None;
    }
    let (n, all) = (design.sizes[0] as f64, design.rows() as f64);
    let b = if design.sizes.len() == 1 { 1.0 / n } else { all * all / (n * (all - n)) };
    // Cohen's d is t times the root of N / (n m).
    let per_t = if statistic.is::<CohenD>() { b / all } else { 1.0 };
    Some([b * (all - design.sizes.len() as f64) * per_t, b])
}
