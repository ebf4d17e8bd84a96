//! The restricted wild bootstrap of one coefficient, for every null value at once.
//!
//! If the null value lies d below the estimate, the null model's residuals are r + d a, for the
//! data's residuals r and the coefficient's unit direction a. So each resample's estimate is linear
//! in d, and its sandwich variance quadratic: five numbers give its t under any null value. They
//! need only each unit's products of r and of a with the basis. With G units and p columns a resample
//! costs 4 G p, whatever the number of rows. This is the method of Roodman, MacKinnon, Nielsen and
//! Webb, "Fast and wild". Chosen for the wild scheme unless another interval is named.

use crate::inference::tail_counts::Alternative;
use crate::kernel::products::{dots, tiles};
use crate::model::basis::{add_combination, norm};
use crate::model::response_fit::ResponseFit;
use crate::model::wild_weights::WildDraws;
use crate::numeric::real::{LANES, Lanes, Real};
use crate::numeric::vector::{combination, vectorised};
use crate::run::kernel::{Algorithm, Kernel, of_rows};
use crate::run::replicates::{Replicates, Series};
use crate::run::threads::Cost;

/// A resample's numbers: two for its estimate, and three for its variance, by powers of d.
pub const POLYNOMIALS: usize = 5;
/// Squares of t this close, relatively, are equal on paper, as those of equal weights are.
const TIE: f64 = 1e-9;

/// How the wild bootstrap studentizes. Where each row is a unit, these are HC3 and HC1.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Sandwich {
    /// The jackknife.
    #[default]
    Auto,
    /// The jackknife, which leaves out each unit in turn.
    Cr3,
    /// The sandwich of the residuals as they are.
    Cr1,
}

