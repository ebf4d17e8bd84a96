//! Random tables with fixed margins (Patefield 1981), for tests of counts that are too many to
//! list.
//!
//! Each cell is hypergeometric given those before it, so a table costs one draw for each cell and
//! no observation is shuffled. A 2x2 table has one free cell, and its statistic is looked up by
//! that.

use crate::data::table::Table;
use crate::exact::tables::Filling;
use crate::inference::tally::Tally;
use crate::numeric::vector::vectorised;
use crate::random::discrete::{Inversion, Law};
use crate::random::ladder::Ladder;
use crate::random::{Key, Stream, open_unit};
use crate::run::kernel::{Algorithm, Kernel, of_row};
use crate::run::threads::Cost;
use crate::statistic::handle::Statistic;

impl Filling {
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
}

pub fn patefield(
    table: &Table,
    statistic: Statistic,
    key: Key,
    keeps: bool,
) -> Box<dyn Kernel<Tally>> {
    let (empty, columns) = (Filling::new(table), table.columns);
    let value = move |cells: &[f64], scratch: &mut Vec<f64>| {
        statistic.of_counts(cells, columns, scratch).value
    };
    if let (&[first_row, _], &[events, others]) = (&empty.sizes[..], &empty.open[..]) {
        // The first cell fixes the other three, so each of its values is evaluated once.
        let (law, mut scratch) =
            (Inversion::new(empty.clone().next_law().law(Law::UNREACHABLE)), Vec::new());
        let cells =
            |count: u64| [count, first_row - count, events - count, others + count - first_row];
        let of_count = |count| value(&cells(count).map(|cell| cell as f64), &mut scratch);
        let values: Vec<f64> = (law.first..).take(law.len()).map(of_count).collect();
        return of_row(
            (Algorithm::Patefield, Cost::each(3.0)),
            0,
            keeps,
            move |(): &mut (), first, [keys, kept], _| {
                vectorised!(|| for (place, unit) in keys.iter_mut().enumerate() {
                    *unit = open_unit(&mut key.stream(first + place as u64));
                });
                keys.iter_mut().for_each(|slot| *slot = values[law.invert(*slot)]);
                kept.copy_from_slice(&keys[..kept.len()]);
                Ok(())
            },
        );
    }
    let (ladders, cost) = (empty.ladders(), Cost::each(40.0 * table.counts.len() as f64));
    of_row((Algorithm::Patefield, cost), 0, keeps, move |scratch, first, [keys, kept], _| {
        let mut filling = empty.clone();
        for (number, slot) in (first..).zip(&mut *keys) {
            filling.cells.clear();
            filling.open.copy_from_slice(&empty.open);
            filling.draw(&ladders, &mut key.stream(number));
            *slot = value(&filling.cells, scratch);
        }
        kept.copy_from_slice(&keys[..kept.len()]);
        Ok(())
    })
}
