//! What a few trial calls reveal of a callback, whose formula cannot be read.

use crate::Result;
use crate::data::design::Design;
use crate::error::ensure;
use crate::kernel::callback::{CallbackKernel, Evaluate};
use crate::run::executor::Stage;
use crate::run::threads::Runner;
use crate::scheme::arrangements::Exchange;
use crate::scheme::resampler::{Moving, Resampler};
use crate::scheme::resampling::Scheme;

/// For each value of `statistic`, how far the first `count` resamples move it at most.
fn moves(
    statistic: &dyn Evaluate,
    resampler: Resampler,
    count: u64,
    runner: &Runner,
) -> Result<Vec<f64>> {
    let kernel = CallbackKernel { statistic, resampler: resampler.into(), errors: None };
    let series = kernel.job(Stage::of(0..count)).run(&runner.here().worth(0.0))?;
    let farthest = |values: &[f64], observed: f64| {
        values.iter().map(|value| (value - observed).abs()).fold(0.0, f64::max)
    };
    Ok(series
        .iter()
        .zip(statistic.observed())
        .map(|(series, &observed)| farthest(&series.values, observed))
        .collect())
}

/// Whether any of the `moves` of `statistic` is more than rounding.
fn is_moved(statistic: &dyn Evaluate, moves: &[f64]) -> bool {
    moves
        .iter()
        .zip(statistic.observed())
        .any(|(&gap, observed)| gap > 1e-9 * observed.abs() + 1e-14)
}

/// Whether the statistic changes when whole rows change places, as a trend over the rows does.
/// Holding one sample still would then miss arrangements.
pub fn reads_positions(
    statistic: &dyn Evaluate,
    together: Resampler,
    runner: &Runner,
) -> Result<bool> {
    Ok(is_moved(statistic, &moves(statistic, together, 4, runner)?))
}

/// Fails if the samples are taken as independent, yet the statistic reads them row by row, as a
/// correlation does: it moves when one sample is re-ordered, and not when all are re-ordered alike.
pub fn check_unpaired(
    statistic: &dyn Evaluate,
    design: &Design,
    way_out: &str,
    runner: &Runner,
) -> Result<()> {
    let (sizes, rows) = (design.sizes, design.sizes[0]);
    if design.paired || sizes.len() < 2 || rows < 4 || sizes.iter().any(|&size| size != rows) {
        return Ok(());
    }
    let pairs = Design { paired: true, ..Design::samples(sizes) };
    let reordered = |moving, count| {
        moves(
            statistic,
            Resampler::moving(moving, &pairs, Exchange::Pairings, 0, None)?,
            count,
            runner,
        )
    };
    let apart = reordered(Moving::AllButLast, 2)?;
    if !is_moved(statistic, &apart) {
        return Ok(());
    }
    // Resampling shows how large a move is that matters.
    let drawn = moves(statistic, Resampler::bootstrap(&pairs, Scheme::Iid, 0)?, 4, runner)?;
    let together = reordered(Moving::Together, 16)?;
    ensure!(
        !(0..apart.len()).any(|at| apart[at] > 1e-3 * drawn[at]
            && apart[at] > 1e4 * together[at]
            && drawn[at] > 1e4 * together[at]),
        "the statistic reads the samples row by row, but they are taken as independent, which breaks \
         up their rows; pass {way_out}"
    );
    Ok(())
}
