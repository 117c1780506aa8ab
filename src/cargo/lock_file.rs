//! What a `Cargo.lock` says.

use serde::Deserialize;

use super::Workspace;

#[derive(Deserialize)]
pub struct LockedPackage {
    pub name: String,
    pub version: String,
    /// None for a package that is found by its path.
    pub source: Option<String>,
    /// Each is a name, and then a version if the name alone is not enough.
    #[serde(default)]
    dependencies: Vec<String>,
}

/// None if `text` is no lock file.
pub fn locked_packages(text: &str) -> Option<Vec<LockedPackage>> {
    #[derive(Deserialize)]
    struct Lock {
        package: Vec<LockedPackage>,
    }
    toml::from_str(text).ok().map(|Lock { package }| package)
}

/// Whether any package from elsewhere depends on a member, as through `[patch]`. The wrapper never
/// sees such a package, which might be a proc macro. If that is unclear, the answer is yes.
pub fn is_used_from_outside(workspace: &Workspace) -> bool {
    let uses_member = |locked: &LockedPackage| {
        (locked.dependencies.iter()).any(|entry| is_member(workspace, entry))
    };
    outsiders(workspace).is_none_or(|outsiders| outsiders.iter().any(uses_member))
}

/// Whether any package that is no member is found by its path. If that is unclear, the answer is yes.
pub fn has_local_outsiders(workspace: &Workspace) -> bool {
    outsiders(workspace).is_none_or(|all| all.iter().any(|locked| locked.source.is_none()))
}

fn outsiders(workspace: &Workspace) -> Option<Vec<LockedPackage>> {
    let text = fs_err::read_to_string(workspace.root().join("Cargo.lock")).ok()?;
    let mut packages = locked_packages(&text)?;
    packages.retain(|locked| locked.source.is_some() || !is_member(workspace, &locked.name));
    Some(packages)
}

/// Takes a name, and perhaps a version after it.
fn is_member(workspace: &Workspace, entry: &str) -> bool {
    let mut words = entry.split(' ');
    let (name, version) = (words.next(), words.next());
    (workspace.metadata.packages.iter()).any(|member| {
        name == Some(member.name.as_str())
            && version.is_none_or(|version| version == member.version.to_string())
    })
}
