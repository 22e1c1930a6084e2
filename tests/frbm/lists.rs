//! Vocabularies and n-best lists as other tools write them.

use frbm::{NbestFormat, TextSettings, Vocabulary};

use crate::{assert_mentions, weights::Weights};

fn words(file: &str) -> frbm::Result<String> {
    Ok(Vocabulary::read(file.into(), TextSettings::default())?.words().join(" "))
}

#[test]
fn every_form_of_a_vocabulary_gives_its_words() {
    for file in [
        "cat\n,\n\"\n7\n",
        "<eps> 0\ncat 1\n, 2\n\" 3\n7 4\n#0 5\n#1 6\n<s> 7\n",
        "cat 90\n, 8 #fairseq:overwrite\n\" 7\n7 7\nmadeupword0000 0\n",
        "<s>\t0\ncat\t-3.25\n,\t-4\n\u{a0}\t-5\n\"\t-5e-1\n7\t-6\n",
        "     90 cat\n      8 ,\n      7 \"\n      7 7\n",
        "cat: 0\n\",\": 1\n'\"': 2\n7: 3\n",
        "word,count\ncat,9\n\",\",8\n\"\"\"\",7\n7,7\n",
        "cat;9,5\n,;8\n\"\"\"\";7\n7;7\n",
        "word\tcount\ncat\t9\n\",\"\t8\n\"\"\"\"\t7\n7\t7\n",
        "sep=,\n,word,count\n0,cat,9\n1,\",\",8\n,,\n2,\"\"\"\",7\n3,7,7\n",
        "cat, 9, noun\n\",\", 8,\n\"\"\"\", 7,\n7, \"1,200\",\n",
        "\"cat\"\t\"9\"\n\",\"\t\"8\"\n\"\"\"\"\t\"7\"\n\"7\"\t\"7\"\n",
        "cat\n\",\"\n\"\"\"\"\n7\n",
        "cat 9\n\", 8\"\n\"\"\" 7\"\n7 7\n",
        "---\n# words\ncat: 0\n\"\\x2c\": 1\n'\"': 2\n7: 3\n",
        "cat;;\n,;;\n\"\"\"\";;\n7;;\n",
        "Wort;Art;Anzahl\ncat;n;9\n,;p;8\n\"\"\"\";p;7\n7;z;7\n",
        "0\t10\tcat\n1\t9\t,\n2\t8\t\"\n3\t7\t7\n",
        "cat 10 0.5\n, 9 0.2\n\" 8 0.2\n7 7 0.1\n",
        "0 cat 10\n1 , 9\n2 \" 8\n3 7 7\n",
        r#"{"10": "7", "0": "cat", "1": ",", "2": "\""}"#,
        r#"{"vocab": ["cat", ",", "\"", "7"]}"#,
        r#"{"7": 3, "cat": 0, "\"": 2, ",": 1, " ": 4}"#,
        "[\n  \"cat\",\n  \",\",\n  \"\\\"\",\n  \"7\"\n]\n",
        r#"{"version": "1.0", "model": {"vocab": [["cat", -1.0], [",", -2], ["\"", -3], ["7", -4]]}}"#,
    ] {
        assert_eq!(words(file).unwrap(), "cat , \" 7 </s> <unk>", "{file}");
        let from_windows = format!("\u{feff}{}\r\n", file.replace('\n', "\r\n"));
        assert_eq!(words(&from_windows).unwrap(), "cat , \" 7 </s> <unk>", "{file}");
    }
}

#[test]
fn words_that_look_like_a_layout_stay_words() {
    for list in ["[PAD] a", "{ \" }", "1,000 a , #1", "word count", "\"a\" \"b, c"] {
        assert_eq!(words(&list.replace(' ', "\n")).unwrap(), format!("{list} </s> <unk>"));
    }
}

