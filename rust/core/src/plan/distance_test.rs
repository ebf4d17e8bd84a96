//! Tests of distances: their checks, their defaults, and their job for the driver.

use std::ops::Range;

use crate::data::design::Design;
use crate::data::distances::{Distances, Triangle};
use crate::error::ensure;
use crate::inference::tail_counts::{Tail, TailCounts, TwoSided};
use crate::inference::tally::{Observed, Tally, Tested, results};
use crate::kernel::distance_tables::{GroupDistances, GroupScratch, MOST_GROUPS, RoughGram};
use crate::kernel::gram::Gram;
use crate::kernel::mantel::{Mantel, rank};
use crate::memory::check_room;
use crate::numeric::real::{Approx, Real};
use crate::numeric::vector::{sum_of, vectorised};
use crate::plan::analysis::{Analysis, Plan, Studentizing};
use crate::plan::permutation::Permutation;
use crate::run::driver::{Job, Schedule, Split, run, run_part};
use crate::run::kernel::{Algorithm, Kernels};
use crate::run::threads::{Control, Runner};
use crate::scheme::arrangements::{Arrangements, Exchange};
use crate::statistic::centering::Centering;
use crate::statistic::definition::Centre;
use crate::statistic::distance::{DistanceStatistic, GroupFormula};
use crate::{Error, Result};

/// From this many observations, Mantel's products are taken in single precision.
const TRANSPOSED_FROM: usize = 12;
/// The most products of two observations that an exact test adds up.
const MAX_LISTED_PAIRS: f64 = 1e12;

/// What the distances of a test come from.
#[derive(Clone, Copy, Debug)]
pub enum Observations<'a> {
    /// The distances themselves.
    Apart(&'a Distances<'a>),
    /// Two sets of distances between the same observations. A test moves the first.
    Related([&'a Distances<'a>; 2]),
    /// Points, row after row, with so many coordinates each. Their distances are Euclidean.
    Points(&'a [f64], usize),
}

/// The input of a test of distances.
#[derive(Clone, Copy, Debug)]
pub struct DistanceData<'a> {
    /// The observations.
    pub observations: Observations<'a>,
    /// Which of them is each row of the design; by default, all in their order.
    pub rows: Option<&'a [u32]>,
    /// How the rows are grouped. Related distances are one sample.
    pub design: Design<'a>,
}

/// The result of a test of distances.
#[derive(Clone, Debug)]
pub struct DistanceAnalysis {
    /// The statistic that was named or chosen.
    pub statistic: DistanceStatistic,
    /// The choices and the p-values.
    pub analysis: Analysis<Tested>,
    /// For PERMANOVA, the share of each outcome's sum of squares that lies between the groups.
    pub r_squared: Vec<f64>,
}

impl Permutation {
    /// Tests a statistic of distances. By default that is Mantel's for related distances, and
    /// otherwise PERMANOVA, studentized so that it holds its level where dispersions differ.
    pub fn analyse_distances(
        &self,
        data: &DistanceData,
        named: Option<DistanceStatistic>,
        control: &Control,
    ) -> Result<DistanceAnalysis> {
        control.start(|runner| {
            let job = DistanceJob::new(self, data, named)?;
            let (tallies, r_squared): (Vec<_>, Vec<_>) = run(&job, runner)?.into_iter().unzip();
            let plan = Plan {
                exchange: job.test.exchange,
                centering: Some(job.test.centering),
                studentizing: (job.test.studentize == Some(true)).then_some(Studentizing::Formula),
                ..Plan::default()
            };
            Ok(DistanceAnalysis {
                statistic: job.statistic,
                analysis: Analysis::new(plan, results(tallies, 1, 1)?, runner),
                r_squared: r_squared.into_iter().flatten().collect(),
            })
        })
    }

    /// As [`Self::run_part`], for [`Self::analyse_distances`].
    pub fn run_distances_part(
        &self,
        data: &DistanceData,
        named: Option<DistanceStatistic>,
        part: &[u8],
        control: &Control,
    ) -> Result<Vec<u8>> {
        control.start_part(part, |part, runner| {
            run_part(&DistanceJob::new(self, data, named)?, part, runner)
        })
    }
}

