//! Compares repaired counts with the paths that generated programs record for themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

use cargo_faultloc::internals::{
    Backend, BlockId, Decoder, Execution, Hits, Interruptions, Mapping, Position, Program,
    parse_panics, read_profile, read_regions, split_file,
};

use super::generator::{Generated, generate};
use crate::project::{Output, Project};

const GENERATED: &str = "src/generated.rs";
const FAMILIES: usize = 30;
const RUNS: u64 = 25;
const MODES: [Mode; 5] = [
    Mode::Silent,
    Mode::Reported,
    Mode::Reported,
    Mode::Reported,
    Mode::LinesOnly,
];

/// `REPAIR_SEEDS`, `REPAIR_RUSTC` and `REPAIR_FLAGS` widen the experiment.
#[test]
fn no_block_that_ran_is_lost_and_nearly_all_wrong_ones_come_right() {
    let seeds: Vec<u64> = match env::var("REPAIR_SEEDS") {
        Ok(range) => {
            let (first, end) = range.split_once("..").unwrap();
            (first.parse().unwrap()..end.parse().unwrap()).collect()
        }
        // These have the shapes that are easiest to get wrong: a guard after an undercounted
        // scrutinee, loops whose counter is on their way out, patterns that compare, hidden counters
        // before a loop, arms that can't have run, guards after a `?`, and several arms that end in `await`.
        Err(_) => vec![200, 201, 305, 1100, 315, 400, 1001, 601, 607, 1207],
    };
    let mut scores = BTreeMap::new();
    for seed in seeds {
        check_program(seed, &mut scores);
    }
    println!("{scores:?}");
    assert!(scores.values().all(|score| score.lost == 0));
    let reported = &scores[&Mode::Reported];
    assert!(reported.stock_wrong > 1000 && reported.stock_lost > 10);
    // MSVC's debug information has no columns.
    if !cfg!(target_env = "msvc") {
        assert!(reported.put_right * 100 >= reported.stock_wrong * 95);
        assert!(reported.spoiled * 100 <= reported.stock_wrong * 2);
    }
}

/// Numbers of blocks, summed over runs. A block is right if it counts as run just when it ran.
#[derive(Debug, Default)]
struct Score {
    panics: usize,
    ran: usize,
    stock_wrong: usize,
    stock_lost: usize,
    put_right: usize,
    spoiled: usize,
    lost: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    /// Nothing panics or is cancelled.
    Calm,
    Reported,
    /// The backtraces are stripped of their columns.
    LinesOnly,
    /// The panic hook is silenced, which leaves as little to go on as a kill does.
    Silent,
}

struct Observed {
    mode: Mode,
    panics: usize,
    /// How often each probe was recorded.
    path: BTreeMap<usize, u64>,
    repaired: Hits,
    /// The starts of the generated regions whose stock count is positive.
    stock: Vec<Position>,
}

impl Observed {
    /// How often the block with these probes ran.
    fn count(&self, probes: &[usize]) -> u64 {
        let counts = probes.iter().filter_map(|probe| self.path.get(probe));
        counts.copied().max().unwrap_or(0)
    }
}

fn check_program(seed: u64, scores: &mut BTreeMap<Mode, Score>) {
    let generated = generate(seed, FAMILIES);
    // Blank lines keep the runtime's positions apart from those of the generated code.
    let runtime = include_str!("runtime.rs");
    let runtime = runtime.replacen('\n', &"\n".repeat(generated.text.lines().count() + 2), 1);
    let project = Project::with_files(&[("src/main.rs", &runtime), (GENERATED, &generated.text)]);
    let binary = compile(&project);
    let manifest = project.root.join("Cargo.toml");
    let metadata = cargo_metadata::MetadataCommand::new()
        .manifest_path(manifest)
        .exec();
    let decoder = Decoder::new(
        &metadata.unwrap(),
        Vec::new(),
        "rustc".into(),
        Backend::Native,
    );
    decoder.add_objects(std::slice::from_ref(&binary)).unwrap();

    let observe = |(run, mode)| observe(&project, &binary, &decoder, run, mode);
    let calm = observe((RUNS, Mode::Calm));
    let runs: Vec<_> = (0..RUNS)
        .zip(MODES.into_iter().cycle())
        .map(observe)
        .collect();
    let decoded = decoder.finish(&[]);
    assert_eq!(decoded.new_ids, None);
    let blocks = Blocks::new(&decoded.program);
    let mut probes = blocks.probes(&generated);

    // Older compilers give a scrutinee or a guard the count of other code, panic or no panic.
    let probed = probes.len();
    probes.retain(|&block, numbers| calm.repaired.count(block) == calm.count(numbers));
    println!(
        "program {seed}: {} of {probed} blocks can be judged",
        probes.len()
    );
    let least_percent = if env::var("REPAIR_RUSTC").is_ok() {
        90
    } else {
        100
    };
    assert!(probes.len() * 100 >= probed * least_percent);

    for (run, observed) in runs.iter().enumerate() {
        let score = scores.entry(observed.mode).or_default();
        score.panics += observed.panics;
        let stock: BTreeSet<_> = observed
            .stock
            .iter()
            .filter_map(|&at| blocks.at(at))
            .collect();
        for (&block, numbers) in &probes {
            let ran = observed.count(numbers) > 0;
            let (before, after) = (stock.contains(&block), observed.repaired.count(block) > 0);
            score.ran += usize::from(ran);
            score.stock_wrong += usize::from(before != ran);
            score.stock_lost += usize::from(ran && !before);
            score.put_right += usize::from(before != ran && after == ran);
            score.spoiled += usize::from(before == ran && after != ran);
            score.lost += usize::from(ran && !after);
            if after != ran && (ran || observed.mode == Mode::Reported) {
                let start = decoded.program.block(block).extent().start;
                println!("program {seed}, run {run}, {start:?}: ran {ran}, stock {before}");
            }
        }
    }
}

