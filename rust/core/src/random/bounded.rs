//! Unbiased bounded integers, several from each 64-bit word.
//!
//! Multiplying a word by a bound leaves an index in the high half and a fresh word in the low
//! half. A chain of such steps reads off the mixed-radix digits of one integer below the product
//! of the bounds, so one rejection test serves them all (Brackett-Rozinsky and Lemire 2024).
//! An index costs one multiplication. Every draw, shuffle and subset is made of these.

use std::sync::LazyLock;

use crate::random::{Rng, Stream};

/// Products of bounds stay below this, so that few words are rejected.
const PRODUCT_BITS: u32 = 60;

/// An index below `bound`; `word` becomes what is left for the next.
#[inline(always)]
fn peel(word: &mut u64, bound: u64) -> usize {
    let wide = u128::from(*word) * u128::from(bound);
    *word = wide as u64;
    let index = (wide >> 64) as u64;
    // SAFETY: a word is below 2^64, so the product is below `bound * 2^64` unless both are zero.
    // Knowing this, the compiler drops checks of the index.
    unsafe { std::hint::assert_unchecked(index < bound || bound == 0) };
    index as usize
}

/// Receives indices. Its limits are checked once for a run of them, which keeps checks out of the loop.
pub trait Sink {
    /// Whether it can take `count` more indices, each below `bound`, which is not zero.
    fn accepts(&self, bound: usize, count: usize) -> bool;

    /// `turn` counts the indices of one word; it is 0 for those of a last, part-used word.
    ///
    /// # Safety
    ///
    /// [`Self::accepts`] must have returned true for a bound above `index`, and for a count that
    /// covers this call and every call since.
    unsafe fn take(&mut self, turn: usize, index: usize);
}

impl<F: FnMut(usize)> Sink for F {
    #[inline(always)]
    fn accepts(&self, _bound: usize, _count: usize) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn take(&mut self, _turn: usize, index: usize) {
        self(index);
    }
}

/// The uniform law on `0..bound`.
#[derive(Clone, Copy)]
pub struct Uniform {
    bound: u32,
    per_word: u32,
    /// The bound to the power `per_word`.
    product: u64,
    /// 2^64 modulo `product`: so many words are rejected, and the rest share out evenly.
    threshold: u64,
}

impl Uniform {
    /// The largest bound of which a word holds eight indices.
    pub const SHORT: usize = 181;

    pub const fn new(bound: u32) -> Self {
        let per_word = match bound {
            _ if bound as usize <= Self::SHORT => 8,
            ..=1024 => 6,
            1025..=4096 => 5,
            4097..=1_048_576 => 3,
            1_048_577..=0x4000_0000 => 2,
            _ => 1,
        };
        let product = (bound as u64).pow(per_word);
        Self { bound, per_word, product, threshold: product.wrapping_neg() % product }
    }

    pub fn bound(&self) -> usize {
        self.bound as usize
    }

    #[inline(always)]
    fn word(&self, stream: &mut Stream) -> u64 {
        loop {
            let word = stream.next_u64();
            if word.wrapping_mul(self.product) >= self.threshold {
                return word;
            }
        }
    }

    /// One index, at the price of a whole word.
    #[inline(always)]
    pub fn one(&self, stream: &mut Stream) -> usize {
        peel(&mut self.word(stream), self.bound.into())
    }

    /// Feeds indices to `visit` until it returns false.
    #[inline(always)]
    pub fn until(&self, stream: &mut Stream, mut visit: impl FnMut(usize) -> bool) {
        let (mut word, mut left) = (0, 0);
        loop {
            if left == 0 {
                (word, left) = (self.word(stream), self.per_word);
            }
            left -= 1;
            if !visit(peel(&mut word, self.bound.into())) {
                return;
            }
        }
    }

    /// Feeds `count` indices, each below the bound, to `sink`.
    #[inline(always)]
    pub fn draw(&self, stream: &mut Stream, count: usize, sink: &mut impl Sink) {
        match self.per_word {
            8 => self.draw_by::<8>(stream, count, sink),
            6 => self.draw_by::<6>(stream, count, sink),
            5 => self.draw_by::<5>(stream, count, sink),
            3 => self.draw_by::<3>(stream, count, sink),
            2 => self.draw_by::<2>(stream, count, sink),
            _ => self.draw_by::<1>(stream, count, sink),
        }
    }

