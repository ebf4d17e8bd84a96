//! A test of many outcomes, all under the same arrangements.

use std::sync::Mutex;

use super::bands::{Member, OutcomeTiles};
use super::null::PreparedTest;
use super::rounds::{Gathering, ROUND, in_full, until_stopped};
use super::sieve::F32Screen;
use super::{Adjust, Distribution, Permutation, Tested};
use crate::data::Data;
use crate::error::ensure;
use crate::inference::{Family, Stopper, TailCounts, adjust_pvalues};
use crate::matrix::{Outcomes, unless_undefined};
use crate::run::Runner;
use crate::scheme::Arrangements;
use crate::statistic::Statistic;
use crate::{Control, Result};

/// The most bytes, and outcomes, that are prepared at once.
const BLOCK_BYTES: usize = 24 << 20;
const BLOCK_OUTCOMES: usize = 2048;

struct Sweep<'a> {
    test: &'a Permutation,
    outcomes: &'a Outcomes<'a>,
    statistic: Statistic,
    arrangements: Arrangements,
    total: u64,
    /// Whether max-T may compare keys. If a design differs, only statistics are comparable.
    compares_keys: bool,
    keep: bool,
}

impl Permutation {
    /// Tests every outcome under the same arrangements. An outcome on which the statistic is
    /// undefined gives `None`, and is no part of the family that `adjust` corrects for.
    pub fn run_many(
        &self,
        outcomes: &Outcomes,
        statistic: Statistic,
        control: &Control,
    ) -> Result<Vec<Option<Tested>>> {
        self.check()?;
        outcomes.check()?;
        let mut arrangements = self.arrangements(&outcomes.design, statistic)?;
        let (count, missing, by_maximum) =
            (arrangements.count(), outcomes.has_missing(), Family::by_maximum(self.adjust));
        // A fault in the question is no fault of the first outcome.
        self.question.tail(statistic.properties().centre, by_maximum)?;
        // These need outcomes with missing values to have as many arrangements as the others.
        let shares = by_maximum || self.keep == Some(true);
        let exact = self.exact.unwrap_or(self.lists(count) && !(missing && shares));
        if exact && !by_maximum && (missing || !self.lists(count)) {
            return control.start(|runner| self.one_by_one(outcomes, statistic, runner));
        }
        if exact {
            ensure!(
                !missing,
                "exact=True cannot go with a max-T adjustment when values are missing: the outcomes have different arrangements"
            );
            arrangements.enumerate()?;
        }
        let total = if exact { count as u64 } else { self.resamples };
        let stops = self.stop.is_some() && !exact;
        ensure!(
            !stops || self.keep != Some(true),
            "keep_null cannot go with stop on many outcomes: each has its own length"
        );
        let keep = !stops && self.keeps(total as f64 * outcomes.count() as f64)?;
        let sweep = Sweep {
            test: self,
            outcomes,
            statistic,
            arrangements,
            total,
            compares_keys: !missing,
            keep,
        };
        control.start(|runner| sweep.run(runner))
    }

    /// Exact tests, each by its own cheapest road.
    fn one_by_one(
        &self,
        outcomes: &Outcomes,
        statistic: Statistic,
        runner: &Runner,
    ) -> Result<Vec<Option<Tested>>> {
        ensure!(
            self.keep != Some(true),
            "keep_null cannot go with exact tests of many outcomes that are counted one by one"
        );
        let test = Self { exact: Some(true), keep: Some(false), stop: None, ..*self };
        runner.expect(outcomes.count() as u64);
        let mut results = runner.map(
            outcomes.count(),
            1e6,
            || (),
            |(), column, runner| {
                let found = outcomes.column(column).and_then(|extract| {
                    test.of_data(Data::Rows(extract.rows()), statistic, runner)
                });
                unless_undefined(column, found)
            },
        )?;
        adjust_pvalues(
            self.adjust,
            results.iter_mut().flatten().map(|tested| &mut tested.verdict).collect(),
        );
        Ok(results)
    }
}

/// One outcome, counted.
struct Counted {
    column: usize,
    counter: TailCounts,
    statistic: f64,
    arrangements: f64,
    null: Vec<f64>,
}

