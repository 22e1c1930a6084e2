//! Scoring a word at a time.

use std::collections::HashSet;

use frbm::{Boundaries, Ngram, Normalizer, Scorer, State, Word};

use crate::{
    assert_mentions,
    fitted::{WORD_KINDS, fitted},
    samples::ARPA,
    weights::Weights,
};

/// Every kind of word model, with either normaliser, alone and mixed.
fn scorers() -> Vec<Scorer> {
    let mut scorers = Vec::new();
    for (kind, continuous) in WORD_KINDS.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let mut model = Weights::tiny(kind).with("continuous", continuous).load().unwrap();
        model.fit_normalizer("a b c\nb a\nc c a b\n".repeat(20).into(), Default::default()).unwrap();
        for normalizer in [Normalizer::Exact, Normalizer::Fitted] {
            for is_mixed in [false, true] {
                let mut scorer = Scorer::new(model.clone());
                scorer.set_normalizer(normalizer).unwrap();
                if is_mixed {
                    scorer.mix(Ngram::read_arpa(ARPA.into()).unwrap(), 0.3).unwrap();
                }
                scorers.push(scorer);
            }
        }
    }
    scorers
}

/// The total log10 probability of `words` from a start, and the state after them.
fn after(scorer: &Scorer, bos: bool, words: &str) -> (f64, State) {
    let mut total = 0.0;
    let mut state = scorer.start(bos).unwrap();
    for word in words.split(' ') {
        let (log10, next) = scorer.advance(&state, word).unwrap();
        total += log10;
        state = next;
    }
    (total, state)
}

#[test]
fn a_chain_of_words_gives_exactly_the_sentences_score() {
    for scorer in scorers() {
        for (line, bos) in [
            ("a b c a", true),
            ("b x unseen <unk> e\u{301} a", true),
            ("c a", false),
            ("<s> c <s> a", false),
            ("<s> b", true),
            ("a </s> b", true),
        ] {
            let expected = scorer.score_batch(&[line], Boundaries { bos, eos: true }).unwrap()[0].log10;
            let (total, _) = after(&scorer, bos, &format!("{line} </s>"));
            assert_eq!(total, expected, "{line}: {:?}", scorer.model().shape());
        }
    }
}

#[test]
fn a_character_model_advances_by_any_run_of_characters() {
    let scorer = Weights::tiny("char-rbm").scorer();
    let expected = scorer.score("abba").unwrap().log10;
    crate::assert_close(after(&scorer, true, "a bb a \n").0, expected, 1e-12);
}

#[test]
fn a_batch_and_ids_give_what_single_words_do() {
    for scorer in scorers() {
        let states = ["a", "b c", "a"].map(|words| after(&scorer, true, words).1);
        let id = scorer.model().vocabulary().id("b").unwrap();
        let words = [Word::Text("b"), Word::Id(id), Word::Text("unseen"), Word::Text("a c"), Word::Text("")];
        let steps: Vec<_> = states.iter().flat_map(|state| words.map(|word| (state, word))).collect();
        let alone = |&(state, word): &(&State, Word<'_>)| match word {
            Word::Text(text) => scorer.advance(state, text).unwrap(),
            Word::Id(id) => scorer.advance_id(state, id).unwrap(),
        };
        let batch = scorer.advance_batch(&steps).unwrap();
        assert_eq!(batch, steps.iter().map(alone).collect::<Vec<_>>());
        assert_eq!(batch[0], batch[1]);
        assert_eq!(batch[4], (0.0, states[0].clone()));
    }
}

#[test]
fn each_word_after_one_state_scores_as_it_does_in_a_sentence() {
    for scorer in scorers() {
        let state = after(&scorer, true, "b a").1;
        let words = ["c", "</s>", "a", "unseen", "b"];
        let tried = words.map(|word| scorer.advance(&state, word).unwrap());
        for (word, (log10, next)) in words.into_iter().zip(tried) {
            let sentence = scorer.score(&format!("b a {word} c")).unwrap();
            assert_eq!(log10, sentence.tokens[2].log10, "{word}");
            assert_eq!(scorer.advance(&next, "c").unwrap().0, sentence.tokens[3].log10, "{word}");
        }
    }
}

#[test]
fn states_are_equal_when_what_the_model_remembers_is() {
    for scorer in scorers() {
        let states: HashSet<State> =
            ["a b c a", "c b c a", "a b c b"].map(|words| after(&scorer, true, words).1).into();
        let remembers_all = scorer.model().shape().kind == frbm::Kind::Temporal;
        assert_eq!(states.len(), if remembers_all { 3 } else { 2 });
    }
}

#[test]
fn a_foreign_state_and_a_wrong_id_are_refused() {
    let mut scorer = scorers().remove(0);
    let state = scorer.start(true).unwrap();
    assert_mentions(scorer.advance_id(&state, 1000).unwrap_err(), &["id 1000"]);
    assert_mentions(Weights::tiny("lbl").scorer().advance(&state, "a").unwrap_err(), &["another model"]);
    scorer.set_cache(Some(10)).unwrap();
    assert_mentions(scorer.advance(&state, "a").unwrap_err(), &["cache"]);
    assert_mentions(fitted(scorer).advance(&state, "a").unwrap_err(), &["other settings"]);
}
