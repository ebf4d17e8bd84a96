//! Several jobs as one, so that they share threads, an executor and what blocks hand over.

use crate::Result;
use crate::run::driver::{Job, Schedule, Split};
use crate::run::kernel::Kernels;
use crate::run::threads::Runner;

pub struct Joined<J> {
    pub jobs: Vec<J>,
    /// The job and the number of each block, in the order in which they run.
    pub blocks: Vec<(usize, usize)>,
}

impl<J: Job> Joined<J> {
    /// One job after the other. There must be one at least.
    pub fn new(jobs: Vec<J>, runner: &Runner) -> Self {
        let of_job =
            |(job, it): (usize, &J)| (0..it.schedule(runner).blocks).map(move |at| (job, at));
        Self { blocks: jobs.iter().enumerate().flat_map(of_job).collect(), jobs }
    }
}

impl<J: Job> Job for Joined<J> {
    type Block = (usize, J::Block);
    type Accumulator = J::Accumulator;
    /// A block's output, after the number of its job.
    type Output = (usize, J::Output);

    fn schedule(&self, runner: &Runner) -> Schedule {
        let both = |a: Schedule, b: Schedule| Schedule {
            blocks: a.blocks + b.blocks,
            block_nanos: a.block_nanos.zip(b.block_nanos).map(|(a, b)| a.max(b)),
            split: if a.split == b.split { a.split } else { Split::Blocks },
            stage: a.stage,
        };
        self.jobs.iter().map(|job| job.schedule(runner)).reduce(both).expect("there is a job")
    }

    fn prepare(&self, block: usize, runner: &Runner) -> Result<(Self::Block, J::Accumulator)> {
        let (job, block) = self.blocks[block];
        let (block, accumulator) = self.jobs[job].prepare(block, runner)?;
        Ok(((job, block), accumulator))
    }

    fn kernels<'a>(
        &'a self,
        (job, block): &'a Self::Block,
        accumulator: &J::Accumulator,
        active: Option<&[usize]>,
        runner: &Runner,
    ) -> Result<Kernels<'a, J::Accumulator>> {
        self.jobs[*job].kernels(block, accumulator, active, runner)
    }

    fn conclude(
        &self,
        (job, block): Self::Block,
        accumulator: J::Accumulator,
        runner: &Runner,
    ) -> Result<Self::Output> {
        Ok((job, self.jobs[job].conclude(block, accumulator, runner)?))
    }
}
