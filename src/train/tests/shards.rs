//! How a step is cut into shards, and that the threads which run them change nothing.

use std::collections::HashSet;

use frbm_kernels::Isa;

use super::{KINDS, examples, trainer, using};
use crate::{
    Estimator, Kind, Optimizer, Options,
    train::{Task, settings::TextFacts},
};

/// The batch and the shards that `options` give for a text of `tokens`.
fn batch_and_shards(options: Options, tokens: usize) -> (usize, usize) {
    let facts = TextFacts { tokens, words: 10_000, singleton_need: 1.0, validates: true };
    let settings = options.resolve(None, &facts).unwrap().settings;
    (settings.batch, settings.shards)
}

#[test]
fn the_shards_follow_the_size_of_the_text() {
    for kind in KINDS {
        for (tokens, shards) in [(10_000, 1), (930_000, 8), (13_500_000, 32), (100_000_000, 64)] {
            let options = Options { model: Some(kind), ..Options::default() };
            assert_eq!(batch_and_shards(options, tokens).1, shards, "{kind}, {tokens} tokens");
        }
    }
}

#[test]
fn a_given_batch_is_kept_and_given_shards_set_the_batch() {
    let cut = |batch, shards| batch_and_shards(Options { batch, shards, ..Options::default() }, 13_500_000);
    assert_eq!(cut(Some(100), None), (100, 1));
    assert_eq!(cut(Some(1000), None), (1000, 4));
    assert_eq!(cut(Some(1000), Some(7)), (1000, 7));
    assert_eq!(cut(None, Some(8)), (4000, 8));
    assert_eq!(cut(None, Some(64)), (16_000, 64));
    assert!(cut(None, Some(crate::limits::SHARDS)).0 <= crate::limits::BATCH);
}

fn varied_text() -> String {
    (0..3000u32).map(|at| format!("w{}{}", at * at % 211, if at % 9 == 8 { "\n" } else { " " })).collect()
}

/// A run never takes more threads than the machine has cores, so this drives the steps directly.
#[test]
fn steps_give_the_same_bits_on_any_number_of_threads() {
    let text = varied_text();
    let pools =
        [1, 2, 7, 64].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let others = [Estimator::Exact, Estimator::Cd, Estimator::SampledCd, Estimator::MeanField];
    let mut runs = KINDS.map(|kind| (kind, Estimator::Sampled)).to_vec();
    runs.extend(others.map(|other| (Kind::Frbm, other)));
    runs.extend([(Kind::Temporal, Estimator::Cd), (Kind::CharRbm, Estimator::Cd)]);
    for (kind, estimator) in runs {
        let has_dropout = kind.has_embeddings() || estimator != Estimator::Cd;
        let options = Options {
            features: Some(20),
            hidden: Some(70),
            batch: Some(1200),
            bptt: Some(5),
            shards: Some(13),
            candidates: matches!(estimator, Estimator::Sampled | Estimator::SampledCd).then_some(30),
            optimizer: Some(Optimizer::Shampoo),
            dropout: has_dropout.then_some(0.2),
            state_dropout: has_dropout.then_some(0.2),
            ..using(estimator)
        };
        let take_steps = || {
            let mut trainer = trainer(Isa::best(), &text, kind, options.clone());
            for _ in 0..4 {
                assert!(trainer.step());
            }
            (trainer.model.parameters, trainer.state)
        };
        let [one, more @ ..] = pools.each_ref().map(|pool| pool.install(take_steps));
        assert!(more.iter().all(|other| *other == one), "{kind}, {estimator}");
    }
}

#[test]
fn a_step_has_three_barriers_and_a_task_for_each_shard() {
    let options = Options {
        batch: Some(900),
        shards: Some(6),
        optimizer: Some(Optimizer::Shampoo),
        ..using(Estimator::Cd)
    };
    let mut trainer = trainer(Isa::best(), &varied_text(), Kind::Frbm, options);
    for _ in 0..3 {
        trainer.phases.timeline = Some(Vec::new());
        assert!(trainer.step());
        let phases = trainer.phases.timeline.take().unwrap();
        assert_eq!(phases.len(), 3);
        assert_eq!(phases[1].iter().map(|(task, _)| *task).collect::<Vec<_>>(), [Task::Shard; 6]);
    }
}

#[test]
fn an_epoch_visits_every_token() {
    let text: String = (0..9996).map(|word| format!("w{word} ")).collect();
    for (kind, batch) in [(Kind::Frbm, 81), (Kind::Frbm, 4002), (Kind::Temporal, 81)] {
        let options = Options { batch: Some(batch), bptt: Some(3), shards: Some(5), ..Options::default() };
        let trainer = trainer(Isa::best(), &text, kind, options);
        let epoch = trainer.order.epoch_steps();
        let shards = (epoch..2 * epoch).flat_map(|step| examples(&trainer, step));
        let seen: Vec<u32> = shards.flat_map(|examples| examples.targets).collect();
        assert_eq!(seen.iter().collect::<HashSet<_>>().len(), 9997, "{kind}");
        // Streams overlap a little, to fill their last step.
        assert!(seen.len() == 9997 || kind.is_recurrent() && seen.len() < 9997 + batch, "{kind}");
    }
}

#[test]
fn each_example_has_the_words_before_its_target() {
    let text: String =
        (0..3000).map(|word| format!("w{word}{}", if word % 7 == 6 { "\n" } else { " " })).collect();
    for (kind, batch) in [(Kind::Frbm, 60), (Kind::Frbm, 3000), (Kind::Temporal, 60)] {
        let options = Options { batch: Some(batch), bptt: Some(3), shards: Some(4), ..Options::default() };
        let trainer = trainer(Isa::best(), &text, kind, options);
        let vocabulary = &trainer.model.vocabulary;
        for examples in examples(&trainer, 0) {
            for (row, &target) in examples.targets.iter().enumerate() {
                let Ok(number) = vocabulary.word(target)[1..].parse::<usize>() else { continue };
                // A line has seven words, and `<s>` before them.
                let before = |distance: usize| {
                    if number % 7 < distance {
                        return vocabulary.start();
                    }
                    vocabulary.id(&format!("w{}", number - distance)).unwrap()
                };
                assert_eq!(
                    [0, 1].map(|slot| examples.windows.slots[slot][row]),
                    [before(2), before(1)],
                    "{kind}"
                );
            }
        }
    }
}

#[test]
fn singletons_teach_the_unknown_word_whether_or_not_the_text_has_it() {
    let text: String = (0..1000).map(|word| format!("the w{word} ")).collect();
    for prefix in ["", "<unk> "] {
        let options = Options { singleton_dropout: Some(0.3), ..Options::default() };
        let trainer = trainer(Isa::best(), &format!("{prefix}{text}"), Kind::Frbm, options);
        let targets: Vec<u32> =
            examples(&trainer, 0).into_iter().flat_map(|examples| examples.targets).collect();
        let count =
            |word: &str| targets.iter().filter(|&&id| Some(id) == trainer.model.vocabulary.id(word)).count();
        assert!((250..350).contains(&count("<unk>")) && count("the") == 1000, "{}", count("<unk>"));
    }
}
