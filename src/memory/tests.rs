use rand::{RngExt, SeedableRng};

use super::*;
use crate::spectrum::Outcome::{Failed, NotRun, Passed};
use crate::spectrum::{Block, BlockId, Function, Position, SourceFile, Span, Standing, sample};

/// Each line is a block, and a line that starts with `fn` starts a function.
fn program(text: &str) -> Program {
    let mut program = Program {
        files: vec![SourceFile::new("src/lib.rs".into(), text)],
        ..Program::default()
    };
    for (line, code) in (1..).zip(text.lines()) {
        let [start, end] = [1, code.len() as u32 + 1].map(|column| Position { line, column });
        let span = Span { start, end };
        if let Some(name) = code.strip_prefix("fn ") {
            program.functions.push(Function {
                file: 0,
                name: name.into(),
                span,
                is_test_code: false,
            });
        }
        program.functions.last_mut().unwrap().span.end = end;
        program.blocks.push(Block {
            function: program.functions.len() as u32 - 1,
            spans: vec![span],
        });
    }
    program
}

fn run(memory: &mut Memory, text: &str, tests: &[(&str, Outcome, &[BlockId])]) -> Run {
    let tests = tests
        .iter()
        .map(|&(name, outcome, blocks)| sample::test(name, outcome, blocks));
    let mut run = Run {
        program: program(text),
        tests: tests.collect(),
        ..Run::default()
    };
    memory.begin(Snapshot::of_program(&run.program), &[]);
    memory.conclude(&mut run);
    run
}

fn blocks(test: &Test) -> Vec<BlockId> {
    test.hits.blocks().collect()
}

#[test]
fn coverage_follows_its_code_through_edits() {
    let mut memory = Memory::default();
    let tests: [(_, _, &[_]); 2] = [("a", Passed, &[0, 2]), ("b", Passed, &[3, 4])];
    run(&mut memory, "fn a\none\ntwo\nfn b\nthree", &tests);
    let edited = "fn b\n  three // Moved.\nfn a\nzero\none\nTWO";
    let is_outdated = |name| {
        let record = memory.record(&sample::test(name, Passed, &[]).suite, name);
        memory.recall(&program(edited)).is_outdated(record.unwrap())
    };
    assert_eq!([is_outdated("a"), is_outdated("b")], [true, false]);
    let later = run(
        &mut memory,
        edited,
        &[("a", NotRun, &[]), ("b", NotRun, &[])],
    );
    assert_eq!(
        [blocks(&later.tests[0]), blocks(&later.tests[1])],
        [[2, 5], [0, 1]]
    );
    assert!(later.tests.iter().all(|test| test.outcome == NotRun));
}

#[test]
fn a_failure_knows_what_changed_since_its_own_last_pass() {
    let mut memory = Memory::default();
    let mut changed_lines = |text, outcomes: [Outcome; 2]| {
        let run = run(
            &mut memory,
            text,
            &[("a", outcomes[0], &[0]), ("b", outcomes[1], &[0])],
        );
        let of_test = |test: &Test| {
            let change = &run.changes[test.past.last_pass.as_ref()?.change as usize];
            Some(Vec::from_iter(
                change.lines.iter().flat_map(|own| own.lines.clone()),
            ))
        };
        Vec::from_iter(
            run.tests
                .iter()
                .map(|test| (test.past.standing, of_test(test))),
        )
    };
    changed_lines("fn f\na\nb\nc", [Passed, Passed]);
    let first = changed_lines("fn f\nA\nb\nc", [Failed, Passed]);
    assert_eq!(
        first,
        [(Standing::New, Some(vec![2])), (Standing::New, None)]
    );
    assert_eq!(changed_lines("fn f\nA\nb\nc", [Failed, Passed]), first);
    assert_eq!(
        changed_lines("fn f\nA\nb\nC", [Failed, Failed]),
        [
            (Standing::Older, Some(vec![2, 4])),
            (Standing::New, Some(vec![4]))
        ]
    );
    assert_eq!(
        changed_lines("fn f\na\nB\nC", [Failed, Failed]),
        [
            (Standing::Older, Some(vec![3, 4])),
            (Standing::Unmended, Some(vec![2, 3, 4]))
        ]
    );
}

