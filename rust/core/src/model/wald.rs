//! The t and F statistics of rearranged residuals: classical, or Wald's with an HC3 sandwich.
//!
//! Rearranging a vector keeps its length, so its residual sum of squares is that length less the
//! squares of its coordinates in the model's basis. A classical statistic thus needs only those p
//! coordinates. A robust one, of q tested directions, reads all n residuals again at n (p + q^2 / 2).

use crate::kernel::products::{dots, remove_parts, tiles};
use crate::model::basis::{add_combination, norm};
use crate::model::error_stratum::{Absorbed, ErrorStratum};
use crate::model::fit::Scaled;
use crate::model::hypothesis::Hypothesis;
use crate::numeric::real::{Approx, LANES, Lanes, Real};
use crate::numeric::vector::{combination, dot, vectorised};

/// One response in one space.
pub struct Response {
    pub residuals: Vec<f64>,
    pub coordinates: Vec<f64>,
    pub unit: f64,
    /// The rounding that the response brings with it.
    rounding: f64,
}

impl Response {
    pub fn new(space: &ErrorStratum, scaled: &Scaled) -> Self {
        let mut residuals = space.project(&scaled.values);
        let coordinates = space.basis.remove_from(&mut residuals);
        Self {
            residuals,
            coordinates,
            unit: scaled.unit,
            rounding: 2.0 * f64::EPSILON * norm(&scaled.values),
        }
    }

    pub fn along(&self, directions: &[Vec<f64>]) -> Vec<f64> {
        directions.iter().map(|direction| dot(direction, &self.coordinates)).collect()
    }
}

/// A hypothesis about one response.
pub struct Case {
    pub hypothesis: usize,
    pub response: usize,
    /// The response's part along each moved direction.
    parts: Vec<f64>,
    /// The squared length of what is rearranged, and the rounding of that.
    squares: f64,
    floor: f64,
    pub observed: Approx,
}

/// What robust statistics need.
struct Sandwich {
    weights: Vec<f64>,
    /// Each hypothesis's tested directions, over the units.
    directions: Vec<Vec<Vec<f64>>>,
}

pub struct WaldStatistic<'a> {
    pub space: &'a ErrorStratum,
    pub hypotheses: Vec<&'a Hypothesis>,
    /// Whether the statistic is t, not F.
    signed: bool,
    robust: Option<Sandwich>,
    basis_tiles: Vec<Vec<Lanes>>,
    leaks: bool,
}

impl<'a> WaldStatistic<'a> {
    pub fn new(
        space: &'a ErrorStratum,
        hypotheses: Vec<&'a Hypothesis>,
        signed: bool,
        robust: bool,
    ) -> Self {
        let robust = robust.then(|| {
            let directions = |hypothesis: &&Hypothesis| {
                hypothesis.tested.iter().map(|direction| space.vector(direction)).collect()
            };
            Sandwich {
                weights: space.sandwich_weights(),
                directions: hypotheses.iter().map(directions).collect(),
            }
        });
        Self {
            space,
            hypotheses,
            signed,
            robust,
            basis_tiles: tiles(&space.basis.vectors),
            leaks: space.leaks(),
        }
    }

    /// The statistic's unit, which is 1 unless the model is saturated.
    pub fn unit(&self, response: &Response) -> f64 {
        if self.space.residual_df > 0 {
            1.0
        } else {
            response.unit.powi(if self.signed { 1 } else { 2 })
        }
    }

