//! Counts of events, and of pairs of labels, in one pass over long columns.

use std::ops::Range;

use crate::decimal::EXACT;
use crate::labels::Numbering;
use crate::vector::vectorised;

const BLOCK: usize = 2048;

type Writer<'a> = Box<dyn FnMut(&mut [i64]) + 'a>;

/// A column of labels, which are read in order.
pub enum Labels<'a> {
    /// Flags or small numbers.
    Bytes(&'a [u8]),
    /// Whole numbers.
    Integers(&'a [i64]),
    /// Any numbers. The two zeros are one label.
    Floats(&'a [f64]),
    /// A function that writes a number for each of the next labels.
    Other(Writer<'a>),
}

impl Labels<'_> {
    /// Integers that tell the labels of `rows` apart. Small whole numbers stand for themselves.
    fn keys<'a>(&'a mut self, rows: Range<usize>, room: &'a mut [i64]) -> &'a [i64] {
        #[inline(always)]
        fn convert<T: Copy>(labels: &[T], keys: &mut [i64], key: impl Fn(T) -> i64) {
            keys.iter_mut().zip(labels).for_each(|(out, &label)| *out = key(label));
        }
        // Such numbers trade keys with the subnormal numbers that have their bits.
        let of_float = |label: f64| {
            let (bits, low) = (label.to_bits(), (label + 0.5 * EXACT).to_bits() % 16);
            let other = if bits < 16 { (bits as f64).to_bits() } else { bits };
            (if low as f64 == label { low } else { other }) as i64
        };
        let room = &mut room[..rows.len()];
        match self {
            Self::Integers(labels) => return &labels[rows],
            Self::Bytes(labels) => vectorised!(|| convert(&labels[rows], room, i64::from)),
            Self::Floats(labels) => vectorised!(|| convert(&labels[rows], room, of_float)),
            Self::Other(write) => write(room),
        }
        room
    }
}

/// Each distinct pair of labels in the first `rows`, which both columns must have, in order of
/// first appearance: where that is, and how often it occurs.
pub fn count_pairs(rows: usize, mut first: Labels, mut second: Labels) -> (Vec<usize>, Vec<u64>) {
    let (mut numbering, mut counts) = (Numbering::default(), Vec::<u64>::new());
    let mut rooms = ([0; BLOCK], [0; BLOCK]);
    for start in (0..rows).step_by(BLOCK) {
        let block = start..rows.min(start + BLOCK);
        let (first, second) =
            (first.keys(block.clone(), &mut rooms.0), second.keys(block, &mut rooms.1));
        let pairs = first.iter().copied().zip(second.iter().copied());
        // A block of small labels, all met before, needs no hashing row by row.
        let known = |(pair, count)| Some((numbering.known(&pair)?, count));
        let found: Option<Vec<_>> =
            count_small(pairs.clone()).and_then(|cells| cells.map(known).collect());
        if let Some(found) = found {
            found.into_iter().for_each(|(number, count)| counts[number as usize] += count);
            continue;
        }
        for (place, pair) in (start..).zip(pairs) {
            let number = numbering.number(place, pair);
            counts.resize(numbering.firsts.len(), 0);
            counts[number as usize] += 1;
        }
    }
    (numbering.firsts, counts)
}

/// The pairs that occur in a block, with their counts, if every label is below 16.
fn count_small(
    pairs: impl ExactSizeIterator<Item = (i64, i64)>,
) -> Option<impl Iterator<Item = ((i64, i64), u64)>> {
    let (mut cells, mut bits) = ([0u8; BLOCK], (0, 0));
    let cells = &mut cells[..pairs.len()];
    vectorised!(|| for (cell, (a, b)) in cells.iter_mut().zip(pairs) {
        (*cell, bits) = ((a << 4 | b) as u8, (bits.0 | a, bits.1 | b));
    });
    if (bits.0 | bits.1) >> 4 != 0 {
        return None;
    }
    let (most_a, most_b) = (bits.0 as u8, bits.1 as u8);
    let possible = (0..=most_a).flat_map(move |a| (0..=most_b).map(move |b| a << 4 | b));
    let mut counts = [0u16; 256];
    if usize::from(most_a + 1) * usize::from(most_b + 1) <= 16 {
        // Comparing a vector at a time beats counting row by row.
        vectorised!(|| for wanted in possible.clone() {
            let (mut lanes, (chunks, rest)) = ([0u8; 64], cells.as_chunks::<64>());
            for chunk in chunks {
                lanes
                    .iter_mut()
                    .zip(chunk)
                    .for_each(|(lane, &cell)| *lane += u8::from(cell == wanted));
            }
            let late = rest.iter().filter(|&&cell| cell == wanted).count() as u16;
            counts[usize::from(wanted)] = late + lanes.into_iter().map(u16::from).sum::<u16>();
        });
    } else {
        cells.iter().for_each(|&cell| counts[usize::from(cell)] += 1);
    }
    let counted = possible.map(move |cell| (i64::from(cell), u64::from(counts[usize::from(cell)])));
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
