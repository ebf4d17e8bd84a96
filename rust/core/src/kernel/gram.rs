//! Gower's centred matrix: the products of observations, as points that have the given distances.
//!
//! It takes three passes over the n (n - 1) / 2 distances, in place. The groups' sums of it cost as
//! many additions again for each arrangement, or one in k of those if only sums within groups are
//! read. That is the `reference` kernel for distances, and it serves clusters.

use std::ops::Range;

use crate::Result;
use crate::data::distances::Triangle;
use crate::memory::check_room;
use crate::numeric::vector::{add_multiple, dot, sum, sum_of};
use crate::scheme::layout::Layout;
use crate::statistic::distance::{GroupProducts, GroupTotals};

/// The products of units, each of which is a row or the total of a cluster's rows.
#[derive(Clone)]
pub struct Gram {
    pub above: Triangle<'static>,
    pub diagonal: Vec<f64>,
    /// For clusters, the size of each and the sum of its rows' squares. Otherwise it is empty.
    clusters: Vec<[f64; 2]>,
    /// How far any sum of its entries may lie from its value on paper.
    pub error: f64,
}

impl Gram {
    /// From `squares` of distances, stored to a relative `epsilon`. Each of `strata`, which are ranges
    /// of rows, is centred on its own centroid.
    pub fn new(
        mut squares: Triangle<'static>,
        strata: &[Range<usize>],
        epsilon: f64,
    ) -> Result<Self> {
        let (size, count, values) = (squares.size, strata.len(), &squares.values);
        // The inputs' errors are unrelated, hence the root. Those of the means are not.
        let error = 2.0 * epsilon * dot(values, values).sqrt()
            + (8.0 + size as f64) * f64::EPSILON * sum_of(values, values, |it, _| it.abs());
        check_room(count, size)?;
        let later = |row: usize, rows: &Range<usize>| rows.start.max(row + 1)..rows.end;
        let rows = || {
            strata.iter().enumerate().flat_map(|(at, rows)| rows.clone().map(move |it| (at, it)))
        };
        // For each stratum, each row's mean square to it.
        let mut means = vec![0.0; count * size];
        for (own, row) in rows() {
            let entries = squares.row(row);
            let of_own = means[own * size..][row + 1..size].iter_mut();
            of_own.zip(entries).for_each(|(mean, entry)| *mean += entry);
            for (other, rows) in strata.iter().enumerate().skip(own) {
                let columns = later(row, rows);
                means[other * size + row] +=
                    sum(&entries[columns.start - row - 1..][..columns.len()]);
            }
        }
        for (means, rows) in means.chunks_mut(size).zip(strata) {
            means.iter_mut().for_each(|mean| *mean /= rows.len() as f64);
        }
        let (mut diagonal, mut overall) = (Vec::with_capacity(size), vec![0.0; count]);
        for (own, row) in rows() {
            let to_own = &means[own * size..][..size];
            if row == strata[own].start {
                let of_stratum =
                    |rows: &Range<usize>| sum(&to_own[rows.clone()]) / rows.len() as f64;
                overall = strata.iter().map(of_stratum).collect();
            }
            diagonal.push(to_own[row] - 0.5 * overall[own]);
            let span = squares.span(row);
            let entries = &mut squares.values.to_mut()[span];
            for (other, rows) in strata.iter().enumerate().skip(own) {
                let (columns, shift) =
                    (later(row, rows), means[other * size + row] - overall[other]);
                let pairs = entries[columns.start - row - 1..].iter_mut().zip(&to_own[columns]);
                pairs.for_each(|(entry, mean)| *entry = 0.5 * (mean + shift - *entry));
            }
        }
        Ok(Self { above: squares, diagonal, clusters: Vec::new(), error })
    }

