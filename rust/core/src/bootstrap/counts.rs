//! The bootstrap of a table: each row's counts are multinomial, so no observations are drawn.

use std::ops::Range;

use super::cursors::from_cursors;
use super::resampling::{check_pools, expansion};
use super::summed::{Series, from_columns};
use super::unit_scores::Columns;
use crate::Result;
use crate::data::Table;
use crate::error::ensure;
use crate::inference::{Advice, Influence, Method};
use crate::random::{Binomials, Inversion, Key, Ladder, Law};
use crate::run::{Cost, Runner};
use crate::scheme::Cursor;
use crate::statistic::{Approx, Statistic, chi_squares, counted_sums};

pub struct Counts<'a> {
    table: &'a Table,
    statistic: Statistic,
    sizes: Vec<u64>,
    pub estimate: Approx,
    pub advice: Advice,
}

impl<'a> Counts<'a> {
    pub fn new(table: &'a Table, statistic: Statistic) -> Result<Self> {
        let (statistic, sizes) = (statistic.on_table(table)?, table.row_totals());
        let pools: Vec<_> = sizes.iter().map(|&size| (size as f64, 1.0)).collect();
        check_pools(&pools)?;
        let estimate = statistic.defined(statistic.of_counts(
            &table.cells(),
            table.columns,
            &mut Vec::new(),
        ))?;
        let advice = Advice::new(Method::ExpandedBca, expansion(&pools)).about(statistic);
        Ok(Self { table, statistic, sizes, estimate, advice })
    }

    fn events(&self) -> impl Iterator<Item = (u64, u64)> {
        self.table.counts.iter().copied().step_by(2).zip(self.sizes.iter().copied())
    }

    /// The replicates, and the estimate's standard error when studentizing.
    pub fn replicates(
        &self,
        key: Key,
        numbers: Range<usize>,
        studentized: bool,
        runner: &Runner,
    ) -> Result<(Series, Option<f64>)> {
        let Some(scores) = self.statistic.properties().scores else {
            ensure!(
                !studentized,
                "{} of a table has no standard error to studentize by; use method='bca'",
                self.statistic
            );
            return Ok((
                Series { values: self.of_tables(key, numbers, runner)?, errors: Vec::new() },
                None,
            ));
        };
        let template =
            self.events().map(|(events, n)| counted_sums(events as f64, n as f64)).collect();
        let slots: Vec<_> = (0..scores.len()).collect();
        let shape = Columns::new(self.statistic, template, &slots, self.sizes.len(), studentized);
        // Every power of a 0 or a 1 is itself, so all sums are equal, and so are all covariances.
        let complete = |pool: usize, columns: &mut [f64], stride: usize| {
            let n = self.sizes[pool] as f64;
            let own = &mut columns[pool * shape.per_pool() * stride..][..shape.per_pool() * stride];
            let (all_events, others) = own.split_at_mut(stride);
            for (column, out) in (1..).zip(others.chunks_mut(stride)) {
                for (out, &events) in out.iter_mut().zip(&*all_events) {
                    *out = if column < shape.width {
                        events
                    } else {
                        events * (n - events) / (n - 1.0)
                    };
                }
            }
        };
        let laws: Vec<_> =
            self.events().map(|(events, n)| Inversion::new(Law::binomial(n, events, n))).collect();
        let cost = Cost::each(10.0 * laws.len() as f64);
        let mut series = from_columns(
            &[&shape],
            numbers,
            cost,
            runner,
            Vec::new,
            |cursors, first, count, columns, stride, _| {
                Cursor::open(key, count, |place| first + place as u64, cursors);
                for (pool, law) in laws.iter().enumerate() {
                    let events = &mut columns[pool * shape.per_pool() * stride..];
                    for (events, cursor) in events.iter_mut().zip(&mut *cursors) {
                        *events = law.sample(&mut cursor.stream) as i64 as f64;
                    }
                    complete(pool, columns, stride);
                }
                Ok(())
            },
        )?;
        let mut point = vec![0.0; shape.len()];
        for (pool, (events, _)) in self.events().enumerate() {
            point[pool * shape.per_pool()] = events as f64;
            complete(pool, &mut point, 1);
        }
        Ok((series.remove(0), studentized.then(|| shape.standard_error(&point))))
    }

    fn of_tables(&self, key: Key, numbers: Range<usize>, runner: &Runner) -> Result<Vec<f64>> {
        let Table { counts, columns } = self.table;
        let mut laws = Vec::new();
        for (row, &size) in
            counts.chunks(*columns).zip(&self.sizes).take(Ladder::MOST_CELLS / columns)
        {
            let mut left = size;
            for &count in row {
                laws.push(Binomials::new(size, count, left));
                left -= count;
            }
        }
        let cost = Cost::each(40.0 * counts.len() as f64);
        from_cursors(key, numbers, cost, runner, |cells: &mut Vec<f64>, cursors, out| {
            cells.resize(out.len() * counts.len(), 0.0);
            let mut left = 0;
            // One cell for all resamples before the next, so that their long waits overlap.
            for (cell, &count) in counts.iter().enumerate() {
                if cell % columns == 0 {
                    left = self.sizes[cell / columns];
                    cursors.iter_mut().for_each(|cursor| cursor.owed = left as usize);
                }
                let plain = Binomials::without_tables(count, left);
                let law = laws.get(cell).unwrap_or(&plain);
                left -= count;
                for (Cursor { stream, owed }, cells) in
                    cursors.iter_mut().zip(cells.chunks_exact_mut(counts.len()))
                {
                    let drawn = law.sample(stream, *owed as u64);
                    (*owed, cells[cell]) = (*owed - drawn as usize, drawn as i64 as f64);
                }
            }
            chi_squares(cells, counts.len(), *columns, out);
        })
    }

    /// All observations in a cell have the same leave-one-out value.
    pub fn acceleration(&self, runner: &Runner) -> Result<f64> {
        let (mut cells, columns) = (self.table.cells(), self.table.columns);
        let mut influence = Influence::new(self.sizes.len(), 1.0);
        for (cell, &count) in self.table.counts.iter().enumerate().filter(|(_, count)| **count > 0)
        {
            runner.check()?;
            cells[cell] -= 1.0;
            influence.add(
                cell / columns,
                self.statistic.of_counts(&cells, columns, &mut Vec::new()).value,
                count as f64,
            );
            cells[cell] += 1.0;
        }
        Ok(influence.finish(self.estimate.value).acceleration)
    }
}
