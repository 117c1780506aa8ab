//! The compiler wrapper, which changes how the code under test is compiled, and nothing else.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

use super::Relocation;
use super::altered::REFUSAL_TO_LINK;
use super::dep_info::add_dependency;
use super::instrument::{WrapperSettings, adapt_to_linker, get_stamp_path};
use super::nested::deny_sandboxed_build;
use super::stand_in::{COMPILING_VARIABLE, is_within_build};

/// The wrapper's `main`. `command_line` is rustc's path and then its arguments.
pub fn wrap_rustc(wrapper: &Path, command_line: Vec<OsString>) -> Result<ExitStatus> {
    let settings = WrapperSettings::beside(wrapper)?;
    let arguments = Arguments(super::files::expand_argument_files(&command_line)?);
    let users_wrapper = settings.compiling.users_wrapper.iter().map(OsString::from);
    let words: Vec<_> = users_wrapper.chain(command_line).collect();
    let (program, words) = words.split_first().context("cargo named no compiler")?;
    let compiler = || {
        let mut command = Command::new(program);
        command.env(COMPILING_VARIABLE, "1");
        command
    };
    let failed = || format!("could not run {}", program.display());
    let unchanged = || compiler().args(words).status().with_context(failed);
    let links_altered_code = settings.compiling.relocation.is_some()
        && !settings.compiling.is_cross
        && arguments.link_any_of(&settings.libraries);
    ensure!(
        is_within_build() || !(links_altered_code && arguments.are_for_part_of_build()),
        REFUSAL_TO_LINK
    );
    if !is_within_build() && settings.compiling.is_cross && arguments.are_for_host_test() {
        let flags = adapt_to_linker(&settings.compiling.host_test_flags, arguments.words());
        return compiler()
            .args(words)
            .args(flags)
            .status()
            .with_context(failed);
    }
    if is_within_build() || !arguments.are_for_code_under_test(&settings) {
        return unchanged();
    }

    deny_sandboxed_build()?;

    let mut command = compiler();
    let mut variables = Vec::new();
    match &settings.compiling.relocation {
        Some(relocation) => {
            redirect(&mut command, words, relocation)?;
            variables.extend(relocation.variables(std::env::vars_os()));
            // A probe builds the same crates many times, whatever suits the user's own builds.
            if arguments.codegen_options("incremental").next().is_none() {
                let cache = wrapper.with_file_name("incremental");
                command.arg(OsString::from_iter([
                    "-Cincremental=".as_ref(),
                    cache.as_os_str(),
                ]));
            }
        }
        None if arguments.are_for_freestanding_program() => return unchanged(),
        None => _ = command.args(words),
    }
    if let Some(cargo) = settings.cargo_for_tests(wrapper) {
        variables.push(("CARGO".into(), cargo.into()));
    }
    command.args(adapt_to_linker(
        &settings.compiling.flags,
        arguments.words(),
    ));
    command.envs(variables.iter().cloned());

    let status = if arguments.value_of("--crate-type") == Some("bin") {
        let output = command
            .stdout(Stdio::inherit())
            .output()
            .with_context(failed)?;
        // A program with its own start-up code or linker script may have no room for a runtime.
        if memchr::memmem::find(&output.stderr, b"\"message\":\"linking with `").is_some() {
            return unchanged();
        }
        std::io::stderr().write_all(&output.stderr)?;
        output.status
    } else {
        command.status().with_context(failed)?
    };
    if let Some(path) = arguments.dependency_file().filter(|_| status.success()) {
        hide_changed_variables(&path, &variables)?;
        let package = std::env::var("CARGO_PKG_NAME").unwrap_or_default();
        let crate_name = arguments.value_of("--crate-name").unwrap_or_default();
        let stamp = get_stamp_path(&wrapper.with_file_name(""), &package, crate_name);
        if stamp.exists() {
            fs_err::write(
                &path,
                add_dependency(&fs_err::read_to_string(&path)?, &stamp),
            )?;
        }
    }
    Ok(status)
}

/// Gives `command` its arguments, with the crate's root file in the copy.
fn redirect(command: &mut Command, words: &[OsString], relocation: &Relocation) -> Result<()> {
    let mirror = relocation.root();
    // Cargo names that file from the workspace's root, and everything else in full.
    let redirected = |word: OsString| {
        let is_source = Path::new(&word)
            .extension()
            .is_some_and(|extension| extension == "rs");
        Some(mirror.join(&word))
            .filter(|copy| is_source && copy.is_file())
            .map_or(word, OsString::from)
    };
    for word in words {
        if let Some(path) = word.to_str().and_then(|word| word.strip_prefix('@')) {
            let lines: Vec<_> = fs_err::read_to_string(path)?
                .lines()
                .map(|line| redirected(line.into()))
                .collect();
            fs_err::write(path, lines.join("\n".as_ref()).as_encoded_bytes())?;
        }
        command.arg(redirected(word.clone()));
    }
    // Panics and errors then name files as they always do.
    command.arg(format!("--remap-path-prefix={}=", mirror.display()));
    Ok(())
}

