//! The bootstrap and the permutation test of the caller's own statistic.

use crate::bootstrap::{Bootstrap, Bootstrapped, NESTED_RESAMPLES};
use crate::data::Rows;
use crate::decimal::restore_decimals;
use crate::error::ensure;
use crate::inference::{
    Judge, Method, Replicates, StandardErrors, guess_tolerance, spread, worst_conditioning,
};
use crate::permutation::{Distribution, Permutation, Tested};
use crate::resampler::Resampler;
use crate::scheme::Exchange;
use crate::statistic::{Centering, prepared};
use crate::{Control, Error, Result};

/// The most calls of a custom statistic in one test.
const MAX_CALLS: f64 = 1e8;

/// One resample, which a statistic may change as it likes.
pub struct Samples<'a> {
    /// The samples, end to end.
    pub values: &'a mut [f64],
    /// The size of each.
    pub sizes: &'a [usize],
}

impl Samples<'_> {
    /// Sample `number`.
    pub fn get(&self, number: usize) -> &[f64] {
        &self.values[self.sizes[..number].iter().sum()..][..self.sizes[number]]
    }
}

/// A statistic of the caller's own. It is called from several threads; NaN means undefined.
pub trait Custom: Fn(Samples) -> f64 + Sync {}
impl<F: Fn(Samples) -> f64 + Sync> Custom for F {}

fn observe(values: &[f64], rows: &Rows, statistic: &impl Custom) -> Result<f64> {
    let observed = statistic(Samples { values: &mut values.to_vec(), sizes: rows.design.sizes });
    if observed.is_nan() {
        return Err(Error::Undefined("the statistic is undefined (NaN) on the data itself".into()));
    }
    Ok(observed)
}

fn read(rows: &Rows) -> Result<Vec<f64>> {
    rows.check()?;
    ensure!(rows.second.is_none(), "a custom statistic takes a second column as a paired sample");
    let mut values = rows.values.to_vec();
    if rows.epsilon > f64::EPSILON {
        restore_decimals(&mut values, rows.epsilon);
    }
    Ok(values)
}

fn conditioning_of(values: &[f64], rows: &Rows) -> f64 {
    let samples = rows.design.ranges().map(|range| &values[range]).collect();
    worst_conditioning(&[samples], rows.design.paired, rows.epsilon)
}

impl Bootstrap {
    /// Bootstraps a statistic of the caller's own. It is studentized by a nested bootstrap.
    pub fn run_custom(
        &self,
        rows: &Rows,
        statistic: impl Custom,
        control: &Control,
    ) -> Result<Bootstrapped> {
        self.check()?;
        let (values, design) = (read(rows)?, &rows.design);
        let scheme = self.scheme.fitted(design, [&values])?;
        let resampler = Resampler::bootstrap(design, scheme, self.seed)?;
        let (advice, estimate) =
            (resampler.advice(self.request.method)?, observe(&values, rows, &statistic)?);
        let replicates =
            resampler.evaluate(&values, 0..self.resamples as u64, None, &statistic, control)?;
        let error = |number| {
            resampler
                .evaluate(&values, 0..NESTED_RESAMPLES as u64, Some(number), &statistic, control)
                .map(spread)
        };
        let studentized = advice.resolve(self.request.method) == Method::Studentized;
        let errors = studentized
            .then(|| (0..self.resamples as u64).map(error).collect::<Result<_>>())
            .transpose()?;
        let tolerance = guess_tolerance(estimate, &replicates, conditioning_of(&values, rows));
        let replicates = Replicates {
            estimate,
            tolerance,
            values: replicates,
            errors: errors.map(|values| StandardErrors { estimate: None, values }),
        };
        let interval = replicates.interval(self.request, &advice, || {
            let jackknife = Resampler::jackknife(design, scheme)?;
            let left_out = jackknife.evaluate(
                &values,
                0..jackknife.count() as u64,
                None,
                &statistic,
                control,
            )?;
            Ok(jackknife.summarise(estimate, &left_out)?.acceleration)
        })?;
        Ok(Bootstrapped { interval, replicates: replicates.values, drew_rows: true })
    }
}

impl Permutation {
    /// Tests a statistic of the caller's own.
    pub fn run_custom(
        &self,
        rows: &Rows,
        statistic: impl Custom,
        control: &Control,
    ) -> Result<Tested> {
        self.check()?;
        ensure!(
            self.adjust.is_none(),
            "adjust applies to many outcomes, but the statistic has one"
        );
        let (mut values, design) = (read(rows)?, &rows.design);
        if self.null_value != 0.0 || !matches!(self.centering, Centering::Auto | Centering::None) {
            values = prepared(rows, self.null_value, self.centering)?;
        }
        let swaps = design.paired || design.sizes.len() == 1;
        let exchange =
            self.exchange.unwrap_or(if swaps { Exchange::Samples } else { Exchange::Independent });
        let moved = crate::number_labels(values.iter().map(|value| value.to_bits()));
        let mut resampler = Resampler::permutation(design, exchange, self.seed, Some(&moved))?;
        let (observed, conditioning) =
            (observe(&values, rows, &statistic)?, conditioning_of(&values, rows));
        let (arrangements, test) = (resampler.count(), self.for_custom(&mut resampler)?);
        if resampler.pool() > values.len() {
            values.extend(values.clone().into_iter().map(|value| -value));
        }
        let (keep, mut kept, mut done) = (self.keeps(test.resamples as f64)?, Vec::new(), 0);
        let mut next = |done: &mut u64| {
            let numbers = *done..test.next_block(*done, 1);
            *done = numbers.end;
            let block = resampler.evaluate(&values, numbers, None, &statistic, control)?;
            kept.extend(block.iter().take_while(|_| keep));
            Ok::<_, Error>(block)
        };
        let mut judge = Judge::new(&test, &[observed], &next(&mut done)?, conditioning)?;
        while done < test.resamples && !judge.has_stopped() {
            judge.feed(&next(&mut done)?)?;
        }
        let verdict = judge.finish()[0].expect("the observed value is a number");
        kept.truncate(verdict.resamples as usize);
        let null = keep.then_some(Distribution { values: kept, weights: None });
        Ok(Tested {
            statistic: observed,
            verdict,
            exact: test.exact == Some(true),
            arrangements,
            null,
            drew_rows: true,
        })
    }

    /// Settles, for a statistic computed elsewhere, whether the test is exact and how many
    /// arrangements it takes. If it is exact, `resampler` lists them from now on.
    pub fn for_custom(&self, resampler: &mut Resampler) -> Result<Self> {
        let count = resampler.count();
        ensure!(
            count > 1.0,
            "the data cannot be rearranged: each stratum holds one group, or one observation or cluster"
        );
        let exact = self.exact.unwrap_or(count <= self.resamples as f64);
        let calls = if exact { count } else { self.resamples as f64 };
        ensure!(
            calls <= MAX_CALLS,
            "this test would call the statistic on {calls:.2e} arrangements, over the limit of \
             {MAX_CALLS:e}; use a built-in statistic, or exact=False with fewer resamples"
        );
        if exact {
            resampler.enumerate()?;
        }
        Ok(Self {
            exact: Some(exact),
            resamples: calls as u64,
            stop: self.stop.filter(|_| !exact),
            ..*self
        })
    }

    /// Where the block of arrangements that starts at `done` ends, for a [`Judge`] of `outcomes`.
    pub fn next_block(&self, done: u64, outcomes: u64) -> u64 {
        let length = if self.stop.is_some() { done / 4 } else { 2_000_000 / outcomes.max(1) };
        self.resamples.min(done + length.max(256))
    }
}
