//! The library and the program as their users meet them, in one binary so that it links once.
//!
//! Most files hold the tests of one subject. These hold what they share:
//!
//! | File | Gives |
//! | --- | --- |
//! | [`weights`] | small models with random weights, written from the documented layout |
//! | [`oracle`] | those models' scores, from their equations in plain `f64` |
//! | [`runs`] | small training runs, and text for them |
//! | [`program`] | a scratch folder in which to run the program |
//! | [`samples`], [`invariants`] | valid input files, and what a parser must do with any bytes |

mod arpa;
mod bench;
mod cache;
mod characters;
mod commands;
mod damage;
mod determinism;
mod errors;
mod exactness;
mod features;
mod files;
mod fine_tuning;
mod fitted;
mod fixtures;
mod invariants;
mod lists;
#[cfg(target_os = "linux")]
mod memory;
mod mixture;
mod oracle;
mod outputs;
mod program;
mod properties;
mod prose;
mod resume;
mod runs;
mod samples;
mod settings;
#[cfg(unix)]
mod signals;
mod states;
mod streams;
mod summaries;
mod text;
mod training;
mod unknown;
mod validation;
mod weights;

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not within {tolerance} of {expected}");
}

#[track_caller]
fn assert_mentions(message: impl std::fmt::Display, parts: &[&str]) {
    let message = message.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
