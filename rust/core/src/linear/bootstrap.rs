//! The bootstrap of a model's coefficients.

use std::ops::Range;

use super::basis::{add_combination, inflation, norm};
use super::normal_equations::{Factor, packed};
use super::{Model, Scaled};
use crate::bootstrap::resampling::{Resampling, Sampler};
use crate::bootstrap::{Bootstrap, Bootstrapped, Scheme};
use crate::data::Design;
use crate::error::ensure;
use crate::inference::{Advice, Expansion, Influence, Method, Replicates, StandardErrors};
use crate::matrix::unless_undefined;
use crate::products::{Sources, dots, tiles};
use crate::random::Rng;
use crate::run::{Pace, Runner};
use crate::scheme::{Cursor, Draws, draw_in_order};
use crate::statistic::{LANES, Lanes};
use crate::vector::{add_multiple, dot, sum};
use crate::{Control, Result};

/// The units whose products are made at once, few enough to stay in the cache.
const STRIP: usize = 256;

/// How a model's data is resampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ModelScheme {
    /// Rows, or clusters, with replacement.
    #[default]
    Pairs,
    /// The fitted values, plus centred residuals drawn with replacement.
    Residual,
    /// The fitted values, plus the residuals with a random sign for each row or cluster.
    Wild,
}

/// The options of a bootstrap of a model.
#[derive(Clone, Debug, Default)]
pub struct ModelBootstrap {
    /// The options that every bootstrap has, but for its scheme.
    pub bootstrap: Bootstrap,
    /// How the data is resampled.
    pub scheme: ModelScheme,
    /// A label for each row; a cluster is drawn, or signed, as one.
    pub clusters: Option<Vec<u32>>,
}

struct Job<'a> {
    model: &'a Model<'a>,
    scheme: ModelScheme,
    resampling: &'a Resampling,
    coordinates: Vec<f64>,
    residuals: Vec<f64>,
    /// For a wild bootstrap of single rows, HC3's factors; otherwise empty.
    inflations: Vec<f64>,
    unit: f64,
    /// How far rounding may move a coordinate.
    noise: f64,
}

impl ModelBootstrap {
    fn resampling(&self, model: &Model) -> Result<Resampling> {
        Bootstrap { scheme: Scheme::Iid, ..self.bootstrap }.check()?;
        ensure!(
            model.rows() > model.columns.len(),
            "the model is saturated: it leaves no residuals for a bootstrap to vary"
        );
        ensure!(
            self.clusters.is_none() || self.scheme != ModelScheme::Residual,
            "cluster does not apply to scheme='residual', which draws residuals one by one; use 'wild'"
        );
        let design = Design {
            clusters: self.clusters.as_deref(),
            sizes: &[model.rows()],
            ..Design::default()
        };
        let resampling = Resampling::new(&design, Scheme::Iid, self.bootstrap.seed)?;
        resampling.check_size().map(|()| resampling)
    }

