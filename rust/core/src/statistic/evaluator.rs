//! The general road: any built-in on any resample, in time linear in the rows.

use super::counts::chi_square;
use super::order::weighted;
use super::ranks::{Levels, brunner_munzel, kendall, kolmogorov_smirnov};
use super::{Bound, Kind, Outcome, Scores, Statistic, Totals};
use crate::Result;
use crate::data::MAX_TABLE_CELLS;
use crate::error::ensure;

/// A resample, told by what happens to each row, with the scratch that evaluating it needs.
#[derive(Default)]
pub struct Resample {
    pub weights: Vec<f64>,
    pub groups: Vec<u32>,
    /// The row whose x each row takes.
    pub partner: Option<Vec<u32>>,
    cells: Vec<f64>,
    ranks: [Vec<f64>; 2],
    totals: Vec<Totals>,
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
        let signed = outcome.traits.scores == Some(Scores::Positive);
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
        outcome.rows() as f64 * if outcome.statistic.kind == Kind::Kendall { 30.0 } else { 5.0 }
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

    pub fn evaluate(&self, outcome: &Outcome, resample: &mut Resample) -> Bound {
        let Statistic { kind, contrast, parameter } = outcome.statistic;
        if outcome.traits.scores.is_some() {
            return self.by_sums(outcome, resample);
        }
        let Resample { weights, groups, partner, cells, ranks, .. } = resample;
        let x = &self.levels[0];
        match kind {
            Kind::Kendall => {
                return kendall(
                    x,
                    &self.levels[1],
                    &self.order,
                    weights,
                    partner.as_deref(),
                    cells,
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
            Kind::Chi2 => chi_square(cells, levels, &mut ranks[0]),
            Kind::Ks => kolmogorov_smirnov(of_group(0), of_group(1)),
            Kind::BrunnerMunzel => brunner_munzel(of_group(0), of_group(1)),
            _ => {
                let windows =
                    |n| kind.windows(parameter, n).expect("the rest summarise sorted values");
                contrast.of(|group| weighted(windows, &outcome.x, &x.values, of_group(group)))
            }
        }
    }

    fn by_sums(&self, outcome: &Outcome, resample: &mut Resample) -> Bound {
        let Resample { weights, groups, partner, cells, ranks, totals, .. } = resample;
        let partner = partner.as_deref();
        for ((levels, ranks), partner) in self.levels.iter().zip(&mut *ranks).zip([partner, None]) {
            levels.rank(weights, partner, cells, ranks);
        }
        let (scores, ranked) = (outcome.scores(), outcome.traits.ranked);
        let read = |row: usize| match ranked {
            true => [ranks[0][row], ranks[1].get(row).copied().unwrap_or(0.0)],
            false => [outcome.x.at(partner.map_or(row, |of| of[row] as usize)), outcome.y_at(row)],
        };
        // Each group is measured from its own first row, wherever the other groups lie.
        totals.clear();
        totals.resize(outcome.ranges.len(), Totals::new([0.0; 2]));
        for (row, (&group, &weight)) in groups.iter().zip(&*weights).enumerate() {
            let (totals, [x, y]) = (&mut totals[group as usize], read(row));
            if totals.n == 0.0 && scores.is_centred() {
                totals.origin = [x, y];
            }
            totals.add(scores.of_row(x - totals.origin[0], y - totals.origin[1]), weight);
        }
        let sums: Vec<_> = totals.iter().map(|totals| totals.sums(outcome, 1.0)).collect();
        outcome.statistic.formula(&sums)
    }

    /// The F statistic of the distances from each group's median.
    fn brown_forsythe(&self, outcome: &Outcome, resample: &mut Resample) -> Bound {
        let Resample { weights, groups, by_group, .. } = resample;
        by_group.resize_with(outcome.ranges.len(), Default::default);
        by_group.iter_mut().flatten().for_each(Vec::clear);
        for row in self.order.iter().map(|&row| row as usize) {
            let [values, shares] = &mut by_group[groups[row] as usize];
            values.push(outcome.x.at(row));
            shares.push(weights[row]);
        }
        let sums = by_group.iter().map(|[values, shares]| {
            let windows = |n| Kind::Median.windows(0.0, n).expect("a median has a window");
            let median = weighted(windows, &outcome.x, values, shares);
            let mut totals = Totals::new([0.0; 2]);
            for (value, &share) in values.iter().zip(shares) {
                totals.add(Scores::Powers(2).of_row((value - median.value).abs(), 0.0), share);
            }
            totals.plain_sums(if outcome.x.whole { 0.0 } else { median.error })
        });
        Kind::F.formula(0.0, &sums.collect::<Vec<_>>())
    }
}
