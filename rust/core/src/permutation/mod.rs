//! Permutation tests: their options, and the choice of a road.

mod bands;
mod kernels;
mod many;
mod null;
mod partners;
mod plan;
mod rough;
pub(crate) mod rounds;
mod sieve;
mod single;
mod tables;

use crate::data::{Data, Design, Table};
use crate::error::ensure;
use crate::inference::{Adjust, Question, Stop, Verdict};
use crate::run::Runner;
use crate::scheme::{Arrangements, Exchange};
use crate::statistic::{Centering, Centre, Kind, Statistic, Takes};
use crate::{Control, Result};

/// The most resamples of a test.
pub const MAX_PERMUTATION_RESAMPLES: u64 = 100_000_000_000;
/// So few arrangements of a built-in statistic are listed even where fewer resamples were asked for.
const ALWAYS_LISTED: f64 = 20_000.0;
/// The most null values that are kept by default, and on request.
const KEPT: [f64; 2] = [2_000_000.0, 1e9];

/// The options of a permutation test.
#[derive(Clone, Copy, Debug)]
pub struct Permutation {
    /// What is exchanged; by default, what the statistic and the design imply.
    pub exchange: Option<Exchange>,
    /// How many arrangements to draw; under `stop`, the most.
    pub resamples: u64,
    /// Arrangement i depends on nothing but this and i.
    pub seed: u64,
    /// The p-value that is wanted.
    pub question: Question,
    /// Whether to count all arrangements; by default, where that is about as cheap as sampling.
    pub exact: Option<bool>,
    /// What to subtract from each group first.
    pub centering: Centering,
    /// The shift of the first sample, or the centre of the only one, under the null hypothesis.
    pub null_value: f64,
    /// A rule for ending early.
    pub stop: Option<Stop>,
    /// An adjustment for many outcomes.
    pub adjust: Option<Adjust>,
    /// Whether to return the null distribution; by default, unless it is large.
    pub keep: Option<bool>,
}

impl Default for Permutation {
    fn default() -> Self {
        Self {
            exchange: None,
            resamples: 9999,
            seed: 0,
            question: Question::default(),
            exact: None,
            centering: Centering::Auto,
            null_value: 0.0,
            stop: None,
            adjust: None,
            keep: None,
        }
    }
}

/// The statistic under the null hypothesis.
#[derive(Clone, Debug)]
pub struct Distribution {
    /// One value for each arrangement, or for each outcome of a count.
    pub values: Vec<f64>,
    /// The chance of each value, where they are not equally likely.
    pub weights: Option<Vec<f64>>,
}

/// The result of a test of one outcome.
#[derive(Clone, Debug)]
pub struct Tested {
    /// The observed statistic.
    pub statistic: f64,
    /// Its p-values.
    pub verdict: Verdict,
    /// Whether every arrangement was counted.
    pub exact: bool,
    /// How many distinct arrangements the design has; infinite beyond the range of `f64`.
    pub arrangements: f64,
    /// The null distribution, if it was kept.
    pub null: Option<Distribution>,
    /// False where a shortcut reached the law of the statistic without arranging rows.
    pub drew_rows: bool,
}

impl Permutation {
    /// Fails on options that no data could make right.
    pub fn check(&self) -> Result<()> {
        let count = self.resamples;
        ensure!(
            (1..=MAX_PERMUTATION_RESAMPLES).contains(&count),
            "n_resamples must lie between 1 and the limit of {MAX_PERMUTATION_RESAMPLES}; got {count}"
        );
        ensure!(self.null_value.is_finite(), "null_value must be a finite number");
        ensure!(
            self.stop.is_none() || self.exact != Some(true),
            "stop does not apply to an exact test"
        );
        self.stop.map_or(Ok(()), |stop| stop.check(self.adjust, count))
    }

    /// Tests `statistic` on `data`.
    pub fn run(&self, data: Data, statistic: Statistic, control: &Control) -> Result<Tested> {
        self.check()?;
        ensure!(self.adjust.is_none(), "adjust applies to many outcomes, but data has one");
        control.start(|runner| self.of_data(data, statistic, runner))
    }