    /// The result for each coefficient of `response`; `None` where its interval is undefined.
    pub fn run(
        &self,
        model: &Model,
        response: usize,
        control: &Control,
    ) -> Result<Vec<Option<Bootstrapped>>> {
        let resampling = self.resampling(model)?;
        let job = Job::new(model, response, self.scheme, &resampling)?;
        let (count, request, rank) =
            (self.bootstrap.resamples, self.bootstrap.request, model.columns.len());
        let (units, fitted) = (
            resampling.layout.units as f64,
            if self.clusters.is_some() { 1.0 } else { rank as f64 },
        );
        let advice = Advice::new(
            if self.scheme == ModelScheme::Pairs {
                Method::ExpandedBca
            } else {
                Method::Studentized
            },
            Expansion { variance_factor: units / (units - fitted), df: units - fitted },
        );
        control.start(|runner| {
            let studentized = advice.resolve(request.method) == Method::Studentized;
            runner.expect(count as u64 * (1 + u64::from(studentized)));
            let (mut values, mut errors) = (
                vec![vec![0.0; count]; rank],
                vec![vec![0.0; if studentized { count } else { 0 }]; rank],
            );
            job.replicates(&mut values, runner)?;
            if studentized {
                job.all_errors(&mut errors, runner)?;
            }
            if runner.is_part() {
                return Ok(vec![None; rank]);
            }
            let (own_errors, mut accelerations) = (
                studentized.then(|| {
                    job.errors(&vec![1.0; resampling.layout.units], job.residuals.clone())
                }),
                None,
            );
            let conclude = |(column, (values, errors)): (usize, (Vec<f64>, Vec<f64>))| {
                let estimate = model.coefficient(column, &job.coordinates, job.unit);
                let tolerance = job.noise * norm(&model.contrasts[column]) * job.unit
                    / model.columns[column].unit;
                let errors = own_errors
                    .as_ref()
                    .map(|own| StandardErrors { estimate: Some(own[column]), values: errors });
                let replicates = Replicates { estimate, tolerance, values, errors };
                let acceleration = || {
                    if accelerations.is_none() {
                        accelerations = Some(job.accelerations(runner)?);
                    }
                    Ok(accelerations.as_ref().map_or(f64::NAN, |all: &Vec<f64>| all[column]))
                };
                let interval =
                    unless_undefined(column, replicates.interval(request, &advice, acceleration))?;
                Ok(interval.map(|interval| Bootstrapped {
                    interval,
                    replicates: replicates.values,
                    drew_rows: true,
                }))
            };
            values.into_iter().zip(errors).enumerate().map(conclude).collect()
        })
    }

    /// The rows of the design matrix in resample `number`, and the response that goes with them.
    pub fn resample(
        &self,
        model: &Model,
        response: usize,
        number: u64,
    ) -> Result<(Vec<usize>, Vec<f64>)> {
        let resampling = self.resampling(model)?;
        let job = Job::new(model, response, self.scheme, &resampling)?;
        let (values, (weights, residuals)) =
            (model.response(response)?.values, job.materialise(number));
        let copies = |(unit, weight): (usize, f64)| std::iter::repeat_n(unit, weight as usize);
        let rows: Vec<usize> = weights
            .into_iter()
            .enumerate()
            .flat_map(copies)
            .flat_map(|unit| resampling.layout.rows_of(unit))
            .collect();
        let response = rows
            .iter()
            .map(|&row| (values[row] + (residuals[row] - job.residuals[row])) * job.unit)
            .collect();
        Ok((rows, response))
    }
}

impl<'a> Job<'a> {
    fn new(
        model: &'a Model,
        response: usize,
        scheme: ModelScheme,
        resampling: &'a Resampling,
    ) -> Result<Self> {
        let Scaled { values: mut residuals, unit } = model.response(response)?;
        let noise = 16.0 * f64::EPSILON * norm(&residuals);
        let coordinates = model.basis.remove_from(&mut residuals);
        let inflates = scheme == ModelScheme::Wild && !resampling.layout.is_clustered();
        let inflations = if inflates {
            model.leverages().into_iter().map(inflation).collect()
        } else {
            Vec::new()
        };
        Ok(Self { model, scheme, resampling, coordinates, residuals, inflations, unit, noise })
    }

    fn basis(&self) -> &[Vec<f64>] {
        &self.model.basis.vectors
    }

    /// The residuals that a fixed design draws from.
    fn pool(&self) -> Vec<f64> {
        let mean = if self.scheme == ModelScheme::Residual {
            sum(&self.residuals) / self.residuals.len() as f64
        } else {
            0.0
        };
        self.residuals.iter().map(|residual| residual - mean).collect()
    }

