//! Geometric lengths by inversion, for the stationary bootstrap.
//!
//! Inversion takes a logarithm. But the length is a step function of the uniform, so a table of
//! 4,096 cells (16 kB) gives the same length for every cell that holds at most one step.

/// The bits of a word that choose its cell, and those that place it within the cell.
const CELL_BITS: u32 = 12;
const PLACE_BITS: u32 = 20;
const LAST_PLACE: u32 = (1 << PLACE_BITS) - 1;

pub struct Geometric {
    /// 1 / ln(chance that a run goes on).
    rate: f64,
    /// The length at the start of each cell, then the place beyond which it is one less. Zero where
    /// the edges lie too close together.
    cells: Box<[u32; 1 << CELL_BITS]>,
}

impl Geometric {
    pub fn new(mean: f64) -> Self {
        let mut law =
            Self { rate: 1.0 / libm::log1p(-1.0 / mean), cells: Box::new([0; 1 << CELL_BITS]) };
        // From the top down, each length reaches to an edge, counted in cells and places.
        let (mut above, mut length) = (1 << CELL_BITS, 1);
        while length < u32::MAX >> PLACE_BITS {
            let edge = (libm::exp(f64::from(length) / law.rate) * (1u64 << 32) as f64) as u32;
            let cell = (edge >> PLACE_BITS) as usize;
            if cell == above {
                break;
            }
            law.cells[cell..above].fill(length << PLACE_BITS | LAST_PLACE);
            (above, length) = (cell, length + 1);
            law.cells[cell] = length << PLACE_BITS | edge & LAST_PLACE;
        }
        law.cells[above] = 0;
        law
    }

    #[cold]
    pub fn invert(&self, word: u64) -> usize {
        let unit = ((word >> 11) + 1) as f64 / (1u64 << 53) as f64;
        (1.0 + libm::log(unit) * self.rate) as u32 as usize
    }

    /// The length that a random `word` stands for.
    #[inline(always)]
    pub fn of(&self, word: u64) -> usize {
        let (cell, place) = (self.cells[(word >> (64 - CELL_BITS)) as usize], (word >> 32) as u32);
        // Beyond the edge, the difference borrows one from the length.
        let difference = cell.wrapping_sub(place & LAST_PLACE);
        if cell == 0 || difference & LAST_PLACE == 0 {
            return self.invert(word);
        }
        (difference >> PLACE_BITS) as usize
    }
}
