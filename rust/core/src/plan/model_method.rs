//! How each row of a model's table is tested: what is rearranged, by which moves, and over which
//! variance.

use std::ops::Range;

use crate::model::error_stratum::ErrorStratum;
use crate::model::hypothesis::{Hypothesis, Permuted};
use crate::model::predictor::{ClusteredDesign, Profiles};
use crate::model::wald::Variance;
use crate::plan::model_test::ModelTest;
use crate::plan::thresholds::{FLIPPED_BLOCKS, NARROW_TERM, SCORE_PRODUCTS};

/// What an arrangement does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moves {
    /// Exchanges the units of an error stratum.
    Units,
    /// Flips signs, to test what depends on the mean.
    Signs,
    /// Flips the signs of whole clusters, or of an error stratum's blocks.
    ClusterSigns,
    /// Exchanges the predictor among whole clusters.
    Clusters,
}

/// Rows that agree in this are tested together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowMethod {
    pub moves: Moves,
    pub permuted: Permuted,
    pub variance: Variance,
}

impl RowMethod {
    /// That of a row with nothing to test, or no residuals.
    pub const PLAIN: Self = Self {
        moves: Moves::Units,
        permuted: Permuted::FreedmanLane,
        variance: Variance::Classical,
    };
}

impl ModelTest {
    /// Whether a sandwich is asked for, or refused.
    pub(crate) fn is_robust(&self) -> Option<bool> {
        self.test.studentize.or(self.robust.then_some(true))
    }

    /// The method for `columns`, where `permuted` is asked for; and their profiles, if those move.
    pub(crate) fn method(
        &self,
        permuted: Permuted,
        space: &ErrorStratum,
        clustered: Option<&ClusteredDesign>,
        columns: &Range<usize>,
        Hypothesis { tested, flips, .. }: &Hypothesis,
    ) -> (RowMethod, Option<Profiles>) {
        let width = tested.len();
        let is_free =
            permuted == Permuted::Auto && (clustered.is_some() || self.is_robust().is_none());
        let is_cheap = width <= NARROW_TERM
            || space.units() * width * (2 * space.rank() + width) <= SCORE_PRODUCTS;
        let moves_predictor = permuted == Permuted::Smith || (is_free && is_cheap);
        let profiles = clustered
            .filter(|_| moves_predictor && !flips)
            .and_then(|design| design.profiles(columns, tested));
        let moves = match (flips, clustered, &profiles) {
            (true, ..) => Moves::Signs,
            // Shuffling within subjects would need all contrasts of a factor to vary alike.
            (_, None, _) if is_free && width > 1 && space.blocks.len() >= FLIPPED_BLOCKS => {
                Moves::ClusterSigns
            }
            (_, None, _) => Moves::Units,
            (_, _, None) => Moves::ClusterSigns,
            _ => Moves::Clusters,
        };
        let (permuted, if_robust) = match permuted {
            _ if moves_predictor => (Permuted::Smith, Variance::Score),
            Permuted::Auto if is_free => (Permuted::FreedmanLane, Variance::Trace),
            named => (
                if named == Permuted::Auto { Permuted::FreedmanLane } else { named },
                if clustered.is_some() { Variance::Cr3 } else { Variance::Hc3 },
            ),
        };
        // The classical methods are run as they are named, unless that would ignore the clusters.
        let by_default =
            self.permuted == Permuted::Auto || permuted == Permuted::Smith || clustered.is_some();
        let variance = if self.is_robust().unwrap_or(by_default) && space.residual_df > 0 {
            if_robust
        } else {
            Variance::Classical
        };
        (RowMethod { moves, permuted, variance }, profiles)
    }
}
