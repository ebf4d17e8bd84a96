//! Replicates that are drawn from a law, step by step for many resamples at once.

use std::ops::Range;

use crate::Result;
use crate::random::Key;
use crate::run::{Cost, Runner};
use crate::scheme::Cursor;

/// The replicates that `draw(scratch, cursors, out)` makes from the resamples' fresh streams.
pub fn from_cursors<S: Default>(
    key: Key,
    numbers: Range<usize>,
    cost: Cost,
    runner: &Runner,
    draw: impl Fn(&mut S, &mut [Cursor], &mut [f64]) + Sync,
) -> Result<Vec<f64>> {
    let mut values = vec![0.0; numbers.len()];
    runner.fill_stage(
        vec![&mut values],
        numbers.len(),
        cost,
        <(Vec<Cursor>, S)>::default,
        |(cursors, scratch), part, outputs, _| {
            let first = numbers.start + part.start;
            Cursor::open(key, part.len(), |place| (first + place) as u64, cursors);
            draw(scratch, cursors, outputs[0]);
            Ok(())
        },
    )?;
    Ok(values)
}
