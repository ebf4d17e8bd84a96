//! The bootstrap of a model's coefficients.

mod fixed;
mod pairs;

use fixed::Fixed;

use super::basis::norm;
use super::{Model, Scaled};
use crate::bootstrap::resampling::Resampling;
use crate::bootstrap::{Bootstrap, Bootstrapped, Scheme};
use crate::data::Design;
use crate::error::ensure;
use crate::inference::{Advice, Expansion, Method, Replicates, StandardErrors};
use crate::matrix::unless_undefined;
use crate::statistic::{Lanes, Real};
use crate::{Control, Result};

/// The replicates of each coefficient, then their standard errors, which may have no room.
type Outputs<'a> = Vec<&'a mut [f64]>;

/// How a model's data is resampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ModelScheme {
    /// Rows, or clusters, with replacement.
    #[default]
    Pairs,
    /// The fitted values, plus centred residuals drawn with replacement.
    Residual,
    /// The fitted values, plus the residuals with a random sign for each row or cluster.
    Wild,
}

/// The options of a bootstrap of a model.
#[derive(Clone, Debug, Default)]
pub struct ModelBootstrap {
    /// The options that every bootstrap has, but for its scheme.
    pub bootstrap: Bootstrap,
    /// How the data is resampled.
    pub scheme: ModelScheme,
    /// A label for each row; a cluster is drawn, or signed, as one.
    pub clusters: Option<Vec<u32>>,
}

struct Job<'a> {
    model: &'a Model<'a>,
    scheme: ModelScheme,
    resampling: &'a Resampling,
    coordinates: Vec<f64>,
    residuals: Vec<f64>,
    unit: f64,
    /// For each coefficient: how far rounding may move it, and the factor to the user's units.
    scales: Vec<(f64, f64)>,
}

impl ModelBootstrap {
    fn resampling(&self, model: &Model) -> Result<Resampling> {
        Bootstrap { scheme: Scheme::Iid, ..self.bootstrap }.check()?;
        ensure!(
            model.rows() > model.columns.len(),
            "the model is saturated: it leaves no residuals for a bootstrap to vary"
        );
        ensure!(
            self.clusters.is_none() || self.scheme != ModelScheme::Residual,
            "cluster does not apply to scheme='residual', which draws residuals one by one; use 'wild'"
        );
        let design = Design {
            clusters: self.clusters.as_deref(),
            sizes: &[model.rows()],
            ..Design::default()
        };
        let resampling = Resampling::new(&design, Scheme::Iid, self.bootstrap.seed)?;
        resampling.check_size().map(|()| resampling)
    }

    /// The result for each coefficient of `response`; `None` where its interval is undefined.
    pub fn run(
        &self,
        model: &Model,
        response: usize,
        control: &Control,
    ) -> Result<Vec<Option<Bootstrapped>>> {
        let resampling = self.resampling(model)?;
        let job = Job::new(model, response, self.scheme, &resampling)?;
        let (count, request, rank) =
            (self.bootstrap.resamples, self.bootstrap.request, model.columns.len());
        let (units, fitted) = (
            resampling.layout.units as f64,
            if self.clusters.is_some() { 1.0 } else { rank as f64 },
        );
        let advice = Advice::new(
            if self.scheme == ModelScheme::Pairs {
                Method::ExpandedBca
            } else {
                Method::Studentized
            },
            Expansion { variance_factor: units / (units - fitted), df: units - fitted },
        );
        control.start(|runner| {
            let studentized = advice.resolve(request.method) == Method::Studentized;
            runner.expect(count as u64);
            let mut values = vec![vec![0.0; count]; rank];
            let mut errors = vec![vec![0.0; if studentized { count } else { 0 }]; rank];
            let outputs = values.iter_mut().chain(&mut errors).map(Vec::as_mut_slice).collect();
            let own_errors = if self.scheme == ModelScheme::Pairs {
                job.refits(outputs, runner)?;
                studentized.then(|| {
                    job.sandwich(&vec![1.0; resampling.layout.units], &[], &model.contrasts)
                })
            } else {
                let fixed = Fixed::new(&job);
                fixed.replicates(outputs, runner)?;
                studentized.then(|| fixed.own_errors())
            };
            if runner.is_part() {
                return Ok(vec![None; rank]);
            }
            let mut accelerations = None;
            let conclude = |(column, (values, errors)): (usize, (Vec<f64>, Vec<f64>))| {
                let estimate = model.coefficient(column, &job.coordinates, job.unit);
                let tolerance = job.scales[column].0 * job.scales[column].1;
                let errors = own_errors
                    .as_ref()
                    .map(|own| StandardErrors { estimate: Some(own[column]), values: errors });
                let replicates = Replicates { estimate, tolerance, values, errors };
                let acceleration = || {
                    if accelerations.is_none() {
                        accelerations = Some(job.accelerations(runner)?);
                    }
                    Ok(accelerations.as_ref().map_or(f64::NAN, |all: &Vec<f64>| all[column]))
                };
                let interval =
                    unless_undefined(column, replicates.interval(request, &advice, acceleration))?;
                Ok(interval.map(|interval| Bootstrapped {
                    interval,
                    replicates: replicates.values,
                    drew_rows: true,
                }))
            };
            values.into_iter().zip(errors).enumerate().map(conclude).collect()
        })
    }

