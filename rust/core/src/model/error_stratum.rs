//! The space in which terms are tested: the whole model, or one error stratum.
//!
//! A stratum is a regression of its own. Its units are the cells of an error term, each holding its
//! mean times the root of its size, and the coarser error terms are absorbed.

use crate::Result;
use crate::data::design::Design;
use crate::data::labels::number_labels;
use crate::error::ensure;
use crate::model::basis::{Basis, add_combination, inflation, norm};
use crate::model::fit::Model;
use crate::numeric::vector::dot;
use crate::run::threads::Runner;
use crate::scheme::arrangements::{Arrangements, Exchange};
use crate::scheme::layout::sort_by_label;

/// The `Error()` part of a model.
#[derive(Clone, Debug, Default)]
pub struct ErrorStrata {
    /// For each factor, the level of each row.
    pub factors: Vec<Vec<u32>>,
    /// The factors of each error term, coarse ones first. The rows themselves come last, unlisted.
    pub terms: Vec<Vec<usize>>,
}

impl ErrorStrata {
    fn cells(&self, factors: &[usize], rows: usize) -> Vec<u32> {
        let cross = |cells: Vec<u32>, &factor: &usize| {
            number_labels(cells.iter().zip(&self.factors[factor]))
        };
        factors.iter().fold(vec![0; rows], cross)
    }

    pub(crate) fn check(&self, rows: usize) -> Result<()> {
        ensure!(
            self.factors.iter().all(|levels| levels.len() == rows),
            "an Error() factor needs a level for each row"
        );
        ensure!(
            self.terms.iter().flatten().all(|&factor| factor < self.factors.len()),
            "an Error() term has an unknown factor"
        );
        for (place, first) in self.terms.iter().enumerate() {
            for second in &self.terms[..place] {
                // Strata are orthogonal where the cell counts of crossed terms are proportional.
                let common: Vec<usize> =
                    first.iter().copied().filter(|factor| second.contains(factor)).collect();
                let [a, b, both, either] =
                    [&first[..], second, &[&first[..], second].concat(), &common].map(|factors| {
                        let (cells, mut sizes) = (self.cells(factors, rows), vec![0u64; rows]);
                        cells.iter().for_each(|&cell| sizes[cell as usize] += 1);
                        cells.iter().map(|&cell| sizes[cell as usize]).collect::<Vec<_>>()
                    });
                ensure!(
                    (0..rows).all(|row| a[row] * b[row] == both[row] * either[row]),
                    "crossed Error() factors need every combination of their levels equally often"
                );
            }
        }
        Ok(())
    }
}

/// Absorbed directions that involve only some units.
pub struct Absorbed {
    pub units: Vec<u32>,
    pub basis: Basis,
}

pub struct ErrorStratum {
    /// The unit of each row; `None` where each row is one.
    unit_of: Option<Vec<u32>>,
    sizes: Vec<f64>,
    pub blocks: Vec<Absorbed>,
    /// Units are exchanged only among those of one label.
    pub exchangeable: Vec<u32>,
    /// The model's columns, clear of the absorbed directions.
    pub basis: Basis,
    /// The coordinates of each column; `None` where earlier ones leave nothing of it.
    pub columns: Vec<Option<Vec<f64>>>,
    /// Whether each column reaches into this space at all.
    pub present: Vec<bool>,
    pub residual_df: usize,
    /// Whether the model lacks the caller's strata, whose effects then lie in the residuals.
    pub omits_strata: bool,
    /// How much the columns magnify rounding.
    pub condition: f64,
    /// The columns with a wild value, beside which the basis hardly tells the other rows apart.
    wild_columns: Vec<Vec<f64>>,
}

