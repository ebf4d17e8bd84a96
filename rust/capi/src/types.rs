//! The structures that cross the interface.

use std::ffi::{c_char, c_int, c_void};

/// How a call ended.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RsStatus {
    Ok = 0,
    /// An argument is unusable.
    Invalid = 1,
    /// The statistic or its interval has no value on this data.
    Undefined = 2,
    /// A fault in the library.
    Internal = 3,
    /// Memory could not be allocated.
    Memory = 4,
}

/// Receives the cause of a failure, as UTF-8 text that ends in a zero byte.
#[repr(C)]
pub struct RsError {
    pub message: [c_char; 512],
}

/// Samples that lie end to end. Zero every field that you do not need.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RsData {
    /// One value for each row; with many outcomes, one outcome after another.
    pub values: *const f64,
    /// NULL, or a second column of the same shape: the y of a correlation, a denominator, or what
    /// a statistic of one column subtracts.
    pub second: *const f64,
    /// The size of each sample.
    pub sizes: *const usize,
    pub n_samples: usize,
    /// 0 for a single outcome. An outcome among many leaves out its rows of NaN.
    pub n_outcomes: usize,
    /// Not 0 if row i of each sample belongs with row i of the others.
    pub paired: c_int,
    /// NULL, or a label for each row or pair.
    pub strata: *const u32,
    /// NULL, or a label for each row or pair.
    pub clusters: *const u32,
}

/// A statistic of your own, given samples that lie end to end. It may change `values`, is called
/// from several threads unless `workers` is 1, and returns NaN where it is undefined.
pub type RsCallback = Option<
    unsafe extern "C" fn(
        values: *mut f64,
        sizes: *const usize,
        n_samples: usize,
        user: *mut c_void,
    ) -> f64,
>;

/// A name, a callback, or neither for the default: the mean in a bootstrap, and in a test the
/// statistic that suits the design.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RsStatistic {
    /// Such as "mean" or "welch_t".
    pub name: *const c_char,
    /// NULL, or the level of "quantile" or the share of "trimmed_mean".
    pub parameter: *const f64,
    pub callback: RsCallback,
    /// Handed to the callback.
    pub user: *mut c_void,
}

/// Zero, or NULL, is each option's default. The texts are those of the Python package.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RsOptions {
    pub seed: u64,
    /// By default 9999; under "holm" and "fdr", more for the p-values that need them.
    pub n_resamples: usize,
    /// By default all cores.
    pub workers: usize,
    pub alternative: *const c_char,
    /// For the bootstrap; by default 0.95.
    pub confidence_level: f64,
    /// For the bootstrap.
    pub method: *const c_char,
    /// For tests, as are the rest.
    pub permutation_type: *const c_char,
    pub two_sided: *const c_char,
    /// "auto", "median", "mean", "strata" or "none".
    pub center: *const c_char,
    pub adjust: *const c_char,
    pub null_value: f64,
    /// Positive to count every arrangement, and negative to sample.
    pub exact: c_int,
}

/// The bootstrap of one outcome. All is NaN for an undefined outcome among many.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RsInterval {
    pub estimate: f64,
    pub bias: f64,
    pub standard_error: f64,
    pub low: f64,
    pub high: f64,
    /// The resamples on which the statistic is undefined.
    pub n_failed: f64,
}

/// The test of one outcome. All is NaN for an undefined outcome among many.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RsVerdict {
    pub statistic: f64,
    pub pvalue: f64,
    pub pvalue_greater: f64,
    pub pvalue_less: f64,
    pub adjusted_pvalue: f64,
    /// The arrangements drawn or counted.
    pub n_resamples: f64,
    /// Those on which the statistic is undefined.
    pub n_failed: f64,
    pub exact: c_int,
}
