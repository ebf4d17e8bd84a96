//! The keys of a block of outcomes: eight at a time where a kernel allows, else one by one.

use super::null::{PreparedTest, Scratch};
use super::plan::{MovingSums, SumKernel};
use super::rounds::{Part, Producer};
use crate::Result;
use crate::panel::{SubsetSumTable, TABLE_BYTES};
use crate::products::{Sources, dots};
use crate::run::{Cost, Runner};
use crate::scheme::{Arrangements, MASK_TILE};
use crate::statistic::{LANES, Lanes};
use crate::vector::{Aligned, by_lane};

pub struct Member {
    pub null: Box<PreparedTest<'static>>,
    /// An outcome with missing values has arrangements of its own.
    pub own: Option<Box<Arrangements>>,
}

/// Members that are summed together, or one that goes alone.
pub struct OutcomeTile {
    members: Vec<usize>,
    /// For each moving slot, the members' scores of each unit.
    tile: Option<Vec<Vec<Lanes>>>,
    /// Whether the tile's sums are the members' keys as they stand.
    sums_are_keys: bool,
}

pub struct OutcomeTiles<'a> {
    pub members: &'a [Member],
    pub arrangements: &'a Arrangements,
    /// For re-pairing, the column that all outcomes share, if one is shared.
    pub shared: Option<usize>,
}

impl OutcomeTiles<'_> {
    /// The plan of a member that can share a kernel with others.
    pub fn tiled_plan(&self, member: usize) -> Option<&MovingSums> {
        let Member { null, own } = &self.members[member];
        // On longer data, one outcome at a time is as fast and needs less memory.
        let fits = own.is_none() && self.arrangements.layout.units <= MASK_TILE;
        null.plan().filter(|plan| match plan.kernel {
            SumKernel::Subsets | SumKernel::Groups => fits,
            SumKernel::Products => fits && self.shared.is_some(),
            SumKernel::ClusterRows | SumKernel::ClusterTotals => false,
        })
    }

    /// Writes a tiled member's scores, the slots `stride` apart.
    pub fn write_scores(&self, member: usize, out: &mut [f64], stride: usize) {
        let (null, units) = (&self.members[member].null, self.arrangements.layout.units);
        let plan = null.plan().expect("a band has plans");
        match self.shared.filter(|_| plan.kernel == SumKernel::Products) {
            Some(shared) => out[..units].copy_from_slice(&plan.centred(
                &null.outcome,
                self.arrangements,
                1 - shared,
            )),
            None => plan.write_scores(&null.outcome, self.arrangements, 0..units, out, stride),
        }
    }

    fn band(&self, members: &[usize], scores: &mut Vec<f64>) -> OutcomeTile {
        let units = self.arrangements.layout.units;
        let tile = self.tiled_plan(members[0]).map(|first| {
            let mut tile = vec![vec![Lanes::default(); units]; first.slots.len()];
            for (lane, &member) in members.iter().enumerate() {
                scores.resize(units * first.slots.len(), 0.0);
                self.write_scores(member, scores, units);
                for (tile, scores) in tile.iter_mut().zip(scores.chunks(units)) {
                    tile.iter_mut().zip(scores).for_each(|(lanes, &score)| lanes.0[lane] = score);
                }
            }
            tile
        });
        let sums_are_keys = tile.is_some() && self.members[members[0]].null.keys_are_sums();
        OutcomeTile { members: members.to_vec(), tile, sums_are_keys }
    }

    /// A member whose plan has the shape of every tiled one.
    fn leader(
        &self,
        tiles: &[Option<OutcomeTile>],
    ) -> Option<(&PreparedTest<'static>, &MovingSums)> {
        let member = tiles.iter().flatten().find(|band| band.tile.is_some())?.members[0];
        Some((&self.members[member].null, self.tiled_plan(member)?))
    }
}

