//! Dot products of many outcomes with one re-paired column, in low precision, for the screen.
//!
//! This is a blocked matrix product: sixteen outcomes to a vector, by eight arrangements, at n
//! multiply-adds for each vector. Short columns are quantised to 16-bit integers, which halves
//! that. The Cauchy-Schwarz inequality bounds the error; `docs/internals.md` has the derivation.

use fearless_simd::{f32x16, i16x32, i32x16, prelude::*};

use crate::kernel::f32_bounds::ROUNDING;
use crate::kernel::products::write_sources;
use crate::kernel::subset_sum_table::{F32Lanes, TABLE_BYTES, TableRow};
use crate::numeric::real::LANES;
use crate::numeric::vector::{dot, vectorised};
use crate::scheme::arrangements::{Arrangements, Placement};

/// The products that are added up before they join the total. That bounds the rounding.
const RUN: usize = 64;
/// Up to this many units, values are rounded to 16-bit integers, which multiply twice as fast.
/// Beyond it, that would leave too many keys in doubt.
const MOST_WHOLE: usize = 2048;
/// A run has at most this norm, plus 4 from rounding. The square of that fits an `i32`, so by
/// Cauchy-Schwarz the products of two runs add up without overflow.
const LONGEST: f64 = 46_000.0;

/// Bounded below, for squares that underflow.
fn norm(values: &[f64]) -> f64 {
    (dot(values, values) + 1e-300).sqrt()
}

/// Values as whole multiples of `step`.
struct Rounded {
    /// Then a zero, which completes an odd pair.
    wholes: Vec<i16>,
    step: f64,
    /// The norm of what rounding loses.
    loss: f64,
}

impl Rounded {
    /// No run that is summed may have a norm above `longest`.
    fn new(values: &[f64], longest: f64) -> Self {
        vectorised!(|| {
            let largest = values.iter().fold(0.0, |most, value| value.abs().max(most));
            let step = (longest / LONGEST).max(largest / f64::from(i16::MAX));
            let mut rest: Vec<_> =
                values.iter().map(|value| (value / step).round_ties_even()).collect();
            let wholes = rest.iter().map(|&whole| whole as i16).chain([0]).collect();
            rest.iter_mut().zip(values).for_each(|(rest, value)| *rest = value - *rest * step);
            Self { wholes, step, loss: norm(&rest) }
        })
    }
}

/// Two 16-bit integers in the place of one number of single precision.
fn packed([low, high]: [i16; 2]) -> f32 {
    f32::from_bits(u32::from(high as u16) << 16 | u32::from(low as u16))
}

/// The centred values of the column that all outcomes share.
pub struct SharedColumn {
    column: usize,
    values: Vec<f64>,
    norm: f64,
    rounded: Option<Rounded>,
}

impl SharedColumn {
    pub fn new(column: usize, values: Vec<f64>) -> Self {
        let rounded = (values.len() <= MOST_WHOLE).then(|| {
            // Any of the values may meet in one run.
            let mut sorted = values.clone();
            sorted.sort_unstable_by(|a, b| b.abs().total_cmp(&a.abs()));
            Rounded::new(&values, norm(&sorted[..values.len().min(RUN)]))
        });
        Self { column, norm: norm(&values), values, rounded }
    }

    /// How many rough numbers hold a column.
    pub fn entries(&self) -> usize {
        self.values.len().div_ceil(if self.rounded.is_some() { 2 } else { 1 })
    }

    /// Writes an outcome's `scores` to its `lane`. Returns the unit of its rough sums, and a bound
    /// on their error.
    pub fn write_scores(&self, scores: &[f64], lane: usize, out: &mut [F32Lanes]) -> (f64, f64) {
        // At most so many roundings lie between a score and its sum, with a few to spare.
        let (depth, size) = (8 + scores.len().min(RUN) + scores.len() / RUN, norm(scores));
        let rounding = ROUNDING * depth as f64 * self.norm * size;
        let Some(partners) = &self.rounded else {
            F32Lanes::write_lane(out, lane, scores.iter().copied());
            return (1.0, rounding);
        };
        let rounded = Rounded::new(scores, scores.chunks(RUN).map(norm).fold(0.0, f64::max));
        for (all, &two) in out.iter_mut().zip(rounded.wholes.as_chunks().0) {
            all.0[lane] = packed(two);
        }
        // If x loses a and y loses b, their product loses a.y + (x - a).b; Cauchy-Schwarz bounds each.
        let loss = partners.loss * size + (self.norm + partners.loss) * rounded.loss;
        (partners.step * rounded.step, rounding + loss)
    }
}

