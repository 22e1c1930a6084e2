//! What is fitted once the weights are final: the [normaliser](FittedNormalizer) and the cache's settings.
//!
//! | File | Job |
//! | --- | --- |
//! | [`plan`] | divides the work that may be spent |
//! | [`sample`] | chooses the text that is learnt from, and the shortlists |
//! | [`examples`] | gives each context its x and an estimate of its ln Z |
//! | [`regression`] | learns the terms from those |
//! | [`cache`] | chooses the cache's weight and sharpness |
//!
//! As in training, no result depends on the clock or on the number of threads.

mod cache;
mod examples;
mod plan;
mod regression;
mod sample;

use frbm_kernels::{Isa, Matrix, sum_rows};
pub(super) use plan::FitPlan;
use rand::RngExt;

use self::{examples::ExampleMaker, regression::Regression, sample::Sampler};
use crate::{
    Error, Model, NormalizerError, Result, Text,
    error::require_support,
    limits,
    message::message,
    model::{FittedNormalizer, NormalizerHeader},
    parallel::on_usable_threads,
    random::{Key, Purpose, Stream},
    score::{Engine, Fitted, History, Outputs, Token},
    text::{TokenizedText, UnknownWords},
    train::settings::rounded,
};

/// A fit on its own keeps one part in this many of its text for measuring the error.
const HELD_OUT_PART: usize = 20;
/// A shorter text is [padded](pad) to this.
const FEWEST_TOKENS: usize = 30_000;
/// A text with a larger share of unknown words is refused.
const MOST_UNKNOWN_SHARE: f64 = 0.5;

/// The uses of random numbers in a fit. Each has its own branch of the fit's key.
#[derive(Clone, Copy)]
enum Branch {
    Variation = 1,
    FirstWeights = 2,
    Steps = 3,
    Padding = 4,
}

impl Branch {
    fn of(self, key: Key) -> Key {
        key.child(self as u64)
    }
}

/// A fit has no seed of its own: the same weights and text always give the same normaliser.
fn fit_key() -> Key {
    Key::new(0).purpose(Purpose::Fit)
}

/// The texts of a fit, as ids.
pub(super) struct FitText<'a> {
    pub training: &'a [u32],
    /// Text that the model was not trained on. Without it, the fit is measured on `training`.
    pub held_out: Option<&'a [u32]>,
}

impl Model {
    /// Fits a normaliser to this word model's weights, in place of any that it has, so that it can score
    /// with [`Normalizer::Fitted`](crate::Normalizer::Fitted). Training does this itself.
    ///
    /// `text` should be the training text, or much text like it. Its last twentieth is kept for measuring
    /// the error. A text of mostly unknown words is refused.
    pub fn fit_normalizer(&mut self, text: Text, isa: Isa) -> Result<NormalizerError> {
        require_support!(
            self.shape.kind.has_embeddings(),
            "only word models have a fitted normaliser; a character model's exact one is as fast"
        );
        on_usable_threads(|| {
            let mut training = read_for_fit(self, text)?;
            let held_out_tokens = training.len() / HELD_OUT_PART;
            let mut held_out = training.split_off(training.len() - held_out_tokens);
            let mut random = Branch::Padding.of(fit_key()).stream(0);
            pad(self, &mut training, FEWEST_TOKENS, &mut random);
            pad(self, &mut held_out, FEWEST_TOKENS / HELD_OUT_PART, &mut random);
            let text = FitText { training: &training, held_out: Some(&held_out) };
            let plan = FitPlan::on_its_own(self.shape, training.len());
            limits::check_memory("the fit", plan.bytes(self.shape))?;
            let engine = Engine::new(isa, self);
            fit_normalizer(&engine, self, &text, &plan).map(|(error, _)| error)
        })
    }
}

/// A text's ids, unless most of its words are unknown to the model: a fit to those would hold for no other
/// text.
fn read_for_fit(model: &Model, text: Text) -> Result<Vec<u32>> {
    let name = text.name().to_string();
    let vocabulary = &model.vocabulary;
    let text = TokenizedText::read(&mut [text], model.text)?;
    let ids = text.ids_in(vocabulary);
    let mut count = UnknownWords::default();
    for &token in text.tokens.iter().take(FEWEST_TOKENS) {
        count.add(vocabulary, &text.words[token as usize], ids[token as usize]);
    }
    match count.note(vocabulary) {
        Some(note) if count.share() > MOST_UNKNOWN_SHARE => {
            Err(Error::content(name, message!("is not like the model's text: {}", note)))
        }
        _ => Ok(text.tokens.iter().map(|&token| ids[token as usize]).collect()),
    }
}

/// Adds made-up sentences until there are `len` tokens. A short text has too few kinds of context to learn
/// from, or to show how wrong a fit is on others.
fn pad(model: &Model, tokens: &mut Vec<u32>, len: usize, random: &mut Stream) {
    const SENTENCE_TOKENS: usize = 20;
    let places = tokens.len()..len;
    let words = model.words_at(places.clone().map(|_| random.random()));
    let end = |place: usize| model.vocabulary.end().filter(|_| place.is_multiple_of(SENTENCE_TOKENS));
    tokens.extend(places.zip(words).map(|(place, word)| end(place).unwrap_or(word)));
}

