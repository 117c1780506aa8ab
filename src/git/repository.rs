//! Questions to the `git` program. Only plumbing commands, which write nothing and download
//! nothing.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashSet;

use crate::spectrum::SourceFile;

/// The repository that holds a workspace. Paths are relative to the workspace, wherever it lies.
#[derive(Clone, Copy)]
pub(super) struct Repository<'a> {
    pub root: &'a Path,
}

/// What one commit did to one file.
pub(super) struct Revision {
    /// The commit's index in the list that was asked about.
    pub commit: usize,
    pub path: String,
    /// Blob ids. That of an absent file names no object.
    pub before: String,
    pub after: String,
}

/// The index entries that have the skip-worktree bit.
pub(super) struct SparseCheckout<'a> {
    root: &'a Path,
    /// Files, and directories with a trailing slash.
    skipped_paths: FxHashSet<String>,
}

impl SparseCheckout<'_> {
    /// Whether `path` is absent from the working tree because git does not check it out.
    pub fn is_omitted(&self, path: &str) -> bool {
        let directories = path.match_indices('/').map(|(end, _)| &path[..=end]);
        let mut entries = directories.chain([path]);
        entries.any(|entry| self.skipped_paths.contains(entry)) && !self.root.join(path).exists()
    }
}

impl<'a> Repository<'a> {
    pub fn around(root: &'a Path) -> Self {
        Self { root }
    }

    /// Whether `HEAD` names a commit. False outside a repository and before the first commit.
    /// Fails if there is a repository and git cannot open it.
    pub fn has_commit(self) -> Result<bool> {
        let output = match self.execute(&["rev-parse", "--verify", "--quiet", "HEAD"], b"") {
            Ok(output) => output,
            Err(error) if self.root.ancestors().any(|path| path.join(".git").exists()) => {
                return Err(error);
            }
            Err(_) => return Ok(false),
        };
        let stderr = String::from_utf8_lossy(&output.stderr);
        if output.status.code() == Some(1) || stderr.contains("not a git repository (or any") {
            return Ok(false);
        }
        check_status("rev-parse", output).map(|_| true)
    }

    pub fn is_partial_clone(self) -> bool {
        let pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$";
        self.ask(&["config", "--get-regexp", pattern], "").is_ok()
    }

    /// The id of the commit that the user calls `name`.
    pub fn commit(self, name: &str) -> Result<String> {
        // Standard input keeps a name that starts with a dash from being read as an option.
        let question = format!("{}^{{commit}}\n", name.replace('\n', " "));
        let answer = self.ask(&["cat-file", "--batch-check=%(objectname)"], &question)?;
        let id = answer.trim();
        ensure!(
            id.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "git knows no commit `{name}`: check the name, and in a shallow clone fetch it first"
        );
        Ok(id.to_owned())
    }

    pub fn merge_base(self, commit: &str) -> Result<String> {
        let answer = self.ask(&["merge-base", commit, "HEAD"], "").context(
            "it shares no history with HEAD: in a shallow clone, run `git fetch --unshallow`",
        )?;
        Ok(answer.trim().to_owned())
    }

    /// Where `HEAD` left the default branch. None if it lies on that branch, or there is none.
    pub fn branch_point(self) -> Option<String> {
        const USUAL: [&str; 6] = [
            "refs/remotes/origin/HEAD",
            "refs/remotes/origin/main",
            "refs/remotes/origin/master",
            "refs/heads/main",
            "refs/heads/master",
            "refs/heads/trunk",
        ];
        let question = format!("HEAD\n{}\n", USUAL.join("\n"));
        let answer = self
            .ask(&["cat-file", "--batch-check=%(objectname)"], &question)
            .ok()?;
        let ids = Vec::from_iter(answer.lines().filter(|line| !line.ends_with(" missing")));
        let (head, branches) = ids.split_first()?;
        if branches.is_empty() || branches.contains(head) {
            return None;
        }
        // Given several, git answers as if they had been merged. So the latest point counts, though
        // the local branch is behind the remote one, or ahead of it.
        let point = self.ask(&[&["merge-base"], &ids[..]].concat(), "").ok()?;
        Some(point.trim().to_owned()).filter(|point| point != head)
    }

    /// The id that `commit` holds for `path`. For a submodule, that is one of its own commits.
    pub fn entry(self, commit: &str, path: &str) -> Result<String> {
        let answer = self.ask(
            &["rev-parse", "--verify", &format!("{commit}:./{path}")],
            "",
        )?;
        Ok(answer.trim().to_owned())
    }

