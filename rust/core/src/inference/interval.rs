//! Bootstrap confidence intervals.

use std::borrow::Cow;

use super::Alternative;
use super::quantiles::quantiles;
use super::special::{normal_cdf, normal_quantile, t_quantile};
use crate::decimal::largest_finite;
use crate::error::ensure;
use crate::statistic::{Centre, Kind, Statistic};
use crate::vector::{count, sum_of, vectorised};
use crate::{Error, Result};

/// So many times the t quantile is no studentized limit for `auto`.
const ABSURD_PIVOT: f64 = 10.0;

/// How an interval is read from the replicates.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Method {
    /// The best of the others for the statistic and the design.
    #[default]
    Auto,
    /// Quantiles of the replicates.
    Percentile,
    /// Those quantiles, reflected about the estimate.
    Basic,
    /// The estimate less its bias, plus or minus normal quantiles of standard errors.
    Normal,
    /// Quantiles at levels corrected for median bias.
    Bc,
    /// Quantiles at levels corrected for median bias and for skewness.
    Bca,
    /// Quantiles of the replicates over their own standard errors.
    Studentized,
    /// Percentile, at levels widened as the t law widens the normal.
    ExpandedPercentile,
    /// BCa, at such levels.
    ExpandedBca,
    /// For a statistic with no direction: the expanded percentile, with its lower limit less twice
    /// the bias. For `ks`, that limit is from a band around the two distribution functions.
    Distance,
}

/// The interval that is wanted.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// How to read it.
    pub method: Method,
    /// The confidence level, between 0 and 1.
    pub level: f64,
    /// `Less` gives an upper limit alone, and `Greater` a lower.
    pub alternative: Alternative,
}

impl Default for Request {
    fn default() -> Self {
        Self { method: Method::Auto, level: 0.95, alternative: Alternative::TwoSided }
    }
}

impl Request {
    /// Fails unless the level lies between 0 and 1.
    pub fn check(&self) -> Result<()> {
        let level = self.level;
        ensure!(
            level > 0.0 && level < 1.0,
            "confidence_level must lie between 0 and 1, such as 0.95; got {level}"
        );
        Ok(())
    }

    pub(crate) fn is_open(&self, side: usize) -> bool {
        self.alternative == [Alternative::Less, Alternative::Greater][side]
    }

    /// `limits`, without the one that a one-sided alternative leaves open.
    pub(crate) fn one_sided(&self, limits: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|side| {
            if self.is_open(side) { [f64::NEG_INFINITY, f64::INFINITY][side] } else { limits[side] }
        })
    }

    /// The chance left outside each finite limit.
    pub fn tail(&self) -> f64 {
        (1.0 - self.level) * if self.alternative == Alternative::TwoSided { 0.5 } else { 1.0 }
    }
}

/// How much too narrow a small sample makes the bootstrap (Hesterberg 2015).
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expansion {
    pub variance_factor: f64,
    pub df: f64,
}

/// What the design and the statistic say about intervals.
#[derive(Clone, Copy, Debug)]
pub struct Advice {
    pub(crate) first_choice: Method,
    pub(crate) expansion: Expansion,
    /// Whether the statistic measures spread, so that no limit is below zero.
    pub(crate) is_a_spread: bool,
    has_no_direction: bool,
    /// Whether the statistic is the widest gap between two curves.
    pub(crate) is_a_gap: bool,
}

/// What an interval reads beside each replicate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Errors {
    /// Its standard error.
    Standard,
    /// How far its curve strays from the data's.
    Deviations,
}

impl Advice {
    pub(crate) fn errors(&self, method: Method) -> Option<Errors> {
        match self.resolve(method) {
            Method::Studentized => Some(Errors::Standard),
            Method::Distance if self.is_a_gap => Some(Errors::Deviations),
            _ => None,
        }
    }

    pub(crate) fn new(first_choice: Method, expansion: Expansion) -> Self {
        Self {
            first_choice,
            expansion,
            is_a_spread: false,
            has_no_direction: false,
            is_a_gap: false,
        }
    }

