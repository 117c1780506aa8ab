//! Drives the real binary on the projects in `test-projects`.

mod architecture;
mod authoritative_run;
mod building;
mod coverage;
#[cfg(target_os = "linux")]
mod coverage_sandbox;
mod declarations;
mod edit_loop;
mod evidence;
mod files;
mod goldens;
mod learning;
mod nextest;
mod page;
mod probe;
#[cfg(target_os = "linux")]
mod probe_confinement;
mod probe_evidence;
mod programs;
mod project;
mod repair;
mod reports;
mod running;
#[cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
mod steps;
mod systems;
mod values;
mod verdicts;
