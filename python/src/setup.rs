//! How a model is to score.

use frbm::{Isa, Model, Ngram, Normalizer, Unknown};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyBool};

use crate::{call::Caller, keywords, source::Source};

/// The keywords of `frbm.Model` that change its scores.
#[derive(Default)]
pub struct Setup {
    unknown: Unknown,
    normalizer: Normalizer,
    cache: Cache,
    /// An ARPA file, and its share.
    mix: Option<(Source, f64)>,
}

#[derive(Default)]
enum Cache {
    #[default]
    None,
    /// Of the size that the model's file names.
    Usual,
    Tokens(usize),
}

impl FromPyObject<'_, '_> for Setup {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            unknown: keywords::read("unknown", object.get_item("unknown")?)?,
            normalizer: keywords::read("normalizer", object.get_item("normalizer")?)?,
            cache: object.get_item("cache")?.extract()?,
            mix: object.get_item("mix")?.extract()?,
        })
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
        scorer.count_unknown_words();
        scorer.set_unknown(self.unknown);
        scorer.set_normalizer(self.normalizer)?;
        scorer.set_cache(cache)?;
        if let Some((arpa, weight)) = self.mix {
            scorer.mix(Ngram::read_arpa(arpa.open(caller))?, weight)?;
        }
        Ok(scorer)
    }
}
