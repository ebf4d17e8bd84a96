//! Two-group splits and sign flips as bit masks.
//!
//! A split starts from independent bits of about the right density, then sets or clears randomly
//! chosen ones until the count is right. Nothing in that favours a position, so every subset of
//! that size is equally likely.

use rustc_hash::FxHashMap;

use super::Layout;
use super::tiling::{Cursor, Piece, Tile, tiles};
use crate::random::{Hypergeometric, Rng, Stream};

const TILE: usize = 16_384;

/// Independent bits, each set with chance `numerator / 2^depth`, at `depth` words per 64.
#[derive(Clone, Copy)]
struct Density {
    numerator: u32,
    depth: u32,
}

impl Density {
    /// The cheapest start for marking `marked` of `units`: deeper costs words and saves repairs.
    fn cheapest(marked: usize, units: usize) -> Self {
        let (size, share) = (units as f64, marked as f64 / units as f64);
        let at =
            |depth: u32| Self { numerator: (share * f64::from(1 << depth) + 0.5) as u32, depth };
        let cost = |density: &Self| {
            let chance = f64::from(density.numerator) / f64::from(1 << density.depth);
            let miss =
                (size * (chance - share)).abs().max(0.8 * (size * chance * (1.0 - chance)).sqrt());
            let hit_rate = if chance < share { 1.0 - share } else { share };
            f64::from(density.depth) * units.div_ceil(64) as f64
                + 2.0 * miss / hit_rate.max(1.0 / size)
        };
        let useful =
            (0..8).map(at).filter(|density| density.depth == 0 || density.numerator % 2 == 1);
        useful.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("depth 0 is always there")
    }

    #[inline(always)]
    fn word(&self, stream: &mut Stream) -> u64 {
        if self.depth == 0 {
            return u64::from(self.numerator).wrapping_neg();
        }
        // Each binary digit of the chance, from the last, halves it or halves its complement.
        let mut word = stream.next_u64();
        for digit in 1..self.depth {
            let fresh = stream.next_u64();
            word = if self.numerator >> digit & 1 == 1 { word | fresh } else { word & fresh };
        }
        word
    }
}

pub struct Masks {
    pub tiles: Vec<Tile>,
    /// For each stratum, how many units are marked and how to start. Flips have no quota.
    quotas: Option<Vec<(usize, Density)>>,
}

impl Masks {
    /// Marks `marked[s]` units of stratum `s`; with `None`, marks each unit with chance one half.
    pub fn new(layout: &Layout, marked: Option<Vec<usize>>, one_tile: bool) -> Self {
        let mut known = FxHashMap::default();
        let quota = |(marked, stratum): (usize, &super::layout::Stratum)| {
            let units = stratum.units.len();
            (
                marked,
                *known.entry((marked, units)).or_insert_with(|| Density::cheapest(marked, units)),
            )
        };
        Self {
            tiles: tiles(layout, if one_tile { layout.units } else { TILE }),
            quotas: marked
                .map(|marked| marked.into_iter().zip(&layout.strata).map(quota).collect()),
        }
    }

    /// Writes the mask of `tile` at the start of `buffer`, which has room for two and a word more.
    /// Tiles must be met in order.
    #[inline(always)]
    pub fn fill(&self, cursor: &mut Cursor, tile: &Tile, buffer: &mut [u64]) {
        let words = tile.units.len().div_ceil(64);
        let Some(quotas) = &self.quotas else {
            let mut stream = cursor.stream.clone();
            buffer[..words].iter_mut().for_each(|word| *word = stream.next_u64());
            cursor.stream = stream;
            return;
        };
        if let [piece] = &tile.pieces[..] {
            return split(cursor, piece, quotas[piece.stratum], &mut buffer[..words]);
        }
        let (mask, scratch) = buffer.split_at_mut(words + 1);
        mask.fill(0);
        for piece in &tile.pieces {
            let part = &mut scratch[..piece.len().div_ceil(64)];
            split(cursor, piece, quotas[piece.stratum], part);
            let offset = piece.start - tile.units.start;
            for (at, &word) in (offset / 64..).zip(part.iter()) {
                let shifted = u128::from(word) << (offset % 64);
                mask[at] |= shifted as u64;
                mask[at + 1] |= (shifted >> 64) as u64;
            }
        }
    }
}

#[inline(always)]
fn split(cursor: &mut Cursor, piece: &Piece, (quota, density): (usize, Density), mask: &mut [u64]) {
    if piece.opens {
        cursor.owed = quota;
    }
    let mut wanted = cursor.owed;
    if !piece.closes() {
        let (total, marked, drawn) = (piece.left as u64, wanted as u64, piece.len() as u64);
        wanted = Hypergeometric { total, marked, drawn }.sample(&mut cursor.stream) as usize;
        cursor.owed -= wanted;
    }
    let mut stream = cursor.stream.clone();
    let (last, full) = mask.split_last_mut().expect("a piece has units");
    *last = density.word(&mut stream) & (u64::MAX >> (piece.len().wrapping_neg() % 64));
    let mut found = last.count_ones() as usize;
    for word in full {
        *word = density.word(&mut stream);
        found += word.count_ones() as usize;
    }
    let mut wrong = found.abs_diff(wanted);
    if wrong > 0 {
        // Bits that differ from `target` may change; the loop has no branch but its exit.
        let target = u64::from(found < wanted).wrapping_neg();
        let mut repair = |word: &mut u64, at: usize| {
            let change = (*word ^ target) & (1 << (at % 64));
            *word ^= change;
            wrong -= usize::from(change != 0);
            wrong > 0
        };
        if let [only] = mask {
            let mut word = *only;
            piece.uniform.until(&mut stream, |at| repair(&mut word, at));
            *only = word;
        } else {
            piece.uniform.until(&mut stream, |at| repair(&mut mask[at / 64], at));
        }
    }
    cursor.stream = stream;
}
