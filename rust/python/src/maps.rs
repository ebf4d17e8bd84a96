//! Maps going in, and the scores and maxima of maps and of max-T coming out.

use std::collections::BTreeSet;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use reshuffle::{Adjacency, Enhancement, Map, Tested};

use crate::control::exception;
use crate::output::fields;

/// The map that the options of a test ask for, if any.
pub fn map_of(options: &Bound<PyAny>) -> PyResult<Option<Map>> {
    /// The fields of `reshuffle._maps.MapOptions`.
    #[derive(FromPyObject)]
    struct Options<'py> {
        shape: Vec<usize>,
        graph: Option<(usize, PyReadonlyArray1<'py, u32>)>,
        threshold: Option<f64>,
        exponents: Option<(f64, f64)>,
    }
    let Some(Options { shape, graph, threshold, exponents }) = options.getattr("map")?.extract()?
    else {
        return Ok(None);
    };
    let adjacency = match &graph {
        Some((nodes, ends)) => Adjacency::graph(&shape, *nodes, ends.as_slice()?.as_chunks().0),
        None => Adjacency::lattice(&shape),
    };
    let enhancement = match exponents {
        Some((extent, height)) => Enhancement::Tfce { extent, height },
        None => Enhancement::ClusterMass { threshold },
    };
    Ok(Some(Map { enhancement, adjacency: adjacency.map_err(exception)? }))
}

/// Adds each outcome's score and cluster to `dict`. For each family, it adds the number of one
/// outcome, the maxima and the threshold.
pub fn add_standings(dict: &Bound<PyDict>, results: &[Option<Tested>]) -> PyResult<()> {
    let py = dict.py();
    let standings: Vec<_> = results.iter().map(|it| it.as_ref()?.standing.as_ref()).collect();
    let mut families: Vec<_> =
        (0usize..).zip(&standings).filter_map(|(at, it)| Some((at, &(*it)?.maxima))).collect();
    if families.is_empty() {
        return Ok(());
    }
    let mut seen = BTreeSet::new();
    families.retain(|(_, maxima)| seen.insert(Arc::as_ptr(maxima)));
    let families =
        families.iter().map(|(at, it)| (at, PyArray1::from_slice(py, &it.values), it.threshold));
    dict.set_item("families", families.collect::<Vec<_>>())?;
    let each = fields(
        py,
        &standings,
        &[("enhanced", |it| it.enhanced), ("cluster", |it| it.cluster.into())],
    )?;
    dict.update(each.as_mapping())
}
