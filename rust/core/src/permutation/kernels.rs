//! The hot loops of a test on one outcome.

use fearless_simd::{Simd, dispatch, f64x8, mask64x8, prelude::*};

use super::plan::{Kernel, Plan};
use crate::Result;
use crate::run::Runner;
use crate::scheme::{Arrangements, Cursor, Placement};
use crate::statistic::{LANES, Lanes, Outcome};
use crate::vector::{Aligned, level, sum, sum_of};

/// One thread's scratch for one outcome.
#[derive(Default)]
pub struct Scratch {
    pub placement: Placement,
    scores: Aligned,
    loaded: Option<usize>,
    cursors: Vec<Cursor>,
    centred: Vec<Vec<f64>>,
    moved: Vec<f64>,
}

/// The sum of the scores whose bits are set. `scores` is padded with zeros to whole words.
#[inline(always)]
fn masked_sum<S: Simd>(simd: S, scores: &[f64], mask: &[u64]) -> f64 {
    let mut sums = [f64x8::splat(simd, 0.0); 4];
    for (scores, word) in scores.as_chunks::<64>().0.iter().zip(mask) {
        for (turn, byte) in word.to_le_bytes().into_iter().enumerate() {
            let sum = &mut sums[turn % 4];
            let more = *sum + f64x8::from_slice(simd, &scores[turn * LANES..][..LANES]);
            *sum = mask64x8::from_bitmask(simd, byte.into()).select(more, *sum);
        }
    }
    Lanes(((sums[0] + sums[1]) + (sums[2] + sums[3])).to_array()).total()
}

pub struct Job<'a> {
    pub plan: &'a Plan,
    pub outcome: &'a Outcome<'a>,
    pub arrangements: &'a Arrangements,
    pub first: u64,
    pub count: usize,
    /// The distance between the columns of the output.
    pub stride: usize,
}

impl Job<'_> {
    /// Adds each arrangement's sums to `columns`.
    pub fn run(&self, scratch: &mut Scratch, columns: &mut [f64], runner: &Runner) -> Result<()> {
        let Self { plan, outcome, arrangements, .. } = *self;
        if plan.kernel == Kernel::Subsets {
            return self.subsets(scratch, columns, runner);
        }
        let Scratch { placement, centred, moved, .. } = scratch;
        if centred.is_empty() {
            *centred = (0..outcome.traits.columns)
                .map(|column| plan.centred(outcome, arrangements, column))
                .collect();
        }
        dispatch!(level(), _ => {
            for resample in 0..self.count {
                arrangements.permute(self.first + resample as u64, &centred[0], moved, placement);
                let Some(labels) = arrangements.observed_labels() else {
                    columns[resample] = sum_of(moved, &centred[1], |x, y| x * y);
                    continue;
                };
                for run in arrangements.runs() {
                    let (values, column) = (&moved[run.clone()], labels[run.start] as usize * plan.slots.len());
                    columns[column * self.stride + resample] += sum(values);
                    if plan.slots.len() > 1 {
                        columns[(column + 1) * self.stride + resample] += sum_of(values, values, |x, _| x * x);
                    }
                }
            }
        });
        Ok(())
    }

    fn subsets(&self, scratch: &mut Scratch, columns: &mut [f64], runner: &Runner) -> Result<()> {
        let Self { plan, outcome, arrangements, first, count, stride } = *self;
        let Scratch { placement, scores, loaded, cursors, .. } = scratch;
        let masks = arrangements.masks.as_ref().expect("subsets have masks");
        cursors.clear();
        cursors.extend((first..).take(count).map(|number| arrangements.cursor(number)));
        for (number, tile) in masks.tiles.iter().enumerate() {
            runner.check()?;
            let padded = tile.units.len().next_multiple_of(64);
            let scores = scores.get(padded * plan.slots.len());
            if loaded.replace(number) != Some(number) {
                scores.fill(0.0);
                plan.write_scores(outcome, arrangements, tile.units.clone(), scores, padded);
            }
            dispatch!(level(), simd => {
                for (resample, cursor) in cursors.iter_mut().enumerate() {
                    arrangements.mask(masks, first + resample as u64, cursor, tile, placement);
                    for column in 0..plan.slots.len() {
                        columns[column * stride + resample] += masked_sum(simd, &scores[column * padded..][..padded], &placement.mask);
                    }
                }
            });
        }
        Ok(())
    }
}
