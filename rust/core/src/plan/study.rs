//! Simulation studies. Each outcome of a dataset is one simulated data set, with a seed of its own.

use crate::data::dataset::{Data, Dataset};
use crate::data::design::Design;
use crate::error::ensure;
use crate::inference::interval::{Method, Request};
use crate::kernel::callback::{CallbackKernel, Evaluate};
use crate::plan::analysis::{Analysis, Subject, check_kept};
use crate::plan::bootstrap::Bootstrap;
use crate::plan::jackknife::of_statistic;
use crate::plan::permutation::Permutation;
use crate::run::executor::Stage;
use crate::run::threads::{Control, Runner};
use crate::scheme::resampler::Resampler;
use crate::scheme::resampling::Scheme;
use crate::statistic::handle::Statistic;
use crate::{Error, Result};

fn each_simulation<T: Send>(
    (dataset, seeds): (&Dataset, &[u64]),
    resamples: f64,
    control: &Control,
    work: impl Fn(u64, Data, &Runner) -> Result<T> + Sync,
) -> Result<Vec<Option<T>>> {
    ensure!(dataset.outcomes() == seeds.len(), "a study needs one outcome for each seed");
    let nanos = resamples * (15.0 + 0.2 * dataset.design().rows() as f64);
    control.start(|runner| {
        dataset.each(nanos, runner, |number, data, runner| work(seeds[number], data, runner))
    })
}

/// For each simulation, the limits by each of `methods`, all from the same resamples, and NaN where
/// one fails. `None` stands for Student's interval.
pub fn simulated_limits(
    options: &Bootstrap,
    simulations: (&Dataset, &[u64]),
    statistic: Statistic,
    methods: &[Option<Method>],
    control: &Control,
) -> Result<Vec<[f64; 2]>> {
    // Studentizing draws rows even where the others would take a shortcut, so it goes first.
    let mut order: Vec<usize> = (0..methods.len()).collect();
    order.sort_by_key(|&place| methods[place] != Some(Method::Studentized));
    let blank = vec![[f64::NAN; 2]; methods.len()];
    let all =
        each_simulation(simulations, options.resamples as f64, control, |seed, data, runner| {
            let (dataset, mut all, mut known) = (data.into(), blank.clone(), Vec::new());
            for &place in &order {
                // The plain jackknife would pool the strata.
                let Design { sizes, strata, paired, .. } = Dataset::design(&dataset);
                let is_stratified = strata.is_some() && sizes.len() == 2 && !paired;
                let limits = match methods[place].or(is_stratified.then_some(Method::T)) {
                    Some(method) => {
                        let options = Bootstrap {
                            seed,
                            request: Request { method, ..options.request },
                            keep: Some(true),
                            ..*options
                        };
                        options
                            .analysis(&dataset, statistic.into(), &[&known], runner)
                            .map(Analysis::only)
                            .map(|result| {
                                known = result.replicates;
                                result.interval.limits
                            })
                    }
                    None => of_statistic(data, statistic, runner)
                        .map(|result| result.t_interval(options.request)),
                };
                if !matches!(limits, Err(Error::Undefined(_))) {
                    all[place] = limits?;
                }
            }
            Ok(all)
        })?;
    Ok(all.into_iter().flat_map(|limits| limits.unwrap_or_else(|| blank.clone())).collect())
}

/// The p-value of each simulation, and NaN where it has none.
pub fn simulated_pvalues(
    test: &Permutation,
    simulations: (&Dataset, &[u64]),
    subject: Subject,
    control: &Control,
) -> Result<Vec<f64>> {
    let all =
        each_simulation(simulations, test.resamples as f64, control, |seed, data, runner| {
            let test = Permutation { seed, keep: Some(false), ..*test };
            Ok(test.analysis(&data.into(), subject, runner)?.only().verdict.pvalue)
        })?;
    Ok(all.into_iter().map(|pvalue| pvalue.unwrap_or(f64::NAN)).collect())
}

/// A study is a callback that ignores the resamples it is offered, and simulates by their numbers.
fn study_kernel(study: &dyn Evaluate) -> Result<CallbackKernel<'_>> {
    let resampler = Resampler::bootstrap(&Design::samples(&[1]), Scheme::Iid, 0)?;
    Ok(CallbackKernel { statistic: study, resampler: resampler.into(), errors: None })
}

/// Each value of `study` on so many simulations.
pub fn simulate(study: &dyn Evaluate, count: u64, control: &Control) -> Result<Vec<Vec<f64>>> {
    check_kept(count as f64 * study.observed().len() as f64, "the study")?;
    let all = control.start(|runner| study_kernel(study)?.job(Stage::of(0..count)).run(runner))?;
    Ok(all.into_iter().map(|series| series.values).collect())
}

/// A worker's share of [`simulate`].
pub fn simulate_part(study: &dyn Evaluate, part: &[u8], control: &Control) -> Result<Vec<u8>> {
    control.start_part(part, |part, runner| study_kernel(study)?.run_part(part, runner))
}
