//! Spreading one run over processes.
//!
//! Each process makes the same call with its own [`Shard::Part`], which computes one share of every
//! costly stage and logs it. The same call with [`Shard::Merge`] then reads the logs in place of
//! computing, and gives the bits of a local run.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use crate::error::ensure;
use crate::{Error, Result};

/// One process's place in a run that is spread out.
#[derive(Debug)]
pub enum Shard {
    /// Computes share `index` of `count`. The call's own result is void.
    Part {
        /// From 0.
        index: usize,
        /// The number of parts.
        count: usize,
        /// What the merge needs.
        log: Mutex<Vec<f64>>,
    },
    /// Reads each part's log, in order. With none, the call ends in [`Error::NeedsParts`] unless it
    /// has no costly stage.
    Merge(Mutex<Vec<VecDeque<f64>>>),
}

fn share(items: usize, index: usize, count: usize) -> Range<usize> {
    let at =
        |index: usize| (items as u128 * index.min(count) as u128 / count.max(1) as u128) as usize;
    at(index)..at(index + 1)
}

fn slots<'a>(
    outputs: &'a mut [&mut [f64]],
    items: usize,
    part: &Range<usize>,
) -> Vec<&'a mut [f64]> {
    let of_output = |output: &'a mut &mut [f64]| {
        let width = output.len() / items.max(1);
        &mut output[part.start * width..part.end * width]
    };
    outputs.iter_mut().map(of_output).collect()
}

/// Runs a stage: `work(items, their slots of the outputs)` fills the slots, and returns whole
/// numbers that add up over the parts.
pub(crate) fn stage(
    shard: Option<&Shard>,
    items: usize,
    mut outputs: Vec<&mut [f64]>,
    work: impl FnOnce(Range<usize>, Vec<&mut [f64]>) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    match shard.filter(|_| items > 0) {
        None => work(0..items, outputs),
        Some(Shard::Part { index, count, log }) => {
            let part = share(items, *index, *count);
            let sums = work(part.clone(), slots(&mut outputs, items, &part))?;
            let mut log = log.lock().unwrap();
            log.push(sums.len() as f64);
            log.extend(&sums);
            slots(&mut outputs, items, &part).into_iter().for_each(|slots| log.extend(&*slots));
            Ok(sums)
        }
        Some(Shard::Merge(logs)) => {
            let (mut logs, mut sums) = (logs.lock().unwrap(), Vec::new());
            let count = logs.len();
            if count == 0 {
                return Err(Error::NeedsParts);
            }
            for (index, log) in logs.iter_mut().enumerate() {
                let mut slots = slots(&mut outputs, items, &share(items, index, count));
                let length = log.pop_front().map_or(usize::MAX, |length| length as usize);
                let needed =
                    slots.iter().fold(length, |needed, slots| needed.saturating_add(slots.len()));
                ensure!(needed <= log.len(), "part {index} of the run is incomplete");
                sums.resize(length, 0.0);
                let mut values = log.drain(..needed);
                sums.iter_mut().zip(values.by_ref()).for_each(|(sum, value)| *sum += value);
                slots
                    .iter_mut()
                    .flat_map(|slots| slots.iter_mut())
                    .zip(values)
                    .for_each(|(slot, value)| *slot = value);
            }
            Ok(sums)
        }
    }
}
