//! The accumulator of every test: tail counts, running maxima and kept values for a block of outcomes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::inference::adjust::Adjust;
use crate::inference::sheet::Sheet;
use crate::inference::standing::{NullMaxima, Standing};
use crate::inference::stop::{Stop, Stopper};
use crate::inference::tail_counts::{Counts, TailCounts, Verdict};
use crate::memory::{check_room, reserve};
use crate::run::kernel::{Accumulator, length};
use crate::run::replicates::Series;
use crate::run::threads::Runner;

/// The shortest and the longest round of a stopping rule.
const ROUNDS: [u64; 2] = [128, 1 << 20];

/// The statistic under the null hypothesis.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Distribution {
    /// One value for each arrangement, or for each outcome of a count.
    pub values: Vec<f64>,
    /// The chance of each value, where they are not equally likely.
    pub weights: Option<Vec<f64>>,
}

/// The result of a test of one outcome.
#[derive(Clone, Debug)]
pub struct Tested {
    /// The observed statistic.
    pub statistic: f64,
    /// What `null` is the distribution of: the statistic, unless the test was studentized or ran
    /// within strata.
    pub pivot: f64,
    /// Its p-values.
    pub verdict: Verdict,
    /// Whether every arrangement was counted.
    pub exact: bool,
    /// How many distinct arrangements the design has; infinite beyond the range of `f64`.
    pub arrangements: f64,
    /// The null distribution, if it was kept.
    pub null: Option<Distribution>,
    /// False where a shortcut reached the law of the statistic without arranging rows.
    pub drew_rows: bool,
    /// Under max-T or in a map, how it stands against the maxima of its family.
    pub standing: Option<Standing>,
}

/// What is known of a member before anything is drawn.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Observed {
    /// Its number among all the outcomes of the call.
    pub outcome: usize,
    pub statistic: f64,
    pub pivot: f64,
    pub arrangements: f64,
}

impl Observed {
    /// Of a statistic that is its own pivot.
    pub fn new(outcome: usize, statistic: f64, arrangements: f64) -> Self {
        Self { outcome, statistic, pivot: statistic, arrangements }
    }
}

/// How a block is tested.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Counting {
    pub adjust: Option<Adjust>,
    pub stop: Option<Stop>,
    /// Under `stop`, a round adds the resamples done so far over this. Short rounds waste less.
    pub round_divisor: u64,
    pub keeps: bool,
    pub is_exact: bool,
    /// Whether the observed arrangement is among those counted, so that it need not be added.
    pub includes_observed: bool,
    pub drew_rows: bool,
}

/// The largest score in one family of outcomes, under each arrangement from `first` on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Maxima {
    first: u64,
    values: Vec<f64>,
}

impl Maxima {
    fn places(&self, resamples: &Range<u64>) -> Range<usize> {
        (resamples.start - self.first) as usize..(resamples.end - self.first) as usize
    }

    fn raise_to(&mut self, other: Self) {
        if self.values.is_empty() {
            *self = other;
        } else if !other.values.is_empty() {
            let overlap = self.values[(other.first - self.first) as usize..].iter_mut();
            overlap.zip(other.values).for_each(|(maximum, other)| *maximum = maximum.max(other));
        }
    }
}

/// Kernels give it keys, which are in the order of the statistic, and beside them the statistics
/// themselves where it [wants](Self::wants_statistics) those.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    pub counting: Counting,
    resamples: Range<u64>,
    pub members: Vec<TailCounts>,
    pub observed: Vec<Observed>,
    /// One for each member, if they are kept.
    pub nulls: Vec<Distribution>,
    /// One for each family under max-T. They pass from block to block.
    maxima: Vec<Maxima>,
    #[serde(skip)]
    stopper: Option<Stopper>,
    /// When a test stops depends on all that came before, so under `stop` a fork only takes notes.
    notes: Option<Vec<(usize, Series)>>,
    /// In a map, where the statistics are marked.
    #[serde(skip)]
    pub sheet: Option<Sheet>,
}

impl Tally {
    pub fn new(
        counting: Counting,
        resamples: Range<u64>,
        members: Vec<TailCounts>,
        observed: Vec<Observed>,
    ) -> Self {
        let nulls = vec![Distribution::default(); if counting.keeps { members.len() } else { 0 }];
        Self {
            counting,
            resamples,
            members,
            observed,
            nulls,
            maxima: Vec::new(),
            stopper: None,
            notes: None,
            sheet: None,
        }
    }

    pub fn wants_statistics(&self, member: usize) -> bool {
        let scale = self.members.get(member).and_then(|counts| counts.max_t);
        self.counting.keeps || self.sheet.is_some() || scale.is_some_and(|scale| !scale.reads_keys)
    }

