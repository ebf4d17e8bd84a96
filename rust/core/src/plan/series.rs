//! What a block bootstrap reads off its series: the length of a block, and the dependence left over.
//!
//! The series that matters is each row's influence on the statistic. Returns have no dependence to
//! speak of, but their squares do, and those decide the error of a variance. Where influence is
//! unknown or too dear, the data's own columns stand in.

use std::sync::Arc;

use crate::data::dataset::Dataset;
use crate::data::design::Design;
use crate::error::ensure;
use crate::inference::design_variance::DesignVariance;
use crate::kernel::leave_one_out::is_linear;
use crate::memory::check_room;
use crate::plan::jackknife::{is_cheap, leave_one_out};
use crate::run::threads::Runner;
use crate::scheme::block_length::block_length;
use crate::scheme::layout::Layout;
use crate::scheme::resampling::{Resampling, Scheme};
use crate::statistic::handle::Statistic;
use crate::statistic::outcome::Outcome;
use crate::{Error, Result};

/// The most outcomes, evenly spaced, that are looked at.
const MOST_OUTCOMES: usize = 256;

/// Visits each series of the data's columns: each sample within each stratum, paired or not.
/// Returns the length of the shortest.
fn each_series(
    dataset: &Dataset,
    columns: usize,
    mut visit: impl FnMut(Vec<f64>),
) -> Result<usize> {
    let design = dataset.design();
    let strata = design.strata.map(|labels| labels.repeat(design.rows() / labels.len()));
    let layout = Layout::within_samples(&Design {
        strata: strata.as_deref(),
        ..Design::samples(design.sizes)
    })?;
    for column in dataset.some_columns(MOST_OUTCOMES).take(columns) {
        let column = column?;
        for stratum in &layout.strata {
            let values = stratum.units.clone().map(|unit| column[layout.first_row(unit)]);
            visit(values.filter(|value| value.is_finite()).collect());
        }
    }
    Ok(layout.strata.iter().map(|stratum| stratum.units.len()).min().unwrap_or(1))
}

/// The statistic of one outcome without each row, series by series; nothing if that says nothing.
fn influence(
    dataset: &Dataset,
    number: usize,
    statistic: Statistic,
    runner: &Runner,
) -> Result<Vec<Vec<f64>>> {
    let extract = dataset.extract(number)?;
    let outcome = Arc::new(Outcome::of(&extract, statistic, 0.0)?);
    let layout = Arc::new(Layout::within_samples(&extract.rows().design)?);
    if !is_linear(&outcome, &layout) && !is_cheap(&layout) {
        return Ok(Vec::new());
    }
    let (_, values) = leave_one_out(&outcome, &layout, runner)?;
    let all = layout.strata.iter().map(|stratum| values[stratum.units.clone()].to_vec());
    let is_telling = |series: &Vec<f64>| {
        series.iter().all(|value| value.is_finite())
            && series.iter().any(|&value| value != series[0])
    };
    Ok(all.filter(is_telling).collect())
}

/// `scheme` with a block length, if it lacks one: the longest that any series calls for.
pub fn with_block_length(
    scheme: Scheme,
    dataset: &Dataset,
    statistic: Option<Statistic>,
    runner: &Runner,
) -> Result<Scheme> {
    let Scheme::Blocks { kind, length: None } = scheme else { return Ok(scheme) };
    dataset.design().check()?;
    check_room(8, dataset.design().rows())?;
    let (mut lengths, count) = (Vec::new(), dataset.outcomes());
    for number in (0..count).step_by(1 + count / MOST_OUTCOMES) {
        let Some(statistic) = statistic else { break };
        match influence(dataset, number, statistic, &runner.here().worth(0.0)) {
            // The outcome says what is wrong with it when its turn comes.
            Err(Error::Invalid(_) | Error::Undefined(_)) => {}
            all => lengths.extend(all?.iter().map(|series| block_length(series, kind))),
        }
    }
    let columns = if lengths.is_empty() { usize::MAX } else { 0 };
    let shortest =
        each_series(dataset, columns, |series| lengths.push(block_length(&series, kind)))?;
    let longest = lengths.into_iter().reduce(f64::max);
    ensure!(
        longest.is_some(),
        "the block length can be chosen only for numbers; give Blocks a length"
    );
    Ok(Scheme::Blocks { kind, length: longest.map(|longest| longest.min(shortest as f64)) })
}

/// That of the mean of the column whose dependence the blocks miss most.
pub fn variance_of_columns(
    dataset: &Dataset,
    resampling: &Resampling,
) -> Result<Option<DesignVariance>> {
    let (layout, mut all) = (&resampling.layout, Vec::new());
    check_room(8, layout.rows())?;
    for column in dataset.some_columns(MOST_OUTCOMES) {
        let column = column?;
        // A unit's rows are those of paired samples.
        for sample in 0..layout.rows() / layout.units {
            let at = |unit| column[layout.row_at(layout.positions(unit).start + sample)];
            all.extend(DesignVariance::new(
                resampling,
                0.0,
                &Vec::from_iter((0..layout.units).map(at)),
            ));
        }
    }
    all.retain(|variance| variance.variance_factor.is_finite());
    Ok(all.into_iter().max_by(|a, b| a.variance_factor.total_cmp(&b.variance_factor)))
}