fn compile(project: &Project) -> PathBuf {
    let binary = project
        .root
        .join("demo")
        .with_extension(env::consts::EXE_EXTENSION);
    let mut rustc = project.command(&env::var("REPAIR_RUSTC").unwrap_or("rustc".into()));
    rustc.args(["src/main.rs", "--edition=2021", "-Cinstrument-coverage"]);
    rustc.args([
        "-Cdebuginfo=line-tables-only",
        "-Ccollapse-macro-debuginfo=yes",
    ]);
    rustc.args(
        env::var("REPAIR_FLAGS")
            .unwrap_or_default()
            .split_whitespace(),
    );
    Output::of(rustc.arg("-o").arg(&binary)).expect_code(0);
    binary
}

fn observe(project: &Project, binary: &Path, decoder: &Decoder, run: u64, mode: Mode) -> Observed {
    let profile = project.root.join(format!("{run}.profraw"));
    let mut command = project.command(binary.to_str().unwrap());
    command
        .env("LLVM_PROFILE_FILE", &profile)
        .env("RUST_BACKTRACE", "full");
    command.args([run.to_string(), format!("{mode:?}")]);
    let output = Output::of(&mut command).expect_code(0);

    let mut panics = parse_panics(&output.stderr);
    for panic in &mut panics {
        let frames = panic
            .frames
            .iter_mut()
            .flat_map(|frame| &mut frame.location);
        for location in frames.chain([&mut panic.site]) {
            if location.file.ends_with("generated.rs") {
                location.file = GENERATED.to_owned();
            }
            if mode == Mode::LinesOnly {
                location.column = 0;
            }
        }
    }
    let interruptions = Interruptions {
        panics,
        recorded: Vec::new(),
        unknown: mode == Mode::Silent,
    };
    let mut path = BTreeMap::new();
    for probe in output.stdout.split_whitespace() {
        *path.entry(probe.parse().unwrap()).or_default() += 1;
    }
    Observed {
        mode,
        path,
        panics: interruptions.panics.len(),
        stock: stock_starts(binary, &profile),
        repaired: decoder
            .decode(
                &[],
                &[Execution {
                    profiles: vec![profile],
                    interruptions,
                }],
            )
            .unwrap()
            .hits,
    }
}

fn stock_starts(binary: &Path, profile: &Path) -> Vec<Position> {
    let binary = fs_err::read(binary).unwrap();
    let mapping = Mapping::read(&binary).unwrap();
    let mut starts = Vec::new();
    read_profile(&fs_err::read(profile).unwrap(), |key, counters| {
        for record in mapping.records.iter().filter(|record| record.key == key) {
            let regions = read_regions(split_file(record.encoded).unwrap().1).unwrap();
            let counted = regions
                .iter()
                .filter(|region| region.count.evaluate(counters) > 0);
            starts.extend(counted.map(|region| region.span.start));
        }
    })
    .unwrap();
    starts
}

/// The generated file's blocks: for the start of each span, its end and its block.
struct Blocks(BTreeMap<Position, (Position, BlockId)>);

impl Blocks {
    fn new(program: &Program) -> Self {
        let blocks = (0..).zip(&program.blocks);
        let generated = blocks.filter(|&(id, _)| program.file_of(id).path == GENERATED);
        let spans = generated.flat_map(|(id, block)| {
            block
                .spans
                .iter()
                .map(move |span| (span.start, (span.end, id)))
        });
        Self(spans.collect())
    }

    fn at(&self, position: Position) -> Option<BlockId> {
        let (_, &(end, block)) = self.0.range(..=position).next_back()?;
        (position < end).then_some(block)
    }

    /// The probes in each block that has any. Other blocks can't be judged.
    fn probes(&self, generated: &Generated) -> BTreeMap<BlockId, Vec<usize>> {
        let mut probes = BTreeMap::<_, Vec<_>>::new();
        for probe in &generated.probes {
            let block = match probe.is_brace {
                // Older compilers put a missing `else` just past the brace, and not on it.
                true => [1, 0].into_iter().find_map(|shift| {
                    let column = probe.position.column + shift;
                    Some(
                        self.0
                            .get(&Position {
                                column,
                                ..probe.position
                            })?
                            .1,
                    )
                }),
                false => self.at(probe.position),
            };
            if let Some(block) = block {
                probes.entry(block).or_default().push(probe.number);
            }
        }
        probes
    }
}
