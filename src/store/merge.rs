//! Joining the parts of a partitioned suite into the run that one machine would have made.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use crate::spectrum::{
    Block, BlockId, FileId, Function, FunctionId, Program, Run, SourceFile, Test,
};

/// Merges runs, each with the name that errors call it by. A single run is returned as it is,
/// unless it is the only part that there is.
pub fn merge(mut parts: Vec<(String, Run)>) -> Result<Run> {
    if matches!(&parts[..], [(_, run)] if run.partition.is_none_or(|part| part.count > 1)) {
        return Ok(parts.remove(0).1);
    }
    parts.sort_by_key(|(_, run)| run.partition.map(|partition| partition.index));
    check_complete(&parts)?;
    let (program, new_ids) = unite_programs(&parts)?;
    let mut merged = Run {
        program,
        cargo_flags: parts[0].1.cargo_flags.clone(),
        runner: parts[0].1.runner,
        selection: parts[0].1.selection.clone(),
        harness_options: parts[0].1.harness_options.clone(),
        ..Run::default()
    };
    let mut tests = Vec::new();
    for ((_, mut part), new_ids) in parts.into_iter().zip(new_ids) {
        if !new_ids.iter().copied().eq(0..new_ids.len() as BlockId) {
            (part.tests.par_iter_mut()).for_each(|test| test.renumber(&new_ids));
        }
        tests.extend(part.tests.into_iter().map(|test| (part.partition, test)));
        for warning in part.warnings {
            if !merged.warnings.contains(&warning) {
                merged.warnings.push(warning);
            }
        }
    }
    // Every part reports the failures that it saw, and a failure takes precedence over a pass.
    tests.sort_by(|(_, a), (_, b)| {
        (&a.suite, &a.name, !a.outcome.is_red()).cmp(&(&b.suite, &b.name, !b.outcome.is_red()))
    });
    // Within one part, two doctests can share a name.
    tests.dedup_by(|(later_part, later), (first_part, first)| {
        (&later.suite, &later.name) == (&first.suite, &first.name) && later_part != first_part
    });
    merged.tests = tests.into_iter().map(|(_, test)| test).collect();
    // A part blames a whole binary when the test that brought it down is another part's.
    let is_stand_in = |test: &Test| test.name.ends_with(Test::WHOLE_SUITE);
    let blamed = merged
        .tests
        .iter()
        .filter(|test| test.outcome.is_red() && !is_stand_in(test));
    let explained: BTreeSet<_> = blamed.map(|test| test.suite.clone()).collect();
    (merged.tests).retain(|test| !(is_stand_in(test) && explained.contains(&test.suite)));
    Ok(merged)
}

fn check_complete(parts: &[(String, Run)]) -> Result<()> {
    let (first_name, first) = parts.first().context("there is no run to load")?;
    let count = first.partition.map_or(0, |partition| partition.count);
    let mut present = BTreeMap::new();
    for (name, run) in parts {
        let partition = run.partition.with_context(|| {
            format!("`{name}` is a whole run; only parts saved with `--partition` can be merged")
        })?;
        ensure!(
            partition.count == count,
            "`{first_name}` is one of {count} parts, but `{name}` is one of {}",
            partition.count
        );
        ensure!(
            run.cargo_flags == first.cargo_flags,
            "`{first_name}` and `{name}` were built with different flags: `{}` and `{}`",
            first.cargo_flags.join(" "),
            run.cargo_flags.join(" ")
        );
        ensure!(
            run.runner == first.runner,
            "`{first_name}` and `{name}` were run by different runners; give every part the same `--runner`"
        );
        let [ours, theirs] = [run, first].map(|run| BTreeSet::from_iter(&run.selection));
        if let Some(difference) = ours.symmetric_difference(&theirs).next() {
            bail!(
                "`{first_name}` and `{name}` select different tests: only one has `{difference}`; \
                 give every part the same flags and filters"
            );
        }
        if let Some(twin) = present.insert(partition.index, name) {
            bail!(
                "`{twin}` and `{name}` are both part {}/{count}",
                partition.index
            );
        }
    }
    const MOST_NAMED: usize = 20;
    let missing: Vec<_> = (1..=count)
        .filter(|index| !present.contains_key(index))
        .take(MOST_NAMED)
        .map(|index| format!("{index}/{count}"))
        .collect();
    ensure!(
        missing.is_empty(),
        "only {} of {count} parts were given; missing: {}",
        parts.len(),
        missing.join(", ")
    );
    Ok(())
}

