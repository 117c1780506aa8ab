//! The command, on sources that are written, laid out or compiled in awkward ways.

use std::collections::BTreeSet;

use cargo_faultloc::internals::{Lines, Run, load_run};

use crate::project::{Output, Project, manifest};

/// Runs the project's tests, some of which must fail.
#[track_caller]
fn localise(project: &Project) -> (Output, Run) {
    let arguments = [
        "--formula=ochiai",
        "--format=json",
        "--top=200",
        "--save=target/saved.run",
    ];
    let output = project.faultloc(&arguments).expect_code(100);
    (
        output,
        load_run(&project.root.join("target/saved.run")).unwrap(),
    )
}

/// Each ranked function as "file name", sorted.
fn ranked(output: &Output) -> Vec<String> {
    let json = output.json();
    let blocks = json["ranking"].as_array().unwrap().iter();
    let names = blocks.map(|block| {
        [&block["file"], &block["function"]]
            .map(|text| text.as_str().unwrap())
            .join(" ")
    });
    names.collect::<BTreeSet<_>>().into_iter().collect()
}

/// The text of each block that the failing tests ran.
fn suspects(run: &Run) -> Vec<String> {
    let text = |block| {
        let lines = Lines::new(&run.program.file_of(block).text);
        let spans = run.program.block(block).spans.iter();
        spans
            .map(|&span| lines.text(span))
            .collect::<Vec<_>>()
            .join("…")
    };
    run.spectrum().suspects().map(text).collect()
}

#[test]
fn a_negative_count_in_one_instance_cancels_nothing() {
    // `resume_unwind` prints no backtrace, so only the counters show that a call was cut short.
    let library = "
        pub fn total<T: Into<u32> + Copy>(values: &[T]) -> u32 {
            let mut sum = 0;
            for &value in values {
                if value.into() == 0 {
                    std::panic::resume_unwind(Box::new(()));
                } else if value.into() > 9 {
                    sum += 9;
                } else {
                    sum += value.into();
                }
            }
            sum
        }";
    let test = "#[test] fn both() {
        assert!(std::panic::catch_unwind(|| demo::total(&[0u8])).is_err());
        assert_eq!(demo::total(&[1u16, 10]), 11);
    }";
    let project = Project::with_files(&[("src/lib.rs", library), ("tests/both.rs", test)]);
    let (_, run) = localise(&project);
    let suspects = suspects(&run);
    for code in ["resume_unwind", "sum += 9", "sum += value.into()"] {
        let holders = suspects.iter().filter(|text| text.contains(code));
        assert_eq!(holders.count(), 1, "{code} in {suspects:#?}");
    }
}

const ATTRIBUTES: &str = r#"
use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Moves the body into a closure, as `tracing::instrument` does.
#[proc_macro_attribute]
pub fn wrap(_: TokenStream, item: TokenStream) -> TokenStream {
    rewrite_body(item, |body| {
        let mut closure: TokenStream = "move ||".parse().unwrap();
        closure.extend([TokenTree::from(body.clone())]);
        let call = [closure, TokenStream::new()].map(|inside| Group::new(Delimiter::Parenthesis, inside));
        call.into_iter().map(TokenTree::from).collect()
    })
}

/// Loses the places of all that is in the body.
#[proc_macro_attribute]
pub fn erase(_: TokenStream, item: TokenStream) -> TokenStream {
    rewrite_body(item, |body| body.stream().to_string().parse().unwrap())
}

fn rewrite_body(item: TokenStream, rewrite: fn(&Group) -> TokenStream) -> TokenStream {
    let mut tokens: Vec<_> = item.into_iter().collect();
    let Some(TokenTree::Group(body)) = tokens.pop() else { panic!() };
    let mut new_body = Group::new(Delimiter::Brace, rewrite(&body));
    new_body.set_span(body.span());
    tokens.into_iter().chain([new_body.into()]).collect()
}
"#;

