//! The bootstrap of a built-in statistic, as a job for the driver: its blocks and their kernels.

use std::sync::Arc;

use crate::Result;
use crate::data::dataset::Dataset;
use crate::data::design::Rows;
use crate::data::table::Table;
use crate::error::ensure;
use crate::inference::interval::{Advice, BootstrapDistribution, Bootstrapped, Errors, Method};
use crate::kernel::block_sums::block_sums;
use crate::kernel::dirichlet_sums::dirichlet_sums;
use crate::kernel::draw_sums::draw_sums;
use crate::kernel::leave_one_out::{acceleration, is_linear};
use crate::kernel::multinomial::Multinomial;
use crate::kernel::order_statistics::{can_draw_smoothly, order_statistics};
use crate::kernel::reweighting::Reweighting;
use crate::kernel::sorted_scan::SortedScan;
use crate::kernel::summed::Summed;
use crate::kernel::tabulated_sums::Tabulated;
use crate::kernel::unit_scores::UnitScores;
use crate::memory::check_room;
use crate::numeric::real::{Approx, LANES};
use crate::plan::bootstrap::Bootstrap;
use crate::plan::default_interval::{advice_for_rows, advice_for_table};
use crate::plan::formula_interval::{for_rows, for_table};
use crate::plan::jackknife::check_jackknife;
use crate::plan::thresholds::{COUNTED_FROM, SMOOTH_FROM, TABULATED_FROM};
use crate::random::Key;
use crate::run::driver::{Job, Schedule, Split};
use crate::run::kernel::{Algorithm, Kernels};
use crate::run::replicates::{Replicates, Series};
use crate::run::threads::Runner;
use crate::scheme::resampling::{Resampling, Sampler, Scheme};
use crate::statistic::builtin::Chi2;
use crate::statistic::handle::Statistic;
use crate::statistic::order::Sorted;
use crate::statistic::outcome::Outcome;

pub struct BootstrapJob<'a> {
    pub options: Bootstrap,
    dataset: &'a Dataset<'a>,
    pub statistic: Statistic,
    /// What the outcomes without gaps share; `None` for a table.
    resampling: Option<Arc<Resampling>>,
    tabulated: Option<Tabulated>,
    /// The outcomes in a block.
    block: usize,
    /// The first replicates of a single outcome, from an earlier run.
    known: &'a [f64],
}