impl ErrorStratum {
    /// Stratum `number` of `errors`, or without any the whole model.
    pub fn new(
        model: &Model,
        errors: &ErrorStrata,
        number: usize,
        strata: Option<&[u32]>,
        runner: &Runner,
    ) -> Result<Self> {
        let (rows, error_term) = (model.rows(), errors.terms.get(number));
        let unit_of = error_term.map(|factors| errors.cells(factors, rows));
        let mut first_rows = Vec::new();
        let mut sizes = Vec::new();
        for row in 0..rows {
            let unit = unit_of.as_ref().map_or(row, |units| units[row] as usize);
            if unit == sizes.len() {
                first_rows.push(row);
                sizes.push(0.0);
            }
            sizes[unit] += 1.0;
        }
        let by_unit =
            |labels: &[u32]| first_rows.iter().map(|&row| labels[row]).collect::<Vec<_>>();
        let within =
            |inner: &[usize], outer: &[usize]| inner.iter().all(|factor| outer.contains(factor));
        let coarser: Vec<&[usize]> = errors.terms[..number]
            .iter()
            .map(Vec::as_slice)
            .filter(|term| error_term.is_none_or(|error_term| within(term, error_term)))
            .collect();
        let finest = |term: &&[usize]| {
            !coarser.iter().any(|other| other.len() > term.len() && within(term, other))
        };
        let mut parents: Vec<&[usize]> = coarser.iter().copied().filter(finest).collect();
        if parents.is_empty() && !errors.terms.is_empty() {
            parents.push(&[]);
        }
        let shared = |factor: &usize| parents.iter().all(|parent| parent.contains(factor));
        let common: Vec<usize> = parents
            .first()
            .map_or(Vec::new(), |parent| parent.iter().copied().filter(shared).collect());
        let block_of = by_unit(&errors.cells(&common, rows));
        let parent_cells: Vec<_> =
            parents.iter().map(|parent| by_unit(&errors.cells(parent, rows))).collect();
        let block = |units: &[u32]| {
            let mut basis = Basis::default();
            for cells in &parent_cells {
                let local = number_labels(units.iter().map(|&unit| cells[unit as usize]));
                let indicator =
                    |cell| {
                        units
                            .iter()
                            .zip(&local)
                            .map(|(&unit, &its_cell)| {
                                if its_cell == cell { f64::sqrt(sizes[unit as usize]) } else { 0.0 }
                            })
                            .collect()
                    };
                basis.extend_all((0..=local.iter().copied().max().unwrap_or(0)).map(indicator));
            }
            Absorbed { units: units.to_vec(), basis }
        };
        let order = if parents.is_empty() { Vec::new() } else { sort_by_label(None, &block_of) };
        let blocks: Vec<_> = order
            .chunk_by(|&a, &b| block_of[a as usize] == block_of[b as usize])
            .map(block)
            .collect();

        // The caller's strata bind only the units that lie wholly inside one of them.
        let binds = |labels: &&[u32]| {
            unit_of.as_ref().is_none_or(|units| {
                units
                    .iter()
                    .zip(*labels)
                    .all(|(&unit, &label)| labels[first_rows[unit as usize]] == label)
            })
        };
        let exchangeable = match strata.filter(binds) {
            Some(labels) => number_labels(block_of.iter().zip(by_unit(labels))),
            None => block_of,
        };
        let residual_df =
            sizes.len() - blocks.iter().map(|block| block.basis.vectors.len()).sum::<usize>();
        let mut space = Self {
            unit_of,
            sizes,
            blocks,
            exchangeable,
            basis: Basis::default(),
            columns: Vec::new(),
            present: Vec::new(),
            residual_df,
            omits_strata: false,
            condition: 1.0,
            wild_columns: Vec::new(),
        };
        for column in &*model.columns {
            runner.check()?;
            let (values, negligible) = (space.project(&column.values), column.negligible());
            space.present.push(norm(&values) > negligible);
            let (is_new, coordinates) = space.basis.extend(values, negligible);
            if is_new {
                space.condition =
                    space.condition.max(norm(&column.values) / coordinates[coordinates.len() - 1]);
            }
            if error_term.is_none() && !column.wild_rows().is_empty() {
                space.wild_columns.push(column.values.clone());
            }
            space.columns.push(is_new.then_some(coordinates));
        }
        let rank = space.basis.vectors.len();
        space.columns.iter_mut().flatten().for_each(|coordinates| coordinates.resize(rank, 0.0));
        space.residual_df -= rank;
        if let Some(labels) = strata.filter(|_| space.exchangeable.iter().any(|&label| label > 0)) {
            space.omits_strata = space.coordinates_of(&arbitrary(labels)).is_none();
        }
        Ok(space)
    }

