//! The bootstrap of a callback.

use std::cell::OnceCell;

use crate::data::dataset::Dataset;
use crate::error::ensure;
use crate::inference::influence::Jackknifed;
use crate::inference::interval::{Advice, BootstrapDistribution, Bootstrapped, Method};
use crate::inference::tolerance::{Conditioning, guess_tolerance};
use crate::kernel::callback::{CallbackKernel, ErrorSource, Evaluate, check_variance};
use crate::plan::analysis::{Callback, Preparation, Signature, Studentizing, bound, check_kept};
use crate::plan::bootstrap::Bootstrap;
use crate::plan::default_interval::{advice_for_design, advice_for_simulation};
use crate::plan::jackknife::{check_jackknife, jackknives_on, of_callback};
use crate::plan::probes::check_unpaired;
use crate::run::executor::Stage;
use crate::run::replicates::Series;
use crate::run::threads::Runner;
use crate::scheme::resampler::Resampler;
use crate::scheme::resampling::Scheme;
use crate::{Error, Result};

pub struct CallbackBootstrap<'a> {
    pub options: Bootstrap,
    dataset: &'a Dataset<'a>,
    signature: Signature,
    statistic: Box<dyn Evaluate + 'a>,
    variance: Option<Box<dyn Evaluate + 'a>>,
    resampler: std::sync::Arc<Resampler>,
    advice: Advice,
}

impl<'a> CallbackBootstrap<'a> {
    pub fn new(
        options: &Bootstrap,
        dataset: &'a Dataset,
        callback: &'a dyn Callback,
    ) -> Result<Self> {
        let (signature, design) = (callback.signature(), dataset.design());
        let (statistic, variance) =
            (bound(callback, Preparation::default())?, callback.variance(Preparation::default())?);
        let mut options = options.settled(dataset, statistic.observed().len())?;
        check_kept(
            options.resamples as f64 * statistic.observed().len() as f64,
            "the bootstrap distribution",
        )?;
        if let Some(variance) = &variance {
            check_variance(&*statistic, &**variance)?;
            if options.request.method == Method::Auto {
                options.request.method = Method::Studentized;
            }
        }
        options.check()?;
        let (resampler, method) =
            (Resampler::bootstrap(&design, options.scheme, options.seed)?, options.request.method);
        let resampling = resampler.resampling()?;
        check_jackknife(resampling, method)?;
        let advice = if signature.is_parametric {
            ensure!(
                design.strata.is_none() && design.clusters.is_none(),
                "strata and cluster do not apply to a parametric scheme, whose sampler sets the design"
            );
            ensure!(
                method != Method::Studentized || variance.is_some(),
                "to studentize a parametric bootstrap, pass a callable statistic and its variance"
            );
            advice_for_simulation(resampling, signature.computes)
        } else {
            resampling.check_size().map(|()| advice_for_design(resampling, false))?
        };
        advice.check(method)?;
        Ok(Self {
            options,
            dataset,
            signature,
            statistic,
            variance,
            resampler: resampler.into(),
            advice,
        })
    }

    pub fn kernel(&self) -> CallbackKernel<'_> {
        let source = self.variance.as_deref().map_or(ErrorSource::Nested, ErrorSource::Variance);
        let errors = self.advice.errors(self.options.request.method).map(|_| source);
        CallbackKernel { statistic: &*self.statistic, resampler: self.resampler.clone(), errors }
    }

    pub fn studentizing(&self) -> Studentizing {
        if self.variance.is_some() { Studentizing::Variance } else { Studentizing::Nested }
    }

    fn jackknives(&self, runner: &Runner) -> Result<Vec<Option<Jackknifed>>> {
        match self.signature.computes {
            Some(statistic) => jackknives_on(self.dataset, statistic.into(), runner),
            None => {
                of_callback(&*self.statistic, &self.dataset.design(), self.options.scheme, runner)
            }
        }
    }

    /// `known` is empty, or holds each outcome's first replicates.
    pub fn results(&self, known: &[&[f64]], runner: &Runner) -> Result<Vec<Option<Bootstrapped>>> {
        let (kernel, estimates) = (self.kernel(), self.statistic.observed());
        let is_known =
            known.len() == estimates.len() && known.iter().all(|row| row.len() == known[0].len());
        ensure!(known.is_empty() || is_known, "the known replicates do not fit the statistic");
        if !self.signature.is_parametric && self.options.scheme != Scheme::Bayesian {
            check_unpaired(&*self.statistic, &self.dataset.design(), "`paired: true`", runner)?;
        }
        let known = |outcome: usize| known.get(outcome).copied().unwrap_or_default();
        let all = kernel
            .job(Stage::of(self.options.fresh(known(0), kernel.errors.is_some())?))
            .run(runner)?;
        let conditioning = if self.signature.computes.is_some() {
            Conditioning::default()
        } else {
            self.dataset.conditioning()?
        };
        let jackknives = OnceCell::new();
        let result = |(outcome, (&estimate, mut series)): (usize, (&f64, Series))| {
            let skipped = self.options.resamples - series.values.len();
            series.values.splice(0..0, known(outcome).iter().copied().take(skipped));
            let tolerance = guess_tolerance(estimate, &series.values, conditioning);
            let error = self.variance.as_ref().map(|variance| variance.observed()[outcome].sqrt());
            let distribution = BootstrapDistribution { estimate, tolerance, error, series };
            let result = self.options.result(distribution, &[], &self.advice, true, || {
                let all = jackknives
                    .get_or_init(|| self.jackknives(&runner.worth(0.0)))
                    .as_ref()
                    .map_err(Error::clone)?;
                Ok(all[outcome].as_ref().map_or(f64::NAN, |jackknife| jackknife.acceleration))
            });
            match result {
                Err(Error::Undefined(_)) if estimates.len() > 1 => Ok(None),
                other => other.map(Some),
            }
        };
        estimates.iter().zip(all).enumerate().map(result).collect()
    }
}
