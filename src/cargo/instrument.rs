//! Installing the compiler wrapper, with the flags and objects that it adds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::messages::get_package_name;
use super::workspace::cargo_program;
use super::{
    Alteration, BuildMessages, Directories, NestedCargo, Relocation, Shim, Toolchain, Workspace,
    programs,
};

/// The `LLVM_PROFILE_FILE` for a process whose coverage nobody wants.
pub const NO_PROFILE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// Beside the wrapper, so that it needs no variable to reach it through a compiler cache.
const SETTINGS_FILE: &str = "settings.json";
const DEFAULT_PATH_SYMBOL: &str = "cargo_faultloc_default_profile_path";
const RECORDER: &str = include_str!("recorder.rs");
const RECORDED_TARGETS: [&str; 2] = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];

/// An installed wrapper.
#[derive(Debug)]
pub struct Instrumentation {
    pub(super) folder: PathBuf,
    settings: WrapperSettings,
    /// Where a process that has lost `LLVM_PROFILE_FILE` writes. With none, it writes to its
    /// working directory.
    pub stray_profiles: Option<PathBuf>,
    /// Absent if the workspace has no program for a test to build.
    pub nested_cargo: Option<NestedCargo>,
}

/// What the shims need to know of a build.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WrapperSettings {
    pub compiling: Compiling,
    pub directories: Directories,
    pub root: PathBuf,
    pub cargo: PathBuf,
    /// The crate names of the members that can be linked.
    pub libraries: Vec<String>,
}

/// Everything that decides what the wrapper makes of a crate.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Compiling {
    pub flags: Vec<String>,
    /// The flags for the tests of a proc macro in a cross build, which cargo builds for the host.
    pub host_test_flags: Vec<String>,
    pub target: String,
    /// Whether crates built for the host only ever run inside the build.
    pub is_cross: bool,
    pub users_wrapper: Option<PathBuf>,
    pub relocation: Option<Relocation>,
    stands_in_for_cargo: bool,
}

impl WrapperSettings {
    fn new(workspace: &Workspace, toolchain: &Toolchain, directories: &Directories) -> Self {
        Self {
            compiling: Compiling {
                flags: Vec::new(),
                host_test_flags: Vec::new(),
                target: toolchain.target.clone(),
                is_cross: toolchain.target != toolchain.host,
                users_wrapper: toolchain.workspace_wrapper.clone(),
                relocation: None,
                stands_in_for_cargo: false,
            },
            directories: directories.clone(),
            root: workspace.root().to_owned(),
            cargo: cargo_program().into(),
            libraries: (workspace
                .metadata
                .packages
                .iter()
                .flat_map(|package| &package.targets))
            .filter(|target| target.is_lib() || target.is_rlib() || target.is_dylib())
            .map(|target| target.name.replace('-', "_"))
            .collect(),
        }
    }

    /// Those in the folder that holds `path`.
    pub fn beside(path: &Path) -> Result<Self> {
        let bytes = fs_err::read(path.with_file_name(SETTINGS_FILE))?;
        Ok(serde_json::from_slice(&bytes)?)
    }

    /// Makes a cargo subcommand build through the wrapper in `folder`, into our directories.
    pub fn apply(&self, cargo: &mut Command, folder: &Path) -> Result<()> {
        self.directories.apply(cargo)?;
        // Unlike the variable, which would beat it, this does not reach the programs that cargo runs.
        let wrapper = serde_json::to_string(&Shim::Rustc.path(folder))?;
        cargo
            .arg(format!("--config=build.rustc-workspace-wrapper={wrapper}"))
            .env_remove("RUSTC_WORKSPACE_WRAPPER");
        Ok(())
    }

    /// What `env!("CARGO")` should give.
    pub fn cargo_for_tests(&self, wrapper: &Path) -> Option<PathBuf> {
        let folder = wrapper
            .parent()
            .filter(|_| self.compiling.stands_in_for_cargo)?;
        Some(NestedCargo::named_shim(folder))
    }

    /// Cargo rebuilds when the wrapper's path changes, and cannot see what the wrapper adds. So the
    /// name depends on these settings, and on `others`.
    ///
    /// It depends on the root too. Cargo does not rebuild a workspace that has moved, or that shares
    /// a target directory with a copy, though the coverage mapping then points into the wrong tree.
    fn create_folder(&self, parent: &Path, others: impl Serialize) -> Result<PathBuf> {
        let identity = xxh3_64(&serde_json::to_vec(&(&self.compiling, &self.root, others))?);
        let folder = parent.join(format!("wrapper-{identity:016x}"));
        Shim::Rustc.install(&folder)?;
        Ok(folder)
    }

    fn save(self, folder: PathBuf, stray_profiles: Option<PathBuf>) -> Result<Instrumentation> {
        fs_err::write(folder.join(SETTINGS_FILE), serde_json::to_vec(&self)?)?;
        let nested_cargo =
            (self.compiling.stands_in_for_cargo).then(|| NestedCargo::install(&folder));
        Ok(Instrumentation {
            nested_cargo: nested_cargo.transpose()?,
            folder,
            settings: self,
            stray_profiles,
        })
    }
}

