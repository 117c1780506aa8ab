//! One line for each suspect: for editors, and for GitHub Actions.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::account::FailureAccount;
use super::excerpt::Room;
use super::outcome::summary;
use super::{ListedSuspect, Report, notes};
use crate::text::{escape_controls, listed, percent, shortened};

/// GitHub shows no more than this many annotations of one level from a step.
const MOST_ANNOTATIONS: usize = 10;
const MOST_NAMES: usize = 10;
const ROOM_OF_A_FAILURE: Room = Room {
    lines: 24,
    characters: 200,
};

impl Report<'_> {
    /// `path:line:column: text` lines and nothing else. [`Report::remarks`] has the rest.
    pub fn short(&self) -> String {
        let line = |listed: &ListedSuspect| {
            let location = self.input.location(listed.suspect);
            format!("{location}: {}\n", self.sentence(listed))
        };
        let inputs = self.groups.iter().flat_map(|group| &group.inputs);
        let files = inputs.filter(|input| input.is_likeliest && !input.file.is_empty());
        let files = files.map(|input| {
            format!(
                "{}: #0 {}\n",
                input.location(self.input.viewpoint),
                input.description
            )
        });
        let lead = self.lead_lines().map(|line| line + "\n");
        (files.chain(lead).chain(self.ranking().iter().map(line))).collect()
    }

    /// Everything that qualifies the ranking, for formats that have no place of their own for it.
    pub fn remarks(&self) -> Vec<String> {
        let unsteady = self.unsteady_tests().map(|(test, behaviour)| {
            let outcome = test.outcome.name();
            format!("{} is {outcome}: it {behaviour}", self.names.of(test))
        });
        let notes = self.groups.iter().flat_map(|group| {
            let tests = group.spectrum.failing.iter();
            let tests = listed(tests.map(|test| self.names.of(test)), 1);
            (group.notes.iter()).map(move |note| format!("{tests}: {note}"))
        });
        (self
            .general_remarks()
            .into_iter()
            .chain(notes)
            .chain(unsteady))
        .collect()
    }

    /// The leads' lines of [`Report::short`]. Their place comes before any suspect's.
    pub fn lead_lines(&self) -> impl Iterator<Item = String> {
        self.leads.iter().map(|lead| {
            let location = self.input.viewpoint.location(&lead.replacements[0].start);
            format!("{location}: #0 {}", lead.sentence())
        })
    }

    /// Those that are not about the ranked blocks.
    pub(super) fn general_remarks(&self) -> Vec<String> {
        let inputs = self.groups.iter().flat_map(|group| &group.inputs);
        let inputs = BTreeSet::from_iter(inputs.map(|input| input.sentence(self.input.viewpoint)));
        self.run_remarks().into_iter().chain(inputs).collect()
    }

    /// Those that are about no suspect at all.
    pub(super) fn run_remarks(&self) -> Vec<String> {
        let older = listed(
            self.older_failures().iter().map(|test| self.names.of(test)),
            MOST_NAMES,
        );
        let older =
            (!older.is_empty()).then(|| format!("already failing, and not ranked: {older}"));
        let own = notes::on_stopping_early(self.input.run())
            .into_iter()
            .chain(notes::on_probe(self.input.run()))
            .chain(older);
        self.warnings.iter().cloned().chain(own).collect()
    }

    /// Workflow commands: an error for each failing test, and a warning for each suspect.
    pub fn github(&self) -> String {
        let Report { input, .. } = self;
        let mut commands = String::new();
        let failing = self.groups.iter().flat_map(|group| &group.spectrum.failing);
        let older = self.older_failures();
        for test in failing.chain(&older).take(MOST_ANNOTATIONS) {
            let account = FailureAccount::of(test, input.run());
            let mut properties = Vec::new();
            let site = account.caller.or(account.place());
            if let Some(site) = site.filter(|s| input.run().program.find_file(&s.file).is_some()) {
                properties.push(("file", input.viewpoint.path(&site.file)));
                properties.push(("line", site.line.to_string()));
            }
            properties.push(("title", format!("{} failed", self.names.of(test))));
            let message = self.account_lines(&account, ROOM_OF_A_FAILURE).join("\n");
            commands += &workflow_command("error", &properties, &message);
        }
        for lead in &self.leads {
            let start = &lead.replacements[0].start;
            let properties = [
                ("file", input.viewpoint.path(&start.file)),
                ("line", start.line.to_string()),
                (
                    "title",
                    format!("A {}, which need not be the right fix", lead.label()),
                ),
            ];
            let diff = lead.lines(ROOM_OF_A_FAILURE, &self.way_to_see_all());
            let message = format!("{}\n{}", lead.claim(str::to_owned), diff.join("\n"));
            commands += &workflow_command("notice", &properties, &message);
        }
        for listed in self.ranking() {
            let suspect = listed.suspect;
            let mut properties = vec![
                ("file", input.viewpoint.path(&suspect.file.path)),
                ("line", suspect.start.0.to_string()),
                ("endLine", suspect.end.0.to_string()),
            ];
            // GitHub takes columns only within one line.
            if suspect.start.0 == suspect.end.0 {
                properties.push(("col", suspect.start.1.to_string()));
                properties.push(("endColumn", suspect.end.1.to_string()));
            }
            properties.push(("title", format!("Suspect #{}", listed.rank)));
            commands += &workflow_command("warning", &properties, &self.sentence(&listed));
        }
        for remark in [summary(&input.run().tests)]
            .into_iter()
            .chain(self.remarks())
        {
            commands += &workflow_command("notice", &[("title", "faultloc".into())], &remark);
        }
        commands
    }

    /// All that there is to say of a suspect, on one line.
    pub(super) fn sentence(&self, one: &ListedSuspect) -> String {
        let ListedSuspect { group, suspect, .. } = one;
        let mut text = suspect.place.to_string();
        if self.groups.len() > 1 {
            let tests = group.spectrum.failing.iter();
            let tests = listed(tests.map(|test| shortened(&self.names.of(test), 80)), 1);
            _ = write!(text, " for {tests},");
        }
        let function = escape_controls(&suspect.function.name);
        let (chance, evidence) = (percent(suspect.chance), self.evidence(group, suspect));
        _ = write!(text, " in {function}: {chance} chance; {evidence}");
        if let Some(why) = group.why(suspect.block) {
            _ = write!(text, "; {why}");
        }
        if let Some(commit) = self.input.commit_in_words(suspect) {
            _ = write!(text, "; from commit {commit}");
        }
        if self.input.has_changed(suspect) {
            text += " (the file has changed since the run)";
        }
        text
    }
}

/// Escapes as GitHub's own toolkit does, so that no text can end the command or start another.
fn workflow_command(level: &str, properties: &[(&str, String)], message: &str) -> String {
    let escaped = |text: &str| {
        text.replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A")
    };
    let properties: Vec<_> = (properties.iter())
        .map(|(key, value)| {
            let value = escaped(&escape_controls(value));
            format!("{key}={}", value.replace(':', "%3A").replace(',', "%2C"))
        })
        .collect();
    format!("::{level} {}::{}\n", properties.join(","), escaped(message))
}
