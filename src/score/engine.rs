//! From token ids to exact log probabilities, in bounded memory.
//!
//! 1. Cut the tokens into *runs*, and find the distinct [`Histories`] of each run.
//! 2. Cut those histories into *passes*, and take each pass through the model to get its drives.
//! 3. [Normalise](super::normalize) each drive over the vocabulary, keeping the scores of the words that
//!    came.

use std::ops::Range;

use frbm_kernels::{Isa, MatMut, MatRef, Matrix};

use super::{
    Meter,
    histories::Histories,
    normalize::{self, ExactNormalizer, Requests},
    start,
};
use crate::{
    Model, Result,
    error::{require, require_support},
    limits,
    message::{message, switch},
    model::{Forward, Mode, Network, Origin, PackedWeights, Windows, matrix_bytes},
    parallel::blocks,
};

/// The tokens in a run. The longer it is, the more tokens share a history.
const RUN_TOKENS: usize = 1 << 17;
/// The values in the drives of one pass: 8 MiB.
const PASS_VALUES: usize = 1 << 21;
/// Bounds on the histories in a pass. Each pass prepares the whole vocabulary, so it must not be too small.
const FEWEST_PASS_ROWS: usize = 512;
const MOST_PASS_ROWS: usize = 8192;

/// A word to be scored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub word: u32,
    /// If set, the token does not follow on from the one before. It has no recurrent state, and its context
    /// is the [start] that this padding names.
    pub padding: Option<u32>,
}

impl Token {
    /// Consecutive `words`, of which the first starts afresh with `padding`.
    pub(crate) fn span(words: &[u32], padding: u32) -> impl Iterator<Item = Self> {
        let mut padding = Some(padding);
        words.iter().map(move |&word| Self { word, padding: padding.take() })
    }
}

impl From<u32> for Token {
    fn from(word: u32) -> Self {
        Self { word, padding: None }
    }
}

/// All that a model remembers of the tokens so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct History {
    pub context: Vec<u32>,
    /// Empty unless the model is recurrent.
    pub state: Vec<f32>,
}

impl History {
    /// The [padding](start) of a line that starts a sentence, or of one that starts in the middle of one.
    pub(crate) fn padding(model: &Model, sentence_start: bool) -> u32 {
        start::padding(model, sentence_start)
    }

    /// The history before such a line.
    pub(crate) fn new(model: &Model, sentence_start: bool) -> Self {
        let padding = Self::padding(model, sentence_start);
        let mut context = vec![0; model.shape.context];
        start::fill_context(model, &mut context, padding);
        Self { context, state: vec![0.0; Self::state_len(model)] }
    }

    /// The state as a matrix of one row, which is how the forward pass takes it.
    fn state_row(&self) -> MatRef<'_> {
        MatRef::new(&self.state, 1, self.state.len())
    }

    pub(super) fn state_len(model: &Model) -> usize {
        if model.shape.kind.is_recurrent() { model.shape.hidden } else { 0 }
    }
}

/// What scoring derives from a model. Every call must pass that same model.
#[derive(Debug)]
pub(crate) struct Engine {
    packed: PackedWeights,
    normalizer: ExactNormalizer,
    pub(super) meter: Meter,
}

impl Engine {
    /// An engine that keeps no table of the words' inputs, which has V×H values. Each pass works them out
    /// again, a block of words at a time.
    pub(crate) fn new(isa: Isa, model: &Model) -> Self {
        Self {
            packed: PackedWeights::for_scoring(isa, model),
            normalizer: ExactNormalizer::default(),
            meter: Meter::default(),
        }
    }

    pub(crate) fn network<'a>(&'a self, model: &'a Model) -> Network<'a> {
        self.packed.with(model)
    }

    /// Lets the engine keep that table, as soon as a call has too few tokens to pay for working it out again.
    pub(crate) fn keeping_table(mut self) -> Self {
        self.normalizer.may_keep_table = true;
        self
    }

    /// Refuses the models that have no next-token distribution.
    pub(crate) fn check(shape: crate::Shape) -> Result<()> {
        let advice =
            message!("so it has no exact probabilities; it can only generate, with {}", switch("greedy"));
        require_support!(
            shape.stack == 1,
            "the hidden layers of a stacked model cannot be summed out, {}",
            advice
        );
        require_support!(
            shape.stride == 1,
            "a strided model predicts several characters jointly, {}",
            advice
        );
        Ok(())
    }

