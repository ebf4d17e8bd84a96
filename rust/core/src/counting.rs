//! Counts of events, and of pairs of labels, in one pass over long columns.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x64};

use crate::decimal::EXACT;
use crate::labels::Numbering;
use crate::vector::{read_ahead, vectorised};

const BLOCK: usize = 2048;
/// The rows that are read from one column before the other, so that both keep arriving from memory.
const TURN: usize = 256;

/// Labels as they lie in memory.
#[derive(Clone, Copy)]
pub enum Labels<'a> {
    /// Flags or small numbers.
    Bytes(&'a [u8]),
    /// The numbers that a [`Numbering`] gave.
    Numbers(&'a [u32]),
    /// Whole numbers.
    Integers(&'a [i64]),
    /// Any numbers. The two zeros are one label.
    Floats(&'a [f64]),
}

impl Labels<'_> {
    /// An integer that tells the label of `row` apart. A small whole number stands for itself.
    #[inline(always)]
    fn key(self, row: usize) -> u64 {
        match self {
            Self::Bytes(labels) => labels[row].into(),
            Self::Numbers(labels) => labels[row].into(),
            Self::Integers(labels) => labels[row] as u64,
            Self::Floats(labels) => match (small(labels[row]), labels[row].to_bits()) {
                (key @ ..16, _) => key,
                // Small numbers trade keys with the subnormal numbers that have their bits.
                (_, bits @ ..16) => (bits as f64).to_bits(),
                (_, bits) => bits,
            },
        }
    }

    /// Shifts the keys from `start` on into `cells`, four bits each, and returns all the bits they set.
    #[inline(always)]
    fn shift_into(self, start: usize, cells: &mut [u8]) -> u64 {
        #[inline(always)]
        fn shift<T: Copy>(labels: &[T], cells: &mut [u8], key: impl Fn(T) -> u64) -> u64 {
            read_ahead(&labels[..cells.len()]);
            let mut bits = 0;
            for (cell, &label) in cells.iter_mut().zip(labels) {
                (*cell, bits) = (*cell << 4 | key(label) as u8, bits | key(label));
            }
            bits
        }
        match self {
            Self::Bytes(labels) => shift(&labels[start..], cells, u64::from),
            Self::Numbers(labels) => shift(&labels[start..], cells, u64::from),
            Self::Integers(labels) => shift(&labels[start..], cells, |label| label as u64),
            Self::Floats(labels) => shift(&labels[start..], cells, small),
        }
    }
}

/// A whole number from 0 to 15 as it is; for any other, something greater.
#[inline(always)]
fn small(label: f64) -> u64 {
    let (origin, shifted) = (0.5 * EXACT, label + 0.5 * EXACT);
    if shifted - origin == label { shifted.to_bits() ^ origin.to_bits() } else { u64::MAX }
}

type Writer<'a> = Box<dyn FnMut(&mut [u32]) + 'a>;

/// A column of labels, which is read in order.
pub enum LabelColumn<'a> {
    /// All at hand.
    Held(Labels<'a>),
    /// A function that writes a number for each of the next labels.
    Written(Writer<'a>),
}

/// A column, block by block.
struct Reader<'a> {
    column: LabelColumn<'a>,
    written: [u32; BLOCK],
}

impl Reader<'_> {
    /// Makes `rows` of the open block available.
    fn advance(&mut self, rows: Range<usize>) {
        if let LabelColumn::Written(write) = &mut self.column {
            write(&mut self.written[rows]);
        }
    }

    /// The labels that hold the block from row `start` on, and where in them it begins.
    fn block(&self, start: usize) -> (Labels<'_>, usize) {
        match self.column {
            LabelColumn::Held(labels) => (labels, start),
            LabelColumn::Written(_) => (Labels::Numbers(&self.written), 0),
        }
    }
}

/// Each distinct pair of labels in the first `rows`, which both columns must have, in order of
/// first appearance: where that is, and how often it occurs.
pub fn count_pairs(rows: usize, first: LabelColumn, second: LabelColumn) -> (Vec<usize>, Vec<u64>) {
    let (mut numbering, mut counts) = (Numbering::default(), Vec::<u64>::new());
    let (mut readers, mut cells) =
        ([first, second].map(|column| Reader { column, written: [0; BLOCK] }), [0; BLOCK]);
    for start in (0..rows).step_by(BLOCK) {
        let (cells, mut bits) = (&mut cells[..BLOCK.min(rows - start)], [0; 2]);
        cells.fill(0);
        vectorised!(|| for (done, cells) in (0..).step_by(TURN).zip(cells.chunks_mut(TURN)) {
            for (reader, bits) in readers.iter_mut().zip(&mut bits) {
                reader.advance(done..done + cells.len());
                let (labels, begins) = reader.block(start);
                *bits |= labels.shift_into(begins + done, cells);
            }
        });
        // A block of small labels, all met before, needs no hashing row by row.
        let known = |(pair, count)| Some((numbering.known(&pair)?, count));
        let found: Option<Vec<_>> =
            count_small(cells, bits).and_then(|cells| cells.map(known).collect());
        if let Some(found) = found {
            found.into_iter().for_each(|(number, count)| counts[number as usize] += count);
            continue;
        }
        let [(first, a), (second, b)] = readers.each_ref().map(|reader| reader.block(start));
        for row in 0..cells.len() {
            let number = numbering.number(start + row, (first.key(a + row), second.key(b + row)));
            counts.resize(numbering.firsts.len(), 0);
            counts[number as usize] += 1;
        }
    }
    (numbering.firsts, counts)
}

/// The pairs in `cells` with their counts, if the `bits` of each side's keys show them all below 16.
fn count_small(cells: &[u8], bits: [u64; 2]) -> Option<impl Iterator<Item = ((u64, u64), u64)>> {
    let [most_a @ ..16, most_b @ ..16] = bits else { return None };
    let possible =
        (0..=most_a as u8).flat_map(move |a| (0..=most_b as u8).map(move |b| a << 4 | b));
    let mut counts = [0u16; 256];
    if (most_a + 1) * (most_b + 1) <= 16 {
        // Comparing a vector at a time beats counting row by row.
        let (chunks, rest) = cells.as_chunks::<64>();
        vectorised!(|simd| for wanted in possible.clone() {
            for chunk in chunks {
                let same = u8x64::load_array_ref(simd, chunk).simd_eq(wanted).to_bitmask();
                counts[usize::from(wanted)] += same.count_ones() as u16;
            }
        });
        rest.iter().for_each(|&cell| counts[usize::from(cell)] += 1);
    } else {
        cells.iter().for_each(|&cell| counts[usize::from(cell)] += 1);
    }
    let counted = possible.map(move |cell| (u64::from(cell), u64::from(counts[usize::from(cell)])));
    Some(
        counted
            .filter(|(_, count)| *count > 0)
            .map(|(cell, count)| ((cell >> 4, cell & 15), count)),
    )
}

/// The ones and the zeros among `values`, if there is nothing else.
pub fn count_events<T: Copy + PartialEq + From<u8>>(values: &[T]) -> Option<[u64; 2]> {
    let (one, zero) = (T::from(1), T::from(0));
    // Block by block, so that other data is given up at once.
    values.chunks(BLOCK).try_fold([0, 0], |before, block| {
        let [ones, zeros] = vectorised!(|| block.iter().fold([0, 0], |[ones, zeros], &value| {
            [ones + u64::from(value == one), zeros + u64::from(value == zero)]
        }));
        (ones + zeros == block.len() as u64).then_some([before[0] + ones, before[1] + zeros])
    })
}
