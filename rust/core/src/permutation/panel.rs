//! The hot loop of a test on many outcomes: eight of them share each look-up.
//!
//! For every few units, a table holds the sums of all their subsets, one outcome to a lane. An
//! arrangement's sum is then one table row for each few units.

use std::ops::Add;

use fearless_simd::{Simd, f32x16, f64x8, prelude::*};

use crate::scheme::{Arrangements, Placement};
use crate::statistic::{LANES, Lanes};
use crate::vector::vectorised;

/// The units that share a table.
const BITS: usize = 4;
/// The tables that are in use at once. They fill half a first-level cache, which another thread of
/// the core may share.
const TABLES: usize = 25;
/// The bytes of arrangements that one thread holds.
pub const PANEL_BYTES: usize = 4 << 20;

/// Sixteen outcomes in single precision.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Rough(pub [f32; 16]);

/// One row of a table.
pub trait Row: Copy + Default {
    type Vector<S: Simd>: Copy + Add<Output = Self::Vector<S>>;
    fn load<S: Simd>(&self, simd: S) -> Self::Vector<S>;
    fn of_vector<S: Simd>(vector: Self::Vector<S>) -> Self;
}

impl Row for Lanes {
    type Vector<S: Simd> = f64x8<S>;
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }
    #[inline(always)]
    fn of_vector<S: Simd>(vector: f64x8<S>) -> Self {
        Self(vector.to_array())
    }
}

impl Row for Rough {
    type Vector<S: Simd> = f32x16<S>;
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }
    #[inline(always)]
    fn of_vector<S: Simd>(vector: f32x16<S>) -> Self {
        Self(vector.to_array())
    }
}

/// A range of arrangements, in the form that the kernel reads.
#[derive(Default)]
pub struct Panel {
    /// The arrangements, rounded up to whole lanes.
    stride: usize,
    /// For each subset of an arrangement: by run of tables, eight arrangements, table and
    /// arrangement, the byte at which its row starts.
    rows: Vec<Vec<u16>>,
    /// Each subset of each arrangement as bits, in `words` words.
    masks: Vec<u64>,
    words: usize,
    tables: (Vec<Lanes>, Vec<Rough>),
}

impl Panel {
    /// How many arrangements to load at once, if each is so many subsets.
    pub fn most_arrangements(units: usize, subsets: usize) -> usize {
        (PANEL_BYTES / (2 * units.div_ceil(BITS) * subsets)).clamp(LANES, 2048)
    }

    /// At most so many roundings lie between a score and a sum that holds it, with a few to spare.
    pub fn depth(units: usize) -> f64 {
        (8 + BITS + TABLES + units / (BITS * TABLES)) as f64
    }

    pub fn mask(&self, place: usize, group: usize) -> &[u64] {
        &self.masks[(place * self.rows.len() + group) * self.words..][..self.words]
    }

    /// Loads `count` arrangements from `first` on, as one subset each or as `groups` of them.
    pub fn load(&mut self, arrangements: &Arrangements, groups: usize, first: u64, count: usize) {
        let (tables, mut placement) =
            (arrangements.layout.units.div_ceil(BITS), Placement::default());
        self.stride = count.next_multiple_of(LANES);
        self.rows.resize_with(groups, Vec::new);
        self.rows.iter_mut().for_each(|rows| rows.resize(tables * self.stride, 0));
        self.words = tables * BITS / 64 + 2;
        self.masks.resize(count * groups * self.words, 0);
        vectorised!(|| for (resample, masks) in
            self.masks.chunks_mut(groups * self.words).enumerate()
        {
            for ((group, rows), mask) in (0..).zip(&mut self.rows).zip(masks.chunks_mut(self.words))
            {
                arrangements.subset(first + resample as u64, group, &mut placement, mask);
                for (run, rows) in rows.chunks_mut(TABLES * self.stride).enumerate() {
                    let count = rows.len() / self.stride;
                    let block = &mut rows[resample / LANES * LANES * count + resample % LANES..];
                    for (table, row) in block.iter_mut().step_by(LANES).take(count).enumerate() {
                        let unit = (run * TABLES + table) * BITS;
                        let bits = (u128::from(mask[unit / 64 + 1]) << 64
                            | u128::from(mask[unit / 64]))
                            >> (unit % 64);
                        *row = ((table << BITS | (bits as usize % (1 << BITS)))
                            * size_of::<Lanes>()) as u16;
                    }
                }
            }
        });
    }