    /// A statistic with no direction, such as F, is biased upward, and near the null nearly every
    /// replicate exceeds it. Its quantiles then give no lower limit.
    pub(crate) fn about(self, statistic: Statistic) -> Self {
        let has_no_direction = statistic.properties().centre == Centre::Floor;
        let first_choice = if has_no_direction { Method::Distance } else { self.first_choice };
        Self { first_choice, has_no_direction, is_a_gap: statistic.kind == Kind::Ks, ..self }
    }

    /// For the bare replicates of a built-in, such as those of a parametric bootstrap.
    pub fn about_replicates_of(self, statistic: Statistic) -> Self {
        Self { is_a_gap: false, ..self.about(statistic) }
    }

    /// Fails if `method` does not suit the statistic.
    pub(crate) fn check(&self, method: Method) -> Result<()> {
        ensure!(
            method != Method::Distance || self.has_no_direction,
            "method='distance' applies to built-in statistics with no direction, such as f, chi2 and ks"
        );
        Ok(())
    }

    /// The method that is tried first when `method` is asked for.
    pub fn resolve(&self, method: Method) -> Method {
        if method == Method::Auto { self.first_choice } else { method }
    }
}

/// The standard errors that a studentized interval needs.
#[derive(Clone, Debug)]
pub struct StandardErrors {
    /// That of the estimate; by default, the standard deviation of the replicates.
    pub estimate: Option<f64>,
    /// That of each replicate.
    pub values: Vec<f64>,
}

/// A statistic on the data and on each resample.
#[derive(Clone, Debug)]
pub struct Replicates {
    /// On the data.
    pub estimate: f64,
    /// Replicates this close to the estimate tie with it.
    pub tolerance: f64,
    /// On each resample; NaN where it is undefined.
    pub values: Vec<f64>,
    /// For the studentized method.
    pub errors: Option<StandardErrors>,
}

/// What the replicates say.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    /// The statistic of the data.
    pub estimate: f64,
    /// The mean of the replicates, less the estimate.
    pub bias: f64,
    /// The standard deviation of the replicates.
    pub standard_error: f64,
    /// The lower and the upper confidence limit.
    pub limits: [f64; 2],
    /// The Monte Carlo standard error of each limit.
    pub mc_error: [f64; 2],
    /// The method that gave the limits.
    pub method: Method,
    /// How many replicates are undefined, and so left out.
    pub failed: usize,
}

/// The mean of `values` less `centre`, and their standard deviation, at any magnitude.
pub(crate) fn offset_and_spread(values: &[f64], centre: f64) -> (f64, f64) {
    let (n, anchor) = (values.len() as f64, values[0]);
    let unit = largest_finite(values).max(f64::MIN_POSITIVE);
    let scale = 1.0 / unit;
    let mean = vectorised!(|| sum_of(values, values, |value, _| (value - anchor) * scale)) / n;
    if !mean.is_finite() {
        let constant = values.iter().all(|&value| value == anchor);
        return (values.iter().sum::<f64>() - centre, if constant { 0.0 } else { f64::INFINITY });
    }
    let squares = vectorised!(|| sum_of(values, values, |value, _| ((value - anchor) * scale
        - mean)
        .powi(2)));
    (anchor - centre + mean * unit, (squares / (n - 1.0)).sqrt() * unit)
}

/// The standard deviation of the `values` that are not NaN.
pub fn spread(mut values: Vec<f64>) -> f64 {
    values.retain(|value| !value.is_nan());
    if values.is_empty() { f64::NAN } else { offset_and_spread(&values, 0.0).1 }
}

/// The quantile at `level`, and its Monte Carlo error from the neighbouring order statistics.
fn quantile_with_error(values: &[f64], level: f64) -> (f64, f64) {
    let step = (level * (1.0 - level) / values.len() as f64).sqrt();
    let [below, at, above] = quantiles(values, [level - step, level, level + step]);
    (at, if below == above { 0.0 } else { 0.5 * (above - below) })
}

