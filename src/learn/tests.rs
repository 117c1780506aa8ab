use rand::RngExt;

use super::*;

impl TrainingProgress for () {
    fn plan(&self, _: usize) {}
    fn advance(&self, _: usize) {}
}

const EVERY_KIND: &str = "gp*1+gpm*1+forest*1+svm+linear+boosted+column:noise";

fn quick() -> TrainingOptions {
    TrainingOptions {
        seed: 0,
        only_columns: Vec::new(),
        skip_columns: Vec::new(),
        skip_scenarios: Vec::new(),
        ridge: 30.0,
        bags: 2,
        rounds: 20,
        depth: 4,
        learning_rate: 0.3,
        feature_share: 1.0,
        leaf_weight: 0.5,
        leaf_penalty: 5.0,
    }
}

/// Bugs of twelve random candidates in groups of three. The one that `truth` likes best is faulty.
fn bugs(count: usize, truth: impl Fn(usize, f32, f32) -> f32) -> Vec<Bug> {
    const ROWS: usize = 12;
    let bug = |number: usize| {
        let random = &mut random(0, number);
        let mut table = Table::new(ROWS);
        for name in ["a", "b", "noise"] {
            table.push(name, (0..ROWS).map(|_| random.random()).collect());
        }
        let [a, b] = ["a", "b"].map(|name| table.column(name).unwrap());
        let liking: Vec<f64> = (0..ROWS)
            .map(|row| truth(number / 3, a[row], b[row]).into())
            .collect();
        let label = |(place, function): (Place, u32)| Label {
            id: function,
            places: 1,
            fault: (place.first == 1).into(),
            function,
            in_faulty_function: place.first == 1,
        };
        Bug {
            name: number.to_string(),
            group: (number / 3).to_string(),
            scenario: String::new(),
            causes: vec![Candidates {
                labels: places(&liking).into_iter().zip(0..).map(label).collect(),
                table,
            }],
        }
    };
    (0..count).map(bug).collect()
}

fn measure(bugs: &[Bug], recipe: &str) -> Measures {
    let results = cross_validate(bugs, &[recipe.parse().unwrap()], 2, &quick(), &());
    results.unwrap()[0][""].clone()
}

fn share_first(bugs: &[Bug], recipe: &str) -> f64 {
    measure(bugs, recipe).accuracy[0] / bugs.len() as f64
}

fn model(recipe: &str, options: TrainingOptions) -> Model {
    train(
        &bugs(12, |_, a, b| a - b),
        &recipe.parse().unwrap(),
        &options,
        &(),
    )
    .unwrap()
}

#[test]
fn every_learner_finds_a_planted_rule() {
    let bugs = bugs(60, |_, a, b| a - b);
    assert!(share_first(&bugs, "column:a") < 0.45);
    for recipe in ["gp*1", "gpm*1", "forest*1", "svm", "linear", "boosted"] {
        let share = share_first(&bugs, recipe);
        assert!(share > 0.65, "{recipe} put {share} first");
    }
}

#[test]
fn the_flexible_learners_find_a_rule_that_no_weighted_sum_can() {
    let bugs = bugs(90, |_, a, b| -(a - 0.5).abs() - (b - 0.5).abs());
    assert!(share_first(&bugs, "linear") < 0.2);
    for recipe in ["gpm*1", "forest*1", "boosted"] {
        let share = share_first(&bugs, recipe);
        assert!(share > 0.3, "{recipe} put {share} first");
    }
}

#[test]
fn nothing_is_learned_or_chosen_from_a_held_out_group() {
    // Two groups with opposite rules: whatever one teaches is wrong for the other.
    let mut bugs = bugs(24, |group, a, b| if group < 4 { a - b } else { b - a });
    for (index, bug) in bugs.iter_mut().enumerate() {
        bug.group = (index / 12).to_string();
    }
    for recipe in [
        "linear",
        "column:a+column:b/tie-1/genetic",
        "column:a+column:b/tie-1/best",
        "column:a,column:b",
    ] {
        assert_eq!(share_first(&bugs, recipe), 0.0, "{recipe}");
    }
}

#[test]
fn the_best_alternative_is_chosen() {
    assert_eq!(
        model("column:noise,linear,column:b", quick()).recipe(),
        "linear/average/all"
    );
}

