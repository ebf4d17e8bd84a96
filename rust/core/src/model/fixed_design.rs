//! The residual bootstrap, and the wild bootstrap about the estimate, eight resamples at a time.
//!
//! Both keep the design, so nothing is refitted: a resample's coordinates are the data's plus the
//! products of the basis with its new residuals. With n rows and p columns that costs n p, and about
//! as much again twice over for standard errors. Chosen for both, unless a test is inverted.

use crate::kernel::products::{dots, remove_parts, tiles};
use crate::model::basis::{add_combination, norm};
use crate::model::response_fit::{ModelScheme, ResponseFit};
use crate::model::wild_weights::WildDraws;
use crate::numeric::real::{LANES, Lanes, Real};
use crate::numeric::vector::{from_rows, sum, vectorised};
use crate::run::kernel::{Algorithm, Kernel, of_rows};
use crate::run::replicates::Replicates;
use crate::run::threads::Cost;
use crate::scheme::resampling::Sampler;

pub struct FixedDesign<'a> {
    fit: &'a ResponseFit<'a>,
    draws: WildDraws,
    /// For the wild scheme: each row's pull on each coefficient, times HC3's factor if rows are
    /// signed singly.
    pulls: Vec<Vec<f64>>,
}

impl<'a> FixedDesign<'a> {
    pub fn new(fit: &'a ResponseFit, draws: WildDraws) -> Self {
        let (model, is_wild) = (fit.model, fit.scheme == ModelScheme::Wild);
        let inflations = (is_wild && !fit.resampling.layout.is_clustered())
            .then(|| model.basis.inflations(model.rows()));
        let pull = |contrast: &Vec<f64>| {
            let mut pulls = vec![0.0; model.rows()];
            add_combination(&mut pulls, fit.basis(), contrast);
            for (pull, inflation) in pulls.iter_mut().zip(inflations.iter().flatten()) {
                *pull *= inflation;
            }
            pulls
        };
        Self { fit, draws, pulls: model.contrasts.iter().filter(|_| is_wild).map(pull).collect() }
    }

    /// Sets `moved` to each row's departure from its fitted value, in blocks of eight resamples.
    pub fn departures(
        &self,
        first: u64,
        count: usize,
        moved: &mut Vec<Lanes>,
        (drawn, weights): &mut (Vec<f64>, Vec<Lanes>),
    ) {
        let ResponseFit { residuals, resampling, .. } = self.fit;
        let (layout, rows) = (&resampling.layout, residuals.len());
        let stream = |place: usize| resampling.key.stream(first.wrapping_add(place as u64));
        moved.resize(rows * count.div_ceil(LANES), Lanes::default());
        if let (ModelScheme::Residual, Sampler::Draws(draws)) =
            (self.fit.scheme, &resampling.sampler)
        {
            let (mean, apart) = (sum(residuals) / rows as f64, rows.next_multiple_of(LANES));
            drawn.resize(LANES * apart, 0.0);
            for (block, moved) in moved.chunks_mut(rows).enumerate() {
                for (place, drawn) in (block * LANES..count).zip(drawn.chunks_mut(apart)) {
                    draws.in_order(stream(place), [&residuals[..]], drawn);
                }
                from_rows(drawn, apart, mean, moved);
            }
            return;
        }
        weights.resize(layout.units, Lanes::default());
        for (block, moved) in moved.chunks_mut(rows).enumerate() {
            self.draws.fill(first.wrapping_add((block * LANES) as u64), weights);
            vectorised!(|| for (unit, &weight) in weights.iter().enumerate() {
                for row in layout.rows_of(unit) {
                    moved[row] = weight * Lanes::of(residuals[row]);
                }
            });
        }
    }

    /// The standard errors of coefficient `column`: classical for drawn residuals, and otherwise a
    /// sandwich. Both lack a constant factor, which studentizing cancels.
    #[inline(always)]
    fn errors(&self, column: usize, residuals: &[Lanes], squares: Lanes) -> Lanes {
        let (layout, mut variance) = (&self.fit.resampling.layout, Lanes::of(0.0));
        match self.pulls.get(column) {
            None => variance = squares * Lanes::of(norm(&self.fit.model.contrasts[column]).powi(2)),
            Some(pulls) if layout.is_clustered() => {
                for unit in 0..layout.units {
                    let mut total = Lanes::of(0.0);
                    for row in layout.rows_of(unit) {
                        total = total + Lanes::of(pulls[row]) * residuals[row];
                    }
                    variance = variance + total * total;
                }
            }
            Some(pulls) => {
                for (&pull, &residual) in pulls.iter().zip(residuals) {
                    let pulled = Lanes::of(pull) * residual;
                    variance = variance + pulled * pulled;
                }
            }
        }
        let sizes = variance.sqrt();
        Lanes::each(|lane| self.fit.error(column, sizes.0[lane]))
    }

    pub fn own_errors(&self) -> Vec<f64> {
        let residuals: Vec<_> = self.fit.residuals.iter().map(|&value| Lanes::of(value)).collect();
        let squares = Lanes::of(norm(&self.fit.residuals).powi(2));
        (0..self.fit.basis().len())
            .map(|column| self.errors(column, &residuals, squares).0[0])
            .collect()
    }

    pub fn kernel(self, studentized: bool) -> Box<dyn Kernel<Replicates> + 'a> {
        let fit = self.fit;
        let (basis, rank, rows) = (tiles(fit.basis()), fit.basis().len(), fit.residuals.len());
        let cost = Cost::each(rows as f64 * (0.5 + 0.1 * rank as f64))
            .about((16_384 / rows).clamp(LANES, 256));
        of_rows(
            (Algorithm::FixedDesign, cost),
            0..rank,
            studentized,
            move |scratch, first, [values, errors], _| {
                let (change, moved, drawn): &mut (Vec<Lanes>, _, _) = scratch;
                let stride = values[0].len().next_multiple_of(LANES);
                self.departures(first, values[0].len(), moved, drawn);
                let mut changes = vec![0.0; basis.len() * LANES * stride];
                for (tile, out) in basis.iter().zip(changes.chunks_mut(LANES * stride)) {
                    dots(tile, moved, out, stride);
                }
                vectorised!(|| for (start, moved) in
                    (0..).step_by(LANES).zip(moved.chunks_mut(rows))
                {
                    change.clear();
                    change.extend(
                        (0..rank)
                            .map(|direction| Lanes::load(&changes[direction * stride + start..])),
                    );
                    for (column, values) in values.iter_mut().enumerate() {
                        fit.coefficients(column, change).store(&mut values[start..]);
                    }
                    if !studentized {
                        continue;
                    }
                    remove_parts(moved, fit.basis(), change);
                    let squares = moved
                        .iter()
                        .fold(Lanes::of(0.0), |squares, &value| squares + value * value);
                    for (column, errors) in errors.iter_mut().enumerate() {
                        self.errors(column, moved, squares).store(&mut errors[start..]);
                    }
                });
                Ok(())
            },
        )
    }
}
