//! What each row of a table tests, as directions among the coordinates of a space.
//!
//! All are read from one factorisation, X = QR. Row j of the inverse of R is orthogonal to every
//! column of R but column j, so the rows of the columns that a null model leaves out span all that it
//! lacks. A term tests what its own rows add to those of the other terms left out. With p columns the
//! inverse costs p^3 / 6, once, and a term p times the square of the number of columns left out.

use std::cell::OnceCell;
use std::ops::Range;

use crate::model::basis::{Basis, add_combination, axis, inverse_rows, norm};
use crate::model::error_stratum::{ErrorStrata, ErrorStratum, share_in};
use crate::model::fit::{Model, Scaled};

/// What a test rearranges.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Permuted {
    /// What holds its level for the design, which is mostly `Smith`.
    #[default]
    Auto,
    /// The residuals of the model without the tested columns.
    FreedmanLane,
    /// The response itself.
    Manly,
    /// The residuals of the full model.
    TerBraak,
    /// The tested columns, less what the others predict of them.
    Smith,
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
    /// Weighted sums of the coefficients, by t, as one family for all responses. They get intervals
    /// at this confidence level, which under max-T are simultaneous.
    Contrasts(Vec<Vec<f64>>, f64),
}

impl Hypotheses {
    pub(crate) fn count(&self, model: &Model) -> usize {
        match self {
            Self::Coefficients => model.columns.len(),
            Self::Terms(terms, ..) => terms.len(),
            Self::Contrasts(contrasts, _) => contrasts.len(),
        }
    }

    /// The columns that one of them is about; for a contrast, from its first to its last.
    pub(crate) fn columns(&self, number: usize) -> Range<usize> {
        match self {
            Self::Coefficients => number..number + 1,
            Self::Terms(terms, ..) => terms[number].columns.clone(),
            Self::Contrasts(contrasts, _) => {
                let is_unused = |weight: &&f64| **weight == 0.0;
                let weights = contrasts[number].iter();
                let before = weights.clone().take_while(is_unused).count();
                before..weights.len() - weights.rev().take_while(is_unused).count()
            }
        }
    }
}

pub struct Hypothesis {
    /// The directions whose squares add up to the sum of squares.
    pub tested: Vec<Vec<f64>>,
    /// The directions whose part of the response is rearranged along with the residuals. At first,
    /// those of Freedman and Lane.
    pub moved: Vec<Vec<f64>>,
    /// Exchanges keep the mean, so what depends on the mean is tested by flipping signs.
    pub flips: bool,
}

/// What the hypotheses of one space share.
pub struct Directions<'a> {
    space: &'a ErrorStratum,
    /// The rows of the inverse of R: one for each column that is not aliased.
    inverse: Vec<Vec<f64>>,
    /// For each column and one past the last, how many before it are not aliased.
    places: Vec<usize>,
    constant: Option<Vec<f64>>,
    /// All directions but the constant.
    centred: OnceCell<Vec<Vec<f64>>>,
}

impl<'a> Directions<'a> {
    pub fn new(space: &'a ErrorStratum) -> Self {
        let triangle: Vec<_> = space.columns.iter().flatten().cloned().collect();
        let before = |end| space.columns[..end].iter().flatten().count();
        Self {
            space,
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
        Hypothesis { tested, moved: outside, flips }
    }

    /// Gives `hypothesis` the moved directions of another method than Freedman and Lane's.
    pub fn fit_to(&self, hypothesis: &mut Hypothesis, permuted: Permuted) {
        let all = || self.axes(0..self.space.rank());
        hypothesis.moved = match (permuted, &self.constant) {
            (Permuted::Auto | Permuted::FreedmanLane, _) => return,
            (Permuted::TerBraak | Permuted::Smith, _) => Vec::new(),
            (Permuted::Manly, Some(constant)) if !hypothesis.flips => self
                .centred
                .get_or_init(|| Basis { vectors: vec![constant.clone()] }.extend_all(all()))
                .clone(),
            (Permuted::Manly, _) => all(),
        };
    }

    fn of_direction(&self, direction: &[f64]) -> Hypothesis {
        let length = norm(direction);
        let tested = vec![direction.iter().map(|weight| weight / length).collect()];
        self.hypothesis(tested.clone(), tested)
    }

    pub fn of_coefficient(&self, column: usize) -> Hypothesis {
        self.of_direction(&self.inverse[column])
    }

    /// Also gives the sum with these `weights`, for a response of 1 along the tested direction.
    pub fn of_contrast(&self, weights: Vec<f64>) -> (Hypothesis, f64) {
        let Scaled { values, unit } = Scaled::new(weights);
        let mut direction = vec![0.0; self.space.rank()];
        add_combination(&mut direction, &self.inverse, &values);
        (self.of_direction(&direction), norm(&direction) * unit)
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
