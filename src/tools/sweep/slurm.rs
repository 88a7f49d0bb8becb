//! Runs a sweep's points as a Slurm job array. Each task is this same command, told which share of the points is its own.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    process::{Command, Stdio},
};

use super::store::Store;
use crate::diagnostic::Diagnostic;

/// Slurm's default limit on an array's indices is just above this.
const TASKS: usize = 1000;

/// Nothing of the user's is in the script: the command reaches it as arguments, which no shell reads as code.
const SCRIPT: &str = r#"#!/bin/sh
warpsim=$1
shift
exec "$warpsim" sweep --task "$SLURM_ARRAY_TASK_ID" "$@"
"#;

/// The store may be a folder with other files in it.
const SCRIPT_NAME: &str = "warpsim-task.sh";

/// The task that runs a point.
pub fn task_of(point: usize) -> usize {
    point % TASKS
}

/// Submits the tasks of these points and waits for them. `arguments` are those that followed `warpsim sweep`.
///
/// Gives what `sbatch` said, if it or a task failed.
pub fn run(
    points: impl Iterator<Item = usize>,
    arguments: &[OsString],
    options: &[String],
    store: &Store,
) -> Result<Option<String>, Diagnostic> {
    let failed = |error| Diagnostic::error(format!("cannot run Slurm's `sbatch`: {error}"));
    store.write(SCRIPT_NAME, SCRIPT.as_bytes())?;
    let folder = std::path::absolute(&store.folder).map_err(failed)?;
    let tasks: BTreeSet<usize> = points.map(task_of).collect();
    let tasks: Vec<String> = tasks.iter().map(usize::to_string).collect();
    let mut sbatch = Command::new("sbatch");
    sbatch.args(["--wait", "--quiet", "--job-name=warpsim-sweep"]).arg(format!("--array={}", tasks.join(",")));
    sbatch.arg("--open-mode=append").arg(format!("--output={}", log_pattern(&folder.to_string_lossy())));
    sbatch.args(options).arg(folder.join(SCRIPT_NAME)).arg(env::current_exe().map_err(failed)?).args(arguments);
    let output = sbatch.stdin(Stdio::null()).output().map_err(failed)?;
    let said = String::from_utf8_lossy(&output.stderr);
    Ok((!output.status.success())
        .then(|| format!("`sbatch` ended with {}\n{said}", output.status).trim_end().to_owned()))
}

/// Slurm expands `%` in a log's path, unless the path has a backslash, which is then an escape. All tasks share that log.
fn log_pattern(folder: &str) -> String {
    if folder.contains('\\') {
        format!("{}/slurm.log", folder.replace('\\', r"\\"))
    } else {
        format!("{}/slurm-%A_%a.log", folder.replace('%', "%%"))
    }
}
