//! Seeded mutations of valid files, held to the invariants that the fuzzer checks at length.

use frbm::{Existing, Training};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{
    assert_mentions, invariants,
    resume::unfinished,
    runs::{finish, flags, on_threads, training},
    samples,
};

/// Text that means something to one parser or another.
const PIECES: &[&str] = &[
    "\n",
    "\r",
    " ",
    "\t",
    "\0",
    "-",
    "9",
    "1e39",
    "nan",
    "-inf",
    "|||",
    "\\",
    "<s>",
    "</s>",
    "<unk>",
    "\u{feff}",
    "\u{a0}",
    "\u{301}",
    ".",
    "99999999999999999999",
];

/// Changes a few bytes at a random place: drops them, doubles them, inserts one of [`PIECES`] before them, or
/// replaces the first by a digit or by any byte.
fn mutate(bytes: &mut Vec<u8>, rng: &mut Xoshiro256PlusPlus) {
    let start = rng.random_range(0..=bytes.len());
    let end = bytes.len().min(start + rng.random_range(0..12));
    match rng.random_range(0..5) {
        0 => drop(bytes.drain(start..end)),
        1 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
        2 => drop(bytes.splice(start..start, PIECES[rng.random_range(0..PIECES.len())].bytes())),
        _ if start == end => {}
        3 => bytes[start] = rng.random_range(b'0'..=b'9'),
        _ => bytes[start] = rng.random(),
    }
}

/// How many of `rounds` mutants `accepts` takes.
fn count_accepted(samples: &[Vec<u8>], rounds: usize, accepts: impl Fn(&[u8]) -> bool + Sync) -> usize {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mutant = |sample: &Vec<u8>| {
        let mut bytes = sample.clone();
        for _ in 0..rng.random_range(1..4) {
            mutate(&mut bytes, &mut rng);
        }
        bytes
    };
    let mutants: Vec<_> = samples.iter().cycle().take(rounds).map(mutant).collect();
    on_threads(1, || mutants.iter().filter(|&bytes| !samples.contains(bytes) && accepts(bytes)).count())
}

fn check(target: &str, accepts: fn(&[u8]) -> bool) {
    let samples = samples::of(target);
    let accepted = count_accepted(&samples, 1500, accepts);
    assert!((20..1400).contains(&accepted), "the mutants must reach both outcomes, but {accepted} passed");
}

#[test]
fn text() {
    check("text", invariants::text);
}

#[test]
fn vocabulary() {
    check("text", invariants::vocabulary);
}

#[test]
fn arpa() {
    check("arpa", invariants::arpa);
}

#[test]
fn nbest() {
    check("nbest", invariants::nbest);
}

#[test]
fn model() {
    check("model", invariants::model);
}

#[test]
fn checkpoint() {
    let folder = unfinished();
    let accepted = count_accepted(&[folder.read("model.checkpoint")], 200, |bytes| {
        folder.write("model.checkpoint", bytes);
        let valid = Some(folder.read_text("valid").into());
        let output = Some(folder.path("model"));
        let run = training(&folder.read_text("text"), &flags("frbm", ""));
        let result = finish(Training { valid, output, existing: Existing::Resume, ..run });
        result.inspect_err(|error| assert_mentions(error, &["model.checkpoint:"])).is_ok()
    });
    assert_eq!(accepted, 0);
}