/// The shared column under a range of arrangements, in both precisions.
#[derive(Default)]
pub struct Partners {
    /// One arrangement after another.
    full: Vec<f64>,
    /// Blocks of eight arrangements, entry by entry.
    rough: Vec<[f32; LANES]>,
    units: usize,
    are_whole: bool,
}

impl Partners {
    /// How many arrangements to load at once.
    pub fn most_arrangements(units: usize) -> usize {
        (TABLE_BYTES / (12 * units)).clamp(LANES, 1024)
    }

    /// Loads `count` arrangements from `first` on.
    pub fn load(
        &mut self,
        arrangements: &Arrangements,
        shared: &SharedColumn,
        first: u64,
        count: usize,
    ) {
        let (units, entries) = (shared.values.len(), shared.entries());
        let (mut sources, mut placement) = (vec![units as u32; units + 1], Placement::default());
        (self.units, self.are_whole) = (units, shared.rounded.is_some());
        self.full.resize(count * units, 0.0);
        self.rough.resize(count.div_ceil(LANES) * entries, [0.0; LANES]);
        for (place, full) in self.full.chunks_mut(units).enumerate() {
            let (number, inverse) = (first + place as u64, shared.column == 1);
            write_sources(
                arrangements,
                None,
                inverse,
                number,
                &mut placement,
                &mut sources[..units],
            );
            full.iter_mut()
                .zip(&sources)
                .for_each(|(slot, &at)| *slot = shared.values[at as usize]);
            let rough = self.rough[place / LANES * entries..].iter_mut();
            let rough = rough.map(|block| &mut block[place % LANES]);
            match &shared.rounded {
                Some(Rounded { wholes, .. }) => rough
                    .zip(sources.as_chunks().0)
                    .for_each(|(slot, two)| *slot = packed(two.map(|at| wholes[at as usize]))),
                None => rough.zip(&*full).for_each(|(slot, &full)| *slot = full as f32),
            }
        }
    }

    pub fn of(&self, place: usize) -> &[f64] {
        &self.full[place * self.units..][..self.units]
    }

    /// Sets `out` to each arrangement's sum of products with `scores`, times `unit`.
    pub fn sum_roughly(&self, scores: &[F32Lanes], unit: &F32Lanes, out: &mut Vec<F32Lanes>) {
        out.resize(self.rough.len() / scores.len() * LANES, F32Lanes::default());
        match self.are_whole {
            true => self.sum_as::<true>(scores, unit, out),
            false => self.sum_as::<false>(scores, unit, out),
        }
    }

    /// Rough sums never reach a result, so they may fuse their operations.
    fn sum_as<const WHOLE: bool>(
        &self,
        scores: &[F32Lanes],
        unit: &F32Lanes,
        out: &mut [F32Lanes],
    ) {
        let (run, blocks) = (if WHOLE { RUN / 2 } else { RUN }, self.rough.chunks(scores.len()));
        vectorised!(|simd| for (out, block) in out.chunks_mut(LANES).zip(blocks) {
            let mut totals = [f32x16::splat(simd, 0.0); LANES];
            for (scores, block) in scores.chunks(run).zip(block.chunks(run)) {
                let mut sums = [f32x16::splat(simd, 0.0); LANES];
                let mut wholes = [i32x16::splat(simd, 0); LANES];
                for (score, partners) in scores.iter().zip(block) {
                    let score = score.load(simd);
                    for (lane, &partner) in partners.iter().enumerate() {
                        let partner = f32x16::splat(simd, partner);
                        if WHOLE {
                            let (a, b): (i16x32<_>, i16x32<_>) =
                                (score.bitcast(), partner.bitcast());
                            wholes[lane] += a.pairwise_dot_product(b);
                        } else {
                            sums[lane] = score.mul_add(partner, sums[lane]);
                        }
                    }
                }
                for (lane, total) in totals.iter_mut().enumerate() {
                    *total += if WHOLE { wholes[lane].to_float() } else { sums[lane] };
                }
            }
            for (out, total) in out.iter_mut().zip(totals) {
                (total * unit.load(simd)).store_slice(&mut out.0);
            }
        });
    }
}
