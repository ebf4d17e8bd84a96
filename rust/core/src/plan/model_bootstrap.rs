//! The bootstrap of a model's coefficients.

use std::sync::Arc;

use crate::data::dataset::unless_undefined;
use crate::data::design::Design;
use crate::error::ensure;
use crate::inference::interval::{Advice, BootstrapDistribution, Bootstrapped, Expansion, Method};
use crate::memory::check_room;
use crate::model::fit::Model;
use crate::model::fixed_design::FixedDesign;
use crate::model::response_fit::{ModelScheme, ResponseFit};
use crate::plan::analysis::Studentizing;
use crate::plan::analysis::{Analysis, Plan, check_kept};
use crate::plan::bootstrap::Bootstrap;
use crate::run::driver::{Job, Schedule, Split, run, run_part};
use crate::run::kernel::Kernels;
use crate::run::replicates::{Replicates, Series};
use crate::run::threads::{Control, Runner};
use crate::scheme::resampling::{Resampling, Scheme};
use crate::{Error, Result};

/// The options of a bootstrap of a model.
#[derive(Clone, Debug, Default)]
pub struct ModelBootstrap {
    /// The options that every bootstrap has. Its own scheme must be the default.
    pub bootstrap: Bootstrap,
    /// How the data is resampled.
    pub scheme: ModelScheme,
    /// A label for each row; a cluster is drawn, or signed, as one.
    pub clusters: Option<Vec<u32>>,
}

impl ModelBootstrap {
    fn resampling(&self, model: &Model) -> Result<Arc<Resampling>> {
        self.bootstrap.check()?;
        ensure!(
            self.bootstrap.scheme == Scheme::Iid,
            "a model takes neither blocks nor Bayesian weights"
        );
        ensure!(
            model.rows() > model.columns.len(),
            "the model is saturated: it leaves no residuals for a bootstrap to vary"
        );
        ensure!(
            self.clusters.is_none() || self.scheme != ModelScheme::Residual,
            "cluster does not apply to `ModelScheme::Residual`, which draws residuals one by one; use `ModelScheme::Wild`"
        );
        let design = Design {
            clusters: self.clusters.as_deref(),
            sizes: &[model.rows()],
            ..Design::default()
        };
        let resampling = Resampling::new(&design, Scheme::Iid, self.bootstrap.seed)?;
        resampling.check_size().map(|()| resampling.into())
    }

    /// The result for each coefficient of `response`; `None` where its interval is undefined.
    pub fn run(
        &self,
        model: &Model,
        response: usize,
        control: &Control,
    ) -> Result<Vec<Option<Bootstrapped>>> {
        control.start(|runner| {
            Ok(run(&ModelBootstrapJob::new(self, model, response..response + 1)?, runner)?
                .remove(0))
        })
    }

    /// The result for each coefficient and, within that, for each response.
    pub fn analyse(&self, model: &Model, control: &Control) -> Result<Analysis<Bootstrapped>> {
        control.start(|runner| {
            let mut by_response =
                run(&ModelBootstrapJob::new(self, model, 0..model.responses())?, runner)?;
            let places = (0..model.columns.len())
                .flat_map(|column| (0..model.responses()).map(move |response| (response, column)));
            let outcomes: Vec<_> =
                places.map(|(response, column)| by_response[response][column].take()).collect();
            let plan = Plan {
                studentizing: Studentizing::Formula.if_used_by(&outcomes),
                ..Plan::default()
            };
            Ok(Analysis::new(plan, outcomes, runner))
        })
    }