/// What a coefficient's sandwich needs of the design.
pub enum Adjustment<'a> {
    /// CR1 needs nothing.
    None,
    /// Each row's HC3 factor.
    Rows(&'a [f64]),
    /// See [`crate::model::clusters::jackknife_weights`].
    Clusters(Option<&'a [f64]>),
}

pub struct WildScores {
    /// For r and then for a: each unit's products with the basis, and with the coefficient's direction.
    tiles: Vec<Vec<Lanes>>,
    /// Each unit's term of the sandwich, for r and for a.
    terms: Vec<[f64; 2]>,
    /// What those terms lose with each coordinate of a refit; unit after unit.
    losses: Vec<f64>,
    /// The data's standard error along a, without a sandwich's constant factor. It is infinite if
    /// some unit decides the coefficient alone, and so cannot be left out.
    pub error: f64,
}

impl WildScores {
    /// `units` has each row's cluster, if there are such.
    pub fn new(
        fit: &ResponseFit,
        column: usize,
        units: Option<&[u32]>,
        adjustment: Adjustment,
    ) -> Self {
        let (contrast, count) = (&fit.model.contrasts[column], fit.resampling.layout.units);
        let (length, rank) = (norm(contrast), contrast.len());
        let own: Vec<f64> = contrast.iter().map(|weight| weight / length).collect();
        let mut direction = vec![0.0; fit.residuals.len()];
        add_combination(&mut direction, fit.basis(), &own);
        let [mut of_residuals, mut of_direction] = [Vec::new(), Vec::new()];
        for vector in fit.basis().iter().chain([&direction]) {
            let mut totals = vec![[0.0; 2]; count];
            let rows = vector.iter().zip(&fit.residuals).zip(&direction).enumerate();
            for (row, ((weight, residual), pull)) in rows {
                let total = &mut totals[units.map_or(row, |units| units[row] as usize)];
                *total = [total[0] + weight * residual, total[1] + weight * pull];
            }
            of_residuals.push(Vec::from_iter(totals.iter().map(|total| total[0])));
            of_direction.push(Vec::from_iter(totals.iter().map(|total| total[1])));
        }
        let is_bounded = match adjustment {
            Adjustment::None => true,
            Adjustment::Rows(factors) => factors
                .iter()
                .zip(&direction)
                .all(|(&factor, pull)| factor > 0.0 || pull.abs() < 1e-7),
            Adjustment::Clusters(weights) => weights.is_some(),
        };
        let loss = |unit: usize, place: usize| match adjustment {
            Adjustment::Rows(factors) => factors[unit] * of_direction[place][unit],
            Adjustment::Clusters(Some(all)) => all[unit * rank + place] / length - own[place],
            _ => of_direction[place][unit],
        };
        let losses: Vec<f64> = (0..count * rank).map(|at| loss(at / rank, at % rank)).collect();
        // The jackknife's weights are the coefficient's own plus the losses.
        let leaves_out = !matches!(adjustment, Adjustment::None);
        let term = |totals: &[Vec<f64>], unit: usize| {
            let losses = totals.iter().zip(&losses[unit * rank..][..rank]).filter(|_| leaves_out);
            losses.fold(totals[rank][unit], |term, (totals, loss)| term + totals[unit] * loss)
        };
        let terms: Vec<_> =
            (0..count).map(|unit| [term(&of_residuals, unit), term(&of_direction, unit)]).collect();
        if !is_bounded {
            let tiles = tiles(&of_residuals[rank..]);
            return Self { tiles, terms, losses: Vec::new(), error: f64::INFINITY };
        }
        let error = terms.iter().map(|[term, _]| term * term).sum::<f64>().sqrt();
        of_residuals.append(&mut of_direction);
        Self { tiles: tiles(&of_residuals), terms, losses, error }
    }

    pub fn kernel(&self, draws: WildDraws) -> Box<dyn Kernel<Replicates> + '_> {
        let (units, rank) = (self.terms.len(), self.losses.len() / self.terms.len());
        let cost = Cost::each(units as f64 * (0.5 + 0.25 * rank as f64)).about(256);
        let name = (Algorithm::WildScores, cost);
        of_rows(name, 0..POLYNOMIALS, false, move |scratch, first, [out, _], runner| {
            let (weights, products, fitted): &mut (Vec<Lanes>, Vec<f64>, Vec<Lanes>) = scratch;
            weights.resize(units, Lanes::default());
            products.resize(self.tiles.len() * LANES * LANES, 0.0);
            for start in (0..out[0].len()).step_by(LANES) {
                runner.check()?;
                draws.fill(first + start as u64, weights);
                for (tile, products) in self.tiles.iter().zip(products.chunks_mut(LANES * LANES)) {
                    dots(tile, weights, products, LANES);
                }
                fitted.clear();
                fitted.extend(products.chunks(LANES).map(Lanes::load));
                let (of_residuals, of_direction) = fitted.split_at(rank + 1);
                let variances = vectorised!(|| {
                    let mut sums = [Lanes::of(0.0); 3];
                    let units = self.losses.chunks(rank.max(1)).zip(&self.terms).zip(&*weights);
                    for ((losses, terms), &weight) in units {
                        let r = weight * Lanes::of(terms[0]) - combination(losses, of_residuals);
                        let a = weight * Lanes::of(terms[1]) - combination(losses, of_direction);
                        sums = [sums[0] + r * r, sums[1] + (r + r) * a, sums[2] + a * a];
                    }
                    sums
                });
                let numbers = [of_residuals[rank], of_direction[rank]].into_iter().chain(variances);
                numbers.zip(&mut *out).for_each(|(number, out)| number.store(&mut out[start..]));
            }
            Ok(())
        })
    }

    /// How many resamples have a t as extreme as the data's, if the null value lies `d` below the
    /// estimate.
    pub fn extreme(&self, polynomials: &[Series], d: f64, alternative: Alternative) -> usize {
        let count = polynomials[0].values.len();
        let [n0, n1, v0, v1, v2] = std::array::from_fn(|at| &polynomials[at].values[..count]);
        let (squared_error, is_two_sided) =
            (self.error.powi(2), alternative == Alternative::TwoSided);
        let side = if alternative == Alternative::Less { -1.0 } else { 1.0 };
        // Squares that keep their sign compare as the statistics do, with no root or division.
        let square = |value: f64| value * if is_two_sided { value } else { side * value.abs() };
        let cut = square(d) - TIE * d * d;
        vectorised!(|| {
            let mut extreme = 0;
            for at in 0..count {
                let variance = v0[at] + d * (v1[at] + d * v2[at]);
                extreme +=
                    usize::from(square(n0[at] + d * n1[at]) * squared_error >= cut * variance);
            }
            extreme
        })
    }
}
