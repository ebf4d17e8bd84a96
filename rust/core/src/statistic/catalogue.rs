//! Every built-in statistic: its name, its properties and, where it is a function of sums, its formula.

use super::real::{Rank, Real};
use super::sums::{Scores, Sums, between, within};

#[derive(
    Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr, strum::EnumIter,
)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Mean,
    Var,
    Std,
    Cv,
    Skew,
    Kurtosis,
    Median,
    Iqr,
    Min,
    Max,
    Quantile,
    TrimmedMean,
    T,
    SignedRank,
    PooledT,
    WelchT,
    CohenD,
    RankSum,
    BrunnerMunzel,
    Ks,
    RelativeRisk,
    OddsRatio,
    RiskDiff,
    Chi2,
    F,
    WelchF,
    Kruskal,
    BrownForsythe,
    Pearson,
    Spearman,
    Kendall,
    Slope,
    RatioOfSums,
}

/// How many samples a statistic compares.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Takes {
    /// One sample.
    One,
    /// Two samples.
    Two,
    /// Two samples or more.
    Many,
}

/// Where a statistic lies when the null hypothesis holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Centre {
    Zero,
    One,
    Unknown,
    /// It has no direction: only large values count against the null.
    Floor,
}

/// How a statistic varies over the arrangements of a test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Varies {
    /// Linearly with one sum.
    Linearly,
    /// In the same order as one sum, divided by the spread of the data.
    Standardised,
    /// With the groups' sums, but not with how the squares are split.
    Pooled,
    Freely,
}

/// What a test reports as its estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Itself,
    Means,
    HodgesLehmann,
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub struct Properties {
    pub takes: Takes,
    pub columns: usize,
    /// `None` for statistics that need the order of the values, or their categories.
    pub scores: Option<Scores>,
    /// The power of each column's unit in the statistic's unit.
    pub degree: [i32; 2],
    pub ranked: bool,
    pub binary: bool,
    pub measures_spread: bool,
    pub centre: Centre,
    pub varies: Varies,
    pub effect: Effect,
}

impl Properties {
    /// Whether the statistic is a function of the sums of scores that each row keeps.
    pub fn is_summed(&self) -> bool {
        self.scores.is_some() && !self.ranked
    }
}

impl Kind {
    #[rustfmt::skip]
    pub fn properties(self) -> Properties {
        use {Centre::*, Effect::*, Scores::*, Varies::*};
        let one = Properties {
            takes: Takes::One, columns: 1, scores: None, degree: [0, 0], ranked: false,
            binary: false, measures_spread: false, centre: Unknown, varies: Freely, effect: Itself,
        };
        let location = Properties { degree: [1, 0], ..one };
        let spread = Properties { measures_spread: true, ..location };
        let two = Properties { takes: Takes::Two, centre: Zero, ..one };
        let risk = Properties { scores: Some(Powers(1)), binary: true, centre: One, ..two };
        let many = Properties { takes: Takes::Many, centre: Floor, effect: Nothing, ..one };
        let pair = Properties { columns: 2, centre: Zero, varies: Linearly, ..one };
        let squares = Some(Powers(2));
        match self {
            Self::Mean => Properties { scores: Some(Powers(1)), centre: Zero, varies: Linearly, ..location },
            Self::Var => Properties { scores: squares, degree: [2, 0], ..spread },
            Self::Std => Properties { scores: squares, ..spread },
            Self::Cv => Properties { scores: squares, ..one },
            Self::Skew => Properties { scores: Some(Powers(3)), centre: Zero, ..one },
            Self::Kurtosis => Properties { scores: Some(Powers(4)), ..one },
            Self::Median | Self::TrimmedMean => Properties { centre: Zero, ..location },
            Self::Iqr => spread,
            Self::Min | Self::Max | Self::Quantile => location,
            Self::T => Properties { scores: squares, centre: Zero, varies: Standardised, effect: Means, ..one },
            Self::SignedRank => Properties { scores: Some(Positive), ranked: true, varies: Linearly, effect: HodgesLehmann, ..one },
            Self::PooledT | Self::CohenD => Properties { scores: squares, varies: Standardised, effect: Means, ..two },
            Self::WelchT => Properties { scores: squares, effect: Means, ..two },
            Self::RankSum => Properties { scores: Some(Powers(1)), ranked: true, centre: Unknown, varies: Linearly, effect: HodgesLehmann, ..two },
            Self::BrunnerMunzel => Properties { effect: HodgesLehmann, ..two },
            Self::Ks => Properties { centre: Floor, effect: Nothing, ..two },
            Self::RelativeRisk | Self::OddsRatio => risk,
            Self::RiskDiff => Properties { degree: [1, 0], centre: Zero, varies: Linearly, ..risk },
            Self::Chi2 => many,
            Self::F => Properties { scores: squares, varies: Pooled, ..many },
            Self::WelchF => Properties { scores: squares, ..many },
            Self::Kruskal => Properties { scores: squares, ranked: true, varies: Pooled, ..many },
            Self::BrownForsythe => Properties { measures_spread: true, ..many },
            Self::Pearson => Properties { scores: Some(Cross(5)), ..pair },
            Self::Spearman => Properties { scores: Some(Cross(5)), ranked: true, ..pair },
            Self::Kendall => Properties { varies: Freely, ..pair },
            Self::Slope => Properties { scores: Some(Cross(4)), degree: [-1, 1], ..pair },
            Self::RatioOfSums => Properties { scores: Some(Pair), degree: [1, -1], centre: Unknown, varies: Freely, ..pair },
        }
    }

