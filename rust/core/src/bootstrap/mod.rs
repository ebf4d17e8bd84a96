//! The bootstrap: chooses the fastest road from a scheme and a statistic to replicates.

mod block_sums;
mod counts;
mod cursors;
mod draw_sums;
mod general;
pub(crate) mod jackknife;
mod many;
mod quantiles;
pub(crate) mod resampling;
mod summed;
mod tabulated;
mod unit_scores;

use counts::Counts;
use general::General;
pub use general::NESTED_RESAMPLES;
pub use resampling::Scheme;
use resampling::{Resampling, Sampler};
use summed::Series;
pub use tabulated::TABULATED_OUTCOMES;
use unit_scores::UnitScores;

use crate::data::{Data, Design, Rows, Table};
use crate::error::ensure;
use crate::inference::{Advice, Errors, Interval, Method, Replicates, Request, StandardErrors};
use crate::random::Key;
use crate::run::Runner;
use crate::statistic::{Approx, Contrast, Kind, Outcome, Sorted, Statistic};
use crate::{Control, Result};

/// The most resamples of a bootstrap, all of which are held in memory.
pub const MAX_BOOTSTRAP_RESAMPLES: usize = 100_000_000;
/// From this many rows, outcomes of 0 and 1 are counted in place of being drawn.
const COUNTED_FROM: usize = 1000;
/// Up to this many units, `auto` studentizes more than means.
const SMALL_SAMPLE: usize = 1000;

/// The options of a bootstrap.
#[derive(Clone, Copy, Debug)]
pub struct Bootstrap {
    /// How resamples are made.
    pub scheme: Scheme,
    /// How many.
    pub resamples: usize,
    /// Resample i depends on nothing but this and i.
    pub seed: u64,
    /// The interval that is wanted.
    pub request: Request,
}

impl Default for Bootstrap {
    fn default() -> Self {
        Self { scheme: Scheme::Iid, resamples: 9999, seed: 0, request: Request::default() }
    }
}

/// The result of a bootstrap of one outcome.
#[derive(Clone, Debug)]
pub struct Bootstrapped {
    /// The estimate, its error and its limits.
    pub interval: Interval,
    /// The statistic of each resample.
    pub replicates: Vec<f64>,
    /// False where a shortcut drew from the replicates' law without drawing rows.
    pub drew_rows: bool,
}

impl Bootstrap {
    /// Fails on options that no data could make right.
    pub fn check(&self) -> Result<()> {
        let count = self.resamples;
        ensure!(
            (1..=MAX_BOOTSTRAP_RESAMPLES).contains(&count),
            "n_resamples must lie between 1 and the limit of {MAX_BOOTSTRAP_RESAMPLES}; got {count}"
        );
        ensure!(
            self.request.method != Method::Studentized || self.scheme == Scheme::Iid,
            "the studentized interval needs independent draws, not a block or Bayesian scheme; use \
             method='expanded_percentile'"
        );
        self.request.check()
    }

    /// Bootstraps `statistic` on `data`.
    pub fn run(&self, data: Data, statistic: Statistic, control: &Control) -> Result<Bootstrapped> {
        self.resume(data, statistic, &[], control)
    }

    /// As [`Self::run`], given the first replicates from an earlier run with this seed and data.
    pub fn resume(
        &self,
        data: Data,
        statistic: Statistic,
        known: &[f64],
        control: &Control,
    ) -> Result<Bootstrapped> {
        self.check()?;
        ensure!(known.len() <= self.resamples, "more replicates are known than are asked for");
        control.start(|runner| {
            runner.expect((self.resamples - known.len()) as u64);
            let rows = match data {
                Data::Table(table) => return self.of_table(table, statistic, known, runner),
                Data::Rows(rows) => rows,
            };
            let shortcuts = self.scheme == Scheme::Iid && rows.design.is_plain();
            let counted = statistic.is_binary()
                || (statistic.reads_events() && rows.values.len() >= COUNTED_FROM);
            if shortcuts
                && counted
                && let Some(table) = Table::of_events(&rows)
            {
                return self.of_table(&table, statistic, known, runner);
            }
            if shortcuts && statistic.kind == Kind::Chi2 && rows.second.is_none() {
                return self.of_table(&Table::of_categories(&rows)?, statistic, known, runner);
            }
            let outcome = Outcome::new(&rows, statistic, 0.0)?;
            let shortcuts = shortcuts
                || (self.scheme == Scheme::Bayesian
                    && rows.design.is_plain()
                    && quantiles::can_draw_smoothly(&outcome));
            let resampling = Resampling::new(
                &rows.design,
                self.scheme.fitted(&rows.design, rows.columns())?,
                self.seed,
            )?;
            self.of_outcome(&rows, &outcome, &resampling, known, shortcuts, runner)
        })
    }

    /// The first choices are those that covered best in simulation.
    fn advice(&self, outcome: &Outcome, resampling: &Resampling) -> Advice {
        use {Contrast::*, Kind::*};
        let (statistic, layout) = (outcome.statistic, &resampling.layout);
        let mut advice = resampling.advice(jackknife::is_linear(outcome, layout));
        let studentizes = || {
            resampling.is_iid()
                && (layout.is_clustered() || statistic.kind == Slope || !outcome.has_two_values())
        };
        advice.first_choice = match (statistic.kind, statistic.contrast) {
            _ if statistic.reads_quantiles() => Method::ExpandedPercentile,
            (Var | Std | RatioOfSums, Difference | Ratio) | (CohenD, _) => {
                Method::ExpandedPercentile
            }
            // In groups of like size skew largely cancels, and estimating it only adds noise.
            (Mean, Difference) if resampling.is_balanced() && studentizes() => {
                Method::ExpandedPercentile
            }
            (Mean, None | Difference) if studentizes() => Method::Studentized,
            // For these it costs several times as much, and gains nothing in large samples.
            (Var | Std | RatioOfSums | Slope, None)
                if layout.units <= SMALL_SAMPLE && studentizes() =>
            {
                Method::Studentized
            }
            _ => advice.first_choice,
        };
        advice.is_a_spread = statistic.contrast == None && outcome.properties.measures_spread;
        advice.about(statistic)
    }

