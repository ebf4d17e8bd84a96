//! Runs of consecutive units, for serially dependent data.

use std::ops::Range;

use super::Layout;
use crate::Result;
use crate::error::ensure;
use crate::random::{Geometric, Rng, Stream, Uniform};
use crate::statistic::LANES;
use crate::vector::vectorised;

/// How blocks are cut from a series.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum BlockKind {
    /// Geometric lengths; blocks wrap around the end.
    Stationary,
    /// One length; blocks stay inside the series.
    Moving,
    /// One length; blocks wrap around the end.
    Circular,
}

/// A block bootstrap in which each stratum is one series.
pub struct Blocks {
    pub length: f64,
    geometric: Option<Geometric>,
    /// The law of a block's start, for each stratum.
    starts: Vec<Uniform>,
}

impl Blocks {
    pub fn new(layout: &Layout, kind: BlockKind, length: f64) -> Result<Self> {
        let sizes = layout.strata.iter().map(|stratum| stratum.units.len());
        let shortest = sizes.clone().min().unwrap_or(0);
        ensure!(
            length >= 1.0 && length <= shortest as f64,
            "the block length must lie between 1 and the length of the series, {shortest}; got {length}"
        );
        let stationary = kind == BlockKind::Stationary;
        ensure!(
            stationary || length.fract() == 0.0,
            "moving and circular blocks need a whole length; got {length}"
        );
        let overhang = if kind == BlockKind::Moving { length as usize - 1 } else { 0 };
        Ok(Self {
            length,
            geometric: stationary.then(|| Geometric::new(length)),
            starts: sizes.map(|size| Uniform::new((size - overhang) as u32)).collect(),
        })
    }

    /// Visits the runs of units that, joined, make the resample of one stratum.
    #[inline(always)]
    pub fn each_run(
        &self,
        layout: &Layout,
        stratum: usize,
        stream: &mut Stream,
        mut visit: impl FnMut(Range<usize>),
    ) {
        let Range { start: first, end } = layout.strata[stratum].units;
        let (starts, mut local) = (self.starts[stratum], stream.clone());
        let mut owed = end - first;
        while owed > 0 {
            let start = first + starts.one(&mut local);
            let length = match &self.geometric {
                Some(law) => law.of(local.next_u64()),
                None => self.length as usize,
            };
            let length = length.min(owed);
            owed -= length;
            if start + length <= end {
                visit(start..start + length);
            } else {
                visit(start..end);
                visit(first..first + start + length - end);
            }
        }
        *stream = local;
    }

    /// Marks the ends of runs in zeroed `marks`, whose running sum is then how often each unit
    /// occurs. As bytes, those of a long series stay in the cache.
    pub fn mark(&self, layout: &Layout, mut stream: Stream, marks: &mut [i8]) {
        for stratum in 0..layout.strata.len() {
            self.each_run(layout, stratum, &mut stream, |run| {
                marks[run.start] += 1;
                marks[run.end] -= 1;
            });
        }
    }

    /// Sets zeroed `counts` to how often each unit occurs in up to eight resamples, a byte for each.
    pub fn count_abreast(
        &self,
        layout: &Layout,
        streams: impl Iterator<Item = Stream>,
        marks: &mut Vec<i8>,
        counts: &mut [u64],
    ) {
        marks.clear();
        marks.resize(LANES * (layout.units + 1), 0);
        for (stream, marks) in streams.zip(marks.chunks_mut(layout.units + 1)) {
            self.mark(layout, stream, marks);
        }
        let lanes: [_; LANES] =
            std::array::from_fn(|lane| &marks[lane * (layout.units + 1)..][..counts.len()]);
        // What one byte borrows from the next, the running sum returns.
        vectorised!(|| for (unit, count) in counts.iter_mut().enumerate() {
            for (lane, marks) in lanes.iter().enumerate() {
                *count = count.wrapping_add((marks[unit] as u64) << (8 * lane));
            }
        });
        let mut sum = 0u64;
        for count in counts {
            sum = sum.wrapping_add(*count);
            *count = sum;
        }
    }

    /// Visits the units of one resample, in order.
    pub fn each(&self, layout: &Layout, mut stream: Stream, mut visit: impl FnMut(usize)) {
        for stratum in 0..layout.strata.len() {
            self.each_run(layout, stratum, &mut stream, |run| run.for_each(&mut visit));
        }
    }
}
