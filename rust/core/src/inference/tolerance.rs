//! The tolerance for ties, for statistics that are computed outside this crate.

use std::borrow::Borrow;

use crate::inference::moments::{offset_and_spread, spread};
use crate::inference::quantiles::quantiles;
use crate::numeric::decimal::{Scale, ordered, restore_decimals};
use crate::numeric::vector::vectorised;

/// Beyond this share of the spread, a tolerance would tie many values that differ.
const MOST_CONDITIONING: f64 = 1e-3;
/// About how many replicates give the quartiles for a tolerance.
const SPREAD_FROM: usize = 128;

fn finite(values: impl IntoIterator<Item: Borrow<f64>>) -> Vec<f64> {
    values.into_iter().map(|value| *value.borrow()).filter(|value| value.is_finite()).collect()
}

/// How much the rounding of `values`, stored with precision `epsilon`, can move a statistic of
/// them, as a share of that statistic's spread over resamples. With `partners`, the statistic may
/// vary as little as the differences from them do.
pub fn conditioning(values: &[f64], partners: Option<&[f64]>, epsilon: f64) -> f64 {
    let own = finite(values);
    if own.len() < 2 {
        return 0.0;
    }
    let mut meant = own.clone();
    restore_decimals(&mut meant, f64::EPSILON);
    let off_grid =
        own.iter().zip(&meant).map(|(value, meant)| (value - meant).abs()).fold(0.0, f64::max);
    let epsilon = if Scale::detect(&[&own], f64::EPSILON).whole { f64::EPSILON } else { epsilon };
    let (mean, own_spread) = offset_and_spread(&own, 0.0);
    let noise = off_grid.max(epsilon * (mean.abs() + own_spread));
    let differences =
        partners.map(|partners| spread(finite(values.iter().zip(partners).map(|(a, b)| a - b))));
    let spreads =
        differences.into_iter().chain([own_spread]).filter(|&spread| spread > 4.0 * noise);
    (noise / spreads.fold(f64::INFINITY, f64::min) * (own.len() as f64).sqrt())
        .min(MOST_CONDITIONING)
}

/// How many times further from their median the furthest of `values` lies than it would in a
/// normal sample, whose extremes are within 16 times the lower quartile of the distances.
fn reach_of_outliers(mut values: Vec<f64>, epsilon: f64) -> f64 {
    if values.is_empty() {
        return 1.0;
    }
    // Distances that are mere rounding are not the usual ones.
    restore_decimals(&mut values, f64::EPSILON);
    let [median] = quantiles(&values, [0.5]);
    let mut distances = finite(values.iter().map(|value| (value - median).abs()));
    distances.retain(|&distance| distance > 4.0 * epsilon * median.abs());
    if distances.is_empty() {
        return 1.0;
    }
    let [usual, furthest] = quantiles(&distances, [0.25, 1.0]);
    (furthest / (16.0 * usual)).max(1.0)
}

/// The [`conditioning`] of all the data. Each of the `variables` is one column of every sample.
pub fn worst_conditioning(variables: &[Vec<&[f64]>], paired: bool, epsilon: f64) -> f64 {
    let (mut worst, mut reach) = (0f64, 1f64);
    for samples in variables {
        for (number, sample) in samples.iter().enumerate() {
            let partners = samples.get(1).copied().filter(|_| paired && number == 0);
            worst = worst.max(conditioning(sample, partners, epsilon));
        }
        for pool in samples.chunks(if paired { 1 } else { samples.len().max(1) }) {
            reach = reach.max(reach_of_outliers(finite(pool.iter().copied().flatten()), epsilon));
        }
    }
    // An outlier splits the replicates into modes. Their spread is then that between the modes,
    // while the tolerance must be small beside that within one.
    worst.min(MOST_CONDITIONING / reach)
}

/// The greatest finite value less the least; negative if there is none.
fn finite_range(values: &[f64]) -> f64 {
    let keys = |default: i64| {
        let key = move |value: &f64| {
            if value.is_finite() { ordered(value.to_bits() as i64) } else { default }
        };
        values.iter().map(key)
    };
    let [top, bottom] = [f64::INFINITY, f64::NEG_INFINITY].map(|end| ordered(end.to_bits() as i64));
    let ends = vectorised!(|| [keys(top).fold(top, i64::min), keys(bottom).fold(bottom, i64::max)]);
    let [least, most] = ends.map(|key| f64::from_bits(ordered(key) as u64));
    most - least
}

/// The tolerance for ties with `observed`, for a statistic whose arithmetic is unknown.
pub fn guess_tolerance(observed: f64, replicates: &[f64], conditioning: f64) -> f64 {
    let step = (replicates.len() / SPREAD_FROM) | 1;
    let few = finite(replicates.iter().step_by(step));
    let range = finite_range(replicates);
    if range < 0.0 || !observed.is_finite() {
        return 0.0;
    }
    let [lower, upper] = if few.is_empty() { [0.0; 2] } else { quantiles(&few, [0.25, 0.75]) };
    let spread = if upper - lower > 1e-9 * range { upper - lower } else { range };
    4.0 * conditioning * spread + 16.0 * f64::EPSILON * (observed.abs() + spread)
}
