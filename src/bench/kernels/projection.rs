use frbm_kernels::{
    Isa, Matrix, Operand, Packed, dense_product, input_gradient, project, reference, weight_gradient,
};

use super::largest_error;
use crate::{
    Model,
    bench::{
        Sizes, Subject,
        inputs::{Unaligned, normal},
        workload::{Cost, Kernel, Limit},
    },
    model::{Mode, PackedWeights, Targets},
};

const TOLERANCE: f64 = 1e-3;

/// About the distinct words in one slot of a batch.
fn distinct(sizes: Sizes) -> usize {
    sizes.kernel_rows().div_ceil(2).min(sizes.vocabulary)
}

pub(in crate::bench) fn multiply_adds(sizes: Sizes) -> usize {
    distinct(sizes) * sizes.features * sizes.hidden
}

/// What the projection's workloads share: R, W and some words.
pub(super) struct Operands {
    embeddings: Unaligned,
    pub weights: Unaligned,
    words: Vec<u32>,
    /// The baseline's buffers.
    gathered: Vec<f32>,
    product: Vec<f32>,
}

impl Operands {
    fn new(subject: &Subject, words: Vec<u32>) -> Self {
        let (model, Sizes { features, hidden, .. }) = (&subject.model, subject.sizes);
        Self {
            embeddings: Unaligned::new(subject.embeddings()),
            weights: Unaligned::new(model.layer().slot(model.shape, model.shape.target())),
            gathered: Vec::new(),
            product: vec![0.0; words.len().max(features) * hidden.max(features)],
            words,
        }
    }

    pub(super) fn of_distinct_words(subject: &Subject) -> Self {
        Self::new(subject, subject.distinct_words(distinct(subject.sizes)))
    }

    /// A gradient of the projection.
    pub(super) fn gradient(&self) -> Unaligned {
        let [words, _, hidden] = self.shape();
        Unaligned::new(normal(words, hidden, 0.0, 0.2).view())
    }

    /// Words, features and hidden units.
    pub(super) fn shape(&self) -> [usize; 3] {
        [self.words.len(), self.weights.view().rows(), self.weights.view().cols()]
    }

    pub(super) fn inputs(&self) -> frbm_kernels::MatRef<'_> {
        self.embeddings.view().gather(&self.words)
    }

    fn cost(&self, rows: usize, products: usize) -> Cost {
        let [words, d, h] = self.shape();
        Cost {
            limit: Limit::MultiplyAdd,
            operations: products * rows * d * h,
            bytes: 4 * products * (rows * d + d * h + words * h),
        }
    }

    fn gather(&mut self) {
        self.gathered.clear();
        self.words
            .iter()
            .for_each(|&word| self.gathered.extend_from_slice(self.embeddings.view().row(word as usize)));
    }

    fn forward_baseline(&mut self) -> f64 {
        let [words, d, h] = self.shape();
        self.gather();
        dense_product(
            [words, d, h],
            (&self.gathered, false),
            (self.weights.values(), false),
            &mut self.product[..words * h],
        );
        1.0
    }
}

fn product_error(out: &Matrix, left: Operand<'_>, right: Operand<'_>) -> f64 {
    largest_error(out.rows(), out.cols(), |row, col| {
        f64::from(out.row(row)[col]) - reference::product_at(left, right, row, col)
    })
}

struct Forward {
    operands: Operands,
    packed: Packed,
    out: Matrix,
}

pub(in crate::bench) fn forward(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let operands = Operands::of_distinct_words(subject);
    let out = Matrix::zeros(operands.words.len(), subject.sizes.hidden);
    Box::new(Forward { packed: Packed::new(isa, operands.weights.view()), operands, out })
}

impl Kernel for Forward {
    fn run(&mut self) {
        project(self.operands.inputs(), &self.packed, self.out.view_mut());
    }

    fn cost(&self) -> Cost {
        self.operands.cost(self.out.rows(), 1)
    }

    fn baseline(&mut self) -> f64 {
        self.operands.forward_baseline()
    }

    fn error(&mut self) -> (f64, f64) {
        (
            product_error(&self.out, self.operands.inputs().into(), self.operands.weights.view().into()),
            TOLERANCE,
        )
    }
}

/// A batch with its repeats, as the trainer does it: group, project each word once, and copy out.
struct WholeBatch {
    operands: Operands,
    model: Model,
    packed: PackedWeights,
    targets: Targets,
    places: Vec<u32>,
    out: Matrix,
}

pub(in crate::bench) fn batch(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    Box::new(WholeBatch {
        operands: Operands::new(subject, subject.words(0).take(subject.sizes.kernel_rows()).collect()),
        model: subject.model.clone(),
        packed: PackedWeights::for_scoring(isa, &subject.model),
        targets: Targets::new(subject.model.shape),
        places: Vec::new(),
        out: Matrix::zeros(subject.sizes.kernel_rows(), subject.sizes.hidden),
    })
}

impl Kernel for WholeBatch {
    fn run(&mut self) {
        self.targets.clear();
        self.targets.add(
            self.packed.with(&self.model),
            Mode::Scoring,
            &self.operands.words,
            &mut self.places,
        );
        self.out.view_mut().copy_from(self.targets.inputs.view().gather(&self.places));
    }

    fn cost(&self) -> Cost {
        self.operands.cost(self.operands.words.iter().collect::<foldhash::HashSet<_>>().len(), 1)
    }

    fn baseline(&mut self) -> f64 {
        self.operands.forward_baseline()
    }

    fn error(&mut self) -> (f64, f64) {
        (
            product_error(&self.out, self.operands.inputs().into(), self.operands.weights.view().into()),
            TOLERANCE,
        )
    }
}

struct Backward {
    operands: Operands,
    transposed: Packed,
    gradient: Unaligned,
    of_inputs: Matrix,
    of_weights: Matrix,
}

pub(in crate::bench) fn backward(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let operands = Operands::of_distinct_words(subject);
    let [words, d, h] = operands.shape();
    Box::new(Backward {
        transposed: Packed::new(isa, operands.weights.view().t()),
        gradient: operands.gradient(),
        operands,
        of_inputs: Matrix::zeros(words, d),
        of_weights: Matrix::zeros(d, h),
    })
}

impl Kernel for Backward {
    fn run(&mut self) {
        input_gradient(self.gradient.view(), &self.transposed, self.of_inputs.view_mut());
        self.of_weights.view_mut().fill(0.0);
        weight_gradient(
            self.transposed.isa(),
            self.operands.inputs(),
            self.gradient.view(),
            self.of_weights.view_mut(),
        );
    }

    fn cost(&self) -> Cost {
        self.operands.cost(self.of_inputs.rows(), 2)
    }

    fn baseline(&mut self) -> f64 {
        self.operands.gather();
        let ([words, d, h], gradient) = (self.operands.shape(), (self.gradient.values(), false));
        let Operands { weights, gathered, product, .. } = &mut self.operands;
        dense_product([words, h, d], gradient, (weights.values(), true), &mut product[..words * d]);
        dense_product([d, words, h], (gathered, true), gradient, &mut product[..d * h]);
        1.0
    }

    fn error(&mut self) -> (f64, f64) {
        let gradient = self.gradient.view().into();
        let of_inputs = product_error(&self.of_inputs, gradient, self.operands.weights.view().t());
        let of_weights = product_error(&self.of_weights, self.operands.inputs().t(), gradient);
        (std::cmp::max_by(of_inputs, of_weights, f64::total_cmp), TOLERANCE)
    }
}
