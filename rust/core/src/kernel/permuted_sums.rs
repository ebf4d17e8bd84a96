//! The permuted sums of one outcome, for every test of a statistic of sums that goes alone.
//!
//! Two groups and sign flips add the scores under a bit mask: n / 8 vector additions for each
//! score, and nothing moves. More groups and re-pairings shuffle a copy of the scores, in n swaps,
//! and add up stretches of it or its products with a second column. The output has a column for
//! each sum.

use std::ops::Range;

use fearless_simd::{Simd, f64x8, mask64x8, prelude::*, u64x8};

use crate::Result;
use crate::kernel::moving_sums::{MovingSums, SumKernel};
use crate::numeric::real::{LANES, Lanes};
use crate::numeric::vector::{Aligned, dot, is_wide, sum, sum_of, vectorised};
use crate::run::threads::Runner;
use crate::scheme::arrangements::{Arrangements, Placement};
use crate::scheme::layout::sort_by_label;
use crate::scheme::tiling::Cursor;
use crate::statistic::outcome::Outcome;

/// One thread's scratch for one outcome.
#[derive(Default)]
pub struct SumsScratch {
    pub placements: [Placement; INTERLEAVED],
    scores: Aligned,
    loaded: Option<usize>,
    cursors: Vec<Cursor>,
    /// The columns that a shuffling kernel reads.
    fixed: Vec<Vec<f64>>,
    /// Where each cluster starts.
    places: Vec<u32>,
    sections: Vec<Section>,
    moved: Vec<f64>,
}

/// Whole strata that stay in the cache while many arrangements of three or more groups visit them.
struct Section {
    strata: Range<usize>,
    units: Range<usize>,
    /// The places of each group in turn; none where they already lie so.
    places: Vec<u32>,
    sizes: Vec<usize>,
}

impl Section {
    fn all(arrangements: &Arrangements, groups: usize) -> Vec<Self> {
        let labels = arrangements.observed_labels().expect("groups have labels");
        let least = if arrangements.is_sampled() { 1024.max(16 * groups) } else { usize::MAX };
        let (strata, mut all, mut first) = (&arrangements.layout.strata, Vec::new(), 0);
        for (last, stratum) in strata.iter().enumerate() {
            let units = strata[first].units.start..stratum.units.end;
            if units.len() < least && last + 1 < strata.len() {
                continue;
            }
            let (labels, mut sizes) = (&labels[units.clone()], vec![0; groups]);
            labels.iter().for_each(|&label| sizes[label as usize] += 1);
            let places = if labels.is_sorted() { Vec::new() } else { sort_by_label(None, labels) };
            all.push(Self { strata: first..last + 1, units, places, sizes });
            first = last + 1;
        }
        all
    }
}

/// The arrangements that share each load of the scores.
const INTERLEAVED: usize = 4;

#[repr(align(64))]
struct SpreadBits([[u64; LANES]; 256]);

/// For each byte, a word of ones for each bit that is set.
static SPREAD_BITS: SpreadBits = {
    let (mut table, mut at) = ([[0; LANES]; 256], 0);
    while at < 256 * LANES {
        let (byte, bit) = (at / LANES, at % LANES);
        table[byte][bit] = ((byte >> bit & 1) as u64).wrapping_neg();
        at += 1;
    }
    SpreadBits(table)
};

/// Each column's sums under the even or the odd bytes of each mask, for CPUs with no masked addition.
/// A table turns the unwanted scores to zero, which gives the same bits.
#[inline(always)]
fn alternate_bytes<S: Simd, const C: usize, const K: usize, const PARITY: usize>(
    simd: S,
    columns: [&[[f64; 64]]; C],
    masks: [&[u64]; K],
) -> [[f64x8<S>; K]; C] {
    let mut sums = [[f64x8::splat(simd, 0.0); K]; C];
    for word in 0..columns[0].len() {
        for turn in 0..LANES / 2 {
            let byte = 2 * turn + PARITY;
            for at in 0..K {
                let kept = &SPREAD_BITS.0[usize::from((masks[at][word] >> (8 * byte)) as u8)];
                for column in 0..C {
                    let scores = &columns[column][word][byte * LANES..][..LANES];
                    let scores: u64x8<S> = f64x8::from_slice(simd, scores).bitcast();
                    sums[column][at] +=
                        (scores & u64x8::load_array_ref(simd, kept)).bitcast::<f64x8<S>>();
                }
            }
        }
    }
    sums
}

