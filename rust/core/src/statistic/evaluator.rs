//! The general evaluation: any built-in on any resample, in time linear in the rows.

use super::counts::chi_square;
use super::kendall::kendall;
use super::order::weighted;
use super::ranks::{Levels, brunner_munzel, kolmogorov_smirnov};
use super::{Approx, Kind, Outcome, Scores, Statistic, Totals};
use crate::Result;
use crate::data::MAX_TABLE_CELLS;
use crate::decimal::Scale;
use crate::error::ensure;
use crate::scheme::sort_by_label;

/// A resample, told by what happens to each row, with the scratch that evaluating it needs.
#[derive(Default)]
pub struct Resample {
    pub weights: Vec<f64>,
    pub groups: Vec<u32>,
    /// The row whose x each row takes.
    pub partner: Option<Vec<u32>>,
    cells: Vec<f64>,
    /// The values, or ranks, of each row.
    columns: [Vec<f64>; 2],
    by_group: Vec<[Vec<f64>; 2]>,
}

pub struct Evaluator {
    /// One for each column, unless the statistic reads the values alone.
    levels: Vec<Levels>,
    /// The rows in order of their last column, where the statistic walks through them.
    order: Vec<u32>,
}

impl Evaluator {
    pub fn new(outcome: &Outcome) -> Result<Self> {
        let signed = outcome.properties.scores == Some(Scores::Positive);
        let columns =
            std::iter::once(&outcome.x).chain(&outcome.y).filter(|_| !outcome.is_summed());
        let levels: Vec<_> = columns.map(|column| Levels::new(column, signed)).collect();
        let kind = outcome.statistic.kind;
        ensure!(
            kind != Kind::Chi2 || levels[0].values.len() * outcome.ranges.len() <= MAX_TABLE_CELLS,
            "the table of groups by categories is over the limit of {MAX_TABLE_CELLS} cells"
        );
        let walks = matches!(kind, Kind::Kendall | Kind::BrownForsythe);
        let order = levels.last().filter(|_| walks).map_or(Vec::new(), Levels::order);
        Ok(Self { levels, order })
    }

    /// Rough nanoseconds per evaluation.
    pub fn nanos(outcome: &Outcome) -> f64 {
        outcome.rows() as f64 * if outcome.statistic.kind == Kind::Kendall { 12.0 } else { 5.0 }
    }

    /// The data as it stands.
    pub fn resample(&self, outcome: &Outcome) -> Resample {
        let groups =
            (0..).zip(&outcome.ranges).flat_map(|(group, rows)| rows.clone().map(move |_| group));
        Resample {
            weights: vec![1.0; outcome.rows()],
            groups: groups.collect(),
            ..Resample::default()
        }
    }

    pub fn evaluate(&self, outcome: &Outcome, resample: &mut Resample) -> Approx {
        let Statistic { kind, contrast, parameter } = outcome.statistic;
        if outcome.properties.scores.is_some() {
            return self.by_sums(outcome, resample);
        }
        let Resample { weights, groups, partner, cells, columns, .. } = resample;
        let x = &self.levels[0];
        match kind {
            Kind::Kendall => {
                return kendall(
                    x,
                    &self.levels[1],
                    &self.order,
                    weights,
                    partner.as_deref(),
                    [cells, &mut columns[0]],
                );
            }
            Kind::BrownForsythe => return self.brown_forsythe(outcome, resample),
            _ => {}
        }
        let levels = x.values.len();
        cells.clear();
        cells.resize(levels * outcome.ranges.len(), 0.0);
        for ((&level, &group), weight) in x.of_row.iter().zip(&*groups).zip(&*weights) {
            cells[group as usize * levels + level as usize] += weight;
        }
        let of_group = |group: usize| &cells[group * levels..][..levels];
        match kind {
            Kind::Chi2 => chi_square(cells, levels, &mut columns[0]),
            Kind::Ks => kolmogorov_smirnov(of_group(0), of_group(1)),
            Kind::BrunnerMunzel => brunner_munzel(of_group(0), of_group(1)),
            _ => {
                let windows =
                    |n| kind.windows(parameter, n).expect("the rest summarise sorted values");
                contrast.of(|group| weighted(windows, &outcome.x, &x.values, of_group(group)))
            }
        }
    }

    fn by_sums(&self, outcome: &Outcome, resample: &mut Resample) -> Approx {
        let Resample { weights, groups, partner, cells, columns, .. } = resample;
        let partner = partner.as_deref();
        for (number, (column, values)) in
            std::iter::once(&outcome.x).chain(&outcome.y).zip(&mut *columns).enumerate()
        {
            match (self.levels.get(number), partner.filter(|_| number == 0)) {
                (Some(levels), partner) => levels.rank(weights, partner, cells, values),
                (None, Some(partner)) => {
                    *values = partner.iter().map(|&row| column.at(row as usize)).collect()
                }
                (None, None) if values.is_empty() => values.extend(column.values(0..column.len())),
                (None, None) => {}
            }
        }
        let (x, y) = (&columns[0], &columns[outcome.properties.columns - 1]);
        let sums = |x: &[f64], y: &[f64], weights: &[f64]| {
            // Each group is measured from a row of its own, wherever the other groups lie.
            let own = weights
                .iter()
                .position(|&weight| weight > 0.0)
                .filter(|_| outcome.scores().is_centred());
            let origin = own.map_or([0.0; 2], |row| [x[row], y[row]]);
            Totals::of(outcome.scores(), origin, [x, y], [Scale::IDENTITY; 2], Some(weights))
                .sums(outcome, 1.0)
        };
        let all: Vec<_> = if outcome.ranges.iter().zip(0..).all(|(rows, group)| {
            groups[rows.clone()].iter().fold(true, |all, &own| all & (own == group))
        }) {
            outcome
                .ranges
                .iter()
                .map(|rows| sums(&x[rows.clone()], &y[rows.clone()], &weights[rows.clone()]))
                .collect()
        } else {
            let order = sort_by_label(None, groups);
            let of_group = |rows: &[u32]| {
                let [x, y, weights] = [x, y, &*weights]
                    .map(|values| rows.iter().map(|&row| values[row as usize]).collect::<Vec<_>>());
                sums(&x, &y, &weights)
            };
            order
                .chunk_by(|&a, &b| groups[a as usize] == groups[b as usize])
                .map(of_group)
                .collect()
        };
        outcome.statistic.formula(&all)
    }

    /// The F statistic of the distances from each group's median.
    fn brown_forsythe(&self, outcome: &Outcome, resample: &mut Resample) -> Approx {
        let Resample { weights, groups, by_group, .. } = resample;
        by_group.resize_with(outcome.ranges.len(), Default::default);
        by_group.iter_mut().flatten().for_each(Vec::clear);
        for row in self.order.iter().map(|&row| row as usize) {
            let [values, shares] = &mut by_group[groups[row] as usize];
            values.push(outcome.x.at(row));
            shares.push(weights[row]);
        }
        let sums = by_group.iter_mut().map(|[values, shares]| {
            let windows = |n| Kind::Median.windows(0.0, n).expect("a median has a window");
            let median = weighted(windows, &outcome.x, values, shares);
            values.iter_mut().for_each(|value| *value = (*value - median.value).abs());
            let totals = Totals::of(
                Scores::Powers(2),
                [0.0; 2],
                [&values[..]; 2],
                [Scale::IDENTITY; 2],
                Some(shares),
            );
            totals.plain_sums(if outcome.x.whole { 0.0 } else { median.error })
        });
        Kind::F.formula(0.0, &sums.collect::<Vec<_>>())
    }
}