#[test]
fn code_is_shown_under_the_function_that_a_person_would_name() {
    let library = "
        pub mod cart {
            pub struct Cart<T>(pub Vec<T>);
            impl<T: Into<u32> + Copy> Cart<T> {
                pub async fn total(&self) -> u32 {
                    self.0.iter().map(|&price| {
                        price.into() // In a closure.
                    }).sum()
                }
            }
        }
        pub trait Tax { fn rate(&self) -> u32 { 2 } }
        impl Tax for u8 {}
        macro_rules! single { ($name:ident) => { pub fn $name() -> u32 { 1 } }; }
        single!(fee);
        macro_rules! many { ($($name:ident)*) => { $(pub fn $name() -> u32 { 3 })* }; }
        many!(north south);
        #[attributes::wrap]
        pub fn wrapped(n: u32) -> u32 {
            if n > 1 {
                n // Taken.
            } else {
                0 // Not taken.
            }
        }
        #[attributes::erase]
        pub fn erased(n: u32) -> u32 {
            let doubled = n * 2; // Erased.
            if n > 1 { doubled } else { 0 }
        }";
    let test = "use demo::*; use std::{future::Future, task::*};
        #[test] fn all() {
            let cart = cart::Cart(vec![1u8]);
            let total = std::pin::pin!(cart.total()).poll(&mut Context::from_waker(Waker::noop()));
            assert_eq!(total, Poll::Ready(0u8.rate() + fee() + north() + wrapped(2) + erased(2)));
        }";
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest("[dependencies]\nattributes.path = 'attributes'"),
        ),
        (
            "attributes/Cargo.toml",
            "[package]\nname = 'attributes'\nedition = '2021'\n[lib]\nproc-macro = true",
        ),
        ("attributes/src/lib.rs", ATTRIBUTES),
        ("src/lib.rs", library),
        ("tests/all.rs", test),
    ]);
    let (output, _) = localise(&project);
    let names = [
        "Tax::rate",
        "cart::Cart::total",
        "erased",
        "fee",
        "many!::$name",
        "wrapped",
    ];
    assert_eq!(
        ranked(&output),
        names.map(|name| format!("src/lib.rs demo::{name}"))
    );
    let is_ranked = |marker| output.rank_of(&project, "src/lib.rs", marker).is_some();
    assert_eq!(
        ["In a closure", "Taken", "Not taken", "Erased"].map(is_ranked),
        [true, true, false, true]
    );
}

#[test]
fn each_file_has_one_real_path_however_it_is_reached() {
    let library = r#"
        #[path = "../elsewhere/moved.rs"] pub mod moved;
        pub mod outer { pub mod inner; }
        pub mod tests;
        include!("included.rs");
        include!(concat!(env!("OUT_DIR"), "/generated.rs"));
        vendored::function!();
        #[test] fn all() { moved::a(); outer::inner::b(); tests::c(); d(); e(); foreign(); moved::fails(); }"#;
    let build = r#"fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/generated.rs", "fn e() {}").unwrap(); }"#;
    let again =
        r#"#[path = "../src/../elsewhere/moved.rs"] mod copy; #[test] fn again() { copy::a(); }"#;
    let project = Project::in_folder(
        "tests/examples/demo",
        &[
            (
                "Cargo.toml",
                &manifest(
                    "exclude = ['vendor']\n[dependencies]\nvendored.path = 'vendor/vendored'",
                ),
            ),
            (
                ".cargo/config.toml",
                "build.rustflags = ['--remap-path-prefix', 'src=/remapped']",
            ),
            ("build.rs", build),
            ("src/lib.rs", library),
            (
                "elsewhere/moved.rs",
                "pub fn a() {} pub fn fails() { panic!() }",
            ),
            ("src/outer/inner.rs", "pub fn b() {}"),
            ("src/tests/mod.rs", "pub fn c() {}"),
            ("src/included.rs", "fn d() {}"),
            ("tests/again.rs", again),
            (
                "vendor/vendored/Cargo.toml",
                "[package]\nname = 'vendored'\nedition = '2021'",
            ),
            (
                "vendor/vendored/src/lib.rs",
                "#[macro_export] macro_rules! function { () => { fn foreign() {} }; }",
            ),
        ],
    );
    let (output, run) = localise(&project);
    let mut ranked = ranked(&output);
    let generated = ranked.pop().unwrap();
    assert!(
        generated.starts_with("target/") && generated.ends_with("/out/generated.rs demo::e"),
        "{generated}"
    );
    assert_eq!(
        ranked,
        [
            "elsewhere/moved.rs demo::moved::a",
            "elsewhere/moved.rs demo::moved::fails",
            "src/included.rs demo::d",
            "src/outer/inner.rs demo::outer::inner::b",
            "src/tests/mod.rs demo::tests::c",
        ]
    );
    let shared = run.spectrum().tally(0);
    assert_eq!((shared.failing_ran, shared.passing_ran), (1, 1));
    assert_eq!(run.warnings, [""; 0]);
}

