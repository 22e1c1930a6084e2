//! Scoring a word at a time, as a decoder does.
//!
//! The decoder holds [`State`]s, which are packed so as to be cheap to copy and to compare. Each call unpacks
//! one into a [`Position`], moves that past the word's tokens, and packs the result as a new state.

use std::{
    borrow::Cow,
    cell::RefCell,
    f64::consts::LN_10,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{Engine, History, Scorer, engine::check_finite, start};
use crate::{
    Result,
    error::require,
    text::{END, START},
};

/// All that a scorer remembers of the words so far.
///
/// It never changes, and a copy shares its values. Equal states give equal scores to whatever follows, so a
/// beam search can merge their hypotheses. Only the scorer that made a state takes it, and only until that
/// scorer's normaliser or mixture is changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct State {
    owner: Owner,
    /// The context's ids, the bits of a recurrent state, and the n-gram model's history.
    values: Arc<[u32]>,
}

/// Tells a scorer's states from those of any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Owner(u64);

impl Owner {
    pub(super) fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(MADE.fetch_add(1, Ordering::Relaxed))
    }
}

/// What a [`State`] is advanced by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word<'a> {
    /// As in [`Scorer::advance`].
    Text(&'a str),
    /// A position in the model's [vocabulary](crate::Vocabulary::words).
    Id(u32),
}

/// An unpacked state, which can be moved on.
#[derive(Default)]
struct Position {
    history: History,
    ngram_history: Vec<u32>,
}

/// One state of a batch, on its way through its word's tokens.
struct Walk<'a> {
    position: Position,
    /// Each with its id.
    tokens: Vec<(Cow<'a, str>, u32)>,
    /// The total of the tokens so far.
    log10: f64,
}

thread_local! {
/// Reused, so that `advance` allocates only the state that it returns.
    static POSITION: RefCell<Position> = RefCell::default();
}

impl Scorer {
    /// The state before a sentence's first word. Without `bos`, the words before it are taken to be average
    /// ones.
    ///
    /// With the fitted normaliser, the first call tabulates the commonest words, in a fraction of a second.
    pub fn start(&self, bos: bool) -> Result<State> {
        Engine::check(self.model.shape)?;
        self.refuse_cache()?;
        let position = self.start_position(bos);
        start::prepare_stand_ins(&self.engine, &self.model, &position.history.context);
        if !bos {
            // A written `<s>` may follow.
            start::prepare_stand_ins(&self.engine, &self.model, &History::new(&self.model, true).context);
        }
        if let Some(fitted) = &self.fitted {
            fitted.fill_commonest(&self.engine, &self.model);
        }
        Ok(self.pack(&position))
    }

    /// The log10 probability of `word` after `state`, and the state after it. Over a sentence and then
    /// `</s>`, these add up to exactly what [`score`](Self::score) gives.
    ///
    /// `word` is read as the model reads text. If that makes several tokens of it, or none, it gets their
    /// total.
    pub fn advance(&self, state: &State, word: &str) -> Result<(f64, State)> {
        self.advance_one(state, Word::Text(word))
    }

    /// [`advance`](Self::advance), by a position in the model's [vocabulary](crate::Vocabulary::words).
    pub fn advance_id(&self, state: &State, id: u32) -> Result<(f64, State)> {
        self.advance_one(state, Word::Id(id))
    }

