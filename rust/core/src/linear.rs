//! Linear models: least squares, permutation tests of coefficients and terms, and the bootstrap.
//!
//! ```
//! use reshuffle::linear::{Hypotheses, Model, ModelTest};
//! use reshuffle::{Control, Matrix, Numbers};
//!
//! let matrix = |numbers, columns| Matrix { numbers: Numbers::F64(numbers), columns, column_major: true };
//! let x = [[1.0; 6], [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]].concat();
//! let y = [1.1, 1.9, 3.2, 3.8, 5.3, 5.9];
//! let model = Model::new(matrix(&x, 2), matrix(&y, 1), None)?;
//!
//! let rows = ModelTest::default().run(&model, &Hypotheses::Coefficients, &Control::default())?;
//! let slope = rows[1].responses[0].as_ref().and_then(|found| found.tested.as_ref()).unwrap();
//! assert_eq!(slope.verdict.greater, 1.0 / 720.0);
//! # Ok::<(), reshuffle::Error>(())
//! ```

pub use crate::model::error_stratum::ErrorStrata;
pub use crate::model::fit::{Fit, MAX_COLUMNS, Model, Variables};
pub use crate::model::hypothesis::{Hypotheses, Permuted, SumOfSquares, Term};
pub use crate::model::response_fit::ModelScheme;
pub use crate::model::wald::Variance;
pub use crate::model::wild_scores::Sandwich;
pub use crate::model::wild_weights::WildWeights;
pub use crate::plan::distance_terms::DistanceResponse;
pub use crate::plan::model_bootstrap::{ModelBootstrap, ModelIntervals};
pub use crate::plan::model_scan::{Family, ModelScan};
pub use crate::plan::model_test::{Contrast, Finding, ModelTest, Row};
