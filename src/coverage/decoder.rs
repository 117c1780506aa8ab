//! The way in: binaries and each test's profiles go in, and blocks and hits come out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{OnceLock, RwLock};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};
use cargo_metadata::Metadata;
use rayon::prelude::*;

use super::catalog::{self, Binary, Catalog};
use super::counts::BlockCounts;
use super::frames::Symbolizer;
use super::{
    CounterChanges, FunctionSymbol, LlvmTools, UnknownFormat, exported, program, read_profile,
    timeline, uncounted,
};
use crate::repair::Interruptions;
use crate::source::Sources;
use crate::spectrum::{BlockId, Frame, Hits, Program};

/// What reads the profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Our own reader, which hands over to llvm-cov if it meets a format that it doesn't know.
    Native,
    LlvmCov,
}

/// Decodes the coverage of one run. Any number of threads may use it at once.
pub struct Decoder {
    root: PathBuf,
    sources: Sources,
    catalog: RwLock<Catalog>,
    symbolizer: Symbolizer,
    backend: Backend,
    rustc: PathBuf,
    llvm_tools: OnceLock<Result<LlvmTools>>,
    /// Why llvm-cov took over, once it has.
    unknown_format: OnceLock<String>,
    has_unknown_mapping: AtomicBool,
    damaged_profiles: AtomicUsize,
}

/// All that a [`Decoder`] learned.
#[derive(Debug)]
pub struct Decoded {
    pub program: Program,
    /// For [`Hits::renumbered`]. Absent when the ids in the hits are already those of `program`.
    pub new_ids: Option<Vec<BlockId>>,
    /// The blocks that stand for whole functions without a counter, for [`super::credit_uncounted`].
    pub uncounted: Vec<BlockId>,
    pub warnings: Vec<String>,
}

/// Profiles of one test, and what kept the functions in them from returning.
#[derive(Debug)]
pub struct Execution {
    pub profiles: Vec<PathBuf>,
    pub interruptions: Interruptions,
}

/// As [`crate::spectrum::Test`] has them.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    pub hits: Hits,
    pub assumed: Hits,
}

impl Coverage {
    /// A block that may have run counts as run.
    fn new(mut hits: Vec<(BlockId, u64)>, doubted: Vec<BlockId>) -> Self {
        let mut doubted = BTreeSet::from_iter(doubted);
        for (block, _) in &hits {
            doubted.remove(block);
        }
        let assumed: Vec<_> = doubted.into_iter().map(|block| (block, 1)).collect();
        hits.extend(&assumed);
        Self {
            hits: Hits::new(hits),
            assumed: Hits::new(assumed),
        }
    }
}

impl Decoder {
    /// `remaps` are the (from, to) pairs of `--remap-path-prefix`. `rustc` is asked where the
    /// toolchain's LLVM tools are, if they are needed.
    pub fn new(
        metadata: &Metadata,
        remaps: Vec<(String, String)>,
        rustc: PathBuf,
        backend: Backend,
    ) -> Self {
        Self {
            root: metadata.workspace_root.clone().into(),
            sources: Sources::new(metadata, remaps),
            catalog: RwLock::default(),
            symbolizer: Symbolizer::default(),
            backend,
            rustc,
            llvm_tools: OnceLock::new(),
            unknown_format: OnceLock::new(),
            has_unknown_mapping: AtomicBool::new(false),
            damaged_profiles: AtomicUsize::new(0),
        }
    }

    /// Learns the functions of executables and dynamic libraries, which must come before their
    /// profiles. The first call reads the sources, so it should follow the build closely.
    pub fn add_objects(&self, objects: &[PathBuf]) -> Result<()> {
        if self.backend == Backend::LlvmCov {
            self.llvm_tools()?;
        }
        let binaries = objects
            .iter()
            .map(|path| Binary::open(path))
            .collect::<Result<Vec<_>>>()?;
        self.sources.load();
        match binaries
            .par_iter()
            .map(Binary::mapping)
            .collect::<Result<Vec<_>>>()
        {
            Ok(mappings) => catalog::add_mappings(&self.catalog, &self.sources, &mappings),
            Err(error) => {
                self.hand_over(error)?;
                self.has_unknown_mapping.store(true, Relaxed);
                Ok(())
            }
        }
    }

    /// The blocks that one test ran. `objects` are the binaries that may have written its profiles.
    pub fn decode(&self, objects: &[PathBuf], executions: &[Execution]) -> Result<Coverage> {
        if self.backend == Backend::Native && self.unknown_format.get().is_none() {
            match self.decode_natively(executions) {
                Ok(coverage) => return Ok(coverage),
                Err(error) => self.hand_over(error)?,
            }
        }
        let mut hits = Vec::new();
        for Execution {
            profiles,
            interruptions,
        } in executions
        {
            let more = self.decode_with_llvm(objects, profiles, interruptions);
            let more = more.map_err(|error| match self.unknown_format.get() {
                Some(reason) => error.context(cannot_hand_over(reason)),
                None => error,
            })?;
            hits.extend(more.iter());
        }
        Ok(Coverage::new(hits, Vec::new()))
    }

    /// The blocks that ran in each stretch of a trace, given its process and how the counters moved.
    /// `whole` is what [`Decoder::decode`] made of the same execution.
    pub fn hits_in_order<'a>(
        &self,
        stretches: impl Iterator<Item = (u32, &'a CounterChanges)>,
        whole: &Hits,
    ) -> Vec<Hits> {
        timeline::hits(&self.catalog.read().unwrap().index, stretches, whole)
    }

