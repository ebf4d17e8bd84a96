//! The hot loop of a test on many outcomes: eight of them share each look-up.
//!
//! For every few units, a table holds the sums of all their subsets, one outcome to a lane. An
//! arrangement's sum is then one table row for each few units.

use fearless_simd::{Simd, dispatch, f64x8, prelude::*};

use crate::scheme::{Arrangements, Placement};
use crate::statistic::{LANES, Lanes, Real};
use crate::vector::level;

/// The units that share a table.
const BITS: usize = 5;
/// The tables that are in use at once; together they fit the first-level cache.
const TABLES: usize = 20;

/// A range of arrangements, in the form that the kernel reads.
#[derive(Default)]
pub struct Panel {
    /// The arrangements, rounded up to whole lanes.
    stride: usize,
    /// For each subset of an arrangement: by run of tables, eight arrangements, table and
    /// arrangement, where its row starts.
    rows: Vec<Vec<u16>>,
    tables: Vec<Lanes>,
}

impl Panel {
    /// The bytes that one subset takes.
    pub fn bytes(units: usize) -> usize {
        2 * units.div_ceil(BITS)
    }

    /// Loads `count` arrangements from `first` on, as one subset each or as `groups` of them.
    pub fn load(&mut self, arrangements: &Arrangements, groups: usize, first: u64, count: usize) {
        let (tables, mut placement) =
            (arrangements.layout.units.div_ceil(BITS), Placement::default());
        self.stride = count.next_multiple_of(LANES);
        self.rows.resize_with(groups, Vec::new);
        self.rows.iter_mut().for_each(|rows| rows.resize(tables * self.stride, 0));
        let mut mask = vec![0; tables * BITS / 64 + 2];
        dispatch!(level(), _ => for resample in 0..count {
            for (group, rows) in (0..).zip(&mut self.rows) {
                arrangements.subset(first + resample as u64, group, &mut placement, &mut mask);
                for (run, rows) in rows.chunks_mut(TABLES * self.stride).enumerate() {
                    let count = rows.len() / self.stride;
                    let block = &mut rows[resample / LANES * LANES * count + resample % LANES..];
                    for (table, row) in block.iter_mut().step_by(LANES).take(count).enumerate() {
                        let unit = (run * TABLES + table) * BITS;
                        let bits = (u128::from(mask[unit / 64 + 1]) << 64 | u128::from(mask[unit / 64])) >> (unit % 64);
                        *row = ((table << BITS | (bits as usize % (1 << BITS))) * LANES) as u16;
                    }
                }
            }
        });
    }

    /// The kernel's columns for each of the tile's eight outcomes, one outcome after another.
    pub fn sum(&mut self, tile: &[Vec<Lanes>], columns: &mut [f64]) {
        let Self { stride, rows, tables } = self;
        let (stride, apart) = (*stride, columns.len() / LANES);
        tables.resize(TABLES << BITS, Lanes::of(0.0));
        for (slot, scores) in tile.iter().enumerate() {
            for (run, scores) in scores.chunks(TABLES * BITS).enumerate() {
                let count = scores.len().div_ceil(BITS);
                dispatch!(level(), simd => {
                    tabulate(scores, tables);
                    for (group, rows) in rows.iter().enumerate() {
                        let rows = &rows[run * TABLES * stride..][..count * stride];
                        look_up(simd, tables, rows, count, &mut columns[(group * tile.len() + slot) * stride..], apart, run > 0);
                    }
                });
            }
        }
    }
}

#[inline(always)]
fn tabulate(scores: &[Lanes], tables: &mut [Lanes]) {
    for (scores, table) in scores.chunks(BITS).zip(tables.chunks_exact_mut(1 << BITS)) {
        // Built in registers: reading back rows just stored would stall.
        let mut sums = [Lanes::of(0.0); 1 << BITS];
        for bit in 0..BITS {
            let score = scores.get(bit).copied().unwrap_or_default();
            (0..1 << bit).for_each(|subset| sums[1 << bit | subset] = sums[subset] + score);
        }
        table.copy_from_slice(&sums);
    }
}

#[inline(always)]
fn look_up<S: Simd>(
    simd: S,
    tables: &[Lanes],
    rows: &[u16],
    count: usize,
    out: &mut [f64],
    apart: usize,
    adds: bool,
) {
    assert_eq!(tables.len(), TABLES << BITS);
    for (block, rows) in rows.chunks_exact(count * LANES).enumerate() {
        let mut sums = [f64x8::splat(simd, 0.0); LANES];
        for rows in rows.as_chunks::<LANES>().0 {
            for (sum, &start) in sums.iter_mut().zip(rows) {
                // SAFETY: `load` writes only the starts of rows of `TABLES` tables.
                let row =
                    unsafe { &*tables.as_ptr().cast::<f64>().add(start.into()).cast::<Lanes>() };
                *sum += f64x8::load_array_ref(simd, &row.0);
            }
        }
        store_by_outcome(simd, sums, &mut out[block * LANES..], apart, adds);
    }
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
