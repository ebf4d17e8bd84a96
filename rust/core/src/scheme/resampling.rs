//! A bootstrap scheme applied to a design.

use std::sync::Arc;

use crate::data::design::Design;
use crate::error::ensure;
use crate::random::{Key, Stream};
use crate::scheme::blocks::{BlockKind, Blocks};
use crate::scheme::dirichlet::dirichlet_weights;
use crate::scheme::draws::Draws;
use crate::scheme::layout::Layout;
use crate::{Error, Result};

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

pub enum Sampler {
    Draws(Draws),
    Dirichlet,
    Blocks(Blocks),
}

pub struct Resampling {
    pub layout: Arc<Layout>,
    pub sampler: Sampler,
    pub key: Key,
}

impl Resampling {
    pub fn new(design: &Design, scheme: Scheme, seed: u64) -> Result<Self> {
        design.check()?;
        design.check_room()?;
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
        Ok(Self { layout: layout.into(), sampler, key: Key::new(seed) })
    }

    /// The units in each pool, and how many strata they lie in.
    pub fn pools(&self) -> Vec<(f64, f64)> {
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

    /// The length of a block, or 1.
    pub fn block_length(&self) -> f64 {
        if let Sampler::Blocks(blocks) = &self.sampler { blocks.length } else { 1.0 }
    }

    pub fn is_iid(&self) -> bool {
        matches!(self.sampler, Sampler::Draws(_))
    }

    /// The units that the jackknife leaves out in turn: this layout's, or whole blocks.
    pub fn jackknife_layout(&self, design: &Design) -> Result<Arc<Layout>> {
        let Sampler::Blocks(blocks) = &self.sampler else { return Ok(self.layout.clone()) };
        let (mut by_unit, mut next) = (Vec::new(), 0);
        for size in self.layout.strata.iter().map(|stratum| stratum.units.len()) {
            let count = (size / blocks.length.round() as usize).max(2).min(size);
            by_unit.extend((0..size).map(|place| (next + place * count / size) as u32));
            next += count;
        }
        let mut by_row = vec![0; design.rows()];
        self.layout.spread(&by_unit, &mut by_row);
        let labelled = if design.paired { design.sizes[0] } else { by_row.len() };
        Layout::within_samples(&Design { clusters: Some(&by_row[..labelled]), ..*design })
            .map(Arc::new)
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
            return Err(Error::Undefined(format!(
                "sample {number} has one observation or cluster {place}, so resampling cannot vary it"
            )));
        }
    }
    Ok(())
}