impl Instrumentation {
    pub(super) fn install(
        workspace: &Workspace,
        toolchain: &Toolchain,
        directories: &Directories,
    ) -> Result<Self> {
        let mut settings = WrapperSettings::new(workspace, toolchain, directories);
        settings.compiling.flags = coverage_flags(&toolchain.target);
        settings.compiling.host_test_flags = coverage_flags(&toolchain.host);
        settings.compiling.stands_in_for_cargo =
            programs::relative_paths(workspace).next().is_some();
        let our_directory = workspace.our_directory();
        let folder = settings.create_folder(&our_directory, RECORDER)?;

        // LLVM's profile patterns have no way to write a literal `%`.
        let stray_profiles = Some(our_directory.join("stray")).filter(|path| {
            toolchain.target.contains("-linux-") && !path.to_string_lossy().contains('%')
        });
        let (default_path, recorder) = rayon::join(
            || (stray_profiles.as_ref()).map(|stray| default_path_flags(&folder, stray, toolchain)),
            || {
                (RECORDED_TARGETS.contains(&&*toolchain.target))
                    .then(|| recorder_flags(&folder, toolchain))
            },
        );
        for flags in default_path.into_iter().chain(recorder) {
            settings.compiling.flags.extend(flags?);
        }
        settings.save(folder, stray_profiles)
    }

    /// A wrapper that adds no coverage, and compiles the alteration's copy of the workspace.
    pub(super) fn install_altering(
        workspace: &Workspace,
        alteration: &Alteration<'_>,
        toolchain: &Toolchain,
        directories: &Directories,
    ) -> Result<Self> {
        let Alteration {
            support_name,
            support_source,
            ..
        } = alteration;
        let mut settings = WrapperSettings::new(workspace, toolchain, directories);
        settings.compiling.flags = vec!["--cap-lints=allow".into(), "-Cdebuginfo=0".into()];
        settings.compiling.relocation = Some(alteration.relocation.clone());
        settings.compiling.is_cross |= alteration.spares_host;
        let version = Command::new(&toolchain.rustc)
            .arg("-vV")
            .output()
            .context("could not run rustc")?;
        let folder =
            settings.create_folder(alteration.directory, (support_source, version.stdout))?;
        let library = folder.join(format!("lib{support_name}.rlib"));
        let name = format!("--crate-name={support_name}");
        toolchain.compile_once(support_source, &[&name, "-Copt-level=1"], &library)?;
        settings.compiling.flags.extend([
            format!("--extern={support_name}={}", library.display()),
            format!("-Ldependency={}", folder.display()),
        ]);
        settings.save(folder, None)
    }

    /// Returns whether instrumented programs record the stack of each panic.
    pub fn has_recorder(&self) -> bool {
        RECORDED_TARGETS.contains(&&*self.settings.compiling.target)
    }

    /// Returns what the wrapper adds to a compiler command with `arguments`. Doctests need the same.
    pub fn list_flags<'a>(&self, arguments: impl Iterator<Item = &'a str>) -> Vec<String> {
        adapt_to_linker(&self.settings.compiling.flags, arguments)
    }

    /// Gives each member's stamp the modification time of its artifact in `user_build`.
    ///
    /// The wrapper makes each crate depend on its stamp. So when cargo rebuilds the user's crate, it
    /// rebuilds ours too, even if the only change is one that cargo doesn't track, such as a file
    /// that a proc macro reads.
    pub(super) fn update_build_stamps(
        &self,
        workspace: &Workspace,
        user_build: &BuildMessages,
    ) -> Result<()> {
        let mut times = BTreeMap::new();
        for artifact in user_build.list_member_artifacts(&workspace.metadata) {
            let package = get_package_name(artifact, &workspace.metadata);
            let path = get_stamp_path(&self.folder, &package, &artifact.target.name);
            let output = artifact
                .filenames
                .first()
                .and_then(|file| file.metadata().ok());
            let latest = times.entry(path).or_default();
            *latest = output
                .and_then(|output| output.modified().ok())
                .max(*latest);
        }
        for (path, time) in times {
            if let Some(time) = time {
                fs_err::File::create(path)?.file().set_modified(time)?;
            }
        }
        Ok(())
    }

    pub(super) fn apply(&self, cargo: &mut Command) -> Result<()> {
        self.settings.apply(cargo, &self.folder)
    }
}

impl Toolchain {
    /// Compiles a library of one file, unless `output` is there already.
    fn compile_once(&self, text: &str, flags: &[&str], output: &Path) -> Result<()> {
        if output.exists() {
            return Ok(());
        }
        let source = output.with_extension("rs");
        fs_err::write(&source, text)?;
        let mut rustc = Command::new(&self.rustc);
        rustc
            .args([
                "--crate-type=lib",
                "--edition=2021",
                "--target",
                &self.target,
            ])
            .args(flags);
        let compiled = rustc
            .arg(&source)
            .arg("-o")
            .arg(output)
            .output()
            .context("could not run rustc")?;
        ensure!(
            compiled.status.success(),
            "rustc cannot compile for {}:\n{}",
            self.target,
            String::from_utf8_lossy(&compiled.stderr).trim()
        );
        Ok(())
    }
}

