//! A floating-point filter: tallies many outcomes in single precision, with the results of double.
//!
//! A p-value needs only the side of each cut on which a key lies, and max-T (Westfall and Young
//! 1993) only the largest score. So for each arrangement and each tile of sixteen outcomes:
//!
//! ```text
//! key, error = the rough key, in single precision, and a bound on its error
//! if key ± error is clear of every cut, and scores below the maximum so far: count its side
//! else: work out the key in double precision, count it, and raise the maximum
//! ```
//!
//! Few keys are in doubt, so the cost is that of `subset_sum_table` or `f32_products`, with twice
//! the outcomes in a vector. Scores are held in both precisions. It is chosen from sixteen outcomes
//! when no null values are kept and no rule stops early, unless a pilot finds too many ties.

use std::ops::Range;

use fearless_simd::{Simd, f32x16, prelude::*};

use crate::Result;
use crate::inference::adjust::MaxTScale;
use crate::inference::tail_counts::TailCounts;
use crate::inference::tally::Tally;
use crate::kernel::f32_bounds::{KeyForm, Keys, ROUNDING};
use crate::kernel::f32_products::{Partners, SharedColumn};
use crate::kernel::moving_sums::{MovingSums, SumKernel};
use crate::kernel::outcome_tiles::TestBlock;
use crate::kernel::permuted_sums::masked_sum;
use crate::kernel::prepared_test::PreparedTest;
use crate::kernel::subset_sum_table::{F32Lanes, SubsetSumTable, TableRow};
use crate::numeric::real::LANES;
use crate::numeric::vector::{dot, sum, sum_of, vectorised};
use crate::run::kernel::{Algorithm, Kernel, Scratch, length};
use crate::run::threads::{Cost, Runner};

const WIDTH: usize = 16;
/// Arrangements that show whether ties leave too many keys in doubt, and the share that is too many.
const PILOT: usize = 32;
const MOST_DOUBT: f64 = 0.04;

/// Sixteen outcomes, one to a lane.
#[derive(Default)]
struct OutcomeTile {
    /// For each moving slot, each unit's scores.
    rough: Vec<Vec<F32Lanes>>,
    /// The same in full: outcome by outcome and slot by slot, padded to whole words.
    scores: Vec<f64>,
    /// Under re-pairing, the unit of the rough sums.
    step: F32Lanes,
    /// For Hall's t, the total of the scores' cubes and the floor on their variance.
    constants: [F32Lanes; 2],
    /// A bound on the error of the first sum.
    error: F32Lanes,
    /// The ends of the two stretches that hold all the cuts, ascending and rounded outwards.
    edges: [F32Lanes; 4],
    /// One key below, one between and one above those stretches. Every settled key counts as the
    /// stand-in of its side does.
    stand_ins: Vec<[f64; 3]>,
    /// The score for max-T is `unit * key + offset`, give or take `margin`.
    unit: F32Lanes,
    offset: F32Lanes,
    margin: F32Lanes,
}

#[derive(Default)]
struct ScreenScratch {
    subsets: SubsetSumTable,
    tables: Vec<F32Lanes>,
    partners: Partners,
    sums: Vec<Vec<F32Lanes>>,
    /// Each arrangement's maximum so far, rounded down; infinite without max-T.
    bars: Vec<f32>,
    /// For each arrangement, the lanes in doubt.
    unsure: Vec<u16>,
    /// For each lane, the arrangements in doubt.
    doubts: [Vec<u32>; WIDTH],
    columns: Vec<f64>,
    keys: Vec<f64>,
}

pub struct F32Screen<'a> {
    block: &'a TestBlock<'a>,
    members: Vec<usize>,
    /// A plan with the shape of every member's.
    plan: &'a MovingSums,
    form: KeyForm,
    /// Present under re-pairing.
    shared: Option<SharedColumn>,
    absolute: bool,
    steps_down: bool,
    tiles: Vec<OutcomeTile>,
}

