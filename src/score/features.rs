//! What the hidden units make of each token of a text.

use std::io::{self, Write};

use frbm_kernels::{MatMut, MatRef, Matrix, add_rows, math};

use super::{Engine, History, Scorer, Token, engine::pass_size};
use crate::{
    Result, Text,
    error::require_support,
    model::Network,
    parallel::{TILED_ROWS, for_blocks},
    text::{Corpus, VocabularyRule},
};

/// The tokens in one thread's task.
const TASK_TOKENS: usize = 2 * TILED_ROWS;

/// A text that has been read, and whose tokens' features are computed as they are asked for.
#[derive(Debug)]
pub struct Features<'a> {
    scorer: &'a Scorer,
    tokens: Vec<u32>,
}

impl Scorer {
    /// Reads a text as [`evaluate`](Self::evaluate) does, for its hidden probabilities and free energies.
    /// They are always exact.
    pub fn features(&self, text: Text) -> Result<Features<'_>> {
        let model = &self.model;
        Engine::check(model.shape)?;
        require_support!(model.shape.kind.has_hidden_units(), "a log-bilinear model has no hidden units");
        let corpus = Corpus::read(&mut [text], model.text, VocabularyRule::Given(model.vocabulary.clone()))?;
        Ok(Features { scorer: self, tokens: corpus.tokens })
    }
}

impl Features<'_> {
    /// Each token's id, with each `</s>`.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// Gives `visit` the tokens in order, some thousands at a time. For each it has a row of the hidden
    /// probabilities σ(u + g_w), and the free energy −a_w − Σ_j softplus(u_j + g_wj).
    pub fn for_each_block<E>(
        &self,
        mut visit: impl FnMut(MatRef<'_>, &[f64]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Scorer { model, engine, .. } = self.scorer;
        let network = engine.network(model);
        let mut history = History::new(model, true);
        for words in self.tokens.chunks(pass_size(model.shape)) {
            let tokens: Vec<Token> = words.iter().copied().map(Token::from).collect();
            let mut hidden = engine.drives(model, &mut history, &tokens);
            let mut energies = vec![0.0; words.len()];
            let outputs = (hidden.view_mut(), &mut energies[..]);
            for_blocks(words.len(), TASK_TOKENS, outputs, |rows, (drives, energies)| {
                set_features(network, &words[rows], drives, energies);
            });
            visit(hidden.view(), &energies)?;
        }
        Ok(())
    }

    /// Writes the hidden probabilities as a NumPy `.npy` file of `float32`, a row for each token.
    pub fn write_hidden(&self, out: &mut dyn Write) -> io::Result<()> {
        write_npy_header(out, "<f4", &format!("{}, {}", self.tokens.len(), self.scorer.model.shape.hidden))?;
        self.for_each_block(|hidden, _| {
            (0..hidden.rows()).try_for_each(|row| out.write_all(bytemuck::cast_slice(hidden.row(row))))
        })
    }

    /// Writes the free energies as a NumPy `.npy` file of `float64`.
    pub fn write_free_energies(&self, out: &mut dyn Write) -> io::Result<()> {
        write_npy_header(out, "<f8", &format!("{},", self.tokens.len()))?;
        self.for_each_block(|_, energies| out.write_all(bytemuck::cast_slice(energies)))
    }
}

/// Replaces each token's row of `drives` by its hidden probabilities, and sets its free energy.
fn set_features(network: Network<'_>, words: &[u32], drives: MatMut<'_>, energies: &mut [f64]) {
    let isa = network.isa;
    let mut inputs = Matrix::default();
    network.inputs_of(words, &mut inputs);
    // A unit's field is u + g_w.
    let mut fields = drives;
    add_rows(isa, fields.reborrow(), 1.0, inputs.view());

    for (row, (energy, &word)) in energies.iter_mut().zip(words).enumerate() {
        // This word's input is no longer needed, so its row serves as scratch.
        let softplus = inputs.row_mut(row);
        softplus.copy_from_slice(fields.row(row));
        math::softplus(isa, softplus);
        let softplus_sum: f64 = softplus.iter().copied().map(f64::from).sum();
        *energy = -f64::from(network.word_term(word)) - softplus_sum;
        math::sigmoid(isa, fields.row(row));
    }
}

/// Writes a header in version 1.0 of the format. Spaces pad it to 128 bytes, since the data must start on a
/// multiple of 64.
fn write_npy_header(out: &mut dyn Write, kind: &str, shape: &str) -> io::Result<()> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    const LENGTH: u16 = 128 - MAGIC.len() as u16 - size_of::<u16>() as u16;
    out.write_all(MAGIC)?;
    out.write_all(&LENGTH.to_le_bytes())?;
    let description = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape})}}");
    writeln!(out, "{description:width$}", width = usize::from(LENGTH) - 1)
}
