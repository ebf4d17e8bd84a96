//! The rows of a model's table: what each tests, whether it can be, and what the data says of it.

use crate::Result;
use crate::error::ensure;
use crate::inference::adjust::MaxTScale;
use crate::inference::special::f_survival;
use crate::inference::tail_counts::{Tail, TailCounts};
use crate::memory::check_room;
use crate::model::error_stratum::{ErrorStrata, ErrorStratum};
use crate::model::fit::Model;
use crate::model::hypothesis::{Directions, Hypotheses, Hypothesis, Permuted};
use crate::model::wald::{Response, WaldStatistic};
use crate::numeric::real::{Approx, Real};
use crate::numeric::vector::dot;
use crate::plan::model_test::{Finding, ModelTest, Row};
use crate::run::threads::Runner;
use crate::scheme::arrangements::Arrangements;
use crate::statistic::centering::Centering;
use crate::statistic::definition::Centre;

/// A row with all that testing it needs.
pub struct TableEntry {
    pub row: Row,
    pub hypothesis: Option<Hypothesis>,
    pub is_testable: bool,
}

pub struct ModelTable<'a> {
    pub options: &'a ModelTest,
    pub model: &'a Model<'a>,
    pub spaces: Vec<ErrorStratum>,
    pub entries: Vec<TableEntry>,
    /// Whether the statistic is t, not F.
    signed: bool,
    tail: Tail,
}

impl<'a> ModelTable<'a> {
    pub fn new(
        options: &'a ModelTest,
        model: &'a Model,
        hypotheses: &Hypotheses,
        runner: &Runner,
    ) -> Result<Self> {
        let ModelTest { test, robust, only, .. } = options;
        test.check()?;
        ensure!(
            test.exchange.is_none() && test.centering == Centering::Auto && test.null_value == 0.0,
            "`exchange`, `centering` and null_value do not apply to the test of a model"
        );
        ensure!(
            test.stop.is_none() || test.keep != Some(true),
            "`keep` cannot go with stop in a model: each row has its own length"
        );
        // A robust test holds several copies of the basis.
        check_room(if *robust { 24 } else { 6 } * (model.columns.len() + 2), model.rows())?;
        let (none, strata) = (ErrorStrata::default(), options.strata.as_deref());
        let (signed, errors, count) = match hypotheses {
            Hypotheses::Terms(terms, _, errors) => {
                let fits =
                    terms.iter().all(|term| model.columns.get(term.columns.clone()).is_some());
                ensure!(fits, "a term has columns that the design matrix lacks");
                (false, errors, terms.len())
            }
            Hypotheses::Coefficients => (true, &none, model.columns.len()),
        };
        let tail = test.tail_of(
            if signed { "t" } else { "F" },
            if signed { Centre::Zero } else { Centre::Floor },
        )?;
        ensure!(
            strata.is_none_or(|labels| labels.len() == model.rows()),
            "strata needs one label for each row"
        );
        ensure!(
            only.iter().flatten().all(|&term| term < count),
            "`only` names a term that the model lacks"
        );
        errors.check(model.rows())?;
        let saturated = errors.terms.is_empty() && model.rows() == model.columns.len();
        ensure!(
            !saturated || !(*robust || options.permuted == Permuted::TerBraak),
            "the model is saturated: it leaves no residuals for `robust: true` or `Permuted::TerBraak`"
        );
        let permuted = if saturated { Permuted::Manly } else { options.permuted };
        let spaces: Vec<_> = (0..=errors.terms.len())
            .map(|number| ErrorStratum::new(model, errors, number, strata, runner))
            .collect::<Result<_>>()?;
        ensure!(
            permuted != Permuted::TerBraak || !spaces.iter().any(|space| space.omits_strata),
            "`Permuted::TerBraak` with strata needs the strata as a factor in the model; add it, or use `Permuted::FreedmanLane`"
        );
        let columns_of = |term: usize| match hypotheses {
            Hypotheses::Terms(terms, ..) => terms[term].columns.clone(),
            Hypotheses::Coefficients => term..term + 1,
        };
        let mut entries = Vec::new();
        for (stratum, space) in spaces.iter().enumerate() {
            let directions = Directions::new(space, permuted);
            for term in 0..count {
                runner.check()?;
                if only.as_ref().is_some_and(|only| !only.contains(&term))
                    || !space.present[columns_of(term)].contains(&true)
                {
                    continue;
                }
                let hypothesis = match hypotheses {
                    Hypotheses::Terms(terms, kind, _) => directions.of_term(terms, term, *kind),
                    Hypotheses::Coefficients => Some(directions.of_coefficient(term)),
                };
                let (df, flips) =
                    hypothesis.as_ref().map_or((0, false), |it| (it.tested.len(), it.flips));
                let moves = |hypothesis: &Hypothesis| {
                    let is_still = hypothesis
                        .tested
                        .iter()
                        .all(|direction| space.is_invariant(&space.vector(direction)));
                    let is_between = || {
                        columns_of(term).all(|column| {
                            space.is_invariant(&space.project(&model.columns[column].values))
                        })
                    };
                    hypothesis.flips || !(is_still || is_between())
                };
                let is_testable =
                    (saturated || space.residual_df > 0) && hypothesis.as_ref().is_some_and(moves);
                let row = Row {
                    term,
                    stratum,
                    df,
                    residual_df: space.residual_df,
                    flips,
                    responses: Vec::new(),
                };
                entries.push(TableEntry { row, hypothesis, is_testable });
            }
        }
        ensure!(!entries.is_empty(), "the model has no term to test");
        Ok(Self { options, model, spaces, entries, signed, tail })
    }