impl<'a> F32Screen<'a> {
    /// Whether a member's keys have a form in single precision.
    pub fn serves(block: &TestBlock, member: usize, counts: &TailCounts) -> bool {
        let fits = |scale: MaxTScale| scale.reads_keys && (1e-15..1e15).contains(&scale.unit.abs());
        block.tiled_plan(member).is_some_and(|sums| KeyForm::serves(sums, &block.arrangements))
            && counts.max_t.is_none_or(fits)
    }

    /// The kernel of `members`, all of which it must serve; `None` where too many keys tie.
    pub fn new(
        block: &'a TestBlock,
        members: &[usize],
        tally: &Tally,
        runner: &Runner,
    ) -> Result<Option<Self>> {
        let (arrangements, counters) = (&*block.arrangements, &tally.members[..]);
        let layout = &arrangements.layout;
        if arrangements.count() <= PILOT as f64 {
            return Ok(None);
        }
        let (outcome, plan) = (
            &block.members[members[0]].null.outcome,
            block.tiled_plan(members[0]).expect("it is served"),
        );
        let shared = block
            .shared
            .filter(|_| plan.kernel == SumKernel::Products)
            .map(|column| SharedColumn::new(column, plan.centred(outcome, arrangements, column)));
        // The error of a sum from the tables, for each unit of size in an outcome's scores.
        let rounding =
            ROUNDING * (<SubsetSumTable>::depth(layout.units) + outcome.ranges.len() as f64);
        let mut screen = Self {
            block,
            members: members.to_vec(),
            plan,
            form: KeyForm::new(plan, outcome, arrangements, rounding),
            shared,
            absolute: counters[members[0]].max_t.is_some_and(|max_t| max_t.absolute),
            steps_down: tally.steps_down(),
            tiles: Vec::new(),
        };
        let (count, nanos) = (members.len().div_ceil(WIDTH), 4000.0 + 150.0 * layout.units as f64);
        screen.tiles = runner.map(count, nanos, |scores, tile, _| {
            Ok(screen.tile(tile * WIDTH, counters, rounding, scores))
        })?;
        let (mut scratch, mut doubts, step) = (ScreenScratch::default(), 0, count.div_ceil(8));
        screen.load(&mut scratch, 0, PILOT, &[]);
        for tile in screen.tiles.iter().step_by(step) {
            screen.screen(tile, &mut scratch);
            doubts += scratch.doubts.iter().map(Vec::len).sum::<usize>();
        }
        let tried = count.div_ceil(step) * WIDTH * PILOT;
        Ok(runner
            .takes(Algorithm::F32Screen, doubts as f64 <= MOST_DOUBT * tried as f64)
            .then_some(screen))
    }

    fn slots(&self) -> usize {
        self.plan.slots.len()
    }

    /// The rough sums behind a key: those of each slot in each group but the last.
    fn columns(&self) -> usize {
        (self.plan.subsets() - 1).max(1) * self.slots()
    }

    fn units(&self) -> usize {
        self.block.arrangements.layout.units
    }

    fn padded(&self) -> usize {
        self.units().next_multiple_of(64)
    }