    pub fn units(&self) -> usize {
        self.sizes.len()
    }

    pub fn rank(&self) -> usize {
        self.basis.vectors.len()
    }

    /// One value for each row, as one for each unit, clear of the absorbed directions.
    pub fn project(&self, values: &[f64]) -> Vec<f64> {
        let mut projected = values.to_vec();
        if let Some(unit_of) = &self.unit_of {
            projected = vec![0.0; self.units()];
            unit_of.iter().zip(values).for_each(|(&unit, value)| projected[unit as usize] += value);
            projected.iter_mut().zip(&self.sizes).for_each(|(sum, size)| *sum /= size.sqrt());
        }
        for Absorbed { units, basis } in &self.blocks {
            let mut local: Vec<f64> = units.iter().map(|&unit| projected[unit as usize]).collect();
            basis.remove_from(&mut local);
            units.iter().zip(local).for_each(|(&unit, value)| projected[unit as usize] = value);
        }
        projected
    }

    /// The vector with these coordinates.
    pub fn vector(&self, coordinates: &[f64]) -> Vec<f64> {
        let mut vector = vec![0.0; self.units()];
        add_combination(&mut vector, &self.basis.vectors, coordinates);
        vector
    }

    /// The coordinates of one value for each row, if the model fits those exactly.
    pub fn coordinates_of(&self, values: &[f64]) -> Option<Vec<f64>> {
        let mut left = self.project(values);
        let coordinates = self.basis.remove_from(&mut left);
        (norm(&left) <= 1e-9 * norm(values)).then_some(coordinates)
    }

    /// The vectors of orthonormal `directions`, and each unit's leverage in them.
    pub fn directions(&self, directions: &[Vec<f64>]) -> (Vec<Vec<f64>>, Vec<f64>) {
        let basis = Basis { vectors: directions.iter().map(|it| self.vector(it)).collect() };
        let leverages = basis.leverages(self.units());
        (basis.vectors, leverages)
    }

    /// The coordinates of the constant direction, if the basis spans it.
    pub fn constant(&self) -> Option<Vec<f64>> {
        let mut ones = vec![1.0 / (self.units() as f64).sqrt(); self.units()];
        let coordinates = self.basis.remove_from(&mut ones);
        (norm(&ones) < 1e-9).then_some(coordinates)
    }

    /// Whether no exchange changes `vector`.
    pub fn is_invariant(&self, vector: &[f64]) -> bool {
        let mut firsts = vec![f64::NAN; self.units()];
        vector.iter().zip(&self.exchangeable).all(|(&value, &label)| {
            let first = &mut firsts[label as usize];
            *first = if first.is_nan() { value } else { *first };
            (value - *first).abs() < 1e-9
        })
    }

    /// Whether exchanges can move a vector into the absorbed directions.
    pub fn leaks(&self) -> bool {
        let is_even =
            |vector: &Vec<f64>| vector.iter().all(|value| (value - vector[0]).abs() < 1e-12);
        !self.blocks.iter().all(|block| block.basis.vectors.iter().all(is_even))
    }

