//! The parts of cargo's configuration that we override, and so must honour ourselves.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cargo_config2::{Config, PathAndArgs, ResolveOptions, Walk};
use toml::{Table, Value};

use super::Selection;

/// Cargo has refused any cycle by now, so this only guards against one made since.
const MOST_FILES: usize = 64;
const LAYER: &str = "layer";
/// The keys of `[build]` that [`Toolchain`] depends on.
const BUILD_KEYS: [&str; 6] = [
    "rustc",
    "rustc-wrapper",
    "rustc-workspace-wrapper",
    "rustdoc",
    "rustflags",
    "target",
];

/// The platform and tools that cargo would use.
#[derive(Clone, Debug)]
pub struct Toolchain {
    pub host: String,
    /// The triple that the tests are built for.
    pub target: String,
    pub rustc: PathBuf,
    pub rustdoc: PathBuf,
    pub workspace_wrapper: Option<PathBuf>,
    /// The user's runner with its arguments, or nothing.
    pub runner: Vec<OsString>,
    /// The same for binaries that are built for the host.
    pub host_runner: Vec<OsString>,
    has_rustc_wrapper: bool,
    pub minor_version: u32,
    /// The pairs given to `--remap-path-prefix`.
    pub remaps: Vec<(String, String)>,
}

impl Toolchain {
    pub fn configured(selection: &Selection) -> Result<Self> {
        let layers = Layers::read(selection).context("could not read cargo's configuration")?;
        let config = layers
            .load()
            .context("could not read cargo's configuration")?;
        let target = match &config.build_target_for_config(selection.list_targets())?[..] {
            [target] => target.clone(),
            _ => {
                bail!("the tests are built for several targets; give a single --target")
            }
        };
        // An empty value disables a tool.
        let tool = |path: &Option<PathBuf>| {
            let path = path
                .as_deref()
                .filter(|path| !path.as_os_str().is_empty())?;
            Some(layers.real(path))
        };
        let to_words = |runner: Option<PathAndArgs>| match runner {
            Some(runner) => [vec![layers.real(&runner.path).into()], runner.args].concat(),
            None => Vec::new(),
        };
        Ok(Self {
            host: config.host_triple()?.to_owned(),
            target: target.triple().to_owned(),
            rustc: tool(&config.build.rustc).unwrap_or_else(|| "rustc".into()),
            rustdoc: tool(&config.build.rustdoc).unwrap_or_else(|| "rustdoc".into()),
            workspace_wrapper: tool(&config.build.rustc_workspace_wrapper),
            runner: to_words(config.runner(&target)?),
            host_runner: to_words(config.runner(config.host_triple()?)?),
            has_rustc_wrapper: tool(&config.build.rustc_wrapper).is_some(),
            minor_version: config.cargo_version()?.minor,
            remaps: remaps_in(&config.rustflags(&target)?.unwrap_or_default().flags),
        })
    }

    /// Returns the full path of rustc if the user has a compiler wrapper, and cargo would give it
    /// only the name. Under rustup, cargo finds the full path itself.
    pub(super) fn resolve_wrapped_rustc(&self) -> Option<PathBuf> {
        if !self.has_rustc_wrapper
            || self.rustc != Path::new("rustc")
            || std::env::var_os("RUSTUP_TOOLCHAIN").is_some()
        {
            return None;
        }
        let file_name = self.rustc.with_extension(std::env::consts::EXE_EXTENSION);
        std::env::split_paths(&std::env::var_os("PATH")?)
            .map(|directory| directory.join(&file_name))
            .find(|path| path.is_absolute() && path.is_file())
    }
}

/// Returns whether `table` sets a tool that our shims or our wrapper replace.
pub(super) fn overrides_tool(table: &Table) -> bool {
    let build = table.get("build");
    let targets = table.get("target").and_then(Value::as_table);
    ["rustdoc", "rustc-workspace-wrapper"]
        .iter()
        .any(|key| build.is_some_and(|build| build.get(key).is_some()))
        || targets.is_some_and(|targets| {
            targets
                .values()
                .any(|target| target.get("runner").is_some())
        })
}

/// `cargo_config2` knows nothing of `include` and `--config`, and rejects some values of keys that
/// we don't need. So we write the keys that we need as files in nested directories, which it merges
/// with the same precedence.
struct Layers {
    directory: tempfile::TempDir,
    /// Each layer's folder, and the folder that its relative paths really start from. The
    /// strongest is first.
    bases: Vec<(PathBuf, PathBuf)>,
}

