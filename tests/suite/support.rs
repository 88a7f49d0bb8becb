//! Runs the `warpsim` binary as a user would.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The files of a folder of the repository that end in `.extension`, in order.
pub fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.filter(|path| path.extension().is_some_and(|end| end == extension)).collect();
    files.sort();
    assert!(!files.is_empty(), "no .{extension} files in {folder}");
    files
}

/// The command, to be run in `folder`.
pub fn command_in(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsim"));
    command.current_dir(folder).env("NO_COLOR", "1").args(arguments);
    command
}

/// Runs the command in the root of the repository.
pub fn warpsim(arguments: &[&str]) -> Finished {
    Finished::of(command_in(root(), arguments))
}

/// What a command left behind.
#[derive(Debug)]
pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(mut command: Command) -> Self {
        Self::from(command.output().unwrap())
    }

    pub fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let status = output.status.code().expect("ended by a signal");
        Self { status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    /// The standard error of a command that must have ended with `status`.
    #[track_caller]
    pub fn failure(self, status: i32) -> String {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self.stderr
    }

    /// The report of a command that was given `--json -`.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success()).unwrap()
    }
}

/// A folder that lasts as long as a test.
pub struct Scratch(TempDir);

impl Scratch {
    /// A folder that holds these files, as names and texts.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let scratch = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| scratch.write(name, text));
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs the command in this folder.
    pub fn warpsim(&self, arguments: &[&str]) -> Finished {
        Finished::of(command_in(self.0.path(), arguments))
    }

    /// Runs a line of `sh` in this folder, with `warpsim` on its path.
    pub fn shell(&self, line: &str) -> Finished {
        let binary = Path::new(env!("CARGO_BIN_EXE_warpsim")).parent().unwrap();
        let path = env::join_paths([binary.into()].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
        let mut shell = Command::new("sh");
        shell.current_dir(self.0.path()).env("NO_COLOR", "1").env("PATH", path.unwrap()).args(["-c", line]);
        Finished::of(shell)
    }
}