    /// A worker's reply to a `part` that an [`crate::Executor`] was given by [`Self::analyse`] elsewhere.
    pub fn run_part(&self, model: &Model, part: &[u8], control: &Control) -> Result<Vec<u8>> {
        control.start_part(part, |part, runner| {
            run_part(&ModelBootstrapJob::new(self, model, 0..model.responses())?, part, runner)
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
        let fit = ResponseFit::new(model, response, self.scheme, resampling.clone())?;
        let (values, layout) = (model.response(response)?.values, &resampling.layout);
        if self.scheme == ModelScheme::Pairs {
            let mut rows = Vec::new();
            resampling
                .each_unit(resampling.key.stream(number), |unit| rows.extend(layout.rows_of(unit)));
            let response = rows.iter().map(|&row| values[row] * fit.unit).collect();
            return Ok((rows, response));
        }
        let mut moved = Vec::new();
        FixedDesign::new(&fit).departures(number, 1, &mut moved, &mut Vec::new());
        let value = |row: usize| (values[row] + (moved[row].0[0] - fit.residuals[row])) * fit.unit;
        Ok(((0..values.len()).collect(), (0..values.len()).map(value).collect()))
    }
}

/// Each response is a block, whose members are the coefficients.
struct ModelBootstrapJob<'a> {
    options: Bootstrap,
    scheme: ModelScheme,
    model: &'a Model<'a>,
    responses: std::ops::Range<usize>,
    resampling: Arc<Resampling>,
    advice: Advice,
    studentized: bool,
}

impl<'a> ModelBootstrapJob<'a> {
    fn new(
        given: &ModelBootstrap,
        model: &'a Model,
        responses: std::ops::Range<usize>,
    ) -> Result<Self> {
        let (resampling, scheme, rank) =
            (given.resampling(model)?, given.scheme, model.columns.len());
        let options = Bootstrap {
            keep: Some(given.bootstrap.keeps(rank * responses.len())?),
            ..given.bootstrap
        };
        check_kept((rank * options.resamples) as f64, "the bootstrap distribution")?;
        check_room(48 * rank, responses.len())?;
        check_room(4 * (rank + 2), model.rows())?;
        let (units, fitted) = (
            resampling.layout.units as f64,
            if given.clusters.is_some() { 1.0 } else { rank as f64 },
        );
        let first_choice =
            if scheme == ModelScheme::Pairs { Method::ExpandedBca } else { Method::Studentized };
        let advice = Advice::new(
            first_choice,
            Expansion { variance_factor: units / (units - fitted), df: units - fitted },
        );
        advice.check(options.request.method)?;
        let studentized = advice.errors(options.request.method).is_some();
        Ok(Self { options, scheme, model, responses, resampling, advice, studentized })
    }
}

impl<'a> Job for ModelBootstrapJob<'a> {
    type Block = ResponseFit<'a>;
    type Accumulator = Replicates;
    type Output = Vec<Option<Bootstrapped>>;

    fn schedule(&self, runner: &Runner) -> Schedule {
        let blocks = self.responses.len();
        Schedule::in_order(
            blocks,
            if blocks > runner.parts { Split::Blocks } else { Split::Resamples },
        )
    }

    fn prepare(&self, block: usize, _: &Runner) -> Result<(ResponseFit<'a>, Replicates)> {
        let fit = ResponseFit::new(
            self.model,
            self.responses.start + block,
            self.scheme,
            self.resampling.clone(),
        )?;
        Ok((
            fit,
            Replicates::new(
                self.model.columns.len(),
                0..self.options.resamples as u64,
                self.studentized,
            ),
        ))
    }

    fn kernels<'b>(
        &'b self,
        fit: &'b ResponseFit,
        _: &Replicates,
        _: Option<&[usize]>,
        _: &Runner,
    ) -> Result<Kernels<'b, Replicates>> {
        Ok(vec![match self.scheme {
            ModelScheme::Pairs => fit.refits(self.studentized),
            _ => FixedDesign::new(fit).kernel(self.studentized),
        }])
    }

    fn conclude(
        &self,
        fit: ResponseFit,
        replicates: Replicates,
        runner: &Runner,
    ) -> Result<Self::Output> {
        let errors = self.studentized.then(|| match self.scheme {
            ModelScheme::Pairs => {
                fit.sandwich(&vec![1.0; self.resampling.layout.units], &[], &self.model.contrasts)
            }
            _ => FixedDesign::new(&fit).own_errors(),
        });
        let accelerations = std::cell::OnceCell::new();
        let result = |(column, series): (usize, Series)| {
            let (estimate, (noise, unit)) =
                (self.model.coefficient(column, &fit.coordinates, fit.unit), fit.scales[column]);
            let error = errors.as_ref().map(|errors| errors[column]);
            let distribution =
                BootstrapDistribution { estimate, tolerance: noise * unit, error, series };
            let acceleration = || {
                accelerations
                    .get_or_init(|| fit.accelerations(runner))
                    .as_ref()
                    .map(|all| all[column])
                    .map_err(Error::clone)
            };
            unless_undefined(
                column,
                self.options.result(distribution, &[], &self.advice, true, acceleration),
            )
        };
        replicates.series.into_iter().enumerate().map(result).collect()
    }
}
