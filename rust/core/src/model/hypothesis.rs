//! What each row of a table tests, as directions among the coordinates of a space.

use std::ops::Range;

use crate::model::basis::{Basis, inverse_rows, norm};
use crate::model::error_stratum::{ErrorStrata, ErrorStratum, share_in};

/// What a test rearranges.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Permuted {
    /// The residuals of the model without the tested columns.
    #[default]
    FreedmanLane,
    /// The response itself.
    Manly,
    /// The residuals of the full model.
    TerBraak,
}

/// What a term is adjusted for.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum SumOfSquares {
    /// Every other term (type III).
    #[default]
    Unique,
    /// The terms that do not contain it.
    Type2,
    /// The terms before it (type I).
    Sequential,
}

/// Columns that are tested together.
#[derive(Clone, Debug)]
pub struct Term {
    /// Its columns in the design matrix. Those of no term, such as the intercept, are always fitted.
    pub columns: Range<usize>,
    /// A number for each predictor in it.
    pub predictors: Vec<usize>,
}

/// What is tested.
#[derive(Clone, Debug)]
pub enum Hypotheses {
    /// Each coefficient, by t.
    Coefficients,
    /// Each term, by F, in each error stratum where it can be estimated.
    Terms(Vec<Term>, SumOfSquares, ErrorStrata),
}

pub struct Hypothesis {
    /// The directions whose squares add up to the sum of squares.
    pub tested: Vec<Vec<f64>>,
    /// The directions whose part of the response is rearranged along with the residuals.
    pub moved: Vec<Vec<f64>>,
    /// Exchanges keep the mean, so what depends on the mean is tested by flipping signs.
    pub flips: bool,
}

fn axes(rank: usize) -> impl Iterator<Item = Vec<f64>> {
    (0..rank).map(move |own| (0..rank).map(|place| f64::from(u8::from(place == own))).collect())
}

impl Hypothesis {
    /// `outside` are the directions that the model under the null hypothesis lacks.
    fn new(
        tested: Vec<Vec<f64>>,
        outside: Vec<Vec<f64>>,
        constant: Option<&[f64]>,
        permuted: Permuted,
    ) -> Self {
        let flips = constant.is_some_and(|constant| share_in(&outside, constant) > 1e-14);
        let moved = match permuted {
            Permuted::FreedmanLane => outside,
            Permuted::TerBraak => Vec::new(),
            Permuted::Manly => {
                let mut basis = Basis {
                    vectors: constant.filter(|_| !flips).map(<[f64]>::to_vec).into_iter().collect(),
                };
                basis.extend_all(axes(tested[0].len()))
            }
        };
        Self { tested, moved, flips }
    }

    /// One for each column.
    pub fn of_coefficients(space: &ErrorStratum, permuted: Permuted) -> Vec<Self> {
        let (triangle, constant): (Vec<_>, _) =
            (space.columns.iter().flatten().cloned().collect(), space.constant());
        let of_row = |row: Vec<f64>| {
            let length = norm(&row);
            let tested = vec![row.iter().map(|weight| weight / length).collect()];
            Self::new(tested.clone(), tested, constant.as_deref(), permuted)
        };
        inverse_rows(&triangle).into_iter().map(of_row).collect()
    }

    /// `None` where nothing of term `number` can be estimated in this space.
    pub fn of_term(
        space: &ErrorStratum,
        terms: &[Term],
        number: usize,
        kind: SumOfSquares,
        permuted: Permuted,
    ) -> Option<Self> {
        let own = &terms[number];
        let is_fitted = |(place, other): (usize, &Term)| match kind {
            SumOfSquares::Unique => place != number,
            SumOfSquares::Type2 => {
                !own.predictors.iter().all(|predictor| other.predictors.contains(predictor))
            }
            SumOfSquares::Sequential => place < number,
        };
        let in_null = |column: &usize| {
            terms
                .iter()
                .enumerate()
                .find(|(_, term)| term.columns.contains(column))
                .is_none_or(is_fitted)
        };
        let mut basis = Basis::default();
        basis.extend_all(
            (0..space.columns.len())
                .filter(in_null)
                .filter_map(|column| space.columns[column].clone()),
        );
        let tested = basis.extend_all(space.columns[own.columns.clone()].iter().flatten().cloned());
        let outside = [tested.clone(), basis.extend_all(axes(space.rank()))].concat();
        (!tested.is_empty())
            .then(|| Self::new(tested, outside, space.constant().as_deref(), permuted))
    }
}