#[test]
fn a_fault_without_a_vote_is_not_among_the_candidates() {
    let bugs = bugs(12, |_, a, b| a - b);
    let measures = measure(&bugs, "column:a/basic-1");
    assert_eq!(measures.among_candidates, measures.accuracy[0]);
    assert!(measures.among_candidates < measures.accuracy[2]);
}

#[test]
fn skipped_columns_are_not_learned_from() {
    let columns = |only: &[&str], skip: &[&str]| {
        let [only_columns, skip_columns] =
            [only, skip].map(|globs| globs.iter().map(|glob| glob.parse().unwrap()).collect());
        model(
            "linear",
            TrainingOptions {
                only_columns,
                skip_columns,
                ..quick()
            },
        )
        .columns()
        .to_vec()
    };
    assert_eq!(columns(&[], &["no*"]), ["a", "b"]);
    assert_eq!(columns(&["b", "no*"], &[]), ["b", "noise"]);
}

#[test]
fn a_model_depends_on_the_seed_and_not_on_the_threads() {
    let with = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap()
            .install(|| model(EVERY_KIND, TrainingOptions { seed, ..quick() }))
    };
    let first = with(1, 1);
    assert!(first == with(3, 1));
    assert!(first != with(1, 2));
}

#[test]
fn a_model_finds_columns_by_name_and_scores_any_table_finitely() {
    let model = model(EVERY_KIND, quick());
    let table = &bugs(1, |_, a, _| a)[0].causes[0].table;
    let mut shuffled = Table::new(table.rows());
    shuffled.push("added later", vec![7.0; table.rows()]);
    for name in ["noise", "b", "a"] {
        shuffled.push(name, table.column(name).unwrap().to_vec());
    }
    assert_eq!(model.scores(&shuffled), model.scores(table));

    let mut extreme = Table::new(4);
    extreme.push("a", vec![f32::MAX, f32::MIN, f32::NAN, 1e-40]);
    for table in [extreme, Table::new(1), Table::new(0)] {
        let scores = model.scores(&table);
        assert!(scores.len() == table.rows() && scores.iter().all(|score| score.is_finite()));
    }
}

/// The sample must never be made again: it stands for models that users already have.
#[test]
fn a_model_of_format_1_still_opens_and_scores_the_same() {
    let model = Model::from_bytes(include_bytes!("format-1.model")).unwrap();
    let mut table = Table::new(3);
    table.push("a", vec![0.9, 0.5, 0.1]);
    table.push("b", vec![0.2, 0.1, 0.8]);
    let rankers = (model.by_ranker(&table).into_iter()).map(|(name, scores, _)| (name, scores));
    let described = rankers
        .chain([("fused".into(), model.scores(&table))])
        .map(|(name, scores)| format!("{name} {scores:.4?}"));
    assert_eq!(
        described.collect::<Vec<_>>(),
        [
            "gp-1 [0.6220, 0.5000, -1.0000]",
            "gpm-1 [0.2630, -0.0061, -0.0495]",
            "forest-1 [0.6369, 0.1201, 0.0000]",
            "svm-1 [0.8115, 0.4851, -1.1111]",
            "linear-1 [0.7257, 0.4155, -0.8531]",
            "boosted-1 [0.5454, -0.2324, -2.0521]",
            "noise [0.0000, 0.0000, 0.0000]",
            "fused [0.5348, 0.3081, 0.1572]"
        ]
    );
}

/// Like the sample above, this one must never be made again.
#[test]
fn a_guided_model_of_format_1_still_opens_and_scores_the_same() {
    let model = Model::from_bytes(include_bytes!("format-1-guided.model")).unwrap();
    let mut table = Table::new(3);
    table.push("a:up", vec![0.9, 0.5, 0.1]);
    table.push("b:down", vec![0.2, 0.1, 0.8]);
    table.push("mark:lift", vec![0.0, 1.0, 0.0]);
    assert_eq!(
        format!("{:.4?}", model.scores(&table)),
        "[0.0374, 0.9440, 0.0186]"
    );
}

