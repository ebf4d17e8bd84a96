//! What max-T and maps report beside their p-values: the scores, and the maxima that those faced.

use std::sync::Arc;

use crate::Result;
use crate::inference::adjust::MaxTScale;
use crate::memory::reserve;

/// The most maxima of max-T that are reported.
const KEPT_MAXIMA: usize = 10_000_000;

/// The largest score of a family under each arrangement.
#[derive(Clone, Debug, Default)]
pub struct NullMaxima {
    /// In the order of the arrangements. Under max-T they are left out beyond ten million.
    pub values: Vec<f64>,
    /// For cluster mass, the size of the pivot that places had to exceed.
    pub threshold: Option<f64>,
}

/// One outcome within its family.
#[derive(Clone, Debug)]
pub struct Standing {
    /// Its cluster's mass or its TFCE score, with the sign of its pivot. Under max-T it is the pivot
    /// on the scale that the outcomes share, in the direction of the tail.
    pub enhanced: f64,
    /// Its cluster in a map, from 1 for the strongest; 0 for none. Under TFCE, a cluster is a set of
    /// neighbours of one sign whose adjusted p-values are at most 0.05.
    pub cluster: u32,
    /// What the size of `enhanced` was compared with.
    pub maxima: Arc<NullMaxima>,
}

/// A score of max-T as it is reported: a t, where it stands for one.
fn shown(score: f64, unwarp: Option<[f64; 2]>) -> f64 {
    let score = if score == f64::MAX { f64::INFINITY } else { score };
    unwarp.map_or(score, |[a, b]| score * (a / (1.0 - b * score * score).max(0.0)).sqrt())
}

impl NullMaxima {
    /// One for each of `families`, whose members have these `scales`.
    pub(crate) fn of_max_t<'a>(
        families: impl Iterator<Item = &'a [f64]>,
        scales: impl Iterator<Item = MaxTScale>,
    ) -> Result<Vec<Arc<Self>>> {
        let unwarp = scales.take(1).find_map(|scale| scale.unwarp);
        let of_family = |maxima: &[f64]| {
            let mut values = Vec::new();
            if maxima.len() <= KEPT_MAXIMA {
                reserve(&mut values, maxima.len())?;
                values.extend(maxima.iter().map(|&score| shown(score, unwarp)));
            }
            Ok(Arc::new(Self { values, threshold: None }))
        };
        families.map(of_family).collect()
    }
}

impl Standing {
    pub(crate) fn of_max_t(scale: MaxTScale, families: &[Arc<NullMaxima>]) -> Self {
        let maxima = families[scale.family].clone();
        Self { enhanced: shown(scale.cut, scale.unwarp), cluster: 0, maxima }
    }
}
