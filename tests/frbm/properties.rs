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

const PIECES: &str =
    "\n,\r, ,\t,\0,-,9,1e39,nan,-inf,|||,\\,<s>,</s>,<unk>,\u{feff},\u{a0},\u{301},.,99999999999999999999";

fn mutate(bytes: &mut Vec<u8>, rng: &mut Xoshiro256PlusPlus) {
    let (start, pieces) = (rng.random_range(0..=bytes.len()), PIECES.split(',').collect::<Vec<_>>());
    let end = bytes.len().min(start + rng.random_range(0..12));
    match rng.random_range(0..5) {
        0 => drop(bytes.drain(start..end)),
        1 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
        2 => drop(bytes.splice(start..start, pieces[rng.random_range(0..pieces.len())].bytes())),
        3 => bytes[start..end].iter_mut().take(1).for_each(|byte| *byte = rng.random_range(b'0'..=b'9')),
        _ => bytes[start..end].iter_mut().take(1).for_each(|byte| *byte = rng.random()),
    }
}

/// How many of `rounds` mutants `accepts` takes.
fn count_accepted(samples: &[Vec<u8>], rounds: usize, accepts: impl Fn(&[u8]) -> bool + Sync) -> usize {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mutant = |sample: &Vec<u8>| {
        let mut bytes = sample.clone();
        (0..rng.random_range(1..4)).for_each(|_| mutate(&mut bytes, &mut rng));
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
        let (valid, output) = (Some(folder.read_text("valid").into()), Some(folder.path("model")));
        let run = training(&folder.read_text("text"), &flags("frbm", ""));
        let result = finish(Training { valid, output, existing: Existing::Resume, ..run });
        result.inspect_err(|error| assert_mentions(error, &["model.checkpoint:"])).is_ok()
    });
    assert_eq!(accepted, 0);
}
