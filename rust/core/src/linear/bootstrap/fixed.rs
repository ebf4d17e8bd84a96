//! Resamples that keep the design and change the residuals, eight at a time.

use super::{Job, ModelScheme, Outputs};
use crate::Result;
use crate::bootstrap::resampling::Sampler;
use crate::linear::basis::{add_combination, inflation, norm};
use crate::products::{dots, remove_parts, tiles};
use crate::random::Rng;
use crate::run::{Cost, Runner};
use crate::statistic::{LANES, Lanes, Real};
use crate::vector::{from_rows, sum, vectorised};

pub struct Fixed<'a> {
    job: &'a Job<'a>,
    /// For the wild scheme: each row's pull on each coefficient, times HC3's factor if rows are
    /// signed singly.
    pulls: Vec<Vec<f64>>,
}

impl<'a> Fixed<'a> {
    pub fn new(job: &'a Job) -> Self {
        let (model, is_wild) = (job.model, job.scheme == ModelScheme::Wild);
        let leverages =
            (is_wild && !job.resampling.layout.is_clustered()).then(|| model.leverages());
        let pull = |contrast: &Vec<f64>| {
            let mut pulls = vec![0.0; model.rows()];
            add_combination(&mut pulls, job.basis(), contrast);
            for (pull, &leverage) in pulls.iter_mut().zip(leverages.iter().flatten()) {
                *pull *= inflation(leverage);
            }
            pulls
        };
        Self { job, pulls: model.contrasts.iter().filter(|_| is_wild).map(pull).collect() }
    }

    /// Sets `moved` to each row's departure from its fitted value, in blocks of eight resamples.
    pub fn departures(
        &self,
        first: u64,
        count: usize,
        moved: &mut Vec<Lanes>,
        drawn: &mut Vec<f64>,
    ) {
        let Job { residuals, resampling, .. } = self.job;
        let (layout, rows) = (&resampling.layout, residuals.len());
        let stream = |place: usize| resampling.key.stream(first.wrapping_add(place as u64));
        moved.resize(rows * count.div_ceil(LANES), Lanes::default());
        if let (ModelScheme::Residual, Sampler::Draws(draws)) =
            (self.job.scheme, &resampling.sampler)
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
        vectorised!(|| for (block, moved) in moved.chunks_mut(rows).enumerate() {
            let mut streams: [_; LANES] = std::array::from_fn(|lane| stream(block * LANES + lane));
            for start in (0..layout.units).step_by(64) {
                let words = streams.each_mut().map(|stream| stream.next_u64());
                for unit in start..layout.units.min(start + 64) {
                    for row in layout.rows_of(unit) {
                        let sign = |lane: usize| words[lane] >> (unit % 64) << 63;
                        moved[row] = Lanes::each(|lane| {
                            f64::from_bits(residuals[row].to_bits() ^ sign(lane))
                        });
                    }
                }
            }
        });
    }

    /// The standard errors of coefficient `column`: classical for drawn residuals, and otherwise a
    /// sandwich. Both lack a constant factor, which studentizing cancels.
    #[inline(always)]
    fn errors(&self, column: usize, residuals: &[Lanes], squares: Lanes) -> Lanes {
        let (layout, mut variance) = (&self.job.resampling.layout, Lanes::of(0.0));
        match self.pulls.get(column) {
            None => variance = squares * Lanes::of(norm(&self.job.model.contrasts[column]).powi(2)),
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
        Lanes::each(|lane| self.job.error(column, sizes.0[lane]))
    }

    pub fn own_errors(&self) -> Vec<f64> {
        let residuals: Vec<_> = self.job.residuals.iter().map(|&value| Lanes::of(value)).collect();
        let squares = Lanes::of(norm(&self.job.residuals).powi(2));
        (0..self.job.basis().len())
            .map(|column| self.errors(column, &residuals, squares).0[0])
            .collect()
    }

    pub fn replicates(&self, outputs: Outputs, runner: &Runner) -> Result<()> {
        let (job, count) = (self.job, outputs[0].len());
        let (basis, rank, rows) = (tiles(job.basis()), job.basis().len(), job.residuals.len());
        let cost = Cost {
            nanos: rows as f64 * (0.5 + 0.1 * rank as f64),
            least: (16_384 / rows).clamp(LANES, 256),
        };
        runner.at_most(cost.least).fill_stage(
            outputs,
            count,
            cost,
            || (Vec::new(), Vec::new(), Vec::new()),
            |(change, moved, drawn), part, outputs, _| {
                let (values, errors) = outputs.split_at_mut(rank);
                let stride = part.len().next_multiple_of(LANES);
                self.departures(part.start as u64, part.len(), moved, drawn);
                let mut changes = vec![0.0; basis.len() * LANES * stride];
                for (tile, out) in basis.iter().zip(changes.chunks_mut(LANES * stride)) {
                    dots(tile, moved, out, stride);
                }
                vectorised!(|| for (start, moved) in
                    (0..).step_by(LANES).zip(moved.chunks_mut(rows))
                {
                    change.clear();
                    change
                        .extend((0..rank).map(|own| Lanes::load(&changes[own * stride + start..])));
                    for (column, values) in values.iter_mut().enumerate() {
                        job.coefficients(column, change).store(&mut values[start..]);
                    }
                    if errors[0].is_empty() {
                        continue;
                    }
                    remove_parts(moved, job.basis(), change);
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
