//! Many outcomes under one design, read where they lie.

use std::borrow::Cow;

use crate::data::{Design, Rows};
use crate::error::ensure;
use crate::labels::number_labels;
use crate::{Control, Error, Result};

/// The numbers of a matrix, in either precision.
#[derive(Clone, Copy, Debug)]
pub enum Numbers<'a> {
    /// Single precision.
    F32(&'a [f32]),
    /// Double precision.
    F64(&'a [f64]),
}

/// One row per observation and one column per outcome.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    /// The entries, with no gaps.
    pub numbers: Numbers<'a>,
    /// The number of outcomes.
    pub columns: usize,
    /// Whether each column is contiguous, as in Fortran.
    pub column_major: bool,
}

impl Matrix<'_> {
    pub(crate) fn len(&self) -> usize {
        match self.numbers {
            Numbers::F32(numbers) => numbers.len(),
            Numbers::F64(numbers) => numbers.len(),
        }
    }

    /// Column `column`; a single column stands for them all.
    pub(crate) fn column(&self, column: usize) -> Vec<f64> {
        let (rows, column) = (self.len() / self.columns, column % self.columns);
        let (first, step) =
            if self.column_major { (column * rows, 1) } else { (column, self.columns) };
        match self.numbers {
            Numbers::F32(numbers) => numbers[first..]
                .iter()
                .step_by(step)
                .take(rows)
                .map(|&value| value.into())
                .collect(),
            Numbers::F64(numbers) => {
                numbers[first..].iter().step_by(step).take(rows).copied().collect()
            }
        }
    }

    fn has_missing(&self) -> bool {
        match self.numbers {
            Numbers::F32(numbers) => numbers.iter().fold(false, |any, value| any | value.is_nan()),
            Numbers::F64(numbers) => numbers.iter().fold(false, |any, value| any | value.is_nan()),
        }
    }
}

/// Many outcomes measured on the same rows. An outcome leaves out the rows in which it is NaN.
#[derive(Clone, Copy, Debug)]
pub struct Outcomes<'a> {
    /// The samples, end to end.
    pub values: Matrix<'a>,
    /// A second value for each row. Either matrix may be one column, shared by all outcomes.
    pub second: Option<Matrix<'a>>,
    /// How the rows are grouped.
    pub design: Design<'a>,
    /// The relative precision in which the values were first stored.
    pub epsilon: f64,
}

impl<'a> Outcomes<'a> {
    /// The number of outcomes.
    pub fn count(&self) -> usize {
        self.matrices().map(|matrix| matrix.columns).max().unwrap_or(0)
    }

    fn matrices(&self) -> impl Iterator<Item = Matrix<'a>> + use<'a> {
        std::iter::once(self.values).chain(self.second)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.design.check()?;
        let (rows, count) = (self.design.rows(), self.count());
        ensure!(count > 0, "data has no outcomes");
        for matrix in self.matrices() {
            let columns = matrix.columns;
            ensure!(
                columns == 1 || columns == count,
                "one matrix has {columns} outcomes and the other {count}"
            );
            ensure!(
                Some(matrix.len()) == rows.checked_mul(columns),
                "data has {} values for {rows} rows of {columns} outcomes",
                matrix.len()
            );
        }
        Ok(())
    }

    /// What `work` gives for each outcome's number and rows; `None` where that is undefined. It
    /// gets a control for runs of its own, and takes about `nanos` beyond reading the rows.
    pub fn each<T: Send>(
        &self,
        control: &Control,
        nanos: f64,
        work: impl Fn(usize, Rows, &Control) -> Result<T> + Sync,
    ) -> Result<Vec<Option<T>>> {
        self.check()?;
        let nanos = nanos + 1000.0 + 20.0 * self.design.rows() as f64;
        control.start(|runner| {
            runner.expect(self.count() as u64);
            runner.map(
                self.count(),
                nanos,
                || (),
                |(), column, runner| {
                    let monitor = |_| runner.check().is_ok();
                    let nested = Control {
                        workers: Some(1),
                        batch: None,
                        monitor: Some(&monitor),
                        shard: None,
                    };
                    unless_undefined(
                        column,
                        self.column(column)
                            .and_then(|extract| work(column, extract.rows(), &nested)),
                    )
                },
            )
        })
    }

    /// Every column of both matrices.
    pub fn all_columns(&self) -> impl Iterator<Item = Vec<f64>> + use<'a> {
        self.matrices()
            .flat_map(|matrix| (0..matrix.columns).map(move |column| matrix.column(column)))
    }

    pub(crate) fn has_missing(&self) -> bool {
        self.matrices().any(|matrix| matrix.has_missing())
    }

    /// Outcome `column`, without its missing rows.
    pub(crate) fn column(&self, column: usize) -> Result<Extract<'a>> {
        let Design { sizes, paired, strata, clusters } = self.design;
        let mut extract = Extract {
            values: self.values.column(column),
            second: self.second.map(|second| second.column(column)),
            sizes: sizes.into(),
            paired,
            strata: strata.map(Cow::from),
            clusters: clusters.map(Cow::from),
            epsilon: self.epsilon,
            is_complete: true,
        };
        if extract
            .rows()
            .columns()
            .any(|values| values.iter().fold(false, |any, value| any | value.is_nan()))
        {
            extract.drop_missing()?;
        }
        Ok(extract)
    }
}

pub(crate) struct Extract<'a> {
    values: Vec<f64>,
    second: Option<Vec<f64>>,
    sizes: Cow<'a, [usize]>,
    paired: bool,
    strata: Option<Cow<'a, [u32]>>,
    clusters: Option<Cow<'a, [u32]>>,
    epsilon: f64,
    pub is_complete: bool,
}

impl Extract<'_> {
    pub fn rows(&self) -> Rows<'_> {
        let (strata, clusters) = (self.strata.as_deref(), self.clusters.as_deref());
        let design = Design { sizes: &self.sizes, paired: self.paired, strata, clusters };
        Rows { values: &self.values, second: self.second.as_deref(), design, epsilon: self.epsilon }
    }

    fn drop_missing(&mut self) -> Result<()> {
        fn retain<T>(items: &mut Vec<T>, keep: &[bool]) {
            let mut keep = keep.iter().cycle();
            items.retain(|_| *keep.next().expect("a cycle has no end"));
        }
        let period = if self.paired { self.sizes[0] } else { self.values.len() };
        let mut keep = vec![true; period];
        for column in self.rows().columns() {
            column
                .iter()
                .enumerate()
                .for_each(|(row, value)| keep[row % period] &= !value.is_nan());
        }
        let kept = |rows: std::ops::Range<usize>| rows.filter(|row| keep[row % period]).count();
        let sizes: Vec<usize> = self.rows().design.ranges().map(kept).collect();
        if sizes.contains(&0) {
            return Err(Error::Undefined("a sample has no values left".into()));
        }
        (self.sizes, self.is_complete) = (sizes.into(), false);
        std::iter::once(&mut self.values)
            .chain(&mut self.second)
            .for_each(|values| retain(values, &keep));
        self.strata.iter_mut().chain(&mut self.clusters).for_each(|labels| {
            retain(labels.to_mut(), &keep);
            // As if the rows had never been there.
            *labels = number_labels(labels.iter()).into();
        });
        Ok(())
    }
}

/// Lets an undefined outcome pass as `None`, and names the outcome behind any other failure.
pub(crate) fn unless_undefined<T>(column: usize, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Undefined(_)) => Ok(None),
        Err(Error::Invalid(message)) => Err(Error::Outcome { column, message }),
        other => other.map(Some),
    }
}
