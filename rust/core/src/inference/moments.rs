//! The mean, the standard deviation and the skewness of replicates.

use crate::numeric::decimal::largest_finite;
use crate::numeric::vector::{sum_of, vectorised};

/// The mean of `values` less `centre`, and their standard deviation, at any magnitude.
pub fn offset_and_spread(values: &[f64], centre: f64) -> (f64, f64) {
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

/// The skewness of the finite `values`; NaN if they are all alike.
pub fn skew(values: &[f64]) -> f64 {
    let finite: Vec<f64> = values.iter().copied().filter(|value| value.is_finite()).collect();
    let (mean, spread) =
        if finite.is_empty() { (0.0, 0.0) } else { offset_and_spread(&finite, 0.0) };
    finite.iter().map(|value| ((value - mean) / spread).powi(3)).sum::<f64>() / finite.len() as f64
}
