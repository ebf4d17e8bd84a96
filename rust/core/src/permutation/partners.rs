//! The column that many outcomes share, re-paired, in the forms that the sieve reads.

use fearless_simd::{f32x16, prelude::*};

use super::panel::{PANEL_BYTES, Rough, Row};
use crate::products::Sources;
use crate::scheme::Arrangements;
use crate::statistic::{LANES, Lanes};
use crate::vector::vectorised;

#[derive(Default)]
pub struct Partners {
    sources: Sources,
    moved: Vec<Lanes>,
    /// Blocks of eight arrangements, with one entry for each unit.
    rough: Vec<[f32; LANES]>,
    /// One arrangement after another.
    full: Vec<f64>,
    units: usize,
}

impl Partners {
    /// How many arrangements to load at once.
    pub fn most_arrangements(units: usize) -> usize {
        (PANEL_BYTES / (24 * units)).clamp(LANES, 1024)
    }

    /// Loads `values`, which are column `shared`, under `count` arrangements from `first` on.
    pub fn load(
        &mut self,
        arrangements: &Arrangements,
        (shared, values): (usize, &[f64]),
        first: u64,
        count: usize,
    ) {
        self.units = values.len();
        self.sources.load(arrangements, None, shared == 1, first, count);
        self.sources.gather(values, &mut self.moved);
        self.rough.clear();
        self.rough.extend(self.moved.iter().map(|lanes| lanes.0.map(|value| value as f32)));
        self.full.clear();
        for block in self.moved.chunks(self.units) {
            (0..LANES).for_each(|lane| self.full.extend(block.iter().map(|lanes| lanes.0[lane])));
        }
    }

    pub fn of(&self, place: usize) -> &[f64] {
        &self.full[place * self.units..][..self.units]
    }

    /// Sets `out` to each arrangement's sum of products with `scores`. Rough sums never reach a
    /// result, so they may fuse their operations.
    pub fn sum_roughly(&self, scores: &[Rough], out: &mut Vec<Rough>) {
        out.resize(self.rough.len() / self.units * LANES, Rough::default());
        vectorised!(|simd| for (out, block) in
            out.chunks_mut(LANES).zip(self.rough.chunks(self.units))
        {
            let mut sums = [f32x16::splat(simd, 0.0); LANES];
            for (score, partners) in scores.iter().zip(block) {
                let score = score.load(simd);
                for (sum, &partner) in sums.iter_mut().zip(partners) {
                    *sum = score.mul_add(f32x16::splat(simd, partner), *sum);
                }
            }
            out.iter_mut().zip(sums).for_each(|(out, sum)| sum.store_slice(&mut out.0));
        });
    }
}
