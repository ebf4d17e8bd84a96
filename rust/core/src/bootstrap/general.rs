//! Replicates of any built-in, from the weight that a resample gives each row.

use std::ops::Range;

use super::resampling::{Resampling, Sampler};
use super::summed::Series;
use crate::Result;
use crate::inference::spread;
use crate::run::{Pace, Runner};
use crate::statistic::{Evaluator, Outcome};

/// The resamples inside each resample that estimate its standard error.
pub const NESTED_RESAMPLES: usize = 50;

pub fn replicates(
    outcome: &Outcome,
    evaluator: &Evaluator,
    resampling: &Resampling,
    numbers: Range<usize>,
    studentized: bool,
    runner: &Runner,
) -> Result<Series> {
    let Resampling { layout, key, .. } = resampling;
    let nanos = Evaluator::nanos(outcome) * if studentized { NESTED_RESAMPLES as f64 } else { 1.0 };
    let scratch = || (evaluator.resample(outcome), vec![0.0; layout.units]);
    let mut series = Series::blank(numbers.len(), studentized);
    let outputs = vec![&mut series.values[..], &mut series.errors[..]];
    runner.fill_stage(
        outputs,
        numbers.len(),
        Pace::each(nanos),
        scratch,
        |(resample, weights), part, outputs, runner| {
            let mut evaluate = |weights: &[f64]| {
                layout.spread(weights, &mut resample.weights);
                evaluator.evaluate(outcome, resample).value
            };
            for (place, number) in part.map(|item| (numbers.start + item) as u64).enumerate() {
                resampling.weights(number, weights);
                outputs[0][place] = evaluate(weights);
                let (Sampler::Draws(draws), true) = (&resampling.sampler, studentized) else {
                    continue;
                };
                let (mut outer, mut inner) = (Vec::new(), Vec::new());
                draws.each(key.stream(number), |unit| outer.push(unit));
                for nested in 0..NESTED_RESAMPLES as u64 {
                    runner.check()?;
                    weights.fill(0.0);
                    draws.each(key.nested(number).stream(nested), |place| {
                        weights[outer[place]] += 1.0
                    });
                    inner.push(evaluate(weights));
                }
                outputs[1][place] = spread(inner);
            }
            Ok(())
        },
    )?;
    Ok(series)
}
