//! Confidence intervals from inverting a test.

use crate::error::ensure;
use crate::inference::interval::Request;
use crate::{Error, Result};

/// A shift this many ranges away separates the samples as well as any larger one.
const FAR: f64 = 1e4;
/// How closely a limit is bracketed, in spreads.
const RESOLUTION: f64 = 1e-10;

/// The least and the greatest shift that a test does not reject. `pvalue(shift)` must use the
/// same arrangements each time, and `estimate` must not be rejected. `spread` is how far apart the
/// usual values lie and `range` all of them; beside one wild value, the two differ greatly.
pub fn invert_test(
    mut pvalue: impl FnMut(f64) -> Result<f64>,
    estimate: f64,
    [spread, range]: [f64; 2],
    request: Request,
) -> Result<[f64; 2]> {
    request.check()?;
    let spread = if spread > 0.0 { spread } else { estimate.abs().max(1.0) };
    let far = FAR * range.max(spread);
    ensure!(
        (estimate + far).is_finite(),
        "the test cannot be inverted: its estimate is not finite"
    );
    // 1 - 0.95 is not 0.05 in binary, and a p-value of exactly alpha rejects.
    let alpha = (1.0 - request.level) * (1.0 + 1e-12);
    let mut stands = |shift| match pvalue(shift) {
        Err(Error::Undefined(_)) => Ok(true),
        other => other.map(|pvalue| pvalue > alpha),
    };
    ensure!(stands(estimate)?, "the test rejects even its own estimate at this `level`");
    let mut limits = [f64::NEG_INFINITY, f64::INFINITY];
    for (side, limit) in limits.iter_mut().enumerate() {
        let mut step = limit.signum() * spread / 16.0;
        // A shift beyond a wild value rounds the usual ones into ties, so a nearer one must stand too.
        let [near, beyond] = [FAR * spread, far].map(|reach| estimate + reach.copysign(step));
        if request.is_open(side) || (stands(beyond)? && stands(near)?) {
            continue;
        }
        let mut inside = estimate;
        while step.abs() < far && stands(estimate + step)? {
            (inside, step) = (estimate + step, 4.0 * step);
        }
        let mut outside = estimate + step;
        while (outside - inside).abs() > RESOLUTION * spread + 4.0 * f64::EPSILON * inside.abs() {
            let middle = 0.5 * (inside + outside);
            if stands(middle)? { inside = middle } else { outside = middle }
        }
        *limit = shortest_decimal(inside, (outside - inside).abs());
    }
    Ok(limits)
}

/// Limits of decimal data are often short decimals themselves.
fn shortest_decimal(value: f64, within: f64) -> f64 {
    let rounded = (0..17).filter_map(|digits| format!("{value:.digits$e}").parse().ok());
    std::iter::once(0.0)
        .chain(rounded)
        .find(|short: &f64| (short - value).abs() <= 2.0 * within)
        .unwrap_or(value)
}
