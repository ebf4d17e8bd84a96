//! Tallies many outcomes in single precision, sixteen to a vector, with the results of double.
//!
//! A rough key comes with a bound on its error. Nearly every key is then clearly on one side of each
//! cut, and clearly below the maximum so far; only the others are worked out in full.

use fearless_simd::{Simd, dispatch, f32x16, prelude::*};

use super::bands::Member;
use super::kernels::masked_sum;
use super::panel::{Panel, Rough, Row};
use super::plan::{Kernel, Plan};
use super::rounds::in_chunks;
use crate::Result;
use crate::inference::{Counter, Counts};
use crate::run::{Pace, Runner};
use crate::scheme::{Arrangements, MASK_TILE};
use crate::statistic::{Kind, LANES};
use crate::vector::{dot, level, sum, sum_of};

const WIDTH: usize = 16;
/// Arrangements that show whether ties leave too many keys in doubt, and the share that is too many.
const PILOT: usize = 32;
const MOST_DOUBT: f64 = 0.04;

/// On scores with sum 0 and sum of squares 1, Welch's t is `s / root(base + by_squares * q -
/// by_sum * s * s)`, where the marked group has sum s and sum of squares q.
#[derive(Clone, Copy)]
struct Welch {
    base: f32,
    by_squares: f32,
    by_sum: f32,
    /// A bound on the error of what is under the root.
    error: f32,
}

impl Welch {
    fn new(marked: f64, others: f64, rounding: f64) -> Self {
        let weight = |n: f64| (marked * others / (marked + others)).powi(2) / (n * (n - 1.0));
        let (own, base) = (weight(marked), weight(others));
        let reach = 6.0 + 2.0 * (marked + others) / (marked * others).sqrt();
        Self {
            base: base as f32,
            by_squares: (own - base) as f32,
            by_sum: (own / marked + base / others) as f32,
            error: (rounding * own.max(base) * reach) as f32,
        }
    }
}

/// Sixteen outcomes, one to a lane.
#[derive(Default)]
struct Band {
    /// For each moving slot, each unit's scores.
    rough: Vec<Vec<Rough>>,
    /// The same in full: outcome by outcome and slot by slot, padded to whole words.
    scores: Vec<f64>,
    /// A bound on the error of the first sum.
    error: Rough,
    /// The ends of the two stretches that hold all the cuts, ascending.
    edges: [Rough; 4],
    /// Keys below, between and above those stretches.
    stand_ins: Vec<[f64; 3]>,
    /// The score for max-T is `unit * key + offset`, give or take `margin`.
    unit: Rough,
    offset: Rough,
    margin: Rough,
}

#[derive(Default)]
struct Scratch {
    panel: Panel,
    sums: [Vec<Rough>; 2],
    /// The maxima, rounded down.
    bars: Vec<f32>,
    /// For each arrangement, the lanes in doubt.
    unsure: Vec<u16>,
    /// For each lane, the arrangements in doubt.
    doubts: [Vec<u32>; WIDTH],
    columns: Vec<f64>,
    keys: Vec<f64>,
}

pub struct Sieve<'a> {
    members: &'a [Member],
    arrangements: &'a Arrangements,
    welch: Option<Welch>,
    absolute: bool,
    bands: Vec<Band>,
}

impl<'a> Sieve<'a> {
    /// `None` unless every key is a sum, or every key Welch's t, and few of them tie.
    pub fn new(
        members: &'a [Member],
        counters: &[Counter],
        arrangements: &'a Arrangements,
        runner: &Runner,
    ) -> Result<Option<Self>> {
        let layout = &arrangements.layout;
        let is_welch = |plan: &Plan| {
            plan.frame.statistic.kind == Kind::WelchT
                && !layout.is_clustered()
                && !arrangements.flips()
        };
        let fits = |(member, counter): (&Member, &Counter)| {
            let plan = member.null.plan().filter(|plan| plan.kernel == Kernel::Subsets);
            let in_range = |unit: f64| (1e-15..1e15).contains(&unit.abs());
            member.own.is_none()
                && plan.is_some_and(|plan| plan.follows_the_sum() || is_welch(plan))
                && counter.standing.is_none_or(|standing| in_range(standing.unit))
        };
        let is_worthwhile = members.len() >= WIDTH && arrangements.count() > PILOT as f64;
        if !is_worthwhile || layout.units > MASK_TILE || !members.iter().zip(counters).all(fits) {
            return Ok(None);
        }
        let rounding = Panel::depth(layout.units) * f64::from(0.5 * f32::EPSILON);
        let size = |group: u32| members[0].null.outcome.ranges[group as usize].len() as f64;
        let welch = (!members[0].null.keys_are_sums()).then(|| {
            Welch::new(size(arrangements.marked), size(arrangements.marked ^ 1), rounding)
        });
        let absolute = counters[0].standing.is_some_and(|standing| standing.absolute);
        let mut sieve = Self { members, arrangements, welch, absolute, bands: Vec::new() };
        let (count, nanos) = (members.len().div_ceil(WIDTH), 50.0 * layout.units as f64);
        sieve.bands = runner.quietly().map(count, nanos, Vec::new, |scores, band, _| {
            Ok(sieve.band(band * WIDTH, counters, rounding, scores))
        })?;
        let (mut scratch, mut doubts, step) = (Scratch::default(), 0, count.div_ceil(8));
        sieve.load(&mut scratch, 0, PILOT, &[]);
        for band in sieve.bands.iter().step_by(step) {
            sieve.sift(band, &mut scratch);
            doubts += scratch.doubts.iter().map(Vec::len).sum::<usize>();
        }
        let tried = count.div_ceil(step) * WIDTH * PILOT;
        Ok((doubts as f64 <= MOST_DOUBT * tried as f64).then_some(sieve))
    }