/// Where one outcome's replicates come from.
enum Replicator<'a> {
    Table(Multinomial),
    /// With its resampling, if gaps give it one of its own.
    Sums(UnitScores<'a>, Option<Arc<Resampling>>),
    /// Each sample in ascending order.
    Quantiles(Vec<Vec<f64>>),
    Weights(Reweighting<'a>),
}

pub struct BootstrapMember<'a> {
    number: usize,
    /// In working units.
    estimate: Approx,
    advice: Advice,
    replicator: Replicator<'a>,
    rows: Option<(Arc<Outcome<'a>>, Arc<Resampling>)>,
}

impl<'a> BootstrapJob<'a> {
    pub fn new(
        options: &Bootstrap,
        dataset: &'a Dataset,
        statistic: Statistic,
        known: &'a [f64],
        runner: &Runner,
    ) -> Result<Self> {
        let (design, outcomes) = (dataset.design(), dataset.outcomes());
        let statistic = statistic.on_samples(design.sizes.len())?;
        ensure!(
            dataset.table.is_none() || options.scheme == Scheme::Iid,
            "a table takes no scheme but `Scheme::Iid`; pass its observations as rows"
        );
        let options = options.settled(dataset, outcomes)?;
        let resampling = dataset
            .table
            .is_none()
            .then(|| Resampling::new(&design, options.scheme, options.seed).map(Arc::new))
            .transpose()?;
        let mut tabulated = None;
        if let Some(resampling) = resampling.as_ref().filter(|_| !dataset.is_single) {
            resampling.check_size()?;
            let serves = statistic.properties().is_summed() && Tabulated::serves(resampling);
            if serves && runner.takes(Algorithm::TabulatedSums, outcomes >= TABULATED_FROM) {
                tabulated = Some(Tabulated::new(resampling, options.resamples, runner)?);
            }
        }
        // Long outcomes go one at a time. Short ones go in wider blocks, where there are enough to
        // keep the threads busy.
        let block = match (&tabulated, design.rows()) {
            (Some(tabulated), _) => tabulated.tile(),
            (None, 100_001..) => 1,
            _ if outcomes < 32 * LANES || options.resamples > 100_000 => LANES,
            _ => 4 * LANES,
        };
        Ok(Self {
            options,
            dataset,
            statistic,
            resampling,
            tabulated,
            block,
            known: if dataset.is_single { known } else { &[] },
        })
    }

    fn errors(&self, advice: &Advice) -> Option<Errors> {
        advice.errors(self.options.request.method)
    }

    fn of_table(&self, table: Table) -> Result<BootstrapMember<'a>> {
        check_room(8, table.counts.len())?;
        let statistic = self.statistic.on_table(&table)?;
        let formula = for_table(&table, statistic, self.options.request);
        let advice = Advice { formula, ..advice_for_table(&table, statistic)? };
        advice.check(self.options.request.method)?;
        let counts =
            Multinomial::new(table, statistic, self.errors(&advice) == Some(Errors::Standard))?;
        Ok(BootstrapMember {
            number: 0,
            estimate: counts.estimate,
            advice,
            replicator: Replicator::Table(counts),
            rows: None,
        })
    }

    /// The counts behind a single outcome, where drawing them gives the replicates' law more cheaply.
    fn as_table(&self, rows: &Rows, runner: &Runner) -> Result<Option<Table>> {
        let statistic = self.statistic;
        let applies = self.dataset.is_single
            && self.options.scheme == Scheme::Iid
            && rows.design.is_plain()
            && self.options.request.method != Method::T;
        let pays =
            statistic.is_binary() || statistic.is::<Chi2>() || rows.values.len() >= COUNTED_FROM;
        Ok(match applies && runner.takes(Algorithm::Multinomial, pays) {
            true if statistic.reads_events() => Table::of_events(rows),
            true if statistic.is::<Chi2>() && rows.second.is_none() => {
                Some(Table::of_categories(rows)?)
            }
            _ => None,
        })
    }

    fn member(&self, number: usize, runner: &Runner) -> Result<BootstrapMember<'a>> {
        let Some(shared) = &self.resampling else {
            return self.of_table(self.dataset.table.expect("it has no rows").clone());
        };
        let (extract, Bootstrap { scheme, seed, request, .. }) =
            (self.dataset.extract(number)?, self.options);
        let rows = extract.rows();
        if let Some(table) = self.as_table(&rows, runner)? {
            return self.of_table(table);
        }
        let outcome = Arc::new(Outcome::of(&extract, self.statistic, 0.0)?);
        let with_gaps = (!extract.is_complete())
            .then(|| Resampling::new(&rows.design, scheme, seed).map(Arc::new))
            .transpose()?;
        let resampling = with_gaps.as_ref().unwrap_or(shared).clone();
        resampling.check_size()?;
        let (formula, layout) =
            (for_rows(&rows, &outcome, &resampling, request, runner)?, &resampling.layout);
        let advice = Advice { formula, ..advice_for_rows(&outcome, &resampling) };
        advice.check(request.method)?;
        let (is_blocks, studentized) = (
            matches!(scheme, Scheme::Blocks { .. }),
            self.errors(&advice) == Some(Errors::Standard),
        );
        if (is_blocks && !outcome.is_summed()) || !is_linear(&outcome, layout) {
            check_jackknife(&resampling, request.method)?;
        }
        // Only the scan gives the band that the interval of a gap needs.
        let is_forced =
            runner.forces(Algorithm::Reference) && self.errors(&advice) != Some(Errors::Deviations);
        let has_law = self.dataset.is_single
            && rows.design.is_plain()
            && outcome.statistic.reads_quantiles()
            && !studentized;
        let by_law = has_law
            && match scheme {
                Scheme::Iid => runner.takes(Algorithm::OrderStatistics, true),
                Scheme::Bayesian => {
                    runner.takes(Algorithm::OrderStatistics, outcome.rows() >= SMOOTH_FROM)
                        && can_draw_smoothly(&outcome)
                }
                Scheme::Blocks { .. } => false,
            };
        let (estimate, replicator) = if outcome.is_summed() && !outcome.underflows && !is_forced {
            let mut scores = UnitScores::new(&outcome, layout, layout.is_clustered(), studentized)?;
            if is_blocks {
                scores.allow_for_cancellation();
            }
            (scores.columns.estimate(), Replicator::Sums(scores, with_gaps))
        } else if let Some(sorted) = by_law.then(|| Sorted::new(&outcome)).flatten() {
            (sorted.observed(), Replicator::Quantiles(sorted.samples))
        } else {
            let weights = Reweighting::new(
                &outcome,
                &resampling,
                SortedScan::serves(&outcome, false) && !outcome.underflows && !is_forced,
            )?;
            (weights.estimate, Replicator::Weights(weights))
        };
        let estimate = outcome.statistic.defined(estimate)?;
        Ok(BootstrapMember {
            number,
            estimate,
            advice,
            replicator,
            rows: Some((outcome, resampling)),
        })
    }

    fn result(
        &self,
        member: &BootstrapMember,
        mut series: Series,
        runner: &Runner,
    ) -> Result<Bootstrapped> {
        let BootstrapMember { number, estimate, advice, replicator, rows } = member;
        let error = match replicator {
            Replicator::Table(counts) => counts.standard_error(),
            Replicator::Sums(scores, _) if self.errors(advice).is_some() => {
                Some(scores.standard_error())
            }
            _ => None,
        };
        let mut numbers = [estimate.value, estimate.tolerance(), error.unwrap_or(0.0)];
        if let Some((outcome, _)) = rows {
            [&mut numbers[..], &mut series.values, &mut series.errors]
                .into_iter()
                .for_each(|values| outcome.restore(values));
        }
        let distribution = BootstrapDistribution {
            estimate: numbers[0],
            tolerance: numbers[1],
            error: error.and(Some(numbers[2])),
            series,
        };
        let drew_rows = matches!(replicator, Replicator::Sums(..) | Replicator::Weights(_));
        self.options.result(distribution, self.known, advice, drew_rows, || {
            match (replicator, rows) {
                (Replicator::Table(counts), _) => counts.acceleration(runner),
                (_, Some((outcome, resampling)))
                    if matches!(resampling.sampler, Sampler::Blocks(_)) =>
                {
                    acceleration(
                        outcome,
                        &resampling
                            .jackknife_layout(&self.dataset.extract(*number)?.rows().design)?,
                        runner,
                    )
                }
                (_, Some((outcome, resampling))) => {
                    acceleration(outcome, &resampling.layout, runner)
                }
                (_, None) => unreachable!("only a table has no rows"),
            }
        })
    }

    fn outcomes_of(&self, block: usize) -> std::ops::Range<usize> {
        block * self.block..self.dataset.outcomes().min((block + 1) * self.block)
    }
}

