//! A summary, or the difference of two, over the standard error that its influence values give.
//!
//! This studentizes what is no mean of fixed scores, such as a median or a skewness, as Chung and
//! Romano's test does. Each arrangement has its own influence values. They are added up within
//! units, so the variance follows clusters and pairs. That takes a few passes over the rows.

use crate::numeric::decimal::Scale;
use crate::numeric::real::{Approx, LANES, Real};
use crate::numeric::vector::{dot, sum};
use crate::scheme::layout::Layout;
use crate::statistic::handle::{Contrast, Statistic};
use crate::statistic::order::weighted;
use crate::statistic::outcome::Outcome;
use crate::statistic::sum_formula::{SumFormula, SumInput};
use crate::statistic::totals::Totals;

/// A group's variance counts as at least this share of what the pooled rows would give it.
const FLOOR: f64 = 0.1;
/// A quantile's density is read over so many standard errors of its rank, each way.
const REACH: f64 = 1.5;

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
    ones: Vec<f64>,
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
        let (ones, mut influence) = (vec![1.0; outcome.rows()], Vec::new());
        it.influence(outcome, &it.values, &ones, &mut influence);
        // Where the pooled quantile lies among ties, the least step in the data sets the scale.
        let steps = it.values.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0);
        let squares = [
            dot(&influence, &influence) / ones.len() as f64,
            steps.fold(f64::INFINITY, f64::min).powi(2),
        ];
        it.floor = FLOOR * squares.into_iter().find(|it| it.is_normal()).unwrap_or(1.0);
        it
    }

    /// The summary of sorted `values`. Sets `out` to their influence values, which add up to 0.
    fn influence(
        &self,
        outcome: &Outcome,
        values: &[f64],
        ones: &[f64],
        out: &mut Vec<f64>,
    ) -> Approx {
        let (n, ones) = (values.len() as f64, &ones[..values.len()]);
        out.clear();
        out.resize(values.len(), 0.0);
        let estimate = if self.summary.reads_order() {
            // The influence on the mean of a window is the value clamped to it, over its share.
            for (sign, from, to) in self.summary.windows(n).into_iter().flatten() {
                let middle = 0.5 * (from + to);
                let reach = REACH * (middle * (1.0 - middle / n)).sqrt();
                let low = from.min(middle - reach).max(0.0) as usize;
                let high =
                    (to.max(middle + reach).ceil() as usize).clamp(low + 1, values.len()) - 1;
                let factor = sign * n / (high - low).max(1) as f64;
                for (out, value) in out.iter_mut().zip(values) {
                    *out += factor * (value.clamp(values[low], values[high]) - values[low]);
                }
            }
            weighted(|n| self.summary.windows(n), &outcome.x, values, ones)
        } else {
            let (scores, origin) = (outcome.scores(), values[values.len() / 2]);
            let totals = Totals::of(scores, [origin; 2], [values; 2], [Scale::IDENTITY; 2], None);
            let input = |slot| SumInput { group: 0, slot, column: slot, sign: 1.0 };
            let (template, inputs) =
                (vec![totals.sums(outcome, 1.0)], (0..scores.len()).map(input));
            let formula =
                SumFormula { statistic: self.summary, template, inputs: inputs.collect() };
            for slot in 0..scores.len() {
                let mut slope = [0.0];
                formula.slopes(self.summary, slot, &[0.0; LANES], 0, &mut slope);
                for (out, value) in out.iter_mut().zip(values) {
                    *out += n * slope[0] * scores.of_row(value - origin, 0.0)[slot];
                }
            }
            self.summary.formula(&formula.template)
        };
        let mean = sum(out) / n;
        out.iter_mut().for_each(|value| *value -= mean);
        estimate
    }

    /// The pivot where the rows lie in `groups`.
    pub fn evaluate(
        &self,
        outcome: &Outcome,
        groups: &[u32],
        units: usize,
        scratch: &mut InfluenceScratch,
    ) -> Approx {
        let InfluenceScratch { groups: dealt, influence, ones, by_unit } = scratch;
        ones.resize(self.values.len(), 1.0);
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
            sides[side] = self.influence(outcome, values, ones, influence);
            let n = values.len() as f64;
            floor += self.floor / n;
            for (&unit, value) in units.iter().zip(&*influence) {
                by_unit[unit as usize] += sign / n * value;
            }
        }
        // A window that reaches an infinite value says nothing.
        let variance = Some(dot(by_unit, by_unit)).filter(|it| !it.is_nan());
        let (error, gap) =
            (variance.unwrap_or(f64::INFINITY).max(floor).sqrt(), sides[0] - sides[1]);
        let noise = (8.0 + (ones.len() as f64).sqrt()) * f64::EPSILON * error + 4.0 * gap.error;
        // A ratio of negative summaries exceeds 1 where the first is the lesser.
        let sign = if contrast == Contrast::Ratio { sides[1].value.signum() } else { 1.0 };
        gap / Approx { value: sign * error, error: noise }
    }
}
