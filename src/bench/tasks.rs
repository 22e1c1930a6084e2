//! Whole jobs: a training step, evaluation, scoring a sentence or a word, and reading text.

use std::hint::black_box;

use frbm_kernels::Isa;

use super::{Sizes, Subject, workload::Task};
use crate::{
    Estimator, Kind, Normalizer, Options, Result, Scorer, Text, TextSettings,
    text::{Corpus, VocabularyRule},
    train::{Trainer, bare_trainer},
};

pub(super) const EVAL_TOKENS: usize = 1500;
pub(super) const SENTENCE_TOKENS: usize = 20;
pub(super) const TEXT_TOKENS: usize = 100_000;
const BPTT: usize = 10;
const EVERY_WORD: VocabularyRule = VocabularyRule::Frequent { most: usize::MAX, min_count: 1 };

/// The nearest batch that gives each shard whole groups of streams.
pub(super) fn stream_batch(sizes: Sizes) -> usize {
    let unit = sizes.shards.unwrap_or(1) * 12 * BPTT;
    (sizes.batch / unit).max(1) * unit
}

/// A trainer whose weights stay in their trained ranges, however long it runs.
pub(super) fn trainer(isa: Isa, subject: &Subject, kind: Kind, estimator: Estimator) -> Result<Trainer> {
    let Subject { sizes, model } = subject;
    let batch = if kind.is_recurrent() { stream_batch(*sizes) } else { sizes.batch };
    let init = matches!(kind, Kind::Frbm | Kind::Temporal).then(|| model.clone());
    let options = Options {
        model: Some(kind),
        estimator: Some(estimator),
        context: Some(sizes.context),
        features: (kind != Kind::CharRbm).then_some(sizes.features),
        hidden: (kind != Kind::Lbl).then_some(sizes.hidden),
        batch: Some(batch),
        shards: sizes.shards,
        bptt: kind.is_recurrent().then_some(BPTT),
        candidates: matches!(estimator, Estimator::Sampled | Estimator::SampledCd)
            .then_some(sizes.candidates),
        dropout: Some(if kind == Kind::CharRbm || estimator == Estimator::Cd { 0.0 } else { 0.2 }),
        epochs: Some(1_000_000),
        learning_rate: Some(1e-7),
        ..Options::default()
    };
    let tokens = 50_000usize.next_multiple_of(batch);
    let corpus = match kind {
        Kind::CharRbm => {
            Corpus::read(&mut [subject.text(tokens / 4).into()], options.text_settings(None), EVERY_WORD)?
        }
        _ => Corpus { vocabulary: model.vocabulary.clone(), tokens: subject.words(0).take(tokens).collect() },
    };
    bare_trainer(isa, corpus, &options, init)
}

pub(super) fn eval(isa: Isa, subject: &Subject) -> Result<Task> {
    evaluation(Scorer::with_isa(subject.model.clone(), isa), subject.text(EVAL_TOKENS))
}

pub(super) fn eval_cached(isa: Isa, subject: &Subject) -> Result<Task> {
    let mut scorer = Scorer::with_isa(subject.model.clone(), isa);
    scorer.set_cache(Some(subject.model.cache_settings().tokens))?;
    evaluation(scorer, subject.text(EVAL_TOKENS))
}

pub(super) fn eval_fitted(isa: Isa, subject: &Subject) -> Result<Task> {
    evaluation(fitted_scorer(isa, subject)?, subject.text(TEXT_TOKENS))
}

fn evaluation(scorer: Scorer, text: String) -> Result<Task> {
    // These build the tables that a scorer keeps.
    scorer.score("")?;
    scorer.evaluate(Text::from(&*text))?;
    Ok(Box::new(move || drop(black_box(scorer.evaluate(Text::from(&*text))))))
}

fn fitted_scorer(isa: Isa, subject: &Subject) -> Result<Scorer> {
    let mut scorer = Scorer::with_isa(subject.fitted_model(), isa);
    scorer.set_normalizer(Normalizer::Fitted)?;
    Ok(scorer)
}

pub(super) fn advance(isa: Isa, subject: &Subject) -> Result<Task> {
    let scorer = fitted_scorer(isa, subject)?;
    let start = scorer.start(true)?;
    let words: Vec<u32> = subject.words(1).take(EVAL_TOKENS).collect();
    let walk = move || {
        let step = |state, &word| scorer.advance_id(&state, word).map(|(_, next)| next);
        words.iter().try_fold(start.clone(), step)
    };
    // A walk that stopped at an error would look fast.
    walk()?;
    Ok(Box::new(move || drop(black_box(walk()))))
}

pub(super) fn score(isa: Isa, subject: &Subject) -> Result<Task> {
    let scorer = Scorer::with_isa(subject.model.clone(), isa);
    let text = subject.text(SENTENCE_TOKENS);
    scorer.score(&text)?;
    Ok(Box::new(move || drop(black_box(scorer.score(&text)))))
}

pub(super) fn read(_: Isa, subject: &Subject) -> Result<Task> {
    let text = subject.text(TEXT_TOKENS);
    Ok(Box::new(move || {
        drop(black_box(Corpus::read(&mut [Text::from(&*text)], TextSettings::default(), EVERY_WORD)))
    }))
}
