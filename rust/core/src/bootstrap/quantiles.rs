//! Bootstrap quantiles in constant time each.
//!
//! Draw i of a resample is `sorted[floor(n * u_i)]`, so its r-th smallest is read at the r-th
//! smallest of n uniforms. Those are running sums of gamma variates, over their total.

use std::ops::Range;

use rand_distr::{Distribution, Exp1, Gamma};

use crate::Result;
use crate::random::{Key, Stream};
use crate::run::Runner;
use crate::statistic::{Outcome, Sorted};

/// Two quantiles, each between two order statistics.
const MOST_RANKS: usize = 4;

struct Spacings {
    ranks: Vec<usize>,
    /// The law of the gap up to each rank, then to the end; `None` for a gap of one.
    gaps: Vec<Option<Gamma<f64>>>,
}

impl Spacings {
    fn new(sorted: &Sorted, n: usize) -> Self {
        let windows = sorted.windows(n).into_iter().flatten();
        let mut ranks: Vec<usize> =
            windows.flat_map(|(_, from, to)| from as usize..(to.ceil() as usize).min(n)).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let ends = ranks.iter().chain([&n]).map(|rank| rank + 1);
        let widths = ends.scan(0, |previous, end| Some(end - std::mem::replace(previous, end)));
        let law =
            |width| (width > 1).then(|| Gamma::new(width as f64, 1.0).expect("gaps are positive"));
        Self { gaps: widths.map(law).collect(), ranks }
    }

    /// Where in the sorted sample each of the ranks falls.
    #[inline(always)]
    fn draw(&self, stream: &mut Stream, n: usize) -> [usize; MOST_RANKS + 1] {
        let (mut ends, mut total) = ([0.0; MOST_RANKS + 1], 0.0);
        for (end, gap) in ends.iter_mut().zip(&self.gaps) {
            total += match gap {
                Some(law) => law.sample(stream),
                None => Exp1.sample(stream),
            };
            *end = total;
        }
        let stretch = n as f64 / total;
        ends.map(|end| (((end * stretch) as u32) as usize).min(n - 1))
    }
}

pub fn replicates(
    outcome: &Outcome,
    sorted: &Sorted,
    key: Key,
    numbers: Range<usize>,
    runner: &Runner,
) -> Result<Vec<f64>> {
    let spacings: Vec<_> =
        sorted.samples.iter().map(|sample| Spacings::new(sorted, sample.len())).collect();
    runner.map_stage(
        numbers.len(),
        40.0 * spacings.len() as f64,
        || (),
        |(), item| {
            let mut stream = key.stream((numbers.start + item) as u64);
            let replicate = outcome.statistic.contrast.of(|sample| {
                let (values, spacings) = (&sorted.samples[sample], &spacings[sample]);
                let places = spacings.draw(&mut stream, values.len());
                sorted.summary(values.len(), |rank| {
                    values[places[spacings.ranks.iter().filter(|&&other| other < rank).count()]]
                })
            });
            replicate.value
        },
    )
}
