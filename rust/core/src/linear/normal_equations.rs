//! Weighted least squares in the coordinates of an orthonormal basis, where the normal equations
//! are near the identity and so lose no digits.

use crate::vector::dot;

/// A pivot this small, beside those near 1, is a direction that the weights leave out.
const SINGULAR: f64 = 1e-10;

/// Cholesky's factor of a Gram matrix, with a zero row for each direction that is left out.
#[derive(Default)]
pub struct Factor {
    rows: Vec<Vec<f64>>,
}

/// The place of entry (a, b), with b up to a, in a packed lower triangle.
pub fn packed(a: usize, b: usize) -> usize {
    a * (a + 1) / 2 + b
}

impl Factor {
    /// Factors the matrix with these packed entries, in the room of the last.
    pub fn reset(&mut self, rank: usize, gram: impl Fn(usize) -> f64) -> &Self {
        self.rows.resize_with(rank, Vec::new);
        for a in 0..rank {
            let (above, [row, ..]) = self.rows.split_at_mut(a) else {
                unreachable!("row a is there")
            };
            row.clear();
            row.resize(a + 1, 0.0);
            for (b, earlier) in above.iter().enumerate().filter(|(b, earlier)| earlier[*b] > 0.0) {
                row[b] = (gram(packed(a, b)) - dot(&row[..b], &earlier[..b])) / earlier[b];
            }
            let pivot = gram(packed(a, a)) - dot(&row[..a], &row[..a]);
            row[a] = if pivot > SINGULAR { pivot.sqrt() } else { 0.0 };
        }
        self
    }

    fn back_substitute(&self, vector: &mut [f64]) {
        for (a, row) in self.rows.iter().enumerate().take(vector.len()).rev() {
            vector[a] = if row[a] > 0.0 { vector[a] / row[a] } else { 0.0 };
            (0..a).for_each(|b| vector[b] -= row[b] * vector[a]);
        }
    }

    /// Replaces the right-hand side by a solution.
    pub fn solve(&self, vector: &mut [f64]) {
        for (a, row) in self.rows.iter().enumerate() {
            vector[a] = if row[a] > 0.0 {
                (vector[a] - dot(&row[..a], &vector[..a])) / row[a]
            } else {
                0.0
            };
        }
        self.back_substitute(vector);
    }

    /// Whether all solutions agree on their product with `contrast`.
    pub fn determines(&self, contrast: &[f64]) -> bool {
        self.rows.iter().enumerate().filter(|(a, row)| row[*a] == 0.0).all(|(a, row)| {
            let mut free = row[..a].to_vec();
            self.back_substitute(&mut free);
            let (change, length) =
                (contrast[a] - dot(&free, &contrast[..a]), 1.0 + dot(&free, &free));
            change * change <= 1e-12 * length * dot(contrast, contrast)
        })
    }
}