    /// The statistic from the sums of its scores.
    #[inline(always)]
    pub fn formula<T: Real>(self, parameter: f64, groups: &[Sums<T>]) -> T {
        let (a, b) = (&groups[0], &groups[groups.len().min(2) - 1]);
        let (zero, one, k) = (T::of(0.0), T::of(1.0), T::of(groups.len() as f64));
        match self {
            Self::Mean => a.mean(),
            Self::Var => a.variance(parameter),
            Self::Std => a.variance(parameter).sqrt(),
            Self::Cv => a.variance(1.0).sqrt() / a.mean(),
            Self::Skew => {
                let [second, third, _] = a.central_moments();
                third / (second * second.sqrt())
            }
            Self::Kurtosis => {
                let [second, _, fourth] = a.central_moments();
                fourth / (second * second) - T::of(3.0)
            }
            Self::T => a.total() / (a.scatter() / (a.n() - one)).sqrt(),
            Self::SignedRank | Self::RankSum => a.total(),
            Self::PooledT => {
                let (n, within) = within(groups);
                a.scaled_gap(b) / (within * n * a.n() * b.n() / (n - k)).sqrt()
            }
            Self::WelchT => {
                let (n, m) = (a.n(), b.n());
                let spread = a.scatter() * (m * m * (m - one)) + b.scatter() * (n * n * (n - one));
                a.scaled_gap(b) / (spread * (one / ((n - one) * (m - one)))).sqrt()
            }
            Self::CohenD => {
                let (n, within) = within(groups);
                a.gap(b) / (within / (n - k)).sqrt()
            }
            Self::RelativeRisk => (a.total() * b.n()) / (b.total() * a.n()),
            Self::OddsRatio => {
                (a.total() * (b.n() - b.total())) / (b.total() * (a.n() - a.total()))
            }
            Self::RiskDiff => a.gap(b),
            Self::F => {
                let (n, within) = within(groups);
                between(groups, Sums::n).1 * (n - k) / (within * (k - one))
            }
            Self::WelchF => {
                let (total, between) = between(groups, precision);
                let mut imbalance = zero;
                for group in groups {
                    let rest = one - precision(group) / total;
                    imbalance = imbalance + rest * rest / (group.n() - one);
                }
                between / (k - one + (k + k - T::of(4.0)) / (k + one) * imbalance)
            }
            Self::Kruskal => {
                let ((n, within), (_, between)) = (within(groups), between(groups, Sums::n));
                (n - one) * between / (between + within)
            }
            Self::Pearson | Self::Spearman => {
                let spread = (a.scatter() * a.scatter_of(2, 4)).sqrt();
                (a.joint_scatter().if_above(spread, zero) / spread).within_unit()
            }
            Self::Slope => a.joint_scatter().if_above(a.scatter(), zero) / a.scatter(),
            Self::RatioOfSums => a.settled(0) / a.settled(1),
            _ => unreachable!("this statistic has no scores"),
        }
    }

    /// For a summary of sorted values: the stretches of rank whose means it adds up, with signs.
    #[inline(always)]
    pub fn windows<T: Rank>(self, parameter: f64, n: T) -> Option<Windows<T>> {
        let quantile =
            |q: f64, sign| Some((sign, n.map(|n| (n - 1.0) * q), n.map(|n| (n - 1.0) * q + 1.0)));
        let trimmed = |n: f64| (n * parameter).floor();
        Some(match self {
            Self::Median => [quantile(0.5, 1.0), None],
            Self::Iqr => [quantile(0.25, -1.0), quantile(0.75, 1.0)],
            Self::Min => [quantile(0.0, 1.0), None],
            Self::Max => [quantile(1.0, 1.0), None],
            Self::Quantile => [quantile(parameter, 1.0), None],
            Self::TrimmedMean => [Some((1.0, n.map(trimmed), n.map(|n| n - trimmed(n)))), None],
            _ => return None,
        })
    }
}

/// Each is a sign, then the ranks at which the stretch starts and ends.
pub type Windows<T = f64> = [Option<(f64, T, T)>; 2];

#[inline(always)]
fn precision<T: Real>(group: &Sums<T>) -> T {
    group.n() / group.variance(1.0)
}