/// The bias of a squared distance such as F, from quantiles: in small groups the mean of its
/// replicates is huge or infinite. That mean is about the median, plus the variance of the roots.
fn bias_of_squares(values: &[f64], estimate: f64) -> f64 {
    let [low, median] = quantiles(values, [normal_cdf(-1.0), 0.5]);
    if !median.is_finite() {
        return f64::INFINITY;
    }
    // Each of these statistics averages 1 or more where the groups do not differ at all.
    (median - estimate + (median.sqrt() - low.sqrt()).powi(2)).max(1.0)
}

impl Replicates {
    /// The interval. `jackknife` gives the acceleration, and is called only if a BCa method needs it.
    pub fn interval(
        &self,
        request: Request,
        advice: &Advice,
        jackknife: impl FnOnce() -> Result<f64>,
    ) -> Result<Interval> {
        request.check()?;
        advice.check(request.method)?;
        let failed = count(&self.values, f64::is_nan);
        let defined = match failed {
            0 => Cow::Borrowed(&self.values[..]),
            _ => self.values.iter().copied().filter(|value| !value.is_nan()).collect(),
        };
        if defined.is_empty() || self.estimate.is_nan() {
            let place = if defined.is_empty() { "every resample" } else { "the data" };
            return Err(Error::Undefined(format!("the statistic is undefined (NaN) on {place}")));
        }
        let (bias, standard_error) = offset_and_spread(&defined, self.estimate);
        let (estimate, method) = (self.estimate, advice.resolve(request.method));
        let mut interval = Interval {
            estimate,
            bias,
            standard_error,
            limits: [estimate; 2],
            mc_error: [0.0; 2],
            method,
            failed,
        };
        let deviations = advice.errors(method) == Some(Errors::Deviations);
        if !deviations && defined.iter().all(|&value| self.ties(value)) {
            (interval.bias, interval.standard_error) = (0.0, 0.0);
        } else {
            self.read_limits(&mut interval, &defined, request, advice, jackknife)?;
        }
        if advice.has_no_direction {
            interval.limits = interval.limits.map(|limit| limit.max(0.0));
        }
        interval.limits = request.one_sided(interval.limits);
        interval.mc_error =
            [0, 1].map(|side| if request.is_open(side) { 0.0 } else { interval.mc_error[side] });
        Ok(interval)
    }

    #[inline(always)]
    fn ties(&self, value: f64) -> bool {
        (value == self.estimate) | ((value - self.estimate).abs() <= self.tolerance)
    }

