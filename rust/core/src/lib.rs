//! Fast, seeded bootstrap and permutation inference.
//!
//! ```
//! use reshuffle::{Bootstrap, Control, Data, Design, Permutation, Rows};
//!
//! let values = [36.9, 37.1, 37.0, 37.2, 36.8, 37.1, 36.7, 36.9, 36.8, 37.0, 36.6, 36.9];
//! let data = Data::Rows(Rows::new(&values, Design::samples(&[6, 6])));
//! let (statistic, control) = ("mean_diff".parse()?, Control::default());
//!
//! let test = Permutation::default().run(data, statistic, &control)?;
//! assert_eq!(test.verdict.greater, 31.0 / 924.0);
//!
//! let result = Bootstrap { seed: 7, ..Bootstrap::default() }.run(data, statistic, &control)?;
//! let [low, high] = result.interval.limits;
//! assert!(low < 0.2 && 0.2 < high);
//! # Ok::<(), reshuffle::Error>(())
//! ```
//!
//! Resample i is a function of the seed and i alone, so threads and batches never change a result.
#![warn(missing_docs)]

mod bootstrap;
mod counting;
mod custom;
mod data;
mod decimal;
mod error;
mod exact;
mod inference;
mod labels;
pub mod linear;
mod matrix;
mod panel;
mod permutation;
mod products;
mod random;
mod resampler;
mod run;
mod scheme;
mod shard;
mod statistic;
pub mod study;
#[cfg(test)]
mod tests;
mod vector;

pub use bootstrap::jackknife::jackknife;
pub use bootstrap::{
    Bootstrap, Bootstrapped, MAX_BOOTSTRAP_RESAMPLES, NESTED_RESAMPLES, Scheme, TABULATED_OUTCOMES,
};
pub use counting::{LabelColumn, Labels, count_events, count_pairs};
pub use custom::{Custom, Samples};
pub use data::{Data, Design, MAX_ROWS, MAX_TABLE_CELLS, MAX_TABLE_TOTAL, Rows, Table};
pub use decimal::restore_decimals;
pub use error::{Error, Result};
pub use inference::{
    Adjust, Advice, Alternative, Interval, Jackknifed, Judge, Method, Question, Replicates,
    Request, StandardErrors, Stop, Tail, TwoSided, Verdict, binomial_interval, conditioning,
    guess_tolerance, invert_test, spread, worst_conditioning,
};
pub use labels::{Form, Numbering, number_labels};
pub use matrix::{Matrix, Numbers, Outcomes};
pub use permutation::{Distribution, MAX_PERMUTATION_RESAMPLES, Permutation, Tested};
pub use resampler::{Batch, Resampler};
pub use run::{Control, Monitor};
pub use scheme::{BlockKind, Exchange};
pub use shard::Shard;
pub use statistic::{Centering, Statistic, Takes, effect, prepared};
