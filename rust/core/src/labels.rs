//! Numbers and counts for labels of any type.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::vector::vectorised;

const BLOCK: usize = 4096;

/// Gives labels their numbers, from 0 in order of first appearance.
pub struct Numbering<T> {
    seen: FxHashMap<T, u32>,
    /// Where each number's label first appeared.
    pub firsts: Vec<usize>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { seen: FxHashMap::default(), firsts: Vec::new() }
    }
}

impl<T: Hash + Eq> Numbering<T> {
    /// The number of `label`, which is met at `place`.
    #[inline(always)]
    pub fn number(&mut self, place: usize, label: T) -> u32 {
        self.seen.get(&label).copied().unwrap_or_else(|| self.add(place, label))
    }

    #[inline(never)]
    fn add(&mut self, place: usize, label: T) -> u32 {
        let number = self.firsts.len() as u32;
        self.seen.insert(label, number);
        self.firsts.push(place);
        number
    }
}

/// Numbers labels from 0, in order of first appearance.
pub fn number_labels<T: Hash + Eq>(labels: impl IntoIterator<Item = T>) -> Vec<u32> {
    let mut numbering = Numbering::default();
    labels.into_iter().enumerate().map(|(place, label)| numbering.number(place, label)).collect()
}

/// Each distinct pair of labels in order of first appearance: where that is, and how often it occurs.
pub fn count_pairs<A, B>(first: &[A], second: &[B]) -> (Vec<usize>, Vec<u64>)
where
    A: Copy + Into<i64>,
    B: Copy + Into<i64>,
{
    let (mut numbering, mut counts) = (Numbering::default(), Vec::<u64>::new());
    let blocks = first.chunks(BLOCK).zip(second.chunks(BLOCK));
    for (start, (first, second)) in (0..).step_by(BLOCK).zip(blocks) {
        let pairs = first.iter().zip(second).map(|(&a, &b)| (a.into(), b.into()));
        // A block of small labels, all met before, needs no hashing row by row.
        let known = |(pair, count)| Some((*numbering.seen.get(&pair)?, count));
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
    let (mut cells, mut bits) = ([0u8; BLOCK], 0);
    let cells = &mut cells[..pairs.len()];
    vectorised!(|| for (cell, (a, b)) in cells.iter_mut().zip(pairs) {
        (*cell, bits) = ((a << 4 | b) as u8, bits | a | b);
    });
    if bits >> 4 != 0 {
        return None;
    }
    // Rows take turns among four counters, so that none waits for the one before.
    let (mut counts, (fours, rest)) = ([[0u16; 4]; 256], cells.as_chunks::<4>());
    for four in fours {
        (0..4).for_each(|turn| counts[usize::from(four[turn])][turn] += 1);
    }
    rest.iter().for_each(|&cell| counts[usize::from(cell)][0] += 1);
    let met = (0..).zip(counts).filter(|(_, turns)| *turns != [0; 4]);
    Some(met.map(|(cell, turns)| ((cell >> 4, cell & 15), turns.into_iter().map(u64::from).sum())))
}

/// The ones and the zeros among `values`, if there is nothing else.
pub fn count_events<T: Copy + PartialEq + From<u8>>(values: &[T]) -> Option<[u64; 2]> {
    let (one, zero) = (T::from(1), T::from(0));
    let counts = vectorised!(|| values.iter().fold([0, 0], |[ones, zeros], &value| {
        [ones + u64::from(value == one), zeros + u64::from(value == zero)]
    }));
    (counts[0] + counts[1] == values.len() as u64).then_some(counts)
}
