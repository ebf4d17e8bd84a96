//! When a bootstrap takes its interval from a formula, and from which.

use std::sync::Arc;

use crate::Result;
use crate::data::design::Rows;
use crate::data::table::Table;
use crate::inference::closed_form::{
    Comparison, Events, cluster_scale, difference, mid_p, order_statistics, paired_risks,
    two_risks, uneven_clusters,
};
use crate::inference::influence::summarise;
use crate::inference::interval::{Method, Request};
use crate::inference::special::{normal_quantile, t_quantile};
use crate::inference::tail_counts::Alternative;
use crate::kernel::leave_one_out::is_linear;
use crate::plan::counted_test::is_binary;
use crate::plan::jackknife::leave_one_out;
use crate::plan::thresholds::{FEW_DEGREES, FEW_EVENTS, FEW_IN_A_TAIL};
use crate::run::threads::Runner;
use crate::scheme::layout::Layout;
use crate::scheme::resampling::Resampling;
use crate::statistic::builtin::{Mean, OddsRatio, Pearson, RelativeRisk, RiskDiff};
use crate::statistic::definition::{Centre, Measures};
use crate::statistic::handle::{Contrast, Statistic};
use crate::statistic::order::Sorted;
use crate::statistic::outcome::Outcome;

/// A method that reads no replicates, and its limits.
pub type Formula = Option<(Method, [f64; 2])>;

impl Request {
    /// Whether to take `method`: because it is named, or because it is left open and `is_needed`.
    fn takes(&self, method: Method, is_needed: bool) -> bool {
        self.method == method || (self.method == Method::Auto && is_needed)
    }
}

pub fn for_table(table: &Table, statistic: Statistic, request: Request) -> Formula {
    let events = |row: &[u64]| Events { count: row[0] as f64, trials: (row[0] + row[1]) as f64 };
    let groups: Vec<_> = table.counts.chunks(table.columns).map(events).collect();
    of_events(&groups, are_few(&groups), statistic, request)
}

pub fn for_rows(
    rows: &Rows,
    outcome: &Arc<Outcome>,
    resampling: &Resampling,
    request: Request,
    runner: &Runner,
) -> Result<Formula> {
    if request.method != Method::Auto && request.method.reads_replicates() {
        return Ok(None);
    }
    let formula = of_quantiles(rows, outcome, resampling, request);
    if formula.is_some() || !resampling.is_iid() {
        return Ok(formula);
    }
    match of_binary_rows(rows, outcome.statistic, request) {
        None => by_student(rows, outcome, &resampling.layout, request, runner),
        formula => Ok(formula),
    }
}

fn are_few(groups: &[Events]) -> bool {
    groups.iter().any(|events| events.count.min(events.misses()) < FEW_EVENTS)
}

fn comparison(statistic: Statistic) -> Option<Comparison> {
    let of_means = |contrast| statistic.is::<Mean>() && statistic.contrast == contrast;
    match () {
        _ if statistic.is::<RiskDiff>() || of_means(Contrast::Difference) => {
            Some(Comparison::Difference)
        }
        _ if statistic.is::<RelativeRisk>() || of_means(Contrast::Ratio) => Some(Comparison::Ratio),
        _ => statistic.is::<OddsRatio>().then_some(Comparison::OddsRatio),
    }
}

fn of_events(groups: &[Events], are_few: bool, statistic: Statistic, request: Request) -> Formula {
    match *groups {
        [events] if statistic.is::<Mean>() && request.takes(Method::MidP, are_few) => {
            Some((Method::MidP, mid_p(events, request.tail())))
        }
        [first, second] if request.takes(Method::Score, are_few) => Some((
            Method::Score,
            two_risks(comparison(statistic)?, [first, second], request.tail()),
        )),
        _ => None,
    }
}

fn of_binary_rows(rows: &Rows, statistic: Statistic, request: Request) -> Formula {
    let design = rows.design;
    if !(statistic.is::<Mean>() || statistic.is_binary()) || !is_binary(rows) {
        return None;
    }
    if design.paired || rows.second.is_some() {
        let (first, second) = rows
            .second
            .map_or(rows.values.split_at(design.sizes[0]), |second| (rows.values, second));
        let is_difference = match rows.second {
            Some(_) => design.sizes.len() == 1,
            None => matches!(comparison(statistic), Some(Comparison::Difference)),
        };
        let only = |a: &[f64], b: &[f64]| a.iter().zip(b).filter(|(a, b)| a > b).count() as f64;
        let (gains, losses) = (only(first, second), only(second, first));
        let applies = is_difference
            && design.clusters.is_none()
            && request.takes(Method::Score, gains.min(losses) < FEW_EVENTS);
        return applies.then(|| {
            (Method::Score, paired_risks(gains, losses, first.len() as f64, request.tail()))
        });
    }
    let count = |values: &[f64]| Events { count: values.iter().sum(), trials: values.len() as f64 };
    let mut groups: Vec<_> = design.ranges().map(|range| count(&rows.values[range])).collect();
    let are_few = are_few(&groups);
    if let Some(clusters) = design.clusters {
        for (events, range) in groups.iter_mut().zip(design.ranges()) {
            *events =
                effective(*events, &rows.values[range.clone()], &clusters[range], request.tail());
        }
    }
    of_events(&groups, are_few, statistic, request)
}

