//! Several runs in one workspace, with edits between them.

mod changes;
#[cfg(target_os = "linux")]
mod stopping;

use crate::project::Project;

impl Project {
    #[track_caller]
    fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{old} is not in {path}");
        self.write(path, text.replace(old, new));
    }
}
