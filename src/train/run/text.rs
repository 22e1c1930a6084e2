//! From the user's texts to a training corpus and a validation text over one vocabulary.
//!
//! 1. Tokenise the texts.
//! 2. Drop the copies, if the training text is heavily repeated.
//! 3. Without validation text, hold out some unique lines.
//! 4. Choose the vocabulary from what is left, and check that it [covers](super::coverage) the texts.

use std::path::Path;

use super::{
    coverage::{check_training_words, check_validation_words},
    format_1,
    hold_out::{self, HeldOut},
    identity::{Identity, token_checksum},
    validation::{Rounds, ValidationText},
};
use crate::{
    Alphabet, Encoding, Error, Model, Options, Result, Rules, Text, TextSettings, Vocabulary,
    message::{message, option, switch},
    score::Engine,
    text::{Corpus, Repeats, TokenizedText, VocabularyRule},
    train::settings::TextFacts,
};

const DEFAULT_MAX_VOCAB: usize = 1_000_000;

/// The text of a run.
pub(super) struct RunText {
    pub training: Corpus,
    pub validation: Option<ValidationText>,
    /// Set if the validation text was cut out of the training text.
    pub held_out: Option<HeldOut>,
    /// The tokens that were dropped as copies.
    pub repeated_tokens: usize,
}

impl RunText {
    /// `look_up` gives the id of each of a text's words.
    pub(super) fn new(
        text: TokenizedText,
        valid: Option<TokenizedText>,
        vocabulary: Vocabulary,
        look_up: fn(&TokenizedText, &Vocabulary) -> Vec<u32>,
    ) -> Self {
        let validation = valid.map(|valid| {
            let ids = look_up(&valid, &vocabulary);
            ValidationText::new(valid, &ids, &vocabulary)
        });
        let ids = look_up(&text, &vocabulary);
        Self { training: Corpus::new(text, &ids, vocabulary), validation, held_out: None, repeated_tokens: 0 }
    }
}

/// How a run reads its text.
pub(super) struct Reader<'a> {
    pub options: &'a Options,
    pub init: Option<&'a Model>,
    /// The run that is resumed, whose choices stand.
    pub earlier: Option<&'a Identity>,
    /// Of the vocabulary file.
    pub encoding: Encoding,
    pub settings: TextSettings,
    /// The character RBM's CD does not aim at the next character's probability, so it trains on the text
    /// as it is, and holds nothing out.
    pub takes_text_whole: bool,
}