    /// The tile of the members from `first` on. `standardised` is scratch.
    fn tile(
        &self,
        first: usize,
        counters: &[TailCounts],
        rounding: f64,
        standardised: &mut Vec<f64>,
    ) -> OutcomeTile {
        let (units, padded) = (self.units(), self.padded());
        let members = &self.members[first..self.members.len().min(first + WIDTH)];
        let entries = self.shared.as_ref().map_or(units, SharedColumn::entries);
        let mut tile = OutcomeTile {
            rough: vec![vec![F32Lanes::default(); entries]; self.slots()],
            scores: vec![0.0; members.len() * self.slots() * padded],
            ..OutcomeTile::default()
        };
        // An unused lane scores NaN, so that it is never taken for the tile's best.
        tile.offset.0[members.len()..].fill(f32::NAN);
        for (lane, &member) in members.iter().enumerate() {
            let counter = &counters[member];
            let scores = &mut tile.scores[lane * self.slots() * padded..];
            self.block.write_scores(member, scores, padded);
            standardised.clear();
            standardised.extend_from_slice(&scores[..units]);
            if !matches!(self.form, KeyForm::Sum) {
                let mean = sum(standardised) / units as f64;
                standardised.iter_mut().for_each(|score| *score -= mean);
                let mut factor = 1.0 / dot(standardised, standardised).sqrt();
                // Residuals are summed as they are, so their sum falls as the first group's rises.
                if self.plan.residuals.is_some() && self.block.arrangements.marked == 1 {
                    factor = -factor;
                }
                standardised.iter_mut().for_each(|score| *score *= factor);
                if let (KeyForm::HallT(_), Some(plan)) = (&self.form, self.block.tiled_plan(member))
                {
                    let cubes = sum_of(standardised, standardised, |z, _| z * z * z);
                    let floor = plan.formula.template[0].floor[1].value * factor * factor;
                    (tile.constants[0].0[lane], tile.constants[1].0[lane]) =
                        (cubes as f32, floor as f32);
                }
            }
            let (step, error) = if let Some(shared) = &self.shared {
                shared.write_scores(standardised, lane, &mut tile.rough[0])
            } else {
                for (slot, rough) in tile.rough.iter_mut().enumerate() {
                    F32Lanes::write_lane(
                        rough,
                        lane,
                        standardised.iter().map(|&z| [z, z * z, z * z * z][slot]),
                    );
                }
                (1.0, rounding * sum_of(standardised, standardised, |score, _| score.abs()))
            };
            // The constant allows for scores too small for single precision.
            (tile.step.0[lane], tile.error.0[lane]) = (step as f32, (error + 1e-26) as f32);

            // Cuts lie close about the observed key and its mirror image: split at the widest gap.
            let mut cuts = counter.cuts.map(|cut| cut.clamp(-1e300, 1e300));
            cuts.sort_unstable_by(f64::total_cmp);
            let gap = |at: &usize| cuts[at + 1] - cuts[*at];
            let widest = (0..3).max_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(0);
            let ends = [cuts[0], cuts[widest], cuts[widest + 1], cuts[3]];
            for (at, (edge, end)) in tile.edges.iter_mut().zip(ends).enumerate() {
                edge.0[lane] =
                    if at % 2 == 0 { (end as f32).next_down() } else { (end as f32).next_up() };
            }
            tile.stand_ins.push([f64::NEG_INFINITY, 0.5 * (ends[1] + ends[2]), f64::INFINITY]);
            if let Some(max_t) = counter.max_t {
                let offset = -max_t.zero * max_t.unit;
                (tile.unit.0[lane], tile.offset.0[lane]) = (max_t.unit as f32, offset as f32);
                // For the roundings of the offset. The key's own bound covers those of the product.
                tile.margin.0[lane] = 4.0 * f32::EPSILON * offset.abs() as f32;
            }
        }
        tile
    }

    fn load(&self, scratch: &mut ScreenScratch, first: u64, count: usize, maxima: &[f64]) {
        let arrangements = &self.block.arrangements;
        match &self.shared {
            Some(shared) => scratch.partners.load(arrangements, shared, first, count),
            None => scratch.subsets.arrange(arrangements, self.plan.subsets(), first, count),
        }
        scratch.bars.clear();
        scratch.bars.extend(maxima.iter().map(|&maximum| (maximum as f32).next_down()));
        scratch.bars.resize(count, f32::INFINITY);
    }

