//! One outcome's statistic under any arrangement.
//!
//! Arrangements are compared by a key: the sum itself where the statistic rises with one sum, which
//! is quicker and rounds less, and otherwise the statistic in working units.

use super::Permutation;
use super::kernels::{Job, Scratch as KernelScratch};
use super::plan::{MovingSums, SumKernel};
use crate::Result;
use crate::data::Rows;
use crate::error::ensure;
use crate::inference::{Family, MaxTScale, Tail, TailCounts, TwoSided, offset_and_spread};
use crate::run::{Cost, Runner};
use crate::scheme::Arrangements;
use crate::statistic::{
    Approx, Centering, Centre, Evaluator, LANES, Outcome, Real, Resample, ScanScratch, SortedScan,
    Statistic, Varies,
};

/// The most arrangements whose mean stands in for an unknown null centre.
const CENTRE_PILOT: [f64; 2] = [4096.0, 1_048_576.0];

pub enum Evaluation {
    Summed(MovingSums),
    SortedScan(SortedScan),
    General(Evaluator),
}

pub struct PreparedTest<'a> {
    pub outcome: Outcome<'a>,
    pub evaluation: Evaluation,
    /// The observed statistic in the user's units.
    pub statistic: f64,
    /// The observed statistic in working units, with the error of this road.
    observed: Approx,
    pub tail: Tail,
    /// Unknown until [`Self::counter`] needs it, unless it is 0 or 1.
    centre: Option<f64>,
}

#[derive(Default)]
pub struct Scratch {
    kernel: KernelScratch,
    columns: Vec<f64>,
    labels: Vec<u64>,
    scanning: ScanScratch,
    resample: Option<Resample>,
}

impl<'a> PreparedTest<'a> {
    pub fn new(
        test: &Permutation,
        rows: &Rows<'a>,
        statistic: Statistic,
        arrangements: &Arrangements,
    ) -> Result<Self> {
        let mut outcome = Outcome::new(rows, statistic, test.null_value)?;
        let centering = test.centering_for(statistic);
        if centering != Centering::None {
            outcome.centre(centering, &rows.design)?;
        }
        // A value that moves to a cluster of another size changes the ranks.
        if arrangements.re_pairs() && arrangements.layout.has_uneven_units() {
            arrangements.check_partners(|a, b| outcome.x.at(a) == outcome.x.at(b))?;
        } else if outcome.properties.ranked {
            outcome.fix_ranks();
        }
        let accurate = outcome.observed()?;
        // Sums about one origin lose the digits of a group that lies far from the others.
        let keeps_digits = |plan: &MovingSums| {
            let quick = plan.formula.at(&plan.point);
            let allowed = (1e-9 * accurate.value.abs()).max(1e3 * accurate.error);
            let same =
                quick.value == accurate.value || (quick.value - accurate.value).abs() <= allowed;
            same && (quick.value.is_infinite() || quick.error <= allowed)
        };
        let plan = MovingSums::new(&outcome, arrangements)
            .filter(|plan| plan.follows_the_sum() || keeps_digits(plan));
        let (statistic, properties) = (outcome.restored(accurate.value), outcome.properties);
        let (observed, evaluation) = match plan {
            Some(plan) => (plan.formula.at(&plan.point), Evaluation::Summed(plan)),
            None => {
                if arrangements.flips() && outcome.ranges.len() == 1 {
                    outcome.mirror();
                }
                if SortedScan::serves(&outcome, true) {
                    (
                        accurate,
                        Evaluation::SortedScan(SortedScan::new(
                            &outcome,
                            &arrangements.layout,
                            true,
                        )),
                    )
                } else {
                    let evaluator = Evaluator::new(&outcome)?;
                    (
                        evaluator.evaluate(&outcome, &mut evaluator.resample(&outcome)),
                        Evaluation::General(evaluator),
                    )
                }
            }
        };

        let stratified = rows.design.strata.is_some() && arrangements.layout.strata.len() > 1;
        let centre = match properties.centre {
            Centre::Zero if !stratified => Some(0.0),
            Centre::One if !stratified => Some(1.0),
            _ => None,
        };
        let is_linear = matches!(&evaluation, Evaluation::Summed(plan)
            if plan.follows_the_sum() && plan.varies == Varies::Linearly);
        let known = match properties.centre {
            Centre::Zero | Centre::Unknown => {
                if is_linear || centre.is_some() {
                    Centre::Zero
                } else {
                    Centre::Unknown
                }
            }
            other => other,
        };
        ensure!(
            test.question.two_sided != TwoSided::Reciprocal || known == Centre::One,
            "two_sided='reciprocal' applies to ratios, not to {}",
            outcome.statistic
        );
        let tail = test.question.tail(known, Family::by_maximum(test.adjust))?;
        Ok(Self { outcome, evaluation, statistic, observed, tail, centre })
    }