    /// As [`Self::draw`], for a bound of at most [`Self::SHORT`].
    #[inline(always)]
    pub fn draw_short(&self, stream: &mut Stream, count: usize, sink: &mut impl Sink) {
        debug_assert!(self.bound() <= Self::SHORT);
        self.draw_by::<8>(stream, count, sink);
    }

    #[inline(always)]
    fn draw_by<const P: usize>(&self, stream: &mut Stream, count: usize, sink: &mut impl Sink) {
        let bound = u64::from(self.bound);
        assert!(bound > 0 && sink.accepts(self.bound(), count));
        // A local copy keeps the state in registers.
        let mut local = stream.clone();
        for _ in 0..count / P {
            let mut indices = [0; P];
            // What is left after the last index is the word times the product, so it settles the
            // rejection without another multiplication.
            loop {
                let mut word = local.next_u64();
                let halfway = word.wrapping_mul(bound.wrapping_pow(P as u32 / 2));
                for (turn, index) in indices.iter_mut().enumerate() {
                    // The same word as the chain would reach, without waiting for it.
                    if P >= 6 && turn == P / 2 {
                        word = halfway;
                    }
                    *index = peel(&mut word, bound);
                }
                if word >= self.threshold {
                    break;
                }
            }
            for (turn, &index) in indices.iter().enumerate() {
                // SAFETY: the sink accepts `count` indices below `bound`. `peel` gives such
                // indices, and the two loops make `count` calls between them.
                unsafe { sink.take(turn, index) };
            }
        }
        if !count.is_multiple_of(P) {
            let mut word = self.word(&mut local);
            for _ in 0..count % P {
                // SAFETY: as above.
                unsafe { sink.take(0, peel(&mut word, bound)) };
            }
        }
        *stream = local;
    }
}

/// Puts `items` in uniformly random order (Fisher-Yates).
#[inline(always)]
pub fn shuffle<T>(stream: &mut Stream, items: &mut [T]) {
    // With their lengths known, the shortest unroll.
    match items.len() {
        2 => shuffle_short(stream, &mut items[..2]),
        3 => shuffle_short(stream, &mut items[..3]),
        4 => shuffle_short(stream, &mut items[..4]),
        length if length < FACTORIALS.len() => shuffle_short(stream, items),
        _ => *stream = shuffle_long(stream.clone(), items),
    }
}

#[inline(always)]
fn shuffle_short<T>(stream: &mut Stream, items: &mut [T]) {
    let mut word = word_for(stream, FACTORIALS[items.len()]);
    for left in (2..=items.len()).rev() {
        items.swap(left - 1, peel(&mut word, left as u64));
    }
}

/// The factorials that one word can serve.
const FACTORIALS: [u64; 20] = {
    let (mut all, mut count) = ([1; 20], 2);
    while count < all.len() {
        (all[count], count) = (all[count - 1] * count as u64, count + 1);
    }
    all
};

/// A word from which indices whose bounds multiply to `product` can be peeled without bias.
#[inline(always)]
fn word_for(stream: &mut Stream, product: u64) -> u64 {
    let mut word = stream.next_u64();
    // The threshold is below the product, so the division is rarely needed.
    if word.wrapping_mul(product) < product {
        let threshold = product.wrapping_neg() % product;
        while word.wrapping_mul(product) < threshold {
            word = stream.next_u64();
        }
    }
    word
}

/// The uniform law on the subsets of one size among at most 64 items, where one word can draw it.
#[derive(Clone, Copy)]
pub struct Subset {
    items: u64,
    picks: u64,
    product: u64,
    /// Turns the picks into the subset, where it is quicker to pick those left out.
    flip: u64,
}

impl Subset {
    pub fn new(size: usize, items: usize) -> Option<Self> {
        let (picks, items) =
            (size.min(items - size) as u64, Some(items as u64).filter(|&items| items <= 64)?);
        let product = (items - picks + 1..=items).try_fold(1u64, u64::checked_mul)?;
        let flip = if picks == size as u64 { 0 } else { u64::MAX >> (64 - items) };
        (product >> PRODUCT_BITS == 0).then_some(Self { items, picks, product, flip })
    }