    /// With a fixed design, the row whose residual each row takes; past the last row, negated.
    fn write_sources(&self, number: u64, sources: &mut [u32]) {
        let (layout, mut stream, rows) =
            (&self.resampling.layout, self.resampling.key.stream(number), sources.len());
        if self.scheme == ModelScheme::Residual {
            return draw_in_order(layout, stream, sources, |row| row as u32);
        }
        let mut word = 0;
        for unit in 0..layout.units {
            word = if unit % 64 == 0 { stream.next_u64() } else { word >> 1 };
            layout
                .rows_of(unit)
                .for_each(|row| sources[row] = (row + rows * (word & 1) as usize) as u32);
        }
    }

    /// A resample as each unit's weight, and each row's departure from the fitted value.
    fn materialise(&self, number: u64) -> (Vec<f64>, Vec<f64>) {
        let (mut weights, pool) = (vec![1.0; self.resampling.layout.units], self.pool());
        if self.scheme == ModelScheme::Pairs {
            self.resampling.weights(number, &mut weights);
            return (weights, pool);
        }
        let mut sources = vec![0; pool.len()];
        self.write_sources(number, &mut sources);
        let value = |source: u32| {
            pool.get(source as usize)
                .copied()
                .unwrap_or_else(|| -pool[source as usize - pool.len()])
        };
        (weights, sources.into_iter().map(value).collect())
    }

    /// Writes resample `place` of each coefficient, from the change in the coordinates.
    fn record(
        &self,
        change: &mut [f64],
        factor: Option<&Factor>,
        place: usize,
        outputs: &mut [&mut [f64]],
    ) {
        change.iter_mut().zip(&self.coordinates).for_each(|(change, own)| *change += own);
        for (column, output) in outputs.iter_mut().enumerate() {
            let known =
                factor.is_none_or(|factor| factor.determines(&self.model.contrasts[column]));
            output[place] =
                if known { self.model.coefficient(column, change, self.unit) } else { f64::NAN };
        }
    }

