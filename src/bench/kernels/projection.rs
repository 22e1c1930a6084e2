//! The projection and its backward products in `f32`, against `matrixmultiply`.

use frbm_kernels::{
    Isa, MatRef, Matrix, Operand, Packed, dense_product, input_gradient, project, reference, weight_gradient,
};

use super::{bytes_of, largest_error};
use crate::{
    Model,
    bench::{
        Sizes, Subject,
        inputs::{Unaligned, normal},
        workload::{Accuracy, Baseline, Kernel},
    },
    model::{Mode, PackedWeights, Targets},
};

const TOLERANCE: f64 = 1e-3;
const MATRIXMULTIPLY: Baseline = Baseline { name: "matrixmultiply; both pack W", packs_weights: true };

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
}

impl Operands {
    fn new(subject: &Subject, words: Vec<u32>) -> Self {
        let model = &subject.model;
        Self {
            embeddings: Unaligned::new(subject.embeddings()),
            weights: Unaligned::new(model.layer().slot(model.shape, model.shape.target())),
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

    pub(super) fn inputs(&self) -> MatRef<'_> {
        self.embeddings.view().gather(&self.words)
    }

    fn check_projection(&self, out: &Matrix) -> Accuracy {
        Accuracy::new(product_error(out, self.inputs().into(), self.weights.view().into()), TOLERANCE)
    }

    /// The bytes of the words' rows, their projections, and weights that take `weight_bytes` each.
    pub(super) fn bytes_of_product(&self, weight_bytes: usize) -> usize {
        let [words, features, hidden] = self.shape();
        size_of::<f32>() * words * (features + hidden) + weight_bytes * features * hidden
    }
}

/// The buffers of `matrixmultiply`, which cannot gather.
#[derive(Default)]
struct DenseProducts {
    gathered: Vec<f32>,
    product: Vec<f32>,
}

impl DenseProducts {
    fn gather(&mut self, rows: MatRef<'_>) {
        self.gathered.clear();
        (0..rows.rows()).for_each(|row| self.gathered.extend_from_slice(rows.row(row)));
    }

