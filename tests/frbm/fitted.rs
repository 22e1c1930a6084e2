//! The fitted normaliser: what it computes, how close it comes, and when it may be used.

use std::f64::consts::LN_10;

use frbm::{Boundaries, Isa, Model, Normalizer, Scorer};
use safetensors::{SafeTensors, tensor::TensorView};

use crate::{
    assert_close, assert_mentions,
    oracle::{Oracle, add, by_class, dot, sigmoid, softplus, token_scores, words_of},
    program::{Folder, number},
    runs::{bytes, chain, chain_words, flags, on_threads, train},
    weights::Weights,
};

pub const WORD_KINDS: [&str; 3] = ["frbm", "temporal", "lbl"];

/// A model with random weights, and a normaliser that is fitted to them.
pub fn random_fitted(kind: &str, sizes: [usize; 3], continuous: bool) -> Model {
    let weights = Weights::random(kind, &chain_words(40), sizes).scaled("weights", 0.5);
    let mut model = weights.with("continuous", continuous).load().unwrap();
    model.fit_normalizer(chain(40, 150, 1).into(), Isa::best()).unwrap();
    model
}

pub fn fitted(mut scorer: Scorer) -> Scorer {
    scorer.set_normalizer(Normalizer::Fitted).unwrap();
    scorer
}

/// The differences between two lists of log10 probabilities, in nats.
fn errors(found: &[f64], expected: &[f64]) -> Vec<f64> {
    found.iter().zip(expected).map(|(found, expected)| (found - expected) * LN_10).collect()
}

fn rms(values: &[f64]) -> f64 {
    (dot(values, values) / values.len() as f64).sqrt()
}

/// The log10 probabilities that `docs/file-format.md` defines.
fn by_the_formula(weights: &Weights, text: &str) -> Vec<f64> {
    const SHORTLIST: usize = 4;
    let tensor = |name: &str| &weights.tensors[&format!("normalizer.{name}")].values;
    let floats = |name: &str| -> Vec<f64> { tensor(name).iter().copied().map(f64::from).collect() };
    let shift = floats("shift");
    let term_weights = floats("weights");
    let term_biases = floats("biases");
    let offset = number(&weights.header["normalizer"]["offset"]);

    let mut oracle = Oracle::new(weights);
    let mut scores = Vec::new();
    for token in words_of(text) {
        let drive = oracle.drive();
        let shifted = add(&drive, &shift);
        // Hidden units' scores are taken relative to that of a word whose input is the shift.
        let base: f64 = if oracle.is_lbl() { 0.0 } else { shifted.iter().copied().map(softplus).sum() };
        let score = |word: usize| oracle.score(&drive, &oracle.targets[word]) - base;
        let inputs = if oracle.is_lbl() { drive.clone() } else { shifted.into_iter().map(sigmoid).collect() };

        let mut total = 0.0;
        for (row, bias) in term_weights.chunks(inputs.len()).zip(&term_biases) {
            total += (dot(row, &inputs) + bias).exp();
        }
        // `Weights` reads every tensor as floats, but these are integers, with −1 for no word.
        for id in &tensor("shortlists")[SHORTLIST * oracle.last_word()..][..SHORTLIST] {
            if let Ok(word) = usize::try_from(id.to_bits() as i32) {
                total += score(word).exp();
            }
        }
        let ln = score(oracle.id(token)) - total.ln() - offset;
        scores.push(ln.min(0.0) / LN_10);
        oracle.step(token);
    }
    scores
}

#[test]
fn fitted_scores_follow_the_documented_formula_at_every_level() {
    let text = chain(40, 10, 2) + "unseen w0\n";
    for (kind, sizes, continuous) in [
        ("frbm", [1, 1, 1], false),
        ("frbm", [3, 17, 97], true),
        ("temporal", [2, 5, 33], false),
        ("temporal", [3, 9, 64], true),
        ("lbl", [4, 35, 35], false),
    ] {
        let model = random_fitted(kind, sizes, continuous);
        let expected = by_the_formula(&Weights::parse(&bytes(&model)), &text);
        for isa in Isa::available() {
            let scorer = by_class(fitted(Scorer::with_isa(model.clone(), isa)));
            let found = token_scores(&scorer, &text);
            assert_eq!(found.len(), expected.len());
            let errors = errors(&found, &expected);
            assert!(rms(&errors) < 0.025, "{kind}, {isa}: {errors:?}");
            assert!(errors.iter().all(|error| error.abs() < 0.1), "{kind}, {isa}: {errors:?}");
        }
    }
}

#[test]
fn training_fits_a_normaliser_and_states_its_error_truly() {
    let text = chain(300, 3000, 1);
    let test = chain(300, 300, 2);
    for kind in WORD_KINDS {
        let mut model = train(&text, &flags(kind, "--epochs 6 --batch 256 --candidates 64"));
        let exact = token_scores(&Scorer::new(model.clone()), &test);
        let rms_error = |model: &Model| {
            let approximate = token_scores(&fitted(Scorer::new(model.clone())), &test);
            rms(&errors(&approximate, &exact))
        };
        let stated = model.info().normalizer.unwrap().rms;
        let found = rms_error(&model);
        assert!((0.6..1.6).contains(&(stated / found)), "{kind}: {found}, and it states {stated}");

        // So short a run has little work to spare for its fit, so a fit on its own does better.
        model.fit_normalizer(text.as_str().into(), Isa::best()).unwrap();
        let refitted = rms_error(&model);
        assert!(refitted < 0.7 * stated, "{kind}: {refitted}");
    }
}

