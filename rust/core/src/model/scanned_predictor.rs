//! A predictor that is not in the model, as a case of the score statistic.
//!
//! A scan has many predictors for each response. So the response's residuals move, as in Freedman and
//! Lane's method, and are cleared of the model once for all predictors. The statistic is that of
//! `score.rs` with the roles swapped. Its variance, the sum of x^2 v, is linear in the squared
//! residuals, so it is one product of those with weights that depend on the predictor alone.

use serde::{Deserialize, Serialize};

use crate::model::basis::norm;
use crate::model::error_stratum::ErrorStratum;
use crate::model::fit::Scaled;
use crate::model::response::Response;
use crate::model::score::{ScoreCase, ScoreStatistic};
use crate::numeric::real::Approx;
use crate::numeric::vector::{dot, sum, sum_of, vectorised};

/// What a model leaves of a column.
pub struct Remainder {
    /// Of length 1.
    pub direction: Vec<f64>,
    /// Its length, in the user's units.
    pub length: f64,
    /// The rounding in a coordinate of `direction`.
    noise: f64,
}

/// The least-squares fit of a response, with one predictor added to the model.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PairFit {
    pub estimate: f64,
    pub standard_error: f64,
    /// The sums of squares of the predictor and of the residuals.
    pub squares: [f64; 2],
    pub t: f64,
}

impl Remainder {
    /// `None` if no more than `negligible` is left, or only rounding.
    pub fn new(space: &ErrorStratum, column: &Scaled, negligible: f64) -> Option<Self> {
        let response = Response::new(space, column);
        let length = norm(&response.residuals);
        let noise = response.noise(space, length * length);
        let (mut direction, inverse) = (response.residuals, 1.0 / length);
        direction.iter_mut().for_each(|value| *value *= inverse);
        (length > negligible.max(4.0 * noise)).then_some(Self {
            direction,
            length: length * column.unit,
            noise: noise * inverse,
        })
    }

    pub fn regressed_on(&self, predictor: &Self, residual_df: usize) -> PairFit {
        let (x, y) = (&predictor.direction, &self.direction);
        let r = vectorised!(|| dot(x, y));
        let left = vectorised!(|| sum_of(x, y, |x, y| (y - r * x) * (y - r * x))).sqrt();
        let left = if left > 4.0 * (self.noise + predictor.noise) { left } else { 0.0 };
        let (error, unit) = (left / (residual_df as f64).sqrt(), self.length / predictor.length);
        PairFit {
            estimate: r * unit,
            standard_error: error * unit,
            squares: [r, left].map(|share| (share * self.length).powi(2)),
            t: r / error,
        }
    }
}

impl ScoreStatistic<'_> {
    /// The case of `predictor`, where what the only hypothesis rearranges is the `response`.
    /// `inflates` is as in [`crate::model::score::Predictor`].
    pub fn scanned(&self, predictor: Remainder, response: &Remainder, inflates: bool) -> ScoreCase {
        let (df, Remainder { direction, noise, .. }) = (self.space.residual_df, predictor);
        let mut weights: Vec<f64> = direction.iter().map(|x| x * x).collect();
        let shrinkage = if self.is_robust { self.shrinkage(&weights, 1, df) } else { 1.0 };
        if inflates {
            weights.iter_mut().for_each(|weight| *weight *= (1.0 + *weight) * (1.0 + *weight));
        }
        let pooled = vectorised!(|| sum(&weights)) / df as f64;
        let own = if self.clusters.is_some() { 0.0 } else { 1.0 - shrinkage };
        for (weight, factor) in weights.iter_mut().zip(self.inflations(0)) {
            *weight = own * factor * *weight + shrinkage * pooled;
        }
        let case = ScoreCase {
            hypothesis: 0,
            residuals: direction,
            variances: weights,
            pooled,
            shrinkage,
            observed: Approx::default(),
        };
        self.observed(case, noise + response.noise)
    }
}
