//! Tests of a contingency table with both margins fixed. No observation is ever shuffled.

use super::{Distribution, Permutation, Tested};
use crate::Result;
use crate::data::Table;
use crate::error::ensure;
use crate::inference::{Family, TailCounts, TwoSided};
use crate::random::{Hypergeometric, Inversion, Key, Ladder, Law, Stream, open_unit};
use crate::run::{Cost, Runner};
use crate::statistic::{Approx, Centering, Centre, Real, Statistic};
use crate::vector::vectorised;

/// The most tables that `exact=True` lists, by an upper bound on their number.
const MAX_TABLES: f64 = 1e9;
/// Listing recurses once for each cell.
const MAX_LISTED_CELLS: usize = 1000;

/// A table that is being filled cell by cell, each count hypergeometric given those before it.
#[derive(Clone)]
struct Filling<'a> {
    sizes: &'a [u64],
    /// What each column has still to receive.
    open: Vec<u64>,
    cells: Vec<f64>,
    /// What the current row has still to receive, and what the columns from here on could give.
    row: (u64, u64),
}

impl Filling<'_> {
    fn next_law(&mut self) -> Hypergeometric {
        let (row, column) =
            (self.cells.len() / self.open.len(), self.cells.len() % self.open.len());
        if column == 0 {
            self.row = (self.sizes[row], self.open.iter().sum());
        }
        Hypergeometric { total: self.row.1, marked: self.open[column], drawn: self.row.0 }
    }

    fn place(&mut self, law: Hypergeometric, count: u64) {
        let column = self.cells.len() % self.open.len();
        (self.open[column], self.row) =
            (law.marked - count, (law.drawn - count, law.total - law.marked));
        self.cells.push(count as f64);
    }

    fn is_full(&self) -> bool {
        self.cells.len() == self.sizes.len() * self.open.len()
    }

    /// Fills the rest with the counts that `choose` takes from each cell's law.
    fn complete(&mut self, mut choose: impl FnMut(usize, &Hypergeometric) -> u64) {
        while !self.is_full() {
            let law = self.next_law();
            self.place(law, choose(self.cells.len(), &law));
        }
    }

    /// For an empty table, one for each of the first cells whose laws vary in one count alone:
    /// those of the first row, and all of two columns.
    fn ladders(&self) -> Vec<Ladder> {
        let (total, columns, mut all) =
            (self.open.iter().sum::<u64>(), self.open.len(), Vec::new());
        self.clone().complete(|cell, law| {
            if cell < Ladder::MOST_CELLS && (cell < columns || columns == 2) {
                let trials = if cell < columns { self.sizes[0] } else { self.open[0] };
                let chance = law.total as f64 / total as f64;
                all.push(Ladder::new(trials, chance, law.mode() as f64 + 1.0));
            }
            law.mode()
        });
        all
    }

    /// Fills an empty table at random.
    fn draw(&mut self, ladders: &[Ladder], stream: &mut Stream) {
        let columns = self.open.len();
        self.complete(|cell, law| {
            let earlier = if cell < columns { law.drawn } else { law.marked };
            law.certain()
                .or_else(|| {
                    ladders.get(cell)?.sample(stream, earlier, || law.law(Law::UNREACHABLE))
                })
                .unwrap_or_else(|| law.sample(stream))
        });
    }

    /// Visits every way to fill the rest, with its chance.
    fn list(
        &mut self,
        chance: f64,
        visit: &mut impl FnMut(&[f64], f64) -> Result<()>,
    ) -> Result<()> {
        if self.is_full() {
            return visit(&self.cells, chance);
        }
        let (law, filled) = (self.next_law(), self.cells.len());
        if let Some(count) = law.certain() {
            self.place(law, count);
            self.list(chance, visit)?;
        } else {
            let Law { first, chances } = law.law(f64::MIN_POSITIVE);
            for (count, share) in (first..).zip(chances) {
                self.cells.truncate(filled);
                self.place(law, count);
                self.list(chance * share, visit)?;
            }
        }
        self.cells.truncate(filled);
        let column = filled % self.open.len();
        self.open[column] = law.marked;
        Ok(())
    }

    /// An upper bound on the number of tables whose chance does not underflow.
    fn most_tables(&self) -> f64 {
        let total: u64 = self.sizes.iter().sum();
        let free = |margins: &[u64]| {
            let mut margins = margins.to_vec();
            margins.sort_unstable();
            margins.pop();
            margins
        };
        let values = |size: u64, margin: u64| {
            let expected = size as f64 * margin as f64 / total as f64;
            (size.min(margin) as f64 + 1.0).min(200.0 + 80.0 * expected.sqrt())
        };
        let columns = free(&self.open);
        free(self.sizes)
            .iter()
            .flat_map(|&size| columns.iter().map(move |&margin| values(size, margin)))
            .product()
    }
}