impl Sweep<'_> {
    fn steps_down(&self) -> bool {
        self.test.adjust == Some(Adjust::StepDown)
    }

    /// Rough nanoseconds to prepare one outcome.
    fn preparation(&self) -> f64 {
        1000.0 + 15.0 * self.outcomes.design.rows() as f64
    }

    fn run(&self, runner: &Runner) -> Result<Vec<Option<Tested>>> {
        let count = self.outcomes.count();
        let mut family = Family::new(self.test.adjust, self.total)?;
        let blocks = self.in_blocks(&self.order(runner)?, &mut family.maxima, runner)?;
        let mut counters = vec![None; count];
        blocks.iter().flatten().for_each(|own| counters[own.column] = Some(&own.counter));
        let exact = !self.arrangements.is_sampled();
        let verdicts = family.verdicts(&counters, exact.then_some(self.total as f64));
        let mut results = vec![None; count];
        for Counted { column, statistic, arrangements, null, .. } in blocks.into_iter().flatten() {
            let null = self.keep.then_some(Distribution { values: null, weights: None });
            results[column] = verdicts[column].map(|verdict| Tested {
                statistic,
                verdict,
                exact,
                arrangements,
                null,
                drew_rows: true,
            });
        }
        Ok(results)
    }

    /// The columns, in the order in which they must be met.
    fn order(&self, runner: &Runner) -> Result<Vec<usize>> {
        let count = self.outcomes.count();
        if !self.steps_down() {
            return Ok((0..count).collect());
        }
        let cut = |(): &mut (), column, runner: &Runner| {
            Ok(self.member(column, runner)?.and_then(|(_, counter)| Some(counter.max_t?.cut)))
        };
        let cuts = runner.quietly().map(count, self.preparation(), || (), cut)?;
        Ok(Family::ascending(cuts.into_iter()))
    }

    fn in_blocks(
        &self,
        order: &[usize],
        maxima: &mut [f64],
        runner: &Runner,
    ) -> Result<Vec<Vec<Counted>>> {
        let fits = BLOCK_BYTES / (24 * self.outcomes.design.rows() + 1500);
        let threads = runner.threads_here();
        // Where the order is free, whole blocks go to the threads, which then never wait or share.
        let share = (fits / threads).min(BLOCK_OUTCOMES).min(order.len() / (4 * threads));
        let is_free = !self.steps_down() && self.test.stop.is_none();
        if is_free && threads > 1 && share >= BLOCK_OUTCOMES / 4 && maxima.len() <= ROUND {
            let blocks = order.len().div_ceil(share).next_multiple_of(threads);
            let maxima = Mutex::new(maxima);
            runner.expect(blocks as u64);
            return runner.map(
                blocks,
                share as f64 * self.preparation(),
                || (),
                |(), block, runner| {
                    let columns =
                        &order[order.len() * block / blocks..order.len() * (block + 1) / blocks];
                    let mut own = maxima.lock().unwrap().to_vec();
                    let counted = self.block(columns, &mut own, &mut None, runner)?;
                    maxima
                        .lock()
                        .unwrap()
                        .iter_mut()
                        .zip(own)
                        .for_each(|(all, own)| *all = all.max(own));
                    Ok(counted)
                },
            );
        }
        // Small blocks stay in the cache. Under a stopping rule few outcomes last, so more start.
        let most = if self.test.stop.is_some() { usize::MAX } else { BLOCK_OUTCOMES };
        let (blocks, mut stopper) = (order.chunks(fits.clamp(1, most)), None);
        runner.expect(blocks.len() as u64 * self.total);
        blocks.map(|columns| self.block(columns, maxima, &mut stopper, runner)).collect()
    }

    fn block(
        &self,
        columns: &[usize],
        maxima: &mut [f64],
        stopper: &mut Option<Stopper>,
        runner: &Runner,
    ) -> Result<Vec<Counted>> {
        let prepare =
            |(): &mut (), place: usize, runner: &Runner| self.member(columns[place], runner);
        let prepared = runner.quietly().map(columns.len(), self.preparation(), || (), prepare)?;
        let defined = columns
            .iter()
            .zip(prepared)
            .filter_map(|(&column, both)| both.map(|(member, counter)| (column, member, counter)));
        let (columns, members, mut counters): (Vec<usize>, Vec<Member>, Vec<TailCounts>) =
            defined.collect();
        let shared = [Some(self.outcomes.values), self.outcomes.second]
            .iter()
            .position(|matrix| matrix.is_some_and(|matrix| matrix.columns == 1));
        let tiles = OutcomeTiles { members: &members, arrangements: &self.arrangements, shared };
        let mut kept = vec![Vec::new(); members.len()];
        let stop = self.test.stop.filter(|_| self.arrangements.is_sampled());
        if let Some((stop, first)) = stop.zip(counters.first()) {
            let stopper = stopper.get_or_insert_with(|| Stopper::new(stop, first.tail));
            until_stopped(&tiles, &mut counters, self.total, stopper, runner)?;
        } else if self.sifts()
            && let Some(screen) = F32Screen::new(&tiles, &counters, self.steps_down(), runner)?
        {
            screen.tally(&mut counters, self.total, maxima, runner)?;
        } else if !members.is_empty() {
            let gathering = Gathering {
                maxima: vec![maxima],
                family_of: vec![0; members.len()],
                steps_down: self.steps_down(),
                compares_keys: self.compares_keys,
                keep: self.keep,
            };
            kept = in_full(&tiles, &mut counters, self.total, gathering, runner)?;
        }
        let all = columns.into_iter().zip(members).zip(counters).zip(kept);
        let counted = all.map(|(((column, member), counter), mut null)| {
            member.null.outcome.restore(&mut null);
            let arrangements = member.own.as_deref().unwrap_or(&self.arrangements).count();
            Counted { column, counter, statistic: member.null.statistic, arrangements, null }
        });
        Ok(counted.collect())
    }

    /// Whether most keys need only be placed against the cuts, not known in full.
    fn sifts(&self) -> bool {
        !self.keep && (self.compares_keys || !Family::by_maximum(self.test.adjust))
    }

    fn member(&self, column: usize, runner: &Runner) -> Result<Option<(Member, TailCounts)>> {
        let member = self.outcomes.column(column).and_then(|extract| {
            let rows = extract.rows();
            let own = (!extract.is_complete)
                .then(|| self.test.arrangements(&rows.design, self.statistic).map(Box::new))
                .transpose()?;
            let arrangements = own.as_deref().unwrap_or(&self.arrangements);
            let null = PreparedTest::new(self.test, &rows, self.statistic, arrangements)?;
            let (mut counter, centre) =
                null.counter(arrangements, || null.mean_key(arrangements, runner))?;
            counter.max_t = Family::by_maximum(self.test.adjust)
                .then(|| null.max_t(centre, self.compares_keys));
            Ok((Member { null: Box::new(null.into_owned()), own }, counter))
        });
        unless_undefined(column, member)
    }
}
