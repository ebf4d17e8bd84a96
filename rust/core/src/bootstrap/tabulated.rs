//! The sums of very many outcomes, looked up in tables: one row for each three units.
//!
//! A unit that is drawn up to three times adds a subset of its score and twice its score. The few
//! draws beyond three are added one by one.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use super::resampling::{Resampling, Sampler};
use super::summed::Series;
use super::unit_scores::UnitScores;
use crate::Result;
use crate::panel::{Row, SubsetSumTable};
use crate::run::Runner;
use crate::statistic::{LANES, Lanes, Real};
use crate::vector::{Aligned, by_lane, vectorised};

/// From this many outcomes the tables repay listing the resamples. They add in another order than
/// single outcomes do, so a run must not be split into narrower ones.
pub const TABULATED_OUTCOMES: usize = 64;
const MOST_UNITS: usize = 4096;
/// Each has listings and sums of its own.
const MOST_STRATA: usize = 16;
const BLOCK: usize = 2048;
/// The most units times resamples that are listed once for all outcomes, at about a byte each.
const MOST_LISTED: usize = 42 << 20;

/// One stratum under a block of resamples.
struct Listing {
    subsets: SubsetSumTable<6, 6>,
    /// For eight resamples side by side, the unit of each draw beyond that unit's third. Units count
    /// from 1, and 0 pads the shorter lists.
    extras: Vec<Vec<[u16; LANES]>>,
}

pub struct Tabulated<'a> {
    resampling: &'a Resampling,
    resamples: usize,
    /// The first blocks. Any others are listed again for each tile of outcomes.
    listed: Vec<Vec<Listing>>,
}

impl<'a> Tabulated<'a> {
    /// `None` where tables do not pay.
    pub fn new(
        resampling: &'a Resampling,
        outcomes: usize,
        resamples: usize,
        runner: &Runner,
    ) -> Result<Option<Self>> {
        let (units, strata) = (resampling.layout.units, resampling.layout.strata.len());
        let pays = strata <= MOST_STRATA && (LANES * strata..=MOST_UNITS).contains(&units);
        if !pays
            || outcomes < TABULATED_OUTCOMES
            || !matches!(resampling.sampler, Sampler::Draws(_))
        {
            return Ok(None);
        }
        let mut tabulated = Self { resampling, resamples, listed: Vec::new() };
        let blocks = resamples.div_ceil(BLOCK).min(MOST_LISTED / (BLOCK * units.max(256)));
        let list = |(): &mut (), block, _: &Runner| Ok(tabulated.list(block));
        tabulated.listed = runner.quietly().map(blocks, (2 * BLOCK * units) as f64, || (), list)?;
        Ok(Some(tabulated))
    }

    /// How many outcomes to pass at once: few stay in the cache, and many share a listing.
    pub fn tile(&self) -> usize {
        let lists_again = self.listed.len() * BLOCK < self.resamples;
        let wanted =
            if lists_again { 8 } else { self.resampling.layout.units.div_ceil(256).min(4) };
        LANES * wanted.min(500_000 / self.resamples).max(1)
    }

    fn numbers(&self, block: usize) -> Range<usize> {
        block * BLOCK..self.resamples.min((block + 1) * BLOCK)
    }

    fn list(&self, block: usize) -> Vec<Listing> {
        let (Resampling { layout, key, .. }, numbers) = (self.resampling, self.numbers(block));
        // Counts have mean 1, so 256 is never reached.
        let mut counts = vec![0u8; numbers.len() * layout.units];
        for (number, counts) in numbers.clone().zip(counts.chunks_mut(layout.units)) {
            self.resampling.each_unit(key.stream(number as u64), |unit| counts[unit] += 1);
        }
        let of_stratum = |units: &Range<usize>| {
            let mut subsets = SubsetSumTable::default();
            let mut extras = vec![Vec::new(); numbers.len().div_ceil(LANES)];
            subsets.load(2 * units.len(), 1, numbers.len(), |resample, _, mask| {
                let counts = &counts[resample * layout.units..][units.clone()];
                let (rows, mut found) = (&mut extras[resample / LANES], 0);
                for (run, (word, counts)) in mask.iter_mut().zip(counts.chunks(32)).enumerate() {
                    let mut beyond = 0u32;
                    *word = counts.iter().rfold(0, |word, &count| {
                        beyond = beyond << 1 | u32::from(count > 3);
                        word << 2 | u64::from(count.min(3))
                    });
                    while beyond != 0 {
                        let at = beyond.trailing_zeros() as usize;
                        for _ in 3..counts[at] {
                            rows.resize(rows.len().max(found + 1), [0; LANES]);
                            rows[found][resample % LANES] = (32 * run + at + 1) as u16;
                            found += 1;
                        }
                        beyond &= beyond - 1;
                    }
                }
            });
            Listing { subsets, extras }
        };
        layout.strata.iter().map(|stratum| of_stratum(&stratum.units)).collect()
    }

