#![no_main]

libfuzzer_sys::fuzz_target!(init: frbm_fuzz::prepare("text"), |bytes: &[u8]| {
    frbm_fuzz::invariants::text(bytes);
    frbm_fuzz::invariants::vocabulary(bytes);
});
