//! Counts the arrangements that are at least as extreme as the observed one.

use fearless_simd::{f64x8, prelude::*};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::ensure;
use crate::inference::adjust::MaxTScale;
use crate::numeric::real::{Approx, LANES, Lanes, Real};
use crate::numeric::vector::vectorised;

/// Which side counts against the null hypothesis.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Alternative {
    /// Either.
    #[default]
    TwoSided,
    /// Large values.
    Greater,
    /// Small values.
    Less,
}

/// How two tails make one p-value.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum TwoSided {
    /// Absolute where the null centre is known, and doubled for ratios and elsewhere.
    #[default]
    Auto,
    /// By distance from the null centre.
    Absolute,
    /// Twice the smaller tail.
    Doubled,
    /// For a ratio r: twice the larger of the tails beyond r and 1/r.
    Reciprocal,
}

/// The p-value that is wanted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Question {
    /// Which side counts.
    pub alternative: Alternative,
    /// How, if both do.
    pub two_sided: TwoSided,
}

/// A question, once the statistic has settled what `Auto` means.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
pub enum Tail {
    /// The upper tail.
    Greater,
    /// The lower tail.
    Less,
    /// See [`TwoSided::Absolute`].
    Absolute,
    /// See [`TwoSided::Doubled`].
    Doubled,
    /// See [`TwoSided::Reciprocal`].
    Reciprocal,
    /// Every count that is no likelier than the observed one, as a binomial test takes them.
    Likelihood,
}

impl Tail {
    /// What the share of hits is multiplied by.
    pub fn factor(self) -> f64 {
        if matches!(self, Self::Doubled | Self::Reciprocal) { 2.0 } else { 1.0 }
    }
}

/// The answer of a test on one outcome.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    /// The p-value that was asked for.
    pub pvalue: f64,
    /// That of the upper tail.
    pub greater: f64,
    /// That of the lower tail.
    pub less: f64,
    /// The p-value after any adjustment for many outcomes.
    pub adjusted: f64,
    /// The rule behind `pvalue`.
    pub tail: Tail,
    /// How many arrangements were drawn or counted; infinite beyond the range of `f64`.
    pub resamples: f64,
    /// How many of them decide `pvalue`.
    pub hits: f64,
    /// On how many the statistic is undefined. These count in every tail.
    pub failed: f64,
    /// The standard error of `pvalue`, where that comes from importance sampling and not from `hits`.
    pub error: Option<f64>,
    /// Whether sampling ended before it reached the data's tail, so that `pvalue` is an upper bound.
    pub is_bound: bool,
}

/// The arrangements at or beyond each cut, the undefined ones, and all.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Above, below, far above, far below.
    pub beyond: [f64; 4],
    pub failed: f64,
    pub total: f64,
    /// Where the maximum over this and the less significant outcomes reaches this one's score.
    pub outranked: f64,
}

