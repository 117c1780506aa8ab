//! One self-contained page. The data goes in as JSON, and the files in `scripts` build the views
//! from it with text nodes only.

mod causes;
mod code;
mod experiments;
mod matrix;
mod test_list;

use anyhow::Result;
use askama::Template;
use serde::Serialize;

use super::json::escaping;
use super::outcome::summary;
use super::suspects::SourceIndex;
use super::{Granularity, Report, notes};
use crate::spectrum::Test;
use crate::text::{escape_controls, plain_output};
use causes::CauseData;
use code::{CodeData, PageCode};
use matrix::Matrix;
use test_list::TestData;

#[derive(Template)]
#[template(path = "html/page.html")]
struct Page {
    summary: String,
    technique: String,
    /// The flags that narrow the report, as they would be typed.
    flags: Vec<String>,
    /// For readers without scripts.
    plain_report: String,
    data: String,
}

#[derive(Serialize)]
struct PageData<'a> {
    #[serde(flatten)]
    code: CodeData,
    granularity: Granularity,
    causes: Vec<CauseData<'a>>,
    tests: Vec<TestData>,
    warnings: Vec<String>,
    matrix: Matrix,
}

impl Report<'_> {
    pub fn html(&self) -> Result<String> {
        let json = serde_json::to_string(&self.page_data()?)?;
        let page = Page {
            summary: summary(&self.input.run().tests),
            technique: escape_controls(&self.input.technique.to_string()),
            flags: self.narrowing_flags(),
            plain_report: plain_output(&self.terminal()),
            // Without `<`, nothing can close the script element or open a comment in it.
            data: escaping(&json, |character| character == '<'),
        };
        Ok(page.render()?)
    }

    fn narrowing_flags(&self) -> Vec<String> {
        let granularity = (self.granularity != Granularity::default())
            .then(|| format!("--granularity {}", self.granularity.noun()));
        let names = self.input.analysis.scope.failing.iter();
        let failing = names.map(|name| format!("--failing {}", escape_controls(name)));
        granularity.into_iter().chain(failing).collect()
    }

    fn page_data(&self) -> Result<PageData<'_>> {
        let run = self.input.run();
        let sources = SourceIndex::new(&run.program);
        let code = PageCode::new(self, &sources);
        let steps = test_list::steps_by_test(self);
        let warnings = self.warnings.iter().cloned();
        Ok(PageData {
            code: code.data(self),
            granularity: self.granularity,
            causes: causes::all(self, &code)?,
            tests: test_list::all(self, &sources, &steps),
            warnings: warnings.chain(notes::on_stopping_early(run)).collect(),
            matrix: Matrix::new(&code, &run.tests, &steps)?,
        })
    }

    /// The place of one of the run's tests among them, which is its number on the page.
    fn test_number(&self, test: &Test) -> usize {
        self.input
            .run()
            .index_of(test)
            .expect("the test is the run's") as usize
    }
}
