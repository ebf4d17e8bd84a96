//! A bootstrap scheme applied to a design.

use super::jackknife::check_work;
use crate::Result;
use crate::data::Design;
use crate::error::ensure;
use crate::inference::{Advice, Expansion, Method};
use crate::random::{Key, Stream};
use crate::scheme::{BlockKind, Blocks, Draws, Layout, block_length, dirichlet_weights};

/// Above this many units, `auto` avoids a jackknife that evaluates the statistic once for each.
const CHEAP_JACKKNIFE: usize = 10_000;

/// How the bootstrap makes a resample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scheme {
    /// Draws with replacement, within each sample and stratum.
    #[default]
    Iid,
    /// Flat Dirichlet weights.
    Bayesian,
    /// Runs of consecutive rows. Each sample and stratum is one series.
    Blocks {
        /// How the runs are cut.
        kind: BlockKind,
        /// Their length, or mean length; by default that of Politis and White.
        length: Option<f64>,
    },
}

impl Scheme {
    /// With a block length, if it lacks one: the longest that any of `columns` calls for.
    pub fn fitted<C: AsRef<[f64]>>(
        self,
        design: &Design,
        columns: impl IntoIterator<Item = C>,
    ) -> Result<Self> {
        let Self::Blocks { kind, length: None } = self else { return Ok(self) };
        design.check()?;
        let layout = Layout::within_samples(&Design {
            paired: false,
            strata: design.strata.filter(|_| !design.paired),
            clusters: None,
            ..*design
        })?;
        let (mut longest, mut seen) = (1.0f64, false);
        for column in columns {
            ensure!(
                column.as_ref().len() == design.rows(),
                "a series needs one value for each row"
            );
            for stratum in &layout.strata {
                let values =
                    stratum.units.clone().map(|unit| column.as_ref()[layout.first_row(unit)]);
                let series: Vec<f64> = values.filter(|value| value.is_finite()).collect();
                longest = longest.max(block_length(&series, kind));
            }
            seen = true;
        }
        ensure!(seen, "the block length can be chosen only for numbers; give Blocks a length");
        let shortest =
            Layout::within_samples(design)?.strata.iter().map(|stratum| stratum.units.len()).min();
        Ok(Self::Blocks { kind, length: Some(longest.min(shortest.unwrap_or(1) as f64)) })
    }
}

pub enum Sampler {
    Draws(Draws),
    Dirichlet,
    Blocks(Blocks),
}

pub struct Resampling {
    pub layout: Layout,
    pub sampler: Sampler,
    pub key: Key,
}

impl Resampling {
    pub fn new(design: &Design, scheme: Scheme, seed: u64) -> Result<Self> {
        design.check()?;
        let layout = Layout::within_samples(design)?;
        let sampler = match scheme {
            Scheme::Iid => Sampler::Draws(Draws::new(&layout)),
            Scheme::Bayesian => Sampler::Dirichlet,
            Scheme::Blocks { kind, length } => {
                ensure!(
                    design.clusters.is_none(),
                    "cluster does not apply to a block scheme; use strata for separate series"
                );
                Sampler::Blocks(Blocks::new(&layout, kind, length.unwrap_or(f64::NAN))?)
            }
        };
        Ok(Self { layout, sampler, key: Key::new(seed) })
    }

    /// The units in each pool, and how many strata they lie in.
    fn pools(&self) -> Vec<(f64, f64)> {
        let mut pools = vec![(0.0, 0.0); self.layout.pools()];
        for stratum in &self.layout.strata {
            let (units, strata) = &mut pools[stratum.pool];
            (*units, *strata) = (*units + stratum.units.len() as f64, *strata + 1.0);
        }
        pools
    }

    /// Fails unless resampling can vary every sample.
    pub fn check_size(&self) -> Result<()> {
        check_pools(&self.pools())
    }

