//! The continuous cache of Grave, Joulin and Usunier: a word that followed a similar context a little earlier
//! is likely to come again.
//!
//! ```text
//! P(w)       = (1 − weight) · P_model(w) + weight · P_cache(w)
//! P_cache(w) ∝ Σ_i [w_i = w] · exp(sharpness · cos(k, k_i))      over the last tokens i
//! ```
//!
//! 1. [`Keys`] turns each token's drive u into its *key* k. That is σ(u), or a log-bilinear model's u, less
//!    the same for an average context, and scaled to a length of one. A dot product of two keys is then their
//!    cosine.
//! 2. [`Memory`] keeps the keys and the words of the last tokens, and works out P_cache from them.
//! 3. [`Cache`] mixes that with the model's own probability.

use std::{f64::consts::GOLDEN_RATIO, ops::Range, sync::Arc};

use frbm_kernels::{
    Isa, MatMut, MatRef, Matrix, Packed, add_scaled, dot, math, multiply, scale, softmax, sum_rows,
};

use super::{Engine, History, Scorer, Token};
use crate::{
    CacheSettings, Error, Model, Result,
    error::require_support,
    model::{append_rows, matrix_bytes},
    parallel::{TILED_ROWS, blocks, for_blocks},
};

/// The values in the keys of one run of tokens. Taking a text in runs bounds the memory: this is 16 MiB.
const RUN_VALUES: usize = 1 << 22;
/// The keys in a packed block. It is a multiple of the width of a packed panel at every instruction level.
const KEY_BLOCK: usize = 64;
/// The tokens that pass over a block of keys together.
const QUERY_BLOCK: usize = TILED_ROWS;
/// The tokens in one thread's task.
const TASK_TOKENS: usize = 8 * QUERY_BLOCK;
/// The contexts whose mean is the average one.
const CENTER_CONTEXTS: usize = 512;
/// A key that is shorter than this is not scaled up any further, so that a key of zero stays zero.
const SHORTEST_KEY: f32 = 1e-10;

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
    /// The average context comes from a made-up text that has each word about as often as real text does, so
    /// a model needs nothing stored.
    pub(crate) fn new(engine: &Engine, model: &Model) -> Self {
        // Multiples of the golden ratio spread evenly, and neighbours lie far apart.
        let quantiles = (1..=CENTER_CONTEXTS).map(|index| (index as f64 * GOLDEN_RATIO).fract());
        let tokens: Vec<Token> = model.words_at(quantiles).map(Token::from).collect();

        let isa = engine.network(model).isa;
        let has_hidden_units = model.shape.kind.has_hidden_units();
        let mut drives = engine.drives(model, &mut History::new(model, true), &tokens);
        if has_hidden_units {
            for row in 0..drives.rows() {
                math::sigmoid(isa, drives.row_mut(row));
            }
        }
        let mut center = vec![0.0; model.shape.hidden];
        sum_rows(isa, &mut center, 1.0 / CENTER_CONTEXTS as f32, drives.view());
        Self { isa, has_hidden_units, center }
    }

    /// Replaces each drive by its key, of length one.
    pub(crate) fn of_drives(&self, drives: MatMut<'_>) {
        for_blocks(drives.rows(), TASK_TOKENS, drives, |_, mut drives| {
            for row in 0..drives.rows() {
                let key = drives.row(row);
                if self.has_hidden_units {
                    math::sigmoid(self.isa, key);
                }
                add_scaled(self.isa, key, -1.0, &self.center);
                let length = dot(self.isa, key, key).sqrt();
                scale(self.isa, key, 1.0 / length.max(SHORTEST_KEY));
            }
        });
    }
}

/// The keys and the words of a text's last tokens.
#[derive(Debug)]
pub(crate) struct Memory {
    isa: Isa,
    /// Keys, ready to be multiplied. The last block may be short.
    blocks: Vec<Packed>,
    /// The keys of a short last block, which is packed again as it grows.
    open_keys: Matrix,
    words: Vec<u32>,
}

impl Memory {
    pub(crate) fn new(isa: Isa) -> Self {
        Self { isa, blocks: Vec::new(), open_keys: Matrix::default(), words: Vec::new() }
    }

    /// Remembers some new tokens, and gives P_cache of each one's word at each sharpness.
    ///
    /// Token i looks back over the `reaches[i]` tokens before it. A reach may be at most one more than the
    /// one before. A token with a reach of zero gets NaN.
    pub(crate) fn recall<const N: usize>(
        &mut self,
        keys: MatRef<'_>,
        words: impl Iterator<Item = u32>,
        reaches: &[usize],
        sharpnesses: [f32; N],
    ) -> Vec<[f32; N]> {
        let remembered = self.words.len();
        self.words.extend(words);
        self.pack(keys);
        // The places in the memory that a new token looks back over.
        let window_of = |token: usize| {
            let place = remembered + token;
            place - reaches[token]..place
        };

        let mut probabilities = vec![[f32::NAN; N]; reaches.len()];
        for_blocks(reaches.len(), TASK_TOKENS, &mut probabilities[..], |task, out| {
            let mut cosines = Matrix::default();
            let mut weights = Vec::new();
            for (in_task, out) in blocks(task.len(), QUERY_BLOCK).zip(out.chunks_mut(QUERY_BLOCK)) {
                let tokens = task.start + in_task.start..task.start + in_task.end;
                let seen = window_of(tokens.start).start..window_of(tokens.end - 1).end;
                let first_place = self.cosines(keys.slice_rows(tokens.clone()), seen, &mut cosines);
                for (row, token) in tokens.enumerate() {
                    let window = window_of(token);
                    if window.is_empty() {
                        continue;
                    }
                    let columns = window.start - first_place..window.end - first_place;
                    let cosines = &cosines.row(row)[columns];
                    out[row] = sharpnesses
                        .map(|sharpness| self.probability(&window, cosines, sharpness, &mut weights));
                }
            }
        });
        probabilities
    }