    /// Lists each lane's doubts, and counts the other keys that lie below and above all its cuts.
    fn screen(&self, tile: &OutcomeTile, scratch: &mut ScreenScratch) -> [F32Lanes; 2] {
        let ScreenScratch { subsets, tables, partners, sums, bars, unsure, doubts, .. } = scratch;
        sums.resize_with(self.columns(), Vec::new);
        for (column, sums) in sums.iter_mut().enumerate() {
            let (group, scores) = (column / self.slots(), &tile.rough[column % self.slots()]);
            match self.shared {
                Some(_) => partners.sum_roughly(scores, &tile.step, sums),
                None => subsets.sum_rows(group, scores, tables, sums),
            }
        }
        unsure.clear();
        unsure.resize(bars.len().next_multiple_of(4), 0);
        let (first, last) = (&sums[0][..bars.len()], &sums[self.slots() - 1][..bars.len()]);
        let counts = vectorised!(|simd| {
            let sum_error = tile.error.load(simd);
            // Each arm compiles a loop of its own, with no branch on the form inside it.
            match &self.form {
                KeyForm::Sum => self.classify(
                    simd,
                    tile,
                    bars,
                    unsure,
                    #[inline(always)]
                    |at| (first[at].load(simd), sum_error),
                ),
                &KeyForm::WelchT(form) => self.classify(
                    simd,
                    tile,
                    bars,
                    unsure,
                    #[inline(always)]
                    |at| form.keys(first[at].load(simd), last[at].load(simd), sum_error),
                ),
                &KeyForm::HallT(form) => {
                    let constants = [tile.constants[0].load(simd), tile.constants[1].load(simd)];
                    let squares = &sums[1][..bars.len()];
                    self.classify(
                        simd,
                        tile,
                        bars,
                        unsure,
                        #[inline(always)]
                        |at| {
                            form.keys(
                                [first[at].load(simd), squares[at].load(simd), last[at].load(simd)],
                                constants,
                                sum_error,
                            )
                        },
                    )
                }
                KeyForm::Pooled(form) => self.classify(
                    simd,
                    tile,
                    bars,
                    unsure,
                    #[inline(always)]
                    |at| form.keys(sums, at, sum_error),
                ),
                KeyForm::WelchF(form) => self.classify(
                    simd,
                    tile,
                    bars,
                    unsure,
                    #[inline(always)]
                    |at| form.keys(sums, at, sum_error),
                ),
            }
        });
        doubts.iter_mut().for_each(Vec::clear);
        for (start, four) in (0..).step_by(4).zip(unsure.as_chunks::<4>().0) {
            let mut bits = (0..4).fold(0, |bits, at| bits | u64::from(four[at]) << (WIDTH * at));
            while bits != 0 {
                let bit = bits.trailing_zeros();
                doubts[bit as usize % WIDTH].push(start + bit / WIDTH as u32);
                bits &= bits - 1;
            }
        }
        counts
    }

    /// `rough(place)` gives the keys of one arrangement, and bounds on their errors.
    #[inline(always)]
    fn classify<S: Simd>(
        &self,
        simd: S,
        tile: &OutcomeTile,
        bars: &[f32],
        unsure: &mut [u16],
        rough: impl Fn(usize) -> Keys<S>,
    ) -> [F32Lanes; 2] {
        let [lowest, low, high, highest] = &tile.edges;
        let (lowest, low, high, highest) =
            (lowest.load(simd), low.load(simd), high.load(simd), highest.load(simd));
        let (unit, offset, margin) =
            (tile.unit.load(simd), tile.offset.load(simd), tile.margin.load(simd));
        let (used, mut counts) = ((1 << tile.stand_ins.len()) - 1, [f32x16::splat(simd, 0.0); 2]);
        for (place, (&bar, unsure)) in bars.iter().zip(unsure).enumerate() {
            let (key, error) = rough(place);
            let (least, most, score) = (key - error, key + error, key * unit + offset);
            let score = if self.absolute { score.abs() } else { score };
            let doubt = error * unit.abs() + margin;
            // With no maximum yet, the tile's own best score spares working out all sixteen.
            let bar = match bar == f32::NEG_INFINITY && !self.steps_down {
                true => (score - doubt).to_array().into_iter().fold(bar, f32::max).next_down(),
                false => bar,
            };
            let is_lesser = (score + doubt).simd_lt(bar);
            let (below, above) =
                (most.simd_lt(lowest) & is_lesser, least.simd_gt(highest) & is_lesser);
            let between = least.simd_gt(low) & most.simd_lt(high) & is_lesser;
            counts = [
                below.select(counts[0] + 1.0, counts[0]),
                above.select(counts[1] + 1.0, counts[1]),
            ];
            *unsure = (!(below | above | between).to_bitmask() & used) as u16;
        }
        [F32Lanes(counts[0].to_array()), F32Lanes(counts[1].to_array())]
    }

