//! What Smith's test rearranges: the tested columns, by rows or by whole clusters.

use std::cell::OnceCell;
use std::ops::Range;

use crate::data::labels::number_labels;
use crate::inference::special::f_survival;
use crate::model::basis::{Basis, norm};
use crate::model::clusters::units_of_rows;
use crate::model::error_stratum::{ErrorStratum, arbitrary, share_in};
use crate::model::fit::Model;
use crate::scheme::layout::Layout;

/// The other columns predict the tested ones if an F test of that has a smaller p-value.
const BEYOND_CHANCE: f64 = 0.01;

/// A term that has one value for each cluster in each of some cells, which all clusters share.
/// Clusters can then swap their values, whatever their sizes. A term that is constant within
/// clusters needs one cell; the treatment of a difference in differences needs one for each period.
pub struct Profiles {
    pub cells: usize,
    /// The cluster and the cell of each row.
    pub places: Vec<[u32; 2]>,
    /// A number for each cluster, which those with equal values share.
    pub patterns: Vec<u32>,
}

impl Profiles {
    /// The place of `row`'s value in a table of clusters by cells.
    fn entry(&self, row: usize) -> usize {
        self.places[row][0] as usize * self.cells + self.places[row][1] as usize
    }

    /// The table of the means of `values`.
    fn means(&self, values: &[f64]) -> Vec<f64> {
        let mut sums = vec![[0.0; 2]; self.cells * self.patterns.len()];
        for (row, value) in values.iter().enumerate() {
            let [sum, count] = &mut sums[self.entry(row)];
            (*sum, *count) = (*sum + value, *count + 1.0);
        }
        sums.iter().map(|[sum, count]| sum / count).collect()
    }

    /// Each row's value in `table`.
    pub fn spread(&self, table: &[f64]) -> Vec<f64> {
        (0..self.places.len()).map(|row| table[self.entry(row)]).collect()
    }
}

/// How a model's columns lie across its clusters.
pub struct ClusteredDesign<'a> {
    model: &'a Model<'a>,
    space: &'a ErrorStratum,
    clusters: Vec<u32>,
    count: usize,
    /// The columns that take each of their values in every cluster, and the number of each row's.
    crossed: OnceCell<Vec<(usize, Vec<u32>)>>,
    /// Whether the model has an effect for each cluster.
    pub has_fixed_effects: bool,
}

fn bits(value: f64) -> u64 {
    // Adding 0 makes -0 equal to it.
    (value + 0.0).to_bits()
}

fn count_of(labels: &[u32]) -> usize {
    labels.iter().max().map_or(0, |&last| last as usize + 1)
}

impl<'a> ClusteredDesign<'a> {
    pub fn new(model: &'a Model, space: &'a ErrorStratum, layout: &Layout) -> Self {
        let clusters = units_of_rows(layout);
        let has_fixed_effects = space.coordinates_of(&arbitrary(&clusters)).is_some();
        let (count, crossed) = (layout.units, OnceCell::new());
        Self { model, space, clusters, count, crossed, has_fixed_effects }
    }

    fn is_complete(&self, cells: &[u32]) -> bool {
        let entries = count_of(cells) * self.count;
        entries <= cells.len()
            && entries == count_of(&number_labels(self.clusters.iter().zip(cells)))
    }

    /// The profiles of `columns`, if they have one value for each cluster in each of the `cells`.
    fn profiles_over(&self, columns: &Range<usize>, cells: &[u32]) -> Option<Profiles> {
        let places = self.clusters.iter().zip(cells).map(|(&cluster, &cell)| [cluster, cell]);
        let mut profiles =
            Profiles { cells: count_of(cells), places: places.collect(), patterns: Vec::new() };
        let mut table = vec![None; self.count * profiles.cells * columns.len()];
        for (place, column) in self.model.columns[columns.clone()].iter().enumerate() {
            for (row, &value) in column.values.iter().enumerate() {
                let entry = &mut table[profiles.entry(row) * columns.len() + place];
                if *entry.get_or_insert(bits(value)) != bits(value) {
                    return None;
                }
            }
        }
        profiles.patterns = number_labels(table.chunks(profiles.cells * columns.len()));
        Some(profiles)
    }

    /// Whether `columns` are constant within each cluster.
    pub fn is_between(&self, columns: &Range<usize>) -> bool {
        self.profiles_over(columns, &vec![0; self.clusters.len()]).is_some()
    }

    /// The profiles of `columns`, if clusters differ in them. Swapping keeps the mean profile, so
    /// the model must fit the cells' means without the `tested` directions.
    pub fn profiles(&self, columns: &Range<usize>, tested: &[Vec<f64>]) -> Option<Profiles> {
        let is_fitted = |cells: &[u32]| {
            let coordinates = self.space.coordinates_of(&arbitrary(cells));
            coordinates.is_some_and(|all| share_in(tested, &all).sqrt() <= 1e-9 * norm(&all))
        };
        let mut cells = vec![0; self.clusters.len()];
        let mut profiles = self.profiles_over(columns, &cells).filter(|_| is_fitted(&cells));
        if profiles.is_none() {
            for (_, labels) in self.crossed().iter().filter(|(at, _)| !columns.contains(at)) {
                let finer = number_labels(cells.iter().zip(labels));
                if profiles.is_none() && self.is_complete(&finer) && is_fitted(&finer) {
                    (profiles, cells) = (self.profiles_over(columns, &finer), finer);
                }
            }
        }
        profiles.filter(|profiles| count_of(&profiles.patterns) > 1)
    }

    fn crossed(&self) -> &[(usize, Vec<u32>)] {
        self.crossed.get_or_init(|| {
            let columns = self.model.columns.iter();
            let labels = columns.map(|it| number_labels(it.values.iter().copied().map(bits)));
            labels.enumerate().filter(|(_, it)| count_of(it) > 1 && self.is_complete(it)).collect()
        })
    }
}

/// The vectors to exchange in a test of `columns`, with a value for each unit or each entry of the
/// `profiles`. Where the other columns predict them, those are their residuals, the `tested`
/// directions. Otherwise they move as they are, as they did when a treatment was assigned at random.
pub fn exchanged(
    space: &ErrorStratum,
    columns: Range<usize>,
    tested: &[Vec<f64>],
    profiles: Option<&Profiles>,
) -> Vec<Vec<f64>> {
    let mut centred = Basis { vectors: Vec::from_iter(space.constant()) };
    let own = centred.extend_all(space.columns[columns].iter().flatten().cloned());
    let (width, others) = (tested.len() as f64, (space.rank() - centred.vectors.len()) as f64);
    let residual_df = profiles.map_or(space.residual_df as f64 + width, |profiles| {
        (profiles.cells * profiles.patterns.len()) as f64 - others - 1.0
    });
    let left: f64 = own.iter().map(|column| share_in(tested, column)).sum();
    let f = (width - left) / others / (left / residual_df);
    let is_random = own.len() == tested.len()
        && f_survival(f, width * others, width * residual_df) > BEYOND_CHANCE;
    let vectors = if is_random { &own } else { tested }.iter().map(|it| space.vector(it));
    vectors.map(|vector| profiles.map(|it| it.means(&vector)).unwrap_or(vector)).collect()
}
