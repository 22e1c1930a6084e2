#![no_main]

libfuzzer_sys::fuzz_target!(init: frbm_fuzz::prepare("model"), |bytes: &[u8]| {
    frbm_fuzz::invariants::model(bytes);
});
