//! The variance that a design gives a statistic, from the statistic without each unit.
//!
//! Resampling understates it: by (n - 1) / n in a stratum of n units, and under blocks by the
//! dependence that crosses from one block to the next. It also rests on few degrees of freedom where
//! few units carry it. Both are read here, stratum by stratum, for any statistic.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use crate::inference::influence::stratum_variance;
use crate::inference::special::{normal_quantile, t_quantile};
use crate::numeric::decimal::unit_of;
use crate::numeric::vector::{dot, sum};
use crate::scheme::blocks::Blocks;
use crate::scheme::resampling::{Resampling, Sampler};

/// The most cosines that a series is projected on, and the stretches that it is first summed over.
const MOST_COSINES: f64 = 256.0;
const MOST_STRETCHES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct DesignVariance {
    pub standard_error: f64,
    /// The variance over that of the replicates.
    pub variance_factor: f64,
    /// By Satterthwaite's rule over samples and strata.
    pub df: f64,
}

/// One stratum's share of the variance, what resampling finds of it, and its degrees of freedom.
struct Part {
    variance: f64,
    resampled: f64,
    df: f64,
}

impl DesignVariance {
    /// From the statistic without each unit, in the layout's order. `None` if one of those `values`
    /// is not finite.
    pub fn new(resampling: &Resampling, estimate: f64, values: &[f64]) -> Option<Self> {
        let (layout, mut changes) = (&*resampling.layout, values.to_vec());
        changes.iter_mut().for_each(|value| *value -= estimate);
        changes.iter().all(|change| change.is_finite()).then_some(())?;
        let (unit, are_uneven) = (unit_of(&changes), layout.has_uneven_units());
        changes.iter_mut().for_each(|change| *change /= unit);
        let pools: Vec<f64> = layout.pool_units().map(|units| units.len() as f64).collect();
        let [mut variance, mut resampled, mut wobble] = [0.0; 3];
        for stratum in layout.strata.iter().filter(|stratum| stratum.units.len() > 1) {
            let (changes, pool) = (&mut changes[stratum.units.clone()], pools[stratum.pool]);
            let (n, squares) = (changes.len() as f64, dot(changes, changes));
            let mean = sum(changes) / n;
            changes.iter_mut().for_each(|change| *change -= mean);
            let part = if let Sampler::Blocks(blocks) = &resampling.sampler {
                changes.iter_mut().for_each(|change| *change *= (pool - 1.0) / pool);
                of_series(changes, blocks)
            } else {
                let (scale, df) = if are_uneven {
                    cluster_scale(layout.sizes(stratum.units.clone()))
                } else {
                    (1.0, n - 1.0)
                };
                let variance = match are_uneven && !layout.is_stratified() {
                    true => squares / scale,
                    false => stratum_variance(dot(changes, changes), n, pool),
                };
                Part { variance, resampled: variance * resampling.share_found(n), df }
            };
            (variance, resampled) = (variance + part.variance, resampled + part.resampled);
            wobble += part.variance * part.variance / part.df;
        }
        Some(Self {
            standard_error: variance.sqrt() * unit,
            variance_factor: variance / resampled,
            df: variance * variance / wobble,
        })
    }
}

/// For clusters of these sizes, how much too large the sum of the squared leave-one-out changes of their mean
/// is, and its degrees of freedom, were the rows independent (Hansen's adjustment).
///
/// Leaving out a cluster with the share h of the rows moves the mean by c = h / (1 - h) times that
/// cluster's distance from it. With G equal clusters this gives G / (G - 1) and G - 1.
pub fn cluster_scale(sizes: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let rows: f64 = sizes.clone().sum();
    let power = |power| sizes.clone().map(|size| (size / (rows - size)).powi(power)).sum::<f64>();
    (power(1), power(1).powi(2) / (power(2) + power(2).powi(2) - power(4)))
}

/// How much less one group's clustered 0s and 1s say than independent ones would.
pub struct Clustering {
    /// The rows in an average cluster.
    size: f64,
    /// The jackknife's variance of their mean over the binomial one; NaN if they cannot show it.
    ratio: f64,
    df: f64,
}

impl Clustering {
    pub fn new(values: &[f64], clusters: &[u32]) -> Self {
        let (rows, mut all) = (values.len() as f64, BTreeMap::new());
        let share = values.iter().sum::<f64>() / rows;
        for (value, cluster) in values.iter().zip(clusters) {
            let (size, excess) = all.entry(cluster).or_insert((0.0, 0.0));
            (*size, *excess) = (*size + 1.0, *excess + (value - share));
        }
        let squares: f64 =
            all.values().map(|(size, excess)| (excess / (rows - size)).powi(2)).sum();
        let (scale, df) = cluster_scale(all.values().map(|(size, _)| *size));
        let ratio = squares / scale * rows / (share * (1.0 - share));
        Self { size: rows / all.len() as f64, ratio, df }
    }

    /// What the counts are divided by (Korn and Graubard). With no event, nothing shows how alike a
    /// cluster's rows are, so each cluster counts once.
    pub fn design_effect(&self, tail: f64) -> f64 {
        if !self.ratio.is_finite() {
            return self.size;
        }
        let tail = tail.min(0.49);
        (self.ratio * (t_quantile(tail, self.df) / normal_quantile(tail)).powi(2)).max(1.0)
    }
}

/// The variance of the sum of a centred series, by prewhitening and equally weighted cosines.
///
/// Taking out the first autocorrelation leaves a spectrum that is nearly flat about zero. The slowest
/// cosines then each give an independent estimate of it, so Student's law applies with their number.
/// That is 0.4 n^(2/3), or the number of blocks where those are fewer.
fn of_series(series: &[f64], blocks: &Blocks) -> Part {
    let n = series.len() as f64;
    let seen = dot(&series[1..], &series[..series.len() - 1]) / dot(series, series);
    // It is seen too low by about (1 + 3 r) / n. `max` turns the NaN of a constant series into 0.
    let correlation = (seen + (1.0 + 3.0 * seen) / n).max(0.0).min(1.0 - 2.0 / n);
    let df = (0.4 * libm::cbrt(n * n)).min(n / blocks.length).floor().clamp(1.0, MOST_COSINES);
    let whitened: Vec<f64> = match series {
        [_, _] => series.to_vec(),
        _ => series.windows(2).map(|pair| pair[1] - correlation * pair[0]).collect(),
    };
    let (count, mut projections) = (whitened.len() as f64, vec![0.0; df as usize]);
    let (mean, step) = (sum(&whitened) / count, whitened.len().div_ceil(MOST_STRETCHES));
    for (start, stretch) in (0..).step_by(step).zip(whitened.chunks(step)) {
        let total = sum(stretch) - mean * stretch.len() as f64;
        let first = libm::cos(PI * (start as f64 + 0.5 * stretch.len() as f64) / count);
        // Chebyshev's recurrence gives each cosine from the two before it.
        let (mut before, mut cosine) = (1.0, first);
        for projection in &mut projections {
            *projection += total * cosine;
            (before, cosine) = (cosine, 2.0 * first * cosine - before);
        }
    }
    let spectrum = 2.0 / count * dot(&projections, &projections) / df;
    Part {
        variance: n * spectrum / (1.0 - correlation).powi(2),
        resampled: blocks.variance_of_sum(series),
        df,
    }
}
