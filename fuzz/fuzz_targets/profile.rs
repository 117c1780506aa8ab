#![no_main]

use cargo_faultloc::internals::read_profile;

libfuzzer_sys::fuzz_target!(|profile: &[u8]| {
    let _ = read_profile(profile, |_, counters| {
        assert!(size_of_val(counters) <= profile.len());
    });
});
