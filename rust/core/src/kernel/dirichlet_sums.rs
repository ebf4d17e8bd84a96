//! The Bayesian bootstrap (Rubin 1981) of any statistic of sums.
//!
//! Dirichlet weights are exponential variates over their total. So the variates are multiplied into
//! the sums as they are made, and the sums are divided once at the end. That costs n variates,
//! which all outcomes share, and n products for each score. A vector holds eight resamples, and
//! only a strip of 128 variates is ever stored.

use crate::Result;
use crate::kernel::summed::{SumTile, Summed};
use crate::numeric::real::{LANES, Lanes, Real};
use crate::numeric::vector::vectorised;
use crate::run::kernel::{Algorithm, Kernel};
use crate::run::replicates::Replicates;
use crate::run::threads::{Cost, Runner};
use crate::scheme::dirichlet::Exponentials;
use crate::scheme::layout::Stratum;
use crate::scheme::resampling::Resampling;

pub fn dirichlet_sums<'a>(
    summed: Summed<'a>,
    resampling: &'a Resampling,
) -> Result<Box<dyn Kernel<Replicates> + 'a>> {
    let tables = summed.sources.iter().map(|source| source.table()).collect::<Result<Vec<_>>>()?;
    let nanos = 10.0
        + resampling.layout.units as f64 * (0.7 + 0.05 * (tables.len() * tables[0].len()) as f64);
    let name = (Algorithm::DirichletSums, Cost::each(nanos).at_least(LANES));
    Ok(summed.kernel(name, move |totals, SumTile { first, count, columns, stride }, runner| {
        for start in (0..count).step_by(LANES) {
            add_smoothly(
                resampling,
                first + start as u64,
                &tables,
                totals,
                &mut columns[start..],
                stride,
                runner,
            )?;
        }
        Ok(())
    }))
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
