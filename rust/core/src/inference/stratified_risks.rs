//! Score intervals for two risks compared within strata, where events are too few to resample.
//!
//! Each stratum is a table: the events of the first group, and of the second.

use crate::inference::closed_form::Events;
use crate::inference::special::normal_quantile;
use crate::scheme::cells::stratum_weight;

/// The counts of a single table that has Mantel and Haenszel's difference and ratio of risks, and
/// says as much about them.
///
/// Each group's risk is a weighted mean over the strata, so it is worth Kish's effective number of
/// trials; or fewer, where the strata that weigh most on it are those whose outcomes vary most.
pub fn standardised(tables: &[[Events; 2]]) -> [Events; 2] {
    let mean = |term: &dyn Fn(&[Events; 2], f64) -> f64| {
        let weights = tables.iter().map(|table| stratum_weight(table.map(|events| events.trials)));
        let terms = tables.iter().zip(weights.clone()).map(|(table, it)| it * term(table, it));
        (terms.sum::<f64>() / weights.clone().sum::<f64>(), weights.sum::<f64>())
    };
    let shared = |[a, b]: &[Events; 2]| (a.count + b.count) / (a.trials + b.trials);
    let (risk, total) = mean(&|table, _| shared(table));
    [0, 1].map(|group| {
        let kish = total / mean(&|table, weight| weight / table[group].trials).0;
        let spread = mean(&|table, weight| {
            weight / table[group].trials * shared(table) * (1.0 - shared(table))
        });
        let trials = kish.min(total * risk * (1.0 - risk) / spread.0);
        let share = mean(&|table, _| table[group].count / table[group].trials).0;
        Events { count: share.min(1.0) * trials, trials }
    })
}

/// Sato's interval for Mantel and Haenszel's odds ratio R / S: the values at which R - value S stays
/// within bounds. Its variance, value times W, holds for a few large strata and for many small ones,
/// and is multiplied by the `design_effect`. For matched pairs it gives Wilson's interval.
pub fn common_odds_ratio(tables: &[[Events; 2]], design_effect: f64, tail: f64) -> [f64; 2] {
    let [mut r, mut s, mut w] = [0.0; 3];
    for [first, second] in tables {
        let (a, b, c, d) = (first.count, first.misses(), second.count, second.misses());
        let rows = first.trials + second.trials;
        (r, s) = (r + a * d / rows, s + b * c / rows);
        w += ((b + c + 1.0) * a * d + (a + d + 1.0) * b * c) / (rows * rows);
    }
    let slack = normal_quantile(tail).powi(2) * design_effect * w;
    let root = 2.0 * r * s + slack + (slack * (4.0 * r * s + slack)).sqrt();
    [
        if r > 0.0 { 2.0 * r * r / root } else { 0.0 },
        if s > 0.0 { root / (2.0 * s * s) } else { f64::INFINITY },
    ]
}
