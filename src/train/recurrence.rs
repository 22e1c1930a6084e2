//! The state that runs along each stream: u_t gains A·p_{t−1}, where p_t = σ(u_t + g_t).

use frbm_kernels::{MatMut, MatRef, Matrix, Packed, add_scaled, multiply, multiply_add, sigmoid_of_sum};

use super::{batch::Streams, side::Dropout};
use crate::parallel::{Grouped, Scratch, for_blocks};

/// How a batch runs through time.
#[derive(Clone, Copy)]
pub(super) struct Timeline<'a> {
    pub streams: Streams,
    /// Whether each row starts without a state.
    pub fresh: &'a [bool],
    pub dropout: Dropout,
}

#[derive(Debug, Default)]
pub(super) struct Recurrence {
    /// Each row's p_{t−1}, after dropout.
    pub previous: Matrix,
    /// Each row's p_t.
    pub states: Matrix,
    scratch: Scratch<Matrix>,
}

impl Recurrence {
    /// Adds A·p to `drives`, given Aᵀ and each row's g. `carried` holds each stream's state between batches.
    pub(super) fn forward<'a>(
        &mut self,
        transposed: &Packed,
        Timeline { streams, fresh, dropout }: Timeline<'_>,
        input: impl Fn(usize) -> &'a [f32] + Sync,
        carried: MatMut<'_>,
        drives: MatMut<'_>,
    ) {
        let (isa, width, rows) = (transposed.isa(), streams.width, streams.group_rows());
        self.previous.reshape(drives.rows(), drives.cols());
        self.states.reshape(drives.rows(), drives.cols());
        let outputs = (
            Grouped(carried, width),
            Grouped(drives, rows),
            Grouped(self.previous.view_mut(), rows),
            Grouped(self.states.view_mut(), rows),
        );
        for_blocks(streams.groups, 1, outputs, |group, (carried, drives, previous, states)| {
            let [mut carried, mut drives, mut previous, mut states] =
                [carried.0, drives.0, previous.0, states.0];
            let first = group.start * rows;
            for now in (0..rows).step_by(width).map(|start| start..start + width) {
                for row in now.clone() {
                    let state = previous.row(row);
                    if fresh[first + row] {
                        state.fill(0.0)
                    } else {
                        state.copy_from_slice(carried.row(row % width))
                    }
                    dropout.apply(isa, first + row, state);
                }
                let out = drives.reborrow().slice_rows(now.clone());
                multiply_add(isa, previous.view().slice_rows(now.clone()), transposed, out);
                for row in now.clone() {
                    sigmoid_of_sum(isa, drives.row(row), input(first + row), states.row(row));
                }
                carried.copy_from(states.view().slice_rows(now));
            }
        });
    }

    /// Backpropagates through the batch's steps, given A: adds what each state passes on to the
    /// gradients of its row's drive and input.
    pub(super) fn backward(
        &self,
        weights: &Packed,
        timeline: Timeline<'_>,
        drives: MatMut<'_>,
        inputs: MatMut<'_>,
    ) {
        let Timeline { streams, fresh, dropout } = timeline;
        let (isa, width, rows) = (weights.isa(), streams.width, streams.group_rows());
        let outputs = (Grouped(drives, rows), Grouped(inputs, rows));
        for_blocks(streams.groups, 1, outputs, |group, (Grouped(mut drives, _), Grouped(mut inputs, _))| {
            let first = group.start * rows;
            let states: MatRef<'_> = self.states.view().slice_rows(first..first + rows);
            self.scratch.with(|passed| {
                passed.reshape(width, drives.cols());
                for start in (width..rows).step_by(width).rev() {
                    multiply(isa, drives.view().slice_rows(start..start + width), weights, passed.view_mut());
                    for row in (start..start + width).filter(|row| !fresh[first + row]) {
                        let (gradient, earlier) = (passed.row_mut(row - start), row - width);
                        dropout.apply(isa, first + row, gradient);
                        gradient
                            .iter_mut()
                            .zip(states.row(earlier))
                            .for_each(|(gradient, p)| *gradient *= p * (1.0 - p));
                        add_scaled(isa, drives.row(earlier), 1.0, gradient);
                        add_scaled(isa, inputs.row(earlier), 1.0, gradient);
                    }
                }
            });
        });
    }
}
