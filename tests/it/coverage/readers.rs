//! The mapping and profile readers, on files from real compilers: see `samples/regenerate`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use cargo_faultloc::internals::{
    FunctionKey, Mapping, Span, UnknownFormat, read_profile, read_regions, split_file,
};
use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// Each object, with a profile of the same source from the same compiler.
const SAMPLES: &[(&str, &str)] = &[
    ("version-9.o", "version-9.profraw"),
    ("version-10.o", "version-10.profraw"),
    ("version-10-32-bit.o", "version-10-32-bit.profraw"),
    ("version-11.o", "version-11.profraw"),
    ("mach-o", "version-10.profraw"),
    ("coff.obj", "version-10.profraw"),
    ("coff.exe", "version-10.profraw"),
];

fn sample(name: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/coverage/samples");
    fs_err::read(folder.join(name)).unwrap()
}

/// One function instance, as the native readers see it.
pub struct Counted {
    pub file: String,
    pub regions: Vec<(Span, i64)>,
}

/// Every function of `object` by its symbol, with the stock counts of `profile`.
pub fn count(object: &[u8], profile: &[u8]) -> Result<BTreeMap<String, Counted>> {
    let mapping = Mapping::read(object)?;
    let counters: BTreeMap<_, _> = counters(profile)?
        .into_iter()
        .map(|(key, values)| (key.name_hash, values))
        .collect();
    let mut symbols = BTreeMap::new();
    for list in &mapping.name_lists {
        list.for_each(|hash, symbol| {
            drop(symbols.insert(hash, String::from_utf8_lossy(symbol).into_owned()))
        })?;
    }
    let mut functions = BTreeMap::new();
    for record in &mapping.records {
        let (file, encoded) = split_file(record.encoded)?;
        let file = mapping
            .file_tables
            .get(&record.file_table)
            .and_then(|table| table.get(file));
        let counters = counters
            .get(&record.key.name_hash)
            .map_or(&[][..], Vec::as_slice);
        let regions = read_regions(encoded)?.into_iter();
        let counted = Counted {
            file: file
                .map(|path| path.display().to_string())
                .unwrap_or_default(),
            regions: regions
                .map(|region| (region.span, region.count.evaluate(counters)))
                .collect(),
        };
        let symbol = symbols
            .get(&record.key.name_hash)
            .cloned()
            .unwrap_or_default();
        // A function that one crate leaves unused has a second record where another uses it.
        if record.key.body_hash != 0 || !functions.contains_key(&symbol) {
            functions.insert(symbol, counted);
        }
    }
    Ok(functions)
}

fn counters(profile: &[u8]) -> Result<Vec<(FunctionKey, Vec<u64>)>> {
    let mut found = Vec::new();
    read_profile(profile, |key, counters| {
        found.push((key, counters.to_vec()))
    })?;
    Ok(found)
}

#[test]
fn every_sample_has_the_counts_that_its_source_states() {
    for (object, profile) in SAMPLES {
        let functions = count(&sample(object), &sample(profile)).unwrap();
        let file = functions["sign"].file.rsplit(['/', '\\']).next().unwrap();
        let source = String::from_utf8(sample(file)).unwrap();
        let mut checked = 0;
        for (line, text) in (1..).zip(source.lines()) {
            let Some(Ok(stated)) = text
                .split_once("// ")
                .map(|(_, count)| count.parse::<i64>())
            else {
                continue;
            };
            let regions = functions.values().flat_map(|function| &function.regions);
            let mut counts: Vec<_> = regions
                .filter(|(span, _)| span.start.line == line)
                .map(|region| region.1)
                .collect();
            counts.dedup();
            // Rust 1.81 joins a statement to the region before it, which starts on an earlier line.
            assert!(
                counts.is_empty() || counts == [stated],
                "{object}:{line}: {counts:?}"
            );
            checked += counts.len();
        }
        assert!(checked >= 3, "{object}: only {checked} lines have regions");
    }
}