/// The number of ways to deal the observations into groups of these sizes.
fn arrangements(sizes: &[u64]) -> f64 {
    let ln_factorial = |n: u64| libm::lgamma(n as f64 + 1.0);
    let rough = libm::exp(
        ln_factorial(sizes.iter().sum())
            - sizes.iter().map(|&size| ln_factorial(size)).sum::<f64>(),
    );
    if rough > 1e16 {
        return rough;
    }
    // With the largest group placed first, few observations remain.
    let mut sizes = sizes.to_vec();
    sizes.sort_unstable();
    let (mut ways, mut placed) = (1u128, u128::from(sizes.pop().unwrap_or(0)));
    for member in sizes.into_iter().flat_map(|size| 1..=u128::from(size)) {
        placed += 1;
        ways = ways * placed / member;
    }
    ways as f64
}

impl Permutation {
    pub(super) fn of_table(
        &self,
        table: &Table,
        statistic: Statistic,
        runner: &Runner,
    ) -> Result<Tested> {
        let statistic = statistic.on_table(table)?;
        ensure!(table.row_totals().len() > 1, "a test needs a table of two rows or more");
        ensure!(self.null_value == 0.0, "null_value does not apply to counts");
        ensure!(
            matches!(self.centering, Centering::Auto | Centering::None),
            "center does not apply to counts"
        );
        let (sizes, centre) = (table.row_totals(), statistic.properties().centre);
        ensure!(
            self.question.two_sided != TwoSided::Reciprocal || centre == Centre::One,
            "two_sided='reciprocal' applies to ratios, not to {statistic}"
        );
        let value = |cells: &[f64], scratch: &mut Vec<f64>| {
            statistic.of_counts(cells, table.columns, scratch)
        };
        let observed = statistic.defined(value(&table.cells(), &mut Vec::new()))?;
        let tail = self.question.tail(centre, Family::by_maximum(self.adjust))?;
        let mut counter = TailCounts::new(
            observed,
            Approx::of(f64::from(u8::from(centre == Centre::One))),
            tail,
        )?;

        let empty =
            Filling { sizes: &sizes, open: table.column_totals(), cells: Vec::new(), row: (0, 0) };
        let tables = if table.counts.len() <= MAX_LISTED_CELLS {
            empty.most_tables()
        } else {
            f64::INFINITY
        };
        let exact = self.exact.unwrap_or_else(|| self.lists(tables / 4.0));
        let (count, key, mut scratch) = (arrangements(&sizes), Key::new(self.seed), Vec::new());
        let kept = if exact {
            ensure!(
                tables <= MAX_TABLES,
                "exact=True is limited to {MAX_TABLES:e} tables, and these margins may allow {tables:.1e}; use exact=False"
            );
            let (keep, mut values, mut weights) = (self.keeps(tables)?, Vec::new(), Vec::new());
            empty.clone().list(1.0, &mut |cells, chance| {
                let value = value(cells, &mut scratch).value;
                counter.add_weighted(value, chance);
                if keep {
                    values.push(value);
                    weights.push(chance);
                }
                runner.check()
            })?;
            keep.then_some(Distribution { values, weights: Some(weights) })
        } else if table.counts.len() == 4 {
            let first_cell = Inversion::new(empty.clone().next_law().law(Law::UNREACHABLE));
            let of_first_cell = |count: u64| {
                let (events, others) = (empty.open[0], empty.open[1]);
                let cells = [count, sizes[0] - count, events - count, others + count - sizes[0]];
                value(&cells.map(|cell| cell as f64), &mut scratch).value
            };
            let values: Vec<f64> =
                (first_cell.first..).take(first_cell.len()).map(of_first_cell).collect();
            self.tally(
                &mut counter,
                None,
                Cost::each(3.0),
                runner,
                |(): &mut (), first, keys, kept, _| {
                    vectorised!(|| for (place, unit) in keys.iter_mut().enumerate() {
                        *unit = open_unit(&mut key.stream(first + place as u64));
                    });
                    keys.iter_mut().for_each(|slot| *slot = values[first_cell.invert(*slot)]);
                    kept.copy_from_slice(&keys[..kept.len()]);
                    Ok(())
                },
            )?
        } else {
            let ladders = empty.ladders();
            self.tally(
                &mut counter,
                None,
                Cost::each(40.0 * table.counts.len() as f64),
                runner,
                |scratch: &mut Vec<f64>, first, keys, kept, _| {
                    let mut filling = empty.clone();
                    for (number, slot) in (first..).zip(&mut *keys) {
                        filling.cells.clear();
                        filling.open.copy_from_slice(&empty.open);
                        filling.draw(&ladders, &mut key.stream(number));
                        *slot = value(&filling.cells, scratch).value;
                    }
                    kept.copy_from_slice(&keys[..kept.len()]);
                    Ok(())
                },
            )?
        };
        let verdict = counter.verdict(exact.then_some(count));
        Ok(Tested {
            statistic: observed.value,
            verdict,
            exact,
            arrangements: count,
            null: kept,
            drew_rows: false,
        })
    }
}