#[test]
fn a_failure_that_was_only_found_later_is_not_taken_for_a_newer_one() {
    let mut memory = Memory::default();
    run(
        &mut memory,
        "fn f\na",
        &[("a", Passed, &[0]), ("b", Passed, &[0])],
    );
    run(
        &mut memory,
        "fn f\nb",
        &[("a", Failed, &[0]), ("b", NotRun, &[])],
    );
    let last = run(
        &mut memory,
        "fn f\nc",
        &[("a", Failed, &[0]), ("b", Failed, &[0])],
    );
    assert_eq!(last.current_failures().count(), 2);
}

#[test]
fn a_pass_is_not_trusted_where_the_edit_broke_many_tests_that_reach_it() {
    let names = Vec::from_iter((0..12).map(|number| format!("t{number}")));
    let trusted = |failures| {
        let mut memory = Memory::default();
        let tests = |outcome: &dyn Fn(usize) -> Outcome| {
            let test = |number: usize| -> (_, _, &[_]) {
                let own: &[_] = if number < 11 { &[0, 1] } else { &[2] };
                (
                    &*names[number],
                    outcome(number),
                    if outcome(number) == NotRun { &[] } else { own },
                )
            };
            Vec::from_iter((0..12).map(test))
        };
        run(&mut memory, "fn f\na\nfn g", &tests(&|_| Passed));
        let outcome = |number| if number < failures { Failed } else { NotRun };
        let run = run(&mut memory, "fn f\nb\nfn g", &tests(&outcome));
        run.spectrum().passing.len()
    };
    assert_eq!([trusted(1), trusted(6)], [11, 1]);
}

/// The oracle is the plain list of the functions that each test last ran.
#[test]
fn over_many_edits_coverage_stays_right_and_the_memory_stays_small() {
    const FUNCTIONS: usize = 20;
    let mut random = rand_pcg::Pcg32::seed_from_u64(1);
    let mut bodies = [0; FUNCTIONS];
    let mut names = Vec::from_iter((0..30).map(|number| format!("t{number}")));
    let mut expected = FxHashMap::<String, Vec<BlockId>>::default();
    let (mut memory, mut sizes) = (Memory::default(), Vec::new());
    for edit in 0..400 {
        bodies[random.random_range(0..FUNCTIONS)] = edit;
        names[random.random_range(0..30)] = format!("renamed{edit}");
        let text = String::from_iter(
            (0..)
                .zip(bodies)
                .map(|(f, body)| format!("fn f{f}\nx{body}\n")),
        );
        let measured = Vec::from_iter(names.iter().map(|_| {
            let function = random.random_range(0..FUNCTIONS as u32);
            (edit == 0 || random.random_bool(0.1)).then_some([2 * function, 2 * function + 1])
        }));
        let tests = Vec::from_iter(names.iter().zip(&measured).map(|(name, own)| match own {
            Some(blocks) => (&**name, Passed, &blocks[..]),
            None => (&**name, NotRun, &[][..]),
        }));
        for (test, own) in run(&mut memory, &text, &tests).tests.iter().zip(&measured) {
            let expected = expected.entry(test.name.clone()).or_default();
            own.inspect(|blocks| *expected = blocks.to_vec());
            assert_eq!(blocks(test), *expected, "edit {edit}");
        }
        sizes.push(postcard::to_vec(&memory).unwrap().len());
    }
    let [early, late] = [&sizes[50..100], &sizes[100..]].map(|sizes| *sizes.iter().max().unwrap());
    assert!(4 * late < 5 * early, "{early} bytes grew to {late}");
}