/// rustc lists the variables that a crate read, and cargo would build it again on every run for
/// those whose values it did not give.
fn hide_changed_variables(path: &Path, changed: &[(OsString, OsString)]) -> Result<()> {
    if changed.is_empty() {
        return Ok(());
    }
    let listed = fs_err::read_to_string(path)?;
    let as_cargo_gave = |line: &str| {
        let (name, _) = line.strip_prefix("# env-dep:")?.split_once('=')?;
        changed.iter().find(|(changed, _)| changed == name)?;
        let value = std::env::var(name).ok()?.replace('\\', "\\\\");
        Some(format!("# env-dep:{name}={value}\n"))
    };
    let lines = listed.split_inclusive('\n');
    let corrected: String = lines
        .map(|line| as_cargo_gave(line).unwrap_or_else(|| line.to_owned()))
        .collect();
    if corrected != listed {
        fs_err::write(path, corrected)?;
    }
    Ok(())
}

struct Arguments(Vec<OsString>);

impl Arguments {
    fn words(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|word| word.to_str())
    }

    fn value_of(&self, flag: &str) -> Option<&str> {
        self.0.windows(2).find(|pair| pair[0] == flag)?[1].to_str()
    }

    /// The values of `-C name=value`.
    fn codegen_options(&self, name: &str) -> impl DoubleEndedIterator<Item = &str> {
        let options = self.words().map(|word| word.trim_start_matches("-C"));
        options.filter_map(move |option| option.strip_prefix(name)?.strip_prefix('='))
    }

    fn are_for_code_under_test(&self, settings: &WrapperSettings) -> bool {
        let output = self.value_of("--out-dir").map(Path::new);
        output.is_some_and(|folder| settings.directories.hold(folder))
            && self.are_for_tests_platform(&settings.compiling.target, settings.compiling.is_cross)
    }

    fn are_for_tests_platform(&self, target: &str, is_cross: bool) -> bool {
        // Cargo asks for dep-info when it builds a crate. Its queries and build scripts' probes don't.
        let is_cargos_build = self.words().any(|word| word.starts_with("--emit=dep-info"));
        // A target can be the path of its specification.
        let is_for_target = (self.value_of("--target")).map_or(!is_cross, |given| {
            Path::new(given.trim_end_matches(".json")).ends_with(target)
        });
        is_cargos_build && is_for_target && !self.are_for_part_of_build()
    }

    fn are_for_host_test(&self) -> bool {
        self.value_of("--target").is_none() && self.words().any(|word| word == "--test")
    }

    fn are_for_part_of_build(&self) -> bool {
        (self.value_of("--crate-name")).is_some_and(|name| name.starts_with("build_script_"))
            || self.value_of("--crate-type") == Some("proc-macro")
    }

    /// By their files' names, since a dependency can be renamed.
    fn link_any_of(&self, libraries: &[String]) -> bool {
        let externs = self.0.windows(2).filter(|pair| pair[0] == "--extern");
        let mut stems =
            externs.filter_map(|pair| Path::new(&pair[1]).file_stem()?.to_str()?.split('-').next());
        stems.any(|stem| {
            libraries
                .iter()
                .any(|name| stem.strip_prefix("lib") == Some(name) || stem == name)
        })
    }

    /// Such a program never starts the C library, without which the profiler's runtime crashes.
    fn are_for_freestanding_program(&self) -> bool {
        let mut linking = (self
            .codegen_options("link-arg")
            .chain(self.codegen_options("link-args")))
        .flat_map(str::split_whitespace);
        self.value_of("--crate-type") == Some("bin")
            && linking.any(|word| ["-nostartfiles", "-nostdlib"].contains(&word))
    }

    fn dependency_file(&self) -> Option<PathBuf> {
        let suffix = self.codegen_options("extra-filename").next_back();
        let name = format!(
            "{}{}.d",
            self.value_of("--crate-name")?,
            suffix.unwrap_or("")
        );
        Some(Path::new(self.value_of("--out-dir")?).join(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(line: &str) -> Arguments {
        Arguments(line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn only_code_that_tests_run_is_instrumented() {
        for (line, is_cross, expected) in [
            ("a --crate-type lib --emit=dep-info,link", false, true),
            ("a --test --emit=dep-info,link --target t", true, true),
            (
                "a --test --emit=dep-info,link --target /specs/t.json",
                true,
                true,
            ),
            (
                "a --emit=dep-info,link --target wasm32-wasip1",
                false,
                false,
            ),
            ("a --crate-type lib --emit=dep-info,link", true, false),
            (
                "a --crate-type proc-macro --emit=dep-info,link",
                false,
                false,
            ),
            ("build_script_build --emit=dep-info,link", false, false),
            ("___ --print=file-names", false, false),
        ] {
            let arguments = arguments(&format!("rustc --crate-name {line}"));
            assert_eq!(
                arguments.are_for_tests_platform("t", is_cross),
                expected,
                "{line}"
            );
        }
    }
}
