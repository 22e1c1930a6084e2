//! Hidden probabilities and free energies.

use crate::{
    assert_close,
    oracle::{Oracle, add, sigmoid, softplus, words_of},
    program::Folder,
    runs::{chain, chain_words},
    weights::Weights,
};

/// The description and the data of a `.npy` file.
fn npy(file: &[u8]) -> (&str, &[u8]) {
    let rest = file.strip_prefix(b"\x93NUMPY\x01\x00").unwrap();
    let (length, rest) = rest.split_first_chunk().unwrap();
    let (description, data) = rest.split_at(u16::from_le_bytes(*length).into());
    assert_eq!((file.len() - data.len()) % 64, 0, "the data must be aligned");
    let description = str::from_utf8(description).unwrap().strip_suffix('\n').unwrap();
    (description.trim_end(), data)
}

#[test]
fn features_and_free_energies_are_the_equations_own() {
    const HIDDEN: usize = 37;
    // It is longer than one block.
    let text = chain(9, 1300, 1);
    let tokens: Vec<&str> = words_of(&text).collect();
    for (kind, continuous) in [("frbm", false), ("temporal", true)] {
        let weights = Weights::random(kind, &chain_words(9), [2, 5, HIDDEN])
            .scaled("recurrent", 0.3)
            .with("continuous", continuous);
        let folder = Folder::with_model(&weights).with("text", &text);
        folder.ok("features model text -o hidden.npy --free-energies energies.npy");
        let hidden = folder.read("hidden.npy");
        let energies = folder.read("energies.npy");
        let (description, hidden) = npy(&hidden);
        assert_eq!(
            description,
            format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {HIDDEN})}}", tokens.len())
        );
        let (description, energies) = npy(&energies);
        assert!(description.ends_with(&format!("({},)}}", tokens.len())));
        assert_eq!((hidden.len(), energies.len()), (4 * HIDDEN * tokens.len(), 8 * tokens.len()));

        let mut oracle = Oracle::new(&weights);
        for ((token, row), energy) in tokens.iter().zip(hidden.chunks(4 * HIDDEN)).zip(energies.as_chunks().0)
        {
            let target = &oracle.targets[oracle.id(token)];
            let fields = add(&oracle.drive(), &target.input);
            for (&found, &field) in row.as_chunks().0.iter().zip(&fields) {
                assert_close(f32::from_le_bytes(found).into(), sigmoid(field), 1e-5);
            }
            let expected = -target.term - fields.into_iter().map(softplus).sum::<f64>();
            assert_close(f64::from_le_bytes(*energy), expected, 1e-5);
            oracle.step(token);
        }
    }
}

#[test]
fn features_refuse_what_they_cannot_do_and_lose_no_file() {
    let folder = Folder::with_model(&Weights::tiny("lbl")).with("text", "a b\n").with("kept", "old");
    folder.fails("features model text -o out.npy", &["no hidden units"]);
    folder.fails("features model text -o kept", &["already exists"]);
    folder.fails("features model text -o out.npy --free-energies ./out.npy", &["the same file"]);
    assert!(!folder.has("out.npy") && folder.read_text("kept") == "old");
}
