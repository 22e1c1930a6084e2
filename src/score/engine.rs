//! From token ids to exact log probabilities, in bounded memory.

use std::{ops::Range, sync::OnceLock};

use frbm_kernels::{Isa, MatRef, Matrix, add_scaled, multiply, sigmoid_of_sum};

use super::{
    histories::{Histories, Origin},
    normalize::{Normalizer, Requests},
    start::{self, ANY_WORD, LAST_WORD},
};
use crate::{
    Model, Result,
    error::require,
    model::Projector,
    parallel::{blocks, for_blocks, row_block},
};

/// The tokens among which equal histories are found.
const SHARED_TOKENS: usize = 1 << 17;
/// The drive values in one pass over the vocabulary.
const PASS_VALUES: usize = 1 << 21;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub word: u32,
    /// If set, the token has a fresh history: no state, and the [start] that [`History::padding`] names.
    pub padding: Option<u32>,
}

impl From<u32> for Token {
    fn from(word: u32) -> Self {
        Self { word, padding: None }
    }
}

/// All that a model remembers of the tokens so far.
#[derive(Clone, Debug)]
pub(crate) struct History {
    pub context: Vec<u32>,
    state: Vec<f32>,
}

impl History {
    pub(crate) fn padding(model: &Model, sentence_start: bool) -> u32 {
        start::padding(model, sentence_start)
    }

    pub(crate) fn new(model: &Model, sentence_start: bool) -> Self {
        let padding = Self::padding(model, sentence_start);
        let mut context = vec![0; model.shape.context];
        start::fill_context(model, &mut context, padding);
        Self { context, state: vec![0.0; model.shape.hidden] }
    }
}

/// What scoring derives from a model. Every call must pass that same model.
#[derive(Debug)]
pub(crate) struct Engine {
    pub(super) projector: Projector,
    normalizer: Normalizer,
    /// The embeddings of [`ANY_WORD`] and [`LAST_WORD`], made on first use.
    any_word: OnceLock<Vec<f32>>,
    last_word: OnceLock<Vec<f32>>,
}

impl Engine {
    /// An engine that builds the V×H table a panel at a time.
    pub(crate) fn new(isa: Isa, model: &Model) -> Self {
        Self {
            projector: Projector::new(isa, model),
            normalizer: Normalizer::default(),
            any_word: OnceLock::new(),
            last_word: OnceLock::new(),
        }
    }

    /// Lets it keep the table once a call is too small to pay for building it.
    pub(crate) fn keeping_table(mut self) -> Self {
        self.normalizer.may_keep_table = true;
        self
    }

    /// Refuses the models that have no next-token distribution.
    pub(crate) fn check(shape: crate::Shape) -> Result<()> {
        let advice = "so it has no exact probabilities; it can only `generate --greedy`";
        require!(shape.stack == 1, "the hidden layers of a stacked model cannot be summed out, {advice}");
        require!(shape.stride == 1, "a strided model predicts several characters jointly, {advice}");
        Ok(())
    }

    /// Each token's natural log probability. Moves `history` past them.
    pub(crate) fn score(&self, model: &Model, history: &mut History, tokens: &[Token]) -> Result<Vec<f64>> {
        Self::check(model.shape)?;
        let mut scores = vec![0.0; tokens.len()];
        let pass = pass_size(model);
        // A recurrent model's drives depend on each other, so a run must fit one pass.
        let run = if model.shape.kind.is_recurrent() { pass } else { SHARED_TOKENS };
        let (mut drives, mut buffers) = (Matrix::default(), Vec::new());
        for (tokens, scores) in tokens.chunks(run).zip(scores.chunks_mut(run)) {
            let histories = Histories::new(model, &mut history.context, tokens);
            let requests = Requests::new(&histories, tokens);
            for range in blocks(histories.len(), histories.len().div_ceil(histories.len().div_ceil(pass))) {
                self.drives(model, &histories, range.clone(), &history.state, &mut drives);
                let wanted = (&requests, range);
                self.normalizer.score(model, &self.projector, drives.view(), wanted, &mut buffers, scores);
            }
            self.carry_state(model, &histories, tokens, &drives, history);
        }
        finite(scores)
    }

    /// Moves `history` past `words` without scoring them.
    pub(crate) fn advance(&self, model: &Model, history: &mut History, words: &[u32]) {
        for words in words.chunks(pass_size(model)) {
            let tokens: Vec<Token> = words.iter().copied().map(Token::from).collect();
            let histories = Histories::new(model, &mut history.context, &tokens);
            if model.shape.kind.is_recurrent() {
                let mut drives = Matrix::default();
                self.drives(model, &histories, 0..histories.len(), &history.state, &mut drives);
                self.carry_state(model, &histories, &tokens, &drives, history);
            }
        }
    }

    /// The drive for the token after `history`, as one row.
    pub(crate) fn next_drive(&self, model: &Model, history: &History) -> Result<Matrix> {
        Self::check(model.shape)?;
        let histories = Histories::new(model, &mut history.context.clone(), &[0.into()]);
        let mut drive = Matrix::default();
        self.drives(model, &histories, 0..1, &history.state, &mut drive);
        Ok(drive)
    }

