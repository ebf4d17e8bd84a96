//! P-values adjusted for testing many outcomes.

use super::{Tail, TailCounts, Verdict};
use crate::Result;
use crate::error::ensure;
use crate::statistic::{Approx, Real};
use crate::vector::{count, vectorised};

/// The most arrangements under a max-T adjustment, which holds one maximum for each.
const MAX_MAXIMA: u64 = 100_000_000;

/// An adjustment for many outcomes.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(ascii_case_insensitive)]
pub enum Adjust {
    /// Westfall and Young's single-step max-T: the family-wise error.
    #[strum(serialize = "maxT")]
    MaxT,
    /// Their step-down max-T, which is never less powerful.
    #[strum(serialize = "maxT_stepdown")]
    StepDown,
    /// Holm's step-down: the family-wise error.
    #[strum(serialize = "holm")]
    Holm,
    /// Benjamini and Hochberg's step-up: the false discovery rate.
    #[strum(serialize = "fdr")]
    Fdr,
}

/// How one outcome's values become scores that compare across outcomes.
#[derive(Clone, Copy, Debug)]
pub struct MaxTScale {
    pub zero: f64,
    pub unit: f64,
    pub absolute: bool,
    /// The least score that ties with the observed one.
    pub cut: f64,
}

impl MaxTScale {
    /// The score is `unit` times the distance from `zero`, in the direction of `tail`.
    pub fn new(observed: Approx, zero: Approx, unit: Approx, tail: Tail) -> Self {
        let (absolute, unit) =
            (tail == Tail::Absolute, if tail == Tail::Less { -unit } else { unit });
        let score = (observed - zero) * unit;
        let score = if absolute { score.abs() } else { score };
        Self {
            zero: zero.value,
            unit: unit.value,
            absolute,
            cut: (score.value - score.tolerance()).min(f64::MAX),
        }
    }

    #[inline(always)]
    pub fn score(&self, value: f64) -> f64 {
        let keep = if self.absolute { u64::MAX >> 1 } else { u64::MAX };
        let score = f64::from_bits(((value - self.zero) * self.unit).to_bits() & keep);
        // Undefined scores rank with infinite ones.
        if score < f64::MAX { score } else { f64::MAX }
    }

    /// Raises each arrangement's maximum to this outcome's score.
    pub fn absorb(&self, values: &[f64], maxima: &mut [f64]) {
        let max_t = *self;
        vectorised!(|| for (maximum, &value) in maxima.iter_mut().zip(values) {
            let score = max_t.score(value);
            *maximum = if score > *maximum { score } else { *maximum };
        });
    }

    /// How many of the maxima reach this outcome's score.
    pub fn outranked(&self, maxima: &[f64]) -> f64 {
        count(maxima, |maximum| maximum >= self.cut) as f64
    }
}

/// The outcomes that are tested together.
pub struct Family {
    adjust: Option<Adjust>,
    /// The largest score so far under each arrangement; empty unless the adjustment is by max-T.
    pub maxima: Vec<f64>,
}

impl Family {
    pub fn by_maximum(adjust: Option<Adjust>) -> bool {
        matches!(adjust, Some(Adjust::MaxT | Adjust::StepDown))
    }

    pub fn new(adjust: Option<Adjust>, arrangements: u64) -> Result<Self> {
        let held = if Self::by_maximum(adjust) { arrangements } else { 0 };
        ensure!(
            held <= MAX_MAXIMA,
            "a max-T adjustment is limited to {MAX_MAXIMA} arrangements; got {held}"
        );
        Ok(Self { adjust, maxima: vec![f64::NEG_INFINITY; held as usize] })
    }

    /// The outcomes from the least significant to the most: the order in which step-down meets them.
    pub fn ascending(cuts: impl Iterator<Item = Option<f64>>) -> Vec<usize> {
        let mut order: Vec<_> =
            cuts.enumerate().filter_map(|(outcome, cut)| Some((cut?, outcome))).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        order.into_iter().map(|(_, outcome)| outcome).collect()
    }

    pub fn verdicts(
        mut self,
        counters: &[Option<&TailCounts>],
        arrangements: Option<f64>,
    ) -> Vec<Option<Verdict>> {
        let mut verdicts: Vec<_> =
            counters.iter().map(|counter| Some(counter.as_ref()?.verdict(arrangements))).collect();
        if !Self::by_maximum(self.adjust) {
            adjust_pvalues(self.adjust, verdicts.iter_mut().flatten().collect());
            return verdicts;
        }
        self.maxima.sort_unstable_by(f64::total_cmp);
        let mut floor = 0.0f64;
        let cuts = counters.iter().map(|counter| Some(counter.as_ref()?.max_t?.cut));
        for outcome in Self::ascending(cuts).into_iter().rev() {
            let (Some(counter), Some(verdict)) = (&counters[outcome], &mut verdicts[outcome])
            else {
                continue;
            };
            let cut = counter.max_t.map_or(f64::NAN, |max_t| max_t.cut);
            let count = match self.adjust {
                Some(Adjust::StepDown) => counter.counts.outranked,
                _ => {
                    (self.maxima.len() - self.maxima.partition_point(|&maximum| maximum < cut))
                        as f64
                }
            };
            floor = floor.max(counter.share(count, arrangements.is_some()));
            verdict.adjusted = floor.max(verdict.pvalue);
        }
        verdicts
    }
}

/// The adjustments that need the p-values alone.
pub fn adjust_pvalues(adjust: Option<Adjust>, mut verdicts: Vec<&mut Verdict>) {
    let Some(adjust) = adjust else { return };
    verdicts.sort_by(|a, b| a.pvalue.total_cmp(&b.pvalue));
    let count = verdicts.len() as f64;
    let mut running = if adjust == Adjust::Holm { 0.0f64 } else { 1.0 };
    if adjust == Adjust::Holm {
        for (before, verdict) in verdicts.into_iter().enumerate() {
            running = running.max((count - before as f64) * verdict.pvalue).min(1.0);
            verdict.adjusted = running;
        }
    } else {
        for (before, verdict) in verdicts.into_iter().enumerate().rev() {
            running = running.min(count / (before + 1) as f64 * verdict.pvalue);
            verdict.adjusted = running;
        }
    }
}
