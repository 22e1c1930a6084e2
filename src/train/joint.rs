//! The character RBM's own CD, which reconstructs its whole visible layer: the window and the previous
//! state. Each RBM of a stack takes the hidden probabilities below it in place of the window.

use frbm_kernels::{
    Isa, MatMut, MatRef, Matrix, Right, add_scaled, bernoulli, math, multiply_add, scale, sigmoid_of_sum,
};

use super::{
    conditional::Job,
    phases::{Phase, Stopwatch},
    recurrence::Recurrence,
};
use crate::{
    model::{Layer, Projector},
    parallel::{Scratch, add_column_sums, add_outer_products, for_blocks, row_block},
    random::{Purpose, Stream},
};

/// Where each row's previous state comes from.
pub(super) enum Previous<'a> {
    /// It is filtered along the batch's streams, from these states.
    Streams(&'a mut [Matrix]),
    /// The original recipe: it is what the row before had in the last epoch. The batch is the windows
    /// from this one on, and leaves its own states for the next epoch.
    LastEpoch(&'a mut [Matrix], usize),
}

#[derive(Default)]
pub(super) struct Joint {
    projector: Projector,
    recurrence: Recurrence,
    /// The hidden probabilities of the layer below.
    below: Matrix,
    drives: Matrix,
    zeros: Vec<f32>,
    statistics: Statistics,
    chains: Scratch<(Vec<Stream>, Matrix)>,
}

/// For each row: the hidden units given the data, then the reconstruction, and minus the hidden units given that.
#[derive(Default)]
struct Statistics {
    data: Matrix,
    inputs: Matrix,
    state: Matrix,
    model: Matrix,
}

/// `out = σ(bias + Σ left · right)`.
fn activate<const N: usize>(
    isa: Isa,
    bias: &Matrix,
    products: [(MatRef<'_>, Right<'_>); N],
    mut out: MatMut<'_>,
) {
    (0..out.rows()).for_each(|row| out.row(row).copy_from_slice(bias.row(0)));
    products.into_iter().for_each(|(left, right)| multiply_add(isa, left, right, out.reborrow()));
    (0..out.rows()).for_each(|row| math::sigmoid(isa, out.row(row)));
}

impl Joint {
    /// Adds each layer's gradient, summed over the batch, to `gradients`.
    pub(super) fn gradient(
        &mut self,
        job: &Job<'_>,
        mut previous: Previous<'_>,
        gradients: &mut [Layer],
        clock: &mut Stopwatch,
    ) {
        clock.time(Phase::Prepare, || self.projector.set(job.isa, job.model, false));
        self.zeros.resize(job.model.shape.hidden, 0.0);
        let first = if let Previous::LastEpoch(_, first) = previous { first } else { 0 };
        for (layer, gradient) in gradients.iter_mut().enumerate() {
            clock.time(Phase::Project, || self.infer(job, layer, &mut previous));
            clock.time(Phase::Estimate, || self.reconstruct(job, layer, first));
            clock.time(Phase::Backward, || self.add_statistics(job, layer, gradient));
            std::mem::swap(&mut self.below, &mut self.recurrence.states);
        }
    }

    /// Sets each row's previous state and hidden probabilities.
    fn infer(&mut self, job: &Job<'_>, index: usize, previous: &mut Previous<'_>) {
        let (isa, model, layer, rows) =
            (job.isa, job.model, &job.model.parameters.layers[index], job.batch.rows());
        let (recurrent, recurrence) = (&self.projector.recurrent[index].forward, &mut self.recurrence);
        let add_inputs = |rows: std::ops::Range<usize>, mut drives: MatMut<'_>| {
            (0..rows.len()).for_each(|row| layer.start_drive(drives.row(row)));
            if index > 0 {
                return multiply_add(isa, self.below.view().slice_rows(rows), layer.weights.view(), drives);
            }
            for (at, row) in rows.enumerate() {
                for slot in 0..=model.shape.context {
                    add_scaled(
                        isa,
                        drives.row(at),
                        1.0,
                        model.features(slot).row(job.batch.word(row, slot) as usize),
                    );
                }
            }
        };
        self.drives.reshape(rows, model.shape.hidden);
        match (previous, job.timeline(index)) {
            (Previous::Streams(carried), Some(timeline)) => {
                for_blocks(rows, row_block(rows, 96), self.drives.view_mut(), add_inputs);
                recurrence.forward(
                    recurrent,
                    timeline,
                    |_| &self.zeros,
                    carried[index].view_mut(),
                    self.drives.view_mut(),
                );
            }
            (Previous::LastEpoch(stored, first), _) => {
                let Recurrence { previous, states, .. } = recurrence;
                previous.reshape(rows, model.shape.hidden);
                states.reshape(rows, model.shape.hidden);
                previous.view_mut().copy_from(stored[index].view().slice_rows(*first..*first + rows));
                let next = stored[index].view_mut().slice_rows(*first + 1..*first + 1 + rows);
                let outputs = (self.drives.view_mut(), states.view_mut(), next);
                for_blocks(rows, block(rows), outputs, |rows, (mut drives, mut states, mut next)| {
                    add_inputs(rows.clone(), drives.reborrow());
                    multiply_add(isa, previous.view().slice_rows(rows.clone()), recurrent, drives.reborrow());
                    (0..rows.len())
                        .for_each(|row| sigmoid_of_sum(isa, drives.row(row), &self.zeros, states.row(row)));
                    next.copy_from(states.view());
                });
            }
            (Previous::Streams(_), None) => unreachable!("a recurrent model's batch has streams"),
        }
    }

    fn reconstruct(&mut self, job: &Job<'_>, index: usize, first_row: usize) {
        let (isa, layer, rows) = (job.isa, &job.model.parameters.layers[index], job.batch.rows());
        let (weights, key) = (layer.weights.view(), job.key(Purpose::Chain).child(index as u64));
        let Statistics { data, inputs, state, model } = &mut self.statistics;
        inputs.reshape(rows, weights.rows());
        [&mut *data, state, model].into_iter().for_each(|matrix| matrix.reshape(rows, weights.cols()));
        let outputs = (data.view_mut(), inputs.view_mut(), state.view_mut(), model.view_mut());
        for_blocks(rows, block(rows), outputs, |rows, (mut data, mut inputs, mut state, mut model)| {
            self.chains.with(|(rngs, sample)| {
                rngs.clear();
                rngs.extend(rows.clone().map(|row| key.stream(first_row + row)));
                sample.reshape(rows.len(), weights.cols());
                let mut draw = |probabilities: MatRef<'_>, sample: &mut Matrix| {
                    (0..).zip(rngs.iter_mut()).for_each(|(row, rng)| {
                        bernoulli(isa, probabilities.row(row), rng, sample.row_mut(row))
                    });
                };
                let observed = self.recurrence.states.view().slice_rows(rows.clone());
                for round in 0..job.settings.cd_steps {
                    draw(if round == 0 { observed } else { model.view() }, sample);
                    if round == 0 {
                        data.copy_from(if job.settings.rao_blackwell { observed } else { sample.view() });
                    }
                    activate(
                        isa,
                        &layer.input_bias,
                        [(sample.view(), weights.t().into())],
                        inputs.reborrow(),
                    );
                    activate(
                        isa,
                        &layer.state_bias,
                        [(sample.view(), layer.recurrent.view().into())],
                        state.reborrow(),
                    );
                    let up = [
                        (inputs.view(), weights.into()),
                        (state.view(), (&self.projector.recurrent[index].forward).into()),
                    ];
                    activate(isa, &layer.hidden_bias, up, model.reborrow());
                }
                if !job.settings.rao_blackwell {
                    draw(model.view(), sample);
                    model.copy_from(sample.view());
                }
            });
            (0..rows.len()).for_each(|row| scale(isa, model.row(row), -1.0));
        });
    }

    fn add_statistics(&self, job: &Job<'_>, index: usize, gradient: &mut Layer) {
        let (isa, shape, previous) = (job.isa, job.model.shape, self.recurrence.previous.view());
        let Statistics { data, inputs, state, model } = &self.statistics;
        let Layer { weights, recurrent, hidden_bias, input_bias, state_bias } = gradient;
        let of_inputs = || {
            if index > 0 {
                add_outer_products(isa, self.below.view(), data.view(), weights.view_mut());
                add_column_sums(isa, self.below.view(), 1.0, input_bias.row_mut(0));
            } else {
                for (row, slot) in
                    (0..data.rows()).flat_map(|row| (0..=shape.context).map(move |slot| (row, slot)))
                {
                    let unit = shape.slot(slot).start + job.batch.word(row, slot) as usize;
                    add_scaled(isa, weights.row_mut(unit), 1.0, data.row(row));
                    input_bias.row_mut(0)[unit] += 1.0;
                }
            }
            add_column_sums(isa, inputs.view(), -1.0, input_bias.row_mut(0));
            add_column_sums(isa, data.view(), 1.0, hidden_bias.row_mut(0));
            add_column_sums(isa, model.view(), 1.0, hidden_bias.row_mut(0));
            add_outer_products(isa, inputs.view(), model.view(), weights.view_mut());
        };
        let of_state = || {
            add_column_sums(isa, previous, 1.0, state_bias.row_mut(0));
            add_column_sums(isa, state.view(), -1.0, state_bias.row_mut(0));
            add_outer_products(isa, data.view(), previous, recurrent.view_mut());
            add_outer_products(isa, model.view(), state.view(), recurrent.view_mut());
        };
        rayon::join(of_inputs, of_state);
    }
}

/// The rows in a task. Each packs the weights for itself, so there is one for each thread.
fn block(rows: usize) -> usize {
    rows.div_ceil(rayon::current_num_threads()).clamp(12, 96).next_multiple_of(6)
}