pub(super) fn get_stamp_path(wrapper_directory: &Path, package: &str, crate_name: &str) -> PathBuf {
    wrapper_directory.join(format!("{package}.{}.stamp", crate_name.replace('-', "_")))
}

/// `-Wl,` is understood only by a compiler driver. If `arguments` name a linker that rustc starts
/// directly, such as rust-lld, this passes the options in `flags` without that prefix.
pub(super) fn adapt_to_linker<'a>(
    flags: &[String],
    arguments: impl Iterator<Item = &'a str>,
) -> Vec<String> {
    const DRIVER_PREFIX: &str = "-Clink-arg=-Wl,";
    let linker = arguments
        .filter_map(|word| word.trim_start_matches("-C").strip_prefix("linker="))
        .last();
    let name = linker.and_then(|path| Path::new(path).file_name()?.to_str());
    let is_direct = name.is_some_and(|name| {
        name.split(['-', '.'])
            .any(|part| ["ld", "lld", "mold"].contains(&part))
    });
    let mut adapted = Vec::new();
    for flag in flags {
        match flag.strip_prefix(DRIVER_PREFIX) {
            Some(options) if is_direct => {
                adapted.extend(
                    options
                        .split(',')
                        .map(|option| format!("-Clink-arg={option}")),
                );
            }
            _ => adapted.push(flag.clone()),
        }
    }
    adapted
}

fn coverage_flags(target: &str) -> Vec<String> {
    let mut flags = vec![
        "-Cinstrument-coverage".to_owned(),
        // Backtraces need lines, and more would slow the build, whatever the profile says.
        "-Cdebuginfo=line-tables-only".to_owned(),
        // A frame inside a macro must point into the function that uses it, as regions do.
        "-Ccollapse-macro-debuginfo=yes".to_owned(),
        "-Cstrip=none".to_owned(),
    ];
    // Continuous mode keeps the counters in the profile itself, where they survive any death.
    if target.contains("-apple-") {
        // The linker warns of an alignment above the size of a page.
        let page = if target.starts_with("x86_64") {
            "0x1000"
        } else {
            "0x4000"
        };
        let sections = ["__llvm_prf_cnts", "__llvm_prf_data", "__llvm_prf_bits"];
        flags.extend(
            sections.map(|section| format!("-Clink-arg=-Wl,-sectalign,__DATA,{section},{page}")),
        );
    } else {
        flags.push("-Cllvm-args=-runtime-counter-relocation".to_owned());
    }
    flags
}

/// Links in a default for the profile's path. rustc's own default would litter the user's tree
/// whenever a test starts a program with a cleared environment.
fn default_path_flags(
    directory: &Path,
    stray_profiles: &Path,
    toolchain: &Toolchain,
) -> Result<[String; 2]> {
    let pattern = format!("{}/%m.profraw\0", stray_profiles.display());
    // The pattern is in the name because the target directory may have been moved.
    let object = directory.join(format!(
        "default-path-{:016x}.o",
        xxh3_64(pattern.as_bytes())
    ));
    let (length, bytes) = (pattern.len(), pattern.as_bytes());
    let text = format!(
        "#![no_std] #[no_mangle] pub static {DEFAULT_PATH_SYMBOL}: [u8; {length}] = {bytes:?};"
    );
    toolchain.compile_once(&text, &["--crate-name=default_path", "--emit=obj"], &object)?;
    Ok([
        format!("-Clink-arg={}", object.display()),
        format!("-Clink-arg=-Wl,--defsym=__llvm_profile_filename={DEFAULT_PATH_SYMBOL}"),
    ])
}

fn recorder_flags(folder: &Path, toolchain: &Toolchain) -> Result<[String; 2]> {
    let object = folder.join("recorder.o");
    // Optimising removes the calls into `core`.
    let flags = [
        "--crate-name=recorder",
        "--emit=obj",
        "-O",
        "--cap-lints=allow",
    ];
    toolchain.compile_once(RECORDER, &flags, &object)?;
    Ok([
        format!("-Clink-arg={}", object.display()),
        "-Clink-arg=-Wl,--wrap=_Unwind_RaiseException,--wrap=exit".to_owned(),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn direct_linker_gets_options_without_the_driver_prefix() {
        let flags = ["-Clink-arg=-Wl,--a,--b".to_owned()];
        for (arguments, is_direct) in [
            ("-C linker=rust-lld", true),
            ("-Clinker=/usr/bin/ld.lld", true),
            ("-C linker=clang", false),
            ("-C opt-level=1", false),
        ] {
            let expected = if is_direct {
                "-Clink-arg=--a -Clink-arg=--b"
            } else {
                &flags[0]
            };
            assert_eq!(
                adapt_to_linker(&flags, arguments.split(' ')).join(" "),
                expected
            );
        }
    }
}
