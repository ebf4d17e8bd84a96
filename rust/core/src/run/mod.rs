//! The one driver, and the three things that it joins: a job, its kernels and an accumulator.

pub mod driver;
pub mod executor;
pub mod joined;
pub mod kernel;
pub mod replicates;
pub mod threads;
