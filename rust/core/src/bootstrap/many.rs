//! The bootstrap of many outcomes, all under the same resamples.

use super::resampling::Resampling;
use super::tabulated::Tabulated;
use super::{Bootstrap, Bootstrapped, Run, acceleration, source, summed};
use crate::inference::Errors;
use crate::matrix::{Outcomes, unless_undefined};
use crate::run::Runner;
use crate::statistic::{LANES, Outcome, Statistic};
use crate::{Control, Result};

impl Bootstrap {
    /// Bootstraps every outcome on the same resamples. An outcome on which the statistic or the
    /// interval is undefined gives `None`. Replicates are returned only if `keep` is set.
    pub fn run_many(
        &self,
        outcomes: &Outcomes,
        statistic: Statistic,
        keep: bool,
        control: &Control,
    ) -> Result<Vec<Option<Bootstrapped>>> {
        self.check()?;
        outcomes.check()?;
        statistic.on_samples(outcomes.design.sizes.len())?;
        let scheme = self.scheme.fitted(&outcomes.design, outcomes.all_columns())?;
        let resampling = Resampling::new(&outcomes.design, scheme, self.seed)?;
        resampling.check_size()?;
        let (count, options) = (outcomes.count(), Self { scheme, ..*self });
        control.start(|runner| {
            let tabulated = match statistic.properties().is_summed() {
                true => Tabulated::new(&resampling, count, self.resamples, runner)?,
                false => None,
            };
            // Long outcomes go one at a time, and share out their resamples in place of themselves.
            // Short ones go in wider tiles, where there are enough to keep the threads busy.
            let together = match (&tabulated, outcomes.design.rows()) {
                (Some(tabulated), _) => tabulated.tile(),
                (None, 100_001..) => 1,
                _ if count < 32 * LANES || self.resamples > 100_000 => LANES,
                _ => 4 * LANES,
            };
            let of_tile = |(): &mut (), tile: usize, runner: &Runner| {
                let columns = tile * together..count.min((tile + 1) * together);
                let shared = (&resampling, tabulated.as_ref());
                let mut results =
                    options.of_columns(outcomes, columns, statistic, shared, runner)?;
                results
                    .iter_mut()
                    .flatten()
                    .filter(|_| !keep)
                    .for_each(|result| result.replicates = Vec::new());
                Ok(results)
            };
            let tiles = count.div_ceil(together);
            let results = if tabulated.is_some() || (together > 1 && tiles > 3) {
                runner.expect(tiles as u64);
                let nanos = self.resamples as f64 * (100.0 + outcomes.design.rows() as f64);
                runner.map(tiles, nanos, || (), of_tile)
            } else {
                runner.expect((tiles * self.resamples) as u64);
                (0..tiles).map(|tile| of_tile(&mut (), tile, runner)).collect()
            };
            Ok(results?.into_iter().flatten().collect())
        })
    }

    fn of_columns(
        &self,
        outcomes: &Outcomes,
        columns: std::ops::Range<usize>,
        statistic: Statistic,
        (resampling, tabulated): (&Resampling, Option<&Tabulated>),
        runner: &Runner,
    ) -> Result<Vec<Option<Bootstrapped>>> {
        let mut results = vec![None; columns.len()];
        let mut sharing = Vec::new();
        for (place, column) in columns.clone().enumerate() {
            let found = outcomes.column(column).and_then(|extract| {
                let rows = extract.rows();
                let outcome = Outcome::new(&rows, statistic, 0.0)?;
                if extract.is_complete && outcome.is_summed() {
                    sharing.push((place, self.advice(&outcome, resampling), outcome.into_owned()));
                    return Ok(None);
                }
                let own = (!extract.is_complete)
                    .then(|| Resampling::new(&rows.design, self.scheme, self.seed))
                    .transpose()?;
                self.of_outcome(
                    &rows,
                    &outcome,
                    own.as_ref().unwrap_or(resampling),
                    &[],
                    false,
                    runner,
                )
                .map(Some)
            });
            results[place] = unless_undefined(column, found)?.flatten();
        }
        let studentized = sharing
            .iter()
            .any(|(_, advice, _)| advice.errors(self.request.method) == Some(Errors::Standard));
        let sources: Vec<_> =
            sharing.iter().map(|(.., outcome)| source(outcome, resampling, studentized)).collect();
        if !sources.is_empty() {
            let all = match tabulated {
                Some(tabulated) => tabulated.replicates(&sources, runner)?,
                None => summed::replicates(&sources, resampling, 0..self.resamples, runner)?,
            };
            for (((place, advice, outcome), source), series) in
                sharing.iter().zip(&sources).zip(all)
            {
                let run = Run {
                    estimate: source.columns.estimate(),
                    series,
                    error: studentized.then(|| source.standard_error()),
                    drew_rows: true,
                };
                let result = self.conclude(
                    run,
                    &[],
                    advice,
                    |values| outcome.restore(values),
                    || acceleration(outcome, resampling, &outcomes.design, runner),
                );
                results[*place] = unless_undefined(columns.start + place, result)?;
            }
        }
        Ok(results)
    }
}
