//! F statistics of two groups or more.

use crate::numeric::decimal::{Scale, unit_of};
use crate::numeric::real::{Approx, Real};
use crate::statistic::builtin::Median;
use crate::statistic::definition::{Definition, Form, Measures, Properties, Varies};
use crate::statistic::evaluator::WeightedRows;
use crate::statistic::handle::Statistic;
use crate::statistic::order::weighted;
use crate::statistic::sums::{Scores, Sums, between, within};
use crate::statistic::totals::Totals;

pub struct FisherF;

impl Definition for FisherF {
    const NAME: &str = "f";
    const PROPERTIES: Properties =
        Properties { varies: Varies::Pooled, ..Properties::of_many(Form::Sums(Scores::Powers(2))) };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let ((n, within), k) = (within(groups), T::of(groups.len() as f64));
        between(groups, Sums::n).1 * (n - k) / (within * (k - T::of(1.0)))
    }
}

/// Weights each group by the precision of its mean.
pub struct WelchF;

impl Definition for WelchF {
    const NAME: &str = "welch_f";
    const PROPERTIES: Properties = Properties {
        in_equal_groups: Some(Statistic::defined_by::<FisherF>()),
        undefined_if: "a group is constant; 'f' pools the variances",
        ..Properties::of_many(Form::Sums(Scores::Powers(2)))
    };

    #[inline(always)]
    fn of_sums<T: Real>(groups: &[Sums<T>], _: f64) -> T {
        let (one, k) = (T::of(1.0), T::of(groups.len() as f64));
        let ((total, between), mut imbalance) = (between(groups, precision), T::of(0.0));
        for group in groups {
            let rest = one - precision(group) / total;
            imbalance = imbalance + rest * rest / (group.n() - one);
        }
        between / (k - one + (k + k - T::of(4.0)) / (k + one) * imbalance)
    }
}

#[inline(always)]
fn precision<T: Real>(group: &Sums<T>) -> T {
    group.n() / group.variance(1.0)
}

/// The F statistic of the distances from each group's median.
pub struct BrownForsythe;

impl Definition for BrownForsythe {
    const NAME: &str = "brown_forsythe";
    const PROPERTIES: Properties =
        Properties { measures: Measures::Spread, ..Properties::of_many(Form::Rows) };

    fn of_rows(rows: &mut WeightedRows, _: f64) -> Approx {
        let (outcome, groups) = (rows.outcome, rows.sorted_groups());
        let (column, mut unit) = (&outcome.x, 1.0);
        if outcome.underflows {
            // The units are those of the rows that were drawn.
            for [values, weights] in &mut *groups {
                let mut drawn = weights.iter();
                values.retain(|_| drawn.next() != Some(&0.0));
                weights.retain(|&weight| weight != 0.0);
            }
            unit = groups.iter().map(|[values, _]| unit_of(values)).fold(0.0, f64::max);
        }
        let scale = 1.0 / unit;
        let sums = groups.iter_mut().map(|[values, weights]| {
            let median = weighted(|n| Median::windows(n, 0.0), column, values, weights);
            values.iter_mut().for_each(|value| *value = (*value - median.value).abs() * scale);
            let (scores, scales) = (Scores::Powers(2), [Scale::IDENTITY; 2]);
            // In a group of two, both lie as far from the median as a wild value does.
            let drawn = values.iter().zip(&*weights).filter(|(_, weight)| **weight > 0.0);
            let least = drawn.fold(f64::MAX, |least, (&value, _)| least.min(value));
            let totals = Totals::of(scores, [least; 2], [&values[..]; 2], scales, Some(weights));
            totals.plain_sums(if column.whole { 0.0 } else { median.error * scale })
        });
        FisherF::of_sums(&sums.collect::<Vec<_>>(), 0.0)
    }
}
