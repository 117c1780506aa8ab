//! Finds test functions in source text, without a build. A test that a macro generates has none. No I/O.

use std::ops::RangeInclusive;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::source::Lines;
use crate::source::syntax::Outline;
use crate::spectrum::SourceFile;

pub(in crate::collect) struct TestSources<'a> {
    pub(super) functions: Vec<TestFunction<'a>>,
    /// Indices into `functions`, by the last segment of the name.
    indices_by_short_name: FxHashMap<String, Vec<usize>>,
}

pub(super) struct TestFunction<'a> {
    pub path: &'a str,
    /// Relative to the module of its file, as in `tests::parses_dates`.
    pub name: String,
    pub lines: RangeInclusive<u32>,
    pub body: &'a str,
}

impl<'a> TestSources<'a> {
    pub fn new(files: &'a [SourceFile]) -> Self {
        let functions: Vec<_> = files
            .par_iter()
            .filter(|file| file.text.contains("test]") || file.text.contains("test("))
            .flat_map_iter(list_test_functions)
            .collect();
        let mut indices_by_short_name = FxHashMap::<_, Vec<_>>::default();
        for (index, function) in functions.iter().enumerate() {
            let short_name = get_short_name(&function.name).to_owned();
            indices_by_short_name
                .entry(short_name)
                .or_default()
                .push(index);
        }
        Self {
            functions,
            indices_by_short_name,
        }
    }

    /// Returns the function of the test `name` in the binary `target`. Among functions with the same
    /// name, it prefers one whose file is named after the test's module or binary.
    pub(super) fn find_function(&self, target: &str, name: &str) -> Option<&TestFunction<'a>> {
        let indices = self.indices_by_short_name.get(get_short_name(name))?;
        indices
            .iter()
            .map(|&index| &self.functions[index])
            .filter(|function| name.ends_with(&function.name))
            .max_by_key(|function| {
                let module = get_file_module(function.path);
                module == target || name.split("::").any(|segment| segment == module)
            })
    }
}

/// Returns the name that the file `path` has as a module.
pub(super) fn get_file_module(path: &str) -> &str {
    let path = path.trim_end_matches(".rs").trim_end_matches("/mod");
    path.rsplit('/').next().unwrap_or(path)
}

fn list_test_functions(file: &SourceFile) -> Vec<TestFunction<'_>> {
    let lines = Lines::new(&file.text);
    let outline = Outline::new(&file.text);
    let tests = outline.items().iter().filter(|item| {
        let attributes = &file.text[item.attributes_start..item.keyword_start];
        !item.is_template && (attributes.contains("test]") || attributes.contains("test("))
    });
    tests
        .map(|item| TestFunction {
            path: &file.path,
            name: item.name.clone(),
            lines: lines.position(item.attributes_start).line..=lines.position(item.range.end).line,
            body: &file.text[item.range.clone()],
        })
        .collect()
}

fn get_short_name(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}
