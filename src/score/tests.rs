use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::spectrum::sample::test;
use crate::spectrum::{Outcome, Test};

fn score(name: &str, [ef, ep, nf, np]: [u32; 4]) -> f64 {
    let tally = Tally {
        failing_ran: ef,
        passing_ran: ep,
        failing: ef + nf,
        passing: ep + np,
    };
    name.parse::<Scorer>().unwrap().of_tally(tally).unwrap()
}

/// Tests in which block `b` is run by the first `ran[b][0]` failing and `ran[b][1]` passing ones.
fn suite(failing: u32, passing: u32, ran: &[[u32; 2]]) -> Vec<Test> {
    let classes = [(Outcome::Failed, failing), (Outcome::Passed, passing)];
    let mut tests = Vec::new();
    for (class, (outcome, size)) in classes.into_iter().enumerate() {
        for index in 0..size {
            let blocks = (0..).zip(ran).filter(|(_, ran)| index < ran[class]);
            tests.push(test(
                "",
                outcome,
                &blocks.map(|(block, _)| block).collect::<Vec<_>>(),
            ));
        }
    }
    tests
}

fn scores(name: &str, blocks: usize, tests: &[Test]) -> Vec<f64> {
    let all: Vec<_> = (0..blocks as BlockId).collect();
    name.parse::<Scorer>()
        .unwrap()
        .scores(&Spectrum::new(blocks, tests), &all)
}

#[test]
fn formulas_agree_with_their_published_definitions() {
    // Worked out apart from this code, for ef = 3, ep = 12, nf = 2 and np = 20.
    let expected = "
        ample=0.225 anderberg=0.096774 dice=0.352941 dstar=0.642857 er1a=-1 er1b=2.636364 er5a=3
        er5b=0.081081 er5c=0 euclid=4.795832 goodman=-0.4 gp02=18.408374 gp03=2.352849 gp13=3.111111
        gp19=9 hamann=0.243243 hamming=23 jaccard=0.176471 kulczynski1=0.214286 kulczynski2=0.4
        m1=1.642857 m2=0.058824 ochiai=0.34641 ochiai2=0.261116 rogers-tanimoto=0.45098
        russell-rao=0.081081 simple-matching=0.621622 sokal=0.766667 sorensen-dice=0.3
        tarantula=0.615385 wong1=3 wong2=-9 wong3=0.198 zoltar=0.000037";
    assert_eq!(expected.split_whitespace().count(), FORMULAS.len());
    for (name, value) in expected
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='))
    {
        let found = score(name, [3, 12, 2, 20]);
        assert!(
            (found - value.parse::<f64>().unwrap()).abs() < 1e-6,
            "{name} is {found}"
        );
    }
    assert_eq!(
        [score("er1a", [5, 12, 0, 20]), score("er5c", [5, 12, 0, 20])],
        [20.0, 1.0]
    );
    assert_eq!(
        [score("wong3", [3, 1, 0, 0]), score("wong3", [3, 7, 0, 0])],
        [2.0, 0.5]
    );
}

#[test]
fn selectors_give_the_values_that_weka_gives() {
    for (name, expected) in [("cs", 2.4), ("ig", 0.317), ("gr", 0.345), ("su", 0.404)] {
        assert!(
            (score(name, [1, 1, 0, 4]) - expected).abs() < 5e-4,
            "{name}"
        );
        assert_eq!(score(name, [1, 5, 0, 0]), 0.0, "{name} of a constant");
    }
    let expected = [
        -0.01071, 0.33214, 0.0869, 0.2869, 0.28214, 0.13929, 0.00714, 0.0,
    ];
    for (found, expected) in scores("rf", BLOCKS, &random_suite(0, 3, 25))
        .into_iter()
        .zip(expected)
    {
        assert!((found - expected).abs() < 1e-5, "{found} is not {expected}");
    }
}

#[test]
fn fisher_score_is_variance_between_classes_over_variance_within() {
    // Means of 1 and 1/5 around 1/3 give (4/9 + 5 * 4/225) / (5 * 4/25).
    assert!((score("fs", [1, 1, 0, 4]) - 2.0 / 3.0).abs() < 1e-12);
}

#[test]
fn the_constraint_sinks_blocks_that_mark_passing_tests() {
    let tests = suite(4, 20, &[[4, 1], [1, 20], [2, 10]]);
    for name in ["cs", "fs", "gr", "ig", "rf", "su"] {
        let plain = scores(name, 3, &tests);
        let constrained = scores(&format!("cfs-{name}"), 3, &tests);
        assert!(plain[0] > 0.0 && plain[1] > 0.0, "{name}");
        assert_eq!(constrained[..2], [plain[0], -plain[1]], "{name}");
        assert!(constrained[2] <= 0.0, "{name}");
    }
}

