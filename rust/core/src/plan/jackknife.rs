//! The jackknife: leaving out each row, pair or cluster in turn.

use std::sync::Arc;

use crate::data::dataset::{Data, Dataset};
use crate::data::design::{Design, Rows};
use crate::error::ensure;
use crate::inference::influence::{Jackknifed, summarise};
use crate::inference::interval::Method;
use crate::kernel::callback::{CallbackKernel, Evaluate};
use crate::kernel::leave_one_out::{is_linear, leave_out};
use crate::memory::check_room;
use crate::plan::analysis::{Analysis, Plan, Preparation, Subject, bound, check_kept, or_the_mean};
use crate::plan::thresholds::{CHEAP_JACKKNIFE, MAX_JACKKNIFE_WORK};
use crate::run::executor::Stage;
use crate::run::threads::{Control, Runner};
use crate::scheme::layout::Layout;
use crate::scheme::resampler::Resampler;
use crate::scheme::resampling::{Resampling, Scheme};
use crate::statistic::handle::Statistic;
use crate::statistic::outcome::Outcome;
use crate::{Error, Result};

/// The jackknife of `statistic`, leaving out each row, pair or cluster in turn.
pub fn jackknife(rows: &Rows, statistic: Statistic, control: &Control) -> Result<Jackknifed> {
    Ok(jackknives(&Data::Rows(*rows).into(), statistic.into(), control)?.only())
}

/// The jackknife of each outcome. An executor's parts go to [`crate::Bootstrap::run_part`].
pub fn jackknives(
    dataset: &Dataset,
    subject: Subject,
    control: &Control,
) -> Result<Analysis<Jackknifed>> {
    control.start(|runner| {
        let plan = Plan { statistic: subject.named().ok().map(or_the_mean), ..Plan::default() };
        Ok(Analysis::new(plan, jackknives_on(dataset, subject, runner)?, runner))
    })
}

pub fn jackknives_on(
    dataset: &Dataset,
    subject: Subject,
    runner: &Runner,
) -> Result<Vec<Option<Jackknifed>>> {
    match subject.named().map(or_the_mean) {
        Ok(statistic) => {
            check_room(dataset.outcomes(), dataset.design().rows())?;
            dataset
                .read_by(statistic)?
                .each(0.0, runner, |_, data, runner| of_statistic(data, statistic, runner))
        }
        Err(callback) => {
            let statistic = bound(callback, Preparation::default())?;
            let LeftOut { resampler, all } =
                of_callback(&*statistic, &dataset.design(), Scheme::Iid, runner)?;
            let each = statistic.observed().iter().zip(all);
            Ok(each
                .map(|(&estimate, values)| Some(summarise(resampler.layout(), estimate, &values)))
                .collect())
        }
    }
}

pub fn of_statistic(data: Data, statistic: Statistic, runner: &Runner) -> Result<Jackknifed> {
    let Data::Rows(rows) = data else {
        return Err(Error::Invalid(
            "the jackknife leaves out rows, and a table has none; pass the observations".into(),
        ));
    };
    let (outcome, resampling) = (
        Arc::new(Outcome::new(&rows, statistic, 0.0)?),
        Resampling::new(&rows.design, Scheme::Bayesian, 0)?,
    );
    resampling.check_size()?;
    let (estimate, values) = leave_one_out(&outcome, &resampling.layout, runner)?;
    Ok(summarise(&resampling.layout, estimate, &values))
}

/// The statistic, and its value without each unit of `layout`.
pub fn leave_one_out(
    outcome: &Arc<Outcome>,
    layout: &Arc<Layout>,
    runner: &Runner,
) -> Result<(f64, Vec<f64>)> {
    let estimate = outcome.observed()?.value;
    if !is_linear(outcome, layout) {
        check_jackknife_work(layout.units, outcome.rows())?;
    }
    check_room(4, layout.units)?;
    let mut values = vec![0.0; layout.units];
    leave_out(outcome, layout, runner, |unit, value| values[unit] = value)?;
    outcome.restore(&mut values);
    Ok((outcome.restored(estimate), values))
}

/// The kernel that evaluates `statistic` without each unit of `scheme`.
pub fn leaving_out<'a>(
    statistic: &'a dyn Evaluate,
    design: &Design,
    scheme: Scheme,
) -> Result<CallbackKernel<'a>> {
    let resampler = Resampler::jackknife(design, scheme)?;
    check_jackknife_work(resampler.layout().units, design.rows())?;
    check_kept(resampler.count() * statistic.observed().len() as f64, "the jackknife")?;
    Ok(CallbackKernel { statistic, resampler: resampler.into(), errors: None })
}

/// Each value of a callback without each unit of the resampler's layout.
pub struct LeftOut {
    pub resampler: Arc<Resampler>,
    pub all: Vec<Vec<f64>>,
}

pub fn of_callback(
    statistic: &dyn Evaluate,
    design: &Design,
    scheme: Scheme,
    runner: &Runner,
) -> Result<LeftOut> {
    let kernel = leaving_out(statistic, design, scheme)?;
    let units = kernel.resampler.layout().units;
    let all = kernel.job(Stage { is_jackknife: true, resamples: 0..units as u64 }).run(runner)?;
    check_room(statistic.observed().len(), units)?;
    Ok(LeftOut {
        resampler: kernel.resampler,
        all: all.into_iter().map(|series| series.values).collect(),
    })
}

/// Whether a default can afford to evaluate a statistic once for each unit.
pub fn is_cheap(layout: &Layout) -> bool {
    layout.units <= CHEAP_JACKKNIFE && check_jackknife_work(layout.units, layout.rows()).is_ok()
}

/// Fails, before any resampling, if `method` needs too long a jackknife of a statistic that is
/// evaluated once for each unit or block.
pub fn check_jackknife(resampling: &Resampling, method: Method) -> Result<()> {
    let units = resampling.layout.units / resampling.block_length().round() as usize;
    check_jackknife_work(
        if matches!(method, Method::Bca | Method::ExpandedBca) { units } else { 0 },
        resampling.layout.rows(),
    )
}

pub fn check_jackknife_work(units: usize, rows: usize) -> Result<()> {
    ensure!(
        units as f64 * rows as f64 <= MAX_JACKKNIFE_WORK,
        "the jackknife of this statistic takes units times rows, here over the limit of \
         {MAX_JACKKNIFE_WORK:e}; use an interval without one, such as `Method::Bc`"
    );
    Ok(())
}