    /// For each column, each unit's scores and then their doubles, one outcome to a lane.
    fn scores(&self, sources: &[UnitScores]) -> Vec<Vec<Lanes>> {
        let units = self.resampling.layout.units;
        let mut columns = vec![vec![Lanes::of(0.0); 2 * units]; sources[0].columns.per_pool()];
        for (lane, source) in sources.iter().enumerate() {
            source.each(0..units, |unit, scores| {
                for (column, &score) in columns.iter_mut().zip(scores) {
                    (column[2 * unit].0[lane], column[2 * unit + 1].0[lane]) = (score, 2.0 * score);
                }
            });
        }
        columns
    }

    pub fn replicates(&self, sources: &[UnitScores], runner: &Runner) -> Result<Vec<Series>> {
        let (shape, strata) = (&sources[0].columns, &self.resampling.layout.strata);
        let tiles: Vec<_> = sources.chunks(LANES).map(|tile| self.scores(tile)).collect();
        let blank = |_| Series::blank(self.resamples, !shape.pairs.is_empty());
        let mut all: Vec<_> = sources.iter().map(blank).collect();
        // An odd number of cache lines between outcomes spreads them over the cache's sets.
        let apart = (shape.per_pool() * BLOCK) | LANES;
        let (mut tables, mut sums, mut open) = (Vec::new(), Vec::new(), Aligned::default());
        let open = open.get(strata.len() * LANES * apart);
        let mut columns = vec![0.0; shape.len() * BLOCK];
        for block in 0..self.resamples.div_ceil(BLOCK) {
            runner.check()?;
            let fresh = (block >= self.listed.len()).then(|| self.list(block));
            let (listings, numbers) =
                (fresh.as_ref().unwrap_or_else(|| &self.listed[block]), self.numbers(block));
            for ((tile, sources), all) in
                tiles.iter().zip(sources.chunks(LANES)).zip(all.chunks_mut(LANES))
            {
                for ((listing, stratum), open) in
                    listings.iter().zip(strata).zip(open.chunks_mut(LANES * apart))
                {
                    for (column, scores) in tile.iter().enumerate() {
                        let scores = &scores[2 * stratum.units.start..2 * stratum.units.end];
                        listing.sum(scores, &mut tables, &mut sums);
                        by_lane(&sums, &mut open[column * BLOCK..], apart);
                    }
                }
                for (lane, (source, series)) in sources.iter().zip(all).enumerate() {
                    columns.fill(0.0);
                    for (stratum, open) in strata.iter().zip(open.chunks(LANES * apart)) {
                        let own = &open[lane * apart..][..shape.per_pool() * BLOCK];
                        let pool = &mut columns[stratum.pool * shape.per_pool() * BLOCK..];
                        shape.close_columns(own, stratum.units.len() as f64, pool, BLOCK);
                    }
                    let errors = series.errors.get_mut(numbers.clone()).unwrap_or_default();
                    let values = &mut series.values[numbers.clone()];
                    source.columns.evaluate(&columns, BLOCK, values, errors);
                }
            }
        }
        Ok(all)
    }
}

impl Listing {
    fn sum(&self, scores: &[Lanes], tables: &mut Vec<Lanes>, sums: &mut Vec<Lanes>) {
        self.subsets.sum_rows(0, scores, tables, sums);
        // The tables are done with, so their room holds the single scores.
        tables.resize(tables.len().max(scores.len() / 2 + 1), Lanes::default());
        tables[0] = Lanes::of(0.0);
        tables[1..].iter_mut().zip(scores.iter().step_by(2)).for_each(|(to, from)| *to = *from);
        let singles = &tables[..];
        vectorised!(|simd| for (out, rows) in sums.chunks_exact_mut(LANES).zip(&self.extras) {
            let mut totals = [f64x8::splat(simd, 0.0); LANES];
            for units in rows {
                for (total, &unit) in totals.iter_mut().zip(units) {
                    *total += singles[usize::from(unit)].load(simd);
                }
            }
            for (out, total) in out.iter_mut().zip(totals) {
                *out = Lanes::of_vector(out.load(simd) + total);
            }
        });
    }
}