#[test]
fn a_vocabulary_in_no_known_form_is_refused_at_its_line() {
    assert_mentions(words("a 1\nb 2\n\nc\n").unwrap_err(), &[":4:", "a word and a number"]);
    assert_mentions(words("a,1\nb,n/a\nc,2\n").unwrap_err(), &[":2:", "n/a"]);
    assert_mentions(words("a\nnew york\n").unwrap_err(), &[":2:", "new york"]);
    assert_mentions(words(r#"{"a": 0, "b""#).unwrap_err(), &["not valid JSON"]);
    assert_mentions(words(r#"{"a": "b"}"#).unwrap_err(), &["JSON", "list of words"]);
}

fn rescored(list: &str, format: Option<NbestFormat>) -> frbm::Result<String> {
    let mut out = Vec::new();
    Weights::tiny("frbm").scorer().rescore(list.into(), format, &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

/// The value that a Moses list gains for `hypothesis`.
fn feature(hypothesis: &str) -> String {
    format!(
        "{:.6}",
        Weights::tiny("frbm").scorer().score(hypothesis).unwrap().log10 * std::f64::consts::LN_10
    )
}

#[test]
fn markers_factors_and_further_fields_are_kept_but_not_scored() {
    for (fields, hypothesis) in [
        ("a |0-0| b |1-12|", "a b"),
        ("a|DT|x b|NN|y", "a b"),
        ("a|DT |0-0| b|NN |1-1|", "a b"),
        ("a |0-0,wa=0-0 ,total=-1.5, LM0= -2| b |1-1,wa=0-0 ,total=-1|", "a b"),
        ("a |1-2, b c", "a |1-2, b c"),
        ("a | b|c", "a | b|c"),
        ("a b ||| 0-0 1-1", "a b"),
        ("a ||| 1 ||| WordScores= -0.5 -1", "a"),
    ] {
        let found = rescored(&format!("0 ||| {fields} ||| F0= -1.5 ||| -0.3\n"), None).unwrap();
        assert_eq!(found, format!("0 ||| {fields} ||| F0= -1.5 FRBM0= {} ||| -0.3\n", feature(hypothesis)));
    }
}

#[test]
fn each_rescoring_adds_a_feature_of_its_own() {
    let once = rescored("0 ||| FRBM7= ||| F0= -1 ||| -2\n", None).unwrap();
    let score = feature("FRBM7=");
    let expected = format!("0 ||| FRBM7= ||| F0= -1 FRBM0= {score} FRBM1= {score} ||| -2\n");
    assert_eq!(rescored(&once, None).unwrap(), expected);
}

#[test]
fn a_list_in_no_known_format_is_taken_for_kaldis_only_on_request() {
    for (list, kind) in [
        ("H-0\t-0.31\ta b", "fairseq"),
        ("a log\nof some\nlines that\ngoes on\nS-0\ta b", "fairseq"),
        ("u-1 -0.31 a b", "scores"),
        ("a b\t0.5", "scores"),
        ("id\trank\ttext\nu\t1\ta b", "ranks"),
        ("u-1,a b", "separator"),
        ("u-1 1 0.25 0.10 a", "CTM"),
        ("a b (u-1)", "trn"),
        (r#"{"text": "a b"}"#, "without an id"),
        ("a b c\na b a", "without an id"),
        ("u1 12.5 a b", "scores"),
        ("NBestList1.0\n(-1234) a b", "SRILM"),
        ("u1|a b|-3", "separator"),
    ] {
        assert_mentions(rescored(list, None).unwrap_err(), &["<text>:", kind, "NbestFormat::Kaldi"]);
        assert_eq!(rescored(list, Some(NbestFormat::Kaldi)).unwrap().lines().count(), list.lines().count());
    }
    for list in [
        "H-1 a b\nH-1 a",
        "u-1\t1999",
        "u-1 3.50 a, b\nu-2 a",
        "u-1\ta\tb",
        "1272.128104\ta b",
        "one a\ntwo b",
        r#"{"text": "u-1 a b"}"#,
    ] {
        assert_eq!(rescored(list, None).unwrap().lines().count(), list.lines().count());
    }
}

#[test]
fn a_record_keeps_its_id_and_its_line_number() {
    let record = r#"{"id": "u", "text": "MP3 a"}"#;
    assert_eq!(rescored(record, None).unwrap(), rescored("u MP3 a", None).unwrap());
    let list = format!("{record}\n\n\n{}", r#"{"text": "a b"}"#);
    assert_mentions(rescored(&list, None).unwrap_err(), &[":4:"]);
}
