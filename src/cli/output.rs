//! Output files, written whole or not at all and never over an input.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use tempfile::TempPath;

use super::terminal::Stdout;
use crate::diagnostic::{Diagnostic, Error, Result};

/// Whether an output's path is standard output. Where that is a file, replacing it would lose what it holds.
pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// The files that one command reads and writes.
#[derive(Default)]
pub struct Outputs {
    inputs: Vec<PathBuf>,
    claimed: Vec<PathBuf>,
}

/// A place that may be written.
pub struct Output {
    /// As the user wrote it.
    path: PathBuf,
    target: Target,
}

enum Target {
    Stdout,
    /// A device or a pipe, which cannot be replaced.
    Stream,
    /// A file, with links resolved.
    File(PathBuf),
}

impl Outputs {
    pub fn sparing(inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self { inputs: inputs.into_iter().filter_map(|path| fs::canonicalize(path).ok()).collect(), ..Self::default() }
    }

    /// Refuses a path that cannot or must not be written. Commands claim their outputs before they start to work.
    pub fn claim(&mut self, path: &Path) -> Result<Output> {
        let target = Target::of(path).map_err(|error| cannot_write(path, error))?;
        let place = match &target {
            Target::Stream => return Ok(Output { path: path.to_owned(), target }),
            Target::Stdout => Path::new("-"),
            Target::File(resolved) => {
                draft_beside(resolved).map(|_| resolved).map_err(|error| cannot_write(path, error))?
            }
        };
        if self.inputs.iter().any(|input| input == place) {
            return Err(cannot_write(path, "it is one of this command's inputs"));
        }
        if self.claimed.iter().any(|claimed| claimed == place) {
            return Err(cannot_write(path, "two outputs would go there"));
        }
        self.claimed.push(place.to_owned());
        Ok(Output { path: path.to_owned(), target })
    }

    pub fn has_stdout(&self) -> bool {
        self.claimed.iter().any(|path| is_stdout(path))
    }

    pub fn claim_optional(&mut self, path: &Option<PathBuf>) -> Result<Option<Output>> {
        path.as_deref().map(|path| self.claim(path)).transpose()
    }

    /// Like [`Self::claim`], making the file's folder first.
    pub fn claim_within(&mut self, folder: &Path, name: impl AsRef<Path>) -> Result<Output> {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder)).map_err(|error| cannot_write(folder, error))?;
        self.claim(&path)
    }
}

impl Target {
    fn of(path: &Path) -> io::Result<Self> {
        if is_stdout(path) {
            return Ok(Self::Stdout);
        }
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(found) if !found.is_file() => Ok(Self::Stream),
            Ok(found) if found.permissions().readonly() => Err(io::Error::other("it is read-only")),
            Ok(_) => fs::canonicalize(path).map(Self::File),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let path = std::path::absolute(path)?;
                let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
                Ok(Self::File(fs::canonicalize(folder)?.join(name)))
            }
            Err(error) => Err(error),
        }
    }
}

impl Output {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self.target, Target::Stdout)
    }

    pub fn write_all(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        self.write(|out| out.write_all(contents.as_ref()))
    }

    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.stream(|out| contents(out).map_err(|error| cannot_write(&self.path, error)))
    }

    /// Lets `work` write as it goes. The file appears only if it succeeds.
    pub fn stream<T>(&self, work: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
        let failed = |error: io::Error| cannot_write(&self.path, error);
        let (sink, draft): (Box<dyn Write + Send>, _) = match &self.target {
            Target::Stdout => (Box::new(Stdout), None),
            Target::Stream => (Box::new(File::options().write(true).open(&self.path).map_err(failed)?), None),
            Target::File(resolved) => {
                let (file, draft) = draft_beside(resolved).map_err(failed)?;
                (Box::new(file), Some((draft, resolved)))
            }
        };
        let mut sink = BufWriter::with_capacity(1 << 16, sink);
        let value = work(&mut sink)?;
        sink.flush().map_err(failed)?;
        drop(sink);
        if let Some((draft, resolved)) = draft {
            draft.persist(resolved).map_err(|error| failed(error.error))?;
        }
        Ok(value)
    }
}

/// A temporary file in the target's folder, with the target's permissions if it exists.
fn draft_beside(target: &Path) -> io::Result<(File, TempPath)> {
    let folder = target.parent().unwrap_or(target);
    let draft = tempfile::Builder::new().prefix(".warpsim-").make_in(folder, |path| File::create_new(path))?;
    if let Ok(existing) = fs::metadata(target) {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    Ok(draft.into_parts())
}

pub fn cannot_write(path: &Path, reason: impl std::fmt::Display) -> Error {
    let place = if is_stdout(path) { "standard output".to_owned() } else { format!("`{}`", path.display()) };
    Diagnostic::error(format!("cannot write {place}: {reason}")).into()
}