    fn project(&mut self, inputs: MatRef<'_>, weights: &Unaligned) -> MatRef<'_> {
        let [words, features, hidden] = [inputs.rows(), inputs.cols(), weights.view().cols()];
        self.gather(inputs);
        self.product.resize(words * hidden, 0.0);
        let left = (&self.gathered[..], false);
        dense_product([words, features, hidden], left, (weights.values(), false), &mut self.product);
        MatRef::new(&self.product, words, hidden)
    }

    fn backward(&mut self, operands: &Operands, gradient: &Unaligned) {
        let [words, features, hidden] = operands.shape();
        self.gather(operands.inputs());
        self.product.resize((words + hidden) * features, 0.0);
        let (of_inputs, of_weights) = self.product.split_at_mut(words * features);
        let gradient = (gradient.values(), false);
        dense_product([words, hidden, features], gradient, (operands.weights.values(), true), of_inputs);
        dense_product([features, words, hidden], (&self.gathered, true), gradient, of_weights);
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
    baseline: DenseProducts,
}

pub(in crate::bench) fn forward(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let operands = Operands::of_distinct_words(subject);
    let out = Matrix::zeros(operands.words.len(), subject.sizes.hidden);
    let packed = Packed::new(isa, operands.weights.view());
    Box::new(Forward { operands, packed, out, baseline: DenseProducts::default() })
}

impl Kernel for Forward {
    fn run(&mut self) {
        project(self.operands.inputs(), &self.packed, self.out.view_mut());
    }

    fn bytes(&self) -> usize {
        self.operands.bytes_of_product(size_of::<f32>())
    }

    fn baseline(&self) -> Baseline {
        MATRIXMULTIPLY
    }

    fn run_baseline(&mut self) -> f64 {
        self.baseline.project(self.operands.inputs(), &self.operands.weights);
        1.0
    }

    fn pack_weights(&mut self) {
        self.packed.set(self.packed.isa(), self.operands.weights.view());
    }

    fn accuracy(&mut self) -> Accuracy {
        self.operands.check_projection(&self.out)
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
    /// `packed` holds every slot's weights, and this batch is charged for packing only its own.
    one_slot: Packed,
    baseline: DenseProducts,
    /// The baseline's distinct words, and each word's place among them.
    distinct: Vec<u32>,
    place_of_word: Vec<Option<u32>>,
}

pub(in crate::bench) fn batch(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let operands = Operands::new(subject, subject.words(0).take(subject.sizes.kernel_rows()).collect());
    Box::new(WholeBatch {
        one_slot: Packed::new(isa, operands.weights.view()),
        operands,
        baseline: DenseProducts::default(),
        distinct: Vec::new(),
        place_of_word: vec![None; subject.sizes.vocabulary],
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

    fn bytes(&self) -> usize {
        let [_, features, hidden] = self.operands.shape();
        let distinct = self.targets.inputs.rows();
        size_of::<f32>() * (distinct + hidden) * features + bytes_of([&self.targets.inputs, &self.out])
    }

    fn baseline(&self) -> Baseline {
        MATRIXMULTIPLY
    }

    fn run_baseline(&mut self) -> f64 {
        // It too projects each distinct word once.
        self.distinct.clear();
        self.places.clear();
        for &word in &self.operands.words {
            let place = self.place_of_word[word as usize].get_or_insert_with(|| {
                self.distinct.push(word);
                self.distinct.len() as u32 - 1
            });
            self.places.push(*place);
        }
        self.distinct.iter().for_each(|&word| self.place_of_word[word as usize] = None);
        let inputs = self.operands.embeddings.view().gather(&self.distinct);
        let projections = self.baseline.project(inputs, &self.operands.weights);
        self.out.view_mut().copy_from(projections.gather(&self.places));
        1.0
    }

    fn pack_weights(&mut self) {
        self.one_slot.set(self.one_slot.isa(), self.operands.weights.view());
    }

    fn accuracy(&mut self) -> Accuracy {
        self.operands.check_projection(&self.out)
    }
}

struct Backward {
    operands: Operands,
    transposed: Packed,
    gradient: Unaligned,
    of_inputs: Matrix,
    of_weights: Matrix,
    baseline: DenseProducts,
}

pub(in crate::bench) fn backward(isa: Isa, subject: &Subject) -> Box<dyn Kernel> {
    let operands = Operands::of_distinct_words(subject);
    let [words, features, hidden] = operands.shape();
    Box::new(Backward {
        transposed: Packed::new(isa, operands.weights.view().t()),
        gradient: operands.gradient(),
        operands,
        of_inputs: Matrix::zeros(words, features),
        of_weights: Matrix::zeros(features, hidden),
        baseline: DenseProducts::default(),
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

    fn bytes(&self) -> usize {
        self.operands.bytes_of_product(size_of::<f32>()) + bytes_of([&self.of_inputs, &self.of_weights])
    }

    fn baseline(&self) -> Baseline {
        MATRIXMULTIPLY
    }

    fn run_baseline(&mut self) -> f64 {
        self.baseline.backward(&self.operands, &self.gradient);
        1.0
    }

    fn pack_weights(&mut self) {
        self.transposed.set(self.transposed.isa(), self.operands.weights.view().t());
    }

    fn accuracy(&mut self) -> Accuracy {
        let gradient = self.gradient.view().into();
        let of_inputs = product_error(&self.of_inputs, gradient, self.operands.weights.view().t());
        let of_weights = product_error(&self.of_weights, self.operands.inputs().t(), gradient);
        Accuracy::new(std::cmp::max_by(of_inputs, of_weights, f64::total_cmp), TOLERANCE)
    }
}
