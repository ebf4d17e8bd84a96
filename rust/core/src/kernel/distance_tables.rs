//! The groups' sums of a Gram matrix by the method of Four Russians: PERMANOVA, energy and MMD.
//!
//! Sixteen rows of the matrix lie side by side in single precision, with one vector for each column
//! left of the diagonal. `subset_sum_table` sums those vectors over a group's columns, and each lane
//! then goes to the group of its own row. The last group gets what the others leave. With k groups
//! that is (k - 1) n^2 / 128 vector additions, in 2 n^2 bytes. A key that comes too near its cut to
//! be sure of is summed again in double precision. It is chosen for unclustered rows in few groups.

use std::ops::Range;

use crate::Result;
use crate::inference::tail_counts::TailCounts;
use crate::inference::tally::Tally;
use crate::kernel::f32_bounds::ROUNDING;
use crate::kernel::gram::Gram;
use crate::kernel::subset_sum_table::{F32Lanes, SubsetSumTable};
use crate::memory::check_room;
use crate::numeric::real::Approx;
use crate::numeric::vector::vectorised;
use crate::run::kernel::{Accumulator, Algorithm, Kernel, Scratch, length};
use crate::run::threads::{Cost, Runner};
use crate::scheme::arrangements::{Arrangements, Placement};
use crate::statistic::distance::{GroupFormula, GroupProducts, GroupTotals};

const WIDTH: usize = 16;
/// The units in one run of tables. A sum may stop only where a run ends.
const RUN: usize = 100;
type Tables = SubsetSumTable<4, { RUN / 4 }>;
/// The most groups whose labels fit a byte.
pub const MOST_GROUPS: usize = 256;

/// The test of one set of groups.
pub struct GroupDistances {
    pub gram: Gram,
    pub arrangements: Arrangements,
    pub formula: GroupFormula,
    pub groups: usize,
    /// What takes a statistic from working units to the user's.
    pub unit: f64,
    pub rough: Option<RoughGram>,
}

pub struct RoughGram {
    tiles: Vec<Vec<F32Lanes>>,
    /// The sum of each row's entries to the left of the diagonal.
    left: Vec<f64>,
    /// The error of a sum over some of the rows.
    error: f64,
}

impl RoughGram {
    pub fn new(gram: &Gram) -> Result<Self> {
        let size = gram.above.size;
        check_room(size / 4 + RUN, size)?;
        let columns = |first: usize| (first + WIDTH).next_multiple_of(RUN).min(size);
        let mut tiles: Vec<_> =
            (0..size).step_by(WIDTH).map(|it| vec![F32Lanes::default(); columns(it)]).collect();
        let (mut left, mut sizes) = (vec![0.0; size], vec![0.0; size]);
        for (column, entries) in (0..size).map(|column| (column, gram.above.row(column))) {
            for (row, &entry) in (column + 1..).zip(entries) {
                tiles[row / WIDTH][column].0[row % WIDTH] = entry as f32;
                left[row] += entry;
                sizes[row] += entry.abs();
            }
        }
        // Each row's error is bounded. Over many rows they are of mixed sign and grow as a root, which
        // is given a margin of 4. The 2 is for the two halves of the matrix.
        let root = sizes.iter().map(|size| size * size).sum::<f64>().sqrt();
        let spread = sizes.iter().sum::<f64>().min(4.0 * root);
        Ok(Self { tiles, left, error: 2.0 * ROUNDING * Tables::depth(size) * spread + 1e-30 })
    }
}

#[derive(Default)]
pub struct GroupScratch {
    placement: Placement,
    members: Vec<Vec<u32>>,
    pub products: GroupProducts,
    weights: Vec<Approx>,
    subsets: Tables,
    vectors: [Vec<F32Lanes>; 2],
    /// Arrangement after arrangement.
    labels: Vec<u8>,
    /// For each arrangement and each group of columns but the last, the sum for each group of rows.
    bins: Vec<f64>,
}

impl GroupDistances {
    /// The key and the statistic of `formula` under these `labels`, in double precision.
    pub fn of(
        &self,
        formula: GroupFormula,
        labels: &[u32],
        it: &mut GroupScratch,
    ) -> (Approx, Approx) {
        it.products.groups.resize(self.groups, GroupTotals::default());
        self.gram.sum(labels, formula.reads_pairs(), &mut it.members, &mut it.products);
        formula.of(&it.products, &mut it.weights)
    }

    /// Rough nanoseconds for one arrangement: in double precision, and from the tables.
    pub fn nanos(&self) -> [f64; 2] {
        let (n, k) = (self.gram.above.size as f64, self.groups as f64);
        let (share, visits) = if self.formula.reads_pairs() { (1.0, k) } else { (1.0 / k, 1.0) };
        let looked_up = 0.4 * n * (n + RUN as f64) / 128.0;
        [
            n * (8.0 + 4.0 * visits + 0.25 * n * share),
            200.0 + 3.0 * n + (k - 1.0) * (2.0 * n + looked_up),
        ]
    }

