//! Resamples that weight the rows, and so need a fit of their own.

use std::ops::Range;

use super::{Job, Outputs};
use crate::Result;
use crate::bootstrap::resampling::{Resampling, Sampler};
use crate::inference::Influence;
use crate::linear::basis::{add_combination, norm};
use crate::linear::normal_equations::{Factor, packed};
use crate::products::dots;
use crate::run::{Pace, Runner};
use crate::scheme::{Cursor, Draws};
use crate::statistic::{LANES, Lanes};
use crate::vector::{add_multiple, dot};

/// The units whose products are made at once, few enough to stay in the cache.
const STRIP: usize = 256;

impl Job<'_> {
    pub(super) fn refits(&self, outputs: Outputs, runner: &Runner) -> Result<()> {
        let (count, rank, rows) = (outputs[0].len(), self.basis().len(), self.residuals.len());
        let entries = packed(rank + 1, 0);
        let each_entry = if outputs[rank].is_empty() { 0.02 } else { 0.5 };
        let pace = Pace {
            nanos: rows as f64 * (1.0 + each_entry * entries as f64),
            least: (4_000_000 / entries).clamp(LANES, 128),
        };
        runner.at_most(pace.least).fill_stage(
            outputs,
            count,
            pace,
            || (Vec::new(), Factor::default(), Vec::new()),
            |(counts, factor, change), part, outputs, runner| {
                let (values, errors) = outputs.split_at_mut(rank);
                let stride = part.len().next_multiple_of(LANES);
                let sums = self.weighted_sums(part.clone(), counts, runner)?;
                for (place, number) in part.enumerate() {
                    factor.reset(rank, |entry| sums[entry * stride + place]);
                    change.clear();
                    change.extend((0..rank).map(|own| sums[packed(rank, own) * stride + place]));
                    factor.solve(change);
                    if !errors[0].is_empty() {
                        runner.check()?;
                        let mut weights = vec![0.0; self.resampling.layout.units];
                        self.resampling.weights(number as u64, &mut weights);
                        let own = self.sandwich(&weights, Some((factor, change)));
                        errors.iter_mut().zip(own).for_each(|(all, own)| all[place] = own);
                    }
                    change
                        .iter_mut()
                        .zip(&self.coordinates)
                        .for_each(|(change, own)| *change += own);
                    for (column, values) in values.iter_mut().enumerate() {
                        values[place] = match factor.determines(&self.model.contrasts[column]) {
                            true => self.model.coefficient(column, change, self.unit),
                            false => f64::NAN,
                        };
                    }
                }
                Ok(())
            },
        )
    }

    /// Adds the products of a row's basis values and residual with each other, packed.
    #[inline(always)]
    fn add_products(&self, row: usize, values: &mut Vec<f64>, products: &mut [f64]) {
        values.clear();
        values.extend(self.basis().iter().map(|vector| vector[row]).chain([self.residuals[row]]));
        for (a, &value) in values.iter().enumerate() {
            products[packed(a, 0)..]
                .iter_mut()
                .zip(&values[..=a])
                .for_each(|(product, other)| *product += value * other);
        }
    }

    /// For each resample, the weighted sum of each product: a matrix product with the counts.
    fn weighted_sums(
        &self,
        numbers: Range<usize>,
        weights: &mut Vec<Lanes>,
        runner: &Runner,
    ) -> Result<Vec<f64>> {
        let Resampling { layout, sampler: Sampler::Draws(draws), key } = self.resampling else {
            unreachable!("pairs are drawn")
        };
        let (blocks, entries) = (
            numbers.len().div_ceil(LANES),
            packed(self.basis().len() + 1, 0).next_multiple_of(LANES),
        );
        let stride = blocks * LANES;
        let (mut sums, mut part) = (vec![0.0; entries * stride], vec![0.0; LANES * stride]);
        let (mut values, mut products, mut strip) =
            (Vec::new(), vec![0.0; entries], vec![Lanes::default(); entries / LANES * STRIP]);
        let mut cursors: Vec<Cursor> =
            numbers.map(|number| key.stream(number as u64).into()).collect();
        for piece in draws.tiles.iter().flat_map(|tile| &tile.pieces) {
            // The counts lie strip by strip, and within a strip block by block.
            let (strips, mut counts) =
                (piece.len().div_ceil(STRIP), vec![[0u16; LANES]; piece.len()]);
            weights.resize(strips * blocks * STRIP, Lanes::default());
            for (block, cursors) in cursors.chunks_mut(LANES).enumerate() {
                counts.fill([0; LANES]);
                for (lane, cursor) in cursors.iter_mut().enumerate() {
                    let count = Draws::count(cursor, piece);
                    Draws::within(&mut cursor.stream, piece, count, &mut |at: usize| {
                        counts[at][lane] += 1
                    });
                }
                for (number, counts) in counts.chunks(STRIP).enumerate() {
                    let weights = &mut weights[number * blocks * STRIP + block * counts.len()..];
                    weights.iter_mut().zip(counts).for_each(|(weight, count)| {
                        *weight = Lanes::each(|lane| count[lane].into())
                    });
                }
            }
            for (start, weights) in
                (0..piece.len()).step_by(STRIP).zip(weights.chunks(blocks * STRIP))
            {
                runner.check()?;
                let length = STRIP.min(piece.len() - start);
                for place in 0..length {
                    products.fill(0.0);
                    layout
                        .rows_of(piece.start + start + place)
                        .for_each(|row| self.add_products(row, &mut values, &mut products));
                    strip
                        .chunks_mut(STRIP)
                        .zip(products.chunks(LANES))
                        .for_each(|(tile, products)| tile[place] = Lanes::load(products));
                }
                for (tile, sums) in strip.chunks(STRIP).zip(sums.chunks_mut(LANES * stride)) {
                    dots(&tile[..length], &weights[..blocks * length], &mut part, stride);
                    add_multiple(sums, &part, 1.0);
                }
            }
        }
        Ok(sums)
    }

    /// The standard errors under `weights`, given the refit's factor and its change in coordinates.
    pub(super) fn sandwich(&self, weights: &[f64], refit: Option<(&Factor, &[f64])>) -> Vec<f64> {
        let (layout, mut residuals) = (&self.resampling.layout, self.residuals.clone());
        for (vector, change) in self.basis().iter().zip(refit.iter().flat_map(|refit| refit.1)) {
            add_multiple(&mut residuals, vector, -change);
        }
        let mut pulls = vec![0.0; residuals.len()];
        let error = |(column, contrast): (usize, &Vec<f64>)| {
            let mut contrast = contrast.clone();
            refit.iter().for_each(|(factor, _)| factor.solve(&mut contrast));
            pulls.fill(0.0);
            add_combination(&mut pulls, self.basis(), &contrast);
            pulls.iter_mut().zip(&residuals).for_each(|(pull, residual)| *pull *= residual);
            let variance = if layout.is_clustered() {
                let total = |unit| layout.rows_of(unit).map(|row| pulls[row]).sum::<f64>();
                weights.iter().enumerate().map(|(unit, weight)| weight * total(unit).powi(2)).sum()
            } else {
                crate::vector::sum_of(weights, &pulls, |weight, pull| weight * pull * pull)
            };
            self.error(column, f64::sqrt(variance))
        };
        self.model.contrasts.iter().enumerate().map(error).collect()
    }

    /// From leaving out each row or cluster.
    pub(super) fn accelerations(&self, runner: &Runner) -> Result<Vec<f64>> {
        let (rank, layout, contrasts) =
            (self.basis().len(), &self.resampling.layout, &self.model.contrasts);
        let mut influences: Vec<_> =
            contrasts.iter().map(|contrast| Influence::new(1, norm(contrast))).collect();
        let (mut values, mut products) = (Vec::new(), vec![0.0; packed(rank + 1, 0)]);
        let identity: Vec<f64> =
            (0..rank).flat_map(|a| (0..=a).map(move |b| f64::from(u8::from(a == b)))).collect();
        let mut factor = Factor::default();
        for unit in 0..layout.units {
            if unit % STRIP == 0 {
                runner.check()?;
            }
            products.fill(0.0);
            layout.rows_of(unit).for_each(|row| self.add_products(row, &mut values, &mut products));
            let mut change: Vec<f64> =
                products[packed(rank, 0)..][..rank].iter().map(|pull| -pull).collect();
            let room = 1.0 - (0..rank).map(|a| products[packed(a, a)]).sum::<f64>();
            // One row needs no solving, unless some coefficient rests on it alone.
            let factor = (layout.is_clustered() || room < 1e-6)
                .then(|| factor.reset(rank, |entry| identity[entry] - products[entry]));
            match &factor {
                Some(factor) => factor.solve(&mut change),
                None => change.iter_mut().for_each(|change| *change /= room),
            }
            for (influence, contrast) in influences.iter_mut().zip(contrasts) {
                let known = factor.as_ref().is_none_or(|factor| factor.determines(contrast));
                influence.add(0, if known { dot(contrast, &change) } else { f64::NAN }, 1.0);
            }
        }
        Ok(influences.iter().map(|influence| influence.finish(0.0).acceleration).collect())
    }
}
