//! Chooses the cache's weight and sharpness on held-out text.

use frbm_kernels::Matrix;
use rayon::prelude::*;

use crate::{
    CacheSettings, Model, Result,
    score::{Engine, Fitted, History, Keys, Memory, Outputs, Token, best_weight},
    train::settings::rounded,
};

/// The likelihood is so flat around the best sharpness that a finer choice gains nothing.
const SHARPNESSES: [f32; 6] = [3.0, 5.0, 7.0, 9.0, 12.0, 16.0];
/// The largest weight that is chosen. A short text may favour the cache far more than any other text would.
const HEAVIEST: f64 = 0.5;

/// Tries each sharpness with its best weight, and returns the pair under which `words` are likeliest. The
/// model's own probabilities come from its fitted normaliser, which is close enough for choosing two numbers.
pub(super) fn fit(engine: &Engine, fitted: &Fitted, model: &Model, words: &[u32]) -> Result<CacheSettings> {
    let usual = CacheSettings::usual(model.shape);
    let tokens: Vec<Token> = words.iter().copied().map(Token::from).collect();
    let mut scores = vec![0.0; tokens.len()];
    let mut keys = Matrix::zeros(tokens.len(), model.shape.hidden);
    let outputs = Outputs { scores: &mut scores, drives: Some(keys.view_mut()) };
    fitted.score(engine, model, &mut History::new(model, true), &tokens, outputs)?;
    Keys::new(engine, model).of_drives(keys.view_mut());

    let reaches: Vec<usize> = (0..words.len()).map(|at| at.min(usual.tokens)).collect();
    let mut memory = Memory::new(engine.network(model).isa);
    let cached = memory.recall(keys.view(), words.iter().copied(), &reaches, SHARPNESSES);
    // The first token sees no other, and is left out.
    let cached = &cached[1..];
    let own: Vec<f64> = scores.iter().skip(1).map(|ln| ln.exp().max(f64::MIN_POSITIVE)).collect();

    // The text's log probability with one of the sharpnesses, and the settings that give it.
    let at_sharpness = |index: usize| {
        let of_cache = cached.iter().map(|at_each_sharpness| f64::from(at_each_sharpness[index]));
        let pairs: Vec<(f64, f64)> = own.iter().copied().zip(of_cache).collect();
        let weight = rounded(best_weight(&pairs).min(HEAVIEST));
        let ln_mixed = |&(own, cached): &(f64, f64)| (own + weight * (cached - own)).ln();
        let ln: f64 = pairs.iter().map(ln_mixed).sum();
        (ln, CacheSettings { weight, sharpness: SHARPNESSES[index].into(), ..usual })
    };
    let fits: Vec<_> = (0..SHARPNESSES.len()).into_par_iter().map(at_sharpness).collect();
    let likeliest = fits.into_iter().max_by(|(ln, _), (other_ln, _)| ln.total_cmp(other_ln));
    Ok(likeliest.map_or(usual, |(_, settings)| settings))
}