    /// The kernel's columns for each of the tile's eight outcomes, one outcome after another.
    pub fn sum(&mut self, tile: &[Vec<Lanes>], columns: &mut [f64]) {
        let Self { stride, rows, tables: (tables, _), .. } = self;
        let (stride, apart) = (*stride, columns.len() / LANES);
        for (slot, scores) in tile.iter().enumerate() {
            for (run, scores) in scores.chunks(TABLES * BITS).enumerate() {
                vectorised!(|simd| {
                    let count = tabulate(simd, scores, tables);
                    for (group, rows) in rows.iter().enumerate() {
                        let out = &mut columns[(group * tile.len() + slot) * stride..];
                        let blocks = rows[run * TABLES * stride..][..count * stride]
                            .chunks_exact(count * LANES);
                        for (block, rows) in blocks.enumerate() {
                            store_by_outcome(
                                simd,
                                look_up(simd, tables, rows),
                                &mut out[block * LANES..],
                                apart,
                                run > 0,
                            );
                        }
                    }
                });
            }
        }
    }

    /// Sets `out` to the sum of `scores` over each arrangement's subset `group`.
    pub fn sum_roughly(&mut self, group: usize, scores: &[Rough], out: &mut Vec<Rough>) {
        let Self { stride, rows, tables: (_, tables), .. } = self;
        out.resize(*stride, Rough::default());
        for (run, scores) in scores.chunks(TABLES * BITS).enumerate() {
            vectorised!(|simd| {
                let count = tabulate(simd, scores, tables);
                let blocks = rows[group][run * TABLES * *stride..].chunks_exact(count * LANES);
                for (out, rows) in out.as_chunks_mut::<LANES>().0.iter_mut().zip(blocks) {
                    let mut sums = look_up(simd, tables, rows);
                    if run > 0 {
                        (0..LANES).for_each(|at| sums[at] += out[at].load(simd));
                    }
                    (0..LANES).for_each(|at| sums[at].store_slice(&mut out[at].0));
                }
            });
        }
    }
}

/// Fills a table for every few `scores`, and returns how many.
#[inline(always)]
fn tabulate<S: Simd, R: Row>(simd: S, scores: &[R], tables: &mut Vec<R>) -> usize {
    tables.resize(TABLES << BITS, R::default());
    for (scores, table) in scores.chunks(BITS).zip(tables.chunks_exact_mut(1 << BITS)) {
        // Built in registers: reading back rows just stored would stall.
        let mut sums = [R::default().load(simd); 1 << BITS];
        for bit in 0..BITS {
            let score = scores.get(bit).copied().unwrap_or_default().load(simd);
            for subset in 0..1 << bit {
                sums[1 << bit | subset] = sums[subset] + score;
            }
        }
        for (row, sum) in table.iter_mut().zip(sums) {
            *row = R::of_vector::<S>(sum);
        }
    }
    scores.len().div_ceil(BITS)
}

/// The sums of eight arrangements, whose rows in each table start at `rows`.
#[inline(always)]
fn look_up<S: Simd, R: Row>(simd: S, tables: &[R], rows: &[u16]) -> [R::Vector<S>; LANES] {
    assert!(tables.len() == TABLES << BITS && size_of::<R>() == size_of::<Lanes>());
    let mut sums = [R::default().load(simd); LANES];
    for rows in rows.as_chunks::<LANES>().0 {
        for (sum, &start) in sums.iter_mut().zip(rows) {
            // SAFETY: `load` writes only the starts of rows of `TABLES` tables.
            *sum = *sum + unsafe { &*tables.as_ptr().byte_add(start.into()) }.load(simd);
        }
    }
    sums
}

/// Transposes eight arrangements' vectors of outcomes, so that each outcome's sums lie together.
#[inline(always)]
fn store_by_outcome<S: Simd>(
    simd: S,
    mut sums: [f64x8<S>; LANES],
    out: &mut [f64],
    apart: usize,
    adds: bool,
) {
    for _ in 0..LANES.ilog2() {
        let before = sums;
        for pair in 0..LANES / 2 {
            (sums[2 * pair], sums[2 * pair + 1]) =
                before[pair].interleave(before[pair + LANES / 2]);
        }
    }
    for (outcome, sum) in sums.into_iter().enumerate() {
        let out = &mut out[outcome * apart..][..LANES];
        (if adds { sum + f64x8::from_slice(simd, out) } else { sum }).store_slice(out);
    }
}
