//! The shift algorithm (Streitberg and Röhmel 1986): the law of a sum of scores that lie on a grid.
//!
//! Row j of a table counts the subsets of j scores by their sum. Each new score adds row j - 1,
//! shifted by that score, to row j. Taking m of n scores whose sums span w steps costs n m w
//! additions and m w numbers; strata are then convolved. It is chosen for the exact test of one sum
//! of multiples of one half, such as ranks or typed decimals.

use crate::Result;
use crate::exact::urn::Urn;
use crate::memory::check_room;
use crate::numeric::vector::add_multiple;
use crate::random::discrete::{Hypergeometric, Law};
use crate::run::threads::Runner;

/// The most numbers in the table of one urn, or in the law of the whole sum.
const MAX_CELLS: f64 = 1e7;

/// An urn as steps above its least score, in ascending order.
struct Steps {
    steps: Vec<u64>,
    taken: usize,
    /// Whether `taken` counts the scores that are left, which are the fewer.
    reversed: bool,
}

pub struct ShiftAlgorithm {
    urns: Vec<Steps>,
    /// The least possible sum, and the distance between neighbouring ones.
    least: f64,
    step: f64,
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl ShiftAlgorithm {
    /// Sums of the scores must be exact in an `f64`.
    pub fn new(urns: &[Urn]) -> Self {
        let (mut all, mut least) = (Vec::new(), 0.0);
        let mut add = |mut scores: Vec<f64>, taken: usize| {
            scores.sort_unstable_by(f64::total_cmp);
            least += scores[..taken].iter().sum::<f64>();
            let reversed = 2 * taken > scores.len();
            let steps = scores.iter().map(|score| (2.0 * (score - scores[0])) as u64).collect();
            all.push(Steps {
                steps,
                taken: if reversed { scores.len() - taken } else { taken },
                reversed,
            });
        };
        for urn in urns {
            match urn.taken {
                Some(taken) => add(urn.scores.to_vec(), taken),
                None => urn.scores.iter().for_each(|&score| add(vec![0.0, score], 1)),
            }
        }
        all.retain(|urn| urn.range() > 0);
        let common =
            all.iter().flat_map(|urn| &urn.steps).fold(0, |common, &step| gcd(step, common)).max(1);
        all.iter_mut().flat_map(|urn| &mut urn.steps).for_each(|step| *step /= common);
        // Narrow laws first keep the running law short for longest.
        all.sort_by_cached_key(Steps::range);
        Self { urns: all, least, step: 0.5 * common as f64 }
    }

    /// Rough nanoseconds; infinite where the memory would be too much.
    pub fn nanos(&self) -> f64 {
        let (mut nanos, mut width) = (0.0, 1.0);
        for urn in &self.urns {
            let (size, taken, range) =
                (urn.steps.len() as f64, urn.taken as f64, urn.range() as f64);
            let ways = (0..urn.taken)
                .map(|before| (size - before as f64) / (before + 1) as f64)
                .product::<f64>();
            if urn.marked().is_none() {
                nanos += if taken * range <= MAX_CELLS && ways.is_finite() {
                    size * taken * (3.0 + 0.05 * range)
                } else {
                    f64::INFINITY
                };
            }
            nanos += range + 0.3 * width * ways.min(range + 1.0);
            width += range;
        }
        if width <= MAX_CELLS { nanos + 5.0 * width } else { f64::INFINITY }
    }

    /// Each sum that can occur, and its chance.
    pub fn law(&self, runner: &Runner) -> Result<(Vec<f64>, Vec<f64>)> {
        let (mut law, mut next) = (vec![1.0], Vec::new());
        for urn in &self.urns {
            let rows = if urn.marked().is_some() { 1 } else { urn.taken + 1 };
            check_room(1, 6 * law.len() + (rows + 6) * urn.range() as usize)?;
            let of_urn = urn.law(runner)?;
            next.clear();
            next.resize(law.len() + of_urn.len() - 1, 0.0);
            for (offset, &chance) in of_urn.iter().enumerate().filter(|(_, chance)| **chance > 0.0)
            {
                runner.check()?;
                add_multiple(&mut next[offset..], &law, chance);
            }
            std::mem::swap(&mut law, &mut next);
        }
        let possible = law.into_iter().enumerate().filter(|(_, chance)| *chance > 0.0);
        Ok(possible.map(|(steps, chance)| (self.least + steps as f64 * self.step, chance)).unzip())
    }
}

impl Steps {
    fn range(&self) -> u64 {
        let (least, most) =
            (&self.steps[..self.taken], &self.steps[self.steps.len() - self.taken..]);
        most.iter().sum::<u64>() - least.iter().sum::<u64>()
    }

    /// Where there are two distinct scores, how many are the higher.
    fn marked(&self) -> Option<usize> {
        let lower = self.steps.partition_point(|&step| step == 0);
        (self.steps.get(lower) == self.steps.last()).then_some(self.steps.len() - lower)
    }

    /// The chance of each sum from the least to the greatest.
    fn law(&self, runner: &Runner) -> Result<Vec<f64>> {
        let Self { steps, taken, .. } = self;
        let mut law = if let Some(marked) = self.marked() {
            let counts = Hypergeometric {
                total: steps.len() as u64,
                marked: marked as u64,
                drawn: *taken as u64,
            };
            let Law { first, chances } = counts.law(f64::MIN_POSITIVE);
            let (skipped, apart) = (
                first as usize - (marked + taken).saturating_sub(steps.len()),
                steps[steps.len() - 1] as usize,
            );
            let mut law = vec![0.0; self.range() as usize + 1];
            law.iter_mut()
                .step_by(apart)
                .skip(skipped)
                .zip(chances)
                .for_each(|(slot, chance)| *slot = chance);
            law
        } else {
            // Row j counts the subsets of j scores so far, by how far their sum exceeds the least.
            let mut rows = vec![Vec::new(); taken + 1];
            rows[0].push(1.0);
            for (seen, step) in steps.iter().enumerate() {
                runner.check()?;
                let needed = (taken + seen + 1).saturating_sub(steps.len()).max(1);
                for size in (needed..=(seen + 1).min(*taken)).rev() {
                    let [smaller, row] = rows.get_disjoint_mut([size - 1, size]).expect("two rows");
                    let offset = (step - steps[size - 1]) as usize;
                    row.resize(row.len().max(offset + smaller.len()), 0.0);
                    add_multiple(&mut row[offset..], smaller, 1.0);
                }
            }
            let total: f64 = rows[*taken].iter().sum();
            rows[*taken].iter().map(|ways| ways / total).collect()
        };
        if self.reversed {
            law.reverse();
        }
        Ok(law)
    }
}
