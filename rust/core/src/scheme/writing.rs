//! Writing out the rows of each resample for a callback, its samples end to end.
//!
//! Plain designs draw, flip or shuffle straight into the output, in one pass. Others first make the
//! list of units, and then copy each unit's rows.

use crate::data::design::Design;
use crate::numeric::real::LANES;
use crate::numeric::vector::vectorised;
use crate::random::Key;
use crate::random::bounded::shuffle;
use crate::scheme::arrangements::{Arrangements, Placement};
use crate::scheme::draws::Draws;
use crate::scheme::masks::Masks;
use crate::scheme::pool::{Numbered, Pool};
use crate::scheme::resampler::{Moving, Resampler, Source};
use crate::scheme::resampling::{Resampling, Sampler};
use crate::scheme::tiling::Cursor;

/// Streams opened at a time, so that no resample waits for its seed.
const SEEDED: usize = 64;

#[derive(Default)]
pub struct WritingScratch {
    placement: Placement,
    units: Vec<u32>,
}

/// Resamples from `first` on of `K` samples whose rows are the units, `size` in each.
#[inline(never)]
fn draw_rows<P: Pool, const K: usize>(
    (draws, key): (&Draws, Key),
    first: u64,
    pool: P,
    size: usize,
    out: &mut [P::Item],
) {
    let pools = std::array::from_fn::<_, K, _>(|sample| pool.part(sample * size, size));
    let (rows, mut cursors) = (K * size, Vec::new());
    for (done, out) in (0..).step_by(SEEDED).zip(out.chunks_mut(SEEDED * rows)) {
        Cursor::open(key, out.len() / rows, |place| first + done + place as u64, &mut cursors);
        vectorised!(|| for (cursor, out) in cursors.iter().zip(out.chunks_exact_mut(rows)) {
            draws.in_order(cursor.stream.clone(), pools, out);
        });
    }
}

/// Each resample's number and room.
fn numbered<T>(first: u64, out: &mut [T], rows: usize) -> impl Iterator<Item = (u64, &mut [T])> {
    (0..).zip(out.chunks_exact_mut(rows)).map(move |(place, out)| (first + place, out))
}

/// Takes each of up to 64 rows from `set` where its bit of `word` is, and otherwise from `clear`.
#[inline(always)]
fn choose<P: Pool>(word: u64, [clear, set]: [P; 2], out: &mut [P::Item]) {
    let (whole, rest) = out.as_chunks_mut::<LANES>();
    let one = |start: usize, out: &mut [P::Item]| {
        let (clear, set) = (clear.part(start, out.len()), set.part(start, out.len()));
        for (row, out) in out.iter_mut().enumerate() {
            let is_set = (word >> start) & (1 << row) != 0;
            *out = std::hint::select_unpredictable(is_set, set.at(row), clear.at(row));
        }
    };
    for (block, out) in whole.iter_mut().enumerate() {
        let mut chosen = *out;
        one(block * LANES, &mut chosen);
        *out = chosen;
    }
    one(whole.len() * LANES, rest);
}