/// The union of the parts' programs, and for each part the new ids of its blocks. Programs differ
/// where a part's doctests or binaries brought code that another's did not.
fn unite_programs(parts: &[(String, Run)]) -> Result<(Program, Vec<Vec<BlockId>>)> {
    let mut united = Program {
        files: unite_files(parts)?,
        ..Program::default()
    };
    let programs = || parts.iter().map(|(_, run)| &run.program);

    let (functions, function_ids) = number(programs().map(|program| {
        let file_ids: Vec<FileId> = (program.files.iter())
            .map(|file| united.find_file(&file.path).expect("every file was united"))
            .collect();
        (program.functions.iter())
            .map(|function| {
                let file = file_ids[function.file as usize];
                (file, function.span, &function.name, function.is_test_code)
            })
            .collect()
    }));
    let (blocks, block_ids) = number(programs().zip(&function_ids).map(|(program, ids)| {
        (program.blocks.iter())
            .map(|block| {
                let function: FunctionId = ids[block.function as usize];
                (functions[function as usize].0, &block.spans, function)
            })
            .collect()
    }));

    united.functions = (functions.into_iter())
        .map(|(file, span, name, is_test_code)| Function {
            file,
            name: name.clone(),
            span,
            is_test_code,
        })
        .collect();
    united.blocks = (blocks.into_iter())
        .map(|(_, spans, function)| Block {
            function,
            spans: spans.clone(),
        })
        .collect();
    Ok((united, block_ids))
}

fn unite_files(parts: &[(String, Run)]) -> Result<Vec<SourceFile>> {
    let mut files = BTreeMap::new();
    for (name, run) in parts {
        for file in &run.program.files {
            let (first_name, first) = *files.entry(&file.path).or_insert((name, file));
            ensure!(
                first.hash == file.hash,
                "`{first_name}` and `{name}` come from different sources: `{}` differs; \
                 run every part on the same commit",
                file.path
            );
        }
    }
    let paths = |run: &Run| -> BTreeSet<String> {
        let files = run.program.files.iter();
        files.map(|file| file.path.clone()).collect()
    };
    let with_code: Vec<_> = (parts.iter())
        .map(|(name, run)| (name, paths(run)))
        .filter(|(_, paths)| !paths.is_empty())
        .collect();
    for pair in with_code.windows(2) {
        ensure!(
            !pair[0].1.is_disjoint(&pair[1].1),
            "`{}` and `{}` come from different sources: they share no file",
            pair[0].0,
            pair[1].0
        );
    }
    Ok(files.into_values().map(|(_, file)| file.clone()).collect())
}

/// The sorted union of some lists, and the place in it of each item of each list.
fn number<T: Ord + Copy>(lists: impl Iterator<Item = Vec<T>>) -> (Vec<T>, Vec<Vec<u32>>) {
    let lists: Vec<_> = lists.collect();
    let mut union = lists.concat();
    union.sort();
    union.dedup();
    let place = |item: &T| union.partition_point(|other| other < item) as u32;
    let places = (lists.iter())
        .map(|list| list.iter().map(place).collect())
        .collect();
    (union, places)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::Partition;
    use crate::spectrum::sample;

    /// Every `count`th test of the sample.
    fn part(index: u32, count: u32) -> (String, Run) {
        let mut run = sample::run();
        let tests = run.tests.into_iter().skip(index as usize - 1);
        run.tests = tests.step_by(count as usize).collect();
        run.partition = Some(Partition { index, count });
        (format!("{index}.run"), run)
    }

    fn refusal(parts: Vec<(String, Run)>) -> String {
        merge(parts).unwrap_err().to_string()
    }

    #[test]
    fn parts_in_any_order_give_the_whole_run() {
        let merged = merge(vec![part(3, 3), part(1, 3), part(2, 3)]).unwrap();
        assert_eq!(merged, sample::run());
    }

    #[test]
    fn a_part_may_lack_blocks_that_its_tests_did_not_run() {
        let mut parts: Vec<_> = (1..=4).map(|index| part(index, 4)).collect();
        let mut dropped = 0;
        for (_, run) in &mut parts[1..] {
            let ran: BTreeSet<_> = run.tests.iter().flat_map(|t| t.hits.blocks()).collect();
            let ids = 0..run.program.blocks.len() as BlockId;
            let new_ids: Vec<_> = ids.map(|id| ran.range(..id).count() as BlockId).collect();
            dropped += new_ids.len() - ran.len();
            run.program.blocks = ran
                .iter()
                .map(|&id| run.program.block(id).clone())
                .collect();
            for test in &mut run.tests {
                test.hits = test.hits.renumbered(&new_ids);
            }
        }
        assert!(dropped > 0);
        assert_eq!(merge(parts).unwrap(), sample::run());
    }

    #[test]
    fn parts_that_do_not_belong_together_are_refused() {
        assert!(refusal(vec![part(1, 4), part(3, 4)]).ends_with("missing: 2/4, 4/4"));
        assert!(refusal(vec![part(1, 2), part(1, 2)]).contains("both part 1/2"));
        assert!(refusal(vec![part(1, 2), part(2, 3)]).contains("one of 3"));
        assert!(refusal(vec![part(1, 2), ("all".into(), sample::run())]).contains("whole run"));

        let mut edited = part(2, 2);
        let file = &mut edited.1.program.files[0];
        *file = SourceFile::new(file.path.clone(), &format!("{}\n", file.text));
        assert!(refusal(vec![part(1, 2), edited]).contains("`src/cart.rs` differs"));

        let mut foreign = part(2, 2);
        for file in &mut foreign.1.program.files {
            file.path.insert_str(0, "other/");
        }
        assert!(refusal(vec![part(1, 2), foreign]).contains("share no file"));
    }
}
