//! Tallies many outcomes under shared arrangements, in full or until each is stopped.

use std::ops::Range;
use std::sync::Mutex;

use crate::Result;
use crate::inference::{Counts, Stopper, TailCounts};
use crate::run::{Cost, Runner};
use crate::statistic::LANES;

/// The most keys that are held at once.
pub const ROUND: usize = 1 << 20;

/// How many resamples the next round of a stopping rule draws. Doubling wastes half at most.
pub fn next_round(done: u64, total: u64, most: usize) -> usize {
    done.max(128).min(most as u64).min(total - done) as usize
}

/// Some arrangements, and whether their statistics are wanted beside their keys.
#[derive(Clone, Copy)]
pub struct Part {
    pub first: u64,
    pub count: usize,
    pub wants_statistics: bool,
}

/// Computes the keys of a block of outcomes, its members.
pub trait Producer: Sync {
    type Ready: Sync;
    type Scratch: Default;

    /// Prepares the `active` members. The cost's least chunk is also the longest that fits.
    fn ready(&self, active: &[usize], runner: &Runner) -> Result<(Self::Ready, Cost)>;

    /// Calls `visit(member, keys, statistics)` on each active member, in their order.
    fn produce(
        &self,
        ready: &Self::Ready,
        scratch: &mut Self::Scratch,
        part: Part,
        runner: &Runner,
        visit: impl FnMut(usize, &[f64], &[f64]),
    ) -> Result<()>;
}

/// What is gathered beside the counts.
pub struct Gathering<'a> {
    /// The running maxima of each family.
    pub maxima: Vec<&'a mut [f64]>,
    /// The family of each member.
    pub family_of: Vec<usize>,
    pub steps_down: bool,
    /// Whether maxima are taken of keys, or else of statistics.
    pub compares_keys: bool,
    pub keep: bool,
}

/// Counts `total` arrangements, and returns each member's statistics if they are kept.
pub fn in_full<P: Producer>(
    producer: &P,
    counters: &mut [TailCounts],
    total: u64,
    gathering: Gathering,
    runner: &Runner,
) -> Result<Vec<Vec<f64>>> {
    let Gathering { mut maxima, family_of, steps_down, compares_keys, keep } = gathering;
    let (ready, cost) = producer.ready(&(0..counters.len()).collect::<Vec<_>>(), runner)?;
    let (families, wants_statistics) =
        (maxima.len(), keep || (!compares_keys && !maxima[0].is_empty()));
    let mut kept = vec![vec![0.0; if keep { total as usize } else { 0 }]; counters.len()];
    let mut outputs: Vec<&mut [f64]> = maxima.iter_mut().map(|maxima| &mut **maxima).collect();
    outputs.extend(kept.iter_mut().filter(|_| keep).map(Vec::as_mut_slice));
    in_chunks(counters, total, outputs, cost, runner, |chunk, scratch, runner| {
        let Chunk { first, count, counters, ref mut outputs, ref mut found } = *chunk;
        let part = Part { first, count, wants_statistics };
        producer.produce(&ready, scratch, part, runner, |member, keys, statistics| {
            let mut counts = counters[member].count(keys);
            if let Some(max_t) = &counters[member].max_t {
                let maxima = &mut *outputs[family_of[member]];
                max_t.absorb(if compares_keys { keys } else { statistics }, maxima);
                counts.outranked = if steps_down { max_t.outranked(maxima) } else { 0.0 };
            }
            if keep {
                outputs[families + member].copy_from_slice(statistics);
            }
            found.push((member, counts));
        })
    })?;
    Ok(kept)
}

/// Some arrangements, with their part of each output.
pub struct Chunk<'a, 'b> {
    pub first: u64,
    pub count: usize,
    pub counters: &'a [TailCounts],
    pub outputs: &'a mut [&'b mut [f64]],
    /// Each member's counts over these arrangements, for the work to fill.
    pub found: Vec<(usize, Counts)>,
}