    /// Every word's natural log probability after `history`.
    pub(crate) fn distribution(&self, model: &Model, history: &History) -> Result<Vec<f64>> {
        finite(self.normalizer.distribution(model, &self.projector, self.next_drive(model, history)?.view()))
    }

    /// g_w for each of `words`.
    pub(super) fn inputs(&self, model: &Model, words: &[u32]) -> Matrix {
        let (slot, mut inputs) = (model.shape.target(), Matrix::zeros(words.len(), model.shape.hidden));
        for_blocks(words.len(), 96, inputs.view_mut(), |rows, out| {
            self.with_features(model, slot, &words[rows], |features| {
                self.projector.project(model, slot, features, out);
            });
        });
        inputs
    }

    /// Makes the embeddings of the stand-ins for words that `histories` holds.
    fn prepare_stand_ins(&self, model: &Model, histories: &Histories) {
        let holds = |word: u32| histories.slots.iter().any(|words| words.contains(&word));
        if holds(ANY_WORD) {
            self.any_word.get_or_init(|| start::mean_embedding(self.projector.isa, model));
        }
        if let Some(end) = model.vocabulary.end()
            && self.last_word.get().is_none()
            && holds(LAST_WORD)
        {
            // Not `get_or_init`: a thread that stole another caller's task in there would wait for itself.
            self.last_word.set(start::last_word_embedding(self, model, end)).ok();
        }
    }

    /// Calls `work` with a row of features for each of `words`, among which may be prepared stand-ins.
    fn with_features(&self, model: &Model, slot: usize, words: &[u32], work: impl FnOnce(MatRef<'_>)) {
        let table = model.features(slot);
        if !words.iter().any(|word| matches!(*word, ANY_WORD | LAST_WORD)) {
            return work(table.gather(words));
        }
        let mut features = Matrix::zeros(words.len(), table.cols());
        for (row, &word) in words.iter().enumerate() {
            features.row_mut(row).copy_from_slice(match word {
                ANY_WORD => self.any_word.get().expect("prepared"),
                LAST_WORD => self.last_word.get().expect("prepared"),
                _ => table.row(word as usize),
            });
        }
        work(features.view());
    }

    fn drives(
        &self,
        model: &Model,
        histories: &Histories,
        range: Range<usize>,
        carried: &[f32],
        drives: &mut Matrix,
    ) {
        self.prepare_stand_ins(model, histories);
        drives.reshape(range.len(), model.shape.hidden);
        for_blocks(range.len(), row_block(range.len(), 96), drives.view_mut(), |rows, mut out| {
            (0..rows.len()).for_each(|row| model.layer().start_drive(out.row(row)));
            for (slot, words) in histories.slots.iter().enumerate() {
                self.with_features(model, slot, &words[range.clone()][rows.clone()], |features| {
                    self.projector.add_projection(model, slot, features, out.reborrow());
                });
            }
        });
        if model.shape.kind.is_recurrent() {
            self.add_recurrence(model, histories, carried, drives);
        }
    }

    /// Adds A·p to every history's drive, a level at a time.
    fn add_recurrence(&self, model: &Model, histories: &Histories, carried: &[f32], drives: &mut Matrix) {
        let (isa, hidden) = (self.projector.isa, model.shape.hidden);
        let inputs = self.inputs(model, &histories.slots[model.shape.context - 1]);
        let (mut states, mut added) = (Matrix::default(), Matrix::default());
        for level in histories.levels() {
            states.reshape(level.len(), hidden);
            added.reshape(level.len(), hidden);
            for (row, &history) in level.iter().enumerate() {
                let (state, input) = (states.row_mut(row), inputs.row(history as usize));
                match histories.origins[history as usize] {
                    Origin::Carried => state.copy_from_slice(carried),
                    Origin::Fresh => state.fill(0.0),
                    Origin::After(parent) => sigmoid_of_sum(isa, drives.row(parent as usize), input, state),
                }
            }
            for_blocks(level.len(), 48, added.view_mut(), |rows, out| {
                multiply(isa, states.view().slice_rows(rows), &self.projector.recurrent[0].forward, out);
            });
            for (row, &history) in level.iter().enumerate() {
                add_scaled(isa, drives.row_mut(history as usize), 1.0, added.row(row));
            }
        }
    }

    fn carry_state(
        &self,
        model: &Model,
        histories: &Histories,
        tokens: &[Token],
        drives: &Matrix,
        history: &mut History,
    ) {
        let Some((token, &last)) = tokens.last().zip(histories.of_token.last()) else { return };
        if !model.shape.kind.is_recurrent() || model.restarts_after(token.word) {
            return history.state.fill(0.0);
        }
        let input = self.inputs(model, &[token.word]);
        sigmoid_of_sum(self.projector.isa, drives.row(last as usize), input.row(0), &mut history.state);
    }
}

fn finite(scores: Vec<f64>) -> Result<Vec<f64>> {
    require!(
        scores.iter().all(|score| score.is_finite()),
        "the model's weights are so large that scores overflow"
    );
    Ok(scores)
}

/// The histories in one pass over the vocabulary.
fn pass_size(model: &Model) -> usize {
    (PASS_VALUES / model.shape.hidden).clamp(512, 8192)
}
