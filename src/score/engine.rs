//! From token ids to exact log probabilities, in bounded memory.

use std::ops::Range;

use frbm_kernels::{Isa, MatMut, MatRef, Matrix};

use super::{
    histories::Histories,
    normalize::{Normalizer, Requests},
    start,
};
use crate::{
    Model, Result,
    error::require,
    model::{Forward, Mode, Network, Origin, PackedWeights, Windows},
    parallel::blocks,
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
    packed: PackedWeights,
    normalizer: Normalizer,
}

impl Engine {
    /// An engine that builds the V×H table a panel at a time.
    pub(crate) fn new(isa: Isa, model: &Model) -> Self {
        Self { packed: PackedWeights::for_scoring(isa, model), normalizer: Normalizer::default() }
    }

    pub(super) fn network<'a>(&'a self, model: &'a Model) -> Network<'a> {
        self.packed.with(model)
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
        let network = self.network(model);
        let mut reader = Reader::new(network);
        let mut buffers = Vec::new();
        for (tokens, scores) in tokens.chunks(run).zip(scores.chunks_mut(run)) {
            let histories = self.histories(model, &mut history.context, tokens);
            let requests = Requests::new(&histories, tokens);
            let passes = histories.len().div_ceil(pass);
            for range in blocks(histories.len(), histories.len().div_ceil(passes)) {
                let drives = reader.drives(&histories, range.clone(), &history.state);
                self.normalizer.score(network, drives, (&requests, range), &mut buffers, scores);
            }
            reader.carry_state(&histories, &mut history.state);
        }
        finite(scores)
    }

    /// Moves `history` past `words` without scoring them.
    pub(crate) fn advance(&self, model: &Model, history: &mut History, words: &[u32]) {
        if !model.shape.kind.is_recurrent() {
            return words.iter().for_each(|&word| _ = model.shift(&mut history.context, word));
        }
        let mut reader = Reader::new(self.network(model));
        for words in words.chunks(pass_size(model)) {
            let tokens: Vec<Token> = words.iter().copied().map(Token::from).collect();
            let histories = self.histories(model, &mut history.context, &tokens);
            reader.drives(&histories, 0..histories.len(), &history.state);
            reader.carry_state(&histories, &mut history.state);
        }
    }

    /// The drive for the token after `history`, as one row.
    pub(crate) fn next_drive(&self, model: &Model, history: &History) -> Result<Matrix> {
        Self::check(model.shape)?;
        let histories = self.histories(model, &mut history.context.clone(), &[0.into()]);
        let mut reader = Reader::new(self.network(model));
        reader.drives(&histories, 0..1, &history.state);
        Ok(reader.forward.drives)
    }

    /// Every word's natural log probability after `history`.
    pub(crate) fn distribution(&self, model: &Model, history: &History) -> Result<Vec<f64>> {
        finite(self.normalizer.distribution(self.network(model), self.next_drive(model, history)?.view()))
    }

    /// [`Histories::new`], with all that the forward pass will need for them.
    fn histories(&self, model: &Model, context: &mut [u32], tokens: &[Token]) -> Histories {
        let histories = Histories::new(model, context, tokens);
        start::prepare_stand_ins(self, model, &histories);
        histories
    }

    /// A word's g_w.
    pub(super) fn input(&self, model: &Model, word: u32) -> Box<[f32]> {
        let network = self.network(model);
        let slot = model.shape.target();
        let mut input = vec![0.0; model.shape.hidden];
        network.project(
            slot,
            network.features(slot).gather(&[word]),
            MatMut::new(&mut input, 1, model.shape.hidden),
        );
        input.into()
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

    /// The drives of a range of `histories`, which follow on from `state`.
    fn drives(&mut self, histories: &Histories, range: Range<usize>, state: &[f32]) -> MatRef<'_> {
        histories.fill(range, &mut self.windows);
        self.forward.targets.clear();
        self.forward.run(self.network, Mode::Scoring, &self.windows, MatRef::new(state, 1, state.len()));
        self.forward.drives.view()
    }

    /// Sets `state` to what follows the last token, once [`drives`](Self::drives) has had its history.
    fn carry_state(&mut self, histories: &Histories, state: &mut [f32]) {
        match histories.next_origin {
            Some(Origin::After { row, word }) if self.network.shape.kind.is_recurrent() => {
                let mut target = Vec::new();
                self.forward.targets.add(self.network, Mode::Scoring, &[word], &mut target);
                self.forward.hidden(self.network.isa, 0, row as usize, target[0], state);
            }
            _ => state.fill(0.0),
        }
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
