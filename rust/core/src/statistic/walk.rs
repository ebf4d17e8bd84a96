//! Summaries of sorted values, and counts of categories, for eight resamples at once.

use fearless_simd::{Simd, dispatch, f64x8, prelude::*};
use rustc_hash::FxHashSet;

use super::counts::chi_square_of;
use super::order::settled;
use super::{COUNT, Kind, LANES, Lanes, Outcome, Real, Statistic, Sums, Takes, counted_sums};
use crate::decimal::ordered;
use crate::run::Pace;
use crate::scheme::Layout;
use crate::vector::level;

/// A test walks all rows once for each group, which pays only for so many.
const MOST_GROUPS: usize = 16;
const MOST_CELLS: usize = 10_000;
/// The rows that are skipped together where no lane's window reaches them.
const STRIDE: usize = 16;

/// A value and the unit that holds it.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Step(f64, u32);

pub struct Walk {
    statistic: Statistic,
    /// In ascending order: each group's rows or, where any row may join any group, all rows.
    paths: Vec<Vec<Step>>,
    /// For chi-square: on each path, how many rows lie in each category.
    runs: Vec<Vec<usize>>,
    /// The size of each group, and whether resamples change it.
    sizes: Vec<f64>,
    sizes_move: bool,
}

impl Walk {
    /// Whether a walk can evaluate this statistic. With `pooled`, rows move between groups.
    pub fn serves(outcome: &Outcome, pooled: bool) -> bool {
        let fits = !pooled || outcome.ranges.len() <= MOST_GROUPS;
        match outcome.statistic.kind {
            Kind::BrownForsythe => fits,
            Kind::Chi2 => fits && categories(outcome).len() * outcome.ranges.len() <= MOST_CELLS,
            _ => outcome.statistic.reads_order(),
        }
    }

    /// Rows beyond those of `layout` are the partners of flips, and lie in units beyond its own.
    pub fn new(outcome: &Outcome, layout: &Layout, pooled: bool) -> Self {
        let statistic = outcome.statistic;
        let groups = if statistic.takes() == Takes::One { 1 } else { outcome.ranges.len() };
        let (rows, mut unit_of) = (layout.rows(), vec![0; layout.rows()]);
        for unit in 0..layout.units {
            layout.rows_of(unit).for_each(|row| unit_of[row] = unit as u32);
        }
        let step = |row: usize| match row.checked_sub(rows) {
            None => Step(outcome.x.at(row), unit_of[row]),
            Some(partner) => Step(outcome.x.at(row), unit_of[partner] + layout.units as u32),
        };
        let path = |rows: &std::ops::Range<usize>| {
            let mut path: Vec<Step> = rows.clone().map(step).collect();
            path.sort_unstable_by_key(|step| ordered({ step.0 }.to_bits() as i64));
            path
        };
        let all = 0..outcome.rows();
        let ranges = if pooled { std::slice::from_ref(&all) } else { &outcome.ranges };
        let (paths, counts): (Vec<_>, _) =
            (ranges.iter().map(path).collect(), statistic.kind == Kind::Chi2);
        let levels = if counts { categories(outcome) } else { Vec::new() };
        let runs = |path: &Vec<Step>| {
            let ends = levels.iter().map(|&level| path.partition_point(|step| step.0 <= level));
            ends.scan(0, |start, end| Some(end - std::mem::replace(start, end))).collect()
        };
        Self {
            statistic,
            runs: paths.iter().filter(|_| counts).map(runs).collect(),
            paths,
            sizes: outcome.ranges[..groups].iter().map(|rows| rows.len() as f64).collect(),
            sizes_move: layout.has_uneven_units()
                || (!pooled && layout.is_clustered() && layout.pools() < groups),
        }
    }

    /// That of a resample, with its draws.
    pub fn pace(&self) -> Pace {
        let rows: usize = self.paths.iter().map(Vec::len).sum();
        Pace { nanos: 20.0 + rows as f64, least: LANES }
    }

    /// Each byte of `counts[unit]` is how often one resample has that unit.
    pub fn of_counts(&self, counts: &[u64]) -> Lanes {
        self.evaluate(
            #[inline(always)]
            |_, unit| Lanes::each(|lane| counts[unit].to_le_bytes()[lane].into()),
        )
    }

    /// Each byte of `labels[unit]` is the group that the unit joins in one arrangement.
    pub fn of_labels(&self, labels: &[u64]) -> Lanes {
        self.evaluate(
            #[inline(always)]
            |group, unit| {
                // Labels are below 128, so adding 127 sets the top bit of every byte but a zero.
                const BYTES: u64 = u64::MAX / 255;
                let differs = (labels[unit] ^ (group as u64 * BYTES)) + 127 * BYTES;
                let joins = (!differs >> 7) & BYTES;
                Lanes::each(|lane| joins.to_le_bytes()[lane].into())
            },
        )
    }

    pub fn of_weights(&self, weights: &[Lanes]) -> Lanes {
        self.evaluate(
            #[inline(always)]
            |_, unit| weights[unit],
        )
    }