    pub fn steps_down(&self) -> bool {
        self.counting.adjust == Some(Adjust::StepDown)
    }

    /// Whether it is enough to know on which side of the cuts and maxima most keys lie.
    pub fn takes_counts(&self) -> bool {
        !self.counting.keeps && self.counting.stop.is_none() && self.sheet.is_none()
    }

    /// The counts, and one `family`'s maxima over `tile`, for a kernel that settles most
    /// comparisons itself. The maxima are empty without max-T.
    pub fn open(&mut self, family: usize, tile: &Range<u64>) -> (&mut [TailCounts], &mut [f64]) {
        let maxima = self.maxima.get_mut(family).map_or(&mut [][..], |maxima| {
            let places = maxima.places(tile);
            &mut maxima.values[places]
        });
        (&mut self.members, maxima)
    }

    /// The first family's maxima, in the order of the arrangements. The last block holds them all.
    pub fn maxima(&self) -> &[f64] {
        self.maxima.first().map_or(&[], |maxima| &maxima.values)
    }

    /// Takes in values from before its own resamples, such as those of a pilot.
    pub fn starting_with(mut self, earlier: &[Series], runner: &Runner) -> Result<Self> {
        let done = std::mem::replace(&mut self.resamples.start, 0);
        self.begin(Default::default())?;
        self.stopper.iter_mut().try_for_each(|stopper| stopper.prepare(done, runner))?;
        for (member, Series { values, .. }) in earlier.iter().enumerate() {
            self.update(member, 0, values, values);
        }
        self.resamples.start = done;
        Ok(self)
    }

    /// Forgets any pilot, and leaves the adjustment to a map.
    pub fn start_over(&mut self) {
        for member in &mut self.members {
            (member.counts, member.max_t) = (Counts::default(), None);
        }
        self.nulls.fill(Distribution::default());
        (self.resamples.start, self.maxima, self.counting.adjust) = (0, Vec::new(), None);
    }

    fn families(&self) -> Vec<usize> {
        let mut families: Vec<_> =
            self.members.iter().filter_map(|counts| Some(counts.max_t?.family)).collect();
        families.sort_unstable();
        families.dedup();
        families
    }
}

impl Accumulator for Tally {
    type Carry = (Vec<Maxima>, Option<Stopper>);

    fn resamples(&self) -> Range<u64> {
        self.resamples.clone()
    }

    fn fork(&self, resamples: Range<u64>) -> Self {
        if self.counting.stop.is_some() {
            return Self {
                notes: Some(Vec::new()),
                ..Self::new(self.counting, resamples, Vec::new(), Vec::new())
            };
        }
        let members =
            self.members.iter().map(|member| TailCounts { counts: Counts::default(), ..*member });
        // Step-down compares each outcome with the maxima so far.
        let mut maxima = vec![Maxima::default(); self.maxima.len()];
        for family in self.families().into_iter().filter(|&family| family < self.maxima.len()) {
            let all = &self.maxima[family];
            maxima[family] = Maxima {
                first: resamples.start,
                values: all.values[all.places(&resamples)].to_vec(),
            };
        }
        Self { maxima, ..Self::new(self.counting, resamples, members.collect(), Vec::new()) }
    }

    fn begin(&mut self, (maxima, stopper): Self::Carry) -> Result<()> {
        let count = length(&self.resamples);
        if !maxima.is_empty() {
            self.maxima = maxima;
        }
        for family in self.families() {
            self.maxima.resize(self.maxima.len().max(family + 1), Maxima::default());
            let maxima = &mut self.maxima[family];
            if maxima.values.is_empty() {
                reserve(&mut maxima.values, count)?;
                maxima.values.resize(count, f64::NEG_INFINITY);
                maxima.first = self.resamples.start;
            }
        }
        self.nulls.iter_mut().try_for_each(|null| reserve(&mut null.values, count))?;
        let fresh = || Some(Stopper::new(self.counting.stop?, self.members.first()?.tail));
        self.stopper = self.stopper.take().or(stopper).or_else(fresh);
        Ok(())
    }

