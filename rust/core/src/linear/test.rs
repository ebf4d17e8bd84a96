//! Permutation tests of a model's coefficients and terms.

use super::Model;
use super::engine::{Case, Cases, Engine, Response};
use super::hypothesis::{Hypotheses, Hypothesis};
use super::space::{ErrorStrata, Space};
use crate::error::ensure;
use crate::inference::{
    Adjust, Counter, Family, Standing, Stopper, Tail, adjust_pvalues, f_survival,
};
use crate::permutation::rounds::{Gathering, in_full, until_stopped};
use crate::permutation::{Distribution, Permutation, Tested};
use crate::products::Sources;
use crate::run::Runner;
use crate::scheme::Arrangements;
use crate::statistic::{Bound, Centre, Real};
use crate::vector::dot;
use crate::{Control, Result};

/// The most values of responses that are prepared at once.
const BLOCK_VALUES: usize = 1 << 18;

/// What a test rearranges.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Permuted {
    /// The residuals of the model without the tested columns.
    #[default]
    FreedmanLane,
    /// The response itself.
    Manly,
    /// The residuals of the full model.
    TerBraak,
}

/// The options of a test of a model.
#[derive(Clone, Debug, Default)]
pub struct ModelTest {
    /// The options that every test has. `adjust` corrects each row over the responses or, if there
    /// is one response, over the rows. What is exchanged, centring and a shift do not apply.
    pub test: Permutation,
    /// What is rearranged. A saturated model has no residuals, so there it is the response.
    pub permuted: Permuted,
    /// Whether to studentize by the HC3 sandwich covariance.
    pub robust: bool,
    /// A label for each row; rows are exchanged only within a label.
    pub strata: Option<Vec<u32>>,
    /// The coefficients or terms to test; by default, all.
    pub only: Option<Vec<usize>>,
}

/// One coefficient, or one term in one stratum.
#[derive(Clone, Debug)]
pub struct Row {
    /// The number of the coefficient or term.
    pub term: usize,
    /// The number of the error stratum.
    pub stratum: usize,
    /// Its degrees of freedom; 0 where earlier terms leave nothing of it in this stratum.
    pub df: usize,
    /// Those of the stratum's residual.
    pub residual_df: usize,
    /// Whether signs were flipped in place of exchanging rows.
    pub flips: bool,
    /// What each response says; `None` where the statistic is 0/0.
    pub responses: Vec<Option<Finding>>,
}

/// One row's result for one response.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The row's sum of squares.
    pub sum_of_squares: f64,
    /// That of the stratum's residual.
    pub residual_sum_of_squares: f64,
    /// t or F; in a saturated model, the sum of squares or its signed root.
    pub statistic: f64,
    /// The statistic's p-value under normal theory.
    pub parametric_pvalue: f64,
    /// `None` where the stratum has no residual, or no exchange changes the term.
    pub tested: Option<Tested>,
}

/// A row with all that testing it needs.
struct Entry {
    row: Row,
    hypothesis: Option<Hypothesis>,
    is_testable: bool,
    counters: Vec<Option<Counter>>,
}

struct Session<'a> {
    options: &'a ModelTest,
    model: &'a Model<'a>,
    spaces: Vec<Space>,
    signed: bool,
    tail: Tail,
}

impl ModelTest {
    /// One row for each coefficient, or for each term in each stratum that it reaches.
    pub fn run(
        &self,
        model: &Model,
        hypotheses: &Hypotheses,
        control: &Control,
    ) -> Result<Vec<Row>> {
        let (session, entries) = self.open(model, hypotheses)?;
        control.start(|runner| session.run(entries, runner))
    }

    /// The response behind null value `number` of row `row`, for a model without error strata.
    pub fn resample(
        &self,
        model: &Model,
        hypotheses: &Hypotheses,
        row: usize,
        response: usize,
        number: u64,
    ) -> Result<Vec<f64>> {
        let (session, entries) = self.open(model, hypotheses)?;
        let entry = entries.get(row).filter(|entry| entry.is_testable && session.spaces.len() == 1);
        ensure!(entry.is_some(), "only a tested row of a model without error strata has resamples");
        let (space, scaled) = (&session.spaces[0], model.response(response)?);
        let engine = Engine::new(
            space,
            entry.and_then(|entry| entry.hypothesis.as_ref()).into_iter().collect(),
            session.signed,
            false,
        );
        let own = Response::new(space, &scaled);
        let vector = engine
            .case(0, 0, &own)
            .map_or(vec![0.0; model.rows()], |case| engine.rearranged(&case, &own));
        let (arrangements, units) =
            session.arrangements(0, engine.hypotheses[0].flips, session.must_sample(&entries))?;
        ensure!(
            arrangements.is_sampled() || (number as f64) < arrangements.count(),
            "there is no resample {number}"
        );
        let (mut sources, mut moved) = (Sources::default(), Vec::new());
        sources.load(&arrangements, Some(&units), false, number, 1);
        sources.gather(&vector, &mut moved);
        // ter Braak's statistic is taken about the estimate, as if the response were the residuals.
        let keeps = f64::from(u8::from(self.permuted != Permuted::TerBraak));
        let rows = scaled.values.iter().zip(vector).zip(moved);
        Ok(rows
            .map(|((value, before), after)| (keeps * (value - before) + after.0[0]) * scaled.unit)
            .collect())
    }

