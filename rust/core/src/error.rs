//! The ways a call can fail.

/// Why a call gave no result. A message names options and their values in backquotes.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The data or an option is unusable; the text names the cause and the way out.
    #[error("{0}")]
    Invalid(String),
    /// The statistic has no value on the data as given. Among many outcomes this spoils only one.
    #[error("{0}")]
    Undefined(String),
    /// One of many outcomes is unusable.
    #[error("outcome {column}: {message}")]
    Outcome {
        /// Its number, from 0.
        column: usize,
        /// The cause and the way out.
        message: String,
    },
    /// So many more bytes were needed, and the system had none to give.
    #[error("{} MB more could not be allocated; use fewer resamples or less data", .0.div_ceil(1_000_000))]
    Memory(usize),
    /// The monitor, a callback or an executor asked to stop.
    #[error("the run was cancelled")]
    Cancelled,
}

/// The result of any fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] with the formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
