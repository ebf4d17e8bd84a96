//! Draws with replacement within each stratum.

use super::Layout;
use super::tiling::{Cursor, Piece, Tile, tiles};
use crate::random::{Sink, Stream, Uniform, binomial};

/// A power of two, so that an index into a full tile is a bit field.
const TILE: usize = 4096;

/// So many values fit the second-level cache.
const CACHED: usize = 1 << 16;

/// Draws for statistics that ignore order. Binomials share a stratum's draws among its tiles.
pub struct Draws {
    pub tiles: Vec<Tile>,
    /// Whether there is one tile, of short strata.
    is_short: bool,
}

impl Draws {
    pub fn new(layout: &Layout) -> Self {
        let tiles = tiles(layout, TILE);
        let is_short = |tile: &Tile| tile.pieces.iter().all(|piece| piece.len() <= Uniform::SHORT);
        Self { is_short: matches!(&tiles[..], [tile] if is_short(tile)), tiles }
    }

    /// How many draws fall in `piece`. Pieces must be met in order.
    #[inline(always)]
    pub fn count(cursor: &mut Cursor, piece: &Piece) -> usize {
        if piece.opens {
            cursor.owed = piece.left;
        }
        if piece.closes() {
            return cursor.owed;
        }
        let (part, whole) = (piece.len() as u64, piece.left as u64);
        let count = binomial(&mut cursor.stream, cursor.owed as u64, part, whole) as usize;
        cursor.owed -= count;
        count
    }

    /// Feeds `sink` with `count` offsets below the length of `piece`.
    #[inline(always)]
    pub fn within(stream: &mut Stream, piece: &Piece, count: usize, sink: &mut impl Sink) {
        if piece.len() == TILE {
            // The same draws; a constant bound turns the multiplications into shifts.
            const { Uniform::new(TILE as u32) }.draw(stream, count, sink);
        } else {
            piece.uniform.draw(stream, count, sink);
        }
    }

    /// Visits the units of one resample, stratum after stratum.
    #[inline(always)]
    pub fn each(&self, stream: Stream, mut visit: impl FnMut(usize)) {
        if self.is_short {
            // Short strata are whole, so they need no cursor, and the stream stays in registers.
            let mut stream = stream;
            for piece in &self.tiles[0].pieces {
                piece
                    .uniform
                    .draw_short(&mut stream, piece.len(), &mut |at| visit(piece.start + at));
            }
            return;
        }
        let mut cursor = Cursor::from(stream);
        for piece in self.tiles.iter().flat_map(|tile| &tile.pieces) {
            let count = Self::count(&mut cursor, piece);
            let (start, stream) = (piece.start, &mut cursor.stream);
            if piece.len() <= Uniform::SHORT {
                piece.uniform.draw_short(stream, count, &mut |at| visit(start + at));
            } else {
                Self::within(stream, piece, count, &mut |at| visit(start + at));
            }
        }
    }

    /// Fills each place of `units` with an independent draw from that place's stratum.
    #[inline(always)]
    pub fn in_order<T>(&self, mut stream: Stream, units: &mut [T], cast: impl Fn(usize) -> T) {
        if !self.is_short {
            return self.in_long_order(stream, units, cast);
        }
        for piece in &self.tiles[0].pieces {
            let mut writer = Writer(&mut units[piece.start..], |at| cast(piece.start + at));
            piece.uniform.draw_short(&mut stream, piece.len(), &mut writer);
        }
    }

    #[inline(never)]
    fn in_long_order<T>(&self, mut stream: Stream, units: &mut [T], cast: impl Fn(usize) -> T) {
        for piece in self.tiles.iter().flat_map(|tile| &tile.pieces).filter(|piece| piece.opens) {
            let (start, size) = (piece.start, piece.left);
            let uniform = if piece.closes() { piece.uniform } else { Uniform::new(size as u32) };
            let units = &mut units[start..start + size];
            if size <= CACHED {
                uniform.draw(&mut stream, size, &mut Writer(units, |at| cast(start + at)));
                continue;
            }
            // Where `cast` reads the data, its cache misses overlap best in a loop of their own. A
            // run takes whole words, so the draws are the same.
            let mut run = [0; 1200];
            for units in units.chunks_mut(run.len()) {
                uniform.draw(&mut stream, units.len(), &mut Writer(&mut run, |at| start + at));
                units.iter_mut().zip(&run).for_each(|(out, &unit)| *out = cast(unit));
            }
        }
    }
}

/// Writes what a function makes of each index, one after another.
struct Writer<'a, T, F>(&'a mut [T], F);

impl<T, F: Fn(usize) -> T> Sink for Writer<'_, T, F> {
    #[inline(always)]
    fn take<const P: usize>(&mut self, indices: [usize; P]) {
        let (head, rest) = std::mem::take(&mut self.0).split_at_mut(P);
        head.iter_mut().zip(indices).for_each(|(slot, index)| *slot = self.1(index));
        self.0 = rest;
    }
}
