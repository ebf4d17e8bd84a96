//! A summary of sums, or the difference of two, over the standard error from its influence values.
//!
//! This studentizes what is no mean of fixed scores, such as a skewness, as Chung and
//! Romano's test does. Each arrangement has its own influence values. They are added up within
//! units, so the variance follows clusters and pairs. That takes a few passes over the rows.

use crate::numeric::decimal::Scale;
use crate::numeric::real::{Approx, LANES, Real};
use crate::numeric::vector::{dot, sum};
use crate::scheme::layout::Layout;
use crate::statistic::handle::{Contrast, Statistic};
use crate::statistic::outcome::Outcome;
use crate::statistic::sum_formula::{SumFormula, SumInput};
use crate::statistic::totals::Totals;

/// A group's variance counts as at least this share of what the pooled rows would give it.
const FLOOR: f64 = 0.1;

pub struct InfluenceT {
    summary: Statistic,
    /// The rows in ascending order, and their values.
    order: Vec<u32>,
    values: Vec<f64>,
    unit_of_row: Vec<u32>,
    /// The floor on the mean square of a group's influence values.
    floor: f64,
}

#[derive(Default)]
pub struct InfluenceScratch {
    /// The values of each group in ascending order, and their units.
    groups: [(Vec<f64>, Vec<u32>); 2],
    influence: Vec<f64>,
    by_unit: Vec<f64>,
}

impl InfluenceT {
    /// Under flips, `outcome` holds the partners of its rows as a second sample.
    pub fn new(outcome: &Outcome, layout: &Layout) -> Self {
        let summary = outcome.statistic.with_contrast(Contrast::None).expect("it can stand alone");
        let mut order: Vec<u32> = (0..outcome.rows() as u32).collect();
        order.sort_by(|&a, &b| outcome.x.at(a as usize).total_cmp(&outcome.x.at(b as usize)));
        let values: Vec<f64> = order.iter().map(|&row| outcome.x.at(row as usize)).collect();
        let mut unit_of_row = vec![0; layout.rows()];
        layout.spread(&Vec::from_iter(0..layout.units as u32), &mut unit_of_row);
        let unit_of_row = unit_of_row.repeat(outcome.rows() / layout.rows());
        let mut it = Self { summary, order, values, unit_of_row, floor: 1.0 };
        let mut influence = Vec::new();
        it.influence(outcome, &it.values, &mut influence);
        it.floor = floor_of(&influence, &it.values);
        it
    }

    /// The summary of sorted `values`. Sets `out` to their influence values, which add up to 0.
    fn influence(&self, outcome: &Outcome, values: &[f64], out: &mut Vec<f64>) -> Approx {
        let n = values.len() as f64;
        out.clear();
        out.resize(values.len(), 0.0);
        let (scores, origin) = (outcome.scores(), values[values.len() / 2]);
        let totals = Totals::of(scores, [origin; 2], [values; 2], [Scale::IDENTITY; 2], None);
        let input = |slot| SumInput { group: 0, slot, column: slot, sign: 1.0 };
        let (template, inputs) = (vec![totals.sums(outcome, 1.0)], (0..scores.len()).map(input));
        let formula = SumFormula { statistic: self.summary, template, inputs: inputs.collect() };
        for slot in 0..scores.len() {
            let mut slope = [0.0];
            formula.slopes(self.summary, slot, &[0.0; LANES], 0, &mut slope);
            for (out, value) in out.iter_mut().zip(values) {
                *out += n * slope[0] * scores.of_row(value - origin, 0.0)[slot];
            }
        }
        let mean = sum(out) / n;
        out.iter_mut().for_each(|value| *value -= mean);
        self.summary.formula(&formula.template)
    }

    /// The pivot where the rows lie in `groups`.
    pub fn evaluate(
        &self,
        outcome: &Outcome,
        groups: &[u32],
        units: usize,
        scratch: &mut InfluenceScratch,
    ) -> Approx {
        let InfluenceScratch { groups: dealt, influence, by_unit } = scratch;
        by_unit.clear();
        by_unit.resize(units, 0.0);
        for (values, units) in &mut *dealt {
            values.clear();
            units.clear();
        }
        for (&row, &value) in self.order.iter().zip(&self.values) {
            let (values, units) = &mut dealt[groups[row as usize] as usize];
            values.push(value);
            units.push(self.unit_of_row[row as usize]);
        }
        let contrast = outcome.statistic.contrast;
        let (mut sides, mut floor) = ([Approx::of(0.0); 2], 0.0);
        let compared = if contrast == Contrast::None { 1 } else { 2 };
        for ((values, units), (side, sign)) in dealt[..compared].iter().zip([(0, 1.0), (1, -1.0)]) {
            sides[side] = self.influence(outcome, values, influence);
            let n = values.len() as f64;
            floor += self.floor / n;
            for (&unit, value) in units.iter().zip(&*influence) {
                by_unit[unit as usize] += sign / n * value;
            }
        }
        // A ratio of negative summaries exceeds 1 where the first is the lesser.
        let sign = if contrast == Contrast::Ratio { sides[1].value.signum() } else { 1.0 };
        let error = dot(by_unit, by_unit).max(floor).sqrt();
        over_error(sides[0] - sides[1], sign * error, self.values.len())
    }
}

/// The floor on the mean square of a group's influence values, from those of the `sorted` pooled rows.
pub fn floor_of(influence: &[f64], sorted: &[f64]) -> f64 {
    // Where a pooled quantile lies among ties, the least step in the data sets the scale.
    let steps = sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0);
    let squares = [
        dot(influence, influence) / sorted.len() as f64,
        steps.fold(f64::INFINITY, f64::min).powi(2),
    ];
    FLOOR * squares.into_iter().find(|it| it.is_normal()).unwrap_or(1.0)
}

/// `gap` over a standard `error`, which comes from the same `rows` and so has their rounding.
pub fn over_error(gap: Approx, error: f64, rows: usize) -> Approx {
    let noise = (8.0 + (rows as f64).sqrt()) * f64::EPSILON * error.abs() + 4.0 * gap.error;
    gap / Approx { value: error, error: noise }
}