#[test]
fn a_damaged_model_is_refused_or_harmless() {
    let bytes = model(EVERY_KIND, quick()).to_bytes().unwrap();
    let table = &bugs(1, |_, a, _| a)[0].causes[0].table;
    let random = &mut random(0, "damage");
    for _ in 0..200 {
        let at = random.random_range(0..bytes.len());
        assert!(Model::from_bytes(&bytes[..at]).is_err());
        let mut damaged = bytes.clone();
        damaged[at] ^= random.random_range(1..=u8::MAX);
        assert!(Model::from_bytes(&damaged).is_err());
        // Even with a checksum to match, nothing may panic or loop.
        let checksum = xxhash_rust::xxh3::xxh3_64(&damaged[24..]).to_le_bytes();
        damaged[16..24].copy_from_slice(&checksum);
        if let Ok(model) = Model::from_bytes(&damaged) {
            assert!(model.scores(table).iter().all(|score| score.is_finite()));
        }
    }
}

#[test]
fn recipes_expand_and_mistakes_are_explained() {
    let choice: Choice = "paper/tie-1,rank-3/all,genetic".parse().unwrap();
    assert_eq!(choice.recipes[3].to_string(), "paper/rank-3/genetic");
    assert_eq!(
        (choice.recipes.len(), choice.recipes[0].pool.len()),
        (4, 91)
    );
    for (text, hint) in [
        ("forrest", "did you mean `forest`"),
        ("gp*0", "from 1 to 200"),
        ("gp/tie-0", "at least 1"),
        ("gp/tie-1/gready", "greedy"),
        ("linear/average/greedy", "name a voting"),
    ] {
        let error = text.parse::<Choice>().unwrap_err().to_string();
        assert!(error.contains(hint), "{error}");
    }
}

/// Bugs whose fault has the greatest `a - b`, under these names for `a`, `b` and the noise.
fn directed_bugs(names: [&str; 3]) -> Vec<Bug> {
    let mut bugs = bugs(90, |_, a, b| a - b);
    for bug in &mut bugs {
        let mut table = Table::new(bug.causes[0].table.rows());
        for (name, (_, column)) in names.iter().zip(bug.causes[0].table.columns()) {
            table.push(*name, column.to_vec());
        }
        bug.causes[0].table = table;
    }
    bugs
}

fn guided_scores(bugs: &[Bug], columns: &[(&str, [f32; 3])]) -> Vec<f64> {
    let model = train(bugs, &"guided*2".parse().unwrap(), &quick(), &()).unwrap();
    let mut table = Table::new(3);
    for (name, column) in columns {
        table.push(*name, column.to_vec());
    }
    let reopened = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
    reopened.scores(&table)
}

#[test]
fn the_guided_learner_drops_noise_and_never_reverses_a_direction() {
    let bugs = directed_bugs(["a:up", "b:down", "noise:up"]);
    assert!(share_first(&bugs, "guided*1") > 0.7);

    let misdirected = directed_bugs(["a:up", "b:up", "noise"]);
    let scores = guided_scores(&misdirected, &[("b:up", [0.1, 0.5, 0.9])]);
    assert_eq!(scores, [1.0 / 3.0; 3]);
}

#[test]
fn a_lift_raises_its_rows_or_leaves_them_alone() {
    let lifted = |marks_faults: bool| {
        let mut bugs = directed_bugs(["a:up", "b:down", "noise"]);
        for bug in &mut bugs {
            let marks = bug.causes[0]
                .labels
                .iter()
                .map(|label| label.is_faulty() == marks_faults);
            let marks = marks.map(f32::from).collect();
            bug.causes[0].table.push("mark:lift", marks);
        }
        let scores = guided_scores(&bugs, &[("mark:lift", [0.0, 1.0, 0.0])]);
        scores[1] / scores[0]
    };
    assert!(lifted(true) > 20.0);
    assert!((1.0..1.2).contains(&lifted(false)));
}

#[test]
fn a_line_that_a_likelier_candidate_shows_counts_for_little() {
    let bugs = directed_bugs(["a:up", "b:down", "noise"]);
    let order = |lines: [f32; 3]| {
        let columns = [
            ("a:up", [0.9, 0.8, 0.7]),
            (FIRST_LINE, lines),
            (LAST_LINE, lines),
        ];
        let places = places(&guided_scores(&bugs, &columns));
        places.iter().map(|place| place.first).collect::<Vec<_>>()
    };
    assert_eq!(order([1.0, 2.0, 3.0]), [1, 2, 3]);
    assert_eq!(order([1.0, 1.0, 3.0]), [1, 3, 2]);
}
