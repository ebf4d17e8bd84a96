//! Distances between observations, held as the triangle above the diagonal.

use std::borrow::Cow;
use std::ops::Range;

use crate::Result;
use crate::error::ensure;
use crate::memory::reserve;

/// The most observations in a test of distances. Their triangle then takes 10 GB.
pub const MAX_OBJECTS: usize = 50_000;

/// The entries above the diagonal of a symmetric matrix, row after row.
#[derive(Clone, Debug)]
pub struct Triangle<'a> {
    pub size: usize,
    pub values: Cow<'a, [f64]>,
}

impl Triangle<'_> {
    /// From what `extend` adds for each row: its entries to the right of the diagonal.
    pub fn of_rows(
        size: usize,
        mut extend: impl FnMut(usize, &mut Vec<f64>) -> Result<()>,
    ) -> Result<Self> {
        check_size(size)?;
        let mut values = Vec::new();
        reserve(&mut values, size * (size - 1) / 2)?;
        (0..size).try_for_each(|row| extend(row, &mut values))?;
        Ok(Self { size, values: values.into() })
    }

    #[inline(always)]
    pub fn span(&self, row: usize) -> Range<usize> {
        let start = row * (2 * self.size - row - 1) / 2;
        start..start + (self.size - row - 1)
    }

    /// The entries of `row` from column `row + 1` on.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[self.span(row)]
    }

    /// An entry off the diagonal.
    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> f64 {
        let (row, column) = (row.min(column), row.max(column));
        self.values[self.span(row).start + (column - row - 1)]
    }

    /// The matrix of these distinct `rows`, in their order.
    pub fn of(&self, rows: &[usize]) -> Result<Triangle<'static>> {
        Triangle::of_rows(rows.len(), |at, values| {
            values.extend(rows[at + 1..].iter().map(|&column| self.at(rows[at], column)));
            Ok(())
        })
    }
}

fn check_size(size: usize) -> Result<()> {
    ensure!(
        (2..=MAX_OBJECTS).contains(&size),
        "a test of distances takes from 2 observations to the limit of {MAX_OBJECTS}; got {size}"
    );
    Ok(())
}

fn check_entry(value: f64, row: usize, column: usize, slack: f64) -> Result<()> {
    ensure!(
        !value.is_nan(),
        "the distance in row {row}, column {column} is missing (NaN); drop one of those observations"
    );
    ensure!(
        value >= -slack && value.is_finite(),
        "the distance in row {row}, column {column} is {value}; it must be finite and not negative"
    );
    Ok(())
}

/// How far rounding may have moved a computed distance: some last digits of the largest.
fn slack(values: &[f64], epsilon: f64) -> f64 {
    let finite = values.iter().filter(|value| value.is_finite());
    (16.0 * epsilon).max(1e-10) * finite.fold(0.0, |most: f64, value| most.max(value.abs()))
}

/// The distance between each two observations. Rows and columns are numbered from 0.
#[derive(Clone, Debug)]
pub struct Distances<'a> {
    pub(crate) triangle: Triangle<'a>,
    pub(crate) epsilon: f64,
}

impl<'a> Distances<'a> {
    /// From the entries above the diagonal, row after row, as SciPy's `pdist` gives them. `epsilon`
    /// is the relative precision in which they were first stored.
    pub fn condensed(values: &'a [f64], epsilon: f64) -> Result<Self> {
        let size = (2 * values.len()).isqrt() + 1;
        ensure!(
            size * (size - 1) / 2 == values.len(),
            "{} distances fill no triangle: n observations have n (n - 1) / 2",
            values.len()
        );
        check_size(size)?;
        let triangle = Triangle { size, values: values.into() };
        if !values.iter().all(|value| (0.0..=f64::MAX).contains(value)) {
            let slack = slack(values, epsilon);
            for row in 0..size {
                let mut entries = (row + 1..).zip(triangle.row(row));
                entries.try_for_each(|(column, &value)| check_entry(value, row, column, slack))?;
            }
        }
        Ok(Self { triangle, epsilon })
    }

    /// From a square matrix, which must be symmetric with a zero diagonal but for rounding.
    pub fn square(values: &[f64], epsilon: f64) -> Result<Self> {
        let size = values.len().isqrt();
        ensure!(size * size == values.len(), "{} distances fill no square", values.len());
        let slack = slack(values, epsilon);
        let triangle = Triangle::of_rows(size, |row, above| {
            let own = values[row * size + row];
            check_entry(own, row, row, slack)?;
            ensure!(
                own <= slack,
                "row {row}, column {row} holds {own}, but the diagonal must be 0; turn \
                 similarities into distances first"
            );
            for column in row + 1..size {
                let (value, mirrored) = (values[row * size + column], values[column * size + row]);
                check_entry(value, row, column, slack)?;
                check_entry(mirrored, column, row, slack)?;
                ensure!(
                    (value - mirrored).abs() <= slack,
                    "the distances are not symmetric: row {row}, column {column} holds {value}, \
                     and row {column}, column {row} holds {mirrored}"
                );
                above.push(value);
            }
            Ok(())
        })?;
        Ok(Self { triangle, epsilon })
    }

    /// The number of observations.
    pub fn size(&self) -> usize {
        self.triangle.size
    }

    /// The entries above the diagonal, row after row.
    pub fn into_condensed(self) -> Vec<f64> {
        self.triangle.values.into_owned()
    }
}