#[cfg(unix)]
#[test]
fn symbolic_links_lead_to_the_real_file() {
    use std::os::unix::fs::symlink;

    let mut project = Project::with_files(&[
        (
            "src/lib.rs",
            "mod linked; #[test] fn unit() { linked::fails(); }",
        ),
        ("shared/real.rs", "pub fn fails() { panic!() }"),
    ]);
    symlink("../shared/real.rs", project.root.join("src/linked.rs")).unwrap();
    let linked_root = project.root.with_file_name("link");
    symlink(&project.root, &linked_root).unwrap();
    project.root = linked_root;
    let manifest = project.root.join("Cargo.toml");
    let output = project.faultloc(&[
        "--format=json",
        "--manifest-path",
        manifest.to_str().unwrap(),
    ]);
    assert_eq!(ranked(&output), ["shared/real.rs demo::linked::fails"]);
    let (_, run) = localise(&project);
    assert_eq!(
        run.tests[0].failure.as_ref().unwrap().panics[0].site.file,
        "shared/real.rs"
    );
}

#[test]
fn line_ends_marks_tabs_and_wide_characters_move_no_span() {
    let library = "pub fn größe(n: usize) -> usize {\n\tlet s = \"日本語🦀\"; if n > 1 { s.len() } else { n + 7 }\n}\n\
        #[test] fn unit() { assert_eq!(größe(2), 4); }\n";
    let [clean, awkward] = [
        library,
        &format!("\u{feff}{}", library.replace('\n', "\r\n")),
    ]
    .map(|text| localise(&Project::with_files(&[("src/lib.rs", text)])).1);
    assert_eq!(awkward.program, clean.program);
    let entry = &library[..library.find(" { s.len").unwrap()];
    assert_eq!(suspects(&awkward)[..3], [entry, "s.len()", "}"]);
}

#[test]
fn a_file_edited_while_the_tests_run_is_reported() {
    let test = r#"#[test] fn edits() { std::fs::write("src/lib.rs", "\npub fn two() -> u8 { 4 }").unwrap(); assert_eq!(demo::two(), 2); }"#;
    let project = Project::with_files(&[
        ("Cargo.toml", &manifest("[lib]\ndoctest = false")),
        ("src/lib.rs", "pub fn two() -> u8 { 3 }"),
        ("tests/edits.rs", test),
    ]);
    let warnings = localise(&project).0.json()["warnings"].to_string();
    assert!(warnings.contains("`src/lib.rs` changed"), "{warnings}");
}

