//! What is computed on a resample.

mod catalogue;
mod centering;
mod counts;
mod effect;
mod evaluator;
mod frame;
mod gaps;
mod kendall;
mod order;
mod outcome;
mod ranks;
mod real;
mod sums;
mod totals;
mod walk;

use std::fmt;

pub use catalogue::Takes;
pub(crate) use catalogue::{Centre, Effect, Kind, Properties, Varies, Windows};
pub use centering::Centering;
pub(crate) use counts::{chi_squares, counted_sums};
pub use effect::effect;
pub(crate) use evaluator::{Evaluator, Resample};
pub(crate) use frame::{SumFormula, SumInput};
pub(crate) use order::Sorted;
pub(crate) use outcome::Outcome;
pub use outcome::prepared;
pub(crate) use real::{Approx, LANES, Lanes, Real};
use strum::IntoEnumIterator;
pub(crate) use sums::{COUNT, SCORES, Scores, Sums};
pub(crate) use totals::Totals;
pub(crate) use walk::{ScanScratch, SortedScan};

use crate::data::Data;
use crate::error::ensure;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Contrast {
    None,
    Difference,
    Ratio,
}

impl Contrast {
    const ALL: [Self; 3] = [Self::None, Self::Difference, Self::Ratio];

    fn suffix(self) -> &'static str {
        ["", "_diff", "_ratio"][self as usize]
    }

    /// The contrast of what `summary` gives for groups 0 and 1.
    #[inline(always)]
    pub fn of<T: Real>(self, mut summary: impl FnMut(usize) -> T) -> T {
        match self {
            Self::None => summary(0),
            Self::Difference => summary(0) - summary(1),
            Self::Ratio => summary(0) / summary(1),
        }
    }
}

/// A built-in statistic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Statistic {
    pub(crate) kind: Kind,
    pub(crate) contrast: Contrast,
    pub(crate) parameter: f64,
}

impl fmt::Display for Statistic {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", <&str>::from(self.kind), self.contrast.suffix())
    }
}

impl std::str::FromStr for Statistic {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::new(name, None)
    }
}

impl Statistic {
    pub(crate) const fn plain(kind: Kind) -> Self {
        Self { kind, contrast: Contrast::None, parameter: 1.0 }
    }

    /// The mean of one sample, or the difference in the means of two.
    pub(crate) fn of_means(samples: usize) -> Self {
        let contrast = if samples == 1 { Contrast::None } else { Contrast::Difference };
        Self { contrast, ..Self::plain(Kind::Mean) }
    }

    fn has_a_name(&self) -> bool {
        let Properties { takes, columns, ranked, .. } = self.kind.properties();
        let summarises = takes == Takes::One && !ranked;
        let comparable = summarises && (columns == 1 || self.kind == Kind::RatioOfSums);
        self.contrast == Contrast::None || comparable
    }

    /// The statistic called `name`, such as `"mean"` or `"var_ratio"`. The parameter is the level
    /// of a `quantile`, the share that a `trimmed_mean` cuts from each end, or the `ddof` of `var`
    /// and `std`, which is 1 by default.
    pub fn new(name: &str, parameter: Option<f64>) -> Result<Self> {
        let parse = |contrast: Contrast| {
            let kind = name.strip_suffix(contrast.suffix())?.parse().ok()?;
            Some(Self { contrast, ..Self::plain(kind) }).filter(Self::has_a_name)
        };
        let found = Contrast::ALL.into_iter().find_map(parse).ok_or_else(|| Self::unknown(name))?;
        let value = parameter.unwrap_or(f64::NAN);
        let (fits, needs) = match found.kind {
            Kind::Quantile => ((0.0..=1.0).contains(&value), "a level from 0 to 1"),
            Kind::TrimmedMean => ((0.0..0.5).contains(&value), "a share from 0 to below 0.5"),
            Kind::Var | Kind::Std => {
                (parameter.is_none() || value == 0.0 || value == 1.0, "a ddof of 0 or 1")
            }
            _ => (parameter.is_none(), "no parameter"),
        };
        ensure!(
            fits,
            "{name} takes {needs}; got {}",
            parameter.map_or("none".into(), |p| p.to_string())
        );
        Ok(Self { parameter: parameter.unwrap_or(1.0), ..found })
    }

