//! Quantiles of the normal, t and beta laws.

use std::f64::consts::SQRT_2;

use statrs::function::{beta::beta_reg, erf::erfc_inv};

pub fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z / SQRT_2)
}

pub fn normal_quantile(p: f64) -> f64 {
    -SQRT_2 * erfc_inv(2.0 * p)
}

/// The bracket around the point at which `is_past` turns true, after halving it so many times.
pub fn bisect(
    [mut low, mut high]: [f64; 2],
    steps: usize,
    is_past: impl Fn(f64) -> bool,
) -> [f64; 2] {
    for _ in 0..steps {
        let middle = 0.5 * (low + high);
        if is_past(middle) { high = middle } else { low = middle }
    }
    [low, high]
}

/// By bisection on the logarithm, which ends even in the far tails.
fn beta_quantile(p: f64, a: f64, b: f64) -> f64 {
    let [_, high] = bisect([-100.0, 0.0], 48, |log| beta_reg(a, b, libm::exp(log)) >= p);
    libm::exp(high)
}

pub fn t_quantile(p: f64, df: f64) -> f64 {
    if df < 50.0 {
        let share = beta_quantile(2.0 * p.min(1.0 - p), 0.5 * df, 0.5);
        return (df * (1.0 / share - 1.0)).sqrt().copysign(p - 0.5);
    }
    // The Cornish-Fisher series in 1 / df.
    let z = normal_quantile(p);
    let s = z * z;
    let third = (((3.0 * s + 19.0) * s + 17.0) * s - 15.0) / 384.0;
    let second = ((5.0 * s + 16.0) * s + 3.0) / 96.0;
    z * (1.0 + ((s + 1.0) / 4.0 + (second + third / df) / df) / df)
}

/// The inverse of [`t_quantile`].
pub fn t_cdf(t: f64, df: f64) -> f64 {
    let tail = match df {
        _ if t.is_nan() || df.is_nan() => f64::NAN,
        // The fraction behind `beta_reg` converges slowly here.
        1e4.. => normal_cdf(-(df - 0.5).sqrt() * libm::log1p(t * t / df).sqrt()),
        _ => 0.5 * f_survival(t * t, 1.0, df),
    };
    if t > 0.0 { 1.0 - tail } else { tail }
}

/// The least tail, up to a half, for which a limit `excludes` a value. It is found on the scale of
/// z, from the middle outwards.
pub fn least_tail(excludes: impl Fn(f64) -> bool) -> Option<f64> {
    let (steps, excludes) = ([0.0, -2.0, -4.0, -8.0, -16.0, -37.0], |z| excludes(normal_cdf(z)));
    let passed = steps[..5].iter().take_while(|&&z| excludes(z)).count();
    (passed > 0).then(|| normal_cdf(bisect([steps[passed], steps[passed - 1]], 30, excludes)[1]))
}

/// The chance that an F statistic on these degrees of freedom is at least `f`.
pub fn f_survival(f: f64, df: f64, residual_df: f64) -> f64 {
    if f.is_nan() || residual_df <= 0.0 || df <= 0.0 {
        return f64::NAN;
    }
    beta_reg(0.5 * residual_df, 0.5 * df, residual_df / (residual_df + df * f.max(0.0)))
}

/// Clopper and Pearson's interval for a chance seen in `hits` of `trials`. Where hits and misses
/// both pass 2,000 it is Wilson's with continuity correction, which there agrees to five digits.
pub fn binomial_interval(hits: f64, trials: f64, level: f64) -> [f64; 2] {
    let tail = 0.5 * (1.0 - level);
    if 2.0 * hits > trials {
        let [low, high] = binomial_interval(trials - hits, trials, level);
        return [1.0 - high, 1.0 - low];
    }
    if hits > 2000.0 {
        let z = normal_quantile(1.0 - tail);
        return [-1.0, 1.0].map(|side| {
            let hits = hits + 0.5 * side;
            (hits + 0.5 * z * z + side * z * (hits * (1.0 - hits / trials) + 0.25 * z * z).sqrt())
                / (trials + z * z)
        });
    }
    let low = if hits > 0.0 { beta_quantile(tail, hits, trials - hits + 1.0) } else { 0.0 };
    [low, beta_quantile(1.0 - tail, hits + 1.0, trials - hits)]
}
