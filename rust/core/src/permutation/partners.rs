//! The column that many outcomes share, re-paired, in the forms that the sieve reads.

use fearless_simd::{f32x16, prelude::*};

use crate::panel::{PANEL_BYTES, Rough, Row};
use crate::products::write_sources;
use crate::scheme::{Arrangements, Placement};
use crate::statistic::LANES;
use crate::vector::vectorised;

/// The products that are added up before they join the total. That bounds the rounding.
const RUN: usize = 64;

#[derive(Default)]
pub struct Partners {
    /// One arrangement after another.
    full: Vec<f64>,
    /// Blocks of eight arrangements, with one entry for each unit.
    rough: Vec<[f32; LANES]>,
    units: usize,
}

impl Partners {
    /// How many arrangements to load at once.
    pub fn most_arrangements(units: usize) -> usize {
        (PANEL_BYTES / (24 * units)).clamp(LANES, 1024)
    }

    /// At most so many roundings lie between a score and a sum that holds it, with a few to spare.
    pub fn depth(units: usize) -> f64 {
        (8 + units.min(RUN) + units / RUN) as f64
    }

    /// Loads `values`, which are column `shared`, under `count` arrangements from `first` on.
    pub fn load(
        &mut self,
        arrangements: &Arrangements,
        (shared, values): (usize, &[f64]),
        first: u64,
        count: usize,
    ) {
        let (units, mut placement) = (values.len(), Placement::default());
        let mut sources = vec![0; units];
        self.units = units;
        self.full.resize(count * units, 0.0);
        self.rough.resize(count.div_ceil(LANES) * units, [0.0; LANES]);
        for (place, full) in self.full.chunks_mut(units).enumerate() {
            let number = first + place as u64;
            write_sources(arrangements, None, shared == 1, number, &mut placement, &mut sources);
            let rough = &mut self.rough[place / LANES * units..];
            for ((full, rough), &source) in full.iter_mut().zip(rough).zip(&sources) {
                *full = values[source as usize];
                rough[place % LANES] = *full as f32;
            }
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
            let mut totals = [f32x16::splat(simd, 0.0); LANES];
            for (scores, block) in scores.chunks(RUN).zip(block.chunks(RUN)) {
                let mut sums = [f32x16::splat(simd, 0.0); LANES];
                for (score, partners) in scores.iter().zip(block) {
                    let score = score.load(simd);
                    for (sum, &partner) in sums.iter_mut().zip(partners) {
                        *sum = score.mul_add(f32x16::splat(simd, partner), *sum);
                    }
                }
                totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
            }
            out.iter_mut().zip(totals).for_each(|(out, total)| total.store_slice(&mut out.0));
        });
    }
}