    /// The code of the objects so far. Its ids are not those of any hits.
    pub fn program(&self) -> Program {
        let catalog = self.catalog.read().unwrap();
        program::build(&catalog.index, &catalog.symbols, &self.sources).0
    }

    pub fn function_symbols(&self) -> Vec<FunctionSymbol> {
        let catalog = self.catalog.read().unwrap();
        program::function_symbols(&catalog.index, &catalog.symbols, &self.sources)
    }

    /// The frames of a stack that `program` recorded, unless the program can't be read.
    pub fn frames(&self, program: &Path, addresses: &[u32]) -> Option<Vec<Frame>> {
        let rename = |file: &str| self.source_path(file).unwrap_or_else(|| file.to_owned());
        self.symbolizer.frames(program, addresses, rename)
    }

    /// The [`crate::spectrum::SourceFile::path`] of a path in a panic or a backtrace, if the file
    /// is the workspace's. A relative path starts from the workspace root.
    pub fn source_path(&self, printed: &str) -> Option<String> {
        Some(self.sources.find(Path::new(printed))?.source.path.clone())
    }

    /// `objects` are searched for functions that have no counter.
    pub fn finish(self, objects: &[PathBuf]) -> Decoded {
        let mut catalog = self.catalog.into_inner().unwrap();
        let uncounted = uncounted::add_blocks(&mut catalog.index, &self.sources, objects);
        let mut warnings = catalog.warnings();
        catalog.add_files_without_functions(&self.sources, &self.root);
        let (program, new_ids) = program::build(&catalog.index, &catalog.symbols, &self.sources);
        if let (Backend::Native, Some(reason)) = (self.backend, self.unknown_format.get()) {
            warnings.push(format!(
                "{reason}, so llvm-cov was used, which is slower, and less exact after a panic; a newer cargo-faultloc may not need it"
            ));
        }
        if let count @ 1.. = self.damaged_profiles.into_inner() {
            warnings.push(format!(
                "the coverage of {count} of the processes that tests started is missing: a profile is cut short if its process is killed as it starts, or if the disk is full"
            ));
        }
        let is_renumbered = (0..).zip(&new_ids).any(|(old, &new)| old != new);
        Decoded {
            program,
            uncounted: uncounted
                .iter()
                .map(|&block| new_ids[block as usize])
                .collect(),
            new_ids: is_renumbered.then_some(new_ids),
            warnings,
        }
    }

    /// A damaged profile is an error only if the test has no other.
    fn decode_natively(&self, executions: &[Execution]) -> Result<Coverage> {
        let catalog = self.catalog.read().unwrap();
        let profile_count: usize = executions
            .iter()
            .map(|execution| execution.profiles.len())
            .sum();
        let (mut hits, mut doubted, mut damaged) = (Vec::new(), Vec::new(), 0);
        for execution in executions {
            let mut counts = BlockCounts::new(&catalog.index, &execution.interruptions);
            for path in &execution.profiles {
                let file = fs_err::read(path)?;
                if let Err(error) = read_profile(&file, |key, counters| counts.add(key, counters)) {
                    damaged += 1;
                    if error.is::<UnknownFormat>() || damaged == profile_count {
                        let path = path.display();
                        return Err(error.context(format!(
                            "the profile `{path}` is damaged; is the disk full?"
                        )));
                    }
                }
            }
            let (more_hits, more_doubted) = counts.finish();
            hits.extend(more_hits);
            doubted.extend(more_doubted);
        }
        self.damaged_profiles.fetch_add(damaged, Relaxed);
        Ok(Coverage::new(hits, doubted))
    }

    fn decode_with_llvm(
        &self,
        objects: &[PathBuf],
        profiles: &[PathBuf],
        interruptions: &Interruptions,
    ) -> Result<Hits> {
        let functions = match profiles {
            [] => Vec::new(),
            _ => self.llvm_tools()?.export(objects, profiles)?,
        };
        if self.has_unknown_mapping.load(Relaxed) {
            // The export doesn't say which binary a function is from, so the newest has to do.
            let times = objects
                .iter()
                .filter_map(|path| catalog::compile_time(path).ok());
            let compiled = times.max().unwrap_or_else(SystemTime::now);
            let mut catalog = self.catalog.write().unwrap();
            exported::add_functions(&mut catalog, &self.sources, &functions, compiled);
        }
        let catalog = self.catalog.read().unwrap();
        Ok(exported::hits(
            &catalog.index,
            &self.sources,
            &functions,
            interruptions,
        ))
    }

    /// Lets llvm-cov take over if `error` is about an unknown format. Other errors are returned.
    fn hand_over(&self, error: anyhow::Error) -> Result<()> {
        let reason = error.downcast::<UnknownFormat>()?.to_string();
        self.llvm_tools()
            .with_context(|| cannot_hand_over(&reason))?;
        self.unknown_format.get_or_init(|| reason);
        Ok(())
    }

    fn llvm_tools(&self) -> Result<&LlvmTools> {
        let tools = self.llvm_tools.get_or_init(|| LlvmTools::find(&self.rustc));
        tools.as_ref().map_err(|error| anyhow!("{error:#}"))
    }
}

fn cannot_hand_over(reason: &str) -> String {
    format!("{reason}, and llvm-cov can't take over")
}
