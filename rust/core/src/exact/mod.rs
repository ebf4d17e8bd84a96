//! The law of a subset's sum, by counting in place of sampling.

mod grid;
mod halves;

pub use grid::ShiftAlgorithm;
pub use halves::MeetInTheMiddle;

/// Scores of which a random subset is added up.
#[derive(Clone, Copy)]
pub struct Urn<'a> {
    pub scores: &'a [f64],
    /// The size of the subset; `None` where each score is taken with chance one half.
    pub taken: Option<usize>,
}
