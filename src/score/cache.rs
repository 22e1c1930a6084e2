//! The continuous cache of Grave, Joulin and Usunier: a word that followed a like context a little earlier is
//! likely to come again.
//!
//! ```text
//! P(w)       = (1 − weight) · P_model(w) + weight · P_cache(w)
//! P_cache(w) ∝ Σ_i [w_i = w] · exp(sharpness · cos(k, k_i))      over the last tokens i
//! ```
//!
//! A context's *key* k is σ(u), or a log-bilinear model's u, less the key of an average context.

use std::{f64::consts::GOLDEN_RATIO, ops::Range, sync::Arc};

use frbm_kernels::{
    Isa, MatMut, MatRef, Matrix, Packed, add_scaled, dot, math, multiply, scale, softmax, sum_rows,
};
use rayon::prelude::*;

use super::{Engine, History, Scorer, Token};
use crate::{
    CacheSettings, Error, Model, Result,
    error::require,
    parallel::{blocks, for_blocks},
};

/// The key values that are new at a time.
const RUN_VALUES: usize = 1 << 22;
/// The keys in a packed block: whole panels at every level.
const KEY_BLOCK: usize = 64;
/// The tokens that pass over a block of keys together: eight register tiles.
const QUERY_BLOCK: usize = 48;
/// The contexts whose mean is the average one.
const CENTER_CONTEXTS: usize = 512;

/// What a scorer's caches share.
#[derive(Debug)]
pub(super) struct CacheSetup {
    pub settings: CacheSettings,
    keys: Keys,
}

/// Turns drives into keys.
#[derive(Debug)]
pub(crate) struct Keys {
    isa: Isa,
    has_hidden_units: bool,
    center: Vec<f32>,
}

impl Keys {
    /// The average context comes from a made-up text that has each word about as often as real text does, so a
    /// model needs nothing stored.
    pub(crate) fn new(engine: &Engine, model: &Model) -> Self {
        let (words, shares): (Vec<u32>, Vec<f64>) = model.word_frequencies().unzip();
        let mut total = 0.0;
        let running = |share: &f64| {
            total += share;
            total
        };
        let ends: Vec<f64> = shares.iter().map(running).collect();
        let draw = |index: usize| {
            // Multiples of the golden ratio spread evenly, and neighbours lie far apart.
            let position = total * (index as f64 * GOLDEN_RATIO).fract();
            let word = words.get(ends.partition_point(|&end| end < position));
            Token::from(word.copied().unwrap_or(model.vocabulary.unknown()))
        };
        let tokens: Vec<Token> = (1..=CENTER_CONTEXTS).map(draw).collect();

        let isa = engine.network(model).isa;
        let has_hidden_units = model.shape.kind.has_hidden_units();
        let mut drives = engine.drives(model, &mut History::new(model, true), &tokens);
        if has_hidden_units {
            (0..drives.rows()).for_each(|row| math::sigmoid(isa, drives.row_mut(row)));
        }
        let mut center = vec![0.0; model.shape.hidden];
        sum_rows(isa, &mut center, 1.0 / CENTER_CONTEXTS as f32, drives.view());
        Self { isa, has_hidden_units, center }
    }

    /// Replaces each drive by its key, of length one.
    pub(crate) fn of_drives(&self, drives: MatMut<'_>) {
        for_blocks(drives.rows(), 8 * QUERY_BLOCK, drives, |_, mut drives| {
            for row in 0..drives.rows() {
                let key = drives.row(row);
                if self.has_hidden_units {
                    math::sigmoid(self.isa, key);
                }
                add_scaled(self.isa, key, -1.0, &self.center);
                let length = dot(self.isa, key, key).sqrt();
                scale(self.isa, key, 1.0 / length.max(1e-10));
            }
        });
    }
}

/// Consecutive tokens, of which the last ones ask the cache for their words.
pub(crate) struct Recall<'a> {
    pub isa: Isa,
    pub keys: MatRef<'a>,
    pub words: &'a [u32],
    /// For each of the last tokens, the earlier ones that it sees.
    pub windows: &'a [Range<usize>],
}

impl Recall<'_> {
    /// P_cache of each asking token's word, at each sharpness. NaN for a token that sees no other.
    pub(crate) fn probabilities<const N: usize>(&self, sharpnesses: [f32; N]) -> Vec<[f32; N]> {
        let pack = |keys: Range<usize>| Packed::new(self.isa, self.keys.slice_rows(keys).t());
        let key_blocks: Vec<_> = blocks(self.keys.rows(), KEY_BLOCK).collect();
        let packed: Vec<Packed> = key_blocks.into_par_iter().with_min_len(32).map(pack).collect();
        let mut probabilities = vec![[f32::NAN; N]; self.windows.len()];
        for_blocks(self.windows.len(), 8 * QUERY_BLOCK, &mut probabilities[..], |queries, out| {
            let mut cosines = Matrix::default();
            let mut weights = Vec::new();
            for block in blocks(queries.len(), QUERY_BLOCK) {
                let asking = queries.start + block.start..queries.start + block.end;
                let first_key = self.cosines(&packed, asking.clone(), &mut cosines);
                for (row, (window, out)) in self.windows[asking].iter().zip(&mut out[block]).enumerate() {
                    let cosines = &cosines.row(row)[window.start - first_key..window.end - first_key];
                    if !cosines.is_empty() {
                        *out =
                            sharpnesses.map(|sharpness| self.share(window, cosines, sharpness, &mut weights));
                    }
                }
            }
        });
        probabilities
    }

    /// Sets a row for each of `asking`, over all the blocks that any of them sees. Returns the first key.
    fn cosines(&self, packed: &[Packed], asking: Range<usize>, out: &mut Matrix) -> usize {
        let windows = &self.windows[asking];
        // A window ends at the token that asks.
        let own_keys = windows[0].end..windows[windows.len() - 1].end + 1;
        let seen = windows[0].start / KEY_BLOCK..own_keys.end.div_ceil(KEY_BLOCK);
        out.reshape(windows.len(), seen.len() * KEY_BLOCK);
        for (index, keys) in packed[seen.clone()].iter().enumerate() {
            let columns = index * KEY_BLOCK..index * KEY_BLOCK + keys.shape().1;
            multiply(
                self.isa,
                self.keys.slice_rows(own_keys.clone()),
                keys,
                out.view_mut().slice_cols(columns),
            );
        }
        seen.start * KEY_BLOCK
    }

    fn share(&self, window: &Range<usize>, cosines: &[f32], sharpness: f32, weights: &mut Vec<f32>) -> f32 {
        cosines.clone_into(weights);
        scale(self.isa, weights, sharpness);
        let word = self.words[window.end];
        let words = &self.words[window.clone()];
        if !words.contains(&word) {
            return 0.0;
        }
        softmax(self.isa, weights);
        // Without a branch, the compiler compares many words at once.
        for (weight, &other) in weights.iter_mut().zip(words) {
            *weight = if other == word { weight.sqrt() } else { 0.0 };
        }
        dot(self.isa, weights, weights)
    }
}

