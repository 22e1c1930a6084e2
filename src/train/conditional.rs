//! The gradient of log P(word | history), for every kind of model.
//!
//! Forward to each row's drive, through the estimator to that drive's gradient, and back again.
//!
//! Every phase cuts the slots in the same halves, the optimiser's too. So a slot's weights and buffers
//! tend to stay in one core's cache, which matters where cores share none.

use std::ops::Range;

use frbm_kernels::{Isa, MatMut, Matrix, add_scaled, sigmoid_of_sum};

use super::{
    Settings,
    batch::{Batch, Streams},
    estimator::{self, Estimate, Step, TargetGradient},
    lazy_rows::{RowGradient, RowState},
    phases::{Phase, Stopwatch},
    recurrence::{Recurrence, Timeline},
    side::{Dropout, Side},
};
use crate::{
    Kind, Model, Shape,
    model::{Layer, Projector},
    parallel::{Grouped, Split, add_column_sums, add_outer_products, for_blocks, row_block},
    random::{Key, Purpose},
};

/// The rows of a batch from which the hidden units' mean is estimated.
const MEAN_ROWS: usize = 16;

/// What a gradient is taken of.
pub(super) struct Job<'a> {
    pub isa: Isa,
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub batch: &'a Batch,
    pub streams: Option<Streams>,
    /// The steps taken so far.
    pub step: u64,
    pub rows: &'a [RowState],
}

impl Job<'_> {
    pub(super) fn key(&self, purpose: Purpose) -> Key {
        Key::new(self.settings.seed).purpose(purpose).child(self.step)
    }

    fn dropout(&self, site: usize, rate: f64) -> Dropout {
        Dropout { rate: rate as f32, key: self.key(Purpose::Dropout).child(site as u64) }
    }

    pub(super) fn timeline(&self, layer: usize) -> Option<Timeline<'_>> {
        let dropout = self.dropout(self.model.shape.context + 1 + layer, self.settings.state_dropout);
        self.streams.map(|streams| Timeline { streams, fresh: &self.batch.fresh, dropout })
    }
}

pub(super) struct Conditional {
    estimator: Box<dyn Estimate>,
    projector: Projector,
    /// One for each slot.
    sides: Vec<Side>,
    /// Each row's drive, and then its gradient.
    drives: Matrix,
    target: TargetGradient,
    recurrence: Recurrence,
    /// The hidden units' mean probabilities in the last batch.
    pub hidden_mean: Vec<f32>,
}

impl Conditional {
    pub(super) fn new(shape: Shape, settings: &Settings, counts: &[u64]) -> Self {
        Self {
            estimator: estimator::new(settings, counts),
            projector: Projector::default(),
            sides: (0..=shape.context).map(|_| Side::default()).collect(),
            drives: Matrix::default(),
            target: TargetGradient::default(),
            recurrence: Recurrence::default(),
            hidden_mean: vec![0.0; shape.hidden],
        }
    }

    /// Adds the dense tensors' gradient, summed over the batch, to `dense`. [`rows`](Self::rows) has the rest.
    pub(super) fn gradient(
        &mut self,
        job: &Job<'_>,
        carried: MatMut<'_>,
        dense: &mut Layer,
        clock: &mut Stopwatch,
    ) {
        clock.time(Phase::Prepare, || self.projector.set(job.isa, job.model, true));
        clock.time(Phase::Project, || self.project(job));
        let (observed, timeline) = (&self.sides[job.model.shape.target()], job.timeline(0));
        if let Some(timeline) = timeline {
            let (weights, drives) = (&self.projector.recurrent[0].forward, self.drives.view_mut());
            clock.time(Phase::Recurrence, || {
                self.recurrence.forward(weights, timeline, |row| observed.input(row), carried, drives)
            });
        }
        if job.model.shape.kind != Kind::Lbl {
            clock
                .time(Phase::Serial, || measure_mean(job.isa, &self.drives, observed, &mut self.hidden_mean));
        }

        let step = Step { job, projector: &self.projector, observed };
        clock.time(Phase::Estimate, || {
            self.estimator.estimate(&step, &mut self.drives, &mut self.target, dense)
        });
        if let Some(timeline) = timeline {
            let (drives, inputs) =
                (self.drives.view_mut(), self.target.inputs.view_mut().slice_rows(0..job.batch.rows()));
            clock.time(Phase::Recurrence, || {
                self.recurrence.backward(&self.projector.recurrent[0].backward, timeline, drives, inputs)
            });
        }
        clock.time(Phase::Backward, || self.backward(job, dense));
    }

