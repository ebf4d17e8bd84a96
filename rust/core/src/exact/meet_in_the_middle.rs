//! Meet in the middle (Horowitz and Sahni 1974): counts the subsets whose sum lies below a cut.
//!
//! Each half of the scores lists its subset sums in order, by merging. Two pointers then count the
//! pairs below the cut in one pass. Time and memory are about 2^(n/2), against 2^n for listing. It
//! is chosen for the exact test of one sum, where the shift algorithm does not apply or costs more.

use crate::exact::urn::Urn;
use crate::memory::reserve;
use crate::run::threads::Runner;
use crate::{Error, Result};

/// The most sums of the two halves together.
const MAX_SUMS: f64 = 1e7;

/// The sorted sums of both halves. One urn straddles the middle, so there is a pair of lists for
/// each way to split its subset between them.
pub struct MeetInTheMiddle(Vec<[Vec<f64>; 2]>);

/// Builds both halves from `one`, the empty subset, where `grow(without, with, score)` joins the
/// subsets that leave a score out to those that gain it. `L` is a list of sums, or only its
/// length when the cost is estimated.
fn build<L: Default + Clone>(
    urns: &[Urn],
    one: L,
    mut grow: impl FnMut(&L, &L, f64) -> Result<L>,
) -> Result<Vec<[L; 2]>> {
    let mut before = urns.iter().map(|urn| urn.scores.len()).sum::<usize>() / 2;
    let mut middle = 0;
    while before >= urns[middle].scores.len() {
        (before, middle) = (before - urns[middle].scores.len(), middle + 1);
    }
    let mut extend = |start: L, urn: &Urn, scores: &[f64]| -> Result<Vec<L>> {
        let mut by_size = vec![L::default(); urn.taken.unwrap_or(0) + 1];
        by_size[0] = start;
        for (seen, &score) in scores.iter().enumerate() {
            let Some(taken) = urn.taken else {
                by_size[0] = grow(&by_size[0], &by_size[0], score)?;
                continue;
            };
            let needed = (taken + seen + 1).saturating_sub(urn.scores.len());
            for size in (needed.max(1)..=taken.min(seen + 1)).rev() {
                by_size[size] = grow(&by_size[size], &by_size[size - 1], score)?;
            }
            if needed > 0 {
                by_size[needed - 1] = L::default();
            }
        }
        Ok(by_size)
    };
    let mut half = |whole: &[Urn], part: &[f64]| {
        let mut sums = one.clone();
        for urn in whole {
            sums = extend(sums, urn, urn.scores)?.pop().unwrap_or_default();
        }
        extend(sums, &urns[middle], part)
    };
    let (first, second) = urns[middle].scores.split_at(before);
    let (left, right) = (half(&urns[..middle], first)?, half(&urns[middle + 1..], second)?);
    Ok(left.into_iter().zip(right.into_iter().rev()).map(Into::into).collect())
}

impl MeetInTheMiddle {
    /// Rough nanoseconds; infinite where the memory would be too much.
    pub fn nanos(urns: &[Urn]) -> f64 {
        let mut steps = 0.0;
        let sizes = build(urns, 1.0, |without: &f64, with, _| {
            steps += without + with;
            if without + with <= MAX_SUMS { Ok(without + with) } else { Err(Error::Cancelled) }
        });
        let held = sizes.map_or(f64::INFINITY, |sizes| sizes.iter().flatten().sum());
        if held <= MAX_SUMS { 2.0 * steps + 8.0 * held } else { f64::INFINITY }
    }

    pub fn new(urns: &[Urn], runner: &Runner) -> Result<Self> {
        let merge = |without: &Vec<f64>, with: &Vec<f64>, score: f64| {
            runner.check()?;
            let (mut merged, mut a, mut b) = (Vec::new(), 0, 0);
            reserve(&mut merged, without.len() + with.len())?;
            while a < without.len() && b < with.len() {
                let first = without[a] <= with[b] + score;
                merged.push(if first { without[a] } else { with[b] + score });
                (a, b) = (a + usize::from(first), b + usize::from(!first));
            }
            merged.extend(&without[a..]);
            merged.extend(with[b..].iter().map(|sum| sum + score));
            Ok(merged)
        };
        build(urns, vec![0.0], merge).map(Self)
    }

    pub fn total(&self) -> f64 {
        self.0.iter().map(|[left, right]| left.len() as f64 * right.len() as f64).sum()
    }

    /// How many subsets have a sum that passes `is_low`, which holds up to some sum and not beyond.
    pub fn count(&self, is_low: impl Fn(f64) -> bool) -> f64 {
        let mut count = 0;
        for [left, right] in &self.0 {
            let (mut next, mut fitting) = (0, right.len());
            while next < left.len() && fitting > 0 {
                let low = is_low(left[next] + right[fitting - 1]);
                count += if low { fitting as u64 } else { 0 };
                (next, fitting) = (next + usize::from(low), fitting - usize::from(!low));
            }
        }
        count as f64
    }
}