    fn unknown(name: &str) -> Error {
        let all = Kind::iter()
            .flat_map(|kind| Contrast::ALL.map(|contrast| Self { contrast, ..Self::plain(kind) }));
        let names = all.filter(Self::has_a_name).map(|statistic| statistic.to_string());
        let typed = name.to_lowercase();
        let likeness = |known: &String| strsim::jaro_winkler(known, &typed);
        let nearest = names.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
        Error::Invalid(format!("unknown statistic '{name}'; did you mean '{nearest}'?"))
    }

    pub(crate) fn properties(&self) -> Properties {
        let base = self.kind.properties();
        let two = Properties {
            takes: Takes::Two,
            varies: Varies::Freely,
            effect: Effect::Itself,
            ..base
        };
        match self.contrast {
            Contrast::None => base,
            Contrast::Ratio => Properties { degree: [0, 0], centre: Centre::One, ..two },
            Contrast::Difference if self.kind == Kind::Mean => {
                Properties { varies: Varies::Linearly, ..two }
            }
            Contrast::Difference => Properties { centre: Centre::Zero, ..two },
        }
    }

    /// Its value on `data`; NaN where it is undefined.
    pub fn of(&self, data: Data) -> Result<f64> {
        let outcome = match data {
            Data::Rows(rows) => Outcome::new(&rows, *self, 0.0)?,
            Data::Table(table) => {
                return Ok(self
                    .on_table(table)?
                    .of_counts(&table.cells(), table.columns, &mut Vec::new())
                    .value);
            }
        };
        match outcome.observed() {
            Err(Error::Undefined(_)) => Ok(f64::NAN),
            observed => Ok(outcome.restored(observed?.value)),
        }
    }

    /// How many samples it compares.
    pub fn takes(&self) -> Takes {
        self.properties().takes
    }

    /// How many values of each row it reads: 1 or 2.
    pub fn columns(&self) -> usize {
        self.properties().columns
    }

    /// Whether it needs outcomes of 0 and 1.
    pub fn is_binary(&self) -> bool {
        self.properties().binary
    }

    /// Whether it is a minimum or a maximum, for which the bootstrap is unreliable.
    pub fn is_extreme(&self) -> bool {
        let at_an_end = self.kind == Kind::Quantile && self.parameter.fract() == 0.0;
        at_an_end || matches!(self.kind, Kind::Min | Kind::Max)
    }

    pub(crate) fn reads_order(&self) -> bool {
        self.kind.windows(0.0, 1.0).is_some()
    }

    pub(crate) fn reads_quantiles(&self) -> bool {
        self.reads_order() && self.kind != Kind::TrimmedMean
    }

    /// The statistic that this name stands for on so many samples: `t` on two is the pooled t.
    pub fn on_samples(self, samples: usize) -> Result<Self> {
        let is_pooled = self == Self::plain(Kind::T) && samples == 2;
        let statistic = if is_pooled { Self::plain(Kind::PooledT) } else { self };
        let (fits, needs) = match statistic.takes() {
            Takes::One => (samples == 1, "one sample"),
            Takes::Two => (samples == 2, "two samples"),
            Takes::Many => (samples >= 2, "two samples or more"),
        };
        let compared = Self { contrast: Contrast::Difference, ..self };
        ensure!(
            fits || samples != 2 || !compared.has_a_name(),
            "{self} takes one sample, but data has 2; use '{compared}' to compare them, or \
             paired=True for their differences"
        );
        ensure!(fits, "{self} takes {needs}, but data has {samples}");
        Ok(statistic)
    }

    #[inline(always)]
    pub(crate) fn formula<T: Real>(&self, groups: &[Sums<T>]) -> T {
        if self.contrast == Contrast::Difference && self.kind == Kind::Mean {
            return groups[0].gap(&groups[1]);
        }
        // A loop, so that the formulas are inlined once.
        let mut parts = [T::of(0.0); 2];
        let sides = if self.contrast == Contrast::None { 1 } else { 2 };
        for (side, part) in parts.iter_mut().enumerate().take(sides) {
            *part = self.kind.formula(self.parameter, &groups[side..]);
        }
        self.contrast.of(|side| parts[side])
    }

    /// Fails if `observed` is no number.
    pub(crate) fn defined(&self, observed: Approx) -> Result<Approx> {
        if observed.value.is_nan() {
            let cause = match self.kind {
                Kind::WelchF => "a group is constant; 'f' pools the variances",
                _ => "it is constant, or has too few values or events",
            };
            return Err(Error::Undefined(format!(
                "{self} is undefined (0/0) on this data: {cause}"
            )));
        }
        Ok(observed)
    }
}
