#![no_main]

libfuzzer_sys::fuzz_target!(init: frbm_fuzz::prepare("nbest"), |bytes: &[u8]| {
    frbm_fuzz::invariants::nbest(bytes);
});