impl Reader<'_> {
    pub(super) fn read(&self, texts: Vec<Text>, valid: Option<Text>) -> Result<RunText> {
        let mut texts: Vec<Text> = texts.into_iter().map(|text| self.as_the_run_began(text)).collect();
        let valid = valid.map(|text| self.as_the_run_began(text));
        let rule = self.vocabulary_rule()?;
        let holds_out = valid.is_none() && !self.options.no_valid && !self.takes_text_whole;
        if self.began_in_format_1() {
            return format_1::read_text(texts, valid, self.settings, &rule, holds_out);
        }
        let mut text = TokenizedText::read(&mut texts, self.settings)?;
        let names = texts.iter().map(Text::name).collect::<Vec<_>>().join(", ");
        // Under a given vocabulary such a text is refused later, for its unknown words.
        if self.earlier.is_none() && !matches!(rule, VocabularyRule::Given(_)) {
            text.check_spaces().map_err(|cause| Error::content(&names, cause))?;
        }
        let valid_name = valid.as_ref().map(|valid| valid.name().to_string());
        let mut valid = valid.map(|valid| TokenizedText::read(&mut [valid], self.settings)).transpose()?;

        let (repeats, repeated_tokens) = self.drop_copies(&mut text);
        let held_out = if holds_out { self.plan_hold_out(&text, &repeats, &rule)? } else { None };
        if let Some(HeldOut { tokens, .. }) = held_out {
            let lines = hold_out::choose_lines(&repeats, text.tokens.len(), tokens);
            valid = Some(text.split_off(&lines)?);
        }
        drop(repeats);
        // The words are counted only now, since one that only the held-out lines have would stay untrained.
        let vocabulary = rule.choose(&text)?;

        if self.earlier.is_none() {
            let known = check_training_words(&names, &text, &vocabulary, self.options.vocab.as_deref())?;
            if let (Some(name), Some(valid)) = (valid_name, &valid) {
                check_validation_words(&name, valid, &vocabulary, known)?;
            }
        }
        Ok(RunText {
            held_out,
            repeated_tokens,
            ..RunText::new(text, valid, vocabulary, TokenizedText::ids_in)
        })
    }

    /// Makes `text` cut its lines as a resumed run did at first, since that must get the same tokens again.
    fn as_the_run_began(&self, text: Text) -> Text {
        match self.earlier.map(|run| run.sources.file_rules) {
            Some(Rules::First) => text.by_first_rules(),
            _ => text,
        }
    }

    fn began_in_format_1(&self) -> bool {
        self.earlier.is_some_and(|run| run.sources.began_in_format_1)
    }

    fn read_vocabulary(&self, path: &Path) -> Result<Vocabulary> {
        let text = self.as_the_run_began(Text::open(path)?.encoding(self.encoding));
        if self.began_in_format_1() {
            return format_1::read_vocabulary(text, self.settings);
        }
        Vocabulary::read(text, self.settings)
    }

    fn vocabulary_rule(&self) -> Result<VocabularyRule> {
        let Options { vocab, max_vocab, min_count, .. } = self.options;
        let is_counted = max_vocab.is_some() || min_count.is_some();
        let most = max_vocab.unwrap_or(DEFAULT_MAX_VOCAB);
        let min_count = min_count.unwrap_or(1);
        let listed = vocab.as_ref().map(|path| self.read_vocabulary(path)).transpose()?;
        Ok(match (self.init.map(|model| model.vocabulary.clone()), listed) {
            (Some(base), Some(listed)) => {
                let new = listed.words().iter().filter(|word| base.id(word).is_none());
                let words = base.words().iter().chain(new).cloned().collect();
                VocabularyRule::Given(Vocabulary::new(words, None).map_err(Error::Invalid)?)
            }
            (Some(base), None) if is_counted => VocabularyRule::Extended { base, most, min_count },
            (Some(vocabulary), None) | (None, Some(vocabulary)) => VocabularyRule::Given(vocabulary),
            (None, None) if self.settings.alphabet == Some(Alphabet::Jayrnn) => {
                VocabularyRule::Given(Vocabulary::jayrnn()?)
            }
            (None, None) => VocabularyRule::Frequent { most, min_count },
        })
    }

    /// Removes the lines that only copy others. Returns the repeats that are left, and how many tokens were
    /// dropped.
    fn drop_copies(&self, text: &mut TokenizedText) -> (Repeats, usize) {
        let repeats = Repeats::find(text);
        let copies = repeats.copies();
        if copies.is_empty() || self.takes_text_whole {
            return (repeats, 0);
        }
        drop(repeats);
        text.remove(&copies);
        (Repeats::find(text), copies.iter().map(|copy| copy.len()).sum())
    }

    /// How many tokens to hold out, if any.
    fn plan_hold_out(
        &self,
        text: &TokenizedText,
        repeats: &Repeats,
        rule: &VocabularyRule,
    ) -> Result<Option<HeldOut>> {
        if let Some(run) = self.earlier {
            return Ok(run.sources.held_out);
        }
        // If the model to start from was trained on this very text, it has seen all but the lines that it
        // held out. So the same ones are held out again.
        let whole_text_crc = token_checksum(&text.tokens);
        let of_init = self.init.and_then(Identity::of_finished).and_then(|run| run.sources.held_out);
        if let Some(held_out) = of_init.filter(|held_out| held_out.whole_text_crc == whole_text_crc) {
            return Ok(Some(held_out));
        }

        let Some(spare) = hold_out::spare_tokens(repeats, self.init.is_some()) else {
            return match self.init {
                None => Ok(None),
                Some(_) => Err(Error::conflict(
                    "init",
                    message!(
                        "the text has too few distinct lines to hold any out, so nothing would tell if it harms \
                     the {} model; pass {} with other text, or {} to train unchecked",
                        option("init"),
                        option("valid"),
                        switch("no_valid")
                    ),
                )),
            };
        };
        // Lines that validation cannot afford to score are better trained on.
        let words = rule.choose(text)?.words().len();
        let facts =
            TextFacts { tokens: text.tokens.len() - spare, words, singleton_need: 1.0, validates: true };
        let setup = self.options.resolve(self.init, &facts)?;
        Engine::check(setup.shape)?;
        let affordable = Rounds::plan(&setup, facts.tokens, self.init.is_some()).affordable_tokens;
        Ok(Some(HeldOut { tokens: spare.min(affordable), whole_text_crc }))
    }
}