impl DistanceData<'_> {
    fn check(&self) -> Result<()> {
        self.design.check()?;
        let size = match self.observations {
            Observations::Apart(distances) => distances.size(),
            Observations::Related([first, second]) => {
                let sizes = [first.size(), second.size()];
                ensure!(
                    sizes[0] == sizes[1],
                    "the two sets of distances are of {} and {} observations",
                    sizes[0],
                    sizes[1]
                );
                sizes[0]
            }
            Observations::Points(values, columns) => {
                ensure!(
                    columns > 0 && values.len() % columns == 0,
                    "the points have no whole rows of coordinates"
                );
                ensure!(values.iter().all(|it| it.is_finite()), "the points must all be finite");
                values.len() / columns
            }
        };
        let (rows, mut is_taken) = (self.rows.map_or(size, <[u32]>::len), vec![false; size]);
        ensure!(
            rows == self.design.rows(),
            "the design has {} rows for {rows} observations",
            self.design.rows()
        );
        let mut take = |row: &u32| {
            is_taken.get_mut(*row as usize).is_some_and(|it| !std::mem::replace(it, true))
        };
        ensure!(
            self.rows.into_iter().flatten().all(&mut take),
            "rows must name each observation at most once"
        );
        Ok(())
    }

    /// Set number `set` of the distances between these `rows` of the design, over a power of two that
    /// brings them near 1; that unit; and their relative precision.
    fn distances(
        &self,
        set: usize,
        rows: impl Iterator<Item = usize>,
        runner: &Runner,
    ) -> Result<(Triangle<'static>, f64, f64)> {
        let rows: Vec<usize> =
            rows.map(|row| self.rows.map_or(row, |all| all[row] as usize)).collect();
        let (mut triangle, epsilon) = match self.observations {
            Observations::Apart(it) => (it.triangle.of(&rows)?, it.epsilon),
            Observations::Related(both) => (both[set].triangle.of(&rows)?, both[set].epsilon),
            Observations::Points(values, columns) => {
                let (point, unit) =
                    (|row: usize| &values[row * columns..][..columns], unit_of(values));
                let square = |a: f64, b: f64| ((a - b) * (1.0 / unit)).powi(2);
                let triangle = Triangle::of_rows(rows.len(), |at, out| {
                    vectorised!(|| for &other in &rows[at + 1..] {
                        out.push(unit * sum_of(point(rows[at]), point(other), square).sqrt());
                    });
                    runner.check()
                })?;
                // A difference keeps the rounding of its terms, which may be far larger than it.
                let epsilon = f64::EPSILON * (4.0 + unit / unit_of(&triangle.values)).min(1e6);
                (triangle, epsilon)
            }
        };
        let unit = rescale(&mut triangle);
        Ok((triangle, unit, epsilon))
    }
}

/// The power of two just below the largest of `values`.
fn unit_of(values: &[f64]) -> f64 {
    let most = vectorised!(|| values.iter().fold(0, |most, value| value.abs().to_bits().max(most)));
    f64::from_bits(most >> 52 << 52).max(f64::MIN_POSITIVE)
}

/// Brings the entries near 1, and returns what they were divided by.
pub fn rescale(triangle: &mut Triangle) -> f64 {
    let unit = unit_of(&triangle.values);
    triangle.values.to_mut().iter_mut().for_each(|value| *value *= 1.0 / unit);
    unit
}

/// Turns distances into squared distances in the space in which `statistic` compares centroids.
pub fn embed(distances: &mut Triangle, statistic: DistanceStatistic) -> Result<()> {
    let values = distances.values.to_mut();
    if values.iter().all(|&value| value <= 0.0) {
        return Err(Error::Undefined(
            "the distances are all 0, so there is nothing to test".into(),
        ));
    }
    match statistic {
        DistanceStatistic::Energy => {}
        DistanceStatistic::Mmd => {
            check_room(1, values.len())?;
            let mut apart: Vec<f64> = values.iter().copied().filter(|&it| it > 0.0).collect();
            let (count, is_even) = (apart.len(), apart.len() % 2 == 0);
            let (below, &mut upper, _) = apart.select_nth_unstable_by(count / 2, f64::total_cmp);
            let lower = if is_even { below.iter().fold(0.0, |a: f64, &b| a.max(b)) } else { upper };
            let width = 0.5 * (lower + upper);
            values.iter_mut().for_each(|it| *it = -2.0 * libm::expm1(-0.5 * (*it / width).powi(2)));
        }
        _ => values.iter_mut().for_each(|value| *value *= *value),
    }
    Ok(())
}

struct DistanceJob<'a> {
    /// With its exchange, centring and studentizing settled.
    test: Permutation,
    data: &'a DistanceData<'a>,
    statistic: DistanceStatistic,
    tail: Tail,
}

enum Block {
    /// The test, and its R-squared.
    Groups(Box<GroupDistances>, f64),
    Mantel(Box<Mantel>),
}

