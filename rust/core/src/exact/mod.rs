//! The law of a statistic, by counting in place of sampling.

pub mod meet_in_the_middle;
pub mod shift_algorithm;
pub mod tables;
pub mod urn;
