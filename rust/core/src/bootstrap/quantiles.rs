//! Bootstrap quantiles in constant time each.
//!
//! Draw i of a resample is `sorted[floor(n * u_i)]`, so its r-th smallest is read at the r-th
//! smallest of n uniforms. Those are running sums of gamma variates, over their total.

use std::ops::Range;

use rand_distr::{Distribution, Exp1, StandardNormal};

use crate::Result;
use crate::random::{Key, Stream, open_unit};
use crate::run::Runner;
use crate::statistic::{Outcome, Sorted};

/// Two quantiles, each between two order statistics.
const MOST_RANKS: usize = 4;

/// Gamma variates by Marsaglia and Tsang's method, with a squeeze that tightens as the shape grows,
/// so that logarithms are rarely needed.
#[derive(Clone, Copy)]
struct Gap {
    width: usize,
    centre: f64,
    step: f64,
}

impl Gap {
    fn new(width: usize) -> Self {
        let centre = width as f64 - 1.0 / 3.0;
        Self { width, centre, step: 1.0 / (9.0 * centre).sqrt() }
    }

    #[inline(always)]
    fn sample(&self, stream: &mut Stream) -> f64 {
        if self.width == 1 {
            return Exp1.sample(stream);
        }
        loop {
            let normal: f64 = StandardNormal.sample(stream);
            let (root, squared, unit) =
                (1.0 + self.step * normal, normal * normal, open_unit(stream));
            let cube = root * root * root;
            // The log of the chance to accept is at least this, by the tail of the logarithm's series.
            let bound = squared * squared / (108.0 * self.centre) / root.min(1.0);
            let exact = || 0.5 * squared + self.centre * (1.0 - cube + libm::log(cube));
            if root > 0.0 && (unit < 1.0 - bound || libm::log(unit) < exact()) {
                return self.centre * cube;
            }
        }
    }
}

struct Spacings<'a> {
    values: &'a [f64],
    /// The gap up to each rank that is read, then to the end.
    gaps: Vec<Gap>,
    /// For each quantile: its sign, which of the ranks lies below it, and how far above that it is.
    quantiles: Vec<(f64, usize, f64)>,
}

impl<'a> Spacings<'a> {
    fn new(sorted: &Sorted, values: &'a [f64]) -> Self {
        let (n, windows) = (values.len(), sorted.windows(values.len()).into_iter().flatten());
        let around = |(_, from, _): (f64, f64, f64)| from as usize..=from.ceil() as usize;
        let mut ranks: Vec<usize> = windows.clone().flat_map(around).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let ends = ranks.iter().chain([&n]).map(|rank| rank + 1);
        let widths = ends.scan(0, |previous, end| Some(end - std::mem::replace(previous, end)));
        let place = |from: f64| ranks.partition_point(|&rank| rank < from as usize);
        let quantiles = windows.map(|(sign, from, _)| (sign, place(from), from.fract())).collect();
        Self { values, gaps: widths.map(Gap::new).collect(), quantiles }
    }

    #[inline(always)]
    fn draw(&self, stream: &mut Stream) -> f64 {
        let (mut ends, mut total) = ([0.0; MOST_RANKS + 1], 0.0);
        for (end, gap) in ends.iter_mut().zip(&self.gaps) {
            total += gap.sample(stream);
            *end = total;
        }
        let (stretch, last) = (self.values.len() as f64 / total, self.values.len() - 1);
        let at = |place: usize| self.values[((ends[place] * stretch) as u32 as usize).min(last)];
        let quantile = |&(sign, place, share): &(f64, usize, f64)| {
            sign * between(at(place), at(place + usize::from(share > 0.0)), share)
        };
        self.quantiles.iter().map(quantile).fold(0.0, |sum, part| sum + part)
    }
}

/// Exact for equal values, and keeps infinities.
#[inline(always)]
fn between(low: f64, high: f64, share: f64) -> f64 {
    if (high - low).is_finite() { low + share * (high - low) } else { low + high }
}

pub fn replicates(
    outcome: &Outcome,
    sorted: &Sorted,
    key: Key,
    numbers: Range<usize>,
    runner: &Runner,
) -> Result<Vec<f64>> {
    let spacings: Vec<_> = sorted.samples.iter().map(|own| Spacings::new(sorted, own)).collect();
    let replicate = |(): &mut (), item: usize| {
        let mut stream = key.stream((numbers.start + item) as u64);
        let mut parts = [0.0; 2];
        for (part, own) in parts.iter_mut().zip(&spacings) {
            *part = own.draw(&mut stream);
        }
        outcome.statistic.contrast.of(|sample| parts[sample])
    };
    runner.map_stage(numbers.len(), 25.0 * spacings.len() as f64, || (), replicate)
}
