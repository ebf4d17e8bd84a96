//! Leave-one-out values, in linear time for sums and for summaries of sorted values.

use super::unit_scores::UnitScores;
use crate::data::Rows;
use crate::error::ensure;
use crate::inference::{Influence, Jackknifed};
use crate::run::Runner;
use crate::scheme::Layout;
use crate::statistic::{Approx, Evaluator, Kind, Outcome, Real, Sorted, Statistic};
use crate::{Control, Result};

/// The most units times rows for a jackknife that evaluates the statistic once for each unit.
const MAX_WORK: f64 = 1e11;
const BATCH: usize = 256;

/// The jackknife of `statistic`, leaving out each row, pair or cluster in turn.
pub fn jackknife(rows: &Rows, statistic: Statistic, control: &Control) -> Result<Jackknifed> {
    let outcome = Outcome::new(rows, statistic, 0.0)?;
    let resampling = super::resampling::Resampling::new(&rows.design, super::Scheme::Bayesian, 0)?;
    resampling.check_size()?;
    let (layout, estimate) = (&resampling.layout, outcome.observed()?.value);
    let mut values = vec![0.0; layout.units];
    control
        .start(|runner| leave_out(&outcome, layout, runner, |unit, value| values[unit] = value))?;
    outcome.restore(&mut values);
    Ok(summarise(layout, outcome.restored(estimate), &values))
}

/// From the leave-one-out `values` of the units of `layout`, in its order.
pub fn summarise(layout: &Layout, estimate: f64, values: &[f64]) -> Jackknifed {
    let mut influence = Influence::new(layout.strata.len(), crate::decimal::largest_finite(values));
    for (number, stratum) in layout.strata.iter().enumerate() {
        values[stratum.units.clone()].iter().for_each(|&value| influence.add(number, value, 1.0));
    }
    let mut units: Vec<usize> = (0..layout.units).collect();
    units.sort_by_key(|&unit| layout.first_row(unit));
    Jackknifed {
        values: units.into_iter().map(|unit| values[unit]).collect(),
        ..influence.finish(estimate)
    }
}

pub fn acceleration(outcome: &Outcome, layout: &Layout, runner: &Runner) -> Result<f64> {
    let (mut influence, mut stratum) = (Influence::new(layout.strata.len(), 1.0), 0);
    leave_out(outcome, layout, runner, |unit, value| {
        stratum += usize::from(unit == layout.strata[stratum].units.end);
        influence.add(stratum, value, 1.0);
    })?;
    Ok(influence.finish(0.0).acceleration)
}

/// For a jackknife that evaluates the statistic once for each unit.
pub fn check_work(units: usize, rows: usize) -> Result<()> {
    ensure!(
        units as f64 * rows as f64 <= MAX_WORK,
        "the jackknife of this statistic takes units times rows, here over the limit of \
         {MAX_WORK:e}; use an interval without one, such as method='bc'"
    );
    Ok(())
}

pub fn is_linear(outcome: &Outcome, layout: &Layout) -> bool {
    outcome.is_summed() || (outcome.statistic.reads_order() && !layout.is_clustered())
}

/// Visits the statistic without each unit, in order.
fn leave_out(
    outcome: &Outcome,
    layout: &Layout,
    runner: &Runner,
    mut visit: impl FnMut(usize, f64),
) -> Result<()> {
    if outcome.is_summed() {
        return from_totals(&UnitScores::new(outcome, layout, true, false), runner, visit);
    }
    if is_linear(outcome, layout) {
        return from_sorted(outcome, layout, runner, visit);
    }
    check_work(layout.units, outcome.rows())?;
    let evaluator = Evaluator::new(outcome)?;
    runner.expect(layout.units as u64);
    let values = runner.map(
        layout.units,
        Evaluator::nanos(outcome),
        || evaluator.resample(outcome),
        |resample, unit, _| {
            layout.rows_of(unit).for_each(|row| resample.weights[row] = 0.0);
            let value = evaluator.evaluate(outcome, resample).value;
            layout.rows_of(unit).for_each(|row| resample.weights[row] = 1.0);
            Ok(value)
        },
    )?;
    values.into_iter().enumerate().for_each(|(unit, value)| visit(unit, value));
    Ok(())
}

fn from_totals(
    source: &UnitScores,
    runner: &Runner,
    mut visit: impl FnMut(usize, f64),
) -> Result<()> {
    let shape = &source.columns;
    let (mut columns, mut values) = (vec![0.0; shape.len() * BATCH], [0.0; BATCH]);
    for (pool, units) in source.layout.pool_units().enumerate() {
        let start = pool * shape.width;
        let (sizes, totals) = (source.sizes(pool), &shape.observed[start..][..shape.width]);
        columns
            .chunks_mut(BATCH)
            .zip(&shape.observed)
            .for_each(|(column, &total)| column.fill(total));
        for first in units.clone().step_by(BATCH) {
            runner.check()?;
            let batch = first..units.end.min(first + BATCH);
            source.each(batch.clone(), |unit, scores| {
                for (column, score) in scores.iter().enumerate() {
                    let rest = &mut columns[(start + column) * BATCH + unit - first];
                    *rest = totals[column] - score;
                    // Taking away nearly all of a total would leave only its rounding.
                    if score.abs() > 0.999 * sizes[column] {
                        *rest = 0.0;
                        source.each(units.clone(), |other, scores| {
                            *rest += if other == unit { 0.0 } else { scores[column] }
                        });
                    }
                }
            });
            shape.formula.evaluate(&columns, BATCH, &mut values[..batch.len()]);
            batch.zip(values).for_each(|(unit, value)| visit(unit, value));
        }
    }
    Ok(())
}

fn from_sorted(
    outcome: &Outcome,
    layout: &Layout,
    runner: &Runner,
    mut visit: impl FnMut(usize, f64),
) -> Result<()> {
    let sorted = Sorted::new(outcome).expect("the statistic reads the order");
    let samples = 0..sorted.samples.len();
    let whole: Vec<_> = samples.clone().map(|sample| sorted.of_sample(sample)).collect();
    let without = |sample: usize, skipped: usize| {
        let values = &sorted.samples[sample];
        sorted.summary(values.len() - 1, |rank| values[rank + usize::from(rank >= skipped)])
    };
    let without_last: Vec<_> = samples.map(|sample| without(sample, usize::MAX)).collect();
    for unit in 0..layout.units {
        if unit % BATCH == 0 {
            runner.check()?;
        }
        let row = layout.first_row(unit);
        let (own, value) = (outcome.group_of(row), outcome.x.at(row));
        let values = &sorted.samples[own];
        let reduced = match sorted.windows(values.len() - 1)[0] {
            // A wide window gains the value just above it, and loses the one nearest to this row's.
            Some((_, from, to)) if outcome.statistic.kind == Kind::TrimmedMean => {
                let (lowest, gained) = (values[from as usize], values[to as usize]);
                without_last[own] + Approx::of((gained - value.clamp(lowest, gained)) / (to - from))
            }
            _ => without(own, values.partition_point(|&other| other < value)),
        };
        visit(
            unit,
            outcome
                .statistic
                .contrast
                .of(|sample| if sample == own { reduced } else { whole[sample] })
                .value,
        );
    }
    Ok(())
}
