#![no_main]

libfuzzer_sys::fuzz_target!(init: frbm_fuzz::prepare("arpa"), |bytes: &[u8]| {
    frbm_fuzz::invariants::arpa(bytes);
});
