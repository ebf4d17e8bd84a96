//! Numbers for labels of any type.

use std::hash::Hash;

use fearless_simd::{prelude::*, u32x16, u64x8};
use rustc_hash::FxHashMap;

use crate::vector::{read_ahead, vectorised};

const FEW: usize = 12;
const BLOCK: usize = 256;
const UNKNOWN: u32 = u32::MAX;

/// Two words that stand for a label, though not every label is told apart by them.
pub type Form = [u64; 2];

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

    /// Numbers the next labels, one for each of `forms` and `out`. `label(row)` gives one, and
    /// whether it alone has its form. While labels are few, comparing forms beats hashing them.
    pub fn fill(&mut self, forms: &[Form], label: impl Fn(usize) -> (T, bool), out: &mut [u32]) {
        let parts = forms.chunks(BLOCK).zip(out.chunks_mut(BLOCK));
        for (start, (forms, out)) in (0..).step_by(BLOCK).zip(parts) {
            if self.firsts.len() > FEW {
                out.fill(UNKNOWN);
            } else if recognise(&self.few, forms, out) {
                continue;
            }
            for (at, out) in out.iter_mut().enumerate().filter(|(_, out)| **out == UNKNOWN) {
                let (count, (label, is_told)) = (self.firsts.len(), label(start + at));
                *out = self.number(self.done + start + at, label);
                if count < FEW && *out as usize == count && is_told {
                    self.few.push((forms[at], *out));
                }
            }
        }
        self.done += out.len();
    }

    /// As [`Self::fill`], where `forms(start, room)` writes the forms of the rows from `start` on.
    pub fn fill_with(
        &mut self,
        forms: impl Fn(usize, &mut [Form]),
        label: impl Fn(usize) -> (T, bool),
        out: &mut [u32],
    ) {
        let mut room = [[0; 2]; BLOCK];
        for (start, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
            let room = &mut room[..out.len()];
            if self.firsts.len() <= FEW {
                forms(start, room);
            }
            self.fill(room, |row| label(start + row), out);
        }
    }
}

/// Writes the number of each of `forms` that is among the `few`, and tells whether all were.
fn recognise(few: &[(Form, u32)], forms: &[Form], out: &mut [u32]) -> bool {
    let (forms, (out, rest)) = (forms.as_chunks::<16>().0, out.as_chunks_mut::<16>());
    rest.fill(UNKNOWN);
    vectorised!(|simd| {
        let mut most = u32x16::splat(simd, 0);
        for (forms, out) in forms.iter().zip(out) {
            read_ahead(forms);
            let words = forms.as_flattened().as_chunks::<8>().0;
            let halves = [
                u64x8::load_array_ref(simd, &words[0]).deinterleave(words[1]),
                u64x8::load_array_ref(simd, &words[2]).deinterleave(words[3]),
            ];
            let mut found = [u64x8::splat(simd, UNKNOWN.into()); 2];
            for &(form, number) in few {
                for (found, (lows, highs)) in found.iter_mut().zip(halves) {
                    let is_same = lows.simd_eq(form[0]) & highs.simd_eq(form[1]);
                    *found = is_same.select(u64x8::splat(simd, number.into()), *found);
                }
            }
            let numbers = found[0].narrow(found[1]);
            numbers.store_slice(out);
            most = most.max(numbers);
        }
        most.reduce_max() < UNKNOWN && rest.is_empty()
    })
}

/// Numbers labels from 0, in order of first appearance.
pub fn number_labels<T: Hash + Eq>(labels: impl IntoIterator<Item = T>) -> Vec<u32> {
    let mut numbering = Numbering::default();
    labels.into_iter().enumerate().map(|(place, label)| numbering.number(place, label)).collect()
}
