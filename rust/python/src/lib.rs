//! The Python binding: converts arrays and errors, and releases the GIL. It holds no statistics.

mod bootstrap;
mod control;
mod input;
mod labels;
mod linear;
mod permutation;
mod resampler;
mod study;
mod texts;
mod values;

#[pyo3::pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use crate::{
        bootstrap::{bootstrap, jackknife},
        control::{NeedsParts, OutcomeError, Shard, UndefinedError},
        labels::{count_events, count_pairs, number_labels, number_objects},
        linear::{bootstrap_model, fit_model, model_null_response, model_resample, test_model},
        permutation::{
            Judge, binomial_interval, next_block, permutation_test, test_plan, unrejected,
        },
        resampler::{Resampler, call_compiled},
        study::{simulated_intervals, simulated_pvalues, t_interval},
        texts::Texts,
        values::{
            block_length, conditioning, describe, measure, prepared, restore_decimals, spreads,
        },
    };

    #[pymodule_export]
    const NESTED_RESAMPLES: usize = reshuffle::NESTED_RESAMPLES;
    #[pymodule_export]
    const TABULATED_OUTCOMES: usize = reshuffle::TABULATED_OUTCOMES;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
