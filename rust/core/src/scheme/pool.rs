//! What stands for each row when a resample is written out: its value, or a function of its number.
//!
//! One generic loop then writes both values and indices.

use crate::numeric::vector::prefetch;

/// So many bytes fit the second-level cache.
const CACHED: usize = 1 << 19;

/// Values in a slice, or [`Numbered`] rows.
pub trait Pool: Copy {
    type Item: Copy;

    /// The `count` rows from `start` on, numbered from 0.
    fn part(self, start: usize, count: usize) -> Self;

    fn at(self, row: usize) -> Self::Item;

    /// Whether a random read is likely to miss the cache.
    fn is_far(self) -> bool {
        false
    }

    /// Starts `row` on its way into the cache.
    fn ask_for(self, _row: usize) {}
}

impl<T: Copy> Pool for &[T] {
    type Item = T;

    #[inline(always)]
    fn part(self, start: usize, count: usize) -> Self {
        &self[start..][..count]
    }

    #[inline(always)]
    fn at(self, row: usize) -> T {
        self[row]
    }

    fn is_far(self) -> bool {
        size_of_val(self) > CACHED
    }

    #[inline(always)]
    fn ask_for(self, row: usize) {
        prefetch(self.as_ptr().wrapping_add(row));
    }
}

/// What a function makes of each row's number, counted from an offset.
#[derive(Clone, Copy)]
pub struct Numbered<F>(pub usize, pub F);

impl<T: Copy, F: Fn(usize) -> T + Copy> Pool for Numbered<F> {
    type Item = T;

    #[inline(always)]
    fn part(self, start: usize, _count: usize) -> Self {
        Self(self.0 + start, self.1)
    }

    #[inline(always)]
    fn at(self, row: usize) -> T {
        self.1(self.0 + row)
    }
}