    /// Returns the blob id of each regular file of `commit`, by path.
    pub fn list_files(self, commit: &str) -> Result<BTreeMap<String, String>> {
        let listing = self.ask(&["ls-tree", "-r", "-z", commit], "")?;
        let files = listing.split('\0').filter_map(|entry| {
            let (details, path) = entry.split_once('\t')?;
            let blob = details.strip_prefix("100")?.rsplit(' ').next()?;
            Some((path.to_owned(), blob.to_owned()))
        });
        Ok(files.collect())
    }

    /// Returns the size of each of `blob_ids`, or `None` for a missing blob.
    pub fn read_sizes(self, blob_ids: &[&str]) -> Result<Vec<Option<u64>>> {
        let arguments = ["cat-file", "--batch-check=%(objectsize)", "--buffer"];
        let listing = self.ask(&arguments, &blob_ids.join("\n"))?;
        Ok(listing.lines().map(|line| line.parse().ok()).collect())
    }

    pub fn read_sparse_checkout(self) -> Result<SparseCheckout<'a>> {
        let listing = self.list_index(&["-t"])?;
        let skipped_paths = listing
            .split('\0')
            .filter_map(|entry| entry.strip_prefix("S "));
        Ok(SparseCheckout {
            root: self.root,
            skipped_paths: skipped_paths.map(str::to_owned).collect(),
        })
    }

    /// Returns the NUL-separated output of `git ls-files` with `options`. A sparse index lists each
    /// omitted directory as one entry, because expanding it would write tree objects into `.git`.
    pub fn list_index(self, options: &[&str]) -> Result<String> {
        self.ask(&[&["ls-files", "-z", "--sparse"], options].concat(), "")
            // Git before 2.35 lacks `--sparse`.
            .or_else(|_| self.ask(&[&["ls-files", "-z"], options].concat(), ""))
    }

    /// Returns the blob id that `git add` would give `content` at `path`. Stores no object.
    pub fn hash_content(self, path: &str, content: &[u8]) -> Result<String> {
        let output = self.execute(&["hash-object", "--stdin", "--path", path], content)?;
        let blob_id = check_status("hash-object", output)?;
        Ok(String::from_utf8_lossy(&blob_id).trim().to_owned())
    }

    /// Returns the content that a checkout of `commit` would write to `path`.
    pub fn read_converted_blob(self, commit: &str, path: &str) -> Result<Vec<u8>> {
        let arguments = ["cat-file", "--filters", &format!("{commit}:./{path}")];
        let mut command = self.create_command(&arguments);
        // The blob may predate the attribute. Git before 2.41 ignores this variable.
        command.env("GIT_ATTR_SOURCE", commit);
        let output = execute_command(command, b"")?;
        // If a filter that is not `required` fails, git prints the unconverted blob and exits with 0.
        let stderr = String::from_utf8_lossy(&output.stderr);
        if let Some(error) = stderr.lines().rfind(|line| line.starts_with("error: ")) {
            bail!("{error}");
        }
        check_status("cat-file", output)
    }

    /// The regular Rust files in the working tree that git tracks or would offer to add.
    pub fn working_files(self) -> Result<FxHashSet<String>> {
        // The walk uses an empty index, because a directory that a sparse index omits would
        // otherwise make git expand it. It therefore lists tracked paths too.
        let mut walk = self.create_command(&["ls-files", "-zo", "--exclude-standard"]);
        walk.env(
            "GIT_INDEX_FILE",
            self.root.join(".faultloc-nonexistent-index"),
        );
        let unignored_paths = check_status("ls-files", execute_command(walk, b"")?)?;
        let listing = self.list_index(&[])? + &String::from_utf8_lossy(&unignored_paths);
        let is_file = |path: &&str| {
            let metadata = self.root.join(path).symlink_metadata();
            metadata.is_ok_and(|metadata| metadata.is_file())
        };
        let paths = listing.split('\0').filter(|path| path.ends_with(".rs"));
        Ok(paths.filter(is_file).map(str::to_owned).collect())
    }

    /// `commit` and its first parents, newest first.
    pub fn ancestors(self, commit: &str, limit: u32) -> Result<Vec<String>> {
        let limit = format!("--max-count={limit}");
        let listing = self.ask(&["rev-list", "--first-parent", &limit, commit, "--"], "")?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    /// The short id and the subject of the same commits.
    pub fn subjects(self, commit: &str, limit: u32) -> Result<Vec<(String, String)>> {
        let limit = format!("--max-count={limit}");
        let format = ["--format=>%h %s", "--encoding=UTF-8"];
        let arguments = [
            &["rev-list", "--first-parent", &limit],
            &format[..],
            &[commit, "--"],
        ];
        let listing = self.ask(&arguments.concat(), "")?;
        let pairs = (listing.lines()).filter_map(|line| line.strip_prefix('>')?.split_once(' '));
        Ok(pairs
            .map(|(id, subject)| (id.to_owned(), subject.to_owned()))
            .collect())
    }

    /// How each of `commits` differs from the next in the list.
    pub fn revisions(self, commits: &[String]) -> Result<Vec<Revision>> {
        let pairs: String = (commits.windows(2))
            .map(|pair| format!("{} {}\n", pair[0], pair[1]))
            .collect();
        let arguments = ["diff-tree", "--stdin", "-r", "-z", "--always", "--relative"];
        let listing = self.ask(&arguments, &pairs)?;
        let mut fields = listing.split_terminator('\0');
        let mut revisions = Vec::new();
        let mut commit = 0;
        while let Some(field) = fields.next() {
            if let [_, _, before, after, _] = field.split(' ').collect::<Vec<_>>()[..] {
                revisions.push(Revision {
                    commit,
                    path: fields.next().unwrap_or_default().to_owned(),
                    before: before.to_owned(),
                    after: after.to_owned(),
                });
            } else if let Some(index) = commits.iter().position(|id| id == field) {
                commit = index;
            }
        }
        Ok(revisions)
    }

    /// Each blob as the compiler would see it, unless it is absent or not text.
    pub fn texts(self, blobs: &[&str]) -> Result<Vec<Option<String>>> {
        let text = |bytes: Vec<u8>| {
            Some(SourceFile::new(String::new(), str::from_utf8(&bytes).ok()?).text)
        };
        Ok(self
            .contents(blobs)?
            .into_iter()
            .map(|bytes| text(bytes?))
            .collect())
    }

    /// None for a blob that is absent.
    pub fn contents(self, blobs: &[&str]) -> Result<Vec<Option<Vec<u8>>>> {
        if blobs.is_empty() {
            return Ok(Vec::new());
        }
        let output = self.run(&["cat-file", "--batch", "--buffer"], &blobs.join("\n"))?;
        let mut rest = &output[..];
        let mut next = || {
            let header_end = memchr::memchr(b'\n', rest)?;
            let header = String::from_utf8_lossy(&rest[..header_end]);
            rest = &rest[header_end + 1..];
            let size: usize = header.rsplit(' ').next()?.parse().ok()?;
            let content = rest.get(..size)?;
            rest = rest.get(size + 1..)?;
            Some(content.to_vec())
        };
        Ok(blobs.iter().map(|_| next()).collect())
    }

    pub fn ask(self, arguments: &[&str], input: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments, input)?).into_owned())
    }

    fn run(self, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        check_status(arguments[0], self.execute(arguments, input.as_bytes())?)
    }

    /// Runs git with `input` on standard input, and does not check the exit status.
    fn execute(self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        execute_command(self.create_command(arguments), input)
    }

    fn create_command(self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command
            // Reading the index would otherwise start a monitor, which writes into `.git`.
            .args(["-c", "core.fsmonitor="])
            // A file in an omitted directory would otherwise make git expand a sparse index.
            .args(["-c", "sparse.expectFilesOutsideOfPatterns=true"])
            .args(arguments)
            .current_dir(self.root)
            // Hooks set these, and with them git would take the workspace for the repository's top.
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env_remove("GIT_INDEX_FILE")
            // Some error messages are matched, so they must not be translated.
            .env("LANGUAGE", "en")
            // A partial clone would otherwise download the objects that it lacks.
            .env("GIT_NO_LAZY_FETCH", "1");
        // Git before 2.45 may ignore `GIT_NO_LAZY_FETCH`. Only `check_out` needs a transport.
        if arguments[0] != "clone" {
            command.env("GIT_ALLOW_PROTOCOL", "");
        }
        command
    }
}

fn execute_command(mut command: Command, input: &[u8]) -> Result<Output> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("could not start `git`: is it installed?")?;
    let mut stdin = child.stdin.take().context("git has no standard input")?;
    let output = std::thread::scope(|scope| {
        // If git stops reading, its exit status says why.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output()
    })?;
    Ok(output)
}

/// Returns the standard output of `git subcommand`, or its standard error as an error if it failed.
fn check_status(subcommand: &str, output: Output) -> Result<Vec<u8>> {
    ensure!(
        output.status.success(),
        "`git {subcommand}` failed. {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}
