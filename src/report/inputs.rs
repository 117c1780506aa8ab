//! Changed manifests, lock files, flags and data files, as suspects.

use serde::Serialize;

use super::Viewpoint;
use crate::analysis::Clues;
use crate::spectrum::{InputKind, InputUndoing, Run};
use crate::text::{counted, escape_controls, listed, shortened};

#[derive(Serialize)]
pub(super) struct SuspectInput {
    kind: InputKind,
    /// Empty for flags.
    pub file: String,
    pub line: u32,
    /// All that there is to say of it, but for its place.
    pub description: String,
    /// Whether it comes before the ranked blocks.
    pub is_likeliest: bool,
}

impl SuspectInput {
    pub fn all(clues: &Clues<'_>, run: &Run) -> Vec<Self> {
        let undoings = Vec::from_iter(run.probe.iter().flat_map(|probe| &probe.undone_inputs));
        let suspects = clues.inputs.iter().map(|input| {
            let mut description = format!("changed {}", clues.narrowest.when());
            if !input.detail.is_empty() {
                description += &format!(" ({})", shortened(&input.detail, 200));
            }
            let own = undoings
                .iter()
                .filter(|own| own.paths.contains(&input.path));
            let smallest = own.min_by_key(|own| own.paths.len());
            if let Some(undoing) = smallest {
                description += &format!("; {}", result(undoing, &input.path));
            }
            Self {
                kind: input.kind,
                file: input.path.clone(),
                line: input.line,
                description: escape_controls(&description),
                is_likeliest: smallest.map_or(!clues.is_explained_by_code, |own| own.cured > 0),
            }
        });
        suspects.collect()
    }

    /// "Cargo.toml:7:1", as it can be clicked.
    pub fn location(&self, viewpoint: &Viewpoint) -> String {
        match self.kind {
            InputKind::Flags => "the flags".to_owned(),
            _ => escape_controls(&format!("{}:{}:1", viewpoint.path(&self.file), self.line)),
        }
    }

    pub fn sentence(&self, viewpoint: &Viewpoint) -> String {
        format!("{}: {}", self.location(viewpoint), self.description)
    }
}

fn result(undoing: &InputUndoing, own_path: &str) -> String {
    let others = undoing.paths.iter().filter(|path| *path != own_path);
    let others = listed(
        others.map(|path| if path.is_empty() { "the flags" } else { path }),
        3,
    );
    let what = match others.is_empty() {
        true => "that".to_owned(),
        false => format!("that and {others}"),
    };
    let tried = counted(undoing.tried as usize, "failing test");
    match undoing.cured {
        0 => format!("undoing {what} cures nothing"),
        cured => format!("undoing {what} makes {cured} of {tried} pass"),
    }
}