    /// Whether the rows form one family, in place of each row's responses.
    pub fn pools_rows(&self) -> bool {
        self.model.responses() == 1
    }

    /// Those of `row`, and which unit of its stratum each of their units is.
    pub fn arrangements(&self, row: usize) -> Result<(Arrangements, Vec<u32>)> {
        let (test, kind) =
            (&self.options.test, |entry: &TableEntry| (entry.row.stratum, entry.row.flips));
        let (stratum, flips) = kind(&self.entries[row]);
        // Max-T over rows with different arrangements needs equally many of each.
        let differ =
            self.entries.iter().any(|entry| entry.is_testable && kind(entry) != (stratum, flips));
        let must_sample = differ && self.pools_rows() && test.takes_maxima();
        ensure!(
            !must_sample || test.exact != Some(true),
            "`exact: Some(true)` cannot go with max-T over rows that have different arrangements"
        );
        let (mut arrangements, units) = self.spaces[stratum].arrangements(flips, test.seed)?;
        if !must_sample && (test.exact == Some(true) || test.lists(arrangements.count())) {
            arrangements.enumerate()?;
        }
        Ok((arrangements, units))
    }

    /// The statistics of `rows`, which lie in one stratum and each have a hypothesis.
    pub fn statistic(&self, rows: &[usize]) -> WaldStatistic<'_> {
        let space = &self.spaces[self.entries[rows[0]].row.stratum];
        let hypotheses =
            rows.iter().filter_map(|&row| self.entries[row].hypothesis.as_ref()).collect();
        WaldStatistic::new(
            space,
            hypotheses,
            self.signed,
            self.options.robust && space.residual_df > 0,
        )
    }

    /// Each row's findings, as far as they need no resampling, and the empty counts of its tests.
    pub fn observe(&self, runner: &Runner) -> Result<(Vec<Row>, Vec<RowCounts>)> {
        let (responses, zero) = (self.model.responses(), Approx::of(0.0));
        check_room(96, self.entries.len() * responses)?;
        let blank = |entry: &TableEntry| Row { responses: vec![None; responses], ..entry.row };
        let mut table: Vec<Row> = self.entries.iter().map(blank).collect();
        let mut counts = vec![vec![None; responses]; table.len()];
        let estimable: Vec<usize> =
            (0..table.len()).filter(|&row| self.entries[row].hypothesis.is_some()).collect();
        for rows in
            estimable.chunk_by(|&a, &b| self.entries[a].row.stratum == self.entries[b].row.stratum)
        {
            let wald = self.statistic(rows);
            let of_response = |(): &mut (), number: usize, _: &Runner| {
                let response = Response::new(wald.space, &self.model.response(number)?);
                Ok((0..rows.len())
                    .map(|hypothesis| self.finding(&wald, hypothesis, &response))
                    .collect::<Vec<_>>())
            };
            let nanos = (wald.space.units() * (wald.space.rank() + 10)) as f64;
            for (number, findings) in
                runner.map(responses, nanos, of_response)?.into_iter().enumerate()
            {
                for (&row, (finding, observed, unit)) in
                    rows.iter().zip(findings).filter_map(|(row, it)| Some((row, it?)))
                {
                    table[row].responses[number] = Some(finding);
                    let family = if self.pools_rows() { 0 } else { row };
                    let scale = MaxTScale {
                        family,
                        ..MaxTScale::new(observed, zero, Approx::of(unit), self.tail)
                    };
                    let max_t = self.options.test.takes_maxima().then_some(scale);
                    let empty = TailCounts { max_t, ..TailCounts::new(observed, zero, self.tail)? };
                    counts[row][number] = self.entries[row].is_testable.then_some(empty);
                }
            }
        }
        Ok((table, counts))
    }

    fn finding(
        &self,
        wald: &WaldStatistic,
        hypothesis: usize,
        response: &Response,
    ) -> Option<(Finding, Approx, f64)> {
        let (observed, unit) = (wald.case(hypothesis, 0, response)?.observed, wald.unit(response));
        let (effects, residual_df) =
            (response.along(&wald.hypotheses[hypothesis].tested), wald.space.residual_df as f64);
        let squares = |vector: &[f64]| dot(vector, vector) * response.unit * response.unit;
        let beyond = f_survival(
            observed.value.powi(if self.signed { 2 } else { 1 }),
            effects.len() as f64,
            residual_df,
        );
        let parametric_pvalue = match (self.tail, observed.value >= 0.0) {
            (Tail::Greater, true) | (Tail::Less, false) if self.signed => 0.5 * beyond,
            (Tail::Greater | Tail::Less, _) if self.signed => 1.0 - 0.5 * beyond,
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
}

/// The counts of one row of the table, for each response that it can test.
type RowCounts = Vec<Option<TailCounts>>;