    fn open<'a>(
        &'a self,
        model: &'a Model,
        hypotheses: &Hypotheses,
    ) -> Result<(Session<'a>, Vec<Entry>)> {
        self.test.check()?;
        let (none, strata) = (ErrorStrata::default(), self.strata.as_deref());
        let (signed, errors) = if let Hypotheses::Terms(_, _, errors) = hypotheses {
            (false, errors)
        } else {
            (true, &none)
        };
        ensure!(
            strata.is_none_or(|labels| labels.len() == model.rows()),
            "strata needs one label for each row"
        );
        errors.check(model.rows())?;
        let saturated = errors.terms.is_empty() && model.rows() == model.columns.len();
        ensure!(
            !saturated || !(self.robust || self.permuted == Permuted::TerBraak),
            "the model is saturated: it leaves no residuals for robust=True or method='ter_braak'"
        );
        let permuted = if saturated { Permuted::Manly } else { self.permuted };
        let spaces: Vec<_> = (0..=errors.terms.len())
            .map(|number| Space::new(model, errors, number, strata))
            .collect();
        let mut entries = Vec::new();
        for (stratum, space) in spaces.iter().enumerate() {
            let wanted = |term: &usize| self.only.as_ref().is_none_or(|only| only.contains(term));
            let found: Vec<(usize, Option<Hypothesis>)> = match hypotheses {
                Hypotheses::Coefficients => Hypothesis::of_coefficients(space, permuted)
                    .into_iter()
                    .map(Some)
                    .enumerate()
                    .filter(|(term, _)| wanted(term))
                    .collect(),
                Hypotheses::Terms(terms, kind, _) => {
                    let fits =
                        terms.iter().all(|term| space.present.get(term.columns.clone()).is_some());
                    ensure!(fits, "a term has columns that the design matrix lacks");
                    let reaches =
                        |term: &usize| space.present[terms[*term].columns.clone()].contains(&true);
                    (0..terms.len())
                        .filter(wanted)
                        .filter(reaches)
                        .map(|term| {
                            (term, Hypothesis::of_term(space, terms, term, *kind, permuted))
                        })
                        .collect()
                }
            };
            for (term, hypothesis) in found {
                let (df, flips) =
                    hypothesis.as_ref().map_or((0, false), |own| (own.tested.len(), own.flips));
                let moves = |own: &Hypothesis| {
                    own.flips
                        || !own
                            .tested
                            .iter()
                            .all(|direction| space.is_invariant(&space.vector(direction)))
                };
                let is_between = |own: &Hypothesis| {
                    match hypotheses {
                        Hypotheses::Terms(terms, ..) => terms[term].columns.clone(),
                        Hypotheses::Coefficients => term..term + 1,
                    }
                    .all(|column| {
                        !own.flips
                            && space.is_invariant(&space.project(&model.columns[column].values))
                    })
                };
                let is_testable = (saturated || space.residual_df > 0)
                    && hypothesis.as_ref().is_some_and(|own| moves(own) && !is_between(own));
                let row = Row {
                    term,
                    stratum,
                    df,
                    residual_df: space.residual_df,
                    flips,
                    responses: vec![None; model.responses()],
                };
                entries.push(Entry {
                    row,
                    hypothesis,
                    is_testable,
                    counters: vec![None; model.responses()],
                });
            }
        }
        ensure!(!entries.is_empty(), "the model has no term to test");
        let tail = self.test.question.tail(
            if signed { Centre::Zero } else { Centre::Floor },
            Family::by_maximum(self.test.adjust),
        )?;
        ensure!(tail != Tail::Reciprocal, "two_sided='reciprocal' applies to ratios, not to t");
        Ok((Session { options: self, model, spaces, signed, tail }, entries))
    }
}

