//! Draws with replacement within each stratum.

use super::tiling::{Cursor, Piece, Tile, tiles};
use super::{Layout, Pool};
use crate::random::{Sink, Stream, Uniform, binomial};

/// A power of two, so that an index into a full tile is a bit field.
const TILE: usize = 4096;

/// How many draws pass between asking for a far value and reading it.
const AHEAD: usize = 128;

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

    /// Fills each place of `outs` with an independent draw from that place's stratum: the same
    /// unit of each of the `pools`.
    #[inline(always)]
    pub fn in_order<P: Pool, const K: usize>(
        &self,
        mut stream: Stream,
        pools: [P; K],
        mut outs: [&mut [P::Item]; K],
    ) {
        if !self.is_short {
            return self.in_long_order(stream, pools, outs);
        }
        for piece in &self.tiles[0].pieces {
            let mut writer = Writer::new(pools, &mut outs, piece.start, piece.uniform.bound());
            piece.uniform.draw_short(&mut stream, piece.uniform.bound(), &mut writer);
        }
    }

    #[inline(never)]
    fn in_long_order<P: Pool, const K: usize>(
        &self,
        mut stream: Stream,
        pools: [P; K],
        mut outs: [&mut [P::Item]; K],
    ) {
        for piece in self.tiles.iter().flat_map(|tile| &tile.pieces).filter(|piece| piece.opens) {
            let uniform =
                if piece.closes() { piece.uniform } else { Uniform::new(piece.left as u32) };
            let mut writer = Writer::new(pools, &mut outs, piece.start, uniform.bound());
            if !writer.pools[0].is_far() {
                uniform.draw(&mut stream, uniform.bound(), &mut writer);
                continue;
            }
            // Each pool repeats the draws, so that the cache need hold only one at a time.
            let start = stream.clone();
            for (pool, out) in writer.pools.into_iter().zip(writer.outs) {
                stream = start.clone();
                draw_far(uniform, &mut stream, pool, out);
            }
        }
    }
}

/// Reads each value some draws after asking for it, so that many cache misses overlap.
#[inline(never)]
fn draw_far<P: Pool>(uniform: Uniform, stream: &mut Stream, pool: P, out: &mut [P::Item]) {
    let (mut waiting, mut drawn, size) = ([0; AHEAD], 0usize, out.len());
    uniform.draw(stream, size, &mut |at| {
        pool.ask_for(at);
        let due = std::mem::replace(&mut waiting[drawn % AHEAD], at);
        if let Some(slot) = out.get_mut(drawn.wrapping_sub(AHEAD)) {
            *slot = pool.at(due);
        }
        drawn += 1;
    });
    for place in size.saturating_sub(AHEAD)..size {
        out[place] = pool.at(waiting[place % AHEAD]);
    }
}

/// Writes what each pool holds at each index, one after another.
struct Writer<'a, P: Pool, const K: usize> {
    pools: [P; K],
    outs: [&'a mut [P::Item]; K],
}

impl<'a, P: Pool, const K: usize> Writer<'a, P, K> {
    /// For the `size` units from `start` on.
    #[inline(always)]
    fn new(pools: [P; K], outs: &'a mut [&mut [P::Item]; K], start: usize, size: usize) -> Self {
        let (mut pools, mut outs) = (pools, outs.each_mut().map(|out| &mut **out));
        for (pool, out) in pools.iter_mut().zip(&mut outs) {
            (*pool, *out) = (pool.part(start, size), &mut std::mem::take(out)[start..][..size]);
        }
        Self { pools, outs }
    }
}

impl<P: Pool, const K: usize> Sink for Writer<'_, P, K> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, indices: [usize; N]) {
        for (pool, out) in self.pools.iter().zip(&mut self.outs) {
            let (head, rest) = std::mem::take(out).split_at_mut(N);
            head.iter_mut().zip(indices).for_each(|(slot, index)| *slot = pool.at(index));
            *out = rest;
        }
    }
}
