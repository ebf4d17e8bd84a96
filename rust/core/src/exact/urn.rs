//! What the exact tests of one sum count.

/// Scores of which a random subset is added up.
#[derive(Clone, Copy)]
pub struct Urn<'a> {
    pub scores: &'a [f64],
    /// The size of the subset; `None` where each score is taken with chance one half.
    pub taken: Option<usize>,
}
