//! What the caller hands over: values, and the design that produced them.

use std::ops::Range;

use crate::Result;
use crate::counting::{LabelColumn, Labels, count_events, count_pairs};
use crate::error::ensure;
use crate::labels::Numbering;
use crate::vector::count;

/// The most rows in one data set: row numbers are held in 32 bits.
pub const MAX_ROWS: usize = 2_000_000_000;
/// The largest total count of a table.
pub const MAX_TABLE_TOTAL: u64 = 100_000_000_000;
/// The most cells of a table.
pub const MAX_TABLE_CELLS: usize = 10_000_000;

/// Which rows form which sample, and which belong together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Design<'a> {
    /// The size of each sample. Their rows lie end to end.
    pub sizes: &'a [usize],
    /// Whether row i of each sample belongs with row i of the others.
    pub paired: bool,
    /// A stratum number for each row, or for each pair.
    pub strata: Option<&'a [u32]>,
    /// A cluster number for each row, or for each pair.
    pub clusters: Option<&'a [u32]>,
}

impl<'a> Design<'a> {
    /// Independent samples of the given sizes.
    pub fn samples(sizes: &'a [usize]) -> Self {
        Self { sizes, ..Self::default() }
    }

    /// The number of rows over all samples.
    pub fn rows(&self) -> usize {
        self.sizes.iter().fold(0, |rows, &size| rows.saturating_add(size))
    }

    pub(crate) fn is_plain(&self) -> bool {
        !self.paired && self.strata.is_none() && self.clusters.is_none()
    }

    pub(crate) fn ranges(&self) -> impl Iterator<Item = Range<usize>> + Clone + use<'a> {
        self.sizes.iter().scan(0, |end, size| {
            *end += size;
            Some(*end - size..*end)
        })
    }

    /// The sample that each row is in.
    pub(crate) fn groups(&self) -> Vec<u32> {
        let runs =
            (0..).zip(self.sizes).flat_map(|(group, &size)| std::iter::repeat_n(group, size));
        runs.collect()
    }

    /// Fails on empty samples, too many rows, and lengths that do not fit.
    pub fn check(&self) -> Result<()> {
        let Self { sizes, paired, .. } = *self;
        ensure!(!sizes.is_empty(), "data holds no samples");
        for (number, &size) in (1..).zip(sizes) {
            ensure!(size > 0, "sample {number} of data is empty");
        }
        ensure!(self.rows() <= MAX_ROWS, "data has more rows than the limit of {MAX_ROWS}");
        ensure!(
            !paired || sizes.iter().all(|&size| size == sizes[0]),
            "paired samples must have the same length, but their lengths are {sizes:?}"
        );
        let needed = if paired { sizes[0] } else { self.rows() };
        for (name, labels) in [("strata", self.strata), ("cluster", self.clusters)] {
            let found = labels.map_or(needed, <[u32]>::len);
            ensure!(found == needed, "{name} has {found} labels for {needed} observations");
        }
        Ok(())
    }
}

/// One outcome, measured under a design.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    /// The samples, end to end.
    pub values: &'a [f64],
    /// A second value for each row. A statistic of one column sees `values - second`.
    pub second: Option<&'a [f64]>,
    /// How the rows are grouped.
    pub design: Design<'a>,
    /// The relative precision in which the values were first stored, such as `f32::EPSILON`.
    pub epsilon: f64,
}

impl<'a> Rows<'a> {
    /// One column of double-precision values.
    pub fn new(values: &'a [f64], design: Design<'a>) -> Self {
        Self { values, second: None, design, epsilon: f64::EPSILON }
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &'a [f64]> + use<'a> {
        std::iter::once(self.values).chain(self.second)
    }

    fn check_shape(&self) -> Result<()> {
        self.design.check()?;
        let rows = self.design.rows();
        ensure!(self.epsilon > 0.0 && self.epsilon < 0.01, "epsilon must lie between 0 and 0.01");
        for column in self.columns() {
            ensure!(column.len() == rows, "data has {} values for {rows} rows", column.len());
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.check_shape()?;
        for column in self.columns() {
            let missing = count(column, f64::is_nan);
            ensure!(missing == 0, "data has {missing} missing values (NaN); drop them first");
        }
        Ok(())
    }
}

/// Counts with one row per group. With two columns, the first is the event.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub(crate) counts: Vec<u64>,
    pub(crate) columns: usize,
}

impl Table {
    /// A table from its counts, row after row.
    pub fn new(counts: Vec<u64>, columns: usize) -> Result<Self> {
        ensure!(
            columns >= 2 && !counts.is_empty() && counts.len().is_multiple_of(columns),
            "a table needs whole rows of at least two columns"
        );
        let total = counts.iter().fold(0u64, |total, &count| total.saturating_add(count));
        ensure!(
            total <= MAX_TABLE_TOTAL,
            "the table's total is over the limit of {MAX_TABLE_TOTAL}"
        );
        ensure!(
            counts.len() <= MAX_TABLE_CELLS,
            "the table is over the limit of {MAX_TABLE_CELLS} cells"
        );
        let table = Self { counts, columns };
        for (number, total) in (1..).zip(table.row_totals()) {
            if total == 0 {
                return Err(crate::Error::Undefined(format!("row {number} of the table is empty")));
            }
        }
        Ok(table)
    }

    /// The events and the others in each sample, if `rows` are sound and every value is 0 or 1.
    pub(crate) fn of_events(rows: &Rows) -> Option<Self> {
        rows.check_shape().ok().filter(|()| rows.second.is_none())?;
        let of_sample = |range: Range<usize>| count_events(&rows.values[range]);
        let counts: Vec<_> = rows.design.ranges().map(of_sample).collect::<Option<_>>()?;
        Some(Self { counts: counts.concat(), columns: 2 })
    }

    /// How often each distinct value occurs in each sample.
    pub(crate) fn of_categories(rows: &Rows) -> Result<Self> {
        rows.check()?;
        let (mut numbering, mut found) = (Numbering::default(), Vec::new());
        for (sample, range) in rows.design.ranges().enumerate() {
            let (values, alike) =
                (&rows.values[range], LabelColumn::Written(Box::new(|keys| keys.fill(0))));
            let (firsts, counts) =
                count_pairs(values.len(), alike, LabelColumn::Held(Labels::Floats(values)));
            for (first, count) in firsts.into_iter().zip(counts) {
                found.push((sample, numbering.number(0, (values[first] + 0.0).to_bits()), count));
            }
        }
        let columns = numbering.firsts.len().max(2);
        let cells = columns.saturating_mul(rows.design.sizes.len());
        ensure!(
            cells <= MAX_TABLE_CELLS,
            "the table of groups by categories is over the limit of {MAX_TABLE_CELLS} cells"
        );
        let mut counts = vec![0; cells];
        for (sample, category, count) in found {
            counts[sample * columns + category as usize] = count;
        }
        Self::new(counts, columns)
    }

    pub(crate) fn cells(&self) -> Vec<f64> {
        self.counts.iter().map(|&count| count as f64).collect()
    }

    pub(crate) fn row_totals(&self) -> Vec<u64> {
        self.counts.chunks(self.columns).map(|row| row.iter().sum()).collect()
    }

    pub(crate) fn column_totals(&self) -> Vec<u64> {
        let total = |column| self.counts.iter().skip(column).step_by(self.columns).sum();
        (0..self.columns).map(total).collect()
    }
}

/// The input of a bootstrap or a test.
#[derive(Clone, Copy, Debug)]
pub enum Data<'a> {
    /// Observations, one by one.
    Rows(Rows<'a>),
    /// Observations already counted.
    Table(&'a Table),
}
