//! `--preset jayrnn`: the original recipe of the JayRnn character RBM, as the options that it stands for.

use super::{Optimizer, Options};
use crate::{Alphabet, Kind};

/// `has_init` leaves out what a model to start from decides.
pub(super) fn options(has_init: bool) -> Options {
    let training = Options {
        model: Some(Kind::CharRbm),
        iterations: Some(10),
        epochs: Some(100),
        optimizer: Some(Optimizer::Sgd),
        learning_rate: Some(0.1),
        momentum: Some(0.5),
        weight_decay: Some(0.0),
        singleton_dropout: Some(0.0),
        ..Options::default()
    };
    if has_init {
        return training;
    }
    Options { alphabet: Some(Alphabet::Jayrnn), context: Some(4), hidden: Some(180), ..training }
}