/// Resamples in which each of `pairs` rows may trade places with the row `pairs` further on.
#[inline(never)]
fn flip_rows<'a, P: Pool<Item: 'a>>(
    (all, masks): (&Arrangements, &Masks),
    pool: P,
    pairs: usize,
    resamples: impl Iterator<Item = (u64, &'a mut [P::Item])>,
) {
    let mut placement = Placement::default();
    vectorised!(|| for (number, out) in resamples {
        let mut cursor = all.cursor(number);
        for tile in &masks.tiles {
            all.mask(masks, number, &mut cursor, tile, &mut placement);
            for (start, &word) in tile.units.clone().step_by(64).zip(&placement.mask) {
                let count = (tile.units.end - start).min(64);
                let (first, second) = (pool.part(start, count), pool.part(pairs + start, count));
                choose(word, [first, second], &mut out[start..][..count]);
                if out.len() > pairs {
                    choose(!word, [first, second], &mut out[pairs + start..][..count]);
                }
            }
        }
    });
}

impl Resampler {
    /// Resamples from `first` on, in which every row of the data is replaced by one of `pool`.
    pub(super) fn write<P: Pool>(
        &self,
        first: u64,
        within: Option<u64>,
        pool: P,
        out: &mut [P::Item],
    ) {
        let (rows, size) = (self.sizes.iter().sum(), self.sizes[0]);
        match &self.source {
            Source::Bootstrap(Resampling { layout, sampler: Sampler::Draws(draws), key })
                if !self.native && within.is_none() =>
            {
                if layout.is_in_row_order() {
                    return draw_rows::<P, 1>((draws, *key), first, pool, rows, out);
                }
                if self.is_plainly_paired && self.sizes.len() == 2 {
                    return draw_rows::<P, 2>((draws, *key), first, pool, size, out);
                }
            }
            Source::Permutation(all)
                if all.layout.is_in_row_order() && self.moving != Moving::Together =>
            {
                match &all.masks {
                    Some(masks) if all.flips() => {
                        return flip_rows((all, masks), pool, size, numbered(first, out, rows));
                    }
                    masks if all.is_sampled() && !(self.native && masks.is_some()) => {
                        let pool = pool.part(0, rows);
                        return vectorised!(|| for (number, out) in numbered(first, out, rows) {
                            (0..rows).zip(&mut *out).for_each(|(row, out)| *out = pool.at(row));
                            all.shuffle(number, out);
                        });
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        let mut scratch = WritingScratch::default();
        for (number, out) in numbered(first, out, rows) {
            self.write_by_units(number, within, &mut scratch, pool, out);
        }
    }

    /// The unit that each place of a bootstrap resample takes.
    fn draw_units(&self, resampling: &Resampling, key: Key, number: u64, units: &mut Vec<u32>) {
        let (layout, stream) = (&resampling.layout, key.stream(number));
        match &resampling.sampler {
            Sampler::Draws(draws) if !self.native => {
                units.resize(layout.units, 0);
                draws.in_order(stream, [Numbered(0, |unit| unit as u32)], units);
            }
            _ => {
                units.clear();
                resampling.each_unit(stream, |unit| units.push(unit as u32));
            }
        }
    }

    fn draw_nested(
        &self,
        resampling: &Resampling,
        number: u64,
        within: Option<u64>,
        units: &mut Vec<u32>,
    ) {
        let Some(outer) = within else {
            return self.draw_units(resampling, resampling.key, number, units);
        };
        let mut outer_units = Vec::new();
        self.draw_units(resampling, resampling.key, outer, &mut outer_units);
        self.draw_units(resampling, resampling.key.nested(outer), number, units);
        units.iter_mut().for_each(|unit| *unit = outer_units[*unit as usize]);
    }

    fn write_by_units<P: Pool>(
        &self,
        number: u64,
        within: Option<u64>,
        scratch: &mut WritingScratch,
        pool: P,
        out: &mut [P::Item],
    ) {
        let WritingScratch { placement, units } = scratch;
        let gather = |out: &mut [P::Item], start: usize, rows: &[u32]| {
            out.iter_mut().zip(rows).for_each(|(out, &row)| *out = pool.at(start + row as usize));
        };
        match &self.source {
            Source::Bootstrap(resampling) => {
                self.draw_nested(resampling, number, within, units);
                let layout = &resampling.layout;
                if self.is_plainly_paired || layout.is_in_row_order() {
                    for (sample, out) in out.chunks_mut(layout.units).enumerate() {
                        gather(out, sample * layout.units, units);
                    }
                    return;
                }
                for (place, &unit) in units.iter().enumerate() {
                    layout
                        .rows_of(place)
                        .zip(layout.rows_of(unit as usize))
                        .for_each(|(row, source)| out[row] = pool.at(source));
                }
            }
            Source::Permutation(all) if all.flips() => {
                let pairs = self.sizes[0];
                all.labels(number, placement);
                units.resize(pairs, 0);
                all.layout.spread(&placement.labels, units);
                for (side, out) in (0..).zip(out.chunks_mut(pairs)) {
                    for (row, (out, flipped)) in out.iter_mut().zip(&*units).enumerate() {
                        *out = pool.at(row + pairs * (flipped ^ side) as usize);
                    }
                }
            }
            Source::Permutation(all) if self.native && all.masks.is_some() => {
                gather(out, 0, &self.lists(number, None, scratch).concat());
            }
            Source::Permutation(all) => {
                all.partners(number, placement, units);
                if self.moving == Moving::Together {
                    let samples = (0..).step_by(units.len()).zip(out.chunks_mut(units.len()));
                    return samples.for_each(|(start, out)| gather(out, start, units));
                }
                // A last sample that does not move stays where it is.
                units.extend(units.len() as u32..out.len() as u32);
                gather(out, 0, units);
            }
            Source::Jackknife(_) => unreachable!("a jackknife changes the sizes"),
        }
    }

    /// The rows of each sample, for resamples that change the sizes.
    pub(super) fn lists(
        &self,
        number: u64,
        within: Option<u64>,
        WritingScratch { placement, units }: &mut WritingScratch,
    ) -> Vec<Vec<u32>> {
        let mut samples = vec![Vec::new(); self.sizes.len()];
        let ranges: Vec<_> = Design::samples(&self.sizes).ranges().collect();
        let mut add =
            |row: usize| samples[ranges.partition_point(|rows| rows.end <= row)].push(row as u32);
        match &self.source {
            Source::Bootstrap(resampling) => {
                self.draw_nested(resampling, number, within, units);
                units
                    .iter()
                    .flat_map(|&unit| resampling.layout.rows_of(unit as usize))
                    .for_each(add);
            }
            Source::Jackknife(layout) => {
                let mut left_out = layout.rows_of(number as usize).peekable();
                (0..layout.rows())
                    .filter(|row| left_out.next_if_eq(row).is_none())
                    .for_each(&mut add);
            }
            Source::Permutation(all) => {
                all.labels(number, placement);
                units.clear();
                units.extend(0..all.layout.units as u32);
                if all.is_sampled() && all.masks.is_some() && !self.native {
                    shuffle(&mut all.cursor(!number).stream, units);
                }
                for &unit in &*units {
                    samples[placement.labels[unit as usize] as usize]
                        .extend(all.layout.rows_of(unit as usize).map(|row| row as u32));
                }
            }
        }
        samples
    }
}