    /// Keeps at least the last `tokens` tokens.
    fn forget_all_but(&mut self, tokens: usize) {
        let stale_blocks = (self.words.len() - tokens) / KEY_BLOCK;
        self.blocks.drain(..stale_blocks);
        self.words.drain(..stale_blocks * KEY_BLOCK);
    }

    /// Appends `keys` to the packed blocks.
    fn pack(&mut self, keys: MatRef<'_>) {
        let mut next = 0;
        while next < keys.rows() {
            let open = self.open_keys.rows();
            let new = (KEY_BLOCK - open).min(keys.rows() - next);
            append_rows(&mut self.open_keys, open, keys.slice_rows(next..next + new));
            next += new;

            // A short last block is replaced by the longer one.
            if open > 0 {
                self.blocks.pop();
            }
            self.blocks.push(Packed::new(self.isa, self.open_keys.view().t()));
            if open + new == KEY_BLOCK {
                self.open_keys.reshape(0, keys.cols());
            }
        }
    }

    /// Sets `out` to each query's cosine with each key of the blocks that hold the places `seen`. Returns the
    /// place of the key in the first column.
    fn cosines(&self, queries: MatRef<'_>, seen: Range<usize>, out: &mut Matrix) -> usize {
        let seen_blocks = seen.start / KEY_BLOCK..seen.end.div_ceil(KEY_BLOCK);
        out.reshape(queries.rows(), seen_blocks.len() * KEY_BLOCK);
        for (index, keys) in self.blocks[seen_blocks.clone()].iter().enumerate() {
            let columns = index * KEY_BLOCK..index * KEY_BLOCK + keys.shape().1;
            multiply(self.isa, queries, keys, out.view_mut().slice_cols(columns));
        }
        seen_blocks.start * KEY_BLOCK
    }

    /// P_cache of the word that follows `window`. `weights` is scratch.
    fn probability(
        &self,
        window: &Range<usize>,
        cosines: &[f32],
        sharpness: f32,
        weights: &mut Vec<f32>,
    ) -> f32 {
        let word = self.words[window.end];
        let words = &self.words[window.clone()];
        if !words.contains(&word) {
            return 0.0;
        }
        cosines.clone_into(weights);
        scale(self.isa, weights, sharpness);
        softmax(self.isa, weights);
        let of_same_word = weights.iter().zip(words).filter(|&(_, &other)| other == word);
        of_same_word.map(|(weight, _)| weight).sum()
    }
}

/// The natural log of the mixture. An empty cache, whose probability is NaN, has no share.
fn ln_mixed(ln_model: f64, cached: f32, weight: f64) -> f64 {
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
    memory: Memory,
    /// How many tokens the next one looks back over, unless it begins a separate line.
    reach: usize,
}

impl Cache {
    pub(super) fn new(setup: Arc<CacheSetup>, has_separate_lines: bool) -> Self {
        Self { memory: Memory::new(setup.keys.isa), setup, has_separate_lines, reach: 0 }
    }

    /// How many tokens `token` looks back over. It must be called for each token in turn.
    fn next_reach(&mut self, token: &Token) -> usize {
        let begins_line = self.has_separate_lines && token.padding.is_some();
        let reach = if begins_line { 0 } else { self.reach };
        self.reach = self.setup.settings.tokens.min(reach + 1);
        reach
    }

    /// [`Scorer::score_tokens`], mixed with the cache, which takes the tokens in.
    pub(super) fn score(
        &mut self,
        scorer: &Scorer,
        history: &mut History,
        tokens: &[Token],
    ) -> Result<Vec<f64>> {
        let CacheSettings { weight, sharpness, .. } = self.setup.settings;
        let hidden = scorer.model.shape.hidden;
        let mut scores = Vec::with_capacity(tokens.len());
        let mut keys = Matrix::default();
        for tokens in tokens.chunks(RUN_VALUES / hidden) {
            keys.reshape(tokens.len(), hidden);
            let own = scorer.score_tokens(history, tokens, Some(keys.view_mut()))?;
            self.setup.keys.of_drives(keys.view_mut());

            let reaches: Vec<usize> = tokens.iter().map(|token| self.next_reach(token)).collect();
            let words = tokens.iter().map(|token| token.word);
            let cached = self.memory.recall(keys.view(), words, &reaches, [sharpness as f32]);
            scores.extend(own.into_iter().zip(cached).map(|(own, [cached])| ln_mixed(own, cached, weight)));
            self.memory.forget_all_but(self.reach);
        }
        Ok(scores)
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
        require_support!(self.model.shape.kind.has_embeddings(), "only word models have a cache");
        let settings = CacheSettings { tokens, ..self.model.cache_settings() }
            .check()
            .map_err(|cause| Error::out_of_range("cache", cause.into()))?;
        crate::limits::check_memory("the cache", matrix_bytes(tokens, self.model.shape.hidden))?;
        self.cache = Some(Arc::new(CacheSetup { settings, keys: Keys::new(&self.engine, &self.model) }));
        Ok(())
    }

    /// The cache's settings, if there is one.
    pub fn cache(&self) -> Option<CacheSettings> {
        self.cache.as_ref().map(|setup| setup.settings)
    }
}
