//! Permutation tests of a model's coefficients and terms.

use super::Model;
use super::engine::{Response, WaldStatistic};
use super::hypothesis::{Hypotheses, Hypothesis};
use super::session::{Entry, Session};
use super::space::{ErrorStrata, ErrorStratum};
use crate::error::ensure;
use crate::inference::{Family, Tail};
use crate::permutation::{Permutation, Tested};
use crate::products::Sources;
use crate::statistic::Centre;
use crate::{Control, Result};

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
        let wald = WaldStatistic::new(
            space,
            entry.and_then(|entry| entry.hypothesis.as_ref()).into_iter().collect(),
            session.signed,
            false,
        );
        let own = Response::new(space, &scaled);
        let vector = wald
            .case(0, 0, &own)
            .map_or(vec![0.0; model.rows()], |case| wald.rearranged(&case, &own));
        let (arrangements, units) =
            session.arrangements(0, wald.hypotheses[0].flips, session.must_sample(&entries))?;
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
            .map(|number| ErrorStratum::new(model, errors, number, strata))
            .collect();
        ensure!(
            permuted != Permuted::TerBraak || !spaces.iter().any(|space| space.omits_strata),
            "method='ter_braak' with strata needs the strata as a factor in the model; add it, or \
             use method='freedman_lane'"
        );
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