    /// One subset as bits, by Floyd's method.
    #[inline(always)]
    pub fn draw(&self, stream: &mut Stream) -> u64 {
        let (mut word, mut bits) = (word_for(stream, self.product), 0u64);
        for last in self.items - self.picks..self.items {
            let pick = peel(&mut word, last + 1);
            bits |= 1 << pick | (bits >> pick & 1) << last;
        }
        bits ^ self.flip
    }
}

/// The most items whose subsets of one size a byte can count.
const LISTED_ITEMS: usize = 10;

/// For each count of items, its subsets in order of size.
static LISTED: LazyLock<Vec<u16>> = LazyLock::new(|| {
    let mut all = vec![0];
    for items in 0..=LISTED_ITEMS {
        all.extend(0..1 << items);
        all[1 << items..].sort_by_key(|subset: &u16| subset.count_ones());
    }
    all
});

/// Uniform subsets of several small sets that lie side by side, all drawn from one word.
pub struct SmallSubsets {
    /// Where each set's subsets are listed, how many there are, and its first bit.
    sets: Vec<(u16, u8, u8)>,
    items: usize,
    product: u64,
    listed: &'static [u16],
}

impl SmallSubsets {
    /// Takes as many `sets` as fit, each the size of its subset and its count of items.
    pub fn new(sets: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut subsets = Self { sets: Vec::new(), items: 0, product: 1, listed: &LISTED };
        for (size, items) in sets {
            if items > LISTED_ITEMS || subsets.items + items > PRODUCT_BITS as usize {
                break;
            }
            let (mut first, mut ways) = (1 << items, 1);
            for smaller in 0..size {
                (first, ways) = (first + ways, ways * (items - smaller) / (smaller + 1));
            }
            subsets.sets.push((first as u16, ways as u8, subsets.items as u8));
            (subsets.items, subsets.product) =
                (subsets.items + items, subsets.product * ways as u64);
        }
        subsets
    }

    pub fn sets(&self) -> usize {
        self.sets.len()
    }

    pub fn items(&self) -> usize {
        self.items
    }

    #[inline(always)]
    pub fn draw(&self, stream: &mut Stream) -> u64 {
        let (mut word, mut bits) = (word_for(stream, self.product), 0);
        for &(first, ways, shift) in &self.sets {
            let subset = self.listed[usize::from(first) + peel(&mut word, ways.into())];
            bits |= u64::from(subset) << shift;
        }
        bits
    }
}

/// The stream goes by value, so that it stays in registers here and in the caller.
fn shuffle_long<T>(mut local: Stream, items: &mut [T]) -> Stream {
    let mut left = items.len();
    left = shuffle_by::<1, T>(&mut local, items, left, 1 << (PRODUCT_BITS / 2));
    left = shuffle_by::<2, T>(&mut local, items, left, 1 << (PRODUCT_BITS / 4 - 1));
    left = shuffle_by::<4, T>(&mut local, items, left, 1 << (PRODUCT_BITS / 6 - 1));
    left = shuffle_by::<6, T>(&mut local, items, left, 6);
    left = shuffle_by::<2, T>(&mut local, items, left, 2);
    shuffle_by::<1, T>(&mut local, items, left, 1);
    local
}

/// Settles places from the end, `P` to a word, while more than `stop` are open.
#[inline(always)]
fn shuffle_by<const P: usize, T>(
    stream: &mut Stream,
    items: &mut [T],
    mut left: usize,
    stop: usize,
) -> usize {
    assert!(left <= items.len() && P <= stop + 1);
    let start = items.as_mut_ptr();
    // What remains of a word is the word times the product, as in `word_for`. Products only fall,
    // so an earlier one settles nearly every test.
    let mut ceiling = u64::MAX;
    while left > stop {
        let (mut word, mut picks) = (stream.next_u64(), [0; P]);
        for (step, pick) in picks.iter_mut().enumerate() {
            *pick = peel(&mut word, (left - step) as u64);
        }
        if word < ceiling {
            ceiling = (0..P).map(|step| (left - step) as u64).product();
            if word < ceiling && word < ceiling.wrapping_neg() % ceiling {
                continue;
            }
        }
        for chosen in picks {
            left -= 1;
            // SAFETY: by the assertion, the round began with `P <= left <= items.len()`. So `left`
            // is now a place in `items`, and `chosen` was peeled with the bound `left + 1`.
            unsafe { std::ptr::swap(start.add(left), start.add(chosen)) };
        }
    }
    left
}