    /// The gradients of the rows of R and b_w that the batch touched.
    pub(super) fn rows(&self) -> Vec<&RowGradient> {
        self.sides.iter().map(|side| &side.gradient).chain(self.estimator.direct_rows()).collect()
    }

    fn project(&mut self, job: &Job<'_>) {
        let (model, rows) = (job.model, job.batch.rows());
        let forward = |slot: usize, side: &mut Side, dropout: f64| {
            side.group(slot, job.dropout(slot, dropout), job.batch.slot(slot));
            side.forward(model, &self.projector);
        };
        let (contexts, target) = self.sides.split_at_mut(model.shape.context);
        for_slots(
            model.shape.context,
            contexts,
            |slot, side| forward(slot, &mut side[0], job.settings.dropout),
            || {
                rayon::join(
                    || self.estimator.prepare(job),
                    || forward(model.shape.target(), &mut target[0], 0.0),
                )
            },
        );
        self.drives.reshape(rows, model.shape.hidden);
        for_blocks(rows, row_block(rows, 48), self.drives.view_mut(), |rows, mut drives| {
            for (at, row) in rows.enumerate() {
                let drive = drives.row(at);
                model.layer().start_drive(drive);
                self.sides[..model.shape.context]
                    .iter()
                    .for_each(|side| add_scaled(job.isa, drive, 1.0, side.input(row)));
            }
        });
    }

    fn backward(&mut self, job: &Job<'_>, dense: &mut Layer) {
        let (isa, model, shape, drives) = (job.isa, job.model, job.model.shape, self.drives.view());
        let (contexts, target) = self.sides.split_at_mut(shape.context);
        let (context_weights, target_weights) =
            dense.weights.view_mut().split_rows(shape.slot(shape.target()).start);
        let through_target = || {
            let (side, TargetGradient { words, inputs, terms }) = (&mut target[0], &self.target);
            side.group(shape.target(), Dropout::default(), words.iter().copied());
            side.backward(model, &self.projector, inputs.view(), Some(terms), target_weights);
            side.add_feature_bias_gradient(isa, model, &mut dense.input_bias.row_mut(0)[shape.target_bias()]);
        };
        let through_hidden = || {
            if shape.kind != Kind::Lbl {
                add_column_sums(isa, drives, 1.0, dense.hidden_bias.row_mut(0));
            }
            if shape.kind.is_recurrent() {
                add_outer_products(isa, drives, self.recurrence.previous.view(), dense.recurrent.view_mut());
            }
        };
        for_slots(
            shape.context,
            (contexts, Grouped(context_weights, shape.features)),
            |_, (side, weights)| side[0].backward(model, &self.projector, drives, None, weights.0),
            || rayon::join(through_target, through_hidden),
        );
    }
}

/// Runs `context` on each of the `order` context slots, and `target` beside the later half of them.
fn for_slots<T: Split, R: Send>(
    order: usize,
    outputs: T,
    context: impl Fn(usize, T) + Sync,
    target: impl FnOnce() -> R + Send,
) {
    let half = order.div_ceil(2);
    let run = |slots: Range<usize>, outputs| {
        for_blocks(slots.len(), 1, outputs, |at, output| context(slots.start + at.start, output))
    };
    let (early, late) = outputs.split(half);
    rayon::join(|| run(0..half, early), || rayon::join(target, || run(half..order, late)));
}

fn measure_mean(isa: Isa, drives: &Matrix, observed: &Side, mean: &mut [f32]) {
    let (rows, mut hidden) = (drives.rows().min(MEAN_ROWS), vec![0.0; mean.len()]);
    mean.fill(0.0);
    for row in (0..rows).map(|sample| sample * (drives.rows() - 1) / (rows - 1).max(1)) {
        sigmoid_of_sum(isa, drives.row(row), observed.input(row), &mut hidden);
        add_scaled(isa, mean, 1.0 / rows as f32, &hidden);
    }
}