/// For each of `C` columns and each mask, the sum of the scores whose bits are set. The columns lie
/// end to end in `scores`, each padded with zeros to whole words.
#[inline(always)]
fn masked_sums<S: Simd, const C: usize, const K: usize>(
    simd: S,
    scores: &[f64],
    mut masks: [&[u64]; K],
) -> [[f64; K]; C] {
    let (scores, words) = (scores.as_chunks::<64>().0, scores.len() / 64 / C);
    let mut columns = [scores; C];
    for (number, column) in columns.iter_mut().enumerate() {
        *column = &scores[number * words..][..words];
    }
    masks.iter_mut().for_each(|mask| *mask = &mask[..words]);
    // Each mask has one sum for its even bytes and one for its odd bytes.
    let mut sums = [[[f64x8::splat(simd, 0.0); K]; C]; 2];
    if is_wide(simd) {
        for column in 0..C {
            for (word, scores) in columns[column].iter().enumerate() {
                for (turn, scores) in scores.as_chunks::<LANES>().0.iter().enumerate() {
                    let scores = f64x8::load_array_ref(simd, scores);
                    for (sum, mask) in sums[turn % 2][column].iter_mut().zip(masks) {
                        let byte = mask[word].to_le_bytes()[turn];
                        *sum =
                            mask64x8::from_bitmask(simd, byte.into()).select(*sum + scores, *sum);
                    }
                }
            }
        }
    } else {
        sums = [
            alternate_bytes::<S, C, K, 0>(simd, columns, masks),
            alternate_bytes::<S, C, K, 1>(simd, columns, masks),
        ];
    }
    let mut totals = [[0.0; K]; C];
    for column in 0..C {
        for at in 0..K {
            totals[column][at] =
                Lanes((sums[0][column][at] + sums[1][column][at]).to_array()).total();
        }
    }
    totals
}

#[inline(always)]
pub fn masked_sum<S: Simd>(simd: S, scores: &[f64], mask: &[u64]) -> f64 {
    masked_sums::<S, 1, 1>(simd, scores, [mask])[0][0]
}

pub struct PermutedSums<'a> {
    pub plan: &'a MovingSums,
    pub outcome: &'a Outcome<'a>,
    pub arrangements: &'a Arrangements,
    pub first: u64,
    pub count: usize,
    /// The distance between the columns of the output.
    pub stride: usize,
}

