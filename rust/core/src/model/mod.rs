//! The algebra of linear models, and its kernels.

pub mod basis;
pub mod error_stratum;
pub mod fit;
pub mod fixed_design;
pub mod hypothesis;
pub mod normal_equations;
pub mod pairs;
pub mod permuted_residuals;
pub mod response_fit;
pub mod wald;
