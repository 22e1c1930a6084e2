//! The draw of words by their bytes.

use frbm_kernels::*;
use itertools::iproduct;

use crate::Random;

/// Seven whole tiles, and two smaller ones.
const QUERIES: usize = 47;

/// At least `count` draws for one query.
fn draws(isa: Isa, groups: &[QuantizedWords], query: &[f32], count: usize) -> Vec<u32> {
    let queries = MatRef::new(query, 1, query.len()).gather(&[0; QUERIES]);
    let mut rngs: Vec<_> = (0..QUERIES).map(|row| Random::new(row as u64).0).collect();
    let mut sampler = WordSampler::default();
    let mut out = vec![u32::MAX; count.next_multiple_of(QUERIES)];
    for out in out.chunks_mut(QUERIES) {
        sampler.draw(isa, groups, queries, &mut rngs, out);
    }
    out
}

fn assert_exact(name: &str, embeddings: MatRef, biases: &[f32], query: &[f32]) {
    let scores =
        (0..biases.len()).map(|word| reference::dot(query, embeddings.row(word)) + f64::from(biases[word]));
    let total = reference::log_sum_exp(scores.clone());
    let probabilities: Vec<f64> = scores.map(|score| (score - total).exp()).collect();
    for isa in Isa::available() {
        let groups = QuantizedWords::groups(isa, embeddings, biases);
        let mut counts = vec![0; biases.len()];
        for word in draws(isa, &groups, query, 60_000) {
            counts[word as usize] += 1;
        }
        let misfit = reference::misfit(&counts, &probabilities);
        assert!(misfit < 4.0, "{isa}, {name}: {misfit} standard deviations");
    }
}

#[test]
fn draws_follow_flat_and_peaked_distributions() {
    let mut random = Random::new(1);
    for (name, words, features, size) in [
        ("uniform", 130, 8, 0.0),
        ("flat", 333, 37, 0.3),
        ("peaked", 333, 100, 1.0),
        ("too large for bytes", 700, 20, 9.0),
        ("one word", 1, 5, 1.0),
        ("one feature", 65, 1, 2.0),
    ] {
        let embeddings = random.matrix(words, features, size);
        assert_exact(name, embeddings.view(), &random.values(words, size), &random.values(features, size));
    }
}

/// Large features that cancel make the bounds loose while the distribution stays flat.
#[test]
fn loose_bounds_and_extreme_words_do_not_bias_the_draw() {
    let mut random = Random::new(2);
    let mut embeddings = random.matrix(300, 16, 0.5);
    let mut biases = random.values(300, 1.0);
    let mut query = random.values(16, 1.0);
    query[..2].fill(4.0);
    for word in 0..300 {
        let size = if word == 100 { 1e3 } else { 15.0 * random.unit() as f32 };
        embeddings.view_mut().row(word)[..2].copy_from_slice(&[size, -size]);
    }
    biases[5] = f32::NEG_INFINITY;
    biases[200] = -1e4;
    assert_exact("loose", embeddings.view(), &biases, &query);
    biases.iter_mut().for_each(|bias| *bias += 5000.0);
    assert_exact("large biases", embeddings.view(), &biases, &query);
}

/// These vectors round to bytes with no error, so only their size can keep their weights from overflowing.
#[test]
fn huge_scores_that_round_without_loss_do_not_bias_the_draw() {
    const FULL_GROUP: usize = QuantizedWords::WORDS;
    let embeddings =
        Matrix::from_fn(FULL_GROUP + 1, 1, |word, _| if word < FULL_GROUP { 4096.0 } else { 0.0 });
    // This bias sends the last word to the `f32` draw, where it would win if the others' weights were lost.
    let mut biases = [0.0; FULL_GROUP + 1];
    biases[FULL_GROUP] = -2e4;
    assert_exact("huge scores", embeddings.view(), &biases, &[4096.0]);
}

#[test]
fn updating_changed_words_equals_quantising_afresh() {
    let mut random = Random::new(3);
    let mut embeddings = random.matrix(64, 10, 1.0);
    let biases = random.values(64, 1.0);
    let query = random.values(10, 1.0);
    for isa in Isa::available() {
        let mut updated = QuantizedWords::groups(isa, embeddings.view(), &biases);
        embeddings.view_mut().row(9).copy_from_slice(&random.values(10, 3.0));
        updated[0].update(isa, embeddings.view(), &biases, |word| word == 9);
        let fresh = QuantizedWords::groups(isa, embeddings.view(), &biases);
        assert_eq!(draws(isa, &updated, &query, 500), draws(isa, &fresh, &query, 500));
    }
}

/// Bytes from one version of a word and floats from another would bias the draw.
#[test]
fn a_word_that_is_not_marked_as_changed_is_drawn_wholly_by_its_old_values() {
    let mut random = Random::new(5);
    let old_embeddings = random.matrix(64, 10, 1.0);
    let old_biases = random.values(64, 1.0);
    let new_embeddings = random.matrix(64, 10, 3.0);
    let mut new_biases = random.values(64, 30.0);
    let query = random.values(10, 1.0);

    let mut expected_embeddings = old_embeddings.clone();
    expected_embeddings.view_mut().row(9).copy_from_slice(new_embeddings.view().row(9));
    new_biases[9] = old_biases[9];
    for isa in Isa::available() {
        let mut updated = QuantizedWords::groups(isa, old_embeddings.view(), &old_biases);
        updated[0].update(isa, new_embeddings.view(), &new_biases, |word| word == 9);
        let expected = QuantizedWords::groups(isa, expected_embeddings.view(), &old_biases);
        assert_eq!(draws(isa, &updated, &query, 500), draws(isa, &expected, &query, 500));
    }
}

#[test]
#[should_panic(expected = "only the last group may be short")]
fn a_short_group_before_the_last_is_refused() {
    let short = QuantizedWords::groups(Isa::best(), Matrix::zeros(3, 1).view(), &[0.0; 3]);
    draws(Isa::best(), &[short.clone(), short].concat(), &[1.0], 1);
}

#[test]
fn a_nan_draws_nothing() {
    let embeddings = Random::new(4).matrix(100, 2, 1.0);
    for (isa, (bias, query)) in iproduct!(Isa::available(), [(f32::NAN, 1.0), (0.0, f32::NAN)]) {
        let mut biases = [0.0; 100];
        biases[70] = bias;
        let groups = QuantizedWords::groups(isa, embeddings.view(), &biases);
        assert_eq!(draws(isa, &groups, &[query, 1.0], QUERIES), [u32::MAX; QUERIES]);
    }
}