    /// For a statistic whose jackknife is linear in the units, or else one evaluation for each.
    pub fn advice(&self, linear_jackknife: bool) -> Advice {
        let mut expansion = expansion(&self.pools());
        if let Sampler::Blocks(blocks) = &self.sampler {
            let count = ((expansion.df + 1.0) / blocks.length).max(2.0);
            expansion = Expansion { variance_factor: count / (count - 1.0), df: count - 1.0 };
        }
        let (units, rows) = (self.layout.units, self.layout.rows());
        let is_cheap = units <= CHEAP_JACKKNIFE && check_work(units, rows).is_ok();
        let accelerates = self.is_iid() && (linear_jackknife || is_cheap);
        Advice::new(
            if accelerates { Method::ExpandedBca } else { Method::ExpandedPercentile },
            expansion,
        )
    }

    /// Fails, before any resampling, if `method` needs too long a jackknife of a statistic that is
    /// evaluated once for each unit or block.
    pub fn check_jackknife(&self, method: Method) -> Result<()> {
        if !matches!(method, Method::Bca | Method::ExpandedBca) {
            return Ok(());
        }
        let length =
            if let Sampler::Blocks(blocks) = &self.sampler { blocks.length.round() } else { 1.0 };
        check_work(self.layout.units / length as usize, self.layout.rows())
    }

    /// Whether two samples are drawn apart, and neither has over five times the other's units.
    pub fn is_balanced(&self) -> bool {
        matches!(self.pools()[..], [(a, _), (b, _)] if a.max(b) <= 5.0 * a.min(b))
    }

    pub fn is_iid(&self) -> bool {
        matches!(self.sampler, Sampler::Draws(_))
    }

    /// The units that the jackknife leaves out in turn, where they are not this layout's: blocks.
    pub fn jackknife_layout(&self, design: &Design) -> Result<Option<Layout>> {
        let Sampler::Blocks(blocks) = &self.sampler else { return Ok(None) };
        let (mut by_unit, mut next) = (Vec::new(), 0);
        for size in self.layout.strata.iter().map(|stratum| stratum.units.len()) {
            let count = (size / blocks.length.round() as usize).max(2).min(size);
            by_unit.extend((0..size).map(|place| (next + place * count / size) as u32));
            next += count;
        }
        let mut by_row = vec![0; design.rows()];
        self.layout.spread(&by_unit, &mut by_row);
        let labelled = if design.paired { design.sizes[0] } else { by_row.len() };
        Layout::within_samples(&Design { clusters: Some(&by_row[..labelled]), ..*design }).map(Some)
    }

    /// Visits the units of the resample that `stream` makes. Bayesian weights have none.
    #[inline(always)]
    pub fn each_unit(&self, stream: Stream, visit: impl FnMut(usize)) {
        match &self.sampler {
            Sampler::Draws(draws) => draws.each(stream, visit),
            Sampler::Blocks(blocks) => blocks.each(&self.layout, stream, visit),
            Sampler::Dirichlet => {}
        }
    }

    /// How often each unit occurs in resample `number`.
    pub fn weights(&self, number: u64, weights: &mut [f64]) {
        let stream = self.key.stream(number);
        if matches!(self.sampler, Sampler::Dirichlet) {
            return dirichlet_weights(&self.layout, stream, weights);
        }
        weights.fill(0.0);
        self.each_unit(stream, |unit| weights[unit] += 1.0);
    }
}

pub fn check_pools(pools: &[(f64, f64)]) -> Result<()> {
    for (number, (units, strata)) in (1..).zip(pools) {
        if units <= strata {
            let place = if *strata > 1.0 { "in each stratum" } else { "in all" };
            return Err(crate::Error::Undefined(format!(
                "sample {number} has one observation or cluster {place}, so resampling cannot vary it"
            )));
        }
    }
    Ok(())
}

/// By the pool with the fewest degrees of freedom.
pub fn expansion(pools: &[(f64, f64)]) -> Expansion {
    let of_pool = |(units, strata): &(f64, f64)| Expansion {
        variance_factor: units / (units - strata),
        df: units - strata,
    };
    pools.iter().map(of_pool).min_by(|a, b| a.df.total_cmp(&b.df)).expect("there is a sample")
}
