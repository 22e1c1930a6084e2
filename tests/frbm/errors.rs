//! An error has a type to match on, and each interface's own words.

use frbm::{Error, Interface, Kind, Normalizer, OptionFault, Options, Text, Training};

use crate::{
    program::Folder,
    runs::{chain, finish, training},
    weights::Weights,
};

fn wordings(error: &Error) -> [String; 3] {
    [Interface::Rust, Interface::CommandLine, Interface::Python].map(|interface| error.worded(interface))
}

#[test]
fn an_option_is_named_as_each_interface_spells_it() {
    let options = Options { model: Some(Kind::CharRbm), drop_punctuation: true, ..Options::default() };
    let error = frbm::train([Text::from("a b c")], options).unwrap_err();
    assert!(matches!(
        error,
        Error::BadOption { name: "drop_punctuation", fault: OptionFault::DoesNotApply, .. }
    ));
    let expected = [
        "`drop_punctuation` does not apply to `model: CharRbm`",
        "--drop-punctuation does not apply to --model char-rbm",
        "`drop_punctuation` does not apply to `model=\"char-rbm\"`",
    ];
    assert_eq!(wordings(&error), expected);
    assert_eq!(error.to_string(), expected[0]);
}

#[test]
fn a_users_own_words_are_never_respelt() {
    let name = "my --max-vocab {} notes";
    let folder = Folder::new().with(name, "precious");
    let output = Some(folder.path(name));
    let error = finish(Training { output, ..training(&chain(12, 40, 1), "") }).unwrap_err();
    assert!(matches!(&error, Error::Exists(path) if *path == folder.path(name)));
    let remedies = ["`Existing::Overwrite`", "--overwrite", "`overwrite=True`"];
    for (wording, remedy) in wordings(&error).iter().zip(remedies) {
        assert!(
            wording.ends_with(&format!("{name}: already exists; pass {remedy} to replace it")),
            "{wording}"
        );
    }
}

#[test]
fn a_caller_can_tell_what_a_model_lacks() {
    let mut scorer = Weights::tiny("frbm").scorer();
    assert!(matches!(scorer.set_normalizer(Normalizer::Fitted), Err(Error::NotFitted(_))));
    assert!(
        matches!(scorer.model().neighbors("zebra", 1), Err(Error::NotInVocabulary(word)) if word == "zebra")
    );
    let log_bilinear = Weights::tiny("lbl").scorer();
    assert!(matches!(log_bilinear.features(Text::from("a")), Err(Error::Unsupported(_))));
}
