//! Raw prose, as `frbm tokenize` shows it.

use frbm::{Rules, Scorer, TextSettings};
use serde_json::json;

use crate::{
    program::Folder,
    runs::{flags, train},
    weights::Weights,
};

fn prose_settings() -> TextSettings {
    TextSettings { tokenize: true, rules: Rules::Second, ..TextSettings::default() }
}

/// With a bar after each sentence.
fn tokens(settings: TextSettings, text: &str) -> String {
    let mut out = Vec::new();
    settings.write_tokens(text.into(), &mut out).unwrap();
    String::from_utf8(out).unwrap().replace('\n', "|")
}

#[test]
fn abbreviations_and_initials_end_no_sentence_unless_one_plainly_starts() {
    for (text, expected) in [
        ("Mr. Fox met\nMRS. He and Dr.\nNo. They left.", "Mr. Fox met MRS. He and Dr. No .|They left .|"),
        (
            "By J. A. Smith, e.g. The Fox. So did I. Tom ran.",
            "By J . A . Smith , e.g. The Fox .|So did I .|Tom ran .|",
        ),
        ("The U.S. Army left the U.S. It was late.", "The U.S. Army left the U.S.|It was late .|"),
        (
            "St. Paul saw No. 5 Baker St. He said no. Tom left.",
            "St. Paul saw No . 5 Baker St.|He said no .|Tom left .|",
        ),
        ("“Why?” she asked. Oh! dear. Go! Now.", "\" Why ? \" she asked .|Oh ! dear .|Go !|Now .|"),
        ("It is TOM'S. Ann came 1st. Bob won.", "It is TOM'S .|Ann came 1st .|Bob won .|"),
        ("Rep. Smith won Roe v. Wade in 5 ms. The end.", "Rep. Smith won Roe v . Wade in 5 ms.|The end .|"),
        ("Wm. Fox, z. B. Am 3. Oktober. Проф. Ли", "Wm. Fox , z . B . Am 3 . Oktober .|Проф. Ли|"),
        ("He said:I didn`t, didn′t, didn＇t.", "He said : I didn't , didn't , didn't .|"),
        ("猫が来た。犬も。", "猫 が 来 た 。|犬 も 。|"),
    ] {
        assert_eq!(tokens(prose_settings(), text), expected);
    }
}

#[test]
fn a_title_is_followed_by_a_name() {
    let text = "It rained, said Mr. Fox. Then he left.\n".repeat(30);
    let scorer = Scorer::new(train(&text, &flags("frbm", "--tokenize --lowercase --epochs 20")));
    assert_eq!(scorer.predict("said mr.", 1).unwrap()[0].word, "fox");
}

#[test]
fn typography_makes_no_new_words() {
    let plain = tokens(prose_settings(), "\"I'll see,\" he said. It wasn't my fault. Very well, Mr. Fox.");
    assert_eq!(
        tokens(
            prose_settings(),
            "“_I_’ll see,” he said. It wasn’t my _fault._ __Very we\u{ad}ll__, _Mr._ Fox."
        ),
        plain
    );
    assert_eq!(tokens(prose_settings(), "a snake_case ___"), "a snake_case ___|");
    // Text that is split already is taken as it is.
    assert_eq!(tokens(TextSettings::default(), "_a_ b’s"), "_a_ b’s|");
}

#[test]
fn a_dotted_capital_i_is_lower_cased_to_a_plain_one() {
    let settings = TextSettings { lowercase: true, ..TextSettings::default() };
    assert_eq!(tokens(settings, "İstanbul I\u{307}ZMİR i\u{307}z"), "istanbul izmir iz|");
}

#[test]
fn lines_that_were_not_wrapped_are_not_joined() {
    assert_eq!(
        tokens(prose_settings(), "THE CAT SAT\nmr. fox, i think\nit's so\n"),
        "THE CAT SAT|mr. fox , i think|it's so|"
    );
    assert_eq!(tokens(prose_settings(), "the cat sat.\nsaid mr.\nfox.\n"), "the cat sat .|said mr. fox .|");
    assert_eq!(tokens(prose_settings(), &("a b\n".repeat(40_000) + "c.")), "a b|".repeat(40_000) + "c .|");
    assert_eq!(
        tokens(prose_settings(), "He said\nat dinner,\n\nIt is. And\nso on"),
        "He said at dinner ,|It is .|And so on|"
    );
}

#[test]
fn the_shape_of_lines_tells_whether_they_were_wrapped() {
    let sentences = |text: &str| tokens(prose_settings(), text).matches('|').count();
    let transcript: String = (0..29).map(|line| format!("{}END\n", "SOME WORDS ".repeat(line % 9))).collect();
    for last in ["SO.", "SO--", "5%", "😀"] {
        assert_eq!(sentences(&format!("{transcript}{last}\n")), 30);
        assert_eq!(sentences(&format!("the cat sat\nthe dog ran\n{}\n", last.to_lowercase())), 3);
    }
    let line = "and the rain went on falling over the hills and the town\n";
    assert_eq!(sentences(&format!("It was late {line}{line}all night\n")), 1);
    assert_eq!(sentences(&line.repeat(3)), 3);
}

