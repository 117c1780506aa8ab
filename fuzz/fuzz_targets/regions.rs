#![no_main]

use cargo_faultloc::internals::read_regions;

libfuzzer_sys::fuzz_target!(|record: &[u8]| {
    for region in read_regions(record).unwrap_or_default() {
        assert!(region.span.start <= region.span.end);
        region.count.evaluate(&[u64::MAX, 1]);
    }
});