    fn of_data(&self, data: Data, statistic: Statistic, runner: &Runner) -> Result<Tested> {
        let by_labels = self.exchange.is_none_or(|exchange| exchange == Exchange::Independent);
        let rows = match data {
            Data::Rows(rows) => rows,
            Data::Table(table) => {
                ensure!(by_labels, "a table takes permutation_type='independent' alone");
                return self.of_table(table, statistic, runner);
            }
        };
        let is_table = by_labels && rows.design.is_plain();
        if is_table
            && statistic.is_binary()
            && let Some(table) = Table::of_events(&rows)
        {
            return self.of_table(&table, statistic, runner);
        }
        if is_table && statistic.kind == Kind::Chi2 && rows.second.is_none() {
            return self.of_table(&Table::of_categories(&rows)?, statistic, runner);
        }
        self.of_rows(&rows, statistic, runner)
    }

    /// What this test exchanges, for `statistic` under `design`.
    pub fn exchange_for(&self, statistic: Statistic, design: &Design) -> Exchange {
        self.exchange.unwrap_or(match design.sizes.len() {
            1 if statistic.columns() == 2 => Exchange::Pairings,
            1 => Exchange::Samples,
            _ if design.paired => Exchange::Samples,
            _ => Exchange::Independent,
        })
    }

    /// What this test subtracts from each group, for `statistic`.
    pub fn centering_for(&self, statistic: Statistic) -> Centering {
        let properties = statistic.properties();
        match self.centering {
            Centering::Auto if properties.measures_spread && properties.takes != Takes::One => {
                Centering::Median
            }
            Centering::Auto => Centering::None,
            chosen => chosen,
        }
    }

    fn arrangements(&self, design: &Design, statistic: Statistic) -> Result<Arrangements> {
        design.check()?;
        let statistic = statistic.on_samples(design.sizes.len())?;
        let (exchange, properties) = (self.exchange_for(statistic, design), statistic.properties());
        let one_sample = properties.takes == Takes::One;
        ensure!(
            !(one_sample && statistic.kind == Kind::RatioOfSums),
            "no re-pairing changes ratio_of_sums; test mean_ratio on the two columns, paired"
        );
        ensure!(
            (exchange == Exchange::Pairings) == (one_sample && properties.columns == 2),
            "permutation_type='pairings' goes with pearson, spearman, kendall and slope, and they with it alone"
        );
        ensure!(
            self.null_value == 0.0 || statistic.tests_a_shift(),
            "null_value is a shift in location, which {statistic} does not test"
        );
        let ignores_location = properties.measures_spread
            || matches!(statistic.kind, Kind::Skew | Kind::Kurtosis | Kind::Ks);
        let measures = !(one_sample
            || properties.binary
            || properties.columns == 2
            || statistic.kind == Kind::Chi2);
        let fits = match self.centering_for(statistic) {
            Centering::None => true,
            Centering::Strata => {
                measures
                    && (ignores_location || properties.centre != Centre::One)
                    && statistic.kind != Kind::Cv
            }
            _ => measures && ignores_location,
        };
        ensure!(
            fits,
            "center applies to statistics that compare the spread or shape of groups, not to {statistic}"
        );
        Arrangements::new(design, exchange, self.seed)?.checked()
    }

    /// Whether `count` arrangements are few enough to list without being asked to.
    pub(crate) fn lists(&self, count: f64) -> bool {
        self.exact != Some(false)
            && count <= ALWAYS_LISTED.max((self.resamples as f64).min(KEPT[0]))
    }

    pub(crate) fn keeps(&self, values: f64) -> Result<bool> {
        let limit = KEPT[1];
        ensure!(
            self.keep != Some(true) || values <= limit,
            "keep_null is limited to {limit:e} values; this would keep {values:.1e}"
        );
        Ok(self.keep.unwrap_or(values <= KEPT[0]))
    }
}

impl Statistic {
    /// Whether a test of it can be run against a shift, and so inverted for an interval.
    pub fn tests_a_shift(&self) -> bool {
        let properties = self.properties();
        let shape = matches!(self.kind, Kind::Cv | Kind::Skew | Kind::Kurtosis | Kind::Chi2);
        let location =
            properties.columns == 1 && !properties.binary && !properties.measures_spread && !shape;
        location && properties.centre != Centre::One && (properties.takes != Takes::Many)
    }
}
