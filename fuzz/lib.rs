//! What the fuzz targets share with each other and with the property tests.

#[path = "../tests/frbm/invariants.rs"]
pub mod invariants;
#[path = "../tests/frbm/samples.rs"]
pub mod samples;
#[path = "../tests/frbm/weights.rs"]
pub mod weights;

use std::{fs, path::Path};

/// Seeds the target's corpus, and keeps the work on the fuzzer's thread so that coverage repeats.
pub fn prepare(target: &str) {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (index, sample) in samples::of(target).iter().enumerate() {
        fs::write(corpus.join(format!("sample-{index}")), sample).unwrap();
    }
}
