//! Kendall's tau-b, in time n log n.

use crate::numeric::real::Approx;
use crate::numeric::vector::vectorised;
use crate::statistic::definition::{Definition, Form, Properties, Varies};
use crate::statistic::evaluator::{Resample, WeightedRows};
use crate::statistic::ranks::{Levels, from_counts};

pub struct Kendall;

impl Definition for Kendall {
    const NAME: &str = "kendall";
    const PROPERTIES: Properties =
        Properties { varies: Varies::Freely, ..Properties::of_pairs(Form::Rows) };

    fn of_rows(rows: &mut WeightedRows, _: f64) -> Approx {
        let (levels, by_y) = (&rows.evaluator.levels, rows.evaluator.order());
        let Resample { weights, partner, cells, columns, .. } = rows.resample;
        tau_b(&levels[0], &levels[1], by_y, weights, partner.as_deref(), [cells, &mut columns[0]])
    }
}

/// The children of a node.
const FAN: usize = 16;
/// Beyond so many levels, the leaves of the next rows are fetched into the cache together.
const CACHED_LEVELS: usize = 1 << 15;

/// Running totals of weights by level. Each node holds the weight of its earlier siblings, so a
/// query reads one number at each depth, and an update is one vector addition at each.
struct Tree<'a> {
    depths: Vec<&'a mut [[f64; FAN]]>,
}

impl<'a> Tree<'a> {
    fn new(levels: usize, room: &'a mut Vec<f64>) -> Self {
        let fewer = |&nodes: &usize| (nodes > 1).then(|| nodes.div_ceil(FAN));
        let sizes = std::iter::successors(Some(levels.div_ceil(FAN)), fewer);
        room.clear();
        room.resize(FAN * sizes.clone().sum::<usize>(), 0.0);
        let mut nodes = room.as_chunks_mut().0;
        Self {
            depths: sizes.map(|size| nodes.split_off_mut(..size).expect("there is room")).collect(),
        }
    }

    #[inline(always)]
    fn below(&self, mut level: usize) -> f64 {
        let mut total = 0.0;
        for nodes in &self.depths {
            (total, level) = (total + nodes.as_flattened()[level], level / FAN);
        }
        total
    }

    #[inline(always)]
    fn add(&mut self, mut level: usize, weight: f64) {
        const LATER: [[f64; FAN]; 2] = [[0.0; FAN], [1.0; FAN]];
        for nodes in &mut self.depths {
            let later = &LATER.as_flattened()[FAN - 1 - level % FAN..][..FAN];
            level /= FAN;
            let node = nodes[level];
            nodes[level] = std::array::from_fn(|at| node[at] + weight * later[at]);
        }
    }
}

/// Tau-b of rows that occur with `weights`. `by_y` lists the rows in ascending order of y.
fn tau_b(
    x: &Levels,
    y: &Levels,
    by_y: &[u32],
    weights: &[f64],
    partner: Option<&[u32]>,
    [tree, at_level]: [&mut Vec<f64>; 2],
) -> Approx {
    /// Rows that are looked up before any is counted, so that their cache misses overlap.
    const AHEAD: usize = 256;
    let mut tree = Tree::new(x.values.len(), tree);
    at_level.clear();
    at_level.resize(x.values.len(), 0.0);
    let (mut seen, mut excess, mut untied_y) = (0.0, 0.0, 0.0);
    // The rows from `counted` on share their y, and so are not in the tree yet.
    let (mut rows, mut counted) = (Vec::with_capacity(by_y.len().min(2 * AHEAD)), 0);
    vectorised!(|| for part in by_y.chunks(AHEAD).chain([&[][..]]) {
        rows.drain(..counted);
        let first = rows.len();
        rows.resize(first + part.len().max(1), (0, u32::MAX, 0.0));
        let mut end = first;
        for row in part.iter().map(|&row| row as usize) {
            rows[end] = (x.level(row, partner) as u32, y.of_row[row], weights[row]);
            end += usize::from(weights[row] > 0.0);
        }
        // After the last part, a row of no weight lets the others in.
        rows.truncate(if part.is_empty() { first + 1 } else { end });
        counted = 0;
        if at_level.len() > CACHED_LEVELS {
            let touch = |&(level, ..): &(u32, u32, f64)| {
                let leaves = &tree.depths[0][level as usize / FAN];
                (leaves[0] + leaves[FAN / 2] + leaves[FAN - 1] + at_level[level as usize]).to_bits()
            };
            std::hint::black_box(rows[first..].iter().map(touch).fold(0, |all, bits| all ^ bits));
        }
        for (place, &(level, own_y, weight)) in rows.iter().enumerate().skip(first) {
            if own_y != rows[counted].1 {
                for &(level, _, weight) in &rows[counted..place] {
                    tree.add(level as usize, weight);
                    (seen, at_level[level as usize]) =
                        (seen + weight, at_level[level as usize] + weight);
                }
                counted = place;
            }
            excess += weight * (2.0 * tree.below(level as usize) + at_level[level as usize] - seen);
            untied_y += weight * seen;
        }
    });
    let (mut below, mut untied_x) = (0.0, 0.0);
    for weight in at_level.iter() {
        (untied_x, below) = (untied_x + weight * below, below + weight);
    }
    let spread = f64::sqrt(untied_x * untied_y);
    from_counts(if spread > 0.0 { (excess / spread).clamp(-1.0, 1.0) } else { f64::NAN })
}