impl PermutedSums<'_> {
    /// Adds each arrangement's sums to `columns`.
    pub fn run(
        &self,
        scratch: &mut SumsScratch,
        columns: &mut [f64],
        runner: &Runner,
    ) -> Result<()> {
        match self.plan.kernel {
            SumKernel::Subsets => return self.subsets(scratch, columns, runner),
            SumKernel::Groups => self.groups(scratch, columns),
            SumKernel::Products | SumKernel::ClusterTotals => self.products(scratch, columns),
            SumKernel::ClusterRows => self.cluster_rows(scratch, columns),
        }
        Ok(())
    }

    fn groups(&self, scratch: &mut SumsScratch, columns: &mut [f64]) {
        let Self { plan, outcome, arrangements, first, count, stride } = *self;
        let SumsScratch { placements: [placement, ..], fixed, moved, sections, cursors, .. } =
            scratch;
        let (layout, slots) = (&arrangements.layout, plan.slots.len());
        // A row's square is quicker to work out again than to move.
        let squares = slots > 1 && !layout.is_clustered();
        if fixed.is_empty() {
            *sections = Section::all(arrangements, outcome.ranges.len());
            *fixed = match layout.is_clustered() {
                true => plan
                    .all_scores(outcome, arrangements)
                    .chunks(layout.units)
                    .map(Vec::from)
                    .collect(),
                false => vec![plan.centred(outcome, arrangements, 0)],
            };
        }
        Cursor::open(arrangements.key(), count, |resample| first + resample as u64, cursors);
        let mut regrouped = Vec::new();
        vectorised!(|| for Section { strata, units, places, sizes } in &*sections {
            regrouped.resize(places.len(), 0.0);
            for (resample, cursor) in cursors.iter_mut().enumerate() {
                let stream = cursor.stream.clone();
                for (slot, scores) in fixed.iter().enumerate() {
                    if arrangements.is_sampled() {
                        scores[units.clone()].clone_into(moved);
                        let strata = &layout.strata[strata.clone()];
                        cursor.stream = Arrangements::shuffle_strata(stream.clone(), strata, moved);
                    } else {
                        arrangements.permute(first + resample as u64, scores, moved, placement);
                    }
                    let moved = &moved[..];
                    regrouped.iter_mut().zip(places).for_each(|(to, &at)| *to = moved[at as usize]);
                    let mut rest = if places.is_empty() { moved } else { &regrouped };
                    for (group, &size) in sizes.iter().enumerate() {
                        let (values, column) = (&rest[..size], group * slots + slot);
                        columns[column * stride + resample] += sum(values);
                        if squares {
                            columns[(column + 1) * stride + resample] += dot(values, values);
                        }
                        rest = &rest[size..];
                    }
                }
            }
        });
    }

    fn both_columns(&self) -> Vec<Vec<f64>> {
        (0..2).map(|column| self.plan.centred(self.outcome, self.arrangements, column)).collect()
    }

    fn products(&self, scratch: &mut SumsScratch, columns: &mut [f64]) {
        let Self { plan, arrangements, first, count, stride, .. } = *self;
        let SumsScratch { placements: [placement, ..], fixed, moved, .. } = scratch;
        if fixed.is_empty() {
            *fixed = self.both_columns();
            if plan.kernel == SumKernel::ClusterTotals {
                let layout = &arrangements.layout;
                let each = |value: &dyn Fn(Range<usize>) -> f64| {
                    (0..layout.units).map(|unit| value(layout.positions(unit))).collect()
                };
                let (x, y) =
                    (each(&|rows| fixed[0][rows.start]), each(&|rows| sum(&fixed[1][rows])));
                *fixed = vec![x, y, each(&|rows| rows.len() as f64)];
            }
        }
        vectorised!(|| for resample in 0..count {
            arrangements.permute(first + resample as u64, &fixed[0], moved, placement);
            if plan.residuals.is_some() {
                columns[resample] = dot(moved, &fixed[1]);
                columns[stride + resample] = sum_of(moved, &fixed[1], |x, y| (x * y) * (x * y));
                continue;
            }
            columns[(plan.slots.len() - 1) * stride + resample] = dot(moved, &fixed[1]);
            if let Some(sizes) = fixed.get(2) {
                columns[resample] = dot(moved, sizes);
                columns[stride + resample] = sum_of(moved, sizes, |x, size| size * x * x);
            }
        });
    }

    fn cluster_rows(&self, scratch: &mut SumsScratch, columns: &mut [f64]) {
        let Self { arrangements, first, count, stride, .. } = *self;
        let SumsScratch { placements: [placement, ..], fixed, places, moved: products, .. } =
            scratch;
        let layout = &arrangements.layout;
        if fixed.is_empty() {
            *fixed = self.both_columns();
            *places = (0..layout.units).map(|unit| layout.positions(unit).start as u32).collect();
        }
        let (x, y, mut starts) = (&fixed[0][..], &fixed[1][..], Vec::new());
        vectorised!(|| for (resample, number) in (first..).take(count).enumerate() {
            arrangements.permute(number, places, &mut starts, placement);
            products.clear();
            products.resize(layout.units, 0.0);
            for stratum in &layout.strata {
                // The clusters of a stratum are of one size.
                let rows = layout.positions(stratum.units.start);
                let (size, starts, y) =
                    (rows.len(), &starts[stratum.units.clone()], &y[rows.start..]);
                let products = &mut products[stratum.units.clone()];
                if size < LANES {
                    for (at, x) in (0..size).map(|at| (at, &x[at..])) {
                        let pairs = starts.iter().zip(y[at..].iter().step_by(size));
                        for (product, (&start, y)) in products.iter_mut().zip(pairs) {
                            *product += x[start as usize] * y;
                        }
                    }
                } else {
                    for ((product, &start), y) in
                        products.iter_mut().zip(starts).zip(y.chunks(size))
                    {
                        *product = dot(&x[start as usize..][..size], y);
                    }
                }
            }
            columns[resample] = sum(products);
            if self.plan.residuals.is_some() {
                columns[stride + resample] = dot(products, products);
            }
        });
    }

    fn subsets(
        &self,
        scratch: &mut SumsScratch,
        columns: &mut [f64],
        runner: &Runner,
    ) -> Result<()> {
        let Self { plan, outcome, arrangements, first, count, stride } = *self;
        let SumsScratch { placements, scores, loaded, cursors, .. } = scratch;
        let masks = arrangements.masks.as_ref().expect("subsets have masks");
        // The last arrangement repeats, into the padding of the columns.
        let number = |resample: usize| first + resample.min(count - 1) as u64;
        Cursor::open(arrangements.key(), count.next_multiple_of(INTERLEAVED), number, cursors);
        for (place, tile) in masks.tiles.iter().enumerate() {
            runner.check()?;
            let padded = tile.units.len().next_multiple_of(64);
            let scores = scores.get(padded * plan.slots.len());
            if loaded.replace(place) != Some(place) {
                scores.fill(0.0);
                plan.write_scores(outcome, arrangements, tile.units.clone(), scores, padded);
            }
            vectorised!(|simd| {
                for (resample, cursors) in
                    (0..).step_by(INTERLEAVED).zip(cursors.chunks_exact_mut(INTERLEAVED))
                {
                    for (turn, (cursor, placement)) in
                        cursors.iter_mut().zip(&mut *placements).enumerate()
                    {
                        arrangements.mask(masks, number(resample + turn), cursor, tile, placement);
                    }
                    let [a, b, c, d] = placements.each_ref().map(|placement| &placement.mask[..]);
                    let mut add = |column: usize, first: usize, sums: &[f64]| {
                        let out = &mut columns[column * stride + resample + first..];
                        out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
                    };
                    // Where a mask has to be looked up, two columns share that work.
                    let together = if is_wide(simd) { 1 } else { 2 };
                    for (column, scores) in
                        (0..).step_by(together).zip(scores.chunks(together * padded))
                    {
                        if scores.len() == padded {
                            let [sums] = masked_sums(simd, scores, [a, b, c, d]);
                            add(column, 0, &sums);
                            continue;
                        }
                        for (first, masks) in [(0, [a, b]), (2, [c, d])] {
                            let [values, squares] = masked_sums(simd, scores, masks);
                            add(column, first, &values);
                            add(column + 1, first, &squares);
                        }
                    }
                }
            });
        }
        Ok(())
    }
}
