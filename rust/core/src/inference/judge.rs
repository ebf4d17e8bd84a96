//! P-values for statistics that are computed outside this crate.

use super::{
    Family, MaxTScale, Stopper, Tail, TailCounts, Verdict, guess_tolerance, offset_and_spread,
};
use crate::error::ensure;
use crate::permutation::Permutation;
use crate::statistic::{Approx, Centre, Real};
use crate::{Control, Result};

/// Tallies a test whose statistic, of one value or many, the caller computes on each arrangement.
pub struct Judge {
    counters: Vec<Option<TailCounts>>,
    order: Vec<usize>,
    family: Family,
    stopper: Option<Stopper>,
    exact: bool,
    done: usize,
}

impl Judge {
    /// Starts from the `observed` values and from `pilot`, those of the first arrangements, one
    /// arrangement after another. The pilot sets the tolerance for ties and the null centre, and is
    /// counted. `test.resamples` is the number of arrangements; if `test.exact` is true they are all.
    pub fn new(
        test: &Permutation,
        observed: &[f64],
        pilot: &[f64],
        conditioning: f64,
    ) -> Result<Self> {
        test.check()?;
        ensure!(!observed.is_empty() && !pilot.is_empty(), "the statistic returned no values");
        let by_maximum = Family::by_maximum(test.adjust);
        let (tail, exact) =
            (test.question.tail(Centre::Unknown, by_maximum)?, test.exact == Some(true));
        let counter = |(outcome, &value): (usize, &f64)| {
            let mut values: Vec<f64> =
                pilot.iter().copied().skip(outcome).step_by(observed.len()).collect();
            values.extend((!exact).then_some(value));
            let observed =
                Approx { value, error: 0.25 * guess_tolerance(value, &values, conditioning) };
            let centre = if tail == Tail::Absolute {
                centre(values, observed.error, exact)
            } else {
                Approx::of(0.0)
            };
            let max_t = by_maximum.then(|| MaxTScale::new(observed, centre, Approx::of(1.0), tail));
            (!value.is_nan())
                .then(|| Ok(TailCounts { max_t, ..TailCounts::new(observed, centre, tail)? }))
                .transpose()
        };
        let counters = observed.iter().enumerate().map(counter).collect::<Result<Vec<_>>>()?;
        let cuts = counters
            .iter()
            .map(|counter| Some(counter.as_ref()?.max_t.map_or(0.0, |max_t| max_t.cut)));
        let (order, family) = (Family::ascending(cuts), Family::new(test.adjust, test.resamples)?);
        let stopper = test.stop.map(|stop| Stopper::new(stop, tail));
        let mut judge = Self { counters, order, family, stopper, exact, done: 0 };
        judge.feed(pilot)?;
        Ok(judge)
    }

    /// Counts the next arrangements.
    pub fn feed(&mut self, values: &[f64]) -> Result<()> {
        let (outcomes, first) = (self.counters.len(), self.done);
        self.done += values.len() / outcomes;
        let maxima = &mut self.family.maxima;
        ensure!(values.len().is_multiple_of(outcomes), "each arrangement needs {outcomes} values");
        ensure!(
            maxima.is_empty() || self.done <= maxima.len(),
            "there are more arrangements than announced"
        );
        if let Some(stopper) = &mut self.stopper {
            Control::default().start(|runner| stopper.prepare(self.done as u64, runner))?;
        }
        for &outcome in &self.order {
            let Some(counter) =
                self.counters[outcome].as_mut().filter(|counter| counter.stopped.is_none())
            else {
                continue;
            };
            let column: Vec<f64> = values.iter().copied().skip(outcome).step_by(outcomes).collect();
            match &self.stopper {
                Some(stopper) => stopper.feed(counter, &column),
                None => counter.add(&column),
            }
            if let Some(max_t) = &counter.max_t {
                max_t.absorb(&column, &mut maxima[first..self.done]);
                counter.counts.outranked += max_t.outranked(&maxima[first..self.done]);
            }
        }
        Ok(())
    }

    /// Whether the stopping rule has ended every outcome's test.
    pub fn has_stopped(&self) -> bool {
        self.counters.iter().flatten().all(|counter| counter.stopped.is_some())
    }

    /// The verdict on each outcome; `None` where the observed value is NaN.
    pub fn finish(self) -> Vec<Option<Verdict>> {
        let counters: Vec<_> = self.counters.iter().map(Option::as_ref).collect();
        self.family.verdicts(&counters, self.exact.then_some(self.done as f64))
    }
}

/// The mean of the null `values`, or zero where a sample of them cannot tell it from zero.
fn centre(mut values: Vec<f64>, error: f64, exact: bool) -> Approx {
    values.retain(|value| value.is_finite());
    if values.len() < 2 {
        return Approx::of(0.0);
    }
    let (mean, spread) = offset_and_spread(&values, 0.0);
    let noise = if exact { 0.0 } else { 5.0 * spread / (values.len() as f64).sqrt() };
    if mean.abs() <= noise { Approx::of(0.0) } else { Approx { value: mean, error } }
}
