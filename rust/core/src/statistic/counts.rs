//! Statistics of a contingency table.

use crate::Result;
use crate::data::table::Table;
use crate::error::ensure;
use crate::numeric::real::{Approx, LANES, Lanes, Real};
use crate::numeric::vector::vectorised;
use crate::statistic::definition::Form;
use crate::statistic::handle::Statistic;
use crate::statistic::sums::{COUNT, SCORES, Scores, Sums};

/// The sums of a group of `n` outcomes, `events` of them 1 and the rest 0.
pub fn counted_sums(events: f64, n: f64) -> Sums<Approx> {
    let mut slots = [Approx::of(events); SCORES + 1];
    slots[COUNT] = Approx::of(n);
    let zero = Approx::of(0.0);
    Sums { slots, origin: zero, slack: Approx::of(4.0 * f64::EPSILON), floor: [zero; 2] }
}

/// Pearson's chi-square, for one table or for one in each lane. Empty rows and columns add nothing.
#[inline(always)]
pub fn chi_square_of<T: Real>(counts: &[T], columns: usize, margins: &mut Vec<T>) -> T {
    let zero = T::of(0.0);
    let add = |values: &[T]| values.iter().fold(zero, |sum, &value| sum + value);
    margins.clear();
    margins.resize(columns, zero);
    for row in counts.chunks_exact(columns) {
        margins.iter_mut().zip(row).for_each(|(margin, &count)| *margin = *margin + count);
    }
    let (total, mut sum) = (add(margins), zero);
    for row in counts.chunks_exact(columns) {
        let size = add(row);
        for (&count, &margin) in row.iter().zip(&*margins) {
            let (excess, expected) = (count * total - size * margin, size * margin);
            sum = sum + (excess * excess / expected).if_above(expected, zero);
        }
    }
    sum / total
}

pub fn chi_square(counts: &[f64], columns: usize, margins: &mut Vec<f64>) -> Approx {
    let value = chi_square_of(counts, columns, margins);
    Approx { value, error: (4.0 + (counts.len() as f64).sqrt()) * f64::EPSILON * value }
}

/// That of each of `tables`, which have so many `cells` each.
pub fn chi_squares(tables: &[f64], cells: usize, columns: usize, out: &mut [f64]) {
    let ((whole, rest), mut lanes) = (out.as_chunks_mut::<LANES>(), (Vec::new(), Vec::new()));
    vectorised!(|| for (out, tables) in whole.iter_mut().zip(tables.chunks(LANES * cells)) {
        lanes.0.resize(cells, Lanes::default());
        for (cell, counts) in lanes.0.iter_mut().enumerate() {
            *counts = Lanes::each(|lane| tables[lane * cells + cell]);
        }
        *out = chi_square_of(&lanes.0, columns, &mut lanes.1).0;
    });
    for (out, table) in rest.iter_mut().zip(tables.chunks(cells).skip(LANES * whole.len())) {
        *out = chi_square_of(table, columns, &mut Vec::new());
    }
}

impl Statistic {
    /// Whether the counts of 0s and 1s in each group are all that it needs.
    pub(crate) fn reads_events(&self) -> bool {
        matches!(self.properties().form, Form::Sums(Scores::Powers(_)))
    }

    pub(crate) fn on_table(self, table: &Table) -> Result<Self> {
        let statistic = self.on_samples(table.counts.len() / table.columns)?;
        if !statistic.reads_categories() {
            ensure!(statistic.reads_events(), "{self} needs rows of data, not a table of counts");
            ensure!(table.columns == 2, "{self} needs a table of two columns: events, then others");
        }
        Ok(statistic)
    }

    pub(crate) fn of_counts(
        &self,
        counts: &[f64],
        columns: usize,
        scratch: &mut Vec<f64>,
    ) -> Approx {
        let sums = |row: &[f64]| counted_sums(row[0], row[0] + row[1]);
        match counts.len() {
            _ if self.reads_categories() => chi_square(counts, columns, scratch),
            4 => self.formula(&[sums(counts), sums(&counts[2..])]),
            _ => self.formula(&counts.chunks(2).map(sums).collect::<Vec<_>>()),
        }
    }
}