    fn of_table(
        &self,
        table: &Table,
        statistic: Statistic,
        known: &[f64],
        runner: &Runner,
    ) -> Result<Bootstrapped> {
        ensure!(
            self.scheme == Scheme::Iid,
            "a table takes no scheme but 'iid'; pass its observations as rows"
        );
        let counts = Counts::new(table, statistic)?;
        let studentized = counts.advice.errors(self.request.method) == Some(Errors::Standard);
        let known = if studentized { &[] } else { known };
        let (series, error) = counts.replicates(
            Key::new(self.seed),
            known.len()..self.resamples,
            studentized,
            runner,
        )?;
        let run = Run { estimate: counts.estimate, series, error, drew_rows: false };
        self.conclude(run, known, &counts.advice, |_| (), || counts.acceleration(runner))
    }

    fn of_outcome(
        &self,
        rows: &Rows,
        outcome: &Outcome,
        resampling: &Resampling,
        known: &[f64],
        shortcuts: bool,
        runner: &Runner,
    ) -> Result<Bootstrapped> {
        resampling.check_size()?;
        let (advice, statistic) = (self.advice(outcome, resampling), outcome.statistic);
        advice.check(self.request.method)?;
        let errors = advice.errors(self.request.method);
        let studentized = errors == Some(Errors::Standard);
        let known = if errors.is_some() { &[] } else { known };
        let numbers = known.len()..self.resamples;
        let leaves_out_blocks =
            matches!(resampling.sampler, Sampler::Blocks(_)) && !outcome.is_summed();
        if leaves_out_blocks || !jackknife::is_linear(outcome, &resampling.layout) {
            resampling.check_jackknife(self.request.method)?;
        }
        let run = if outcome.is_summed() {
            let source = [source(outcome, resampling, studentized)];
            let estimate = statistic.defined(source[0].columns.estimate())?;
            let series = summed::replicates(&source, resampling, numbers, runner)?.remove(0);
            Run {
                estimate,
                series,
                error: studentized.then(|| source[0].standard_error()),
                drew_rows: true,
            }
        } else if shortcuts && !studentized && statistic.reads_quantiles() {
            let sorted = Sorted::new(outcome).expect("quantiles read the order");
            let estimate = statistic.defined(sorted.observed())?;
            let smooth = !resampling.is_iid();
            let values =
                quantiles::replicates(outcome, &sorted, smooth, resampling.key, numbers, runner)?;
            Run {
                estimate,
                series: Series { values, errors: Vec::new() },
                error: None,
                drew_rows: false,
            }
        } else {
            let general = General::new(outcome, resampling)?;
            let series = general.replicates(numbers, errors, runner)?;
            Run { estimate: general.estimate, series, error: None, drew_rows: true }
        };
        self.conclude(
            run,
            known,
            &advice,
            |values| outcome.restore(values),
            || acceleration(outcome, resampling, &rows.design, runner),
        )
    }

    /// Returns to the user's units, and reads the interval.
    fn conclude(
        &self,
        run: Run,
        known: &[f64],
        advice: &Advice,
        restore: impl Fn(&mut [f64]),
        acceleration: impl FnOnce() -> Result<f64>,
    ) -> Result<Bootstrapped> {
        let Series { mut values, mut errors } = run.series;
        let mut numbers = [run.estimate.value, run.estimate.tolerance(), run.error.unwrap_or(0.0)];
        [&mut numbers[..], &mut values, &mut errors].into_iter().for_each(restore);
        let [estimate, tolerance, error] = numbers;
        values.splice(0..0, known.iter().copied());
        let errors = Some(StandardErrors { estimate: run.error.map(|_| error), values: errors });
        let replicates = Replicates { estimate, tolerance, values, errors };
        let interval = replicates.interval(self.request, advice, acceleration)?;
        Ok(Bootstrapped { interval, replicates: replicates.values, drew_rows: run.drew_rows })
    }
}

/// What any road gives, in working units.
struct Run {
    estimate: Approx,
    series: Series,
    error: Option<f64>,
    drew_rows: bool,
}

fn source<'a>(
    outcome: &'a Outcome,
    resampling: &'a Resampling,
    studentized: bool,
) -> UnitScores<'a> {
    let layout = &resampling.layout;
    let mut source = UnitScores::new(outcome, layout, layout.is_clustered(), studentized);
    if matches!(resampling.sampler, Sampler::Blocks(_)) {
        source.allow_for_cancellation();
    }
    source
}

fn acceleration(
    outcome: &Outcome,
    resampling: &Resampling,
    design: &Design,
    runner: &Runner,
) -> Result<f64> {
    if runner.is_part() {
        return Ok(0.0);
    }
    let blocks = resampling.jackknife_layout(design)?;
    jackknife::acceleration(outcome, blocks.as_ref().unwrap_or(&resampling.layout), runner)
}