    /// What a sandwich multiplies each unit's squared residual by: HC3's factor within this space.
    /// The absorbed directions take a share that no sample size shrinks, so it is made up only once.
    pub fn sandwich_weights(&self) -> Vec<f64> {
        if self.blocks.is_empty() {
            return self
                .basis
                .inflations(self.units())
                .iter()
                .map(|factor| factor * factor)
                .collect();
        }
        let weight =
            |(leverage, absorbed): (f64, f64)| (1.0 - absorbed) * inflation(leverage).powi(2);
        self.leverages().into_iter().zip(self.absorbed_leverages()).map(weight).collect()
    }

    fn absorbed_leverages(&self) -> Vec<f64> {
        let mut absorbed = vec![0.0; self.units()];
        for Absorbed { units, basis } in &self.blocks {
            units
                .iter()
                .zip(basis.leverages(units.len()))
                .for_each(|(&unit, leverage)| absorbed[unit as usize] += leverage);
        }
        absorbed
    }

    /// Each unit's leverage in the model and the absorbed directions together.
    pub fn leverages(&self) -> Vec<f64> {
        let own = self.basis.leverages(self.units());
        own.iter().zip(self.absorbed_leverages()).map(|(own, absorbed)| own + absorbed).collect()
    }

    /// The number of each unit's block.
    pub fn block_labels(&self) -> Vec<u32> {
        let mut labels = vec![0; self.units()];
        for (number, block) in (0..).zip(&self.blocks) {
            block.units.iter().for_each(|&unit| labels[unit as usize] = number);
        }
        labels
    }

    /// The sign flips of single units, or of those that share one of the `clusters`.
    pub fn flips(&self, clusters: Option<&[u32]>, seed: u64) -> Result<(Arrangements, Vec<u32>)> {
        let design = Design { sizes: &[self.units()], clusters, ..Design::default() };
        Ok((Arrangements::new(&design, Exchange::Samples, seed)?, Vec::new()))
    }

    /// The exchanges of its units. Those with equal rows of the design count as one group.
    pub fn exchanges(&self, seed: u64) -> Result<(Arrangements, Vec<u32>)> {
        let (units, leaks) = (self.units(), self.leaks());
        let pattern = |unit: usize| {
            let row =
                self.basis.vectors.iter().map(|vector| (vector[unit] * 1e9 + 0.123).floor() as i64);
            let exact =
                self.wild_columns.iter().map(|values| (values[unit] + 0.0).to_bits() as i64);
            row.chain(exact).chain(leaks.then_some(unit as i64)).collect::<Vec<_>>()
        };
        exchanges(&number_labels((0..units).map(pattern)), &self.exchangeable, seed)
    }
}

/// The exchanges of items within their `strata`, and which item each unit of those is. Exchanging
/// items of one pattern changes nothing, so they form a group.
pub fn exchanges(patterns: &[u32], strata: &[u32], seed: u64) -> Result<(Arrangements, Vec<u32>)> {
    let order = sort_by_label(None, patterns);
    let sizes: Vec<usize> = order
        .chunk_by(|&a, &b| patterns[a as usize] == patterns[b as usize])
        .map(<[u32]>::len)
        .collect();
    let strata: Vec<u32> = order.iter().map(|&item| strata[item as usize]).collect();
    let exchange = if sizes.len() > 1 { Exchange::Independent } else { Exchange::Pairings };
    let design = Design { strata: Some(&strata), ..Design::samples(&sizes) };
    let arrangements = Arrangements::new(&design, exchange, seed)?;
    let items = (0..order.len()).map(|unit| order[arrangements.layout.first_row(unit)]).collect();
    Ok((arrangements, items))
}

/// A value for each label that follows no pattern. A model fits these only if it fits any such.
pub fn arbitrary(labels: &[u32]) -> Vec<f64> {
    labels.iter().map(|&label| libm::sin(f64::from(label) + 1.0).powi(3)).collect()
}

/// The squared length of the part of `vector` that lies in the orthonormal `directions`.
pub fn share_in(directions: &[Vec<f64>], vector: &[f64]) -> f64 {
    directions.iter().map(|direction| dot(direction, vector).powi(2)).sum()
}
