#![no_main]

use cargo_faultloc::internals::{Mapping, read_regions, split_file};

libfuzzer_sys::fuzz_target!(|object: &[u8]| {
    let Ok(mapping) = Mapping::read(object) else {
        return;
    };
    for record in &mapping.records {
        let _ = split_file(record.encoded).and_then(|(_, regions)| read_regions(regions));
    }
    for list in &mapping.name_lists {
        let _ = list.for_each(|_, _| {});
    }
});