    fn update(&mut self, member: usize, first: u64, keys: &[f64], statistics: &[f64]) {
        if let Some(notes) = &mut self.notes {
            return notes
                .push((member, Series { values: keys.to_vec(), errors: statistics.to_vec() }));
        }
        let (steps_down, counts) = (self.steps_down(), &mut self.members[member]);
        let before = counts.counts.total;
        match &self.stopper {
            Some(stopper) => stopper.feed(counts, keys),
            None => counts.add(keys),
        }
        if let Some(scale) = counts.max_t {
            let family = &mut self.maxima[scale.family];
            let places = family.places(&(first..first + keys.len() as u64));
            let maxima = &mut family.values[places];
            scale.absorb(if scale.reads_keys { keys } else { statistics }, maxima);
            counts.counts.outranked += if steps_down { scale.outranked(maxima) } else { 0.0 };
        }
        if let Some(sheet) = &mut self.sheet {
            sheet.mark(member, first, statistics);
        }
        if let Some(null) = self.nulls.get_mut(member) {
            null.values.extend_from_slice(&statistics[..(counts.counts.total - before) as usize]);
        }
    }

    fn merge(&mut self, fork: Self) {
        for (member, Series { values, errors }) in fork.notes.into_iter().flatten() {
            self.update(member, fork.resamples.start, &values, &errors);
        }
        self.members
            .iter_mut()
            .zip(&fork.members)
            .for_each(|(all, part)| all.counts.merge(&part.counts));
        self.nulls
            .iter_mut()
            .zip(fork.nulls)
            .for_each(|(all, part)| all.values.extend(part.values));
        self.maxima.iter_mut().zip(fork.maxima).for_each(|(all, part)| all.raise_to(part));
    }

    fn round(&mut self, done: u64, runner: &Runner) -> Result<(u64, Option<Vec<usize>>)> {
        let Some(stopper) = &mut self.stopper else { return Ok((self.resamples.end, None)) };
        let end = self
            .resamples
            .end
            .min(done + (done / self.counting.round_divisor).clamp(ROUNDS[0], ROUNDS[1]));
        let active: Vec<_> =
            (0..self.members.len()).filter(|&at| self.members[at].stopped.is_none()).collect();
        stopper.prepare(if active.is_empty() { done } else { end }, runner)?;
        Ok((end, Some(active)))
    }

    fn hand_over(&mut self) -> Self::Carry {
        (std::mem::take(&mut self.maxima), self.stopper.take())
    }
}

/// The result for each of so many `outcomes`, from the tallies of all their blocks. Consecutive
/// outcomes form families of `family_size`, within which p-values are adjusted.
pub fn results(
    mut tallies: Vec<Tally>,
    outcomes: usize,
    family_size: usize,
) -> Result<Vec<Option<Tested>>> {
    let mut maxima = vec![Maxima::default(); outcomes.div_ceil(family_size)];
    for tally in &mut tallies {
        maxima.iter_mut().zip(tally.maxima.drain(..)).for_each(|(all, part)| all.raise_to(part));
    }
    let scales = tallies.iter().flat_map(|tally| &tally.members).filter_map(|it| it.max_t);
    let shown = NullMaxima::of_max_t(maxima.iter().map(|family| &family.values[..]), scales)?;
    maxima.iter_mut().for_each(|family| family.values.sort_unstable_by(f64::total_cmp));
    let adjust = tallies.first().and_then(|tally| tally.counting.adjust);
    check_room(size_of::<Option<Tested>>() / size_of::<f64>() + 4, outcomes)?;
    let (mut results, mut cuts) = (vec![None; outcomes], vec![0.0; outcomes]);
    for Tally { counting, members, observed, nulls, .. } in tallies {
        let mut nulls = nulls.into_iter();
        for (counts, Observed { outcome, statistic, pivot, arrangements }) in
            members.into_iter().zip(observed)
        {
            let Counting { is_exact, includes_observed, drew_rows, .. } = counting;
            let mut verdict = counts.verdict(includes_observed.then_some(arrangements));
            if let Some(scale) = counts.max_t {
                let sorted = &maxima[scale.family].values;
                let outranked = match adjust {
                    Some(Adjust::StepDown) => counts.counts.outranked,
                    _ => {
                        (sorted.len() - sorted.partition_point(|&maximum| maximum < scale.cut))
                            as f64
                    }
                };
                (verdict.adjusted, cuts[outcome]) =
                    (counts.share(outranked, includes_observed), scale.cut);
            }
            let null = nulls.next();
            results[outcome] = Some(Tested {
                statistic,
                pivot,
                verdict,
                exact: is_exact,
                arrangements,
                null,
                drew_rows,
                standing: counts.max_t.map(|scale| Standing::of_max_t(scale, &shown)),
            });
        }
    }
    for (family, cuts) in results.chunks_mut(family_size).zip(cuts.chunks(family_size)) {
        let verdicts = family
            .iter_mut()
            .zip(cuts)
            .filter_map(|(tested, &cut)| Some((&mut tested.as_mut()?.verdict, cut)));
        adjust.inspect(|adjust| adjust.apply(verdicts.collect()));
    }
    Ok(results)
}
