//! Permutation tests of a model's coefficients and terms.

use crate::Result;
use crate::error::ensure;
use crate::inference::tally::{Tested, results};
use crate::kernel::products::Sources;
use crate::model::fit::Model;
use crate::model::hypothesis::{Hypotheses, Permuted};
use crate::model::wald::Response;
use crate::plan::analysis::Plan;
use crate::plan::model_job::ModelJob;
use crate::plan::model_table::ModelTable;
use crate::plan::permutation::Permutation;
use crate::run::driver::{run, run_part};
use crate::run::threads::Control;

/// The options of a test of a model.
#[derive(Clone, Debug, Default)]
pub struct ModelTest {
    /// The options that every test has. `adjust` corrects each row over the responses or, if there
    /// is one response, over the rows. An exchange, a centring or a shift is refused.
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
        Ok(self.analyse(model, hypotheses, control)?.1)
    }

    /// As [`Self::run`], and says what was chosen.
    pub fn analyse(
        &self,
        model: &Model,
        hypotheses: &Hypotheses,
        control: &Control,
    ) -> Result<(Plan, Vec<Row>)> {
        control.start(|runner| {
            let table = ModelTable::new(self, model, hypotheses, runner)?;
            let (job, mut rows) = ModelJob::new(&table, runner)?;
            let outcomes = rows.len() * model.responses();
            let family = if table.pools_rows() { outcomes } else { model.responses() };
            let findings = rows.iter_mut().flat_map(|row| &mut row.responses);
            for (finding, tested) in findings.zip(results(run(&&job, runner)?, outcomes, family)?) {
                if let Some(finding) = finding {
                    finding.tested = tested;
                }
            }
            Ok((Plan { kernels: runner.kernels(), ..Plan::default() }, rows))
        })
    }

    /// A worker's reply to a `part` that an [`crate::Executor`] was given by the same call elsewhere.
    pub fn run_part(
        &self,
        model: &Model,
        hypotheses: &Hypotheses,
        part: &[u8],
        control: &Control,
    ) -> Result<Vec<u8>> {
        control.start_part(part, |part, runner| {
            let table = ModelTable::new(self, model, hypotheses, runner)?;
            run_part(&&ModelJob::new(&table, runner)?.0, part, runner)
        })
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
        let table =
            Control::default().start(|runner| ModelTable::new(self, model, hypotheses, runner))?;
        let is_tested = table.entries.get(row).is_some_and(|entry| entry.is_testable);
        ensure!(
            is_tested && table.spaces.len() == 1,
            "only a tested row of a model without error strata has resamples"
        );
        let (space, scaled, wald) =
            (&table.spaces[0], model.response(response)?, table.statistic(&[row]));
        let projected = Response::new(space, &scaled);
        let vector = wald
            .case(0, 0, &projected)
            .map_or(vec![0.0; model.rows()], |case| wald.rearranged(&case, &projected));
        let (arrangements, units) = table.arrangements(row)?;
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
}
