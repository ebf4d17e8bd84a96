//! Sweeps the rows of a model's table over their arrangements, and adjusts their p-values.

use super::Model;
use super::cases::Cases;
use super::engine::{Case, Response, WaldStatistic};
use super::hypothesis::Hypothesis;
use super::space::ErrorStratum;
use super::test::{Finding, ModelTest, Permuted, Row};
use crate::Result;
use crate::error::ensure;
use crate::inference::{
    Adjust, Family, MaxTScale, Stopper, Tail, TailCounts, adjust_pvalues, f_survival,
};
use crate::permutation::rounds::{Gathering, in_full, until_stopped};
use crate::permutation::{Distribution, Tested};
use crate::run::Runner;
use crate::scheme::Arrangements;
use crate::statistic::{Approx, Real};
use crate::vector::dot;

/// The most values of responses that are prepared at once.
const BLOCK_VALUES: usize = 1 << 18;

/// A row with all that testing it needs.
pub struct Entry {
    pub row: Row,
    pub hypothesis: Option<Hypothesis>,
    pub is_testable: bool,
    pub counters: Vec<Option<TailCounts>>,
}

pub struct Session<'a> {
    pub options: &'a ModelTest,
    pub model: &'a Model<'a>,
    pub spaces: Vec<ErrorStratum>,
    pub signed: bool,
    pub tail: Tail,
}