impl Producer for OutcomeTiles<'_> {
    type Ready = Vec<Option<OutcomeTile>>;
    type Scratch = (SubsetSumTable, Sources, [Vec<Lanes>; 3], Aligned);

    fn ready(&self, active: &[usize], runner: &Runner) -> Result<(Self::Ready, Cost)> {
        let tiled = |&member: &usize| self.tiled_plan(member).is_some();
        let runs: Vec<&[usize]> = active
            .chunk_by(|a, b| tiled(a) && tiled(b))
            .flat_map(|run| run.chunks(LANES))
            .collect();
        let units = self.arrangements.layout.units;
        let tiles =
            runner.quietly().map(runs.len(), 20.0 * units as f64, Vec::new, |scores, run, _| {
                Ok(Some(self.band(runs[run], scores)))
            })?;
        let cost = |band: &OutcomeTile| match &band.tile {
            Some(tile) => 4.0 + 0.05 * (units * tile.len()) as f64,
            None => self.members[band.members[0]].null.cost(self.arrangements).nanos,
        };
        let least = self.leader(&tiles).map_or(512, |(_, plan)| match plan.kernel {
            SumKernel::Products => (TABLE_BYTES / (12 * units)).clamp(LANES, 2048),
            _ => <SubsetSumTable>::most_arrangements(units, plan.point.len()),
        });
        let nanos = units as f64 + tiles.iter().flatten().map(cost).sum::<f64>();
        Ok((tiles, Cost { nanos, least }))
    }

    fn produce(
        &self,
        tiles: &Self::Ready,
        scratch: &mut Self::Scratch,
        part: Part,
        runner: &Runner,
        mut visit: impl FnMut(usize, &[f64], &[f64]),
    ) -> Result<()> {
        let (
            (subsets, sources, [partners, tables, sums], columns),
            Part { first, count, wants_statistics },
        ) = (scratch, part);
        let (leader, stride) = (self.leader(tiles), count.next_multiple_of(LANES));
        let re_pairs = leader.is_some_and(|(_, plan)| plan.kernel == SumKernel::Products);
        match (leader, self.shared) {
            (Some((null, plan)), Some(shared)) if re_pairs => {
                sources.load(self.arrangements, None, shared == 1, first, count);
                sources.gather(&plan.centred(&null.outcome, self.arrangements, shared), partners);
            }
            (Some((_, plan)), _) => {
                subsets.arrange(self.arrangements, plan.subsets(), first, count)
            }
            (None, _) => {}
        }
        // An odd number of cache lines between outcomes spreads them over the cache's sets.
        let apart = leader.map_or(0, |(_, plan)| (plan.point.len() * stride) | LANES);
        let columns = columns.get(LANES * apart);
        let (mut keys, mut statistics) =
            (vec![0.0; count], vec![0.0; if wants_statistics { count } else { 0 }]);
        for band in tiles.iter().flatten() {
            runner.check()?;
            match &band.tile {
                Some(tile) if re_pairs => dots(&tile[0], partners, columns, apart),
                Some(tile) => {
                    for column in 0..leader.map_or(0, |(_, plan)| plan.point.len()) {
                        subsets.sum_rows(
                            column / tile.len(),
                            &tile[column % tile.len()],
                            tables,
                            sums,
                        );
                        by_lane(sums, &mut columns[column * stride..], apart);
                    }
                }
                None => {}
            }
            for (lane, &member) in band.members.iter().enumerate() {
                let columns = &columns[lane * apart..];
                if band.sums_are_keys && !wants_statistics {
                    visit(member, &columns[..count], &[]);
                    continue;
                }
                let Member { null, own } = &self.members[member];
                if let Some(plan) = null.plan().filter(|_| band.tile.is_some()) {
                    null.finish(plan, columns, stride, &mut keys, &mut statistics);
                } else {
                    let arrangements = own.as_deref().unwrap_or(self.arrangements);
                    null.fill(
                        arrangements,
                        &mut Scratch::default(),
                        first,
                        &mut keys,
                        &mut statistics,
                        runner,
                    )?;
                }
                visit(member, &keys, &statistics);
            }
        }
        Ok(())
    }
}
