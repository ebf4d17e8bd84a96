//! Tallies many outcomes in single precision, sixteen to a vector, with the results of double.
//!
//! A rough key comes with a bound on its error. Nearly every key is then clearly on one side of each
//! cut, and clearly below the maximum so far; only the others are worked out in full.

use fearless_simd::{Simd, f32x16, prelude::*};

use super::bands::OutcomeTiles;
use super::kernels::masked_sum;
use super::null::PreparedTest;
use super::partners::{Partners, Shared};
use super::plan::{MovingSums, SumKernel};
use super::rough::{Form, Keys, ROUNDING};
use super::rounds::in_chunks;
use crate::Result;
use crate::inference::{Counts, TailCounts};
use crate::panel::{F32Lanes, Row, SubsetSumTable};
use crate::run::{Cost, Runner};
use crate::statistic::LANES;
use crate::vector::{dot, sum, sum_of, vectorised};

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
    /// A bound on the error of the first sum.
    error: F32Lanes,
    /// The ends of the two stretches that hold all the cuts, ascending.
    edges: [F32Lanes; 4],
    /// Keys below, between and above those stretches.
    stand_ins: Vec<[f64; 3]>,
    /// The score for max-T is `unit * key + offset`, give or take `margin`.
    unit: F32Lanes,
    offset: F32Lanes,
    margin: F32Lanes,
}

#[derive(Default)]
struct Scratch {
    subsets: SubsetSumTable,
    tables: Vec<F32Lanes>,
    partners: Partners,
    sums: Vec<Vec<F32Lanes>>,
    /// The maxima, rounded down.
    bars: Vec<f32>,
    /// For each arrangement, the lanes in doubt.
    unsure: Vec<u16>,
    /// For each lane, the arrangements in doubt.
    doubts: [Vec<u32>; WIDTH],
    columns: Vec<f64>,
    keys: Vec<f64>,
}

pub struct F32Screen<'a> {
    block: &'a OutcomeTiles<'a>,
    /// A plan with the shape of every member's.
    plan: &'a MovingSums,
    form: Form,
    /// Present under re-pairing.
    shared: Option<Shared>,
    absolute: bool,
    steps_down: bool,
    tiles: Vec<OutcomeTile>,
}

