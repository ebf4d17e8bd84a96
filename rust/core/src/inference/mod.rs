//! From replicates to answers: intervals, p-values, ties and multiplicity.

mod adjust;
mod influence;
mod interval;
mod inversion;
mod judge;
mod quantiles;
mod special;
mod stop;
mod tally;
mod tolerance;

pub use adjust::Adjust;
pub(crate) use adjust::{Family, MaxTScale, adjust_pvalues};
pub(crate) use influence::Influence;
pub use influence::Jackknifed;
pub use interval::{Advice, Interval, Method, Replicates, Request, StandardErrors, spread};
pub(crate) use interval::{Errors, Expansion, offset_and_spread};
pub use inversion::invert_test;
pub use judge::Judge;
pub use special::binomial_interval;
pub(crate) use special::f_survival;
pub use stop::Stop;
pub(crate) use stop::Stopper;
pub use tally::{Alternative, Question, Tail, TwoSided, Verdict};
pub(crate) use tally::{Counts, TailCounts};
pub use tolerance::{conditioning, guess_tolerance, worst_conditioning};