    /// Each token's natural log probability. Moves `history` past them.
    pub(crate) fn score(&self, model: &Model, history: &mut History, tokens: &[Token]) -> Result<Vec<f64>> {
        self.score_with_drives(model, history, tokens, None)
    }

    /// [`score`](Self::score), which also sets each token's row of `drives`.
    pub(super) fn score_with_drives(
        &self,
        model: &Model,
        history: &mut History,
        tokens: &[Token],
        drives: Option<MatMut<'_>>,
    ) -> Result<Vec<f64>> {
        Self::check(model.shape)?;
        let mut scores = vec![0.0; tokens.len()];
        self.run(model, history, tokens, Some(&mut scores), drives);
        check_finite(&scores)?;
        Ok(scores)
    }

    /// Each token's drive. Moves `history` past them.
    pub(crate) fn drives(&self, model: &Model, history: &mut History, tokens: &[Token]) -> Matrix {
        let mut drives = Matrix::zeros(tokens.len(), model.shape.hidden);
        self.run(model, history, tokens, None, Some(drives.view_mut()));
        drives
    }

    /// Moves `history` past `words` without scoring them.
    pub(crate) fn advance(&self, model: &Model, history: &mut History, words: &[u32]) {
        if !model.shape.kind.is_recurrent() {
            for &word in words {
                model.shift(&mut history.context, word);
            }
            return;
        }
        let tokens: Vec<Token> = words.iter().copied().map(Token::from).collect();
        self.run(model, history, &tokens, None, None);
    }

    /// Moves `history` past `tokens`, and writes whichever of their scores and their drives are asked for.
    fn run(
        &self,
        model: &Model,
        history: &mut History,
        tokens: &[Token],
        mut scores: Option<&mut [f64]>,
        mut token_drives: Option<MatMut<'_>>,
    ) {
        start::prepare_stand_ins_of(self, model, &history.context, tokens);
        let pass = pass_size(model.shape);
        // A recurrent model's drives depend on each other, so a run must fit one pass.
        let run_length = if model.shape.kind.is_recurrent() { pass } else { RUN_TOKENS };
        let network = self.network(model);
        let mut reader = Reader::new(network);
        let mut buffers = Vec::new();
        for run in blocks(tokens.len(), run_length) {
            let histories = Histories::new(model, &mut history.context, &tokens[run.clone()]);
            let requests = scores.is_some().then(|| Requests::new(&histories, &tokens[run.clone()]));
            // Passes of equal size leave no short one at the end.
            let passes = histories.len().div_ceil(pass);
            let pass_rows = histories.len().div_ceil(passes);
            for range in blocks(histories.len(), pass_rows) {
                let drives = reader.drives(&histories, range.clone(), history.state_row());
                if let Some(out) = &mut token_drives {
                    for (token, &row) in run.clone().zip(&histories.of_token) {
                        let row = row as usize;
                        if range.contains(&row) {
                            out.row(token).copy_from_slice(drives.row(row - range.start));
                        }
                    }
                }
                if let (Some(scores), Some(requests)) = (&mut scores, &requests) {
                    let scores = &mut scores[run.clone()];
                    self.normalizer.score(network, drives, requests, range.clone(), &mut buffers, scores);
                    self.meter.add_scored(requests.count(range));
                }
            }
            reader.carry_state(histories.next_origin, &mut history.state);
        }
    }

    /// The natural log probability of each word after its own history, which it moves past that word.
    pub(super) fn score_apart(&self, model: &Model, steps: &mut [(&mut History, u32)]) -> Result<Vec<f64>> {
        let network = self.network(model);
        let mut reader = Reader::new(network);
        let mut scores = vec![0.0; steps.len()];
        let pass = pass_size(model.shape);
        for (steps, scores) in steps.chunks_mut(pass).zip(scores.chunks_mut(pass)) {
            let (histories, given) = Histories::apart(steps.iter().map(|(history, _)| &**history));
            let states =
                Matrix::from_fn(given.len(), History::state_len(model), |row, unit| given[row].state[unit]);
            let tokens: Vec<Token> = steps.iter().map(|&(_, word)| word.into()).collect();
            let requests = Requests::new(&histories, &tokens);
            let drives = reader.drives(&histories, 0..histories.len(), states.view());
            self.normalizer.score(network, drives, &requests, 0..histories.len(), &mut Vec::new(), scores);
            for ((history, word), &row) in steps.iter_mut().zip(&histories.of_token) {
                let continues = model.shift(&mut history.context, *word);
                let origin = continues.then_some(Origin::After { row, word: *word });
                reader.carry_state(origin, &mut history.state);
            }
        }
        check_finite(&scores)?;
        Ok(scores)
    }

