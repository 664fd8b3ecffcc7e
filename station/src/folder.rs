//! The folder for a job's results.

use std::fs;
use std::path::{Path, PathBuf};

use chanter_input::{BadInput, images};
use chanter_runtime::Image;
use serde::Serialize;

use crate::{Error, Result};

/// Where a run or a study keeps what it makes. Nothing already there is ever replaced.
#[derive(Clone, Debug)]
pub struct RunFolder(PathBuf);

impl RunFolder {
    pub(crate) const USUAL_PARENT: &str = "runs";

    /// The folder that was asked for, or else a new name under `runs/`. Nothing is made yet.
    pub fn choose(asked: Option<&Path>, launch: &Path) -> Result<Self, BadInput> {
        Self::choose_under(Self::USUAL_PARENT.as_ref(), asked, launch)
    }

    pub(crate) fn choose_under(parent: &Path, asked: Option<&Path>, launch: &Path) -> Result<Self, BadInput> {
        let Some(path) = asked else {
            let stem = launch.file_stem().unwrap_or_default().to_string_lossy();
            let name = format!("{}/{stem}-{}", parent.display(), jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
            let mut names =
                std::iter::once(name.clone()).chain((2..).map(|copy| format!("{name}-{copy}"))).map(PathBuf::from);
            return Ok(Self(names.find(|path| !path.exists()).expect("the names never run out")));
        };
        if path.exists() && !fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(BadInput(format!(
                "{} is in use, and nothing is overwritten. Name a new or empty folder",
                path.display()
            )));
        }
        Ok(Self(path.into()))
    }

    /// A folder that may have files from earlier runs.
    pub fn continuing(path: PathBuf) -> Self {
        Self(path)
    }

    /// A name that no file in it has yet.
    pub(crate) fn unused(&self, stem: &str, extension: &str) -> String {
        let mut names = (1..)
            .map(|copy| if copy == 1 { format!("{stem}.{extension}") } else { format!("{stem}-{copy}.{extension}") });
        names.find(|name| !self.0.join(name).exists()).expect("the names never run out")
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Finds out now, before anything moves, whether the folder can be written.
    pub fn make(&self) -> Result<()> {
        self.file("any")?;
        let action = format!("cannot write in {}; give --out a folder that can be written", self.0.display());
        tempfile::tempfile_in(&self.0).map(drop).map_err(Error::system(action))
    }

    /// The path for a new file, with the folders above it made.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        let folder = path.parent().expect("the file is inside the folder");
        fs::create_dir_all(folder).map_err(Error::system(format!(
            "cannot make {}; give --out a folder that can be written",
            folder.display()
        )))?;
        Ok(path)
    }

    /// Writes a file in it, and returns the file's path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.file(name)?;
        fs::write(&path, contents).map_err(Error::writing(&path))?;
        Ok(path)
    }

    /// Writes a value as indented JSON.
    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<PathBuf> {
        self.write(name, serde_json::to_string_pretty(value).expect("results are plain data") + "\n")
    }

    /// Writes an image, in the format that the name ends with.
    pub fn write_image(&self, name: &str, image: &Image) -> Result<PathBuf> {
        let path = self.file(name)?;
        images::write(&path, image).map_err(Error::writing(&path))?;
        Ok(path)
    }
}

/// Refuses a path for a new file if something is there.
pub fn refuse_existing(path: &Path) -> Result<(), BadInput> {
    if path.exists() {
        return Err(BadInput(format!(
            "{} is there already, and nothing is overwritten. Name a new file",
            path.display()
        )));
    }
    Ok(())
}
