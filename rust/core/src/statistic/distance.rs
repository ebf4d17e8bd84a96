//! The statistics of distances.
//!
//! Those that compare groups all read one table. Distances place the observations as points in some
//! space, where the product of two points is minus half their squared distance, once centred. So the
//! products of the groups' totals give the gaps between their centroids and the scatter about those.
//! PERMANOVA takes the distances as they are. The energy statistic takes their roots, and MMD the
//! distances between the features of a Gaussian kernel.

use crate::numeric::real::{Approx, Real};

/// The least variance that a group counts as having, as a share of the pooled one.
pub const LEAST_VARIANCE: f64 = 1e-3;

/// A statistic of the distances between observations.
#[derive(
    Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum DistanceStatistic {
    /// The pseudo-F of groups.
    Permanova,
    /// The sum, over each two groups of n and m, of n m / (n + m) times their energy distance.
    Energy,
    /// The unbiased squared maximum mean discrepancy of two groups, under a Gaussian kernel whose
    /// standard deviation is the median of the distances that are not 0.
    Mmd,
    /// Pearson's correlation of two sets of distances.
    Mantel,
    /// Spearman's.
    MantelSpearman,
}

impl DistanceStatistic {
    /// Whether it relates two sets of distances, in place of comparing groups.
    pub fn relates(self) -> bool {
        matches!(self, Self::Mantel | Self::MantelSpearman)
    }
}

/// What one group's units add up to. A unit is a row, or the total of a cluster's rows.
#[derive(Clone, Copy, Default)]
pub struct GroupTotals {
    pub rows: f64,
    /// The product of the group's total with itself.
    pub square: f64,
    /// The sums of the squares of its units, and of its rows.
    pub of_units: f64,
    pub of_rows: f64,
    /// The sum of the units' squared sizes, and the group's total times that of size times unit.
    pub squared_sizes: f64,
    pub by_size: f64,
}

/// The products of the groups' totals under one arrangement.
#[derive(Default)]
pub struct GroupProducts {
    pub groups: Vec<GroupTotals>,
    /// For groups g and h, entries g k + h and h k + g add up to their product. It may be left empty
    /// for a formula that does not [read it](GroupFormula::reads_pairs).
    pub halves: Vec<f64>,
    /// How far any sum of products may lie from its value on paper.
    pub error: f64,
}

impl GroupProducts {
    fn approx(&self, value: f64) -> Approx {
        Approx { value, error: self.error }
    }

    /// The product of two centroids.
    fn product(&self, g: usize, h: usize) -> Approx {
        let (groups, k) = (&self.groups, self.groups.len());
        let total =
            if g == h { groups[g].square } else { self.halves[g * k + h] + self.halves[h * k + g] };
        self.approx(total) * Approx::of(1.0 / (groups[g].rows * groups[h].rows))
    }

    /// The squared distance between two centroids.
    fn gap(&self, g: usize, h: usize) -> Approx {
        self.product(g, g) + self.product(h, h) - Approx::of(2.0) * self.product(g, h)
    }

    fn sum(&self, term: impl Fn(usize, &GroupTotals) -> Approx) -> Approx {
        let terms = self.groups.iter().enumerate().map(|(g, group)| term(g, group));
        terms.fold(Approx::of(0.0), |sum, term| sum + term)
    }

    fn over_pairs(&self, term: impl Fn(usize, usize) -> Approx) -> Approx {
        self.sum(|g, _| (0..g).fold(Approx::of(0.0), |sum, h| sum + term(g, h)))
    }

    /// The sum of squares between the groups.
    pub fn between(&self) -> Approx {
        self.sum(|g, group| self.product(g, g) * Approx::of(group.rows))
    }

    pub fn total(&self) -> Approx {
        self.approx(self.groups.iter().map(|group| group.of_rows).sum())
    }

    /// One over the variance of a centroid, from the scatter of the group's units about it.
    fn precision(&self, g: usize, pooled: f64) -> Approx {
        let GroupTotals { rows, of_units, squared_sizes, by_size, .. } = self.groups[g];
        let leverage = squared_sizes / (rows * rows);
        let scatter = self.approx(of_units) - self.approx(by_size) * Approx::of(2.0 / rows)
            + self.product(g, g) * Approx::of(squared_sizes);
        let (variance, floor) = (
            scatter * Approx::of(1.0 / (rows * rows - squared_sizes)),
            LEAST_VARIANCE * pooled * leverage,
        );
        Approx::of(1.0)
            / match variance.value {
                // One unit has no scatter to go by.
                _ if leverage >= 1.0 => Approx::of(pooled * leverage),
                value if value < floor => Approx::of(floor),
                _ => variance,
            }
    }
}

/// What a test of groups compares.
#[derive(Clone, Copy, PartialEq)]
pub enum GroupFormula {
    PseudoF,
    Energy,
    Mmd,
    /// Welch's F for centroids, each weighted by the precision that its own group shows. Its law
    /// hardly depends on the groups' dispersions. It holds the pooled variance of a unit of size 1.
    Welch(f64),
}

impl GroupFormula {
    pub fn reads_pairs(self) -> bool {
        self != Self::PseudoF
    }

    /// A key that rises with the statistic, and the statistic.
    pub fn of(self, it: &GroupProducts, weights: &mut Vec<Approx>) -> (Approx, Approx) {
        let (k, rows) = (it.groups.len() as f64, |g: usize| it.groups[g].rows);
        let key = match self {
            Self::PseudoF => {
                let (between, n) = (it.between(), it.groups.iter().map(|it| it.rows).sum::<f64>());
                let within = it.total() - between;
                let within = within.if_above(within, Approx::of(within.tolerance()));
                return (between, between * Approx::of((n - k) / (k - 1.0)) / within);
            }
            Self::Energy => it.over_pairs(|g, h| {
                it.gap(g, h) * Approx::of(2.0 * rows(g) * rows(h) / (rows(g) + rows(h)))
            }),
            Self::Mmd => {
                let bias = it.sum(|g, group| {
                    let variance =
                        it.approx(group.of_rows) / Approx::of(rows(g)) - it.product(g, g);
                    variance / Approx::of(rows(g) - 1.0)
                });
                it.gap(0, 1) - bias
            }
            Self::Welch(pooled) => {
                weights.clear();
                weights.extend((0..it.groups.len()).map(|g| it.precision(g, pooled)));
                it.over_pairs(|g, h| weights[g] * weights[h] * it.gap(g, h))
                    / (it.sum(|g, _| weights[g]) * Approx::of(k - 1.0))
            }
        };
        (key, key)
    }
}
