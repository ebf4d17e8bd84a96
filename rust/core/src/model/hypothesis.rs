//! What each row of a table tests, as directions among the coordinates of a space.
//!
//! All are read from one factorisation, X = QR. Row j of the inverse of R is orthogonal to every
//! column of R but column j, so the rows of the columns that a null model leaves out span all that it
//! lacks. A term tests what its own rows add to those of the other terms left out. With p columns the
//! inverse costs p^3 / 6, once, and a term p times the square of the number of columns left out.

use std::cell::OnceCell;
use std::ops::Range;

use crate::model::basis::{Basis, axis, inverse_rows, norm};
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

/// What the hypotheses of one space share.
pub struct Directions<'a> {
    space: &'a ErrorStratum,
    permuted: Permuted,
    /// The rows of the inverse of R: one for each column that is not aliased.
    inverse: Vec<Vec<f64>>,
    /// For each column and one past the last, how many before it are not aliased.
    places: Vec<usize>,
    constant: Option<Vec<f64>>,
    /// All directions but the constant.
    centred: OnceCell<Vec<Vec<f64>>>,
}

impl<'a> Directions<'a> {
    pub fn new(space: &'a ErrorStratum, permuted: Permuted) -> Self {
        let triangle: Vec<_> = space.columns.iter().flatten().cloned().collect();
        let before = |end| space.columns[..end].iter().flatten().count();
        Self {
            space,
            permuted,
            inverse: inverse_rows(&triangle),
            places: (0..=space.columns.len()).map(before).collect(),
            constant: space.constant(),
            centred: OnceCell::new(),
        }
    }

    fn axes(&self, places: Range<usize>) -> Vec<Vec<f64>> {
        places.map(|place| axis(self.space.rank(), place)).collect()
    }

    /// `outside` are the directions that the model under the null hypothesis lacks.
    fn hypothesis(&self, tested: Vec<Vec<f64>>, outside: Vec<Vec<f64>>) -> Hypothesis {
        let flips =
            self.constant.as_ref().is_some_and(|constant| share_in(&outside, constant) > 1e-14);
        let all = || self.axes(0..self.space.rank());
        let moved = match (self.permuted, &self.constant) {
            (Permuted::FreedmanLane, _) => outside,
            (Permuted::TerBraak, _) => Vec::new(),
            (Permuted::Manly, Some(constant)) if !flips => self
                .centred
                .get_or_init(|| Basis { vectors: vec![constant.clone()] }.extend_all(all()))
                .clone(),
            (Permuted::Manly, _) => all(),
        };
        Hypothesis { tested, moved, flips }
    }

    pub fn of_coefficient(&self, column: usize) -> Hypothesis {
        let (row, length) = (&self.inverse[column], norm(&self.inverse[column]));
        let tested = vec![row.iter().map(|weight| weight / length).collect()];
        self.hypothesis(tested.clone(), tested)
    }

    /// `None` where nothing of term `number` can be estimated in this space.
    pub fn of_term(&self, terms: &[Term], number: usize, kind: SumOfSquares) -> Option<Hypothesis> {
        let places = |term: &Term| self.places[term.columns.start]..self.places[term.columns.end];
        let is_left_out = |&(place, other): &(usize, &Term)| match kind {
            _ if place == number => false,
            SumOfSquares::Unique => false,
            SumOfSquares::Type2 => terms[number]
                .predictors
                .iter()
                .all(|predictor| other.predictors.contains(predictor)),
            SumOfSquares::Sequential => place > number,
        };
        let (tested, rank) = (places(&terms[number]), self.space.rank());
        let others: Vec<_> = terms
            .iter()
            .enumerate()
            .filter(is_left_out)
            .flat_map(|(_, term)| places(term))
            .collect();
        if tested.is_empty() {
            return None;
        }
        // R is triangular, so the first columns span the first axes.
        if others.iter().copied().eq(tested.end..rank) {
            return Some(self.hypothesis(self.axes(tested.clone()), self.axes(tested.start..rank)));
        }
        let mut outside = Basis::default();
        outside.extend_all(others.iter().map(|&place| self.inverse[place].clone()));
        let tested = outside.extend_all(self.inverse[tested].iter().cloned());
        (!tested.is_empty()).then(|| self.hypothesis(tested, outside.vectors))
    }
}
