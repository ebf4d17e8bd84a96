//! Resamples as rows, for statistics that are computed outside this crate.

mod rows;

use std::ops::Range;
use std::time::Instant;

use crate::bootstrap::resampling::{Resampling, Sampler};
use crate::bootstrap::{Scheme, jackknife};
use crate::custom::{Custom, Samples};
use crate::data::Design;
use crate::error::ensure;
use crate::inference::{Advice, Jackknifed, Method};
use crate::labels::number_labels;
use crate::run::{Cost, Runner};
use crate::scheme::{Arrangements, Exchange, Layout, Numbered, Pool};
use crate::{Control, Result};
use rows::Scratch;

enum Source {
    Bootstrap(Resampling),
    Permutation(Arrangements),
    Jackknife(Layout),
}

/// Makes resample i of a design. Rows are numbered over all samples, end to end; under sign flips
/// of one sample of n, row n + r stands for row r negated.
pub struct Resampler {
    sizes: Vec<usize>,
    keeps_sizes: bool,
    /// Whether the units of a bootstrap are the pairs, in their own order.
    is_plainly_paired: bool,
    source: Source,
    native: bool,
}

/// Resamples of equal shape, one after another.
pub struct Batch<T> {
    /// For each resample, its samples end to end.
    pub items: Vec<T>,
    /// The size of each sample.
    pub sizes: Vec<usize>,
    /// The number of resamples.
    pub count: usize,
}

impl Resampler {
    fn new(design: &Design, source: Source) -> Self {
        let keeps_sizes = match &source {
            Source::Bootstrap(_) => design.clusters.is_none(),
            Source::Permutation(arrangements) => {
                design.clusters.is_none() || arrangements.observed_labels().is_none()
            }
            Source::Jackknife(_) => false,
        };
        let is_plainly_paired =
            design.paired && design.strata.is_none() && design.clusters.is_none();
        Self { sizes: design.sizes.to_vec(), keeps_sizes, is_plainly_paired, source, native: false }
    }

    /// Bootstrap resamples. A block scheme must have its length: see [`Scheme::fitted`].
    pub fn bootstrap(design: &Design, scheme: Scheme, seed: u64) -> Result<Self> {
        Ok(Self::new(design, Source::Bootstrap(Resampling::new(design, scheme, seed)?)))
    }

    /// Random arrangements. Re-pairing holds the last of several samples still. With clusters of
    /// different sizes it needs `moved`, labels that are equal where the moving values are.
    pub fn permutation(
        design: &Design,
        exchange: Exchange,
        seed: u64,
        moved: Option<&[u32]>,
    ) -> Result<Self> {
        design.check()?;
        let (rows, movers) = (design.sizes[0], design.sizes.len().max(2) - 1);
        let arrangements = if exchange == Exchange::Pairings && movers > 1 {
            ensure!(design.paired, "permutation_type='pairings' needs samples of one length");
            // Each moving sample is a stratum, or a set of strata, of one long column.
            let apart = |labels: Option<&[u32]>| {
                number_labels(
                    (0..movers * rows).map(|row| (row / rows, labels.map(|all| all[row % rows]))),
                )
            };
            let (strata, clusters) =
                (apart(design.strata), design.clusters.map(|labels| apart(Some(labels))));
            let long = Design {
                sizes: &[movers * rows],
                paired: false,
                strata: Some(&strata),
                clusters: clusters.as_deref(),
            };
            Arrangements::new(&long, exchange, seed)?
        } else {
            Arrangements::new(design, exchange, seed)?
        };
        if arrangements.re_pairs() {
            arrangements.check_partners(|a, b| {
                moved.is_some_and(|labels| labels.get(a) == labels.get(b))
            })?;
        }
        Ok(Self::new(design, Source::Permutation(arrangements)))
    }

    /// The data without each unit of the bootstrap `scheme` in turn.
    pub fn jackknife(design: &Design, scheme: Scheme) -> Result<Self> {
        let resampling = Resampling::new(design, scheme, 0)?;
        resampling.check_size()?;
        let layout = resampling.jackknife_layout(design)?.unwrap_or(resampling.layout);
        jackknife::check_work(layout.units, design.rows())?;
        Ok(Self::new(design, Source::Jackknife(layout)))
    }

