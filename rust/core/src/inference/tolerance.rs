//! The tolerance for ties, for statistics that are computed outside this crate.
//!
//! Their arithmetic is unknown, so rounding is taken to move them by the same share of their spread
//! as it moves the data. An outlier blurs that in two ways, which the replicates tell apart:
//!
//! - A mean or a variance follows it, and the replicates fall into modes. The tolerance must be small
//!   beside the spread within one mode, so it shrinks with the outlier's reach, and is found again
//!   from the mode alone if it still spans one.
//! - A median ignores it, and keeps the rounding of the usual values. That much is allowed wherever
//!   it joins only a few, often repeated, values.

use std::borrow::Borrow;

use rustc_hash::FxHashSet;

use crate::inference::moments::{offset_and_spread, spread};
use crate::inference::quantiles::quantiles;
use crate::numeric::decimal::{Scale, ordered, restore_decimals};
use crate::numeric::vector::vectorised;

/// Beyond this share of the spread, a tolerance would tie many values that differ.
const MOST_CONDITIONING: f64 = 1e-3;
/// Rounding makes no more distinct values than this out of one.
const MOST_VARIANTS: usize = 32;
/// About how many replicates give the quartiles for a tolerance.
const SPREAD_FROM: usize = 128;

fn finite(values: impl IntoIterator<Item: Borrow<f64>>) -> Vec<f64> {
    values.into_iter().map(|value| *value.borrow()).filter(|value| value.is_finite()).collect()
}

/// How much the rounding of `values`, stored with precision `epsilon`, can move a statistic of
/// them, as a share of that statistic's spread over resamples. With `partners`, the statistic may
/// vary as little as the differences from them do.
fn conditioning(values: &[f64], partners: Option<&[f64]>, epsilon: f64) -> f64 {
    let stored = finite(values);
    if stored.len() < 2 {
        return 0.0;
    }
    let mut meant = stored.clone();
    restore_decimals(&mut meant, f64::EPSILON);
    let off_grid =
        stored.iter().zip(&meant).map(|(value, meant)| (value - meant).abs()).fold(0.0, f64::max);
    let epsilon =
        if Scale::detect(&[&stored], f64::EPSILON).whole { f64::EPSILON } else { epsilon };
    let (mean, own_spread) = offset_and_spread(&stored, 0.0);
    let noise = off_grid.max(epsilon * (mean.abs() + own_spread));
    let differences =
        partners.map(|partners| spread(finite(values.iter().zip(partners).map(|(a, b)| a - b))));
    let spreads =
        differences.into_iter().chain([own_spread]).filter(|&spread| spread > 4.0 * noise);
    (noise / spreads.fold(f64::INFINITY, f64::min) * (stored.len() as f64).sqrt())
        .min(MOST_CONDITIONING)
}

/// How many times further from their median the furthest of `values` lies than it would in a
/// normal sample, whose extremes are within 16 times the lower quartile of the distances; and the
/// size of a usual value.
fn reach_of_outliers(mut values: Vec<f64>, epsilon: f64) -> (f64, f64) {
    if values.is_empty() {
        return (1.0, 0.0);
    }
    // Distances that are mere rounding are not the usual ones.
    restore_decimals(&mut values, f64::EPSILON);
    let [median] = quantiles(&values, [0.5]);
    let mut distances = finite(values.iter().map(|value| (value - median).abs()));
    distances.retain(|&distance| distance > 4.0 * epsilon * median.abs());
    if distances.is_empty() {
        return (1.0, 0.0);
    }
    let [usual, furthest] = quantiles(&distances, [0.25, 1.0]);
    ((furthest / (16.0 * usual)).max(1.0), median.abs() + usual)
}

/// What the data says of the rounding in a statistic of it.
#[derive(Clone, Copy, Default)]
pub struct Conditioning {
    /// The worst [`conditioning`] of any sample.
    share: f64,
    /// The greatest reach of outliers.
    reach: f64,
    /// The rounding of a usual value, in the data's units, where outliers lie beside it.
    step: f64,
}

/// Each of the `variables` is one column of every sample.
pub fn worst_conditioning(variables: &[Vec<&[f64]>], paired: bool, epsilon: f64) -> Conditioning {
    let mut worst = Conditioning::default();
    for samples in variables {
        for (number, sample) in samples.iter().enumerate() {
            let partners = samples.get(1).copied().filter(|_| paired && number == 0);
            worst.share = worst.share.max(conditioning(sample, partners, epsilon));
        }
        for pool in samples.chunks(if paired { 1 } else { samples.len().max(1) }) {
            let (reach, size) = reach_of_outliers(finite(pool.iter().copied().flatten()), epsilon);
            worst.reach = worst.reach.max(reach);
            worst.step = worst.step.max(if reach > 1.0 { epsilon * size } else { 0.0 });
        }
    }
    worst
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
pub fn guess_tolerance(observed: f64, replicates: &[f64], conditioning: Conditioning) -> f64 {
    let step = (replicates.len() / SPREAD_FROM) | 1;
    let few = finite(replicates.iter().step_by(step));
    let range = finite_range(replicates);
    if range < 0.0 || !observed.is_finite() {
        return 0.0;
    }
    let [lower, upper] = if few.is_empty() { [0.0; 2] } else { quantiles(&few, [0.25, 0.75]) };
    let spread = if upper - lower > 1e-9 * range { upper - lower } else { range };
    let Conditioning { share, reach, step: rounding } = conditioning;
    let share = share.min(MOST_CONDITIONING / reach.max(1.0));
    let tolerance = 4.0 * share * spread + 16.0 * f64::EPSILON * (observed.abs() + spread);
    if reach <= 1.0 {
        return tolerance;
    }
    let wider = tolerance.max(4.0 * rounding.min(MOST_CONDITIONING * spread));
    let near = finite(replicates.iter().filter(|&value| (value - observed).abs() <= wider));
    let distinct = near.iter().map(|value| value.to_bits()).collect::<FxHashSet<_>>().len();
    if distinct <= MOST_VARIANTS {
        // A median takes the same few values again and again.
        return if 2 * distinct <= near.len() { wider } else { tolerance };
    }
    if reach > 100.0 && 16 * near.len() >= replicates.len() && near.len() < replicates.len() {
        // These are no ties, but a whole mode.
        return guess_tolerance(observed, &near, conditioning).min(tolerance);
    }
    tolerance
}