impl<'a> DistanceJob<'a> {
    fn new(
        test: &Permutation,
        data: &'a DistanceData,
        named: Option<DistanceStatistic>,
    ) -> Result<Self> {
        test.check()?;
        data.check()?;
        let (design, relates) =
            (data.design, matches!(data.observations, Observations::Related(_)));
        let statistic = named.unwrap_or(if relates {
            DistanceStatistic::Mantel
        } else {
            DistanceStatistic::Permanova
        });
        let (name, groups): (&str, _) = (statistic.into(), design.sizes.len());
        let (exchange, takes) = match statistic {
            it if it.relates() => (Exchange::Pairings, "two sets of distances, and no groups"),
            DistanceStatistic::Mmd => (Exchange::Independent, "two groups"),
            _ => (Exchange::Independent, "two groups or more"),
        };
        let fits = match statistic {
            DistanceStatistic::Mmd => groups == 2,
            _ => relates == (groups == 1),
        };
        ensure!(fits && relates == statistic.relates(), "{name} takes {takes}");
        ensure!(
            !design.paired && test.exchange.is_none_or(|it| it == exchange),
            "`paired: true` and this `exchange` do not apply to {name}; to keep observations within \
             their pairs, pass the pairs as strata"
        );
        ensure!(
            test.null_value == 0.0 && matches!(test.centering, Centering::Auto | Centering::None),
            "null_value and `centering` do not apply to distances"
        );
        ensure!(
            test.adjust.is_none(),
            "adjust applies to many outcomes, but a test of distances has one"
        );
        ensure!(
            !relates || test.studentize != Some(true),
            "`studentize` needs a standard error, and {name} has none"
        );
        let is_studentized =
            !relates && test.studentize.unwrap_or(named.is_none() || design.clusters.is_some());
        // The gaps between strata would count as dispersion, and hide those between groups.
        let centres = is_studentized
            && design.strata.is_some()
            && !test.pooled
            && test.centering == Centering::Auto;
        // Strata and clusters keep some distances together, which moves a correlation's centre.
        let centre = match relates {
            true if design.is_plain() => Centre::Zero,
            true => Centre::Unknown,
            false => Centre::Floor,
        };
        ensure!(
            centre != Centre::Unknown || test.question.two_sided != TwoSided::Absolute,
            "`TwoSided::Absolute` needs a null centre, which {name} lacks under strata or cluster"
        );
        let test = Permutation {
            exchange: Some(exchange),
            centering: if centres { Centering::Strata } else { Centering::None },
            studentize: Some(is_studentized),
            ..*test
        };
        Ok(Self { test, data, statistic, tail: test.tail_of(name, centre)? })
    }

    fn arrangements(&self, design: &Design) -> Result<Arrangements> {
        let (test, mut arrangements) = (&self.test, self.test.arrangements(design)?);
        let count = arrangements.count();
        if test.exact == Some(true) || test.lists(count) {
            let limit = MAX_LISTED_PAIRS / (design.rows() as f64).powi(2);
            ensure!(
                count <= limit || test.lists(count),
                "an exact test of these distances would list {count:.3e} arrangements, over the limit \
                 of {limit:.1e}; use `exact: Some(false)` with a large `resamples`"
            );
            arrangements.enumerate()?;
        }
        Ok(arrangements)
    }