impl Layers {
    fn read(selection: &Selection) -> Result<Self> {
        let here = std::env::current_dir()?;
        let mut files = Vec::new();
        for value in selection.list_config_values().iter().rev() {
            match value.parse::<Table>() {
                // Relative paths in it start from the working directory.
                Ok(table) => files.push((here.join(".cargo/config.toml"), table)),
                Err(_) => add_with_includes(&here.join(value), &mut files)?,
            }
        }
        // It would take precedence over our shims, and `Selection` can only drop a whole value.
        let is_file = |path: &PathBuf| !path.ends_with(".cargo/config.toml");
        if let Some((path, _)) = files
            .iter()
            .find(|(path, table)| is_file(path) && overrides_tool(table))
        {
            bail!(
                "`--config {}` sets a runner, rustdoc or a workspace wrapper; pass that key as `--config KEY=VALUE`, or set it in .cargo/config.toml",
                path.display()
            );
        }
        let cargo_home = super::find_cargo_home();
        for path in Walk::with_cargo_home(&here, cargo_home) {
            add_with_includes(&path, &mut files)?;
        }
        let mut layers = Self {
            directory: create_private_directory()?,
            bases: Vec::new(),
        };
        let mut folder = layers.directory.path().to_owned();
        for (path, mut table) in files.into_iter().rev() {
            // Other tables can hold tokens.
            table.retain(|key, _| ["build", "target"].contains(&key));
            if let Some(Value::Table(build)) = table.get_mut("build") {
                build.retain(|key, _| BUILD_KEYS.contains(&key));
            }
            folder.push(LAYER);
            fs_err::create_dir_all(folder.join(".cargo"))?;
            fs_err::write(folder.join(".cargo/config.toml"), table.to_string())?;
            let base = path.ancestors().nth(2).unwrap_or(&path);
            layers.bases.push((folder.clone(), base.to_owned()));
        }
        // Paths in variables start from the working directory.
        folder.push(LAYER);
        fs_err::create_dir(&folder)?;
        layers.bases.push((folder, here));
        layers.bases.reverse();
        Ok(layers)
    }

    fn load(&self) -> Result<Config> {
        let variables = std::env::vars_os().filter(|(name, _)| name != "CARGO_BUILD_JOBS");
        let options = ResolveOptions::default().cargo_home(None).env(variables);
        Ok(Config::load_with_options(&self.bases[0].0, options)?)
    }

    fn real(&self, path: &Path) -> PathBuf {
        let mut bases = self.bases.iter();
        let rebased =
            bases.find_map(|(layer, base)| Some(base.join(path.strip_prefix(layer).ok()?)));
        rebased.unwrap_or_else(|| path.to_owned())
    }
}

/// The arguments of a runner can be secret.
fn create_private_directory() -> std::io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("faultloc").tempdir()
}

/// Adds the strongest first: a file beats those that it includes, and a later include an earlier.
fn add_with_includes(path: &Path, files: &mut Vec<(PathBuf, Table)>) -> Result<()> {
    ensure!(files.len() < MOST_FILES, "it has over {MOST_FILES} files");
    let table: Table = fs_err::read_to_string(path)?.parse()?;
    let entries = table.get("include").and_then(Value::as_array);
    let names = (entries.into_iter().flatten())
        .filter_map(|entry| entry.get("path").unwrap_or(entry).as_str());
    // A missing file is optional, or cargo would have refused it.
    let included: Vec<_> = (names.map(|name| path.with_file_name("").join(name)))
        .filter(|path| path.exists())
        .collect();
    files.push((path.to_owned(), table));
    (included.iter().rev()).try_for_each(|path| add_with_includes(path, files))
}

fn remaps_in(rustflags: &[String]) -> Vec<(String, String)> {
    let mut flags = rustflags.iter();
    let mut remaps = Vec::new();
    while let Some(flag) = flags.next() {
        let pair = match flag.strip_prefix("--remap-path-prefix") {
            Some("") => flags.next().map(String::as_str),
            attached => attached.and_then(|rest| rest.strip_prefix('=')),
        };
        remaps.extend(
            pair.and_then(|pair| pair.rsplit_once('='))
                .map(|(from, to)| (from.to_owned(), to.to_owned())),
        );
    }
    remaps
}
