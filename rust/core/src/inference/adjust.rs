//! P-values adjusted for testing many outcomes.

use serde::{Deserialize, Serialize};

use crate::inference::tail_counts::{Tail, Verdict};
use crate::numeric::real::{Approx, Real};
use crate::numeric::vector::{count, vectorised};

/// An adjustment for many outcomes.
#[derive(
    Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames, Serialize, Deserialize,
)]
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
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MaxTScale {
    pub zero: f64,
    pub unit: f64,
    pub absolute: bool,
    /// The least score that ties with the observed one.
    pub cut: f64,
    /// The family whose maxima the scores join.
    pub family: usize,
    /// Whether the values are keys, or else statistics.
    pub reads_keys: bool,
    /// `[a, b]` to take each value t to `t / root(a + b t^2)` first. That turns a t statistic into the
    /// standardised sum by which the outcomes without gaps are compared.
    pub warp: Option<[f64; 2]>,
    /// Where the scores are such standardised sums, the warp to undo before they are reported.
    pub unwarp: Option<[f64; 2]>,
}

#[inline(always)]
pub fn warped<T: Real>(value: T, [a, b]: [f64; 2]) -> T {
    value / (T::of(a) + T::of(b) * value * value).sqrt()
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
            family: 0,
            reads_keys: true,
            warp: None,
            unwarp: None,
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
        if let Some(warp) = self.warp {
            let values: Vec<_> = values.iter().map(|&value| warped(value, warp)).collect();
            return Self { warp: None, ..*self }.absorb(&values, maxima);
        }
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

/// The outcomes from the least significant to the most: the order in which step-down meets them.
pub fn ascending(cuts: impl Iterator<Item = Option<f64>>) -> Vec<usize> {
    let mut order: Vec<_> =
        cuts.enumerate().filter_map(|(outcome, cut)| Some((cut?, outcome))).collect();
    order.sort_by(|a, b| a.0.total_cmp(&b.0));
    order.into_iter().map(|(_, outcome)| outcome).collect()
}

impl Adjust {
    pub(crate) fn takes_maxima(self) -> bool {
        matches!(self, Self::MaxT | Self::StepDown)
    }

    /// Holm's or the FDR's adjustment of `pvalues`. Those that are NaN stay so, and do not count.
    pub(crate) fn of_pvalues(self, pvalues: &[f64]) -> Vec<f64> {
        let order = ascending(pvalues.iter().map(|&pvalue| (!pvalue.is_nan()).then_some(pvalue)));
        let (count, mut adjusted) = (order.len() as f64, pvalues.to_vec());
        // No outcome may come out more significant than a stronger one.
        let ranked = order.into_iter().enumerate();
        let mut running: f64 = if self == Self::Fdr { 1.0 } else { 0.0 };
        match self {
            Self::Fdr => ranked.rev().for_each(|(stronger, outcome)| {
                running = running.min(count / (stronger + 1) as f64 * pvalues[outcome]);
                adjusted[outcome] = running;
            }),
            _ => ranked.for_each(|(stronger, outcome)| {
                running = running.max((count - stronger as f64) * pvalues[outcome]).min(1.0);
                adjusted[outcome] = running;
            }),
        }
        adjusted
    }

    /// Sets the adjusted p-values of one family. Under max-T each comes with its observed score,
    /// and already holds the share of maxima that reach that.
    pub(crate) fn apply(self, mut family: Vec<(&mut Verdict, f64)>) {
        if !self.takes_maxima() {
            let pvalues = Vec::from_iter(family.iter().map(|(verdict, _)| verdict.pvalue));
            let adjusted = family.into_iter().zip(self.of_pvalues(&pvalues));
            return adjusted.for_each(|((verdict, _), adjusted)| verdict.adjusted = adjusted);
        }
        family.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut running: f64 = 0.0;
        for (verdict, _) in family {
            running = running.max(verdict.adjusted);
            verdict.adjusted = running.max(verdict.pvalue);
        }
    }
}
