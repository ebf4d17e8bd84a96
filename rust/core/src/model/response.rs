//! A response, split into its coordinates in a model's basis and its residuals.

use crate::model::basis::norm;
use crate::model::error_stratum::ErrorStratum;
use crate::model::fit::Scaled;
use crate::numeric::vector::dot;

/// One response in one space.
pub struct Response {
    pub residuals: Vec<f64>,
    pub coordinates: Vec<f64>,
    pub unit: f64,
    /// The rounding that the response brings with it.
    rounding: f64,
}

impl Response {
    pub fn new(space: &ErrorStratum, scaled: &Scaled) -> Self {
        let mut residuals = space.project(&scaled.values);
        let coordinates = space.basis.remove_from(&mut residuals);
        Self {
            residuals,
            coordinates,
            unit: scaled.unit,
            rounding: 2.0 * f64::EPSILON * norm(&scaled.values),
        }
    }

    /// The relative rounding of a product with a vector of `space`.
    pub fn precision(space: &ErrorStratum) -> f64 {
        f64::EPSILON * (8.0 + (space.units() as f64).sqrt() + space.condition)
    }

    /// The rounding in a coordinate of a part of it, whose squared length is `squares`.
    pub fn noise(&self, space: &ErrorStratum, squares: f64) -> f64 {
        self.rounding + Self::precision(space) * squares.sqrt()
    }

    pub fn along(&self, directions: &[Vec<f64>]) -> Vec<f64> {
        directions.iter().map(|direction| dot(direction, &self.coordinates)).collect()
    }
}