    fn replicates(&self, values: &mut [Vec<f64>], runner: &Runner) -> Result<()> {
        let (count, rank, rows) = (values[0].len(), values.len(), self.residuals.len());
        let outputs = values.iter_mut().map(Vec::as_mut_slice).collect();
        if self.scheme == ModelScheme::Pairs {
            let entries = packed(rank + 1, 0);
            let pace = Pace {
                nanos: rows as f64 * (1.0 + 0.02 * entries as f64),
                least: (4_000_000 / entries).clamp(LANES, 128),
            };
            return runner.at_most(pace.least).fill_stage(
                outputs,
                count,
                pace,
                Vec::new,
                |weights, part, outputs, runner| {
                    let stride = part.len().next_multiple_of(LANES);
                    let sums = self.weighted_sums(part.clone(), weights, runner)?;
                    for place in 0..part.len() {
                        let factor = Factor::new(rank, |entry| sums[entry * stride + place]);
                        let mut change: Vec<f64> =
                            (0..rank).map(|own| sums[packed(rank, own) * stride + place]).collect();
                        factor.solve(&mut change);
                        self.record(&mut change, Some(&factor), place, outputs);
                    }
                    Ok(())
                },
            );
        }
        let (basis, pool) = (tiles(self.basis()), self.pool());
        let pace = Pace {
            nanos: rows as f64 * (1.5 + 0.02 * rank as f64),
            least: (65_536 / rows).clamp(LANES, 256),
        };
        runner.at_most(pace.least).fill_stage(
            outputs,
            count,
            pace,
            || (Sources::default(), Vec::new()),
            |(sources, moved), part, outputs, _| {
                let stride = part.len().next_multiple_of(LANES);
                sources.load_with(rows, part.len(), |place, sources| {
                    self.write_sources((part.start + place) as u64, sources)
                });
                sources.gather(&pool, moved);
                let mut sums = vec![0.0; basis.len() * LANES * stride];
                basis
                    .iter()
                    .zip(sums.chunks_mut(LANES * stride))
                    .for_each(|(tile, out)| dots(tile, moved, out, stride));
                for place in 0..part.len() {
                    self.record(
                        &mut (0..rank).map(|own| sums[own * stride + place]).collect::<Vec<_>>(),
                        None,
                        place,
                        outputs,
                    );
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

    fn all_errors(&self, errors: &mut [Vec<f64>], runner: &Runner) -> Result<()> {
        let (count, nanos) =
            (errors[0].len(), (self.residuals.len() * errors.len() * errors.len()) as f64);
        runner.fill_stage(
            errors.iter_mut().map(Vec::as_mut_slice).collect(),
            count,
            Pace::each(nanos),
            || (),
            |(), part, outputs, _| {
                for (place, number) in part.enumerate() {
                    let (weights, departures) = self.materialise(number as u64);
                    outputs
                        .iter_mut()
                        .zip(self.errors(&weights, departures))
                        .for_each(|(output, error)| output[place] = error);
                }
                Ok(())
            },
        )
    }

    /// The standard errors in a resample: classical for drawn residuals, and otherwise a sandwich.
    fn errors(&self, weights: &[f64], mut residuals: Vec<f64>) -> Vec<f64> {
        let (basis, layout, model) = (self.basis(), &self.resampling.layout, self.model);
        let mut by_row = vec![0.0; residuals.len()];
        layout.spread(weights, &mut by_row);
        let weighted = |vector: &[f64]| {
            vector.iter().zip(&by_row).map(|(value, weight)| value * weight).collect::<Vec<_>>()
        };
        let factor = (self.scheme == ModelScheme::Pairs).then(|| {
            let row = |(a, vector): (usize, Vec<f64>)| {
                basis[..=a].iter().map(|other| dot(&vector, other)).collect::<Vec<_>>()
            };
            let gram: Vec<f64> =
                basis.iter().map(|vector| weighted(vector)).enumerate().flat_map(row).collect();
            Factor::new(basis.len(), |entry| gram[entry])
        });
        let solve = |vector: &mut [f64]| factor.iter().for_each(|factor| factor.solve(vector));
        let pulled = weighted(&residuals);
        let mut change: Vec<f64> = basis.iter().map(|vector| -dot(vector, &pulled)).collect();
        solve(&mut change);
        add_combination(&mut residuals, basis, &change);
        residuals
            .iter_mut()
            .zip(&self.inflations)
            .for_each(|(residual, factor)| *residual *= factor);
        let error = |(contrast, column): (&Vec<f64>, &Scaled)| {
            let size = if self.scheme == ModelScheme::Residual {
                norm(contrast) * norm(&residuals)
            } else {
                let (mut contrast, mut pulls) = (contrast.clone(), vec![0.0; residuals.len()]);
                solve(&mut contrast);
                add_combination(&mut pulls, basis, &contrast);
                let of_unit =
                    |unit| layout.rows_of(unit).map(|row| pulls[row] * residuals[row]).sum::<f64>();
                weights
                    .iter()
                    .enumerate()
                    .map(|(unit, weight)| weight * of_unit(unit).powi(2))
                    .sum::<f64>()
                    .sqrt()
            };
            if size > self.noise * norm(contrast) { size * self.unit / column.unit } else { 0.0 }
        };
        model.contrasts.iter().zip(&model.columns).map(error).collect()
    }

    /// From leaving out each row or cluster.
    fn accelerations(&self, runner: &Runner) -> Result<Vec<f64>> {
        let (rank, layout, contrasts) =
            (self.basis().len(), &self.resampling.layout, &self.model.contrasts);
        let mut influences: Vec<_> =
            contrasts.iter().map(|contrast| Influence::new(1, norm(contrast))).collect();
        let (mut values, mut products) = (Vec::new(), vec![0.0; packed(rank + 1, 0)]);
        let identity: Vec<f64> =
            (0..rank).flat_map(|a| (0..=a).map(move |b| f64::from(u8::from(a == b)))).collect();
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
                .then(|| Factor::new(rank, |entry| identity[entry] - products[entry]));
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