impl Session<'_> {
    /// Whether the rows form one family, in place of each row's responses.
    fn pools_rows(&self) -> bool {
        self.model.responses() == 1
    }

    /// Max-T over rows with different arrangements needs equally many of each.
    pub fn must_sample(&self, entries: &[Entry]) -> bool {
        let mut kinds = entries
            .iter()
            .filter(|entry| entry.is_testable)
            .map(|entry| (entry.row.stratum, entry.row.flips));
        let differ = kinds.next().is_some_and(|first| kinds.any(|other| other != first));
        differ && self.pools_rows() && Family::by_maximum(self.options.test.adjust)
    }

    pub fn arrangements(
        &self,
        stratum: usize,
        flips: bool,
        must_sample: bool,
    ) -> Result<(Arrangements, Vec<u32>)> {
        let test = &self.options.test;
        ensure!(
            !must_sample || test.exact != Some(true),
            "exact=True cannot go with max-T over rows that have different arrangements"
        );
        let (mut arrangements, units) = self.spaces[stratum].arrangements(flips, test.seed)?;
        if !must_sample && (test.exact == Some(true) || test.lists(arrangements.count())) {
            arrangements.enumerate()?;
        }
        Ok((arrangements, units))
    }

    fn wald<'e>(
        &'e self,
        entries: impl Iterator<Item = &'e Entry> + Clone,
    ) -> Option<WaldStatistic<'e>> {
        let space = &self.spaces[entries.clone().next()?.row.stratum];
        let hypotheses = entries.filter_map(|entry| entry.hypothesis.as_ref()).collect();
        Some(WaldStatistic::new(
            space,
            hypotheses,
            self.signed,
            self.options.robust && space.residual_df > 0,
        ))
    }

    /// Fills in what needs no resampling, and starts the counters.
    fn observe(&self, entries: &mut [Entry], runner: &Runner) -> Result<()> {
        for stratum in entries.chunk_by_mut(|a, b| a.row.stratum == b.row.stratum) {
            let Some(wald) = self.wald(stratum.iter()) else { continue };
            let of_response = |(): &mut (), number: usize, _: &Runner| {
                let response = Response::new(wald.space, &self.model.response(number)?);
                Ok((0..wald.hypotheses.len())
                    .map(|own| self.finding(&wald, own, &response))
                    .collect::<Vec<_>>())
            };
            let nanos = (wald.space.units() * (wald.space.rank() + 10)) as f64;
            let found = runner.quietly().map(self.model.responses(), nanos, || (), of_response)?;
            for (number, findings) in found.into_iter().enumerate() {
                for (entry, found) in
                    stratum.iter_mut().filter(|entry| entry.hypothesis.is_some()).zip(findings)
                {
                    let Some((finding, observed, unit)) = found else { continue };
                    entry.row.responses[number] = Some(finding);
                    if entry.is_testable {
                        let by_maximum = Family::by_maximum(self.options.test.adjust);
                        let max_t = by_maximum.then(|| {
                            MaxTScale::new(observed, Approx::of(0.0), Approx::of(unit), self.tail)
                        });
                        entry.counters[number] = Some(TailCounts {
                            max_t,
                            ..TailCounts::new(observed, Approx::of(0.0), self.tail)?
                        });
                    }
                }
            }
        }
        Ok(())
    }

    /// The statistic's unit, which is 1 unless the model is saturated.
    fn unit(&self, wald: &WaldStatistic, response: &Response) -> f64 {
        if wald.space.residual_df > 0 {
            1.0
        } else {
            response.unit.powi(if self.signed { 1 } else { 2 })
        }
    }

    fn finding(
        &self,
        wald: &WaldStatistic,
        hypothesis: usize,
        response: &Response,
    ) -> Option<(Finding, Approx, f64)> {
        let (observed, unit) =
            (wald.case(hypothesis, 0, response)?.observed, self.unit(wald, response));
        let (effects, residual_df) =
            (response.along(&wald.hypotheses[hypothesis].tested), wald.space.residual_df as f64);
        let squares = |vector: &[f64]| dot(vector, vector) * response.unit * response.unit;
        let beyond = f_survival(
            observed.value.powi(if self.signed { 2 } else { 1 }),
            effects.len() as f64,
            residual_df,
        );
        let agrees = |tail: Tail| (observed.value >= 0.0) == (tail == Tail::Greater);
        let parametric_pvalue = match self.tail {
            Tail::Greater | Tail::Less if self.signed => {
                if agrees(self.tail) {
                    0.5 * beyond
                } else {
                    1.0 - 0.5 * beyond
                }
            }
            _ => beyond,
        };
        let has_statistic = residual_df > 0.0 || self.spaces.len() == 1;
        let finding = Finding {
            sum_of_squares: squares(&effects),
            residual_sum_of_squares: if residual_df > 0.0 {
                squares(&response.residuals)
            } else {
                0.0
            },
            statistic: if has_statistic { observed.value * unit } else { f64::NAN },
            parametric_pvalue,
            tested: None,
        };
        Some((finding, observed, unit))
    }

    /// Rows that are swept together, each pass with its order of responses. Step-down meets the
    /// members of a family from the least significant up, so there each row has its own pass.
    fn passes(&self, entries: &[Entry]) -> Vec<(Vec<usize>, Vec<usize>)> {
        let cut = |counter: &Option<TailCounts>| {
            Some(counter.as_ref()?.max_t.map_or(0.0, |max_t| max_t.cut))
        };
        let mut rows: Vec<usize> =
            (0..entries.len()).filter(|&row| entries[row].is_testable).collect();
        if self.options.test.adjust == Some(Adjust::StepDown) {
            if self.pools_rows() {
                rows = Family::ascending(entries.iter().map(|entry| cut(&entry.counters[0])));
            }
            return rows
                .into_iter()
                .map(|row| (vec![row], Family::ascending(entries[row].counters.iter().map(cut))))
                .collect();
        }
        let kind = |&row: &usize| (entries[row].row.stratum, entries[row].row.flips);
        rows.sort_by_key(kind);
        rows.chunk_by(|a, b| kind(a) == kind(b))
            .map(|rows| (rows.to_vec(), (0..self.model.responses()).collect()))
            .collect()
    }

    pub fn run(&self, mut entries: Vec<Entry>, runner: &Runner) -> Result<Vec<Row>> {
        let test = &self.options.test;
        ensure!(
            test.stop.is_none() || test.keep != Some(true),
            "keep_null cannot go with stop on a model: each row has its own length"
        );
        self.observe(&mut entries, runner)?;
        let (passes, must_sample) = (self.passes(&entries), self.must_sample(&entries));
        let of_pass = |(rows, _): &(Vec<usize>, _)| {
            self.arrangements(entries[rows[0]].row.stratum, entries[rows[0]].row.flips, must_sample)
        };
        let all_arrangements = passes.iter().map(of_pass).collect::<Result<Vec<_>>>()?;
        let total_of = |arrangements: &Arrangements| {
            if arrangements.is_sampled() { test.resamples } else { arrangements.count() as u64 }
        };
        let longest = all_arrangements
            .iter()
            .map(|(arrangements, _)| total_of(arrangements))
            .max()
            .unwrap_or(0);
        let keep = test.stop.is_none()
            && test.keeps(longest as f64 * (entries.len() * self.model.responses()) as f64)?;
        let block = (BLOCK_VALUES / self.model.rows()).max(1);
        runner.expect(
            passes
                .iter()
                .zip(&all_arrangements)
                .map(|((_, order), (own, _))| order.len().div_ceil(block) as u64 * total_of(own))
                .sum(),
        );

        let mut families: Vec<Option<Family>> = entries.iter().map(|_| None).collect();
        let mut counted = vec![None; entries.len()];
        let mut stopper = test.stop.map(|stop| Stopper::new(stop, self.tail));
        for ((rows, order), (arrangements, units)) in passes.iter().zip(&all_arrangements) {
            let (total, exact) = (total_of(arrangements), !arrangements.is_sampled());
            let members: Vec<usize> = if self.pools_rows() { vec![0] } else { rows.clone() };
            let mut own = members
                .iter()
                .map(|&row| {
                    families[row].take().map_or_else(|| Family::new(test.adjust, total), Ok)
                })
                .collect::<Result<Vec<_>>>()?;
            let mut done = Vec::new();
            let wald = self.wald(rows.iter().map(|&row| &entries[row])).expect("a pass has rows");
            for numbers in order.chunks(block) {
                let responses = numbers
                    .iter()
                    .map(|&number| Ok(Response::new(wald.space, &self.model.response(number)?)))
                    .collect::<Result<Vec<_>>>()?;
                let every = (0..numbers.len())
                    .flat_map(|place| (0..rows.len()).map(move |own| (own, place)));
                let defined = every.filter_map(|(own, place)| {
                    Some((
                        wald.case(own, place, &responses[place])?,
                        entries[rows[own]].counters[numbers[place]]?,
                    ))
                });
                let (cases, mut counters): (Vec<Case>, Vec<TailCounts>) = defined.unzip();
                let producer = Cases {
                    wald: &wald,
                    responses: &responses,
                    cases: &cases,
                    arrangements,
                    units: Some(&units[..]).filter(|units| !units.is_sorted()),
                };
                let mut kept = vec![Vec::new(); cases.len()];
                if let Some(stopper) = stopper.as_mut().filter(|_| !exact) {
                    until_stopped(&producer, &mut counters, total, stopper, runner)?;
                } else {
                    let family_of = cases.iter().map(|case| case.hypothesis % own.len()).collect();
                    let maxima = own.iter_mut().map(|family| &mut family.maxima[..]).collect();
                    let gathering = Gathering {
                        maxima,
                        family_of,
                        steps_down: test.adjust == Some(Adjust::StepDown),
                        compares_keys: true,
                        keep,
                    };
                    kept = in_full(&producer, &mut counters, total, gathering, runner)?;
                }
                for ((case, counter), mut values) in cases.iter().zip(counters).zip(kept) {
                    let unit = self.unit(&wald, &responses[case.response]);
                    values.iter_mut().for_each(|value| *value *= unit);
                    done.push((rows[case.hypothesis], numbers[case.response], counter, values));
                }
            }
            // The observed statistic is not among ter Braak's, so it joins even a full list of them.
            let all =
                (exact && self.options.permuted != Permuted::TerBraak).then_some(total as f64);
            for (row, response, counter, values) in done {
                let Entry { row: Row { responses, .. }, counters, .. } = &mut entries[row];
                let finding = responses[response].as_mut().expect("a case has a finding");
                let null = keep.then_some(Distribution { values, weights: None });
                finding.tested = Some(Tested {
                    statistic: finding.statistic,
                    verdict: counter.verdict(all),
                    exact,
                    arrangements: arrangements.count(),
                    null,
                    drew_rows: true,
                });
                (counters[response], counted[row]) = (Some(counter), all);
            }
            members.into_iter().zip(own).for_each(|(row, family)| families[row] = Some(family));
        }
        self.adjust(&mut entries, families, &counted);
        Ok(entries.into_iter().map(|entry| entry.row).collect())
    }

    fn adjust(
        &self,
        entries: &mut [Entry],
        families: Vec<Option<Family>>,
        counted: &[Option<f64>],
    ) {
        let (adjust, size) =
            (self.options.test.adjust, if self.pools_rows() { entries.len() } else { 1 });
        for ((entries, family), counted) in
            entries.chunks_mut(size).zip(families).zip(counted.chunks(size))
        {
            let (counters, findings): (Vec<_>, Vec<_>) = entries
                .iter_mut()
                .flat_map(|entry| {
                    entry.counters.iter().map(Option::as_ref).zip(&mut entry.row.responses)
                })
                .unzip();
            let verdicts = findings
                .into_iter()
                .map(|finding| Some(&mut finding.as_mut()?.tested.as_mut()?.verdict));
            match family.filter(|_| Family::by_maximum(adjust)) {
                Some(family) => {
                    let adjusted =
                        family.verdicts(&counters, counted.iter().copied().flatten().next());
                    verdicts
                        .zip(adjusted)
                        .filter_map(|(own, adjusted)| own.zip(adjusted))
                        .for_each(|(own, adjusted)| *own = adjusted);
                }
                None => adjust_pvalues(adjust, verdicts.flatten().collect()),
            }
        }
    }
}
