//! The permutation tests of Freedman and Lane, Manly, and ter Braak, which differ only in the vector
//! that they rearrange. A case is one hypothesis about one response. With n rows and p columns, each
//! arrangement costs n p for the coordinates of a case, by the cheapest of three methods.
//!
//! One or two cases are rearranged singly, eight arrangements to a vector. A few more go side by
//! side, eight cases to a vector. For many responses it is cheaper to rearrange the basis the
//! inverse way, once for all of them; each hypothesis then costs only a small correction.

use std::ops::Range;

use crate::Result;
use crate::inference::tally::Tally;
use crate::kernel::products::{Sources, dots, dots_across, tiles, write_sources};
use crate::model::response::Response;
use crate::model::wald::{Case, WaldStatistic};
use crate::numeric::real::{LANES, Lanes};
use crate::numeric::vector::{add_multiple, combination};
use crate::run::kernel::{Accumulator, Algorithm, Kernel, length, of_function};
use crate::run::threads::{Cost, Runner};
use crate::scheme::arrangements::{Arrangements, Placement};

/// The bytes of rearranged vectors that one thread holds.
const MOVED_BYTES: usize = 1 << 19;

/// Cases in order of response, under shared arrangements.
pub struct Cases<'a> {
    pub wald: WaldStatistic<'a>,
    pub responses: Vec<Response>,
    pub cases: Vec<Case>,
    pub arrangements: &'a Arrangements,
    /// The space's unit for each unit of the arrangements, if that is not its number.
    pub units: Option<&'a [u32]>,
}

/// A tile of residuals, with its active cases and their lanes.
type OutcomeTile = (Vec<Lanes>, Vec<(usize, usize)>);

struct Interleaved {
    /// What eight cases rearrange, then its negative if signs flip.
    pool: Vec<Lanes>,
    cases: Vec<usize>,
    /// Their coordinates along the leading basis vectors that are still, such as the constant.
    still: Vec<Lanes>,
}

enum Ready {
    /// Each active case, and what it rearranges.
    Direct(Vec<(usize, Vec<f64>)>),
    /// The tiles of the basis past its still vectors, and the cases by eights.
    Interleaved(Vec<Vec<Lanes>>, Vec<Interleaved>),
    Shared(Vec<OutcomeTile>),
}

impl Cases<'_> {
    /// Whether no exchange changes `vector`.
    fn is_still(&self, vector: &[f64]) -> bool {
        !self.arrangements.flips() && self.wald.space.is_invariant(vector)
    }

    fn interleaved(
        &self,
        (basis, bands): (&[Vec<Lanes>], &[Interleaved]),
        (sources, products): (&mut Vec<u32>, &mut Vec<f64>),
        part: &Range<u64>,
        runner: &Runner,
        mut visit: impl FnMut(usize, &[f64]),
    ) -> Result<()> {
        let (wald, stride) = (&self.wald, length(part).next_multiple_of(LANES));
        let (units, rank, apart) = (wald.space.units(), wald.space.rank(), LANES * stride);
        sources.resize(units * length(part), 0);
        let mut placement = Placement::default();
        for (number, sources) in (part.start..).zip(sources.chunks_mut(units)) {
            write_sources(self.arrangements, self.units, false, number, &mut placement, sources);
        }
        let (mut keys, mut sums) = (vec![0.0; length(part)], Default::default());
        products.resize(rank * apart, 0.0);
        for Interleaved { pool, cases, still } in bands {
            for (out, still) in products.chunks_mut(apart).zip(still) {
                out.chunks_mut(stride).zip(still.0).for_each(|(out, still)| out.fill(still));
            }
            let moving = products[still.len() * apart..].chunks_mut(LANES * apart);
            for (tile, out) in basis.iter().zip(moving) {
                runner.check()?;
                for (start, two) in (0..).step_by(2).zip(sources.chunks(2 * units)) {
                    // A last, odd arrangement is taken twice, into the padding.
                    let two = [&two[..units], &two[two.len() - units..]];
                    dots_across(tile, out.len() / apart, pool, two, &mut sums);
                    for ((first, second), out) in
                        sums[0].iter().zip(&sums[1]).zip(out.chunks_mut(apart))
                    {
                        for lane in 0..cases.len() {
                            out[lane * stride + start..][..2]
                                .copy_from_slice(&[first.0[lane], second.0[lane]]);
                        }
                    }
                }
            }
            for (lane, &case) in cases.iter().enumerate() {
                let base = (&products[lane * stride..], apart);
                wald.statistics(&self.cases[case], base, &[], &mut [], &mut keys);
                visit(case, &keys);
            }
        }
        Ok(())
    }
}

type Room = (Sources, Vec<Vec<Lanes>>, Vec<u32>, Vec<f64>);

