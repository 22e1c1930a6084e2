//! Options, checked and completed.

use serde::{Deserialize, Serialize};

use super::{
    Estimator, Options, Preset, Settings, batching,
    conflicts::check_estimator,
    defaults::{self, Recipe},
    jayrnn,
    rules::Situation,
};
use crate::{
    Alphabet, Error, Kind, Layout, Model, Result, Shape, TextSettings, limits,
    message::{message, option},
};

/// The model that a run trains, and how it does so.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::train) struct Setup {
    pub shape: Shape,
    pub continuous: bool,
    pub text: TextSettings,
    pub settings: Settings,
}

/// What the defaults need to know about the text.
#[derive(Clone, Copy, Debug)]
pub(in crate::train) struct TextFacts {
    pub tokens: usize,
    /// The size of the vocabulary.
    pub words: usize,
    /// From 0 to 1: how far words seen once must stand in for unknown words.
    pub singleton_need: f64,
    pub validates: bool,
}

impl Options {
    /// Completes the options for a text, or says what is wrong with them.
    pub(in crate::train) fn resolve(&self, init: Option<&Model>, facts: &TextFacts) -> Result<Setup> {
        self.check_ranges()?;
        // `self` is what the user gave, and so what may be refused. `chosen` adds the preset's options.
        let chosen = self.with_preset(init);
        let kind = chosen.kind(init);
        let text = self.text_settings(init);
        let estimator = chosen.choose_estimator(init)?;
        self.check_scopes(&Situation {
            kind,
            estimator,
            alphabet: text.alphabet,
            whole_text_steps: chosen.iterations.is_some(),
            validates: facts.validates,
            has_init: init.is_some(),
            keeps_singletons: self.min_count.is_none_or(|count| count <= 1),
        })?;
        self.check_combination(kind)?;
        chosen.check_whole_epochs()?;

        let mut recipe = Recipe::new(kind, self.preset, estimator, facts);
        if let Some(model) = init {
            self.check_init(model, kind)?;
            // A model that gains a state has that to learn from nothing.
            if model.shape.kind == kind {
                recipe.adjust_for_fine_tuning(facts);
            }
        }
        let shape = chosen.shape(init, &recipe, facts.words)?;
        recipe.adjust_for_width(shape);
        let mut settings = recipe.complete(&chosen, facts.tokens)?;
        batching::fit_text(&mut settings, &chosen, facts.tokens.div_ceil(shape.stride))?;
        if estimator == Estimator::Sampled {
            settings.candidates = settings.candidates.min(shape.words);
        }
        let continuous =
            chosen.continuous || !kind.has_embeddings() || init.is_some_and(|model| model.continuous);
        Ok(Setup { shape, continuous, text, settings })
    }

    /// Finds the faults that do not depend on the text, by completing the options for an ordinary one.
    pub(in crate::train) fn check(&self, init: Option<&Model>) -> Result<Setup> {
        let words = init.map_or(100, |model| model.shape.words);
        let facts =
            TextFacts { tokens: limits::BATCH, words, singleton_need: 1.0, validates: !self.no_valid };
        self.resolve(init, &facts)
    }

    /// How the run reads its text. A model to start from brings its own way.
    pub(crate) fn text_settings(&self, init: Option<&Model>) -> TextSettings {
        let layout = Layout {
            keep_blank_lines: self.keep_blank_lines,
            sentence_per_line: self.sentence_per_line,
            ..Layout::default()
        };
        if let Some(model) = init {
            return model.text.with_layout(layout);
        }
        let chosen = self.with_preset(None);
        let characters = !chosen.kind(None).has_embeddings();
        let alphabet = characters.then_some(chosen.alphabet.unwrap_or(Alphabet::Text));
        let Self { tokenize, lowercase, drop_punctuation, .. } = *self;
        TextSettings { tokenize, lowercase, drop_punctuation, alphabet, ..TextSettings::default() }
            .with_layout(layout)
    }

    /// Adds the options that a preset stands for. The rest of a preset adjusts the [`Recipe`].
    fn with_preset(&self, init: Option<&Model>) -> Self {
        match self.preset {
            Some(Preset::Jayrnn) => self.or(&jayrnn::options(init.is_some())),
            Some(Preset::Paper) => Self { continuous: true, ..self.clone() },
            _ => self.clone(),
        }
    }

    fn kind(&self, init: Option<&Model>) -> Kind {
        self.model.or(init.map(|model| model.shape.kind)).unwrap_or_default()
    }

    fn choose_estimator(&self, init: Option<&Model>) -> Result<Estimator> {
        let kind = self.kind(init);
        let stride = self.stride.or(init.map(|model| model.shape.stride)).unwrap_or(1);
        let stack = self.stack.or(init.map(|model| model.shape.stack)).unwrap_or(1);
        let needs_cd = !kind.has_embeddings() && (stride > 1 || stack > 1 || self.iterations.is_some());
        let default = if needs_cd { Estimator::Cd } else { defaults::estimator(kind, self.preset) };
        let estimator = self.estimator.unwrap_or(default);
        check_estimator(estimator, kind, needs_cd)?;
        Ok(estimator)
    }

    /// The sizes that are given, and for the rest those of `init` or of the recipe.
    fn shape(&self, init: Option<&Model>, recipe: &Recipe, words: usize) -> Result<Shape> {
        let kind = self.kind(init);
        let Recipe { context, features, hidden, .. } = *recipe;
        let default = match init {
            Some(model) => Shape { kind, words, ..model.shape },
            None => Shape { kind, words, features, hidden, context, stride: 1, stack: 1 },
        };
        // A character is a one-hot vector, and a log-bilinear model's drive is a predicted embedding.
        let features = if kind.has_embeddings() { self.features.unwrap_or(default.features) } else { words };
        let shape = Shape {
            features,
            hidden: if kind.has_hidden_units() { self.hidden.unwrap_or(default.hidden) } else { features },
            context: self.window.map(|window| window - 1).or(self.context).unwrap_or(default.context),
            stride: self.stride.unwrap_or(default.stride),
            stack: self.stack.unwrap_or(default.stack),
            ..default
        };
        if init.is_some() && shape != default {
            return Err(Error::conflict("init", message!("{} brings its own sizes", option("init"))));
        }
        shape.check().map_err(Error::Invalid)
    }
}
