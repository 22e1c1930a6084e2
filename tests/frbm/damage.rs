//! A damaged model is refused, with the reason.

use frbm::Model;

use crate::{
    assert_mentions,
    program::Folder,
    runs::{bytes, flags, train},
    weights::{KINDS, Tensor, Weights},
};

/// The file of a trained model that is so small that every byte of it can be tried.
fn tiny(kind: &str) -> Vec<u8> {
    bytes(&train("a b", &flags(kind, if kind == "lbl" { "--features 2" } else { "--hidden 2" })))
}

#[test]
fn a_flip_of_any_byte_and_a_cut_at_any_length_are_refused() {
    for kind in KINDS {
        let mut file = tiny(kind);
        Model::from_bytes("model", &file).unwrap();
        for at in 0..file.len() {
            assert!(Model::from_bytes("model", &file[..at]).is_err(), "{kind}: cut at {at}");
            for mask in [0x01, 0x10, 0xff] {
                file[at] ^= mask;
                assert!(Model::from_bytes("model", &file).is_err(), "{kind}: byte {at} ^ {mask}");
                file[at] ^= mask;
            }
        }
    }
}

#[test]
fn every_command_names_a_truncated_model() {
    let file = tiny("frbm");
    let folder = Folder::new().with("cut", &file[..file.len() - 9]).with("text", "a b\n");
    for command in
        ["eval cut text", "score cut", "rescore cut", "predict cut a", "generate cut", "neighbors cut a"]
    {
        folder.fails(command, &["cut:", "truncated"]);
    }
    folder.fails("train text -o new --init cut", &["cut:", "truncated"]);
    folder.fails("info text", &["text:", "not a model"]);
    folder.fails("export missing", &["missing:"]);
}

#[test]
fn a_value_that_is_not_finite_is_refused_in_any_tensor() {
    for weights in KINDS.map(Weights::tiny) {
        for (name, bad) in weights.tensors.keys().flat_map(|name| [(name, f32::NAN), (name, f32::INFINITY)]) {
            let mut edited = weights.clone();
            *edited.tensor_mut(name).values.last_mut().unwrap() = bad;
            assert_mentions(edited.load().unwrap_err(), &[name, "NaN"]);
        }
    }
}

#[test]
fn a_file_that_breaks_the_layout_is_refused() {
    let refused = |edit: fn(&mut Weights), parts: &[&str]| {
        let mut weights = Weights::tiny("temporal");
        edit(&mut weights);
        assert_mentions(weights.load().unwrap_err(), parts);
    };
    refused(|file| file.header["format"] = 2.into(), &["format 2", "newer"]);
    refused(|file| file.header["kind"] = "lstm".into(), &["lstm"]);
    refused(|file| file.header["checksum"] = "crc32:00000000".into(), &["checksum"]);
    refused(|file| drop(file.tensors.remove("recurrent_weights")), &["recurrent_weights"]);
    refused(|file| file.tensor_mut("target_weights").shape.reverse(), &["target_weights", "[3, 5]"]);
    refused(|file| file.words[0] = "b".into(), &["\"b\" twice"]);
    refused(|file| file.words[5] = "z".into(), &["lacks \"<unk>\""]);
    refused(|file| file.words[0] = "new york".into(), &["\"new york\"", "space"]);
    refused(|file| file.words[0] = "<s>".into(), &["\"<s>\""]);
    refused(
        |file| {
            *file.tensor_mut("context_weights") = Tensor { shape: vec![0, 1 << 30, 1 << 30], values: vec![] }
        },
        &["features"],
    );
    // Within every limit, yet 17 GB of recurrent weights if it were believed.
    refused(
        |file| {
            *file.tensor_mut("context_weights") =
                Tensor { shape: vec![1, 3, 65_536], values: vec![0.0; 3 << 16] }
        },
        &["shape"],
    );
}

#[test]
fn scores_that_overflow_are_an_error() {
    for kind in KINDS {
        let scorer = Weights::tiny(kind).scaled("", 3e38).scaled("", 2.5).scorer();
        assert_mentions(scorer.score("a b c").unwrap_err(), &["overflow"]);
    }
}