    /// The block of a test of groups, its key, and its statistic and pivot.
    fn of_groups(
        &self,
        arrangements: Arrangements,
        runner: &Runner,
    ) -> Result<(Block, Approx, [f64; 2])> {
        let (Self { test, data, statistic, .. }, layout) = (self, &arrangements.layout);
        let (rows, groups) = (layout.rows(), data.design.sizes.len());
        let named = match statistic {
            DistanceStatistic::Energy => GroupFormula::Energy,
            DistanceStatistic::Mmd => GroupFormula::Mmd,
            _ => GroupFormula::PseudoF,
        };
        let has_scatter = match named {
            GroupFormula::Mmd => !data.design.sizes.contains(&1),
            _ => rows > groups,
        };
        if !has_scatter {
            return Err(Error::Undefined(
                "the groups are too small: one observation has no scatter".into(),
            ));
        }
        check_room(2 * groups, groups)?;
        let (mut squares, unit, epsilon) =
            data.distances(0, (0..rows).map(|at| layout.row_at(at)), runner)?;
        embed(&mut squares, *statistic)?;
        let gram = |squares, strata: &[Range<usize>]| {
            Gram::new(squares, strata, epsilon)?.of_units(layout)
        };
        let mut centred = None;
        if test.centering == Centering::Strata {
            let rows = |units: &Range<usize>| {
                layout.positions(units.start).start..layout.positions(units.end - 1).end
            };
            check_room(1, squares.values.len())?;
            let strata = Vec::from_iter(layout.strata.iter().map(|it| rows(&it.units)));
            centred = Some(gram(squares.clone(), &strata)?);
        }
        let gram = gram(squares, std::slice::from_ref(&(0..rows)))?;
        let (labels, scratch) = (
            arrangements.observed_labels().unwrap_or_default().to_vec(),
            &mut GroupScratch::default(),
        );
        let unit = if named == GroupFormula::Energy { unit } else { 1.0 };
        let mut it =
            GroupDistances { gram, arrangements, formula: named, groups, unit, rough: None };
        let (mut key, value) = it.of(named, &labels, scratch);
        let r_squared = key.value / scratch.products.total().value;
        let mut values = [value * unit; 2];
        if test.studentize == Some(true) {
            it.gram = centred.unwrap_or(it.gram);
            // Where strata explain everything, any variance will do: every arrangement ties.
            let pooled = it.gram.pooled_variance().max(1e6 * it.gram.error / (rows * rows) as f64);
            (it.formula, it.unit) = (GroupFormula::Welch(pooled), 1.0);
            (key, values[1]) = it.of(it.formula, &labels, scratch);
        }
        let ([exact, rough], is_clustered) = (it.nanos(), it.arrangements.layout.is_clustered());
        if !is_clustered
            && groups <= MOST_GROUPS
            && runner.takes(Algorithm::DistanceTables, rough < exact)
        {
            it.rough = Some(RoughGram::new(&it.gram)?);
        }
        Ok((Block::Groups(it.into(), r_squared), key, values))
    }

    /// The same for Mantel's test.
    fn of_mantel(
        &self,
        arrangements: Arrangements,
        runner: &Runner,
    ) -> Result<(Block, Approx, [f64; 2])> {
        ensure!(
            !arrangements.layout.has_uneven_units(),
            "mantel moves clusters whole, so those of a stratum must be of one size; to move \
             observations within clusters, pass their labels as strata"
        );
        let rows = arrangements.layout.rows();
        let read = |set| self.data.distances(set, 0..rows, runner);
        let ((first, _, epsilon), (second, _, other)) = (read(0)?, read(1)?);
        let (mut matrices, mut epsilon) = ([first, second], epsilon.max(other));
        if self.statistic == DistanceStatistic::MantelSpearman {
            matrices.iter_mut().try_for_each(rank)?;
            epsilon = f64::EPSILON;
        }
        let is_rough = runner.takes(Algorithm::TransposedProducts, rows >= TRANSPOSED_FROM);
        let mantel = Mantel::new(matrices, epsilon, arrangements, is_rough)?;
        let observed = mantel.of(&Vec::from_iter(0..rows as u32));
        Ok((Block::Mantel(mantel.into()), observed, [observed.value; 2]))
    }
}

impl Job for DistanceJob<'_> {
    type Block = Block;
    type Accumulator = Tally;
    /// With the R-squared of PERMANOVA.
    type Output = (Tally, Option<f64>);

    fn schedule(&self, _: &Runner) -> Schedule {
        Schedule::in_order(
            1,
            if self.test.stop.is_some() { Split::Blocks } else { Split::Resamples },
        )
    }

    fn prepare(&self, outcome: usize, runner: &Runner) -> Result<(Block, Tally)> {
        let arrangements = self.arrangements(&self.data.design)?;
        let (total, count) = (self.test.total(&arrangements), arrangements.count());
        let counting = self.test.counting(total, !arrangements.is_sampled(), None)?;
        let (block, key, [statistic, pivot]) = match self.statistic.relates() {
            true => self.of_mantel(arrangements, runner)?,
            false => self.of_groups(arrangements, runner)?,
        };
        let counts = TailCounts::new(key, Approx::of(0.0), self.tail)?;
        let observed = Observed { outcome, statistic, pivot, arrangements: count };
        Ok((block, Tally::new(counting, 0..total, vec![counts], vec![observed])))
    }

    fn kernels<'b>(
        &'b self,
        block: &'b Block,
        tally: &Tally,
        _: Option<&[usize]>,
        _: &Runner,
    ) -> Result<Kernels<'b, Tally>> {
        Ok(vec![match block {
            Block::Groups(test, _) => Box::new((&**test, tally.members[0])),
            Block::Mantel(test) => Box::new((&**test, tally.members[0])),
        }])
    }

    fn conclude(&self, block: Block, tally: Tally, _: &Runner) -> Result<Self::Output> {
        let r_squared = if let Block::Groups(_, share) = block { Some(share) } else { None };
        Ok((tally, r_squared.filter(|_| self.statistic == DistanceStatistic::Permanova)))
    }
}