#[test]
fn a_fitted_score_does_not_depend_on_its_batch_or_the_threads() {
    // It is long enough for several stretches and several parts.
    let text = chain(40, 3000, 3);
    let lines: Vec<&str> = text.lines().collect();
    for (kind, continuous) in
        [("frbm", false), ("frbm", true), ("temporal", false), ("temporal", true), ("lbl", true)]
    {
        let model = random_fitted(kind, [3, 5, 20], continuous);
        let scorer = || fitted(Scorer::new(model.clone()));
        let at_once = on_threads(3, || scorer().stream(Boundaries::SENTENCE).totals(&lines).unwrap());
        let scorer = scorer();
        let mut stream = scorer.stream(Boundaries::SENTENCE);
        let apart: Vec<_> = lines.iter().map(|line| stream.totals(&[line]).unwrap()[0]).collect();
        assert!(at_once == apart, "{kind}, {continuous}");
        let total: f64 = apart.iter().map(|line| line.log10).sum();
        assert_close(on_threads(3, || scorer.evaluate(text.as_str().into()).unwrap().log10), total, 1e-6);
    }
}

#[test]
fn a_fit_to_one_line_holds_for_other_text() {
    let mut model = Weights::random("frbm", &chain_words(40), [2, 4, 6]).load().unwrap();
    model.fit_normalizer("w1 w2".into(), Isa::best()).unwrap();
    let perplexity = |scorer: Scorer| scorer.evaluate(chain(40, 100, 5).into()).unwrap().perplexity;
    let approximate = perplexity(fitted(Scorer::new(model.clone())));
    let exact = perplexity(Scorer::new(model));
    assert_close(approximate / exact, 1.0, 0.03);
}

/// The file with one tensor changed and its checksum dropped, as a user would save it.
fn edited(file: &[u8], name: &str, edit: impl Fn(&mut [u8])) -> Vec<u8> {
    let tensors = SafeTensors::deserialize(file).unwrap();
    let mut data = tensors.tensor(name).unwrap().data().to_vec();
    edit(&mut data);
    let mut header = Weights::parse(file).header;
    header.as_object_mut().unwrap().remove("checksum");
    let views = tensors.tensors().into_iter().map(|(other, view)| {
        let changed = TensorView::new(view.dtype(), view.shape().to_vec(), &data);
        let view = if other == name { changed.unwrap() } else { view };
        (other, view)
    });
    safetensors::serialize(views, Some([("frbm".to_string(), header.to_string())].into())).unwrap()
}

#[test]
fn edited_weights_never_meet_the_old_fit() {
    let file = bytes(&random_fitted("temporal", [2, 4, 6], false));
    let load = |file: &[u8]| Model::from_bytes("model", file).unwrap();
    assert!(load(&edited(&file, "word_bias", |_| {})).info().normalizer.is_some());
    let weights = Weights::parse(&file).tensors.into_keys().filter(|name| !name.starts_with("normalizer"));
    for name in weights {
        let model = load(&edited(&file, &name, |data| data[0] ^= 1));
        assert!(model.info().normalizer.is_none(), "{name}");
        let refusal = Scorer::new(model).set_normalizer(Normalizer::Fitted).unwrap_err();
        assert_mentions(refusal, &["weights have changed", "fit_normalizer"]);
    }
    assert!(load(&edited(&file, "normalizer.shortlists", |data| data[2] = 1)).info().normalizer.is_none());
}

#[test]
fn the_program_adds_a_fit_to_a_model_and_scores_with_it() {
    let weights = Weights::random("frbm", &chain_words(40), [2, 4, 6]);
    let folder = Folder::with_model(&weights).with("text", chain(40, 400, 1)).with("list", "u w1 w2\n");
    folder.fails("eval model text --normalizer fitted", &["model", "no fitted normaliser", "fit-normalizer"]);
    folder.fails("fit-normalizer model text -o model --overwrite", &["is an input too"]);
    folder.write("capitals", chain(40, 400, 1).to_uppercase());
    folder.fails("fit-normalizer model capitals -o new", &["capitals", "letter case"]);
    let error = folder.json("fit-normalizer model text -o new");
    assert_eq!(folder.json("info new")["normalizer"], error);
    folder.fails("fit-normalizer model text -o new", &["already exists"]);

    assert_eq!(folder.ok("score new text"), folder.ok("score model text"));
    let exact = number(&folder.json("eval new text")["perplexity"]);
    let approximate = number(&folder.json("eval new text --normalizer fitted")["perplexity"]);
    assert!(approximate != exact && (approximate / exact - 1.0).abs() < 0.03, "{approximate}, {exact}");
    let scorer = fitted(Scorer::new(Model::load(folder.path("new")).unwrap()));
    let ln = scorer.score("w1 w2").unwrap().log10 * LN_10;
    assert_eq!(folder.ok("rescore new list --normalizer fitted"), format!("u {:.6}\n", -ln));

    let folder = Folder::with_model(&Weights::tiny("char-rbm")).with("text", "ab\n");
    folder.fails("fit-normalizer model text -o new", &["only word models"]);
    folder.fails("eval model text --normalizer fitted", &["only word models"]);
}
