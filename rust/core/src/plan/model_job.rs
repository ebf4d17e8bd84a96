//! The test of a model, as a job for the driver. Each outcome is one row of the table for one response.

use std::ops::Range;

use crate::Result;
use crate::inference::adjust::{Adjust, ascending};
use crate::inference::tail_counts::TailCounts;
use crate::inference::tally::{Counting, Observed, Tally};
use crate::model::hypothesis::Permuted;
use crate::model::permuted_residuals::Cases;
use crate::model::wald::Response;
use crate::plan::model_table::ModelTable;
use crate::plan::model_test::Row;
use crate::plan::thresholds::BLOCK_VALUES;
use crate::run::driver::{Job, Schedule, Split};
use crate::run::kernel::Kernels;
use crate::run::threads::Runner;
use crate::scheme::arrangements::Arrangements;

/// Rows of the table that are tested under the same arrangements.
struct Pass {
    rows: Vec<usize>,
    /// The responses, in the order in which they must be met.
    responses: Vec<usize>,
    arrangements: Arrangements,
    /// The stratum's unit for each unit of the arrangements.
    units: Vec<u32>,
    counting: Counting,
}

pub struct ModelJob<'a> {
    table: &'a ModelTable<'a>,
    /// For each row, the empty counts of each response that has a test.
    counts: Vec<Vec<Option<TailCounts>>>,
    passes: Vec<Pass>,
    /// A pass, and some of its responses.
    blocks: Vec<(usize, Range<usize>)>,
}

impl<'a> ModelJob<'a> {
    /// Also gives the rows with all that needs no resampling.
    pub fn new(table: &'a ModelTable, runner: &Runner) -> Result<(Self, Vec<Row>)> {
        let (test, model) = (&table.options.test, table.model);
        let (rows, counts) = table.observe(runner)?;
        let mut job = Self { table, counts, passes: Vec::new(), blocks: Vec::new() };
        let (size, outcomes) =
            ((BLOCK_VALUES / model.rows()).max(1), rows.len() * model.responses());
        for (number, (rows, responses)) in job.grouped_rows(runner).into_iter().enumerate() {
            let (arrangements, units) = table.arrangements(rows[0])?;
            let mut counting = test.counting(
                test.total(&arrangements),
                !arrangements.is_sampled(),
                Some(outcomes),
            )?;
            // The observed statistic is not among ter Braak's, so it joins even a full list of them.
            counting.includes_observed &= table.options.permuted != Permuted::TerBraak;
            let size = if test.stop.is_some() {
                size.min(responses.len().div_ceil(runner.parts)).max(1)
            } else {
                size
            };
            let starts = (0..responses.len()).step_by(size);
            job.blocks
                .extend(starts.map(|start| (number, start..responses.len().min(start + size))));
            job.passes.push(Pass { rows, responses, arrangements, units, counting });
        }
        let keeps = test.stop.is_none() && job.passes.iter().all(|pass| pass.counting.keeps);
        job.passes.iter_mut().for_each(|pass| pass.counting.keeps = keeps);
        Ok((job, rows))
    }

    /// The rows of each pass, and its order of responses. Step-down meets the members of a family
    /// from the least significant up, so there each row has its own pass. So it has where workers
    /// share out tests that stop early.
    fn grouped_rows(&self, runner: &Runner) -> Vec<(Vec<usize>, Vec<usize>)> {
        let (entries, test) = (&self.table.entries, &self.table.options.test);
        let cut = |counts: &Option<TailCounts>| {
            Some(counts.as_ref()?.max_t.map_or(0.0, |scale| scale.cut))
        };
        let mut rows: Vec<usize> =
            (0..entries.len()).filter(|&row| entries[row].is_testable).collect();
        if test.adjust == Some(Adjust::StepDown) || (test.stop.is_some() && runner.parts > 1) {
            if self.table.pools_rows() {
                rows = ascending(self.counts.iter().map(|counts| cut(&counts[0])));
            }
            return rows
                .into_iter()
                .map(|row| (vec![row], ascending(self.counts[row].iter().map(cut))))
                .collect();
        }
        let kind = |&row: &usize| (entries[row].row.stratum, entries[row].row.flips);
        rows.sort_by_key(kind);
        let responses = 0..self.table.model.responses();
        rows.chunk_by(|a, b| kind(a) == kind(b))
            .map(|rows| (rows.to_vec(), responses.clone().collect()))
            .collect()
    }
}

impl<'a> Job for &'a ModelJob<'a> {
    type Block = Cases<'a>;
    type Accumulator = Tally;
    type Output = Tally;

    fn schedule(&self, _: &Runner) -> Schedule {
        let split =
            if self.table.options.test.stop.is_some() { Split::Blocks } else { Split::Resamples };
        Schedule::in_order(self.blocks.len(), split)
    }

    fn prepare(&self, block: usize, _: &Runner) -> Result<(Cases<'a>, Tally)> {
        let (ModelJob { table, counts, passes, blocks }, model) = (*self, self.table.model);
        let Pass { rows, responses, arrangements, units, counting } = &passes[blocks[block].0];
        let (wald, numbers) = (table.statistic(rows), &responses[blocks[block].1.clone()]);
        let responses = numbers
            .iter()
            .map(|&number| Ok(Response::new(wald.space, &model.response(number)?)))
            .collect::<Result<Vec<_>>>()?;
        let every = (0..numbers.len())
            .flat_map(|place| (0..rows.len()).map(move |hypothesis| (hypothesis, place)));
        let defined = every.filter_map(|(hypothesis, place)| {
            let (case, row) = (wald.case(hypothesis, place, &responses[place])?, rows[hypothesis]);
            let statistic = case.observed.value * wald.unit(&responses[place]);
            let observed = Observed {
                outcome: row * model.responses() + numbers[place],
                statistic,
                pivot: statistic,
                arrangements: arrangements.count(),
            };
            Some((case, counts[row][numbers[place]]?, observed))
        });
        let (cases, counts, observed): (Vec<_>, Vec<_>, Vec<_>) = defined.collect();
        let total = if cases.is_empty() { 0 } else { table.options.test.total(arrangements) };
        let units = Some(&units[..]).filter(|units| !units.is_sorted());
        Ok((
            Cases { wald, responses, cases, arrangements, units },
            Tally::new(*counting, 0..total, counts, observed),
        ))
    }

    fn kernels<'b>(
        &'b self,
        block: &'b Cases,
        _: &Tally,
        active: Option<&[usize]>,
        _: &Runner,
    ) -> Result<Kernels<'b, Tally>> {
        Ok(vec![block.kernel(active.unwrap_or(&Vec::from_iter(0..block.cases.len())))])
    }

    fn conclude(
        &self,
        Cases { wald, responses, cases, .. }: Cases,
        mut tally: Tally,
        _: &Runner,
    ) -> Result<Tally> {
        for (case, null) in cases.iter().zip(&mut tally.nulls) {
            let unit = wald.unit(&responses[case.response]);
            null.values.iter_mut().for_each(|value| *value *= unit);
        }
        Ok(tally)
    }
}
