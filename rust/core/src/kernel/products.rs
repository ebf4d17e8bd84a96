//! Dot products of fixed columns with resampled ones: a matrix product, blocked eight by eight.
//!
//! Both sides hold one vector for each row, so each load serves eight multiply-adds and the sums
//! stay in registers. Linear models use it, and so do tests of many outcomes against one re-paired
//! column.

use fearless_simd::{Simd, f64x8, prelude::*};

use crate::numeric::real::{LANES, Lanes};
use crate::numeric::vector::{is_wide, vectorised};
use crate::scheme::arrangements::{Arrangements, Placement};

/// Columns of one length, eight to a tile, with one vector for each row.
pub fn tiles<C: AsRef<[f64]>>(columns: &[C]) -> Vec<Vec<Lanes>> {
    let tile = |columns: &[C]| {
        let row =
            |row| Lanes::each(|lane| columns.get(lane).map_or(0.0, |column| column.as_ref()[row]));
        (0..columns[0].as_ref().len()).map(row).collect()
    };
    columns.chunks(LANES).map(tile).collect()
}

/// The dot product of each column of `tile` with each resample in `moved`, which holds blocks of
/// eight resamples with one vector for each row. Column c's products start at `out[c * apart]`.
pub fn dots(tile: &[Lanes], moved: &[Lanes], out: &mut [f64], apart: usize) {
    vectorised!(|simd| for (block, moved) in moved.chunks_exact(tile.len()).enumerate() {
        let put = |column: usize, sum: [f64; LANES]| {
            out[column * apart + block * LANES..][..LANES].copy_from_slice(&sum)
        };
        column_sums::<_, LANES>(simd, tile, |row| &moved[row], put);
    });
}

/// Hands `put` the sum over the rows of `moved(row)` times each of the first `WIDTH` columns of `tile`.
#[inline(always)]
fn column_sums<'a, S: Simd, const WIDTH: usize>(
    simd: S,
    tile: &[Lanes],
    moved: impl Fn(usize) -> &'a Lanes,
    mut put: impl FnMut(usize, [f64; LANES]),
) {
    let at_once = if is_wide(simd) || WIDTH <= 5 { WIDTH } else { 4 };
    for first in (0..WIDTH).step_by(at_once) {
        let mut sums = [f64x8::splat(simd, 0.0); WIDTH];
        for (row, fixed) in tile.iter().enumerate() {
            let moved = f64x8::load_array_ref(simd, &moved(row).0);
            for (sum, &fixed) in sums.iter_mut().zip(&fixed.0[first..][..at_once]) {
                *sum += moved * f64x8::splat(simd, fixed);
            }
        }
        for (column, sum) in (first..).zip(&sums[..at_once]) {
            put(column, sum.to_array());
        }
    }
}

/// Takes from eight resamples their parts along `vectors`, whose sizes are `parts`.
pub fn remove_parts(moved: &mut [Lanes], vectors: &[Vec<f64>], parts: &[Lanes]) {
    // Rows are taken in runs that stay in cache for all the vectors.
    const RUN: usize = 256;
    vectorised!(|simd| for (start, moved) in (0..).step_by(RUN).zip(moved.chunks_mut(RUN)) {
        for (vector, part) in vectors.iter().zip(parts) {
            let part = f64x8::load_array_ref(simd, &part.0);
            for (value, &weight) in moved.iter_mut().zip(&vector[start..]) {
                (f64x8::load_array_ref(simd, &value.0) - part * weight).store_slice(&mut value.0);
            }
        }
    });
}