/// The counts of independent rows that would say as much as these clustered ones (Korn and Graubard).
/// With no event, nothing shows how alike a cluster's rows are, so each cluster counts once.
fn effective(events: Events, values: &[f64], clusters: &[u32], tail: f64) -> Events {
    let (share, mut excess) = (events.count / events.trials, std::collections::BTreeMap::new());
    values
        .iter()
        .zip(clusters)
        .for_each(|(value, cluster)| *excess.entry(cluster).or_insert(0.0) += value - share);
    let (count, squares) =
        (excess.len() as f64, excess.values().map(|sum: &f64| sum * sum).sum::<f64>());
    let trials = if share * (1.0 - share) == 0.0 || count < 2.0 {
        count
    } else {
        let variance = count / (count - 1.0) * squares / events.trials.powi(2);
        let shrink = (normal_quantile(tail) / t_quantile(tail, count - 1.0)).powi(2);
        (shrink * share * (1.0 - share) / variance).min(events.trials)
    };
    Events { count: share * trials, trials }
}

fn of_quantiles(
    rows: &Rows,
    outcome: &Outcome,
    resampling: &Resampling,
    request: Request,
) -> Formula {
    let (statistic, design) = (outcome.statistic, rows.design);
    // A quantile's window starts at its level times n - 1.
    let [Some((_, level, _)), None] =
        statistic.reads_quantiles().then(|| statistic.windows(2.0))?
    else {
        return None;
    };
    let in_tail = level.min(1.0 - level) * *design.sizes.iter().min()? as f64;
    let is_independent = resampling.is_iid() && design.clusters.is_none() && !design.paired;
    // Between groups, resamples serve the middle quantiles of even a few values.
    let is_needed =
        in_tail < FEW_IN_A_TAIL && (design.sizes.len() == 1 || (level - 0.5).abs() > 0.25);
    if !(is_independent || statistic.is_extreme())
        || !request.takes(Method::OrderStatistics, is_needed)
    {
        return None;
    }
    let (sorted, is_two_sided) =
        (Sorted::new(outcome)?, request.alternative == Alternative::TwoSided);
    let of_sample = |sample: usize| {
        let limits = order_statistics(&sorted.samples[sample], level, request.tail(), is_two_sided);
        (sorted.of_sample(sample).value, limits)
    };
    let mut limits = match statistic.contrast {
        Contrast::None => of_sample(0).1,
        Contrast::Difference => difference([0, 1].map(of_sample)),
        Contrast::Ratio if sorted.samples.iter().all(|sample| sample[0] > 0.0) => {
            let log = |value: f64| libm::log(value.max(0.0));
            difference(
                [0, 1].map(of_sample).map(|(estimate, limits)| (log(estimate), limits.map(log))),
            )
            .map(libm::exp)
        }
        Contrast::Ratio => return None,
    };
    outcome.restore(&mut limits);
    Some((Method::OrderStatistics, limits)).filter(|_| !limits.iter().any(|limit| limit.is_nan()))
}

/// Student's interval by the jackknife: for very few units, for clusters of which a few hold most
/// rows, and for Pearson's r, on the scale of Fisher's z.
fn by_student(
    rows: &Rows,
    outcome: &Arc<Outcome>,
    layout: &Arc<Layout>,
    request: Request,
    runner: &Runner,
) -> Result<Formula> {
    let (properties, is_correlation) = (outcome.properties, outcome.statistic.is::<Pearson>());
    let are_uneven =
        rows.design.clusters.is_some() && rows.design.strata.is_none() && layout.has_uneven_units();
    let is_lopsided = |units: std::ops::Range<usize>| {
        let df = cluster_scale(layout, units.clone()).1;
        df < 3.0 * FEW_DEGREES && 2.0 * df < (units.len() - 1) as f64
    };
    let is_small = |units: std::ops::Range<usize>| (units.len() - 1) as f64 <= FEW_DEGREES;
    let is_smooth = outcome.is_summed()
        && properties.centre != Centre::Floor
        && properties.measures == Measures::Location;
    // A ratio's limits are far from symmetric, and its denominator may come near zero.
    let is_needed = is_smooth
        && properties.centre != Centre::One
        && !outcome.statistic.has_denominator()
        && (layout.pool_units().any(is_small)
            || (are_uneven && layout.pool_units().any(is_lopsided)));
    if !request.takes(Method::T, is_needed || (is_correlation && is_linear(outcome, layout))) {
        return Ok(None);
    }
    let (mut estimate, mut values) = leave_one_out(outcome, layout, runner)?;
    if is_correlation {
        values.iter_mut().chain([&mut estimate]).for_each(|value| *value = libm::atanh(*value));
    }
    let limits = match are_uneven {
        true => uneven_clusters(layout, estimate, &values, request.tail()),
        false => summarise(layout, estimate, &values).t_interval(request),
    };
    let is_usable = (0..2).all(|side| limits[side].is_finite() || request.is_open(side))
        && (limits[0] != limits[1] || request.method == Method::T);
    Ok(is_usable.then(|| (Method::T, if is_correlation { limits.map(libm::tanh) } else { limits })))
}
