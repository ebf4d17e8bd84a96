//! Replicates of statistics that are functions of sums, under every scheme.

use super::block_sums::BlockSums;
use super::draw_sums::DrawSums;
use super::resampling::{Resampling, Sampler};
use super::unit_scores::{Columns, UnitScores};
use crate::Result;
use crate::run::{Cost, Runner};
use crate::scheme::{Exponentials, Stratum};
use crate::statistic::{LANES, Lanes, Real};
use crate::vector::vectorised;

/// Replicates in working units and, when studentizing, their standard errors.
#[derive(Default)]
pub struct Series {
    pub values: Vec<f64>,
    pub errors: Vec<f64>,
}

impl Series {
    pub fn blank(count: usize, studentized: bool) -> Self {
        Self { values: vec![0.0; count], errors: vec![0.0; if studentized { count } else { 0 }] }
    }
}

/// Evaluates each outcome's `numbers` from the columns that `sum(scratch, first, count, columns,
/// stride, runner)` adds up.
pub fn from_columns<S>(
    shapes: &[&Columns],
    numbers: std::ops::Range<usize>,
    cost: Cost,
    runner: &Runner,
    scratch: impl Fn() -> S + Sync,
    sum: impl Fn(&mut S, u64, usize, &mut [f64], usize, &Runner) -> Result<()> + Sync,
) -> Result<Vec<Series>> {
    let studentized = !shapes[0].pairs.is_empty();
    let mut all: Vec<Series> =
        shapes.iter().map(|_| Series::blank(numbers.len(), studentized)).collect();
    let outputs = all
        .iter_mut()
        .flat_map(|series| [&mut series.values[..], &mut series.errors[..]])
        .collect();
    let scratch = || (scratch(), Vec::new());
    // The sums of many outcomes must stay in the cache until they are evaluated.
    let most = cost.least.max(8192 / (shapes.len() * shapes[0].len()));
    runner.at_most(most).fill_stage(
        outputs,
        numbers.len(),
        cost,
        scratch,
        |(scratch, columns), part, outputs, runner| {
            let stride = part.len().next_multiple_of(LANES);
            columns.clear();
            columns.resize(shapes.len() * shapes[0].len() * stride, 0.0);
            sum(scratch, (numbers.start + part.start) as u64, part.len(), columns, stride, runner)?;
            let parts = columns.chunks(shapes[0].len() * stride).zip(outputs.chunks_mut(2));
            for (shape, (columns, outputs)) in shapes.iter().zip(parts) {
                let [values, errors] = outputs else {
                    unreachable!("each outcome has two outputs")
                };
                shape.evaluate(columns, stride, values, errors);
            }
            Ok(())
        },
    )?;
    Ok(all)
}

pub fn replicates(
    sources: &[UnitScores],
    resampling: &Resampling,
    numbers: std::ops::Range<usize>,
    runner: &Runner,
) -> Result<Vec<Series>> {
    let shapes: Vec<_> = sources.iter().map(|source| &source.columns).collect();
    let (layout, key) = (&resampling.layout, resampling.key);
    let (units, width) = (layout.units as f64, shapes[0].width);
    match &resampling.sampler {
        Sampler::Draws(draws) => {
            let vectors = (sources.len() * shapes[0].per_pool()).div_ceil(LANES) as f64;
            let nanos = vectors * (0.4 * units + 15.0 * layout.strata.len() as f64);
            // Several tiles are scored again for each chunk, which must be long to repay that.
            let cost = Cost { nanos, least: if draws.tiles.len() > 1 { 512 } else { 64 } };
            from_columns(
                &shapes,
                numbers,
                cost,
                runner,
                || DrawSums::new(sources, draws),
                |kernel, first, count, columns, stride, runner| {
                    kernel.run(key, first, count, columns, stride, runner)
                },
            )
        }
        Sampler::Dirichlet => {
            let tables: Vec<_> = sources.iter().map(UnitScores::table).collect();
            let nanos = 10.0 + units * (0.7 + 0.05 * (sources.len() * width) as f64);
            let sum =
                |totals: &mut _, first, count, columns: &mut [f64], stride, runner: &Runner| {
                    for start in (0..count).step_by(LANES) {
                        let out = &mut columns[start..];
                        add_smoothly(
                            resampling,
                            first + start as u64,
                            &tables,
                            totals,
                            out,
                            stride,
                            runner,
                        )?;
                    }
                    Ok(())
                };
            from_columns(
                &shapes,
                numbers,
                Cost { nanos, least: LANES },
                runner,
                Default::default,
                sum,
            )
        }
        Sampler::Blocks(blocks) => {
            let kernel = BlockSums::new(sources, resampling, blocks);
            let sum = |scratch: &mut _, first, count, columns: &mut [f64], stride, _: &Runner| {
                for resample in 0..count {
                    kernel.add(first + resample as u64, scratch, |outcome, column, sum| {
                        columns[(outcome * shapes[0].len() + column) * stride + resample] += sum;
                    });
                }
                Ok(())
            };
            from_columns(&shapes, numbers, kernel.cost(), runner, Default::default, sum)
        }
    }
}

/// Adds to `columns` the sums of eight resamples under Dirichlet weights, which are never stored.
fn add_smoothly(
    Resampling { layout, key, .. }: &Resampling,
    first: u64,
    tables: &[Vec<Vec<f64>>],
    (weights, sums): &mut (Vec<Lanes>, Vec<Lanes>),
    columns: &mut [f64],
    stride: usize,
    runner: &Runner,
) -> Result<()> {
    const STRIP: usize = 128;
    let (width, pools, zero) = (tables[0].len(), layout.pools(), Lanes::of(0.0));
    weights.resize(STRIP, zero);
    if layout.units > 10_000 {
        runner.check()?;
    }
    vectorised!(|| {
        let mut variates = Exponentials::new(key, first);
        for Stratum { units, pool } in &layout.strata {
            let mut total = zero;
            sums.clear();
            sums.resize(tables.len() * width, zero);
            for start in units.clone().step_by(STRIP) {
                let weights = &mut weights[..STRIP.min(units.end - start)];
                total = total + variates.fill(weights);
                for (sum, scores) in sums.iter_mut().zip(tables.iter().flatten()) {
                    let terms = weights.iter().zip(&scores[start..]);
                    *sum =
                        terms.fold(*sum, |sum, (&weight, &score)| sum + weight * Lanes::of(score));
                }
            }
            let factor = Lanes::of(units.len() as f64) / total;
            for (outcome, sums) in sums.chunks(width).enumerate() {
                for (column, &sum) in ((outcome * pools + pool) * width..).zip(sums) {
                    let out = &mut columns[column * stride..][..LANES];
                    (Lanes::load(out) + sum * factor).store(out);
                }
            }
        }
    });
    Ok(())
}
