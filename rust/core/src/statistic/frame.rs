//! The last step of every fast path: from the columns that a kernel summed to the statistic.

use super::real::Dual;
use super::{Approx, COUNT, Kind, LANES, Lanes, Real, Statistic, Sums};
use crate::vector::vectorised;

/// One slot of one group that moves with a kernel's column, from its value in the template.
#[derive(Clone, Copy)]
pub struct SumInput {
    pub group: usize,
    pub slot: usize,
    pub column: usize,
    pub sign: f64,
}

pub struct SumFormula {
    pub statistic: Statistic,
    pub template: Vec<Sums<Approx>>,
    pub inputs: Vec<SumInput>,
}

impl SumFormula {
    /// The statistic where the columns hold `point`.
    pub fn at(&self, point: &[f64]) -> Approx {
        self.of(self.statistic, point)
    }

    /// Another statistic of the same sums.
    pub fn of(&self, statistic: Statistic, point: &[f64]) -> Approx {
        let mut groups = self.template.clone();
        for input in &self.inputs {
            groups[input.group].slots[input.slot].value += input.sign * point[input.column];
        }
        statistic.formula(&groups)
    }

    #[inline(always)]
    fn fed(&self, input: &SumInput, columns: &[f64], stride: usize) -> Lanes {
        let base = Lanes::of(self.template[input.group].slots[input.slot].value);
        base + Lanes::of(input.sign) * Lanes::load(&columns[input.column * stride..])
    }

    /// The statistic of each resample. Column c starts at `columns[c * stride]`.
    pub fn evaluate(&self, columns: &[f64], stride: usize, out: &mut [f64]) {
        if out.is_empty() {
            return;
        }
        let moving = self.inputs.iter().map(|input| (input.group, input.slot));
        if self.statistic.kind == Kind::WelchT && moving.eq([(0, 0), (0, 1), (1, 0), (1, 1)]) {
            return self.evaluate_welch(columns, stride, out);
        }
        if let (true, [input]) = (self.statistic == Statistic::plain(Kind::Mean), &self.inputs[..])
        {
            return self.evaluate_mean(input, &columns[input.column * stride..], out);
        }
        let mut groups: Vec<_> =
            self.template.iter().map(|sums| sums.map(|bound| Lanes::of(bound.value))).collect();
        vectorised!(|| {
            for (block, out) in out.chunks_mut(LANES).enumerate() {
                for input in &self.inputs {
                    groups[input.group].slots[input.slot] =
                        self.fed(input, &columns[block * LANES..], stride);
                }
                self.statistic.formula(&groups).store(out);
            }
        });
    }

    /// The default test, with its shape spelt out so that all of it stays in registers.
    fn evaluate_welch(&self, columns: &[f64], stride: usize, out: &mut [f64]) {
        let template = [0, 1].map(|group| self.template[group].map(|bound| bound.value));
        let inputs = [0, 1, 2, 3]
            .map(|at| (self.inputs[at].sign, &columns[self.inputs[at].column * stride..]));
        vectorised!(|| {
            let template = [template[0].map(Lanes::of), template[1].map(Lanes::of)];
            for (block, out) in out.chunks_mut(LANES).enumerate() {
                let mut groups = template;
                for (at, (sign, column)) in inputs.into_iter().enumerate() {
                    let slot = &mut groups[at / 2].slots[at % 2];
                    *slot = *slot + Lanes::of(sign) * Lanes::load(&column[block * LANES..]);
                }
                Kind::WelchT.formula(0.0, &groups).store(out);
            }
        });
    }

    /// The default bootstrap, spelt out likewise.
    fn evaluate_mean(&self, input: &SumInput, column: &[f64], out: &mut [f64]) {
        let (template, sign) = (self.template[0].map(|bound| bound.value), input.sign);
        vectorised!(|| for (out, sums) in out.chunks_mut(LANES).zip(column.chunks(LANES)) {
            let mut group = template.map(Lanes::of);
            group.slots[0] = group.slots[0] + Lanes::of(sign) * Lanes::load(sums);
            group.mean().store(out);
        });
    }

    /// The derivative of `statistic` with respect to `column`, for each resample.
    pub fn slopes(
        &self,
        statistic: Statistic,
        column: usize,
        columns: &[f64],
        stride: usize,
        out: &mut [f64],
    ) {
        let is_linear = statistic == Statistic::of_means(self.template.len())
            && self.inputs.iter().all(|input| input.slot != COUNT);
        if is_linear
            && let [first, rest @ ..] = out
            && !rest.is_empty()
        {
            self.slopes(statistic, column, columns, stride, std::slice::from_mut(first));
            return rest.fill(*first);
        }
        let mut groups: Vec<_> =
            self.template.iter().map(|sums| sums.map(|bound| Dual::of(bound.value))).collect();
        for input in self.inputs.iter().filter(|input| input.column == column) {
            groups[input.group].slots[input.slot].slope = Lanes::of(input.sign);
        }
        vectorised!(|| {
            for (block, out) in out.chunks_mut(LANES).enumerate() {
                for input in &self.inputs {
                    groups[input.group].slots[input.slot].value =
                        self.fed(input, &columns[block * LANES..], stride);
                }
                statistic.formula(&groups).slope.store(out);
            }
        });
    }
}