    /// That of the units of `layout`, whose rows this one holds unit after unit.
    pub fn of_units(self, layout: &Layout) -> Result<Self> {
        if !layout.is_clustered() {
            return Ok(self);
        }
        let block = |a: usize, b: usize| -> f64 {
            let (rows, columns) = (layout.positions(a), layout.positions(b));
            let part = |row: usize| columns.start.max(row + 1) - row - 1..columns.end - row - 1;
            rows.map(|row| sum(&self.above.row(row)[part(row)])).sum()
        };
        let above = Triangle::of_rows(layout.units, |unit, values| {
            values.extend((unit + 1..layout.units).map(|other| block(unit, other)));
            Ok(())
        })?;
        let of_unit = |rows: Range<usize>| [rows.len() as f64, sum(&self.diagonal[rows])];
        let clusters: Vec<_> = (0..layout.units).map(|it| of_unit(layout.positions(it))).collect();
        let diagonal = (0..layout.units).map(|it| clusters[it][1] + 2.0 * block(it, it)).collect();
        Ok(Self { above, diagonal, clusters, error: self.error })
    }

    /// Takes from the points their fit by `vector`, which has a value for each and length 1.
    pub fn remove(&mut self, vector: &[f64]) {
        // With u = G v, the new matrix is G - v w' - w v', where w = u - (v' u / 2) v.
        let mut w: Vec<f64> = self.diagonal.iter().zip(vector).map(|(own, it)| own * it).collect();
        for row in 0..vector.len() {
            w[row] += dot(self.above.row(row), &vector[row + 1..]);
            add_multiple(&mut w[row + 1..], self.above.row(row), vector[row]);
        }
        let form = dot(&w, vector);
        add_multiple(&mut w, vector, -0.5 * form);
        for row in 0..vector.len() {
            let span = self.above.span(row);
            let entries = &mut self.above.values.to_mut()[span];
            add_multiple(entries, &w[row + 1..], -vector[row]);
            add_multiple(entries, &vector[row + 1..], -w[row]);
            self.diagonal[row] -= 2.0 * vector[row] * w[row];
        }
    }

    /// The variance of a unit of size 1, if all had one centroid.
    pub fn pooled_variance(&self) -> f64 {
        let sizes: f64 = self.clusters.iter().map(|[size, _]| size * size).sum();
        let squares: f64 = self.diagonal.iter().map(|square| square.abs()).sum();
        squares / sizes.max(self.diagonal.len() as f64)
    }

    /// Sets `out`, which has its groups, from the units' `labels`. Without `with_pairs` it leaves out
    /// the products of different groups.
    pub fn sum(
        &self,
        labels: &[u32],
        with_pairs: bool,
        members: &mut Vec<Vec<u32>>,
        out: &mut GroupProducts,
    ) {
        let k = out.groups.len();
        out.groups.fill(GroupTotals::default());
        out.halves.clear();
        out.halves.resize(if with_pairs { k * k } else { 0 }, 0.0);
        out.error = self.error;
        members.resize_with(k, Vec::new);
        members.iter_mut().for_each(Vec::clear);
        // From the last unit up, so that `members` holds just those to the right of the diagonal.
        for (unit, &label) in labels.iter().enumerate().rev() {
            let (entries, g, own) = (self.above.row(unit), label as usize, self.diagonal[unit]);
            let entry = |other: u32| entries[other as usize - unit - 1];
            let within = gathered(&members[g], entry);
            for (h, members) in members.iter().enumerate().filter(|&(h, _)| with_pairs && h != g) {
                out.halves[g * k + h] += gathered(members, entry);
            }
            let ([size, of_rows], weighted) = match self.clusters.get(unit) {
                Some(&cluster) => {
                    (cluster, gathered(&members[g], |it| self.clusters[it as usize][0] * entry(it)))
                }
                None => ([1.0, own], within),
            };
            let group = &mut out.groups[g];
            group.rows += size;
            group.square += own + 2.0 * within;
            group.of_units += own;
            group.of_rows += of_rows;
            group.squared_sizes += size * size;
            group.by_size += size * (own + within) + weighted;
            members[g].push(unit as u32);
        }
    }
}

/// The sum of `term` over `units`, in four running sums that do not wait for each other.
#[inline(always)]
pub fn gathered(units: &[u32], term: impl Fn(u32) -> f64) -> f64 {
    let ((fours, rest), mut sums) = (units.as_chunks::<4>(), [0.0; 4]);
    fours.iter().for_each(|units| (0..4).for_each(|at| sums[at] += term(units[at])));
    rest.iter().fold((sums[0] + sums[1]) + (sums[2] + sums[3]), |sum, &unit| sum + term(unit))
}
