//! Numbers for labels of any type.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::vector::vectorised;

const FEW: usize = 12;
const BLOCK: usize = 256;

/// Two words that are equal only for equal labels.
pub type Form = [u64; 2];
/// The second word for a label that is too long to have a form.
pub const NO_FORM: u64 = u64::MAX;

/// Gives labels their numbers, from 0 in order of first appearance.
pub struct Numbering<T> {
    seen: FxHashMap<T, u32>,
    /// Where each number's label first appeared.
    pub firsts: Vec<usize>,
    done: usize,
    /// The forms of the first few labels, and their numbers.
    few: Vec<(Form, u32)>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { seen: FxHashMap::default(), firsts: Vec::new(), done: 0, few: Vec::new() }
    }
}

impl<T: Hash + Eq> Numbering<T> {
    #[inline(always)]
    pub(crate) fn known(&self, label: &T) -> Option<u32> {
        self.seen.get(label).copied()
    }

    /// The number of `label`, which is met at `place`.
    #[inline(always)]
    pub(crate) fn number(&mut self, place: usize, label: T) -> u32 {
        self.known(&label).unwrap_or_else(|| self.add(place, label))
    }

    #[inline(never)]
    fn add(&mut self, place: usize, label: T) -> u32 {
        let number = self.firsts.len() as u32;
        self.seen.insert(label, number);
        self.firsts.push(place);
        number
    }

    /// Numbers the next labels, `label(row)` for each row of `out`. While labels are few, comparing
    /// their `forms(rows)` in vectors beats hashing them.
    pub fn fill<N: From<u32>, F: Iterator<Item = Form>>(
        &mut self,
        label: impl Fn(usize) -> T,
        forms: impl Fn(Range<usize>) -> F,
        out: &mut [N],
    ) {
        const UNKNOWN: u32 = u32::MAX;
        let (mut lows, mut highs) = ([0u64; BLOCK], [0u64; BLOCK]);
        for (start, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
            let (mut numbers, are_few) = ([UNKNOWN; BLOCK], self.firsts.len() <= FEW);
            let are_known = are_few
                && vectorised!(|| {
                    let halves = lows.iter_mut().zip(&mut highs);
                    for ((low, high), form) in halves.zip(forms(start..start + out.len())) {
                        (*low, *high) = (form[0], form[1]);
                    }
                    for &(form, known) in &self.few {
                        for ((number, &low), &high) in numbers.iter_mut().zip(&lows).zip(&highs) {
                            let is_same = (low == form[0]) & (high == form[1]);
                            *number = if is_same { known } else { *number };
                        }
                    }
                    out.iter_mut().zip(&numbers).for_each(|(out, &number)| *out = number.into());
                    numbers[..out.len()].iter().fold(0, |most, &number| number.max(most)) < UNKNOWN
                });
            if are_known {
                continue;
            }
            for (at, out) in out.iter_mut().enumerate().filter(|(at, _)| numbers[*at] == UNKNOWN) {
                let (count, row) = (self.firsts.len(), start + at);
                let number = self.number(self.done + row, label(row));
                if count < FEW && number as usize == count && highs[at] != NO_FORM {
                    self.few.push(([lows[at], highs[at]], number));
                }
                *out = number.into();
            }
        }
        self.done += out.len();
    }
}

/// Numbers labels from 0, in order of first appearance.
pub fn number_labels<T: Hash + Eq>(labels: impl IntoIterator<Item = T>) -> Vec<u32> {
    let mut numbering = Numbering::default();
    labels.into_iter().enumerate().map(|(place, label)| numbering.number(place, label)).collect()
}
