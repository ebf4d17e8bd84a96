//! One limit of each kind of bootstrap interval, with its Monte Carlo standard error.
//!
//! `level` is the share of the distribution that is to lie below the limit.

use crate::inference::quantiles::quantiles;
use crate::inference::special::{normal_cdf, normal_quantile};
use crate::numeric::decimal::ordered;
use crate::numeric::vector::{count, vectorised};

/// The quantile at `level`, and its Monte Carlo error from the neighbouring order statistics.
pub fn percentile(values: &[f64], level: f64) -> (f64, f64) {
    let step = (level * (1.0 - level) / values.len() as f64).sqrt();
    let [below, at, above] = quantiles(values, [level - step, level, level + step]);
    (at, if below == above { 0.0 } else { 0.5 * (above - below) })
}

/// The inverse of [`percentile`]: the share of `values` below `limit`, or on side 1 above it. Those
/// within `tolerance` of it count too.
pub fn share_beyond(values: &[f64], side: usize, limit: f64, tolerance: f64) -> f64 {
    let sign = [1.0, -1.0][side];
    let cut = sign * limit + tolerance;
    let beyond = count(values, |value| sign * value <= cut);
    if beyond == 0 || beyond == values.len() {
        return beyond.min(1) as f64;
    }
    // As whole numbers, the nearest value on each side is found in vectors.
    let key = |value: f64| ordered(value.to_bits() as i64);
    let (outer, inner) =
        vectorised!(|| values.iter().fold((i64::MIN, i64::MAX), |(outer, inner), &value| {
            let (is_beyond, key) = (sign * value <= cut, key(sign * value));
            (
                outer.max(if is_beyond { key } else { i64::MIN }),
                inner.min(if is_beyond { i64::MAX } else { key }),
            )
        }));
    let [outer, inner] = [outer, inner].map(|key| f64::from_bits(ordered(key) as u64));
    let part =
        if outer.is_finite() { ((sign * limit - outer) / (inner - outer)).max(0.0) } else { 1.0 };
    (beyond as f64 - 1.0 + part) / (values.len() - 1) as f64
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

/// The opposite percentile, reflected about the estimate.
pub fn basic(values: &[f64], estimate: f64, level: f64) -> (f64, f64) {
    let (opposite, noise) = percentile(values, 1.0 - level);
    (estimate - (opposite - estimate), noise)
}

/// From the mean and the standard deviation of so many `replicates`.
pub fn normal(replicates: usize, centre: f64, standard_error: f64, level: f64) -> (f64, f64) {
    let z = normal_quantile(level);
    (centre + z * standard_error, ((1.0 + 0.5 * z * z) / replicates as f64).sqrt() * standard_error)
}

/// The bootstrap-t: the quantiles of the `pivots` stand in for those of Student's law.
pub fn studentized(pivots: &[f64], estimate: f64, standard_error: f64, level: f64) -> (f64, f64) {
    let (pivot, noise) = percentile(pivots, 1.0 - level);
    (estimate - pivot * standard_error, noise * standard_error)
}

/// The percentile at `Phi(z0 + (z0 + z) / (1 - a (z0 + z)))`, where a is the acceleration. With
/// neither correction it is the percentile at `Phi(z)`.
pub fn bca(values: &[f64], z0: f64, acceleration: f64, z: f64) -> (f64, f64) {
    // Past the pole of the correction, the limit is the furthest replicate.
    let stretch = (1.0 - acceleration * (z0 + z)).max(f64::MIN_POSITIVE);
    percentile(values, normal_cdf(z0 + (z0 + z) / stretch))
}

/// The lower limit of a squared distance such as F: the percentile at `Phi(z)`, less twice the bias.
pub fn below_a_distance(values: &[f64], estimate: f64, z: f64) -> (f64, f64) {
    let (limit, noise) = percentile(values, normal_cdf(z));
    (limit - 2.0 * bias_of_squares(values, estimate), noise)
}

/// The lower limit of the widest gap between two curves: the estimate, less how far a resample's
/// gap `deviates` from the data's at any point.
pub fn below_a_band(
    deviates: &[f64],
    estimate: f64,
    variance_factor: f64,
    level: f64,
) -> (f64, f64) {
    let defined: Vec<f64> = deviates.iter().copied().filter(|value| !value.is_nan()).collect();
    let (deviation, noise) = percentile(&defined, 1.0 - level);
    (estimate - variance_factor.sqrt() * deviation, noise)
}
