//! Input that fails on the way, or is too long to hold.

use std::io::{self, Cursor, ErrorKind, Read};

use frbm::{Boundaries, Error, Scored, Text};

use crate::{
    assert_close, assert_mentions,
    runs::{chain, flags, train},
    samples::gzip,
    weights::Weights,
};

/// A source that answers each read with what `F` returns.
struct Answers<F>(F);

impl<F: FnMut() -> io::Result<usize>> Read for Answers<F> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0()
    }
}

#[test]
fn a_source_that_panics_is_not_the_end_of_the_text() {
    let source = Cursor::new("u a b\n").chain(Answers(|| panic!("the source broke")));
    let mut out = Vec::new();
    let result = Weights::tiny("frbm").scorer().rescore(Text::from_reader("feed", source), None, &mut out);
    assert_mentions(result.unwrap_err(), &["feed:", "panicked"]);
    assert!(out.starts_with(b"u "));
}

#[test]
fn a_source_keeps_its_own_error_under_gzip_too() {
    let scorer = Weights::tiny("frbm").scorer();
    for start in [Vec::new(), b"a b\n".to_vec(), gzip(b"a b\n")[..14].to_vec()] {
        for kind in [ErrorKind::TimedOut, ErrorKind::UnexpectedEof, ErrorKind::InvalidData] {
            let source = Cursor::new(start.clone()).chain(Answers(move || Err(kind.into())));
            let error = scorer.evaluate(Text::from_reader("feed", source)).unwrap_err();
            assert!(matches!(&error, Error::Io { source, .. } if source.kind() == kind), "{error}");
        }
    }
}

#[test]
fn an_interrupted_read_is_tried_again() {
    let mut answers = [Err(ErrorKind::Interrupted.into()), Ok(0)].into_iter();
    let source = Cursor::new("a b\n").chain(Answers(move || answers.next().unwrap())).chain(Cursor::new("c"));
    let evaluation = Weights::tiny("frbm").scorer().evaluate(Text::from_reader("feed", source));
    assert_eq!(evaluation.unwrap().tokens, 5);
}

#[test]
fn lines_longer_than_a_batch_come_alone_and_in_order() {
    let lines = ["a".repeat(1_500_000), "b".repeat(1_500_000), "c".into()];
    let mut batches = Vec::new();
    let keep = |first, batch: &[String]| {
        batches.push((first, batch.to_vec()));
        Ok(())
    };
    Text::from(lines.join("\n")).for_batches(keep).unwrap();
    assert!(batches.into_iter().eq((1..).zip(lines.map(|line| vec![line]))));
}

#[test]
fn a_huge_line_is_passed_on_before_it_has_all_been_read() {
    let mut scorer = Weights::tiny("frbm").scorer();
    let line = "z ".repeat(300_000);
    let expected = scorer.evaluate(line.as_str().into()).unwrap().log10;
    scorer.count_unknown_words();
    // At the first token and at the line's end: whether every word had been counted, and so read, by then.
    let mut was_all_read = Vec::new();
    let mut stream = scorer.stream(Boundaries::SENTENCE);
    let visit = |scored: Scored<'_>| {
        match scored {
            Scored::Token { .. } if !was_all_read.is_empty() => return Ok(()),
            Scored::Token { .. } => {}
            Scored::Line(line) => assert_close(line.log10, expected, 1e-3),
        }
        was_all_read.push(scorer.unknown_words_note(300_000).is_some());
        Ok(())
    };
    stream.score_each(&[line], visit).unwrap();
    assert_eq!(was_all_read, [false, true]);
}

#[test]
fn threads_that_start_together_get_the_same_scores() {
    use rayon::prelude::*;
    let model = train(&chain(600, 300, 1), &flags("temporal", "--continuous"));
    let expected = frbm::Scorer::new(model.clone()).score("w1 zebra w2").unwrap();
    for _ in 0..20 {
        let scorer = frbm::Scorer::new(model.clone());
        let agrees = |_| scorer.score("w1 zebra w2").unwrap() == expected;
        assert!(crate::runs::on_threads(4, || (0..16).into_par_iter().all(agrees)));
    }
}

#[cfg(unix)]
#[test]
fn a_model_may_come_through_a_pipe() {
    let folder = crate::program::Folder::with_model(&Weights::tiny("frbm"));
    let output = folder.shell("cat model | \"$0\" predict /dev/stdin a");
    assert_eq!(String::from_utf8(output.stdout).unwrap(), folder.ok("predict model a"));
}