impl Session<'_> {
    /// Whether the rows form one family, in place of each row's responses.
    fn pools_rows(&self) -> bool {
        self.model.responses() == 1
    }

    /// Max-T over rows with different arrangements needs equally many of each.
    fn must_sample(&self, entries: &[Entry]) -> bool {
        let mut kinds = entries
            .iter()
            .filter(|entry| entry.is_testable)
            .map(|entry| (entry.row.stratum, entry.row.flips));
        let differ = kinds.next().is_some_and(|first| kinds.any(|other| other != first));
        differ && self.pools_rows() && Family::by_maximum(self.options.test.adjust)
    }

    fn arrangements(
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

    fn engine<'e>(
        &'e self,
        entries: impl Iterator<Item = &'e Entry> + Clone,
    ) -> Option<Engine<'e>> {
        let space = &self.spaces[entries.clone().next()?.row.stratum];
        let hypotheses = entries.filter_map(|entry| entry.hypothesis.as_ref()).collect();
        Some(Engine::new(
            space,
            hypotheses,
            self.signed,
            self.options.robust && space.residual_df > 0,
        ))
    }

    /// Fills in what needs no resampling, and starts the counters.
    fn observe(&self, entries: &mut [Entry], runner: &Runner) -> Result<()> {
        for stratum in entries.chunk_by_mut(|a, b| a.row.stratum == b.row.stratum) {
            let Some(engine) = self.engine(stratum.iter()) else { continue };
            let of_response = |(): &mut (), number: usize, _: &Runner| {
                let response = Response::new(engine.space, &self.model.response(number)?);
                Ok((0..engine.hypotheses.len())
                    .map(|own| self.finding(&engine, own, &response))
                    .collect::<Vec<_>>())
            };
            let nanos = (engine.space.units() * (engine.space.rank() + 10)) as f64;
            let found = runner.quietly().map(self.model.responses(), nanos, || (), of_response)?;
            for (number, findings) in found.into_iter().enumerate() {
                for (entry, found) in
                    stratum.iter_mut().filter(|entry| entry.hypothesis.is_some()).zip(findings)
                {
                    let Some((finding, observed, unit)) = found else { continue };
                    entry.row.responses[number] = Some(finding);
                    if entry.is_testable {
                        let by_maximum = Family::by_maximum(self.options.test.adjust);
                        let standing = by_maximum.then(|| {
                            Standing::new(observed, Bound::of(0.0), Bound::of(unit), self.tail)
                        });
                        entry.counters[number] = Some(Counter {
                            standing,
                            ..Counter::new(observed, Bound::of(0.0), self.tail)?
                        });
                    }
                }
            }
        }
        Ok(())
    }

    /// The statistic's unit, which is 1 unless the model is saturated.
    fn unit(&self, engine: &Engine, response: &Response) -> f64 {
        if engine.space.residual_df > 0 {
            1.0
        } else {
            response.unit.powi(if self.signed { 1 } else { 2 })
        }
    }

    fn finding(
        &self,
        engine: &Engine,
        hypothesis: usize,
        response: &Response,
    ) -> Option<(Finding, Bound, f64)> {
        let (observed, unit) =
            (engine.case(hypothesis, 0, response)?.observed, self.unit(engine, response));
        let (effects, residual_df) = (
            response.along(&engine.hypotheses[hypothesis].tested),
            engine.space.residual_df as f64,
        );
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
        let cut = |counter: &Option<Counter>| {
            Some(counter.as_ref()?.standing.map_or(0.0, |standing| standing.cut))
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

    fn run(&self, mut entries: Vec<Entry>, runner: &Runner) -> Result<Vec<Row>> {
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
            let engine =
                self.engine(rows.iter().map(|&row| &entries[row])).expect("a pass has rows");
            for numbers in order.chunks(block) {
                let responses = numbers
                    .iter()
                    .map(|&number| Ok(Response::new(engine.space, &self.model.response(number)?)))
                    .collect::<Result<Vec<_>>>()?;
                let every = (0..numbers.len())
                    .flat_map(|place| (0..rows.len()).map(move |own| (own, place)));
                let defined = every.filter_map(|(own, place)| {
                    Some((
                        engine.case(own, place, &responses[place])?,
                        entries[rows[own]].counters[numbers[place]]?,
                    ))
                });
                let (cases, mut counters): (Vec<Case>, Vec<Counter>) = defined.unzip();
                let producer = Cases {
                    engine: &engine,
                    responses: &responses,
                    cases: &cases,
                    arrangements,
                    units,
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
                    let unit = self.unit(&engine, &responses[case.response]);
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
            let counters: Vec<_> =
                entries.iter().flat_map(|entry| entry.counters.iter().copied()).collect();
            let findings = entries.iter_mut().flat_map(|entry| &mut entry.row.responses);
            let verdicts =
                findings.map(|finding| Some(&mut finding.as_mut()?.tested.as_mut()?.verdict));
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
