//! The block bootstrap of a statistic of sums, by prefix sums or by a difference array.
//!
//! With the running totals of each score at hand, a block's sum is the total at its end less that at
//! its start. A resample of n units in blocks of length L then costs n / L lookups for each score.
//!
//! The other way marks +1 where a block starts and -1 where it ends. The running sum of the marks is
//! how often each unit was drawn, and one pass weights the scores by it. That costs n, but reads
//! memory in order and subtracts no scores. It is chosen for short blocks of a long series, and where
//! a wild value would leave its rounding in every later total. Both ways draw the same blocks.

use crate::Result;
use crate::kernel::summed::{SumTile, Summed};
use crate::numeric::vector::{dot, vectorised};
use crate::random::Stream;
use crate::run::kernel::{Algorithm, Kernel};
use crate::run::replicates::Replicates;
use crate::run::threads::Cost;
use crate::scheme::blocks::Blocks;
use crate::scheme::layout::Stratum;
use crate::scheme::resampling::Resampling;

/// In so many units, blocks this short would miss the cache more often than one pass over all.
const COUNTED_FROM: usize = 1 << 18;
const SHORT: f64 = 32.0;
const STRIP: usize = 1024;

struct BlockSums<'a> {
    resampling: &'a Resampling,
    blocks: &'a Blocks,
    /// Whether each unit's score is weighted by its count. Otherwise a block is the difference of
    /// two running totals.
    counts: bool,
    /// Each outcome's columns of scores, or of their totals from 0.
    tables: Vec<Vec<Vec<f64>>>,
}

#[derive(Default)]
struct Drawn {
    runs: Vec<(u32, u32)>,
    marks: Vec<i8>,
}

pub fn block_sums<'a>(
    summed: Summed<'a>,
    resampling: &'a Resampling,
    blocks: &'a Blocks,
) -> Result<Box<dyn Kernel<Replicates> + 'a>> {
    let counts = (resampling.layout.units >= COUNTED_FROM && blocks.length <= SHORT)
        || summed.sources.iter().any(|source| !source.takes_totals);
    let mut tables =
        summed.sources.iter().map(|source| source.table()).collect::<Result<Vec<_>>>()?;
    for column in tables.iter_mut().flatten().filter(|_| !counts) {
        let mut total = 0.0;
        column.iter_mut().for_each(|score| (*score, total) = (total, total + *score));
    }
    let (sums, width) =
        (BlockSums { resampling, blocks, counts, tables }, summed.sources[0].columns.len());
    let runs = resampling.layout.units as f64 / blocks.length;
    let name = (Algorithm::BlockSums, Cost::each(20.0 + runs * (3.0 + sums.columns() as f64)));
    Ok(summed.kernel(name, move |drawn, SumTile { first, count, columns, stride }, _| {
        for resample in 0..count {
            sums.add(first + resample as u64, drawn, |outcome, column, sum| {
                columns[(outcome * width + column) * stride + resample] += sum;
            });
        }
        Ok(())
    }))
}

impl BlockSums<'_> {
    fn columns(&self) -> usize {
        self.tables.len() * self.tables[0].len()
    }

    /// Hands `add` an outcome, one of its columns and a part of that sum in resample `number`.
    #[inline(always)]
    fn add(&self, number: u64, scratch: &mut Drawn, mut add: impl FnMut(usize, usize, f64)) {
        let (layout, mut stream) = (&self.resampling.layout, self.resampling.key.stream(number));
        let mut add_all = |pool: usize, sum: &dyn Fn(bool, &[f64]) -> f64| {
            for (outcome, table) in self.tables.iter().enumerate() {
                for (column, scores) in table.iter().enumerate() {
                    add(
                        outcome,
                        pool * table.len() + column,
                        sum((outcome, column) == (0, 0), scores),
                    );
                }
            }
        };
        let Drawn { runs, marks } = scratch;
        if !self.counts {
            for (index, stratum) in layout.strata.iter().enumerate() {
                let first = self.draw(index, &mut stream, runs);
                add_all(stratum.pool, &|is_first, totals| match is_first {
                    true => first,
                    false => runs
                        .iter()
                        .map(|&(from, to)| totals[to as usize] - totals[from as usize])
                        .sum(),
                });
            }
            return;
        }
        marks.clear();
        marks.resize(layout.units + 1, 0);
        self.blocks.mark(layout, stream, marks);
        let (mut count, mut weights) = (0, [0.0; STRIP]);
        for Stratum { units, pool } in &layout.strata {
            for start in units.clone().step_by(STRIP) {
                let weights = &mut weights[..STRIP.min(units.end - start)];
                for (weight, &mark) in weights.iter_mut().zip(&marks[start..]) {
                    count += i32::from(mark);
                    *weight = count.into();
                }
                add_all(*pool, &|_, scores| {
                    vectorised!(|| dot(weights, &scores[start..][..weights.len()]))
                });
            }
        }
    }

    /// Draws one stratum's runs, and sums the first column meanwhile. Others find them in `runs`.
    #[inline(never)]
    fn draw(&self, stratum: usize, stream: &mut Stream, runs: &mut Vec<(u32, u32)>) -> f64 {
        let (totals, has_others, mut sum) = (&self.tables[0][0][..], self.columns() > 1, 0.0);
        runs.clear();
        self.blocks.each_run(&self.resampling.layout, stratum, stream, |run| {
            sum += totals[run.end] - totals[run.start];
            if has_others {
                runs.push((run.start as u32, run.end as u32));
            }
        });
        sum
    }
}
