//! Arithmetic that knows nothing of resampling.

pub mod decimal;
pub mod real;
pub mod vector;