    /// `None` where the statistic is 0/0.
    pub fn case(&self, hypothesis: usize, number: usize, response: &Response) -> Option<Case> {
        let Hypothesis { tested, moved, .. } = self.hypotheses[hypothesis];
        let (parts, effects, left) = (
            response.along(moved),
            response.along(tested),
            dot(&response.residuals, &response.residuals),
        );
        let squares = left + dot(&parts, &parts);
        let relative =
            f64::EPSILON * (8.0 + (self.space.units() as f64).sqrt() + self.space.condition);
        let noise = response.rounding + relative * (squares + dot(&effects, &effects)).sqrt();
        let floor = 4.0 * (relative * squares + noise * noise);
        let is_fitted = left <= 0.25 * floor && self.space.residual_df > 0;
        if is_fitted && norm(&effects) <= 4.0 * noise {
            return None;
        }
        let mut effects: Vec<Lanes> = effects.into_iter().map(Lanes::of).collect();
        let size = effects.iter().map(|effect| effect.0[0].powi(2)).sum::<f64>().sqrt();
        let value = if self.robust.is_some() && !is_fitted {
            self.robustly(
                hypothesis,
                &mut effects,
                &response.residuals.iter().map(|&residual| Lanes::of(residual)).collect::<Vec<_>>(),
                &mut Vec::new(),
            )
        } else {
            self.classically(
                Lanes::of(size * size),
                effects[0],
                effects.len(),
                Lanes::of(if is_fitted { 0.0 } else { left }),
            )
        };
        // The error of the root of the sum of squares, and that of the residual's.
        let scale = if self.space.residual_df > 0 {
            (left / self.space.residual_df as f64).sqrt()
        } else {
            1.0
        };
        let (value, step) =
            (value.0[0], noise / scale * if self.robust.is_some() { 8.0 } else { 1.0 });
        let of_step = if self.signed { step } else { step * (2.0 * value.sqrt() + step) };
        let share = if self.space.residual_df > 0 {
            ((floor + 2.0 * noise * left.sqrt()) / left).min(0.1)
        } else {
            0.0
        };
        let observed = Approx { value, error: of_step + share * value.abs() };
        (!value.is_nan()).then_some(Case {
            hypothesis,
            response: number,
            parts,
            squares,
            floor,
            observed,
        })
    }

    /// With no residual degrees of freedom, the statistic is left unscaled.
    #[inline(always)]
    fn classically(&self, squares: Lanes, first: Lanes, df: usize, left: Lanes) -> Lanes {
        let residual_df = self.space.residual_df as f64;
        match (self.space.residual_df > 0, self.signed) {
            (true, true) => first * Lanes::of(residual_df.sqrt()) / left.sqrt(),
            (true, false) => squares * Lanes::of(residual_df / df as f64) / left,
            (false, true) => first,
            (false, false) => squares,
        }
    }

