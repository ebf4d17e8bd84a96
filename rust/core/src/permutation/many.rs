//! A test of many outcomes, all under the same arrangements.

use std::ops::Range;
use std::sync::Mutex;

use super::null::{Null, Scratch};
use super::panel::{Panel, Tile};
use super::plan::{Kernel, Plan};
use super::single::{ROUND, next_round};
use super::{Adjust, Distribution, Permutation, Tested};
use crate::data::Data;
use crate::error::ensure;
use crate::inference::{Counter, Counts, Family, Stopper, adjust_pvalues};
use crate::matrix::{Outcomes, unless_undefined};
use crate::run::{Pace, Runner};
use crate::scheme::{Arrangements, MASK_TILE};
use crate::statistic::{LANES, Lanes, Statistic};
use crate::vector::Aligned;
use crate::{Control, Result};

/// The bytes of outcomes that are prepared at once, and of arrangements that one thread holds.
const BLOCK_BYTES: usize = 24 << 20;
const PANEL_BYTES: usize = 4 << 20;
const BLOCK_OUTCOMES: usize = 2048;

struct Member {
    null: Box<Null<'static>>,
    counter: Counter,
    /// An outcome with missing values has arrangements of its own.
    own: Option<Box<Arrangements>>,
}

/// Members that are summed together, with their scores; or one that goes alone.
struct Band {
    members: Vec<usize>,
    tile: Option<Tile>,
    /// Whether the tile's sums are the members' keys as they stand.
    sums_are_keys: bool,
}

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
        let exact = self.exact.unwrap_or(self.lists(count) && !(missing && by_maximum));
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
        let block = (BLOCK_BYTES / (24 * rows + 1500)).clamp(1, most);
        let mut order: Vec<usize> = (0..count).collect();
        if self.test.adjust == Some(Adjust::StepDown) {
            let cut = |(): &mut (), column, runner: &Runner| {
                Ok(self
                    .member(column, runner)?
                    .and_then(|member| Some(member.counter.standing?.cut)))
            };
            order = Family::ascending(
                runner.quietly().map(count, self.preparation(), || (), cut)?.into_iter(),
            );
        }
        runner.expect(order.len().div_ceil(block) as u64 * self.total);
        let mut family = Family::new(self.test.adjust, self.total)?;
        let (mut counters, mut parts, mut stopper) = (vec![None; count], vec![None; count], None);
        for columns in order.chunks(block) {
            let prepare =
                |(): &mut (), place: usize, runner: &Runner| self.member(columns[place], runner);
            let members =
                runner.quietly().map(columns.len(), self.preparation(), || (), prepare)?;
            let (columns, mut members): (Vec<usize>, Vec<Member>) = columns
                .iter()
                .zip(members)
                .filter_map(|(&column, member)| Some((column, member?)))
                .unzip();
            let mut kept = vec![Vec::new(); members.len()];
            match self.test.stop.filter(|_| self.arrangements.is_sampled()).zip(members.first()) {
                Some((stop, first)) => {
                    let stopper =
                        stopper.get_or_insert_with(|| Stopper::new(stop, first.counter.tail));
                    self.until_stopped(&mut members, stopper, runner)?;
                }
                None => self.in_full(&mut members, &mut family.maxima, &mut kept, runner)?,
            }
            for ((column, member), mut values) in columns.into_iter().zip(members).zip(kept) {
                member.null.outcome.restore(&mut values);
                let own = member.own.as_deref().unwrap_or(&self.arrangements);
                counters[column] = Some(member.counter);
                parts[column] = Some((member.null.statistic, own.count(), values));
            }
        }
        let exact = !self.arrangements.is_sampled();
        let verdicts = family.verdicts(&counters, exact.then_some(self.total as f64));
        let tested = |(verdict, part): (Option<_>, Option<_>)| {
            let (statistic, arrangements, values) = part?;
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
        Ok(verdicts.into_iter().zip(parts).map(tested).collect())
    }

    fn preparation(&self) -> f64 {
        1000.0 + 15.0 * self.outcomes.design.rows() as f64
    }

    fn member(&self, column: usize, runner: &Runner) -> Result<Option<Member>> {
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
            Ok(Member { null: Box::new(null.into_owned()), counter, own })
        });
        unless_undefined(column, member)
    }

    /// For re-pairing, the column that all outcomes share, if one is shared.
    fn shared_column(&self) -> Option<usize> {
        [Some(self.outcomes.values), self.outcomes.second]
            .iter()
            .position(|matrix| matrix.is_some_and(|matrix| matrix.columns == 1))
    }

    fn tiled_plan<'m>(&self, member: &'m Member) -> Option<&'m Plan> {
        // On longer data, one outcome at a time is as fast and needs less memory.
        let fits = member.own.is_none() && self.arrangements.layout.units <= MASK_TILE;
        member.null.plan().filter(|plan| {
            fits && (plan.kernel != Kernel::Products || self.shared_column().is_some())
        })
    }

    /// Cuts `active` into bands, keeping its order, on which step-down depends.
    fn bands(&self, members: &[Member], active: &[usize], runner: &Runner) -> Result<Vec<Band>> {
        let tiled = |&member: &usize| self.tiled_plan(&members[member]).is_some();
        let runs: Vec<&[usize]> = active
            .chunk_by(|a, b| tiled(a) && tiled(b))
            .flat_map(|run| run.chunks(LANES))
            .collect();
        let units = self.arrangements.layout.units;
        let tiles =
            runner.quietly().map(runs.len(), 20.0 * units as f64, Vec::new, |scores, run, _| {
                let Some(first) = self.tiled_plan(&members[runs[run][0]]) else { return Ok(None) };
                let mut tile = vec![vec![Lanes::default(); units]; first.slots.len()];
                for (lane, &member) in runs[run].iter().enumerate() {
                    let null = &members[member].null;
                    let plan = null.plan().expect("a band has plans");
                    scores.resize(units * plan.slots.len(), 0.0);
                    match self.shared_column().filter(|_| plan.kernel == Kernel::Products) {
                        Some(shared) => {
                            *scores = plan.centred(&null.outcome, &self.arrangements, 1 - shared)
                        }
                        None => plan.write_scores(
                            &null.outcome,
                            &self.arrangements,
                            0..units,
                            scores,
                            units,
                        ),
                    }
                    tile.iter_mut()
                        .flatten()
                        .zip(&*scores)
                        .for_each(|(lanes, &score)| lanes.0[lane] = score);
                }
                Ok(Some(tile))
            })?;
        let band = |(run, tile): (&[usize], Option<Tile>)| {
            let sums_are_keys = tile.is_some() && members[run[0]].null.keys_are_sums();
            Band { members: run.to_vec(), tile, sums_are_keys }
        };
        Ok(runs.into_iter().zip(tiles).map(band).collect())
    }

    fn in_full(
        &self,
        members: &mut [Member],
        maxima: &mut [f64],
        kept: &mut [Vec<f64>],
        runner: &Runner,
    ) -> Result<()> {
        let bands = self.bands(members, &(0..members.len()).collect::<Vec<_>>(), runner)?;
        kept.iter_mut()
            .filter(|_| self.keep)
            .for_each(|values| values.resize(self.total as usize, 0.0));
        let mut outputs = vec![maxima];
        outputs.extend(kept.iter_mut().filter(|_| self.keep).map(Vec::as_mut_slice));
        let counts = Mutex::new(vec![Counts::default(); members.len()]);
        let wants_statistics =
            self.keep || (!self.compares_keys && Family::by_maximum(self.test.adjust));
        self.sweep(
            members,
            &bands,
            0..self.total,
            outputs,
            wants_statistics,
            runner,
            |found: &mut Vec<Counts>, outputs, member, keys, statistics| {
                let counter = &members[member].counter;
                found.push(counter.count(keys));
                if let Some(standing) = &counter.standing {
                    standing.absorb(if self.compares_keys { keys } else { statistics }, outputs[0]);
                    if self.test.adjust == Some(Adjust::StepDown) {
                        found[member].outranked = standing.outranked(outputs[0]);
                    }
                }
                if self.keep {
                    outputs[1 + member].copy_from_slice(statistics);
                }
                if found.len() == members.len() {
                    counts
                        .lock()
                        .unwrap()
                        .iter_mut()
                        .zip(found.drain(..))
                        .for_each(|(all, found)| all.merge(&found));
                }
            },
        )?;
        members
            .iter_mut()
            .zip(counts.into_inner().unwrap())
            .for_each(|(member, counts)| member.counter.counts = counts);
        Ok(())
    }

    fn until_stopped(
        &self,
        members: &mut [Member],
        stopper: &mut Stopper,
        runner: &Runner,
    ) -> Result<()> {
        let (mut active, mut done): (Vec<usize>, _) = ((0..members.len()).collect(), 0);
        let (mut all_keys, mut places) = (Vec::new(), vec![0; members.len()]);
        while done < self.total && !active.is_empty() {
            let round = next_round(done, self.total, true, (2 * ROUND / active.len()).max(LANES));
            let bands = self.bands(members, &active, runner)?;
            active.iter().enumerate().for_each(|(place, &member)| places[member] = place);
            all_keys.resize(active.len() * round, 0.0);
            let numbers = done..done + round as u64;
            self.sweep(
                members,
                &bands,
                numbers,
                all_keys.chunks_mut(round).collect(),
                false,
                runner,
                |(): &mut (), outputs, member, keys, _| {
                    outputs[places[member]].copy_from_slice(keys);
                },
            )?;
            done += round as u64;
            stopper.prepare(done, runner)?;
            active
                .iter()
                .zip(all_keys.chunks(round))
                .for_each(|(&member, keys)| stopper.feed(&mut members[member].counter, keys));
            active.retain(|&member| members[member].counter.stopped.is_none());
        }
        Ok(())
    }

    /// Shares out `numbers`, and for each part calls `visit(state, that part of the outputs,
    /// member, keys, statistics)` on the members in order.
    #[allow(clippy::too_many_arguments)]
    fn sweep<S: Default>(
        &self,
        members: &[Member],
        bands: &[Band],
        numbers: Range<u64>,
        outputs: Vec<&mut [f64]>,
        wants_statistics: bool,
        runner: &Runner,
        visit: impl Fn(&mut S, &mut [&mut [f64]], usize, &[f64], &[f64]) + Sync,
    ) -> Result<()> {
        let (units, groups) = (self.arrangements.layout.units, self.outcomes.design.sizes.len());
        let leader = bands
            .iter()
            .find(|band| band.tile.is_some())
            .map(|band| &members[band.members[0]].null);
        let leader = leader.and_then(|null| Some((null, null.plan()?)));
        let cost = |band: &Band| match &band.tile {
            Some(tile) => 4.0 + 0.05 * (units * tile.len()) as f64,
            None => members[band.members[0]].null.pace(&self.arrangements).nanos,
        };
        let least = leader.map_or(512, |(_, plan)| {
            (PANEL_BYTES / Panel::bytes(plan.kernel, units, groups)).clamp(LANES, 2048)
        });
        let pace = Pace { nanos: units as f64 + bands.iter().map(cost).sum::<f64>(), least };
        let scratch = || (S::default(), Panel::default(), Aligned::default());
        runner.at_most(least).fill_each(
            outputs,
            (numbers.end - numbers.start) as usize,
            pace,
            scratch,
            |(state, panel, columns), part, outputs, runner| {
                let (first, count) = (numbers.start + part.start as u64, part.len());
                match (leader, self.shared_column()) {
                    (None, _) => {}
                    (Some((null, plan)), Some(shared)) if plan.kernel == Kernel::Products => {
                        let values = plan.centred(&null.outcome, &self.arrangements, shared);
                        panel.load_partners(&self.arrangements, &values, shared == 1, first, count);
                    }
                    (Some((_, plan)), _) => panel.load_subsets(
                        &self.arrangements,
                        plan.point.len() / plan.slots.len(),
                        first,
                        count,
                    ),
                }
                // An odd number of cache lines between outcomes spreads them over the cache's sets.
                let apart = leader.map_or(0, |(_, plan)| (plan.point.len() * panel.stride) | LANES);
                let columns = columns.get(LANES * apart);
                let (mut keys, mut statistics) =
                    (vec![0.0; count], vec![0.0; if wants_statistics { count } else { 0 }]);
                for band in bands {
                    runner.check()?;
                    band.tile.iter().for_each(|tile| panel.sum(tile, columns));
                    for (lane, &member) in band.members.iter().enumerate() {
                        let Member { null, own, .. } = &members[member];
                        let columns = &columns[lane * apart..];
                        if band.sums_are_keys && !wants_statistics {
                            visit(state, outputs, member, &columns[..count], &[]);
                            continue;
                        }
                        match null.plan().filter(|_| band.tile.is_some()) {
                            Some(plan) => {
                                null.finish(plan, columns, panel.stride, &mut keys, &mut statistics)
                            }
                            None => {
                                let arrangements = own.as_deref().unwrap_or(&self.arrangements);
                                null.fill(
                                    arrangements,
                                    &mut Scratch::default(),
                                    first,
                                    &mut keys,
                                    &mut statistics,
                                    runner,
                                )?;
                            }
                        }
                        visit(state, outputs, member, &keys, &statistics);
                    }
                }
                Ok(())
            },
        )
    }
}