    fn slots(&self) -> usize {
        1 + usize::from(self.welch.is_some())
    }

    fn padded(&self) -> usize {
        self.arrangements.layout.units.next_multiple_of(64)
    }

    fn band(&self, first: usize, counters: &[Counter], rounding: f64, own: &mut Vec<f64>) -> Band {
        let (units, padded) = (self.arrangements.layout.units, self.padded());
        let members = &self.members[first..self.members.len().min(first + WIDTH)];
        let mut band = Band {
            rough: vec![vec![Rough::default(); units]; self.slots()],
            scores: vec![0.0; members.len() * self.slots() * padded],
            ..Band::default()
        };
        for (lane, (Member { null, .. }, counter)) in
            members.iter().zip(&counters[first..]).enumerate()
        {
            let scores = &mut band.scores[lane * self.slots() * padded..];
            let plan = null.plan().expect("a sieve has plans");
            plan.write_scores(&null.outcome, self.arrangements, 0..units, scores, padded);
            own.clear();
            own.extend_from_slice(&scores[..units]);
            if let [_, squares] = &mut band.rough[..] {
                let mean = sum(own) / units as f64;
                own.iter_mut().for_each(|score| *score -= mean);
                let factor = 1.0 / dot(own, own).sqrt();
                own.iter_mut().for_each(|score| *score *= factor);
                squares
                    .iter_mut()
                    .zip(&*own)
                    .for_each(|(all, own)| all.0[lane] = (own * own) as f32);
            }
            band.rough[0].iter_mut().zip(&*own).for_each(|(all, &own)| all.0[lane] = own as f32);
            // The constant allows for scores too small for single precision.
            band.error.0[lane] =
                (rounding * sum_of(own, own, |score, _| score.abs()) + 1e-30) as f32;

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
            if let Some(standing) = counter.standing {
                let offset = -standing.zero * standing.unit;
                (band.unit.0[lane], band.offset.0[lane]) = (standing.unit as f32, offset as f32);
                band.margin.0[lane] = 4.0 * f32::EPSILON * offset.abs() as f32;
            }
        }
        band
    }

    fn load(&self, scratch: &mut Scratch, first: u64, count: usize, maxima: &[f64]) {
        scratch.panel.load(self.arrangements, 1, first, count);
        scratch.bars.clear();
        scratch.bars.extend(maxima.iter().map(|&maximum| (maximum as f32).next_down()));
        scratch.bars.resize(count, f32::INFINITY);
    }