    #[inline(always)]
    fn evaluate(&self, weight: impl Fn(usize, usize) -> Lanes) -> Lanes {
        let Statistic { kind, contrast, parameter } = self.statistic;
        if kind == Kind::Chi2 {
            return dispatch!(level(), simd => {
                let mut cells = Vec::with_capacity(self.sizes.len() * self.runs[0].len());
                for group in 0..self.sizes.len() {
                    let (view, own) = (Group { simd, group, weight: &weight }, group % self.paths.len());
                    let mut rest = &self.paths[own][..];
                    for &run in &self.runs[own] {
                        cells.push(Lanes(view.total(&rest[..run]).to_array()));
                        rest = &rest[run..];
                    }
                }
                chi_square_of(&cells, self.runs[0].len(), &mut Vec::new())
            });
        }
        let about_medians = kind == Kind::BrownForsythe;
        let kind = if about_medians { Kind::Median } else { kind };
        dispatch!(level(), simd => {
            let (mut summaries, mut distances) = ([Lanes::of(0.0); 2], Vec::new());
            for (group, &size) in self.sizes.iter().enumerate() {
                let path = &self.paths[group % self.paths.len()];
                let view = Group { simd, group, weight: &weight };
                let sizes = if self.sizes_move { view.total(path).to_array() } else { [size; LANES] };
                let windows = kind.windows(parameter, Lanes::each(|lane| settled(sizes[lane])));
                let mut summary = Lanes::of(0.0);
                for (sign, from, to) in windows.expect("a walk has windows").into_iter().flatten() {
                    summary = summary + Lanes::of(sign) * view.mean(path, from, to);
                }
                if about_medians {
                    distances.push(view.distances(path, summary, size));
                } else {
                    summaries[group] = summary;
                }
            }
            if about_medians { Kind::F.formula(0.0, &distances) } else { contrast.of(|group| summaries[group]) }
        })
    }
}

/// The distinct values, ascending.
fn categories(outcome: &Outcome) -> Vec<f64> {
    let bits =
        outcome.x.values(0..outcome.rows()).map(|value| ordered((value + 0.0).to_bits() as i64));
    let mut distinct = Vec::from_iter(FxHashSet::from_iter(bits));
    distinct.sort_unstable();
    distinct.into_iter().map(|bits| f64::from_bits(ordered(bits) as u64)).collect()
}

/// One group's view of the rows.
struct Group<'a, S, W> {
    simd: S,
    group: usize,
    weight: &'a W,
}

impl<S: Simd, W: Fn(usize, usize) -> Lanes> Group<'_, S, W> {
    #[inline(always)]
    fn splat(&self, value: f64) -> f64x8<S> {
        f64x8::splat(self.simd, value)
    }

    #[inline(always)]
    fn weight(&self, unit: u32) -> f64x8<S> {
        f64x8::load_array_ref(self.simd, &(self.weight)(self.group, unit as usize).0)
    }

    #[inline(always)]
    fn total(&self, path: &[Step]) -> f64x8<S> {
        let ([mut even, mut odd], (pairs, rest)) = ([self.splat(0.0); 2], path.as_chunks::<2>());
        for [first, second] in pairs {
            (even, odd) = (even + self.weight(first.1), odd + self.weight(second.1));
        }
        if let [last] = rest {
            even += self.weight(last.1);
        }
        even + odd
    }

    /// The mean of the values at ranks `from..to`: exact for equal values, and keeping infinities.
    #[inline(always)]
    fn mean(&self, path: &[Step], from: Lanes, to: Lanes) -> Lanes {
        let (from, to) =
            (f64x8::load_array_ref(self.simd, &from.0), f64x8::load_array_ref(self.simd, &to.0));
        let zero = self.splat(0.0);
        let [mut below, mut anchor, mut sum, mut weight] = [zero; 4];
        for steps in path.chunks(STRIDE) {
            let end = below + self.total(steps);
            if end.simd_gt(from).any_true() {
                // Held to `end`, a lane's sum does not depend on whether another lane needs this.
                let top = to.min(end);
                for &Step(value, unit) in steps {
                    let finite = self.splat(if value.is_finite() { value } else { 0.0 });
                    anchor = below.simd_le(from).select(finite, anchor);
                    let above = below + self.weight(unit);
                    let share = above.min(top) - below.max(from);
                    let counts = share.simd_gt(zero);
                    sum = counts.select(sum + share * (self.splat(value) - anchor), sum);
                    weight = counts.select(weight + share, weight);
                    below = above;
                }
            }
            below = end;
            if below.simd_ge(to).all_true() {
                break;
            }
        }
        Lanes((anchor + sum / weight).to_array())
    }

    /// The sums of the distances from `centre`, and of their squares, for a group of about `size`.
    #[inline(always)]
    fn distances(&self, path: &[Step], centre: Lanes, size: f64) -> Sums<Lanes> {
        let centre = f64x8::load_array_ref(self.simd, &centre.0);
        let [mut n, mut sum, mut squares] = [self.splat(0.0); 3];
        for &Step(value, unit) in path {
            let (weight, distance) = (self.weight(unit), (self.splat(value) - centre).abs());
            let term = weight * distance;
            (n, sum, squares) = (n + weight, sum + term, squares + term * distance);
        }
        let mut sums = counted_sums(0.0, 0.0).map(|bound| Lanes::of(bound.value));
        (sums.slots[0], sums.slots[1]) = (Lanes(sum.to_array()), Lanes(squares.to_array()));
        sums.slots[COUNT] = Lanes(n.to_array());
        Sums { slack: Lanes::of((8.0 + size.sqrt()) * f64::EPSILON), ..sums }
    }
}
