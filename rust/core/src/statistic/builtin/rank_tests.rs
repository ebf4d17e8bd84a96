//! Statistics that compare samples by their ranks alone.

use crate::numeric::real::{Approx, Real};
use crate::numeric::vector::sum;
use crate::statistic::definition::{
    Centre, Definition, Effect, Form, Measures, Properties, Varies,
};
use crate::statistic::evaluator::WeightedRows;
use crate::statistic::ranks::from_counts;
use crate::statistic::sums::{Scores, Sums, between, within};

/// Wilcoxon's: the sum of the ranks of the positive values, among the absolute values.
pub struct SignedRank;

impl Definition for SignedRank {
    const NAME: &str = "signed_rank";
    const PROPERTIES: Properties = Properties {
        varies: Varies::Linearly,
        effect: Effect::HodgesLehmann,
        ..Properties::of(Form::RankSums(Scores::Positive))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        groups[0].total()
    }
}

/// Wilcoxon's: the sum of the first sample's ranks.
pub struct RankSum;

impl Definition for RankSum {
    const NAME: &str = "rank_sum";
    const PROPERTIES: Properties = Properties {
        centre: Centre::Unknown,
        varies: Varies::Linearly,
        effect: Effect::HodgesLehmann,
        ..Properties::of_two(Form::RankSums(Scores::Powers(1)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        groups[0].total()
    }
}

/// Kruskal and Wallis's H.
pub struct Kruskal;

impl Definition for Kruskal {
    const NAME: &str = "kruskal";
    const PROPERTIES: Properties = Properties {
        varies: Varies::Pooled,
        ..Properties::of_many(Form::RankSums(Scores::Powers(2)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let ((n, within), (_, between)) = (within(groups), between(groups, Sums::n));
        (n - T::of(1.0)) * between / (between + within)
    }
}

/// Kolmogorov and Smirnov's: the widest gap between two distribution functions.
pub struct Ks;

impl Definition for Ks {
    const NAME: &str = "ks";
    const PROPERTIES: Properties = Properties {
        measures: Measures::Distribution,
        centre: Centre::Floor,
        effect: Effect::Nothing,
        ..Properties::of_two(Form::Rows)
    };

    fn of_rows(rows: &mut WeightedRows, _: f64) -> Approx {
        let (weights, levels) = rows.by_level();
        let (first, second) = weights.split_at(levels);
        let (n, m, mut gap, mut widest) = (sum(first), sum(second), 0.0, 0.0);
        for (a, b) in first.iter().zip(second) {
            gap += a * m - b * n;
            widest = if f64::abs(gap) > widest { gap.abs() } else { widest };
        }
        from_counts(widest / (n * m))
    }
}

/// Positive where the first sample is the greater.
pub struct BrunnerMunzel;

impl Definition for BrunnerMunzel {
    const NAME: &str = "brunner_munzel";
    const PROPERTIES: Properties =
        Properties { effect: Effect::HodgesLehmann, ..Properties::of_two(Form::Rows) };

    fn of_rows(rows: &mut WeightedRows, _: f64) -> Approx {
        let (weights, levels) = rows.by_level();
        let (first, second) = weights.split_at(levels);
        let (excess, spread) = placements(first, second);
        from_counts(excess / (spread + placements(second, first).1).sqrt())
    }
}

/// The sum of one sample's centred placements among the other, and n times their variance.
fn placements(sample: &[f64], other: &[f64]) -> (f64, f64) {
    let (n, mut below) = (sum(sample), -0.5 * sum(other));
    let (mut total, mut squares) = (0.0, 0.0);
    for (weight, tied) in sample.iter().zip(other) {
        let placement = below + 0.5 * tied;
        total += weight * placement;
        squares += weight * placement * placement;
        below += tied;
    }
    let scatter = n * squares - total * total;
    (total, if scatter > 4.0 * f64::EPSILON * n * squares { scatter } else { 0.0 } / (n - 1.0))
}