/// The natural log of the mixture. An empty cache, whose probability is NaN, has no share.
pub(crate) fn ln_mixed(ln_model: f64, cached: f32, weight: f64) -> f64 {
    if cached.is_nan() {
        return ln_model;
    }
    let ln_own = ln_model + (-weight).ln_1p();
    let other = weight * f64::from(cached);
    if other == 0.0 { ln_own } else { (ln_own.exp() + other).ln() }
}

/// The last tokens of one text.
#[derive(Debug)]
pub(super) struct Cache {
    setup: Arc<CacheSetup>,
    has_separate_lines: bool,
    keys: Matrix,
    words: Vec<u32>,
}

impl Cache {
    pub(super) fn new(setup: Arc<CacheSetup>, has_separate_lines: bool) -> Self {
        Self { setup, has_separate_lines, keys: Matrix::default(), words: Vec::new() }
    }

    /// [`Scorer::score_tokens`], mixed with the cache, which takes the tokens in.
    pub(super) fn score(
        &mut self,
        scorer: &Scorer,
        history: &mut History,
        tokens: &[Token],
    ) -> Result<Vec<f64>> {
        let CacheSettings { tokens: size, weight, sharpness } = self.setup.settings;
        let hidden = scorer.model.shape.hidden;
        let mut scores = Vec::with_capacity(tokens.len());
        for tokens in tokens.chunks((RUN_VALUES / hidden).max(size)) {
            let earlier = self.words.len();
            self.words.extend(tokens.iter().map(|token| token.word));
            self.keys.reshape(self.words.len(), hidden);
            let mut new_keys = self.keys.view_mut().slice_rows(earlier..self.words.len());
            let own = scorer.score_tokens(history, tokens, Some(new_keys.reborrow()))?;
            self.setup.keys.of_drives(new_keys);

            let mut oldest = 0;
            let window = |(at, token): (usize, &Token)| {
                let begins_line = self.has_separate_lines && token.padding.is_some();
                oldest = if begins_line { at } else { oldest.max(at.saturating_sub(size)) };
                oldest..at
            };
            let windows: Vec<_> = (earlier..).zip(tokens).map(window).collect();
            let isa = self.setup.keys.isa;
            let recall = Recall { isa, keys: self.keys.view(), words: &self.words, windows: &windows };
            let cached = recall.probabilities([sharpness as f32]);
            scores.extend(own.into_iter().zip(cached).map(|(own, [cached])| ln_mixed(own, cached, weight)));
            self.forget_before(oldest);
        }
        Ok(scores)
    }

    fn forget_before(&mut self, oldest: usize) {
        self.words.drain(..oldest);
        let mut kept = Matrix::zeros(self.words.len(), self.keys.cols());
        kept.view_mut().copy_from(self.keys.view().slice_rows(oldest..self.keys.rows()));
        self.keys.reshape(kept.rows(), kept.cols());
        self.keys.view_mut().copy_from(kept.view());
    }
}

impl Model {
    /// The cache's settings that training fitted, or the usual ones.
    pub fn cache_settings(&self) -> CacheSettings {
        self.fits.cache.unwrap_or(CacheSettings::usual(self.shape))
    }
}

impl Scorer {
    /// From now on, mixes in a continuous cache of this many tokens, or none. [`Model::cache_settings`] has
    /// the size that its weight was fitted for.
    ///
    /// The cache runs through a text in [`evaluate`](Self::evaluate) and [`stream`](Self::stream). Lines that
    /// stand on their own each start with an empty one.
    pub fn set_cache(&mut self, tokens: Option<usize>) -> Result<()> {
        let Some(tokens) = tokens else {
            self.cache = None;
            return Ok(());
        };
        require!(self.model.shape.kind.has_embeddings(), "only word models have a cache");
        let settings =
            CacheSettings { tokens, ..self.model.cache_settings() }.check().map_err(Error::Invalid)?;
        self.cache = Some(Arc::new(CacheSetup { settings, keys: Keys::new(&self.engine, &self.model) }));
        Ok(())
    }

    /// The cache's settings, if there is one.
    pub fn cache(&self) -> Option<CacheSettings> {
        self.cache.as_ref().map(|setup| setup.settings)
    }
}