/// Gives a word model that has just been trained its normaliser, and with held-out text its cache's settings.
pub(super) fn fit_all(isa: Isa, model: &mut Model, text: &FitText<'_>, plan: &FitPlan) -> Result<()> {
    let engine = Engine::new(isa, model);
    let (_, fitted) = fit_normalizer(&engine, model, text, plan)?;
    if let Some(held_out) = text.held_out {
        let held_out = &held_out[..held_out.len().min(plan.cache_tokens)];
        model.fits.cache = Some(cache::fit(&engine, &fitted, model, held_out)?);
    }
    Ok(())
}

/// Gives `model` a new normaliser. After an error, it has none.
fn fit_normalizer(
    engine: &Engine,
    model: &mut Model,
    text: &FitText<'_>,
    plan: &FitPlan,
) -> Result<(NormalizerError, Fitted)> {
    let key = fit_key();
    model.fits.normalizer = None;
    model.fits.normalizer = Some(learn(engine, model, text.training, plan, key)?);

    let measured_text = text.held_out.unwrap_or(text.training);
    let tokens = Sampler::new(model, measured_text, key).plain(plan.measured_tokens);
    let calibrated = Fitted::new(engine.network(model).isa, model).and_then(|fitted| {
        let error = calibrate(engine, &fitted, model, &tokens)?;
        Ok((error, fitted))
    });
    if calibrated.is_err() {
        model.fits.normalizer = None;
    }
    calibrated
}

/// Learns a normaliser from `text`, all but its offset.
fn learn(engine: &Engine, model: &Model, text: &[u32], plan: &FitPlan, key: Key) -> Result<FittedNormalizer> {
    let sampler = Sampler::new(model, text, key);
    let mut fit = FittedNormalizer {
        header: NormalizerHeader { weights_crc: model.parameters.checksum(), ..NormalizerHeader::default() },
        shift: mean_input(engine, model, &sampler),
        center: Matrix::default(),
        weights: Matrix::default(),
        biases: Matrix::default(),
        shortlists: sampler.shortlists(plan.counted_tokens),
    };

    let maker = ExampleMaker::new(engine.network(model), engine, &fit, &sampler, plan)?;
    let mut regression: Option<Regression> = None;
    for round in 0..plan.rounds {
        let examples = maker.make(round);
        let start = || Regression::new(engine.network(model).isa, maker.first_terms(), &examples, plan, key);
        regression.get_or_insert_with(start).learn(&examples);
    }
    regression.expect("a plan has a round").finish(&mut fit);
    Ok(fit)
}

/// The mean g_w of running text, or zeros in a model without hidden units.
fn mean_input(engine: &Engine, model: &Model, sampler: &Sampler<'_>) -> Matrix {
    /// The sample from which the mean is taken.
    const TOKENS: usize = 8192;
    let network = engine.network(model);
    let mut input = Matrix::zeros(1, model.shape.hidden);
    if model.shape.kind.has_hidden_units() {
        let slot = model.shape.target();
        let words: Vec<u32> = sampler.plain(TOKENS).iter().map(|token| token.word).collect();
        let mut embedding = Matrix::zeros(1, model.shape.features);
        let share = 1.0 / words.len() as f32;
        sum_rows(network.isa, embedding.row_mut(0), share, network.features(slot).gather(&words));
        network.project(slot, embedding.view(), input.view_mut());
    }
    input
}

/// Sets the offset that makes the mean error on `tokens` zero, and records the error that is left.
fn calibrate(
    engine: &Engine,
    fitted: &Fitted,
    model: &mut Model,
    tokens: &[Token],
) -> Result<NormalizerError> {
    let exact = engine.score(model, &mut History::new(model, true), tokens)?;
    let errors = |model: &Model| -> Result<Vec<f64>> {
        let mut scores = vec![0.0; tokens.len()];
        let outputs = Outputs { scores: &mut scores, drives: None };
        fitted.score(engine, model, &mut History::new(model, true), tokens, outputs)?;
        Ok(scores.iter().zip(&exact).map(|(fitted, exact)| fitted - exact).collect())
    };
    fn header(model: &mut Model) -> &mut NormalizerHeader {
        &mut model.fits.normalizer.as_mut().expect("it has just been fitted").header
    }

    let offset = trusted_mean(&errors(model)?);
    header(model).offset = rounded(offset);
    let sum_of_squares: f64 = errors(model)?.iter().map(|error| error * error).sum();
    let rms = (sum_of_squares / tokens.len() as f64).sqrt();
    let error = NormalizerError { rms: rounded(rms), tokens: tokens.len() };
    header(model).error = error;
    Ok(error)
}

/// The mean, shrunk towards zero by as much as chance explains. A small sample's plain mean would add its own
/// noise to every score.
fn trusted_mean(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance_of_mean = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count * count);
    if mean * mean > variance_of_mean { mean - variance_of_mean / mean } else { 0.0 }
}