impl Counts {
    pub fn merge(&mut self, other: &Self) {
        (0..4).for_each(|cut| self.beyond[cut] += other.beyond[cut]);
        self.failed += other.failed;
        self.total += other.total;
        self.outranked += other.outranked;
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TailCounts {
    pub tail: Tail,
    /// Even cuts are met from above, odd ones from below.
    pub cuts: [f64; 4],
    pub counts: Counts,
    pub max_t: Option<MaxTScale>,
    /// The count of hits at which a stopping rule took a tail's p-value to be hits over total.
    pub stopped: Option<f64>,
}

impl TailCounts {
    /// `centre` matters to the rules that mirror the observed value about it.
    pub fn new(observed: Approx, centre: Approx, tail: Tail) -> Result<Self> {
        let reach = |bound: Approx, side: f64| bound.value - side * bound.tolerance();
        let (far_above, far_below) = match tail {
            Tail::Absolute | Tail::Likelihood => (observed, centre + centre - observed),
            Tail::Reciprocal => {
                ensure!(
                    observed.value >= 0.0,
                    "`TwoSided::Reciprocal` needs a ratio that is not negative"
                );
                (observed, Approx::of(1.0) / observed)
            }
            _ => (observed, observed),
        };
        let (far_above, far_below) = if far_above.value < far_below.value {
            (far_below, far_above)
        } else {
            (far_above, far_below)
        };
        let cuts = [
            reach(observed, 1.0),
            reach(observed, -1.0),
            reach(far_above, 1.0),
            reach(far_below, -1.0),
        ];
        Ok(Self { tail, cuts, counts: Counts::default(), max_t: None, stopped: None })
    }

    /// Whether `value` is at or beyond each cut, and whether it is undefined.
    #[inline(always)]
    #[allow(clippy::neg_cmp_op_on_partial_ord, reason = "NaN must count in every tail")]
    fn meets(&self, value: f64) -> [bool; 5] {
        let [above, below, far_above, far_below] = self.cuts;
        [
            !(value < above),
            !(value > below),
            !(value < far_above),
            !(value > far_below),
            value.is_nan(),
        ]
    }

    /// Whether a rough `key` lies on a known side of every cut.
    pub fn is_clear(&self, key: Approx) -> bool {
        self.cuts.iter().all(|cut| (key.value - cut).abs() > key.error)
    }

    fn count(&self, values: &[f64]) -> Counts {
        let (chunks, rest) = values.as_chunks::<LANES>();
        // The values short of each cut, and the defined ones: NaN is neither.
        let others = vectorised!(|simd| {
            let (cuts, one) =
                (self.cuts.map(|cut| f64x8::splat(simd, cut)), f64x8::splat(simd, 1.0));
            let mut counts = [f64x8::splat(simd, 0.0); 5];
            for chunk in chunks {
                let value = f64x8::load_array_ref(simd, chunk);
                let short = [
                    value.simd_lt(cuts[0]),
                    value.simd_gt(cuts[1]),
                    value.simd_lt(cuts[2]),
                    value.simd_gt(cuts[3]),
                    value.simd_eq(value),
                ];
                for (counts, short) in counts.iter_mut().zip(short) {
                    *counts = short.select(*counts + one, *counts);
                }
            }
            counts.map(|counts| Lanes(counts.to_array()).total())
        });
        let total = (values.len() - rest.len()) as f64;
        let [above, below, far_above, far_below, failed] = others.map(|count| total - count);
        let counts =
            Counts { beyond: [above, below, far_above, far_below], failed, total, outranked: 0.0 };
        let mut all = Self { counts, ..*self };
        rest.iter().for_each(|&value| all.add_weighted(value, 1.0));
        all.counts
    }

    pub fn add(&mut self, values: &[f64]) {
        let counts = self.count(values);
        self.counts.merge(&counts);
    }

    #[inline]
    pub fn add_weighted(&mut self, value: f64, weight: f64) {
        let met = self.meets(value).map(|met| if met { weight } else { 0.0 });
        (0..4).for_each(|cut| self.counts.beyond[cut] += met[cut]);
        self.counts.failed += met[4];
        self.counts.total += weight;
    }

    /// The count behind the p-value. It grows by at most one an arrangement.
    #[inline]
    pub fn hits(&self) -> f64 {
        let Counts { beyond: [above, below, far_above, far_below], failed, total, .. } =
            self.counts;
        match self.tail {
            Tail::Greater => above,
            Tail::Less => below,
            Tail::Absolute | Tail::Likelihood => (far_above + far_below - failed).min(total),
            Tail::Doubled => above.min(below),
            Tail::Reciprocal => far_above.max(far_below),
        }
    }

    /// The p-value of `count`. A sample of arrangements is joined by the observed one.
    pub fn share(&self, count: f64, exact: bool) -> f64 {
        let extra =
            if exact || self.stopped.is_some_and(|enough| count >= enough) { 0.0 } else { 1.0 };
        ((count + extra) / (self.counts.total + extra)).clamp(f64::MIN_POSITIVE, 1.0)
    }

    /// `arrangements` is their number where all were counted, and `None` for a sample.
    pub fn verdict(&self, arrangements: Option<f64>) -> Verdict {
        let Counts { beyond, failed, total, .. } = self.counts;
        let share = |count| self.share(count, arrangements.is_some());
        let resamples = arrangements.unwrap_or(total);
        let of_all =
            |count: f64| if count > 0.0 { (count / total * resamples).round() } else { 0.0 };
        let pvalue = (self.tail.factor() * share(self.hits())).min(1.0);
        let (greater, less, hits) = (share(beyond[0]), share(beyond[1]), of_all(self.hits()));
        Verdict {
            pvalue,
            greater,
            less,
            adjusted: pvalue,
            tail: self.tail,
            resamples,
            hits,
            failed: of_all(failed),
            error: None,
            is_bound: arrangements.is_none() && hits == 0.0,
        }
    }
}