    /// Lists each lane's doubts, and counts the other keys that lie below and above all its cuts.
    fn sift(&self, band: &Band, scratch: &mut Scratch) -> [Rough; 2] {
        let Scratch { panel, sums, bars, unsure, doubts, .. } = scratch;
        band.rough
            .iter()
            .zip(&mut *sums)
            .for_each(|(scores, sums)| panel.sum_roughly(scores, sums));
        unsure.clear();
        unsure.resize(bars.len().next_multiple_of(4), 0);
        let (first, second) = (&sums[0][..bars.len()], &sums[self.slots() - 1][..bars.len()]);
        let counts = dispatch!(level(), simd => match self.welch {
            None => self.sort_out(simd, band, bars, unsure, #[inline(always)] |place| {
                (first[place].load(simd), band.error.load(simd))
            }),
            Some(Welch { base, by_squares, by_sum, error }) => self.sort_out(simd, band, bars, unsure, #[inline(always)] |place| {
                let (s, q) = (first[place].load(simd), second[place].load(simd));
                let variance = q * by_squares + base - s * s * by_sum;
                // Nearer zero the bound below fails; NaN leaves the key in doubt.
                let variance = variance.simd_gt(4.0 * error).select(variance, f32x16::splat(simd, f32::NAN));
                let factor = f32x16::splat(simd, 1.0) / variance.sqrt();
                let key = s * factor;
                (key, factor * (band.error.load(simd) * 1.25 + key.abs() * factor * error))
            }),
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
        band: &Band,
        bars: &[f32],
        unsure: &mut [u16],
        rough: impl Fn(usize) -> (f32x16<S>, f32x16<S>),
    ) -> [Rough; 2] {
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
            let is_lesser = (score + (error * unit.abs() + margin)).simd_lt(bar);
            let (below, above) =
                (most.simd_lt(lowest) & is_lesser, least.simd_gt(highest) & is_lesser);
            let between = least.simd_gt(low) & most.simd_lt(high) & is_lesser;
            counts = [
                below.select(counts[0] + 1.0, counts[0]),
                above.select(counts[1] + 1.0, counts[1]),
            ];
            *unsure = (!(below | above | between).to_bitmask() & used) as u16;
        }
        [Rough(counts[0].to_array()), Rough(counts[1].to_array())]
    }

    /// Sets `scratch.keys` to the full keys of one lane's doubts.
    fn resolve(&self, band: &Band, lane: usize, member: &Member, scratch: &mut Scratch) {
        let Scratch { panel, doubts, columns, keys, .. } = scratch;
        let (places, padded) = (&doubts[lane], self.padded());
        let stride = places.len().next_multiple_of(LANES);
        columns.resize(self.slots() * stride, 0.0);
        keys.resize(places.len(), 0.0);
        if places.is_empty() {
            return;
        }
        let scores = band.scores[lane * self.slots() * padded..].chunks(padded);
        dispatch!(level(), simd => for (scores, column) in scores.zip(columns.chunks_mut(stride)) {
            for (sum, &place) in column.iter_mut().zip(places) {
                *sum = masked_sum(simd, scores, panel.mask(place as usize));
            }
        });
        let plan = member.null.plan().expect("a sieve has plans");
        member.null.finish(plan, columns, stride, keys, &mut []);
    }

    /// Counts `total` arrangements, and raises `maxima` unless it is empty.
    pub fn tally(
        &self,
        counters: &mut [Counter],
        total: u64,
        maxima: &mut [f64],
        steps_down: bool,
        runner: &Runner,
    ) -> Result<()> {
        let units = self.arrangements.layout.units;
        let nanos =
            units as f64 + self.bands.len() as f64 * (2.0 + 0.05 * (units * self.slots()) as f64);
        let pace = Pace { nanos, least: Panel::most_arrangements(units, 1) };
        in_chunks(
            counters,
            total,
            vec![maxima],
            pace,
            runner,
            |chunk, scratch: &mut Scratch, runner| {
                let maxima = &mut *chunk.outputs[0];
                self.load(scratch, chunk.first, chunk.count, maxima);
                for (first, band) in (0..).step_by(WIDTH).zip(&self.bands) {
                    runner.check()?;
                    let [below, above] = self.sift(band, scratch);
                    for (lane, stand_ins) in band.stand_ins.iter().enumerate() {
                        let member = first + lane;
                        self.resolve(band, lane, &self.members[member], scratch);
                        let mut counter =
                            Counter { counts: Counts::default(), ..chunk.counters[member] };
                        let [below, above] = [below.0[lane], above.0[lane]].map(f64::from);
                        let between = (chunk.count - scratch.keys.len()) as f64 - below - above;
                        let settled = stand_ins.iter().copied().zip([below, between, above]);
                        for (key, copies) in
                            settled.chain(scratch.keys.iter().map(|&key| (key, 1.0)))
                        {
                            counter.add_weighted(key, copies);
                        }
                        if let Some(standing) = &counter.standing {
                            for (&place, &key) in scratch.doubts[lane].iter().zip(&scratch.keys) {
                                let maximum = &mut maxima[place as usize];
                                *maximum = maximum.max(standing.score(key));
                                scratch.bars[place as usize] = (*maximum as f32).next_down();
                            }
                            counter.counts.outranked =
                                if steps_down { standing.outranked(maxima) } else { 0.0 };
                        }
                        chunk.found.push((member, counter.counts));
                    }
                }
                Ok(())
            },
        )
    }
}
