//! Every table with given margins and its chance, as in Fisher's exact test.
//!
//! Each cell is hypergeometric given those before it, so a depth-first search holds one table and
//! evaluates the statistic once for each. It is chosen where the margins allow few tables;
//! otherwise `kernel::patefield` draws from the same laws.

use crate::Result;
use crate::data::table::Table;
use crate::random::discrete::{Hypergeometric, Law};

/// Listing recurses once for each cell.
const MAX_LISTED_CELLS: usize = 1000;

/// A table that is being filled cell by cell, each count hypergeometric given those before it.
#[derive(Clone)]
pub struct Filling {
    pub sizes: Vec<u64>,
    /// What each column has still to receive.
    pub open: Vec<u64>,
    pub cells: Vec<f64>,
    /// What the current row has still to receive, and what the columns from here on could give.
    row: (u64, u64),
}

impl Filling {
    /// An empty table with the margins of `table`.
    pub fn new(table: &Table) -> Self {
        Self {
            sizes: table.row_totals(),
            open: table.column_totals(),
            cells: Vec::new(),
            row: (0, 0),
        }
    }

    pub fn next_law(&mut self) -> Hypergeometric {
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
    pub fn complete(&mut self, mut choose: impl FnMut(usize, &Hypergeometric) -> u64) {
        while !self.is_full() {
            let law = self.next_law();
            self.place(law, choose(self.cells.len(), &law));
        }
    }

    /// Visits every way to fill the rest, with its chance.
    pub fn list(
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
    pub fn most_tables(&self) -> f64 {
        if self.sizes.len() * self.open.len() > MAX_LISTED_CELLS {
            return f64::INFINITY;
        }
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
        free(&self.sizes)
            .iter()
            .flat_map(|&size| columns.iter().map(move |&margin| values(size, margin)))
            .product()
    }
}

/// The number of ways to deal the observations into groups of these sizes.
pub fn ways_to_deal(sizes: &[u64]) -> f64 {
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