impl Cases<'_> {
    /// The kernel of the `active` cases.
    pub fn kernel(&self, active: &[usize]) -> Box<dyn Kernel<Tally> + '_> {
        let (ready, cost) = self.ready(active);
        of_function(
            (Algorithm::PermutedResiduals, cost),
            move |room, tile: Range<u64>, into: &mut Tally, runner| {
                self.fill(&ready, room, &tile, runner, |case, keys| {
                    into.update(case, tile.start, keys, keys)
                })
            },
        )
    }

    fn ready(&self, active: &[usize]) -> (Ready, Cost) {
        let Self { wald, responses, cases, .. } = self;
        let (units, rank) = (wald.space.units(), wald.space.rank());
        let by_response: Vec<&[usize]> =
            active.chunk_by(|&a, &b| cases[a].response == cases[b].response).collect();
        let shares = !wald.reads_vectors() && by_response.len() >= LANES.max(2 * rank);
        let least = (MOVED_BYTES / (8 * units * if shares { rank } else { 1 })).clamp(LANES, 1024);
        if !shares {
            let vector =
                |&case: &usize| wald.rearranged(&cases[case], &responses[cases[case].response]);
            let nanos = units as f64 * (1.0 + active.len() as f64 * (0.4 + 0.02 * rank as f64));
            if wald.reads_vectors() || active.len() < 3 {
                let vectors = active.iter().map(|case| (*case, vector(case))).collect();
                return (Ready::Direct(vectors), Cost::each(nanos).about(least.min(32)));
            }
            let basis = &wald.space.basis.vectors;
            let (still, moving) =
                basis.split_at(basis.iter().take_while(|vector| self.is_still(vector)).count());
            let interleaved = |active: &[usize]| {
                let mut pool = tiles(&active.iter().map(vector).collect::<Vec<_>>()).remove(0);
                let still = still.iter().map(|vector| combination(vector, &pool)).collect();
                if self.arrangements.flips() {
                    pool.extend_from_within(..);
                    pool[units..].iter_mut().for_each(|row| *row = -*row);
                }
                Interleaved { pool, cases: active.to_vec(), still }
            };
            let ready =
                Ready::Interleaved(tiles(moving), active.chunks(LANES).map(interleaved).collect());
            return (ready, Cost::each(nanos).about(least.min(128)));
        }
        let band = |band: &[&[usize]]| {
            let residuals: Vec<_> = band
                .iter()
                .map(|of_response| &responses[cases[of_response[0]].response].residuals)
                .collect();
            let lanes = band
                .iter()
                .enumerate()
                .flat_map(|(lane, of_response)| of_response.iter().map(move |&case| (case, lane)));
            (tiles(&residuals).remove(0), lanes.collect())
        };
        let nanos = 0.02 * (units * rank * by_response.len()) as f64 + active.len() as f64;
        (
            Ready::Shared(by_response.chunks(LANES).map(band).collect()),
            Cost::each(nanos).about(least),
        )
    }

    fn fill(
        &self,
        ready: &Ready,
        (sources, moved, rows, products): &mut Room,
        part: &Range<u64>,
        runner: &Runner,
        mut visit: impl FnMut(usize, &[f64]),
    ) -> Result<()> {
        let (wald, stride, mut keys) =
            (&self.wald, length(part).next_multiple_of(LANES), vec![0.0; length(part)]);
        let basis = &wald.space.basis.vectors;
        let mut load = |inverse| {
            sources.load(self.arrangements, self.units, inverse, part.start, length(part))
        };
        moved.resize_with(basis.len(), Vec::new);
        let bands = match ready {
            Ready::Shared(bands) => {
                load(true);
                bands
            }
            Ready::Interleaved(basis, bands) => {
                return self.interleaved((basis, bands), (rows, products), part, runner, visit);
            }
            Ready::Direct(direct) => {
                load(false);
                for (case, vector) in direct {
                    runner.check()?;
                    sources.gather(vector, &mut moved[0]);
                    wald.coordinates(&moved[0], products, stride);
                    wald.statistics(
                        &self.cases[*case],
                        (products, stride),
                        &[],
                        &mut moved[0],
                        &mut keys,
                    );
                    visit(*case, &keys);
                }
                return Ok(());
            }
        };
        // For each hypothesis and moved direction, the coordinates of that direction rearranged.
        let mut shifts: Vec<Vec<Vec<f64>>> = wald
            .hypotheses
            .iter()
            .map(|hypothesis| vec![vec![0.0; basis.len() * stride]; hypothesis.moved.len()])
            .collect();
        for (place, (vector, moved)) in basis.iter().zip(&mut *moved).enumerate() {
            sources.gather(vector, moved);
            wald.coordinates(moved, products, stride);
            for (direction, shift) in wald
                .hypotheses
                .iter()
                .zip(&mut shifts)
                .flat_map(|(hypothesis, shifts)| hypothesis.moved.iter().zip(shifts))
            {
                for (&weight, products) in direction.iter().zip(products.chunks(stride)) {
                    add_multiple(&mut shift[place * stride..][..stride], products, weight);
                }
            }
        }
        // Residuals have no part along a basis vector that no exchange changes.
        let still: Vec<bool> = basis.iter().map(|vector| self.is_still(vector)).collect();
        let apart = LANES * stride;
        products.clear();
        products.resize(basis.len() * apart, 0.0);
        for (tile, lanes) in bands {
            runner.check()?;
            for ((moved, out), _) in moved
                .iter()
                .zip(products.chunks_mut(apart))
                .zip(&still)
                .filter(|(_, still)| !**still)
            {
                dots(tile, moved, out, stride);
            }
            for &(number, lane) in lanes {
                let case = &self.cases[number];
                wald.statistics(
                    case,
                    (&products[lane * stride..], apart),
                    &shifts[case.hypothesis],
                    &mut [],
                    &mut keys,
                );
                visit(number, &keys);
            }
        }
        Ok(())
    }
}