/// The dot products of the first `width` columns of `tile` with each of eight vectors, under two
/// resamples. `pool` holds the vectors side by side, and `sources` the rows of it that are taken.
pub fn dots_across(
    tile: &[Lanes],
    width: usize,
    pool: &[Lanes],
    sources: [&[u32]; 2],
    out: &mut [[Lanes; LANES]; 2],
) {
    fn of_width<const WIDTH: usize>(
        tile: &[Lanes],
        pool: &[Lanes],
        sources: [&[u32]; 2],
        out: &mut [[Lanes; LANES]; 2],
    ) {
        vectorised!(|simd| {
            if !is_wide(simd) {
                for (sources, out) in sources.iter().zip(out) {
                    let sources = &sources[..tile.len()];
                    column_sums::<_, WIDTH>(
                        simd,
                        tile,
                        |row| &pool[sources[row] as usize],
                        |column, sum| out[column].0 = sum,
                    );
                }
                return;
            }
            let mut sums = [[f64x8::splat(simd, 0.0); WIDTH]; 2];
            for ((fixed, &first), &second) in tile.iter().zip(sources[0]).zip(sources[1]) {
                for (sums, source) in sums.iter_mut().zip([first, second]) {
                    let moved = f64x8::load_array_ref(simd, &pool[source as usize].0);
                    for (sum, &fixed) in sums.iter_mut().zip(&fixed.0) {
                        *sum += moved * f64x8::splat(simd, fixed);
                    }
                }
            }
            for (out, sums) in out.iter_mut().zip(sums) {
                out.iter_mut().zip(sums).for_each(|(out, sum)| sum.store_slice(&mut out.0));
            }
        })
    }
    match width {
        ..=3 => of_width::<3>(tile, pool, sources, out),
        4..=5 => of_width::<5>(tile, pool, sources, out),
        _ => of_width::<LANES>(tile, pool, sources, out),
    }
}

/// The row whose value each row takes under arrangement `number`, or under its `inverse`; past the
/// last row, negated. `rows` is the row of each exchanged unit, if not its number.
pub fn write_sources(
    arrangements: &Arrangements,
    rows: Option<&[u32]>,
    inverse: bool,
    number: u64,
    placement: &mut Placement,
    sources: &mut [u32],
) {
    let layout = &arrangements.layout;
    if arrangements.flips() {
        arrangements.labels(number, placement);
        for (unit, flipped) in placement.labels.iter().enumerate() {
            layout
                .rows_of(unit)
                .for_each(|row| sources[row] = row as u32 + flipped * layout.rows() as u32);
        }
        return;
    }
    if rows.is_none() && !inverse && arrangements.is_sampled() {
        vectorised!(|| (0..).zip(&mut *sources).for_each(|(row, source)| *source = row));
        return arrangements.shuffle(number, sources);
    }
    arrangements.order(number, placement);
    let row = |unit: u32| rows.map_or(unit, |rows| rows[unit as usize]);
    for (place, &unit) in (0..).zip(&placement.order) {
        let (to, from) = if inverse { (unit, place) } else { (place, unit) };
        sources[row(to) as usize] = row(from);
    }
}

/// For blocks of eight resamples, the row whose value each row takes.
#[derive(Default)]
pub struct Sources {
    rows: Vec<[u32; LANES]>,
    pool: Vec<f64>,
}

impl Sources {
    /// Loads `count` arrangements from `first` on; see [`write_sources`].
    pub fn load(
        &mut self,
        arrangements: &Arrangements,
        rows: Option<&[u32]>,
        inverse: bool,
        first: u64,
        count: usize,
    ) {
        let (length, mut placement) = (arrangements.layout.rows(), Placement::default());
        let mut sources = vec![0; length];
        self.rows.clear();
        self.rows.resize(length * count.div_ceil(LANES), [0; LANES]);
        for (resample, number) in (first..).take(count).enumerate() {
            write_sources(arrangements, rows, inverse, number, &mut placement, &mut sources);
            let block = &mut self.rows[resample / LANES * length..];
            block
                .iter_mut()
                .zip(&sources)
                .for_each(|(row, &source)| row[resample % LANES] = source);
        }
    }

    /// Turns arrangements of so many `clusters` into those of their rows. The values are then a
    /// table of clusters by `cells`, and `places` has each row's cluster and cell.
    pub fn spread(&mut self, clusters: usize, cells: usize, places: &[[u32; 2]]) {
        let of_clusters = std::mem::take(&mut self.rows);
        for block in of_clusters.chunks(clusters) {
            self.rows.extend(places.iter().map(|&[cluster, cell]| {
                block[cluster as usize].map(|source| source * cells as u32 + cell)
            }));
        }
    }

    /// Sets `moved` to `values` under each resample.
    pub fn gather(&mut self, values: &[f64], moved: &mut Vec<Lanes>) {
        self.pool.clear();
        self.pool.extend(values.iter().copied().chain(values.iter().map(|value| -value)));
        moved.resize(self.rows.len(), Lanes::default());
        let pool = &self.pool[..];
        for (moved, rows) in moved.iter_mut().zip(&self.rows) {
            *moved = Lanes::each(|lane| pool[rows[lane] as usize]);
        }
    }
}