    /// The drive for the token after `history`, as one row.
    pub(crate) fn next_drive(&self, model: &Model, history: &History) -> Result<Matrix> {
        Self::check(model.shape)?;
        // A token's drive does not depend on its own word, so any word will do.
        let any_token = Token::from(0);
        Ok(self.drives(model, &mut history.clone(), &[any_token]))
    }

    /// Every word's natural log probability after `history`.
    pub(crate) fn distribution(&self, model: &Model, history: &History) -> Result<Vec<f64>> {
        let drive = self.next_drive(model, history)?;
        let scores = self.normalizer.distribution(self.network(model), drive.view());
        check_finite(&scores)?;
        Ok(scores)
    }

    /// A word's g_w.
    pub(super) fn input(&self, model: &Model, word: u32) -> Box<[f32]> {
        let mut input = Matrix::default();
        self.network(model).inputs_of(&[word], &mut input);
        input.row(0).into()
    }
}

/// Takes histories through the forward pass.
struct Reader<'a> {
    network: Network<'a>,
    windows: Windows,
    forward: Forward,
}

impl<'a> Reader<'a> {
    fn new(network: Network<'a>) -> Self {
        Self { network, windows: Windows::default(), forward: Forward::new(network.shape) }
    }

    /// The drives of a range of `histories`, which follow on from the `given` states.
    fn drives(&mut self, histories: &Histories, range: Range<usize>, given: MatRef<'_>) -> MatRef<'_> {
        histories.fill(range, &mut self.windows);
        self.forward.targets.clear();
        self.forward.run(self.network, Mode::Scoring, &self.windows, given);
        self.forward.drives.view()
    }

    /// Sets `state` to the one that `origin` leads to. Its row is one of the last [`drives`](Self::drives).
    fn carry_state(&mut self, origin: Option<Origin>, state: &mut [f32]) {
        match origin {
            Some(Origin::After { row, word }) if self.network.shape.kind.is_recurrent() => {
                let mut target = Vec::new();
                self.forward.targets.add(self.network, Mode::Scoring, &[word], &mut target);
                self.forward.hidden(self.network.isa, 0, row as usize, target[0], state);
            }
            _ => state.fill(0.0),
        }
    }
}

pub(super) fn check_finite(scores: &[f64]) -> Result<()> {
    require!(
        scores.iter().all(|score| score.is_finite()),
        "the model's weights are so large that scores overflow"
    );
    Ok(())
}

/// The histories in one pass over the vocabulary.
pub(crate) fn pass_size(shape: crate::Shape) -> usize {
    (PASS_VALUES / shape.hidden).clamp(FEWEST_PASS_ROWS, MOST_PASS_ROWS)
}

/// The memory of a pass of `rows` histories, with at most `slot_words` distinct words in any one slot.
pub(crate) fn pass_bytes(shape: crate::Shape, rows: usize, slot_words: usize) -> u64 {
    // The drives and their copy for scoring, with their factors if there are hidden units.
    let copies = if shape.kind.has_hidden_units() { 3 } else { 2 };
    let states = if shape.kind.is_recurrent() { rows + slot_words } else { 0 };
    let matrices = matrix_bytes(copies * rows + slot_words + states, shape.hidden);
    matrices + normalize::partial_sum_bytes(shape, rows)
}

/// Refuses to score `tokens` tokens at once if their largest pass would not fit in memory.
pub(super) fn check_room(shape: crate::Shape, tokens: usize) -> Result<()> {
    let rows = tokens.min(pass_size(shape));
    let bytes = pass_bytes(shape, rows, rows.min(shape.words)) + normalize::word_block_bytes(shape);
    limits::check_memory("exact scoring", bytes)
}