    fn look_up(
        &self,
        rough: &RoughGram,
        tile: &Range<u64>,
        it: &mut GroupScratch,
        runner: &Runner,
    ) -> Result<()> {
        let GroupScratch { placement, subsets, vectors: [tables, sums], labels, bins, .. } = it;
        let (units, k, count) = (self.gram.above.size, self.groups, length(tile));
        labels.clear();
        for number in tile.clone() {
            self.arrangements.labels(number, placement);
            labels.extend(placement.labels.iter().map(|&label| label as u8));
        }
        subsets.load(
            units,
            k - 1,
            count,
            #[inline(always)]
            |resample, group, mask| {
                write_mask(&labels[resample * units..][..units], group as u8, mask)
            },
        );
        bins.clear();
        bins.resize(count * k * (k - 1), 0.0);
        for (first, scores) in (0..).step_by(WIDTH).zip(&rough.tiles) {
            runner.check()?;
            for group in 0..k - 1 {
                subsets.sum_rows(group, scores, tables, sums);
                let each = bins.chunks_exact_mut(k * (k - 1)).zip(labels.chunks_exact(units));
                for ((bins, labels), sums) in each.zip(&*sums) {
                    let bins = &mut bins[group * k..][..k];
                    for (&sum, &label) in sums.0.iter().zip(&labels[first..]) {
                        bins[label as usize] += f64::from(sum);
                    }
                }
            }
        }
        Ok(())
    }

    /// The key and the statistic of the `place`-th arrangement that was looked up.
    fn looked_up(
        &self,
        rough: &RoughGram,
        place: usize,
        it: &mut GroupScratch,
    ) -> (Approx, Approx) {
        let (units, k) = (self.gram.above.size, self.groups);
        let GroupProducts { groups, halves, error } = &mut it.products;
        *error = self.gram.error + rough.error;
        groups.clear();
        groups.resize(k, GroupTotals::default());
        halves.clear();
        halves.extend(&it.bins[place * k * (k - 1)..][..k * (k - 1)]);
        halves.resize(k * k, 0.0);
        let (others, last) = halves.split_at_mut(k * (k - 1));
        let rows = it.labels[place * units..].iter().zip(&self.gram.diagonal).zip(&rough.left);
        for ((&label, own), left) in rows {
            let group = &mut groups[label as usize];
            (group.rows, group.of_rows) = (group.rows + 1.0, group.of_rows + own);
            last[label as usize] += left;
        }
        others
            .chunks(k)
            .for_each(|bins| last.iter_mut().zip(bins).for_each(|(it, bin)| *it -= bin));
        for (g, group) in groups.iter_mut().enumerate() {
            let GroupTotals { rows, of_rows, .. } = *group;
            let square = of_rows + 2.0 * halves[g * k + g];
            *group = GroupTotals {
                square,
                of_units: of_rows,
                squared_sizes: rows,
                by_size: square,
                ..*group
            };
        }
        self.formula.of(&it.products, &mut it.weights)
    }
}

/// Sets a bit of `mask` for each of `labels` that is `group`.
#[inline(always)]
fn write_mask(labels: &[u8], group: u8, mask: &mut [u64]) {
    use fearless_simd::{prelude::*, u8x64};
    let (whole, rest) = labels.as_chunks::<64>();
    vectorised!(|simd| for (word, labels) in mask.iter_mut().zip(whole) {
        *word = u8x64::load_array_ref(simd, labels).simd_eq(group).to_bitmask();
    });
    let bits = (0..).zip(rest).map(|(bit, &label)| u64::from(label == group) << bit);
    mask[whole.len()] = bits.sum();
}

/// The kernel of a test, which is the only member of its tally and has these counts.
impl Kernel<Tally> for (GroupDistances, TailCounts) {
    fn cost(&self) -> Cost {
        let ([exact, rough], units) = (self.0.nanos(), self.0.gram.above.size);
        match self.0.rough {
            Some(_) => {
                let size = Tables::most_arrangements(units, self.0.groups - 1).clamp(128, 512);
                Cost::each(rough).about(size)
            }
            None => Cost::each(exact),
        }
    }

    fn fill(
        &self,
        tile: Range<u64>,
        scratch: &mut Scratch,
        into: &mut Tally,
        runner: &Runner,
    ) -> Result<()> {
        let ((test, counts), it) = (self, scratch.get::<GroupScratch>());
        runner.record(if test.rough.is_some() {
            Algorithm::DistanceTables
        } else {
            Algorithm::Reference
        });
        test.rough.iter().try_for_each(|rough| test.look_up(rough, &tile, it, runner))?;
        let (mut keys, mut statistics, mut placement) =
            (Vec::new(), Vec::new(), Placement::default());
        for (place, number) in tile.clone().enumerate() {
            let rough = test.rough.as_ref().map(|rough| test.looked_up(rough, place, it));
            let (key, statistic) = match rough.filter(|&(key, _)| counts.is_clear(key)) {
                Some(settled) => settled,
                None => {
                    runner.check()?;
                    test.arrangements.labels(number, &mut placement);
                    test.of(test.formula, &placement.labels, it)
                }
            };
            keys.push(key.value);
            statistics.push(statistic.value * test.unit);
        }
        into.update(0, tile.start, &keys, &statistics);
        Ok(())
    }
}