    /// Sets `scratch.keys` to the full keys of one lane's doubts.
    fn resolve(
        &self,
        tile: &OutcomeTile,
        lane: usize,
        null: &PreparedTest,
        scratch: &mut ScreenScratch,
    ) {
        let ScreenScratch { subsets, partners, doubts, columns, keys, .. } = scratch;
        let (places, padded) = (&doubts[lane], self.padded());
        let stride = places.len().next_multiple_of(LANES);
        columns.resize(self.plan.point.len() * stride, 0.0);
        keys.resize(places.len(), 0.0);
        if places.is_empty() {
            return;
        }
        let scores = &tile.scores[lane * self.slots() * padded..];
        vectorised!(|simd| for (column, sums) in columns.chunks_mut(stride).enumerate() {
            let (group, scores) =
                (column / self.slots(), &scores[column % self.slots() * padded..]);
            for (sum, &place) in sums.iter_mut().zip(places) {
                *sum = match self.shared {
                    Some(_) => dot(&scores[..self.units()], partners.of(place as usize)),
                    None => {
                        masked_sum(simd, &scores[..padded], subsets.mask(place as usize, group))
                    }
                };
            }
        });
        null.finish(
            null.plan().expect("a screened member has sums"),
            columns,
            stride,
            keys,
            &mut [],
        );
    }
}

impl Kernel<Tally> for F32Screen<'_> {
    fn cost(&self) -> Cost {
        let (units, tiles) = (self.units(), self.tiles.len() as f64);
        let (per_unit, size) = match self.shared {
            Some(_) => (0.15, Partners::most_arrangements(units)),
            None => (
                0.05 * self.columns() as f64,
                <SubsetSumTable>::most_arrangements(units, self.plan.subsets()),
            ),
        };
        Cost::each(units as f64 + tiles * (2.0 + per_unit * units as f64)).about(size)
    }

    fn fill(
        &self,
        resamples: Range<u64>,
        scratch: &mut Scratch,
        into: &mut Tally,
        runner: &Runner,
    ) -> Result<()> {
        runner.record(Algorithm::F32Screen);
        let (scratch, (counters, maxima), count) =
            (scratch.get(), into.open(&resamples), length(&resamples));
        self.load(scratch, resamples.start, count, maxima);
        for (members, tile) in self.members.chunks(WIDTH).zip(&self.tiles) {
            runner.check()?;
            let [below, above] = self.screen(tile, scratch);
            for (lane, (&member, stand_ins)) in members.iter().zip(&tile.stand_ins).enumerate() {
                self.resolve(tile, lane, &self.block.members[member].null, scratch);
                let (mut counter, [below, above]) =
                    (counters[member], [below.0[lane], above.0[lane]].map(f64::from));
                let between = (count - scratch.keys.len()) as f64 - below - above;
                let settled = stand_ins.iter().copied().zip([below, between, above]);
                for (key, copies) in settled.chain(scratch.keys.iter().map(|&key| (key, 1.0))) {
                    counter.add_weighted(key, copies);
                }
                if let Some(scale) = &counter.max_t {
                    for (&place, &key) in scratch.doubts[lane].iter().zip(&scratch.keys) {
                        let maximum = &mut maxima[place as usize];
                        *maximum = maximum.max(scale.score(key));
                        scratch.bars[place as usize] = (*maximum as f32).next_down();
                    }
                    counter.counts.outranked +=
                        if self.steps_down { scale.outranked(maxima) } else { 0.0 };
                }
                counters[member].counts = counter.counts;
            }
        }
        Ok(())
    }
}
