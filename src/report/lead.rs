//! The changes that `--probe` found to make failing tests pass, as diffs.

use serde::Serialize;
use similar::TextDiff;

use super::CauseReport;
use super::excerpt::Room;
use super::outcome::TestNames;
use crate::source::Lines;
use crate::spectrum::{ChangeKind, Edit, Lead, Location, Run, Test};
use crate::text::{counted, escape_controls, escape_lines, listed, shortened};

const CONTEXT_LINES: usize = 2;
const MOST_QUOTED_CHARACTERS: usize = 200;
const MOST_NAME_CHARACTERS: usize = 80;

#[derive(Serialize)]
pub(super) struct LeadDiff<'a> {
    kind: ChangeKind,
    /// Unified, with paths from the workspace root.
    diff: String,
    failing_cured: usize,
    passing_ran: usize,
    #[serde(rename = "cured", skip_serializing_if = "Vec::is_empty")]
    cured_names: Vec<String>,
    /// Empty if it cures all of the `failing` tests.
    #[serde(skip)]
    cured: Vec<&'a Test>,
    #[serde(skip)]
    failing: usize,
    #[serde(skip)]
    pub edits: &'a [Edit],
    /// In order, and never empty.
    #[serde(skip)]
    pub replacements: Vec<Replacement>,
}

/// One edit of a lead. Its columns count characters.
pub(super) struct Replacement {
    pub start: Location,
    pub end: (u32, u32),
    pub text: String,
}

impl<'a> LeadDiff<'a> {
    /// For each cause, the lead that cures most of its failures. Causes may share one.
    pub fn all(run: &'a Run, groups: &[CauseReport], names: &TestNames) -> Vec<Self> {
        let leads = run.probe.iter().flat_map(|probe| probe.leads());
        let mut leads =
            Vec::from_iter(leads.map(|(lead, cured)| Self::new(run, lead, cured, names)));
        let best = Vec::from_iter(
            groups
                .iter()
                .filter_map(|group| Self::best_for(&leads, group))
                .map(|best| best.edits),
        );
        leads.retain(|lead| !lead.is_partial() || best.contains(&lead.edits));
        leads
    }

    pub fn best_for<'l>(leads: &'l [Self], group: &CauseReport) -> Option<&'l Self> {
        let of_group = |lead: &&Self| {
            let is_cured =
                |test: &&&Test| lead.cured.iter().any(|&cured| std::ptr::eq(cured, **test));
            group.spectrum.failing.iter().filter(is_cured).count()
        };
        leads
            .iter()
            .filter(|lead| !lead.is_partial() || of_group(lead) > 0)
            .max_by_key(of_group)
    }

    fn new(run: &'a Run, lead: &'a Lead, cured: Option<&[u32]>, names: &TestNames) -> Self {
        let by_file = lead.edits.chunk_by(|a, b| a.file == b.file);
        let failing = run.current_failures().count();
        let cured = Vec::from_iter(
            cured
                .into_iter()
                .flatten()
                .map(|&test| &run.tests[test as usize]),
        );
        Self {
            kind: lead.kind,
            diff: by_file.map(|edits| diff(run, edits)).collect(),
            failing_cured: if cured.is_empty() {
                failing
            } else {
                cured.len()
            },
            passing_ran: lead.passing_ran as usize,
            cured_names: cured.iter().map(|test| names.of(test)).collect(),
            cured,
            failing,
            edits: &lead.edits,
            replacements: Vec::from_iter(lead.edits.iter().map(|edit| replacement(run, edit))),
        }
    }

    pub fn is_partial(&self) -> bool {
        !self.cured.is_empty()
    }

    pub fn label(&self) -> &'static str {
        if self.is_partial() {
            "partial lead"
        } else {
            "lead"
        }
    }

    /// What was seen, in a sentence. `quoted` makes the name of a test fit for the format.
    pub fn claim(&self, quoted: fn(&str) -> String) -> String {
        let how = match self.kind {
            ChangeKind::Undo => "undoing this part of your change",
            _ => "this change",
        };
        let others = match self.passing_ran {
            0 => "no passing test reaches it".to_owned(),
            1 => "does not break the one passing test that can reach it".to_owned(),
            count => format!(
                "breaks none of the {} that can reach it",
                counted(count, "passing test")
            ),
        };
        let failing = counted(self.failing, "failing test");
        if !self.is_partial() {
            return format!("{how} makes {failing} pass, and {others}");
        }
        let names = listed(
            self.cured_names
                .iter()
                .map(|name| quoted(&shortened(name, MOST_NAME_CHARACTERS))),
            2,
        );
        format!(
            "{how} makes {} of {failing} pass ({names}), and {others}",
            self.failing_cured
        )
    }

    /// The diff, safe to print. If it is cut, the last line says so, and adds `way_to_see_all`.
    pub fn lines(&self, room: Room, way_to_see_all: &str) -> Vec<String> {
        let all = self.diff.lines().count();
        let kept = if all > room.lines {
            room.lines - 1
        } else {
            all
        };
        let shown = |line| escape_lines(&shortened(line, room.characters));
        let mut lines = Vec::from_iter(self.diff.lines().take(kept).map(shown));
        if kept < all {
            let more = counted(all - kept, "more line");
            lines.push(format!("… {more}; {way_to_see_all}"));
        }
        lines
    }

    /// The claim and the change, for formats that give it one line.
    pub fn sentence(&self) -> String {
        let side = |mark| {
            let changed = self
                .diff
                .lines()
                .skip(2)
                .filter_map(|line| line.strip_prefix(mark));
            let code = Vec::from_iter(changed.map(str::trim)).join(" ");
            escape_controls(&shortened(&code, MOST_QUOTED_CHARACTERS))
        };
        let change = match (&*side('-'), &*side('+')) {
            _ if self.replacements.len() > 1 => {
                format!(
                    "it is in {} places, which `--format json` has",
                    self.replacements.len()
                )
            }
            (old, "") => format!("remove `{old}`"),
            ("", new) => format!("add `{new}`"),
            (old, new) => format!("`{old}` becomes `{new}`"),
        };
        format!("{}: {}: {change}", self.label(), self.claim(str::to_owned))
    }
}

fn replacement(run: &Run, edit: &Edit) -> Replacement {
    let file = &run.program.files[edit.file as usize];
    let lines = Lines::new(&file.text);
    let bytes = lines.range(edit.span);
    let (line, column) = lines.line_and_character(bytes.start);
    Replacement {
        start: Location {
            file: file.path.clone(),
            line,
            column,
        },
        end: lines.line_and_character(bytes.end),
        text: edit.text.clone(),
    }
}

/// Takes the edits to one file.
fn diff(run: &Run, edits: &[Edit]) -> String {
    let file = &run.program.files[edits[0].file as usize];
    let lines = Lines::new(&file.text);
    let mut changed = file.text.clone();
    for edit in edits.iter().rev() {
        changed.replace_range(lines.range(edit.span), &edit.text);
    }
    TextDiff::from_lines(&file.text, &changed)
        .unified_diff()
        .context_radius(CONTEXT_LINES)
        .header(&format!("a/{}", file.path), &format!("b/{}", file.path))
        .to_string()
}
