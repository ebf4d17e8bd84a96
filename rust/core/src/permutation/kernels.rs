//! The hot loops of a test on one outcome.

use fearless_simd::{Simd, dispatch, f64x8, mask64x8, prelude::*};

use super::plan::{Kernel, Plan};
use crate::Result;
use crate::run::Runner;
use crate::scheme::{Arrangements, Cursor, Placement};
use crate::statistic::{LANES, Lanes, Outcome};
use crate::vector::{Aligned, dot, level, sum};

/// One thread's scratch for one outcome.
#[derive(Default)]
pub struct Scratch {
    pub placements: [Placement; ABREAST],
    scores: Aligned,
    loaded: Option<usize>,
    cursors: Vec<Cursor>,
    centred: Vec<Vec<f64>>,
    moved: Vec<f64>,
}

/// The arrangements that share each load of the scores.
const ABREAST: usize = 4;

/// For each mask, the sum of the scores whose bits are set. `scores` is padded with zeros to whole
/// words.
#[inline(always)]
fn masked_sums<S: Simd>(
    simd: S,
    scores: &[f64],
    placements: &[Placement; ABREAST],
) -> [f64; ABREAST] {
    let scores = scores.as_chunks::<64>().0;
    let masks = placements.each_ref().map(|placement| &placement.mask[..scores.len()]);
    let mut sums = [[f64x8::splat(simd, 0.0); 2]; ABREAST];
    for (word, scores) in scores.iter().enumerate() {
        for (turn, scores) in scores.as_chunks::<LANES>().0.iter().enumerate() {
            let scores = f64x8::load_array_ref(simd, scores);
            for (sums, mask) in sums.iter_mut().zip(masks) {
                let (sum, byte) = (&mut sums[turn % 2], mask[word].to_le_bytes()[turn]);
                *sum = mask64x8::from_bitmask(simd, byte.into()).select(*sum + scores, *sum);
            }
        }
    }
    let mut totals = [0.0; ABREAST];
    for (total, [even, odd]) in totals.iter_mut().zip(sums) {
        *total = Lanes((even + odd).to_array()).total();
    }
    totals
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
        let Scratch { placements: [placement, ..], centred, moved, .. } = scratch;
        if centred.is_empty() {
            *centred = (0..outcome.traits.columns)
                .map(|column| plan.centred(outcome, arrangements, column))
                .collect();
        }
        dispatch!(level(), _ => {
            for resample in 0..self.count {
                arrangements.permute(self.first + resample as u64, &centred[0], moved, placement);
                let Some(labels) = arrangements.observed_labels() else {
                    columns[resample] = dot(moved, &centred[1]);
                    continue;
                };
                for run in arrangements.runs() {
                    let (values, column) = (&moved[run.clone()], labels[run.start] as usize * plan.slots.len());
                    columns[column * self.stride + resample] += sum(values);
                    if plan.slots.len() > 1 {
                        columns[(column + 1) * self.stride + resample] += dot(values, values);
                    }
                }
            }
        });
        Ok(())
    }

    fn subsets(&self, scratch: &mut Scratch, columns: &mut [f64], runner: &Runner) -> Result<()> {
        let Self { plan, outcome, arrangements, first, count, stride } = *self;
        let Scratch { placements, scores, loaded, cursors, .. } = scratch;
        let masks = arrangements.masks.as_ref().expect("subsets have masks");
        // The last arrangement repeats, into the padding of the columns.
        let number = |resample: usize| first + resample.min(count - 1) as u64;
        Cursor::open(arrangements.key(), count.next_multiple_of(ABREAST), number, cursors);
        for (place, tile) in masks.tiles.iter().enumerate() {
            runner.check()?;
            let padded = tile.units.len().next_multiple_of(64);
            let scores = scores.get(padded * plan.slots.len());
            if loaded.replace(place) != Some(place) {
                scores.fill(0.0);
                plan.write_scores(outcome, arrangements, tile.units.clone(), scores, padded);
            }
            dispatch!(level(), simd => {
                for (resample, cursors) in (0..).step_by(ABREAST).zip(cursors.chunks_exact_mut(ABREAST)) {
                    for (turn, (cursor, placement)) in cursors.iter_mut().zip(&mut *placements).enumerate() {
                        arrangements.mask(masks, number(resample + turn), cursor, tile, placement);
                    }
                    for column in 0..plan.slots.len() {
                        let sums = masked_sums(simd, &scores[column * padded..][..padded], placements);
                        let out = &mut columns[column * stride + resample..][..ABREAST];
                        out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
                    }
                }
            });
        }
        Ok(())
    }
}