    fn read_limits(
        &self,
        interval: &mut Interval,
        values: &[f64],
        request: Request,
        advice: &Advice,
        jackknife: impl FnOnce() -> Result<f64>,
    ) -> Result<()> {
        use Method::*;
        let Interval { estimate, bias, standard_error, .. } = *interval;
        let (auto, tail, method) = (request.method == Auto, request.tail(), &mut interval.method);
        let name = <&str>::from(*method);
        let unusable = |cause: &str| {
            Error::Undefined(format!(
                "the {name} interval cannot be computed: {cause}; use method='percentile'"
            ))
        };

        let mut pivots = None;
        if *method == Studentized {
            let (error, all) = self.pivots(standard_error)?;
            let usable = error.is_finite() && error > 0.0 && !all.is_empty();
            let share =
                |beyond: f64| count(&all, |pivot| pivot.abs() >= beyond) as f64 / all.len() as f64;
            // Resamples that miss an outlier have almost no spread, and would stretch a limit absurdly.
            // A variance needs such limits: with shorter ones it covers far too little.
            let factor = if advice.is_a_spread { f64::INFINITY } else { ABSURD_PIVOT };
            let reaches = |quantile: f64| share(factor * quantile.abs()) >= tail;
            // The normal quantile is the smaller, and much cheaper than t's.
            let is_absurd = || {
                let (level, df) = (tail.min(0.025), advice.expansion.df);
                10.0 * share(f64::INFINITY) >= tail
                    || reaches(normal_quantile(level)) && reaches(t_quantile(level, df))
            };
            if auto && (!usable || is_absurd()) {
                *method = ExpandedBca;
            } else if usable {
                pivots = Some((error, all));
            } else {
                return Err(unusable("the standard error of the estimate is zero or not finite"));
            }
        }
        let (mut z0, mut acceleration) = (0.0, 0.0);
        if matches!(method, Bc | Bca | ExpandedBca) {
            let below = count(values, |value| (value < estimate) & !self.ties(value));
            let halves = 2 * below + count(values, |value| self.ties(value));
            z0 = normal_quantile(0.5 * halves as f64 / values.len() as f64);
            acceleration = if *method == Bc { 0.0 } else { jackknife()? };
            if !(z0.is_finite() && acceleration.is_finite()) {
                if !auto {
                    return Err(unusable(match acceleration.is_finite() {
                        true => "every replicate lies on one side of the estimate",
                        false => "the statistic is not finite once an observation is left out",
                    }));
                }
                (*method, z0, acceleration) = (ExpandedPercentile, 0.0, 0.0);
            }
        }
        if (*method == Normal && !standard_error.is_finite())
            || (*method == Basic && !estimate.is_finite())
        {
            return Err(unusable("the estimate or some replicates are infinite"));
        }

        let Expansion { variance_factor, df } = advice.expansion;
        let z = match method {
            ExpandedPercentile | ExpandedBca | Distance => {
                variance_factor.sqrt() * t_quantile(tail, df)
            }
            _ => normal_quantile(tail),
        };
        for (side, (z, level)) in [(z, tail), (-z, 1.0 - tail)].into_iter().enumerate() {
            (interval.limits[side], interval.mc_error[side]) = match (*method, &pivots) {
                (_, Some((error, pivots))) => {
                    let (pivot, noise) = quantile_with_error(pivots, 1.0 - level);
                    let limit = estimate - pivot * error;
                    (if advice.is_a_spread { limit.max(0.0) } else { limit }, noise * error)
                }
                (Distance, _) if side == 0 && advice.is_a_gap => {
                    let errors = self.errors.iter().flat_map(|errors| &errors.values);
                    let deviations: Vec<f64> =
                        errors.copied().filter(|deviation| !deviation.is_nan()).collect();
                    let (deviation, noise) = quantile_with_error(&deviations, 1.0 - level);
                    (estimate - variance_factor.sqrt() * deviation, noise)
                }
                (Distance, _) if side == 0 => {
                    let (limit, noise) = quantile_with_error(values, normal_cdf(z));
                    (limit - 2.0 * bias_of_squares(values, estimate), noise)
                }
                (Normal, _) => {
                    let z = normal_quantile(level);
                    let noise = ((1.0 + 0.5 * z * z) / values.len() as f64).sqrt();
                    (estimate - bias + z * standard_error, noise * standard_error)
                }
                (Basic, _) => {
                    let (opposite, noise) = quantile_with_error(values, 1.0 - level);
                    (estimate - (opposite - estimate), noise)
                }
                (Percentile, _) => quantile_with_error(values, level),
                _ => {
                    // Past the pole of the correction, the limit is the furthest replicate.
                    let stretch = (1.0 - acceleration * (z0 + z)).max(f64::MIN_POSITIVE);
                    quantile_with_error(values, normal_cdf(z0 + (z0 + z) / stretch))
                }
            };
        }
        Ok(())
    }

    /// The estimate's standard error, and each replicate's distance from it in its own.
    fn pivots(&self, standard_error: f64) -> Result<(f64, Vec<f64>)> {
        let errors = self.errors.as_ref().filter(|errors| errors.values.len() == self.values.len());
        let errors = errors.ok_or_else(|| {
            Error::Invalid(
                "the studentized interval needs a standard error for each replicate".into(),
            )
        })?;
        let mut pivots = errors.values.clone();
        vectorised!(|| for (pivot, &value) in pivots.iter_mut().zip(&self.values) {
            let plain = (value - self.estimate) / *pivot;
            let unless_tied = if value.is_infinite() { value } else { plain };
            *pivot = if self.ties(value) { 0.0 } else { unless_tied };
        });
        if count(&pivots, f64::is_nan) > 0 {
            pivots.retain(|pivot| !pivot.is_nan());
        }
        Ok((errors.estimate.unwrap_or(standard_error), pivots))
    }
}
