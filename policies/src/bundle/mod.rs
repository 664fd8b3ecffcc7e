//! Finding a bundle, and reading files that are what its manifest says.

mod manifest;

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

use crate::LoadError;
pub use manifest::{CameraInput, Manifest, MissingAction};

static BUILTIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/bundles");
const MANIFEST: &str = "bundle.json";

#[derive(Clone, Debug)]
enum Place {
    Builtin(&'static Dir<'static>),
    Folder(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Bundle {
    name: String,
    place: Place,
    manifest: Manifest,
    hash: String,
}

impl Bundle {
    pub const BUILTIN_PREFIX: &str = "builtin:";

    /// `reference` is `builtin:NAME`, or a folder relative to `base`. Only the manifest is read.
    pub fn open(reference: &str, base: &Path) -> Result<Self, LoadError> {
        let fail = |problem| LoadError::Bundle { name: reference.into(), problem };
        let place = match reference.strip_prefix(Self::BUILTIN_PREFIX) {
            None => Place::Folder(base.join(reference)),
            Some(name) => Place::Builtin(BUILTIN.get_dir(name).ok_or_else(|| {
                fail(format!("there is no such built-in bundle. Use one of: {}", Self::builtins().join(", ")))
            })?),
        };
        let text = place.read(MANIFEST).map_err(|error| {
            let folder = base.join(reference);
            if folder.join("config.json").exists() {
                return fail(format!(
                    "it is a checkpoint. Make a bundle of it with `chanter-models export {} BUNDLE`",
                    folder.display()
                ));
            }
            fail(format!(
                "cannot read {}: {error}. Name a folder that `chanter-models export` or `train` wrote, or one of: {}",
                folder.join(MANIFEST).display(),
                Self::builtins().join(", ")
            ))
        })?;
        let manifest = Manifest::parse(&text).map_err(|problem| fail(format!("{MANIFEST}: {problem}")))?;
        Ok(Self { name: reference.into(), place, manifest, hash: sha256(&text) })
    }

    pub fn builtins() -> Vec<String> {
        BUILTIN.dirs().map(|folder| format!("{}{}", Self::BUILTIN_PREFIX, folder.path().display())).collect()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// SHA-256 of the manifest, which holds that of every other file.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// The names of its graphs.
    pub fn graphs(&self) -> impl Iterator<Item = &str> {
        self.manifest.files.keys().filter_map(|file| file.strip_suffix(".onnx"))
    }

    /// Of all its files that can be found, in bytes.
    pub fn size(&self) -> u64 {
        let size = |file: &String| match &self.place {
            Place::Folder(folder) => Some(folder.join(file).metadata().ok()?.len()),
            Place::Builtin(_) => Some(self.place.read(file).ok()?.len() as u64),
        };
        self.manifest.files.keys().filter_map(size).sum()
    }

    pub(crate) fn read(&self, file: &str) -> Result<Cow<'static, [u8]>, LoadError> {
        let again = "Copy or export the bundle again";
        let expected =
            self.manifest.files.get(file).ok_or_else(|| self.error(format!("it lists no {file}. {again}")))?;
        let bytes =
            self.place.read(file).map_err(|error| self.error(format!("cannot read {file}: {error}. {again}")))?;
        match sha256(&bytes) {
            found if found == *expected => Ok(bytes),
            found => {
                Err(self.error(format!("{file} has changed: its SHA-256 is {found:.12}, not {expected:.12}. {again}")))
            }
        }
    }

    pub(crate) fn error(&self, problem: String) -> LoadError {
        LoadError::Bundle { name: self.name.clone(), problem }
    }
}

impl Place {
    fn read(&self, file: &str) -> io::Result<Cow<'static, [u8]>> {
        match self {
            Self::Folder(folder) => std::fs::read(folder.join(file)).map(Cow::Owned),
            Self::Builtin(folder) => {
                Ok(folder.get_file(folder.path().join(file)).ok_or(io::ErrorKind::NotFound)?.contents().into())
            }
        }
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