impl<'a> F32Screen<'a> {
    /// `None` unless every key has a rough form, and few of them tie.
    pub fn new(
        block: &'a OutcomeTiles,
        counters: &[TailCounts],
        steps_down: bool,
        runner: &Runner,
    ) -> Result<Option<Self>> {
        let OutcomeTiles { members, arrangements, .. } = *block;
        let layout = &arrangements.layout;
        let fits = |(member, counter): (usize, &TailCounts)| {
            let in_range = |unit: f64| (1e-15..1e15).contains(&unit.abs());
            block.tiled_plan(member).is_some_and(|plan| Form::serves(plan, arrangements))
                && counter.max_t.is_none_or(|max_t| in_range(max_t.unit))
        };
        let is_worthwhile = members.len() >= WIDTH && arrangements.count() > PILOT as f64;
        if !is_worthwhile || !counters.iter().enumerate().all(fits) {
            return Ok(None);
        }
        let (outcome, plan) = (&members[0].null.outcome, block.tiled_plan(0).expect("it fits"));
        let shared = block
            .shared
            .filter(|_| plan.kernel == SumKernel::Products)
            .map(|column| Shared::new(column, plan.centred(outcome, arrangements, column)));
        // The error of a sum from the tables, for each unit of size in an outcome's scores.
        let rounding =
            ROUNDING * (<SubsetSumTable>::depth(layout.units) + outcome.ranges.len() as f64);
        let mut screen = Self {
            block,
            plan,
            form: Form::new(plan, outcome, arrangements, rounding),
            shared,
            absolute: counters[0].max_t.is_some_and(|max_t| max_t.absolute),
            steps_down,
            tiles: Vec::new(),
        };
        let (count, nanos) = (members.len().div_ceil(WIDTH), 4000.0 + 150.0 * layout.units as f64);
        screen.tiles = runner.quietly().map(count, nanos, Vec::new, |scores, band, _| {
            Ok(screen.band(band * WIDTH, counters, rounding, scores))
        })?;
        let (mut scratch, mut doubts, step) = (Scratch::default(), 0, count.div_ceil(8));
        screen.load(&mut scratch, 0, PILOT, &[]);
        for band in screen.tiles.iter().step_by(step) {
            screen.sift(band, &mut scratch);
            doubts += scratch.doubts.iter().map(Vec::len).sum::<usize>();
        }
        let tried = count.div_ceil(step) * WIDTH * PILOT;
        Ok((doubts as f64 <= MOST_DOUBT * tried as f64).then_some(screen))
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

    fn band(
        &self,
        first: usize,
        counters: &[TailCounts],
        rounding: f64,
        own: &mut Vec<f64>,
    ) -> OutcomeTile {
        let (units, padded) = (self.units(), self.padded());
        let counters = &counters[first..counters.len().min(first + WIDTH)];
        let entries = self.shared.as_ref().map_or(units, Shared::entries);
        let mut band = OutcomeTile {
            rough: vec![vec![F32Lanes::default(); entries]; self.slots()],
            scores: vec![0.0; counters.len() * self.slots() * padded],
            ..OutcomeTile::default()
        };
        for (lane, counter) in counters.iter().enumerate() {
            let scores = &mut band.scores[lane * self.slots() * padded..];
            self.block.write_scores(first + lane, scores, padded);
            own.clear();
            own.extend_from_slice(&scores[..units]);
            if !matches!(self.form, Form::Sum) {
                let mean = sum(own) / units as f64;
                own.iter_mut().for_each(|score| *score -= mean);
                let factor = 1.0 / dot(own, own).sqrt();
                own.iter_mut().for_each(|score| *score *= factor);
            }
            let (step, error) = if let Some(shared) = &self.shared {
                shared.write_scores(own, lane, &mut band.rough[0])
            } else {
                F32Lanes::write_lane(&mut band.rough[0], lane, own.iter().copied());
                if let Some(squares) = band.rough.get_mut(1) {
                    F32Lanes::write_lane(squares, lane, own.iter().map(|own| own * own));
                }
                (1.0, rounding * sum_of(own, own, |score, _| score.abs()))
            };
            // The constant allows for scores too small for single precision.
            (band.step.0[lane], band.error.0[lane]) = (step as f32, (error + 1e-26) as f32);

            let mut cuts = counter.cuts.map(|cut| cut.clamp(-1e300, 1e300));
            cuts.sort_unstable_by(f64::total_cmp);
            let gap = |at: &usize| cuts[at + 1] - cuts[*at];
            let widest = (0..3).max_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(0);
            let ends = [cuts[0], cuts[widest], cuts[widest + 1], cuts[3]];
            for (at, (edge, end)) in band.edges.iter_mut().zip(ends).enumerate() {
                edge.0[lane] =
                    if at % 2 == 0 { (end as f32).next_down() } else { (end as f32).next_up() };
            }
            band.stand_ins.push([f64::NEG_INFINITY, 0.5 * (ends[1] + ends[2]), f64::INFINITY]);
            if let Some(max_t) = counter.max_t {
                let offset = -max_t.zero * max_t.unit;
                (band.unit.0[lane], band.offset.0[lane]) = (max_t.unit as f32, offset as f32);
                band.margin.0[lane] = 4.0 * f32::EPSILON * offset.abs() as f32;
            }
        }
        band
    }

    fn load(&self, scratch: &mut Scratch, first: u64, count: usize, maxima: &[f64]) {
        let arrangements = self.block.arrangements;
        match &self.shared {
            Some(shared) => scratch.partners.load(arrangements, shared, first, count),
            None => scratch.subsets.arrange(arrangements, self.plan.subsets(), first, count),
        }
        scratch.bars.clear();
        scratch.bars.extend(maxima.iter().map(|&maximum| (maximum as f32).next_down()));
        scratch.bars.resize(count, f32::INFINITY);
    }

    /// Lists each lane's doubts, and counts the other keys that lie below and above all its cuts.
    fn sift(&self, band: &OutcomeTile, scratch: &mut Scratch) -> [F32Lanes; 2] {
        let Scratch { subsets, tables, partners, sums, bars, unsure, doubts, .. } = scratch;
        sums.resize_with(self.columns(), Vec::new);
        for (column, sums) in sums.iter_mut().enumerate() {
            let (group, scores) = (column / self.slots(), &band.rough[column % self.slots()]);
            match self.shared {
                Some(_) => partners.sum_roughly(scores, &band.step, sums),
                None => subsets.sum_rows(group, scores, tables, sums),
            }
        }
        unsure.clear();
        unsure.resize(bars.len().next_multiple_of(4), 0);
        let (first, second) = (&sums[0][..bars.len()], &sums[self.slots() - 1][..bars.len()]);
        let counts = vectorised!(|simd| {
            let miss = band.error.load(simd);
            // Each arm compiles a loop of its own, with no branch on the form inside it.
            match &self.form {
                Form::Sum => self.sort_out(
                    simd,
                    band,
                    bars,
                    unsure,
                    #[inline(always)]
                    |at| (first[at].load(simd), miss),
                ),
                &Form::WelchT(form) => self.sort_out(
                    simd,
                    band,
                    bars,
                    unsure,
                    #[inline(always)]
                    |at| form.keys(first[at].load(simd), second[at].load(simd), miss),
                ),
                Form::Pooled(form) => self.sort_out(
                    simd,
                    band,
                    bars,
                    unsure,
                    #[inline(always)]
                    |at| form.keys(sums, at, miss),
                ),
                Form::WelchF(form) => self.sort_out(
                    simd,
                    band,
                    bars,
                    unsure,
                    #[inline(always)]
                    |at| form.keys(sums, at, miss),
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
    fn sort_out<S: Simd>(
        &self,
        simd: S,
        band: &OutcomeTile,
        bars: &[f32],
        unsure: &mut [u16],
        rough: impl Fn(usize) -> Keys<S>,
    ) -> [F32Lanes; 2] {
        let [lowest, low, high, highest] = &band.edges;
        let (lowest, low, high, highest) =
            (lowest.load(simd), low.load(simd), high.load(simd), highest.load(simd));
        let (unit, offset, margin) =
            (band.unit.load(simd), band.offset.load(simd), band.margin.load(simd));
        let (used, mut counts) = ((1 << band.stand_ins.len()) - 1, [f32x16::splat(simd, 0.0); 2]);
        for (place, (&bar, unsure)) in bars.iter().zip(unsure).enumerate() {
            let (key, error) = rough(place);
            let (least, most, score) = (key - error, key + error, key * unit + offset);
            let score = if self.absolute { score.abs() } else { score };
            let doubt = error * unit.abs() + margin;
            // With no maximum yet, the band's own best score spares working out all sixteen.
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
    fn resolve(&self, band: &OutcomeTile, lane: usize, null: &PreparedTest, scratch: &mut Scratch) {
        let Scratch { subsets, partners, doubts, columns, keys, .. } = scratch;
        let (places, padded) = (&doubts[lane], self.padded());
        let stride = places.len().next_multiple_of(LANES);
        columns.resize(self.plan.point.len() * stride, 0.0);
        keys.resize(places.len(), 0.0);
        if places.is_empty() {
            return;
        }
        let scores = &band.scores[lane * self.slots() * padded..];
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
        null.finish(null.plan().expect("a screen has plans"), columns, stride, keys, &mut []);
    }

    /// Counts `total` arrangements, and raises `maxima` unless it is empty.
    pub fn tally(
        &self,
        counters: &mut [TailCounts],
        total: u64,
        maxima: &mut [f64],
        runner: &Runner,
    ) -> Result<()> {
        let (units, tiles) = (self.units(), self.tiles.len() as f64);
        let (per_unit, least) = match self.shared {
            Some(_) => (0.15, Partners::most_arrangements(units)),
            None => (
                0.05 * self.columns() as f64,
                <SubsetSumTable>::most_arrangements(units, self.plan.subsets()),
            ),
        };
        let cost = Cost { nanos: units as f64 + tiles * (2.0 + per_unit * units as f64), least };
        in_chunks(
            counters,
            total,
            vec![maxima],
            cost,
            runner,
            |chunk, scratch: &mut Scratch, runner| {
                let maxima = &mut *chunk.outputs[0];
                self.load(scratch, chunk.first, chunk.count, maxima);
                for (first, band) in (0..).step_by(WIDTH).zip(&self.tiles) {
                    runner.check()?;
                    let [below, above] = self.sift(band, scratch);
                    for (lane, stand_ins) in band.stand_ins.iter().enumerate() {
                        let member = first + lane;
                        self.resolve(band, lane, &self.block.members[member].null, scratch);
                        let mut counter =
                            TailCounts { counts: Counts::default(), ..chunk.counters[member] };
                        let [below, above] = [below.0[lane], above.0[lane]].map(f64::from);
                        let between = (chunk.count - scratch.keys.len()) as f64 - below - above;
                        let settled = stand_ins.iter().copied().zip([below, between, above]);
                        for (key, copies) in
                            settled.chain(scratch.keys.iter().map(|&key| (key, 1.0)))
                        {
                            counter.add_weighted(key, copies);
                        }
                        if let Some(max_t) = &counter.max_t {
                            for (&place, &key) in scratch.doubts[lane].iter().zip(&scratch.keys) {
                                let maximum = &mut maxima[place as usize];
                                *maximum = maximum.max(max_t.score(key));
                                scratch.bars[place as usize] = (*maximum as f32).next_down();
                            }
                            counter.counts.outranked =
                                if self.steps_down { max_t.outranked(maxima) } else { 0.0 };
                        }
                        chunk.found.push((member, counter.counts));
                    }
                }
                Ok(())
            },
        )
    }
}
