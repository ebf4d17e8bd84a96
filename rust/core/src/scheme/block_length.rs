//! The block length of Politis and White (2004), with the correction of Patton, Politis and White
//! (2009), for a block scheme that is given no length.
//!
//! A flat-top window over the autocovariances estimates the bias and the variance of the block
//! estimator, and the length balances the two. Each lag costs a pass over the series, and there are
//! at most about root n.

use crate::numeric::decimal::largest_finite;
use crate::scheme::blocks::BlockKind;

/// The length that best estimates the variance of the mean of `series`, at least 1.
pub fn block_length(series: &[f64], kind: BlockKind) -> f64 {
    let n = series.len() as f64;
    let size = largest_finite(series);
    let mean = series.iter().map(|value| value / size).sum::<f64>() / n;
    let centred: Vec<f64> = series.iter().map(|value| value / size - mean).collect();
    let covariance = |lag: usize| {
        let later = centred.get(lag..).unwrap_or_default();
        centred.iter().zip(later).map(|(a, b)| a * b).sum::<f64>() / n
    };

    // Find the lag after which a run of autocorrelations is negligible.
    let run = (libm::log10(n).sqrt().ceil() as usize).max(5);
    let longest_lag = n.sqrt().ceil() as usize + run;
    let mut covariances = vec![covariance(0)];
    let negligible = 2.0 * (libm::log10(n) / n).sqrt() * covariances[0];
    let mut last_large = 0;
    while covariances.len() <= (last_large + run).min(longest_lag) {
        let lag = covariances.len();
        covariances.push(covariance(lag));
        if covariances[lag].abs() >= negligible {
            last_large = lag;
        }
    }
    let window = (2 * last_large.max(1)).min(longest_lag);
    covariances.extend((covariances.len()..=window).map(covariance));

    let (mut spectrum, mut slope) = (covariances[0], 0.0);
    for (lag, covariance) in covariances.iter().enumerate().take(window + 1).skip(1) {
        let flat_top = (2.0 * (1.0 - lag as f64 / window as f64)).min(1.0);
        spectrum += 2.0 * flat_top * covariance;
        slope += 2.0 * flat_top * lag as f64 * covariance;
    }
    let stationary = kind == BlockKind::Stationary;
    let factor = if stationary { 1.0 } else { 1.5 };
    let best = libm::cbrt(factor * (slope / spectrum).powi(2) * n);
    // `max` also turns the NaN of a constant series into 1.
    let length = best.max(1.0).min((3.0 * n.sqrt()).min(n / 3.0).ceil());
    if stationary { length } else { length.round() }
}