    /// Gives the resamples that built-in statistics see, whose rows come in no random order.
    pub fn as_built_ins_see_them(&mut self) {
        self.native = true;
    }

    /// Lists the arrangements of a test in place of drawing them. Number 0 is the observed one.
    pub fn enumerate(&mut self) -> Result<()> {
        let Source::Permutation(arrangements) = &mut self.source else { return Ok(()) };
        arrangements.enumerate()
    }

    /// The number of distinct arrangements or of jackknife samples; infinite for a bootstrap.
    pub fn count(&self) -> f64 {
        match &self.source {
            Source::Bootstrap(_) => f64::INFINITY,
            Source::Permutation(arrangements) => arrangements.count(),
            Source::Jackknife(layout) => layout.units as f64,
        }
    }

    /// Whether every resample has the samples' own sizes.
    pub fn keeps_sizes(&self) -> bool {
        self.keeps_sizes
    }

    /// How many rows the numbers in a resample refer to.
    pub fn pool(&self) -> usize {
        let negates = matches!(&self.source, Source::Permutation(all) if all.flips() && self.sizes.len() == 1);
        self.sizes.iter().sum::<usize>() * if negates { 2 } else { 1 }
    }

    fn resampling(&self) -> Result<&Resampling> {
        let Source::Bootstrap(resampling) = &self.source else {
            return Err(crate::Error::Invalid("this needs a bootstrap".into()));
        };
        Ok(resampling)
    }

    /// What the design says about intervals. Fails if resampling cannot vary some sample, or if
    /// `method` would need too long a jackknife.
    pub fn advice(&self, method: Method) -> Result<Advice> {
        let resampling = self.resampling()?;
        resampling.check_jackknife(method)?;
        resampling.check_size().map(|()| resampling.advice(false))
    }

    /// The weight of each row in bootstrap resample `number`. They add up to about the row count.
    pub fn weights(&self, number: u64) -> Result<Vec<f64>> {
        let resampling = self.resampling()?;
        let (mut by_unit, mut by_row) =
            (vec![0.0; resampling.layout.units], vec![0.0; self.pool()]);
        resampling.weights(number, &mut by_unit);
        resampling.layout.spread(&by_unit, &mut by_row);
        Ok(by_row)
    }

    /// What the statistic's `values` on the jackknife samples say.
    pub fn summarise(&self, estimate: f64, values: &[f64]) -> Result<Jackknifed> {
        match &self.source {
            Source::Jackknife(layout) if layout.units == values.len() => {
                Ok(jackknife::summarise(layout, estimate, values))
            }
            _ => {
                Err(crate::Error::Invalid("this needs one value for each jackknife sample".into()))
            }
        }
    }

    fn check_rows(&self, first: u64, count: usize) -> Result<()> {
        let listed = !matches!(&self.source, Source::Permutation(all) if all.is_sampled());
        let end =
            first.checked_add(count as u64).filter(|&end| !listed || end as f64 <= self.count());
        ensure!(end.is_some(), "there is no resample with so high a number");
        ensure!(
            !matches!(
                &self.source,
                Source::Bootstrap(Resampling { sampler: Sampler::Dirichlet, .. })
            ),
            "the Bayesian bootstrap draws weights, not rows"
        );
        Ok(())
    }

    /// As [`Self::batch`], into room for whole resamples. They must keep the samples' sizes.
    pub fn fill<T: Copy>(
        &self,
        first: u64,
        within: Option<u64>,
        out: &mut [T],
        pick: impl Fn(usize) -> T,
    ) -> Result<()> {
        self.fill_from(first, within, Numbered(0, &pick), out)
    }

    /// As [`Self::fill`], from the values of [`Self::pool`] rows.
    pub fn gather<T: Copy>(
        &self,
        first: u64,
        within: Option<u64>,
        out: &mut [T],
        pool: &[T],
    ) -> Result<()> {
        self.check_pool(pool)?;
        self.fill_from(first, within, pool, out)
    }