/// Sets the counts of `counters` to the totals of what `work` finds in chunks of `cost.least`.
pub fn in_chunks<S: Default>(
    counters: &mut [TailCounts],
    total: u64,
    outputs: Vec<&mut [f64]>,
    cost: Cost,
    runner: &Runner,
    work: impl Fn(&mut Chunk, &mut S, &Runner) -> Result<()> + Sync,
) -> Result<()> {
    let counts = Mutex::new(vec![Counts::default(); counters.len()]);
    let all = runner.stage(total as usize, outputs, |own, outputs| {
        let runner = runner.at_most(cost.least);
        runner.fill_each(
            outputs,
            own.len(),
            cost,
            S::default,
            |scratch, part, outputs, runner| {
                let (first, found) =
                    ((own.start + part.start) as u64, Vec::with_capacity(counters.len()));
                let mut chunk = Chunk { first, count: part.len(), counters, outputs, found };
                work(&mut chunk, scratch, runner)?;
                let mut counts = counts.lock().unwrap();
                chunk.found.iter().for_each(|(member, found)| counts[*member].merge(found));
                Ok(())
            },
        )?;
        Ok(counts.into_inner().unwrap().into_iter().flat_map(Counts::to_array).collect())
    })?;
    for (counter, counts) in counters.iter_mut().zip(all.chunks(Counts::LEN)) {
        counter.counts = Counts::from_slice(counts);
    }
    Ok(())
}

/// Counts each member until `stopper` ends its test, or `total` arrangements are drawn.
pub fn until_stopped<P: Producer>(
    producer: &P,
    counters: &mut [TailCounts],
    total: u64,
    stopper: &mut Stopper,
    runner: &Runner,
) -> Result<()> {
    by_outcome(counters, runner, |members, counters| {
        in_rounds(producer, members, counters, total, stopper, runner)
    })
}

/// When a test stops depends on all that came before, so processes share out the outcomes.
fn by_outcome(
    counters: &mut [TailCounts],
    runner: &Runner,
    work: impl FnOnce(Range<usize>, &mut [TailCounts]) -> Result<()>,
) -> Result<()> {
    const WIDTH: usize = Counts::LEN + 1;
    let mut states = vec![0.0; counters.len() * WIDTH];
    runner.stage(counters.len(), vec![&mut states], |members, mut states| {
        work(members.clone(), counters)?;
        for (state, counter) in states[0].chunks_mut(WIDTH).zip(&counters[members]) {
            state[0] = counter.stopped.unwrap_or(0.0);
            state[1..].copy_from_slice(&counter.counts.to_array());
        }
        Ok(Vec::new())
    })?;
    for (counter, state) in counters.iter_mut().zip(states.chunks(WIDTH)) {
        (counter.stopped, counter.counts) =
            ((state[0] > 0.0).then_some(state[0]), Counts::from_slice(&state[1..]));
    }
    Ok(())
}

fn in_rounds<P: Producer>(
    producer: &P,
    members: Range<usize>,
    counters: &mut [TailCounts],
    total: u64,
    stopper: &mut Stopper,
    runner: &Runner,
) -> Result<()> {
    let (mut active, mut done): (Vec<usize>, _) = (members.collect(), 0);
    let (mut all_keys, mut places) = (Vec::new(), vec![0; counters.len()]);
    while done < total && !active.is_empty() {
        let round = next_round(done, total, (2 * ROUND / active.len()).max(LANES));
        let (ready, cost) = producer.ready(&active, runner)?;
        active.iter().enumerate().for_each(|(place, &member)| places[member] = place);
        all_keys.resize(active.len() * round, 0.0);
        let outputs = all_keys.chunks_mut(round).collect();
        runner.at_most(cost.least).fill_each(
            outputs,
            round,
            cost,
            P::Scratch::default,
            |scratch, part, outputs, runner| {
                let part = Part {
                    first: done + part.start as u64,
                    count: part.len(),
                    wants_statistics: false,
                };
                producer.produce(&ready, scratch, part, runner, |member, keys, _| {
                    outputs[places[member]].copy_from_slice(keys)
                })
            },
        )?;
        done += round as u64;
        stopper.prepare(done, runner)?;
        active
            .iter()
            .zip(all_keys.chunks(round))
            .for_each(|(&member, keys)| stopper.feed(&mut counters[member], keys));
        active.retain(|&member| counters[member].stopped.is_none());
    }
    Ok(())
}