#[test]
fn test_code_is_left_out_unless_asked_for() {
    let library = r#"
        pub fn product() -> u8 { 1 }
        #[cfg(any(test, unix, windows))] pub fn also_product() {}
        #[cfg(all(test, not(miri)))] fn only_in_tests() {}
        #[cfg(test)] mod checks;
        #[cfg(test)] #[path = "support.rs"] mod renamed;
        mod inner_attribute;
        #[test] fn unit() {
            (|| only_in_tests())(); also_product(); checks::deep::helper(); renamed::helper(); inner_attribute::helper();
            assert_eq!(product(), 2);
        }"#;
    let outside = r#"mod common;
        macro_rules! load { ($path:literal) => { #[path = $path] mod computed; }; }
        load!("computed.rs");
        #[test] fn outside() { common::helper(); computed::helper(); assert_eq!(demo::product(), 2); }"#;
    let helper = "pub fn helper() {}";
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest("[[test]]\nname = 'outside'\npath = 'checks/outside.rs'"),
        ),
        ("src/lib.rs", library),
        ("src/checks.rs", "pub mod deep;"),
        ("src/checks/deep.rs", helper),
        ("src/support.rs", helper),
        (
            "src/inner_attribute.rs",
            "#![cfg(test)]\npub fn helper() {}",
        ),
        ("checks/outside.rs", outside),
        ("checks/common/mod.rs", helper),
        ("checks/computed.rs", helper),
    ]);
    let (output, _) = localise(&project);
    assert_eq!(
        ranked(&output),
        ["src/lib.rs demo::also_product", "src/lib.rs demo::product"]
    );
    let everything = project.faultloc(&["report", "--format=json", "--top=200", "--include-tests"]);
    assert_eq!(ranked(&everything).len(), 10);
}

#[test]
fn a_program_that_is_edited_and_rebuilt_is_not_taken_for_changed() {
    let test = r#"#[test] fn runs() { assert!(std::process::Command::new(env!("CARGO_BIN_EXE_demo")).output().unwrap().stdout.is_empty()); }"#;
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest("[[bin]]\nname = 'demo'\ntest = false"),
        ),
        ("tests/runs.rs", test),
    ]);
    for program in [
        "fn main() { println!() }",
        "fn main() { println!(\"again\") }",
    ] {
        project.write("src/main.rs", program);
        let (_, run) = localise(&project);
        assert_eq!(suspects(&run)[0], program);
    }
}

#[test]
fn a_doctest_reaches_generic_and_macro_code_but_is_not_ranked_itself() {
    let library = "
/// ```
/// demo::define!(three);
/// fn own() -> u8 { 1 }
/// assert_eq!(demo::same(three()), own());
/// ```
pub fn same<T>(value: T) -> T { value }
#[macro_export] macro_rules! define { ($name:ident) => { fn $name() -> u8 { 3 } }; }";
    for edition in ["2021", "2024"] {
        let manifest = manifest("").replace("2021", edition);
        let project = Project::with_files(&[("Cargo.toml", &manifest), ("src/lib.rs", library)]);
        let (output, run) = localise(&project);
        assert_eq!(
            ranked(&output),
            ["src/lib.rs demo::define!::$name", "src/lib.rs demo::same"]
        );
        assert_eq!((run.program.functions.len(), run.warnings.len()), (2, 0));
    }
}

#[test]
fn an_optimised_and_stripped_build_has_the_same_suspects() {
    let library = "pub fn half(n: u8) -> u8 { if n % 2 == 0 { n / 2 } else { n / 3 } }";
    let test = "#[test] fn odd() { assert_eq!(demo::half(std::hint::black_box(9)), 4); }";
    let [plain, optimised] = ["", "[profile.dev]\nopt-level = 3\nstrip = true"].map(|profile| {
        let manifest = manifest(profile);
        let files = [
            ("Cargo.toml", &*manifest),
            ("src/lib.rs", library),
            ("tests/odd.rs", test),
        ];
        suspects(&localise(&Project::with_files(&files)).1)
    });
    assert_eq!(optimised[..3], plain[..3]);
    assert_eq!(plain[1], "n / 3");
}