#[test]
fn every_small_spectrum_scores_finitely_and_a_perfect_suspect_leads() {
    for (failing, passing) in
        (0..5).flat_map(|failing| (0..5).map(move |passing| (failing, passing)))
    {
        let mut ran: Vec<_> = (0..=failing)
            .flat_map(|ef| (0..=passing).map(move |ep| [ef, ep]))
            .collect();
        ran.push([failing, 0]);
        let tests = suite(failing, passing, &ran);
        for scorer in Scorer::all() {
            let scores = scores(scorer.name(), ran.len(), &tests);
            assert!(scores.iter().all(|score| score.is_finite()), "{scorer}");
            let divides_by_zero = ["dstar", "kulczynski1", "m1", "cfs-fs"].contains(&scorer.name());
            if divides_by_zero && failing > 0 && passing > 0 {
                let perfect = scores[ran.len() - 1];
                assert_eq!(
                    scores.iter().filter(|&&score| score >= perfect).count(),
                    2,
                    "{scorer}"
                );
            }
        }
    }
}

#[test]
fn ochiai_ties_exactly_where_whole_number_arithmetic_does() {
    let ran: Vec<_> = (1..=12)
        .flat_map(|ef| (0..=60).map(move |ep| [ef, ep]))
        .collect();
    let scores = scores("ochiai", ran.len(), &suite(12, 60, &ran));
    for (&[ef, ep], score) in ran.iter().zip(&scores) {
        for (&[other_ef, other_ep], other_score) in ran.iter().zip(&scores) {
            let exact = (ef * ef * (other_ef + other_ep)).cmp(&(other_ef * other_ef * (ef + ep)));
            assert_eq!(score.total_cmp(other_score), exact);
        }
    }
}

#[test]
fn names_are_distinct_and_a_typo_gets_a_suggestion() {
    assert_eq!(Scorer::all().count(), 46);
    assert_eq!(Scorer::OCHIAI.name(), "ochiai");
    for scorer in Scorer::all() {
        assert_eq!(scorer.name().parse::<Scorer>().unwrap(), scorer);
    }
    for (typed, meant) in [
        ("ochai", "`ochiai`"),
        ("Tarantual", "`tarantula`"),
        ("cfs_ig", "`cfs-ig`"),
    ] {
        let error = typed.parse::<Scorer>().unwrap_err().to_string();
        assert!(error.contains(meant), "{error}");
    }
}

const BLOCKS: usize = 8;

/// So few blocks make many tests equally near, which is where implementations of Relief differ.
fn random_suite(seed: u64, failing: usize, passing: usize) -> Vec<Test> {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let random_test = |index| {
        let blocks =
            (0..BLOCKS as BlockId).filter(|block| random.random_ratio(block + 1, BLOCKS as u32));
        let outcome = if index < failing {
            Outcome::Failed
        } else {
            Outcome::Passed
        };
        test("", outcome, &blocks.collect::<Vec<_>>())
    };
    (0..failing + passing).map(random_test).collect()
}

#[test]
#[ignore = "needs weka"]
fn selectors_agree_with_weka() {
    for (seed, (failing, passing)) in (0..).zip([(3, 25), (1, 6), (14, 40)]) {
        let tests = random_suite(seed, failing, passing);
        let file = tempfile::Builder::new().suffix(".arff").tempfile().unwrap();
        fs_err::write(&file, arff(&tests)).unwrap();
        for (name, class) in [
            ("cs", "ChiSquared"),
            ("gr", "GainRatio"),
            ("ig", "InfoGain"),
            ("rf", "ReliefF"),
            ("su", "SymmetricalUncert"),
        ] {
            let output = std::process::Command::new("java")
                .args([
                    "-cp",
                    "/usr/share/java/weka.jar",
                    &format!("weka.attributeSelection.{class}AttributeEval"),
                    "-i",
                ])
                .arg(file.path())
                .output()
                .unwrap();
            let output = String::from_utf8(output.stdout).unwrap();
            for (block, found) in scores(name, BLOCKS, &tests).into_iter().enumerate() {
                let line = output
                    .lines()
                    .find(|line| line.ends_with(&format!(" block{block}")));
                let expected = line.expect(&output).split_whitespace().next().unwrap();
                assert!(
                    (found - expected.parse::<f64>().unwrap()).abs() < 1e-3,
                    "{name} of block {block} is {found}\n{output}"
                );
            }
        }
    }
}

fn arff(tests: &[Test]) -> String {
    let mut text = String::from("@relation spectrum\n");
    for block in 0..BLOCKS {
        writeln!(text, "@attribute block{block} {{0,1}}").unwrap();
    }
    text += "@attribute outcome {Failed,Passed}\n@data\n";
    for test in tests {
        for block in 0..BLOCKS as BlockId {
            write!(text, "{},", test.hits.count(block)).unwrap();
        }
        writeln!(text, "{:?}", test.outcome).unwrap();
    }
    text
}