impl<'a> Job for BootstrapJob<'a> {
    type Block = (usize, Vec<BootstrapMember<'a>>);
    type Accumulator = Replicates;
    type Output = Vec<Option<Bootstrapped>>;

    fn schedule(&self, runner: &Runner) -> Schedule {
        let blocks = self.dataset.outcomes().div_ceil(self.block);
        // A worker that has whole blocks sends back their intervals, and only the replicates that are kept.
        let split = if self.tabulated.is_some() || blocks >= runner.parts {
            Split::Blocks
        } else {
            Split::Resamples
        };
        let takes_blocks = self.tabulated.is_some() || (self.block > 1 && blocks > 3);
        let nanos = self.options.resamples as f64 * (100.0 + self.dataset.design().rows() as f64);
        let split = if self.dataset.is_single { Split::Resamples } else { split };
        Schedule { block_nanos: takes_blocks.then_some(nanos), ..Schedule::in_order(blocks, split) }
    }

    fn prepare(&self, block: usize, runner: &Runner) -> Result<(Self::Block, Replicates)> {
        let member =
            |number| self.dataset.unless_undefined(number, self.member(number, runner)).transpose();
        let mut members = self.outcomes_of(block).filter_map(member).collect::<Result<Vec<_>>>()?;
        // Members that share a kernel must have the same columns.
        let has_errors = members.iter().any(|member| self.errors(&member.advice).is_some());
        for member in
            members.iter_mut().filter(|member| has_errors && self.errors(&member.advice).is_none())
        {
            if let Replicator::Sums(scores, None) = &mut member.replicator {
                *scores = UnitScores::new(
                    &scores.outcome,
                    &scores.layout,
                    scores.layout.is_clustered(),
                    true,
                )?;
            }
        }
        let replicates =
            Replicates::new(members.len(), self.options.fresh(self.known, has_errors)?, has_errors);
        Ok(((block, members), replicates))
    }

    fn kernels<'b>(
        &'b self,
        (_, members): &'b Self::Block,
        _: &Replicates,
        _: Option<&[usize]>,
        _: &Runner,
    ) -> Result<Kernels<'b, Replicates>> {
        let of_sums = |summed, resampling: &'b Resampling| match &resampling.sampler {
            Sampler::Draws(draws) => Ok(draw_sums(summed, resampling.key, draws)),
            Sampler::Dirichlet => dirichlet_sums(summed, resampling),
            Sampler::Blocks(blocks) => block_sums(summed, resampling, blocks),
        };
        let (mut kernels, mut together) =
            (Vec::new(), Summed { members: Vec::new(), sources: Vec::new() });
        let (key, is_smooth) =
            (Key::new(self.options.seed), self.options.scheme == Scheme::Bayesian);
        for (place, member) in members.iter().enumerate() {
            match &member.replicator {
                Replicator::Sums(scores, None) => {
                    together.members.push(place);
                    together.sources.push(scores);
                }
                Replicator::Sums(scores, Some(with_gaps)) => kernels.push(of_sums(
                    Summed { members: vec![place], sources: vec![scores] },
                    with_gaps,
                )?),
                Replicator::Table(counts) => kernels.push(counts.kernel(place, key)),
                Replicator::Quantiles(sorted) => {
                    kernels.push(order_statistics(place, self.statistic, sorted, is_smooth, key))
                }
                Replicator::Weights(weights) => {
                    kernels.push(weights.kernel(place, self.errors(&member.advice)))
                }
            }
        }
        match (&self.tabulated, &self.resampling) {
            _ if together.members.is_empty() => {}
            (Some(tabulated), _) => kernels.push(tabulated.kernel(together)),
            (_, shared) => {
                kernels.push(of_sums(together, shared.as_ref().expect("sums have rows"))?)
            }
        }
        Ok(kernels)
    }

    fn conclude(
        &self,
        (block, members): Self::Block,
        replicates: Replicates,
        runner: &Runner,
    ) -> Result<Self::Output> {
        let outcomes = self.outcomes_of(block);
        let mut results = vec![None; outcomes.len()];
        for (member, series) in members.iter().zip(replicates.series) {
            results[member.number - outcomes.start] = self
                .dataset
                .unless_undefined(member.number, self.result(member, series, runner))?;
        }
        Ok(results)
    }
}