    /// [`advance`](Self::advance) for each pair. The exact normaliser takes one pass over the vocabulary for
    /// them all, and normalises equal states once.
    pub fn advance_batch(&self, steps: &[(&State, Word<'_>)]) -> Result<Vec<(f64, State)>> {
        if self.fitted.is_some() {
            return steps.iter().map(|&(state, word)| self.advance_one(state, word)).collect();
        }
        let mut walks = Vec::with_capacity(steps.len());
        for &(state, word) in steps {
            let mut position = Position::default();
            self.unpack(state, &mut position)?;
            let word = self.past_written_start(word, &mut position);
            walks.push(Walk { position, tokens: self.tokens_of(word)?, log10: 0.0 });
        }

        // Nearly every word is one token, and so there is nearly always one round.
        let rounds = walks.iter().map(|walk| walk.tokens.len()).max().unwrap_or(0);
        for round in 0..rounds {
            let mut unfinished: Vec<&mut Walk<'_>> =
                walks.iter_mut().filter(|walk| round < walk.tokens.len()).collect();
            let mut moves: Vec<(&mut History, u32)> = unfinished
                .iter_mut()
                .map(|walk| (&mut walk.position.history, walk.tokens[round].1))
                .collect();
            let scores = self.engine.score_apart(&self.model, &mut moves)?;
            for (walk, score) in unfinished.into_iter().zip(scores) {
                let (token, id) = &walk.tokens[round];
                walk.log10 += self.log10_of(token, *id, score, &mut walk.position.ngram_history);
            }
        }
        Ok(walks.iter().map(|walk| (walk.log10, self.pack(&walk.position))).collect())
    }

    fn advance_one(&self, state: &State, word: Word<'_>) -> Result<(f64, State)> {
        let Some(fitted) = &self.fitted else {
            return Ok(self.advance_batch(&[(state, word)])?.remove(0));
        };
        POSITION.with_borrow_mut(|position| {
            self.unpack(state, position)?;
            let word = self.past_written_start(word, position);
            let mut step = |token: &str, id: u32| -> Result<f64> {
                let score =
                    fitted.score_next(&self.engine, &self.model, self.owner, &mut position.history, id)?;
                check_finite(&[score])?;
                Ok(self.log10_of(token, id, score, &mut position.ngram_history))
            };
            // The usual word is one known token, which needs no list.
            let total = if let Some((token, id)) = self.known_token(word) {
                step(token, id)?
            } else {
                let mut total = 0.0;
                for (token, id) in self.tokens_of(word)? {
                    total += step(&token, id)?;
                }
                total
            };
            Ok((total, self.pack(position)))
        })
    }

    /// Does what a written `<s>` does in a line: it starts a sentence, and ends any that is open. Returns the
    /// word that is left to score.
    fn past_written_start<'a>(&self, word: Word<'a>, position: &mut Position) -> Word<'a> {
        let vocabulary = &self.model.vocabulary;
        if word != Word::Text(START) || vocabulary.has_characters() {
            return word;
        }
        let last = position.history.context[self.model.shape.context - 1];
        let is_start_of_fragment = last == History::padding(&self.model, false);
        let is_between_sentences = last == vocabulary.start() || Some(last) == vocabulary.end();
        if is_start_of_fragment {
            *position = self.start_position(true);
        } else if !is_between_sentences {
            return Word::Text(END);
        }
        Word::Text("")
    }

    fn start_position(&self, bos: bool) -> Position {
        Position { history: History::new(&self.model, bos), ngram_history: self.ngram_start(bos) }
    }

    /// The token and its id, if `word` is in the vocabulary as it stands.
    fn known_token<'a>(&'a self, word: Word<'a>) -> Option<(&'a str, u32)> {
        let vocabulary = &self.model.vocabulary;
        match word {
            Word::Id(id) => Some((vocabulary.words().get(id as usize)?, id)),
            Word::Text(text) => {
                let id = vocabulary.id_or_unknown(text);
                (id != vocabulary.unknown()).then_some((text, id))
            }
        }
    }

    /// The tokens that the model reads `word` as, each with its id.
    fn tokens_of<'a>(&'a self, word: Word<'a>) -> Result<Vec<(Cow<'a, str>, u32)>> {
        if let Some((token, id)) = self.known_token(word) {
            return Ok(vec![(token.into(), id)]);
        }
        let vocabulary = &self.model.vocabulary;
        let text = match word {
            Word::Text(text) => text,
            Word::Id(id) => {
                let words = vocabulary.words().len();
                return Err(crate::Error::Invalid(format!(
                    "no word has the id {id}: the vocabulary has {words}"
                )));
            }
        };
        let mut tokens = Vec::new();
        let mut add = |token: &str| tokens.push((token.to_string().into(), vocabulary.id_or_unknown(token)));
        let has_written_end = self.model.text.split(text, &mut add);
        if has_written_end {
            add(END);
        }
        Ok(tokens)
    }

    /// A token's log10 probability, from the engine's `score` for it.
    fn log10_of(&self, token: &str, id: u32, score: f64, ngram_history: &mut Vec<u32>) -> f64 {
        let mut ln = self.partial_score(token, id, ngram_history);
        ln.own += score;
        self.mixed(ln) / LN_10
    }

    fn refuse_cache(&self) -> Result<()> {
        require!(self.cache.is_none(), "a state does not hold a cache; score whole texts, or do without it");
        Ok(())
    }

    fn unpack(&self, state: &State, position: &mut Position) -> Result<()> {
        require!(state.owner == self.owner, "the state is from another model, or one with other settings");
        self.refuse_cache()?;
        let (context, rest) = state.values.split_at(self.model.shape.context);
        let (recurrent, ngram_history) = rest.split_at(History::state_len(&self.model));
        context.clone_into(&mut position.history.context);
        bytemuck::cast_slice::<u32, f32>(recurrent).clone_into(&mut position.history.state);
        ngram_history.clone_into(&mut position.ngram_history);
        Ok(())
    }

    fn pack(&self, Position { history, ngram_history }: &Position) -> State {
        let values = history.context.iter().chain(bytemuck::cast_slice(&history.state)).chain(ngram_history);
        State { owner: self.owner, values: values.copied().collect() }
    }
}
