//! A test of many outcomes, all under the same arrangements.

use super::bands::{Bands, Member};
use super::null::Null;
use super::rounds::{Gathering, in_full, until_stopped};
use super::sieve::Sieve;
use super::{Adjust, Distribution, Permutation, Tested};
use crate::data::Data;
use crate::error::ensure;
use crate::inference::{Counter, Family, Stopper, adjust_pvalues};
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
        self.question.tail(statistic.traits().centre, by_maximum)?;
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

impl Sweep<'_> {
    fn run(&self, runner: &Runner) -> Result<Vec<Option<Tested>>> {
        let (count, rows) = (self.outcomes.count(), self.outcomes.design.rows());
        // Small blocks stay in the cache. Under a stopping rule few outcomes last, so more start.
        let most = if self.test.stop.is_some() { usize::MAX } else { BLOCK_OUTCOMES };
        let (block, preparation) =
            ((BLOCK_BYTES / (24 * rows + 1500)).clamp(1, most), 1000.0 + 15.0 * rows as f64);
        let (mut order, steps_down): (Vec<usize>, _) =
            ((0..count).collect(), self.test.adjust == Some(Adjust::StepDown));
        if steps_down {
            let cut = |(): &mut (), column, runner: &Runner| {
                Ok(self
                    .member(column, runner)?
                    .and_then(|(_, counter)| Some(counter.standing?.cut)))
            };
            order = Family::ascending(
                runner.quietly().map(count, preparation, || (), cut)?.into_iter(),
            );
        }
        runner.expect(order.len().div_ceil(block) as u64 * self.total);
        let exact = !self.arrangements.is_sampled();
        let shared = [Some(self.outcomes.values), self.outcomes.second]
            .iter()
            .position(|matrix| matrix.is_some_and(|matrix| matrix.columns == 1));
        let mut family = Family::new(self.test.adjust, self.total)?;
        let (mut counters, mut results, mut stopper) = (vec![None; count], vec![None; count], None);
        for columns in order.chunks(block) {
            let prepare =
                |(): &mut (), place: usize, runner: &Runner| self.member(columns[place], runner);
            let prepared = runner.quietly().map(columns.len(), preparation, || (), prepare)?;
            let defined = columns.iter().zip(prepared).filter_map(|(&column, both)| {
                both.map(|(member, counter)| (column, member, counter))
            });
            let (columns, members, mut own): (Vec<usize>, Vec<Member>, Vec<Counter>) =
                defined.collect();
            let bands = Bands { members: &members, arrangements: &self.arrangements, shared };
            let mut kept = vec![Vec::new(); members.len()];
            if let Some((stop, first)) = self.test.stop.filter(|_| !exact).zip(own.first()) {
                let stopper = stopper.get_or_insert_with(|| Stopper::new(stop, first.tail));
                until_stopped(&bands, &mut own, self.total, stopper, runner)?;
            } else if self.sifts()
                && let Some(sieve) = Sieve::new(&bands, &own, runner)?
            {
                sieve.tally(&mut own, self.total, &mut family.maxima, steps_down, runner)?;
            } else if !members.is_empty() {
                let gathering = Gathering {
                    maxima: vec![&mut family.maxima],
                    family_of: vec![0; members.len()],
                    steps_down,
                    compares_keys: self.compares_keys,
                    keep: self.keep,
                };
                kept = in_full(&bands, &mut own, self.total, gathering, runner)?;
            }
            for (((column, member), counter), mut values) in
                columns.into_iter().zip(members).zip(own).zip(kept)
            {
                member.null.outcome.restore(&mut values);
                let arrangements = member.own.as_deref().unwrap_or(&self.arrangements).count();
                (counters[column], results[column]) =
                    (Some(counter), Some((member.null.statistic, arrangements, values)));
            }
        }
        let verdicts = family.verdicts(&counters, exact.then_some(self.total as f64));
        drop(counters);
        let tested = |(verdict, result): (Option<_>, Option<_>)| {
            let (statistic, arrangements, values) = result?;
            let null = self.keep.then_some(Distribution { values, weights: None });
            Some(Tested {
                statistic,
                verdict: verdict?,
                exact,
                arrangements,
                null,
                drew_rows: true,
            })
        };
        Ok(verdicts.into_iter().zip(results).map(tested).collect())
    }

    /// Whether most keys need only be placed against the cuts, not known in full.
    fn sifts(&self) -> bool {
        !self.keep && (self.compares_keys || !Family::by_maximum(self.test.adjust))
    }

    fn member(&self, column: usize, runner: &Runner) -> Result<Option<(Member, Counter)>> {
        let member = self.outcomes.column(column).and_then(|extract| {
            let rows = extract.rows();
            let own = (!extract.is_complete)
                .then(|| self.test.arrangements(&rows.design, self.statistic).map(Box::new))
                .transpose()?;
            let arrangements = own.as_deref().unwrap_or(&self.arrangements);
            let null = Null::new(self.test, &rows, self.statistic, arrangements)?;
            let (mut counter, centre) =
                null.counter(arrangements, || null.mean_key(arrangements, runner))?;
            counter.standing = Family::by_maximum(self.test.adjust)
                .then(|| null.standing(centre, self.compares_keys));
            Ok((Member { null: Box::new(null.into_owned()), own }, counter))
        });
        unless_undefined(column, member)
    }
}