    /// The Wald statistic with a sandwich covariance, by symmetric elimination.
    #[inline(always)]
    fn robustly(
        &self,
        hypothesis: usize,
        effects: &mut [Lanes],
        residuals: &[Lanes],
        covariance: &mut Vec<Lanes>,
    ) -> Lanes {
        let Sandwich { weights, directions } = self.robust.as_ref().expect("the test is robust");
        let (directions, df, zero) = (&directions[hypothesis], effects.len(), Lanes::of(0.0));
        covariance.resize(df * df, zero);
        for (a, b) in (0..df).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let factors = directions[a].iter().zip(&directions[b]).zip(weights);
            let mut sum = zero;
            for (((first, second), weight), &residual) in factors.zip(residuals) {
                sum = sum + Lanes::of(first * second * weight) * residual * residual;
            }
            covariance[a * df + b] = sum;
        }
        if self.signed {
            return effects[0] / covariance[0].sqrt();
        }
        let mut wald = zero;
        for pivot in 0..df {
            let variance = covariance[pivot * df + pivot].abs();
            wald = wald + effects[pivot] * effects[pivot] / variance;
            for row in pivot + 1..df {
                let factor = covariance[row * df + pivot] / variance;
                effects[row] = effects[row] - factor * effects[pivot];
                for column in pivot + 1..=row {
                    covariance[row * df + column] =
                        covariance[row * df + column] - factor * covariance[column * df + pivot];
                }
            }
        }
        wald / Lanes::of(df as f64)
    }

    /// Whether a statistic reads the rearranged vector itself, and not only its coordinates.
    pub fn reads_vectors(&self) -> bool {
        self.robust.is_some() || self.leaks
    }

    /// What a case rearranges.
    pub fn rearranged(&self, case: &Case, response: &Response) -> Vec<f64> {
        let (mut vector, mut coordinates) =
            (response.residuals.clone(), vec![0.0; self.space.rank()]);
        add_combination(&mut coordinates, &self.hypotheses[case.hypothesis].moved, &case.parts);
        add_combination(&mut vector, &self.space.basis.vectors, &coordinates);
        vector
    }

    /// Sets `coordinates`, `stride` apart, to those of each of the `moved` vectors.
    pub fn coordinates(&self, moved: &[Lanes], coordinates: &mut Vec<f64>, stride: usize) {
        coordinates.resize(self.basis_tiles.len() * LANES * stride, 0.0);
        for (tile, out) in self.basis_tiles.iter().zip(coordinates.chunks_mut(LANES * stride)) {
            dots(tile, moved, out, stride);
        }
    }

    /// A case's statistics, from the coordinates of its rearranged vectors: those in `base`, plus
    /// its parts times the `shifts` of the moved directions.
    /// The vectors themselves, `moved`, are needed only if [`Self::reads_vectors`].
    pub fn statistics(
        &self,
        case: &Case,
        (base, apart): (&[f64], usize),
        shifts: &[Vec<f64>],
        moved: &mut [Lanes],
        out: &mut [f64],
    ) {
        let (tested, stride, zero) = (
            &self.hypotheses[case.hypothesis].tested,
            out.len().next_multiple_of(LANES),
            Lanes::of(0.0),
        );
        let (mut coordinates, mut effects) =
            (vec![zero; self.space.rank()], vec![zero; tested.len()]);
        let (mut blocks, mut covariance) = (moved.chunks_mut(self.space.units()), Vec::new());
        vectorised!(|| for (start, out) in (0..).step_by(LANES).zip(out.chunks_mut(LANES)) {
            let (mut left, mut squares) = (Lanes::of(case.squares), zero);
            for (place, coordinate) in coordinates.iter_mut().enumerate() {
                let mut sum = Lanes::load(&base[place * apart + start..]);
                for (shift, &part) in shifts.iter().zip(&case.parts) {
                    sum = sum + Lanes::of(part) * Lanes::load(&shift[place * stride + start..]);
                }
                (*coordinate, left) = (sum, left - sum * sum);
            }
            for (effect, direction) in effects.iter_mut().zip(tested) {
                let sum = combination(direction, &coordinates);
                (*effect, squares) = (sum, squares + sum * sum);
            }
            let moved = blocks.next().unwrap_or_default();
            if self.leaks {
                left = left - absorb(&self.space.blocks, moved);
            }
            if self.robust.is_none() {
                self.classically(
                    squares,
                    effects[0],
                    effects.len(),
                    left.if_above(left, Lanes::of(case.floor)),
                )
                .store(out);
                continue;
            }
            remove_parts(moved, &self.space.basis.vectors, &coordinates);
            self.robustly(case.hypothesis, &mut effects, moved, &mut covariance).store(out);
        });
    }
}

/// Takes the absorbed directions out of `moved`, and returns the squared length of that part.
#[inline(always)]
fn absorb(blocks: &[Absorbed], moved: &mut [Lanes]) -> Lanes {
    let mut squares = Lanes::of(0.0);
    for Absorbed { units, basis } in blocks {
        for vector in &basis.vectors {
            let mut part = Lanes::of(0.0);
            for (&unit, &weight) in units.iter().zip(vector) {
                part = part + Lanes::of(weight) * moved[unit as usize];
            }
            for (&unit, &weight) in units.iter().zip(vector) {
                moved[unit as usize] = moved[unit as usize] - Lanes::of(weight) * part;
            }
            squares = squares + part * part;
        }
    }
    squares
}
