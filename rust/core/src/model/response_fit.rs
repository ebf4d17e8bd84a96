//! The fit of one response, from which the bootstrap of a model starts.

use std::sync::Arc;

use crate::Result;
use crate::model::basis::norm;
use crate::model::fit::{Model, Scaled};
use crate::numeric::real::{Lanes, Real};
use crate::scheme::resampling::Resampling;

/// How a model's data is resampled.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum ModelScheme {
    /// Wild, unless hundreds of units decide each coefficient or an interval is named; then pairs.
    #[default]
    Auto,
    /// Rows, or clusters, with replacement.
    Pairs,
    /// The fitted values, plus centred residuals drawn with replacement.
    Residual,
    /// The fitted values, plus the residuals with a random weight for each row or cluster.
    Wild,
}

pub struct ResponseFit<'a> {
    pub model: &'a Model<'a>,
    pub scheme: ModelScheme,
    pub resampling: Arc<Resampling>,
    pub coordinates: Vec<f64>,
    pub residuals: Vec<f64>,
    pub unit: f64,
    /// For each coefficient: how far rounding may move it, and the factor to the user's units.
    pub scales: Vec<(f64, f64)>,
    /// For each column with wild values, the response among them: the units that hold those.
    pub wild_units: Vec<Vec<usize>>,
    /// The response, if there are wild units.
    pub values: Vec<f64>,
}

impl<'a> ResponseFit<'a> {
    pub fn new(
        model: &'a Model,
        response: usize,
        scheme: ModelScheme,
        resampling: Arc<Resampling>,
    ) -> Result<Self> {
        let (response, layout) = (model.response(response)?, &resampling.layout);
        let holders = |rows: Vec<usize>| -> Vec<usize> {
            let holds =
                |&unit: &usize| layout.rows_of(unit).any(|row| rows.binary_search(&row).is_ok());
            (0..layout.units).filter(holds).collect()
        };
        let columns =
            model.columns.iter().chain([&response]).filter(|_| scheme == ModelScheme::Pairs);
        let mut wild_units: Vec<_> =
            columns.map(Scaled::wild_rows).filter(|rows| !rows.is_empty()).map(holders).collect();
        // A resample lacks all of k units with a chance below exp(-k).
        wild_units.retain(|units| units.len() < 32);
        let values = if wild_units.is_empty() { Vec::new() } else { response.values.clone() };
        let Scaled { values: mut residuals, unit } = response;
        let noise = 16.0 * f64::EPSILON * norm(&residuals);
        let coordinates = model.basis.remove_from(&mut residuals);
        let scale =
            |(contrast, column): (&Vec<f64>, &Scaled)| (noise * norm(contrast), unit / column.unit);
        let scales = model.contrasts.iter().zip(&*model.columns).map(scale).collect();
        Ok(Self {
            model,
            scheme,
            resampling,
            coordinates,
            residuals,
            unit,
            scales,
            wild_units,
            values,
        })
    }

    pub fn basis(&self) -> &[Vec<f64>] {
        &self.model.basis.vectors
    }

    /// A standard error of coefficient `column` in the user's units; 0 where it is only rounding.
    #[inline(always)]
    pub fn error(&self, column: usize, size: f64) -> f64 {
        let (floor, factor) = self.scales[column];
        if size > floor { size * factor } else { 0.0 }
    }

    /// Coefficient `column` of eight fits, whose coordinates differ from the data's by `change`.
    #[inline(always)]
    pub fn coefficients(&self, column: usize, change: &[Lanes]) -> Lanes {
        let mut total = Lanes::of(0.0);
        let terms = self.model.contrasts[column].iter().zip(change).zip(&self.coordinates);
        for ((&weight, &change), &coordinate) in terms {
            total = total + Lanes::of(weight) * (change + Lanes::of(coordinate));
        }
        total * Lanes::of(self.unit / self.model.columns[column].unit)
    }
}