/// The profile that compiler-rt writes for `coff.exe` once its five counters hold `counts`.
///
/// The records, the names and every address are the linker's own.
fn windows_profile(counts: [u64; 5]) -> Vec<u8> {
    const RECORD_SIZE: usize = 64;
    const RECORDS: usize = 3;
    let executable = sample("coff.exe");
    let image = object::File::parse(&*executable).unwrap();
    let [data, counters, names] =
        [".data", ".lprfc", ".lprfn"].map(|name| image.section_by_name(name).unwrap());

    // The records are merged into other data, where the hash of a function's name gives them away.
    let mapping = Mapping::read(&executable).unwrap();
    let places = mapping.records.iter().filter_map(|record| {
        memchr::memmem::find(data.data().unwrap(), &record.key.name_hash.to_le_bytes())
    });
    let first_record = places.min().unwrap();
    let records = &data.data().unwrap()[first_record..][..RECORDS * RECORD_SIZE];

    // The other two sections start and end with a marker of one byte.
    let mut memory = counters.data().unwrap().to_vec();
    memory[8..48].copy_from_slice(&counts.map(u64::to_le_bytes).concat());
    let counter_count = (memory.len() - 2).div_ceil(8);
    let names = &names.data().unwrap()[1..names.size() as usize - 1];

    let mut header = [0; 16];
    header[0] = u64::from_be_bytes(*b"\xfflprofr\x81");
    header[1] = 10;
    header[3] = RECORDS as u64;
    header[5] = counter_count as u64;
    header[9] = names.len() as u64;
    header[10] = (counters.address() + 1) - (data.address() + first_record as u64);
    header[15] = 2;
    let header = header.map(u64::to_le_bytes).concat();
    let mut profile = [&header, records, &memory[1..][..8 * counter_count], names].concat();
    profile.resize(profile.len().next_multiple_of(8), 0);
    profile
}

#[test]
fn counters_on_windows_lie_seven_bytes_past_a_multiple_of_eight() {
    let values = |counts| -> Vec<_> {
        let found = counters(&windows_profile(counts)).unwrap();
        found.into_iter().map(|(_, values)| values).collect()
    };
    assert_eq!(values([0, 0, 1, 5, 2]), [vec![1], vec![5, 2]]);
    // A counter's last byte belongs neither to the next function nor to the padding.
    assert_eq!(values([0, u64::MAX, 0, 0, 0]), [[0, u64::MAX]]);
    assert_eq!(values([0, 0, 0, 0, u64::MAX]), [[0, u64::MAX]]);

    let regions = |profile: &[u8]| -> Vec<_> {
        let functions = count(&sample("coff.exe"), profile).unwrap();
        functions.into_values().map(|found| found.regions).collect()
    };
    assert_eq!(
        regions(&windows_profile([0, 0, 1, 5, 2])),
        regions(&sample("version-10.profraw"))
    );
}

#[test]
fn one_file_may_hold_several_profiles_with_padding_between() {
    let profiles = SAMPLES.iter().map(|(_, profile)| sample(profile));
    let one_by_one: Vec<_> = profiles
        .clone()
        .flat_map(|profile| counters(&profile).unwrap())
        .collect();
    assert_eq!(one_by_one.len(), 2 * SAMPLES.len());
    for padding in [0, 4096] {
        let joined = profiles
            .clone()
            .collect::<Vec<_>>()
            .join(&vec![0; padding][..]);
        assert_eq!(counters(&joined).unwrap(), one_by_one);
    }
}

#[test]
fn a_profile_cut_before_the_end_of_its_names_is_an_error() {
    for (_, name) in SAMPLES {
        let profile = sample(name);
        for length in 1..profile.len() - 7 {
            let error = counters(&profile[..length]).unwrap_err();
            assert!(!error.is::<UnknownFormat>(), "{name} cut at {length}");
        }
    }
}

