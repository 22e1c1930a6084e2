//! How a model is to score.

use frbm::{Isa, Model, Ngram, Normalizer, Unknown};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyBool};

use crate::{call::Caller, convert::from_json, source::Source};

/// The keywords of `frbm.Model` that change its scores.
pub struct Setup {
    unknown: Unknown,
    normalizer: Normalizer,
    cache: Cache,
    /// An ARPA file, and its share.
    mix: Option<(Source, f64)>,
}

enum Cache {
    None,
    /// Of the size that the model's file names.
    Usual,
    Tokens(usize),
}

impl FromPyObject<'_, '_> for Setup {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (unknown, normalizer, cache, mix): (String, String, _, _) = object.extract()?;
        Ok(Self { unknown: from_json(&unknown)?, normalizer: from_json(&normalizer)?, cache, mix })
    }
}

impl FromPyObject<'_, '_> for Cache {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_none() || object.is_instance_of::<PyBool>() {
            return Ok(if object.is_truthy()? { Self::Usual } else { Self::None });
        }
        let tokens: i64 = object.extract()?;
        let negative = |_| PyValueError::new_err(format!("cache must not be negative, and is {tokens}"));
        usize::try_from(tokens).map(Self::Tokens).map_err(negative)
    }
}

impl Setup {
    pub fn scorer(self, model: Model, isa: Isa, caller: &Caller) -> frbm::Result<frbm::Scorer> {
        let cache = match self.cache {
            Cache::None => None,
            Cache::Usual => Some(model.cache_settings().tokens),
            Cache::Tokens(tokens) => Some(tokens),
        };
        let mut scorer = frbm::Scorer::try_with_isa(model, isa)?;
        scorer.set_unknown(self.unknown);
        scorer.set_normalizer(self.normalizer)?;
        scorer.set_cache(cache)?;
        if let Some((arpa, weight)) = self.mix {
            scorer.mix(Ngram::read_arpa(arpa.open(caller))?, weight)?;
        }
        Ok(scorer)
    }
}
