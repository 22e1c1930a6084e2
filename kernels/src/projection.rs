//! The factored projection `P = R[ids] · W`, and its two backward products.

use crate::{Isa, MatMut, MatRef, Packed, multiply, multiply_add};

/// `out = embeddings · weights`. With [`MatRef::gather`], the rows are read where they lie.
pub fn project(embeddings: MatRef<'_>, weights: &Packed, out: MatMut<'_>) {
    multiply(weights.isa(), embeddings, weights, out);
}

/// `out = gradient · Wᵀ`: the gradient of each projected embedding, given Wᵀ packed.
pub fn input_gradient(gradient: MatRef<'_>, transposed_weights: &Packed, out: MatMut<'_>) {
    multiply(transposed_weights.isa(), gradient, transposed_weights, out);
}

/// `out += embeddingsᵀ · gradient`: the gradient of W. The embeddings may be gathered.
pub fn weight_gradient(isa: Isa, embeddings: MatRef<'_>, gradient: MatRef<'_>, out: MatMut<'_>) {
    multiply_add(isa, embeddings.t(), gradient, out);
}