    pub fn into_owned(self) -> PreparedTest<'static> {
        PreparedTest { outcome: self.outcome.into_owned(), ..self }
    }

    pub fn plan(&self) -> Option<&MovingSums> {
        if let Evaluation::Summed(plan) = &self.evaluation { Some(plan) } else { None }
    }

    pub fn keys_are_sums(&self) -> bool {
        self.plan().is_some_and(MovingSums::follows_the_sum)
    }

    /// The counter of keys. `mean()` is asked for the mean key where no formula gives the centre.
    pub fn counter(
        &self,
        arrangements: &Arrangements,
        mean: impl FnOnce() -> Result<f64>,
    ) -> Result<(TailCounts, Approx)> {
        let by_sum = self.plan().filter(|plan| plan.follows_the_sum());
        let centre = match (by_sum, self.centre) {
            _ if self.tail != Tail::Absolute => Approx::of(0.0),
            (Some(plan), _) => plan.expected_sum(&self.outcome, arrangements),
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

    /// For max-T, the scores of keys or, unless `of_keys`, of statistics. `centre` is that of keys.
    pub fn max_t(&self, centre: Approx, of_keys: bool) -> MaxTScale {
        let (unit, absolute) =
            (Approx::of(self.outcome.restored(1.0)), self.tail == Tail::Absolute);
        match self.plan().filter(|plan| plan.follows_the_sum()) {
            Some(plan) if of_keys => {
                let (zero, unit) = plan.zero_and_unit(&self.outcome);
                MaxTScale::new(
                    plan.observed_sum(),
                    if absolute { centre } else { zero },
                    unit,
                    self.tail,
                )
            }
            Some(plan) if absolute => {
                MaxTScale::new(self.observed, plan.formula.at(&[centre.value]), unit, self.tail)
            }
            _ => MaxTScale::new(self.observed, centre, unit, self.tail),
        }
    }

    /// The mean key: over all listed arrangements if they are not too many, and otherwise over
    /// a pilot that the test itself never reaches.
    pub fn mean_key(&self, arrangements: &Arrangements, runner: &Runner) -> Result<f64> {
        let (count, listed) = (arrangements.count(), !arrangements.is_sampled());
        let mut keys =
            vec![0.0; if listed { count.min(CENTRE_PILOT[1]) } else { CENTRE_PILOT[0] } as usize];
        let apart = count / keys.len() as f64;
        runner.fill(
            &mut keys,
            self.cost(arrangements),
            Scratch::default,
            |scratch, first, keys, runner| {
                let together = if listed && apart > 1.0 { 1 } else { keys.len() };
                for (item, key) in (first as u64..).zip(keys.chunks_mut(together)) {
                    let number =
                        if listed { (item as f64 * apart) as u64 } else { (1 << 63) + item };
                    self.fill(arrangements, scratch, number, key, &mut [], runner)?;
                }
                Ok(())
            },
        )?;
        keys.retain(|key| key.is_finite());
        Ok(if keys.is_empty() { 0.0 } else { offset_and_spread(&keys, 0.0).0 })
    }

    pub fn cost(&self, arrangements: &Arrangements) -> Cost {
        let layout = &arrangements.layout;
        let (units, strata) = (layout.units as f64, layout.strata.len() as f64);
        let drawing = if arrangements.is_sampled() { 20.0 * strata } else { 10.0 * units };
        match &self.evaluation {
            Evaluation::Summed(plan) if plan.kernel == SumKernel::Subsets => {
                let tiles = arrangements.masks.as_ref().map_or(1, |masks| masks.tiles.len());
                Cost {
                    nanos: drawing + 0.05 * units * (1 + plan.slots.len()) as f64,
                    least: if tiles > 1 { 512 } else { 64 },
                }
            }
            Evaluation::Summed(plan) => {
                let cost = Cost::each(drawing + 1.3 * units + 0.2 * layout.rows() as f64);
                let shares = plan.kernel == SumKernel::Groups && strata > 1.0 && units < 5e6;
                Cost { least: cost.least.max(if shares { LANES } else { 1 }), ..cost }
            }
            Evaluation::SortedScan(scan) => {
                Cost { nanos: drawing + scan.cost().nanos, ..scan.cost() }
            }
            Evaluation::General(_) => Cost::each(drawing + Evaluator::nanos(&self.outcome)),
        }
    }

    /// From a kernel's `columns`, the keys and, if there is room for them, the statistics.
    pub fn finish(
        &self,
        plan: &MovingSums,
        columns: &[f64],
        stride: usize,
        keys: &mut [f64],
        statistics: &mut [f64],
    ) {
        if plan.follows_the_sum() {
            keys.copy_from_slice(&columns[..keys.len()]);
            plan.formula.evaluate(columns, stride, statistics);
        } else {
            plan.formula.evaluate(columns, stride, keys);
            statistics.copy_from_slice(&keys[..statistics.len()]);
        }
    }

    /// The keys of the arrangements from `first` on and, if there is room, their statistics.
    pub fn fill(
        &self,
        arrangements: &Arrangements,
        scratch: &mut Scratch,
        first: u64,
        keys: &mut [f64],
        statistics: &mut [f64],
        runner: &Runner,
    ) -> Result<()> {
        let (outcome, count) = (&self.outcome, keys.len());
        let evaluator = match &self.evaluation {
            Evaluation::General(evaluator) => evaluator,
            Evaluation::SortedScan(scan) => {
                let Scratch { kernel, labels, scanning, .. } = scratch;
                for (number, keys) in (first..).step_by(LANES).zip(keys.chunks_mut(LANES)) {
                    arrangements.packed_labels(
                        number,
                        keys.len(),
                        &mut kernel.placements[0],
                        labels,
                    );
                    scan.of_labels(labels, scanning).store(keys);
                }
                statistics.copy_from_slice(&keys[..statistics.len()]);
                return Ok(());
            }
            Evaluation::Summed(plan) => {
                let stride = count.next_multiple_of(LANES);
                scratch.columns.clear();
                scratch.columns.resize(stride * plan.point.len(), 0.0);
                Job { plan, outcome, arrangements, first, count, stride }.run(
                    &mut scratch.kernel,
                    &mut scratch.columns,
                    runner,
                )?;
                self.finish(plan, &scratch.columns, stride, keys, statistics);
                return Ok(());
            }
        };
        let resample = scratch.resample.get_or_insert_with(|| evaluator.resample(outcome));
        let placement = &mut scratch.kernel.placements[0];
        for (number, key) in (first..).zip(keys.iter_mut()) {
            if arrangements.re_pairs() {
                arrangements.partners(number, placement, resample.partner.get_or_insert_default());
            } else {
                arrangements.labels(number, placement);
                let labelled =
                    if arrangements.flips() { outcome.ranges[0].len() } else { outcome.rows() };
                let (own, partners) = resample.groups.split_at_mut(labelled);
                arrangements.layout.spread(&placement.labels, own);
                partners.iter_mut().zip(own).for_each(|(partner, own)| *partner = *own ^ 1);
            }
            *key = evaluator.evaluate(outcome, resample).value;
        }
        statistics.copy_from_slice(&keys[..statistics.len()]);
        Ok(())
    }
}