#[test]
fn on_request_each_line_is_one_sentence() {
    let weights = Weights::tiny("frbm").with("text", json!({ "tokenize": true }));
    let folder = Folder::with_model(&weights).with("text", "a b\nc. B\na\n");
    assert_eq!(folder.ok("tokenize text --model model"), "a b c .\nB a\n");
    assert_eq!(folder.ok("tokenize text --model model --sentence-per-line"), "a b\nc . B\na\n");
    assert_eq!(folder.json("eval model text --sentence-per-line")["tokens"], 9);
    folder.ok(&format!("train text -o lines --tokenize --sentence-per-line {}", flags("frbm", "")));
    assert_eq!(folder.json("eval lines text")["tokens"], 9);
}

#[test]
fn a_long_run_of_symbols_keeps_the_boundary_after_it() {
    // In quadratic time these would take hours.
    for rules in [Rules::First, Rules::Second] {
        for symbols in [")", "»\u{93e}", " \u{301}"] {
            let found = tokens(
                TextSettings { rules, ..prose_settings() },
                &format!("A b.{} C d. E", symbols.repeat(300_000)),
            );
            assert!(found.ends_with("|C d .|E|") && found.matches('|').count() == 3, "{symbols:?}");
        }
    }
}

#[test]
fn punctuation_is_dropped_as_the_model_records() {
    let prose = "“Well--Mr. Fox isn’t\nwell-known,” she said. It cost $3.50 <unk>!\n\n* * *\n";
    let speech = "well mr fox isn't well known she said\nit cost 3.50 <unk>\n";
    let folder = Folder::new().with("prose", prose).with("speech", speech);
    let options = "--tokenize --lowercase --drop-punctuation";
    folder.ok(&format!("train prose -o model {options} {}", flags("frbm", "")));
    folder.ok(&format!("train speech -o plain {}", flags("frbm", "")));
    assert_eq!(folder.ok(&format!("tokenize prose {options}")), speech);
    assert_eq!(folder.feed("tokenize --model model", prose), speech);
    assert_eq!(folder.ok("eval model prose"), folder.ok("eval plain speech"));
    assert_eq!(folder.ok("eval model speech"), folder.ok("eval plain speech"));
    assert_eq!(folder.feed("score model", "Well, Fox!"), folder.feed("score plain", "well fox"));
    assert_eq!(folder.feed("tokenize --drop-punctuation", "A, b. C\nd"), "A b C\nd\n");
    folder.fails("train prose -o other --init plain --drop-punctuation", &["--init"]);
}

#[test]
fn a_character_model_shows_its_characters() {
    let weights = Weights::tiny("char-rbm").with("text", json!({ "lowercase": true }));
    assert_eq!(Folder::with_model(&weights).feed("tokenize --model model", "A  b\r\n\r\nc"), "a  b\n\nc\n");
}

#[test]
fn a_language_without_spaces_is_told_what_to_use() {
    let folder = Folder::new()
        .with("chinese", "我今天去学校。\n他在家里看书。\n")
        .with("split", "我 今天 去 学校 。\n中华人民共和国 在 家里 看书 。\n");
    folder.fails("train chinese -o model", &["chinese:", "no spaces", "--tokenize", "--model char-rbm"]);
    folder.ok(&format!("train chinese -o words --tokenize {}", flags("frbm", "")));
    folder.ok(&format!("train chinese -o characters {}", flags("char-rbm", "")));
    folder.ok(&format!("train split -o model {}", flags("frbm", "")));
}

#[test]
fn rules_from_a_later_release_are_refused() {
    let weights = Weights::tiny("frbm").with("text", json!({ "rules": 3 }));
    Folder::with_model(&weights).fails("info model", &["model:", "upgrade"]);
}

#[test]
fn runs_and_models_of_the_first_rules_keep_their_words() {
    let fixture = |name: &str| {
        std::fs::read(format!("{}/tests/fixtures/first-rules/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    for checkpoint in ["format-1.checkpoint", "format-2.checkpoint"] {
        // The text has stray CRs, and is not JSON lines.
        let folder = Folder::new().with("prose.jsonl", fixture("prose.jsonl"));
        folder.write("old.checkpoint", fixture(checkpoint));
        folder.ok("train prose.jsonl -o old --resume");
        folder.write("words", "Mr. Fox didn’t _fault_ İstanbul\n");
        assert_eq!(folder.ok("tokenize words --model old"), "mr .\nfox didn’t _fault_ i\u{307}stanbul\n");
        assert_eq!(folder.json("eval old words")["oovs"], 0);

        // A run that starts from it reads its words so too, but its files as any new run does.
        folder.write("new.jsonl", r#"{"text": "we didn’t"}"#);
        let command = "train new.jsonl -o tuned --init old --no-valid --epochs 1";
        assert_eq!(folder.json(command)["tokens"], 3);
        folder.ok(&format!("{command} --resume"));
        assert_eq!(folder.json("eval tuned words")["oovs"], 0);
    }
}