    fn check_pool<T>(&self, pool: &[T]) -> Result<()> {
        ensure!(pool.len() == self.pool(), "the pool does not fit the design");
        Ok(())
    }

    fn fill_from<P: Pool>(
        &self,
        first: u64,
        within: Option<u64>,
        pool: P,
        out: &mut [P::Item],
    ) -> Result<()> {
        let rows = self.sizes.iter().sum();
        ensure!(
            self.keeps_sizes && out.len().is_multiple_of(rows),
            "the resamples do not fit the output"
        );
        self.check_rows(first, out.len() / rows)?;
        self.write(first, within, pool, out);
        Ok(())
    }

    /// Up to `count` resamples from `first` on, ending early where their shape changes; each row
    /// is given as `pick(row)`. With `within`, they are resamples of that bootstrap resample.
    pub fn batch<T: Copy + Default>(
        &self,
        first: u64,
        count: usize,
        within: Option<u64>,
        pick: impl Fn(usize) -> T,
    ) -> Result<Batch<T>> {
        self.batch_from(first, count, within, Numbered(0, &pick))
    }

    fn batch_from<P: Pool<Item: Default>>(
        &self,
        first: u64,
        count: usize,
        within: Option<u64>,
        pool: P,
    ) -> Result<Batch<P::Item>> {
        self.check_rows(first, count)?;
        let (rows, mut scratch) = (self.sizes.iter().sum::<usize>(), Scratch::default());
        let mut batch = Batch { items: Vec::new(), sizes: self.sizes.clone(), count: 0 };
        if self.keeps_sizes {
            batch.items = vec![Default::default(); count * rows];
            batch.count = count;
            self.write(first, within, pool, &mut batch.items);
            return Ok(batch);
        }
        for number in (first..).take(count) {
            let samples = self.lists(number, within, &mut scratch);
            if batch.count > 0 && !samples.iter().map(Vec::len).eq(batch.sizes.iter().copied()) {
                break;
            }
            (batch.sizes, batch.count) = (samples.iter().map(Vec::len).collect(), batch.count + 1);
            batch.items.extend(samples.iter().flatten().map(|&row| pool.at(row as usize)));
        }
        Ok(batch)
    }

    /// `statistic` on each of the resamples `numbers` of `pool`, the values of [`Self::pool`] rows.
    pub fn evaluate(
        &self,
        pool: &[f64],
        numbers: Range<u64>,
        within: Option<u64>,
        statistic: impl Custom,
        control: &Control,
    ) -> Result<Vec<f64>> {
        self.check_pool(pool)?;
        let mut values = vec![0.0; numbers.end.saturating_sub(numbers.start) as usize];
        let fill = |first: u64, mut values: &mut [f64], runner: &Runner| {
            let end = first + values.len() as u64;
            while !values.is_empty() {
                let count = values.len().min(1 + 4096 / pool.len());
                let Batch { mut items, sizes, count } =
                    self.batch_from(end - values.len() as u64, count, within, pool)?;
                let (done, rows) = (
                    values.split_off_mut(..count).expect("a batch is no longer"),
                    sizes.iter().sum::<usize>(),
                );
                for (place, value) in done.iter_mut().enumerate() {
                    *value = statistic(Samples {
                        values: &mut items[place * rows..][..rows],
                        sizes: &sizes,
                    });
                }
                runner.check()?;
            }
            Ok(())
        };
        control.start(|runner| {
            // Only timing the statistic can tell whether it is worth a thread.
            let (pilot, start) = (values.len().min(4), Instant::now());
            let (first, rest) = values.split_at_mut(pilot);
            fill(numbers.start, first, runner)?;
            let cost = Cost::each(1.0 + start.elapsed().as_nanos() as f64 / 4.0);
            runner.expect(rest.len() as u64);
            runner.fill(
                rest,
                cost,
                || (),
                |(), place, values, runner| {
                    fill(numbers.start + (pilot + place) as u64, values, runner)
                },
            )
        })?;
        Ok(values)
    }
}