    /// The rows of the design matrix in resample `number`, and the response that goes with them.
    pub fn resample(
        &self,
        model: &Model,
        response: usize,
        number: u64,
    ) -> Result<(Vec<usize>, Vec<f64>)> {
        let resampling = self.resampling(model)?;
        let job = Job::new(model, response, self.scheme, &resampling)?;
        let (values, layout) = (model.response(response)?.values, &resampling.layout);
        if self.scheme == ModelScheme::Pairs {
            let mut rows = Vec::new();
            resampling
                .each_unit(resampling.key.stream(number), |unit| rows.extend(layout.rows_of(unit)));
            let response = rows.iter().map(|&row| values[row] * job.unit).collect();
            return Ok((rows, response));
        }
        let mut moved = Vec::new();
        Fixed::new(&job).departures(number, 1, &mut moved, &mut Vec::new());
        let value = |row: usize| (values[row] + (moved[row].0[0] - job.residuals[row])) * job.unit;
        Ok(((0..values.len()).collect(), (0..values.len()).map(value).collect()))
    }
}

impl<'a> Job<'a> {
    fn new(
        model: &'a Model,
        response: usize,
        scheme: ModelScheme,
        resampling: &'a Resampling,
    ) -> Result<Self> {
        let Scaled { values: mut residuals, unit } = model.response(response)?;
        let noise = 16.0 * f64::EPSILON * norm(&residuals);
        let coordinates = model.basis.remove_from(&mut residuals);
        let scale =
            |(contrast, column): (&Vec<f64>, &Scaled)| (noise * norm(contrast), unit / column.unit);
        let scales = model.contrasts.iter().zip(&model.columns).map(scale).collect();
        Ok(Self { model, scheme, resampling, coordinates, residuals, unit, scales })
    }

    fn basis(&self) -> &[Vec<f64>] {
        &self.model.basis.vectors
    }

    /// A standard error of coefficient `column` in the user's units; 0 where it is only rounding.
    #[inline(always)]
    fn error(&self, column: usize, size: f64) -> f64 {
        let (floor, factor) = self.scales[column];
        if size > floor { size * factor } else { 0.0 }
    }

    /// Coefficient `column` of eight fits, whose coordinates differ from the data's by `change`.
    #[inline(always)]
    fn coefficients(&self, column: usize, change: &[Lanes]) -> Lanes {
        let mut total = Lanes::of(0.0);
        let terms = self.model.contrasts[column].iter().zip(change).zip(&self.coordinates);
        for ((&weight, &change), &own) in terms {
            total = total + Lanes::of(weight) * (change + Lanes::of(own));
        }
        total * Lanes::of(self.unit / self.model.columns[column].unit)
    }
}