#[test]
fn other_versions_and_variants_are_told_from_damage() {
    for (at, byte, message) in [
        (8, 8, "version 8"),
        (8, 12, "version 12"),
        (15, 0x10, "variant"),
    ] {
        let mut profile = sample("version-10.profraw");
        profile[at] = byte;
        let error = counters(&profile).unwrap_err();
        assert!(
            error.is::<UnknownFormat>() && error.to_string().contains(message),
            "{error}"
        );
    }
}

fn encode(numbers: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut number in numbers {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    bytes
}

/// The count of a region whose counter is expression 0, a sum, when counter 0 is 1.
fn evaluate(operands: &[[u32; 2]]) -> Result<i64> {
    let expressions = operands.iter().flatten().copied();
    let one_region = [1, sum(0), 1, 1, 0, 2];
    let numbers = [operands.len() as u32]
        .into_iter()
        .chain(expressions)
        .chain(one_region);
    Ok(read_regions(&encode(numbers))?[0].count.evaluate(&[1]))
}

const COUNTER_0: u32 = 1;

fn sum(expression: u32) -> u32 {
    expression << 2 | 3
}

#[test]
fn deep_shared_and_circular_expressions_end_quickly() {
    let chain = |length, second: fn(u32) -> u32| {
        let links = (1..length).map(|next| [sum(next), second(next)]);
        links.chain([[COUNTER_0; 2]]).collect::<Vec<_>>()
    };
    assert_eq!(evaluate(&chain(100_000, |_| COUNTER_0)).unwrap(), 100_001);
    assert_eq!(evaluate(&chain(30, sum)).unwrap(), 1 << 30);
    assert!(evaluate(&[[sum(1), COUNTER_0], [COUNTER_0, sum(0)]]).is_err());
    assert!(evaluate(&[[sum(1), COUNTER_0]]).is_err());
}

/// Overwrites runs of bytes, so that whole sizes and counts become huge or zero.
fn damage(mut bytes: Vec<u8>, edits: &[(Index, usize, u8)]) -> Vec<u8> {
    for (at, length, byte) in edits {
        let at = at.index(bytes.len());
        bytes[at..]
            .iter_mut()
            .take(*length)
            .for_each(|old| *old = *byte);
    }
    bytes
}

fn edits() -> impl Strategy<Value = Vec<(Index, usize, u8)>> {
    let byte = prop_oneof![Just(0), Just(0xff), any::<u8>()];
    prop::collection::vec((any::<Index>(), 1..9usize, byte), 1..8)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_profile_is_refused_or_gives_counters_that_it_holds((_, name) in select(SAMPLES), edits in edits()) {
        let profile = damage(sample(name), &edits);
        for (_, counters) in counters(&profile).unwrap_or_default() {
            let bytes: Vec<_> = counters.iter().flat_map(|counter| counter.to_le_bytes()).collect();
            prop_assert!(memchr::memmem::find(&profile, &bytes).is_some());
        }
    }

    #[test]
    fn a_damaged_object_is_refused_or_gives_ordered_spans((name, profile) in select(SAMPLES), edits in edits(), end in any::<Option<Index>>()) {
        let mut object = damage(sample(name), &edits);
        object.truncate(end.map_or(usize::MAX, |end| end.index(object.len())));
        for function in count(&object, &sample(profile)).unwrap_or_default().values() {
            prop_assert!(function.regions.iter().all(|(span, _)| span.start <= span.end));
        }
    }

    #[test]
    fn any_record_is_refused_or_gives_spans_that_count_from_one(numbers in prop::collection::vec(prop_oneof![9 => 0..8u32, 1 => any::<u32>()], 0..40)) {
        for region in read_regions(&encode(numbers)).unwrap_or_default() {
            prop_assert!(region.span.start.line > 0 && region.span.start.column > 0);
        }
    }
}
