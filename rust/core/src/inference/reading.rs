//! One method, ready to be read at any level: the limit for a tail, and the tail for a limit.
//!
//! Side 0 is the lower limit. A tail is the chance left outside a limit.

use crate::inference::interval::{Advice, Expansion, Method};
use crate::inference::limits::{
    basic, bca, below_a_band, below_a_distance, normal, percentile, share_beyond, studentized,
};
use crate::inference::special::{least_tail, normal_cdf, normal_quantile, t_cdf, t_quantile};

/// A scale on which a statistic has no bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Identity,
    Log,
    FisherZ,
}

impl Link {
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Log => libm::log(value),
            Self::FisherZ => libm::atanh(value),
        }
    }

    pub fn undo(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Log => libm::exp(value),
            Self::FisherZ => libm::tanh(value),
        }
    }
}

pub struct Reading<'a> {
    pub method: Method,
    pub advice: &'a Advice,
    pub estimate: f64,
    pub bias: f64,
    pub tolerance: f64,
    /// That of the replicates; when studentizing, that of the estimate.
    pub standard_error: f64,
    /// The replicates that are defined.
    pub values: &'a [f64],
    /// Their pivots, or their deviations from a curve, if the method reads those.
    pub beside: &'a [f64],
    pub z0: f64,
    pub acceleration: f64,
    /// The scale on which limits may pass the last replicate.
    pub link: Option<Link>,
}

impl Reading<'_> {
    fn is_expanded(&self) -> bool {
        matches!(self.method, Method::ExpandedPercentile | Method::ExpandedBca | Method::Distance)
    }

    /// The normal quantile at which the lower limit is read.
    pub fn z(&self, tail: f64) -> f64 {
        let Expansion { variance_factor, df } = self.advice.expansion;
        match self.is_expanded() {
            true => variance_factor.sqrt() * t_quantile(tail, df),
            false => normal_quantile(tail),
        }
    }

    /// That of the last replicate.
    fn last_z(&self) -> f64 {
        normal_quantile(1.0 / (self.values.len() + 1) as f64)
    }

    fn corrected(&self, side: usize, z: f64) -> (f64, f64) {
        bca(self.values, self.z0, self.acceleration, [z, -z][side])
    }

    /// Few units give replicates a narrow range, which an expanded level soon leaves. Beyond it a
    /// limit goes on in proportion to z. This gives the scale, the estimate on it, and the step for
    /// each unit of z.
    fn extension(&self, side: usize) -> Option<(Link, f64, f64)> {
        let link = self.link.filter(|_| self.is_expanded() && self.values.len() > 1)?;
        let (centre, last) = (link.apply(self.estimate), self.last_z());
        let step = (link.apply(self.corrected(side, last).0) - centre) / last;
        (step.is_finite() && [step, -step][side] > 0.0).then_some((link, centre, step))
    }

    /// The limit and its Monte Carlo error, where `z` is [`Self::z`] of `tail`.
    pub fn limit(&self, side: usize, tail: f64, z: f64) -> (f64, f64) {
        let Self { estimate, standard_error, values, beside, advice, .. } = *self;
        let level = [tail, 1.0 - tail][side];
        match self.method {
            Method::Percentile => percentile(values, level),
            Method::Basic => basic(values, estimate, level),
            Method::Normal => normal(values.len(), estimate - self.bias, standard_error, level),
            Method::Studentized => {
                let (limit, noise) = studentized(beside, estimate, standard_error, level);
                (if advice.is_a_spread { limit.max(0.0) } else { limit }, noise)
            }
            Method::Distance if side == 0 && advice.is_a_gap => {
                below_a_band(beside, estimate, advice.expansion.variance_factor, level)
            }
            Method::Distance if side == 0 => below_a_distance(values, estimate, z),
            _ => match (z < self.last_z()).then(|| self.extension(side)).flatten() {
                Some((link, centre, step)) => {
                    let noise = self.corrected(side, self.last_z()).1 * z / self.last_z();
                    (link.undo(centre + step * z), noise)
                }
                None => self.corrected(side, z),
            },
        }
    }

    /// The least tail at which the limit on `side` leaves `null` outside; 1 if it never does.
    pub fn tail(&self, side: usize, null: f64) -> f64 {
        let Self { estimate, standard_error, values, beside, .. } = *self;
        let sign = [1.0, -1.0][side];
        let beyond = |side, value| share_beyond(values, side, value, self.tolerance);
        match self.method {
            Method::Percentile => beyond(side, null),
            Method::Basic => beyond(1 - side, estimate - (null - estimate)),
            Method::Normal => normal_cdf(sign * (null - (estimate - self.bias)) / standard_error),
            Method::Studentized
                if self.advice.is_a_spread && null <= 0.0 && (side == 1 || null < 0.0) =>
            {
                side as f64
            }
            Method::Studentized => {
                let (pivot, slack) =
                    ((estimate - null) / standard_error, self.tolerance / standard_error);
                share_beyond(beside, 1 - side, pivot, slack)
            }
            Method::Distance => least_tail(|tail| {
                sign * self.limit(side, tail, self.z(tail)).0.max(0.0) > sign * null
            })
            .unwrap_or(1.0),
            _ => {
                let mut z = self.uncorrected(sign, beyond(side, null));
                if z < self.last_z()
                    && let Some((link, centre, step)) = self.extension(side)
                {
                    // `max` turns the NaN of a value outside the statistic's range into the far end.
                    z = ((link.apply(null) - centre) / step).max(f64::NEG_INFINITY);
                }
                let Expansion { variance_factor, df } = self.advice.expansion;
                if self.is_expanded() {
                    t_cdf(z / variance_factor.sqrt(), df)
                } else {
                    normal_cdf(z)
                }
            }
        }
    }

    /// The z that BCa corrects to this `share` of the replicates, on the side with `sign`.
    fn uncorrected(&self, sign: f64, share: f64) -> f64 {
        let (z0, acceleration) = (sign * self.z0, sign * self.acceleration);
        let corrected = normal_quantile(share) - z0;
        match 1.0 + acceleration * corrected {
            stretch if stretch > 0.0 && corrected.is_finite() => corrected / stretch - z0,
            _ => f64::INFINITY.copysign(corrected),
        }
    }
}
