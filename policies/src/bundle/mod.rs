//! Finding a bundle, and reading files that are what its manifest says.

mod manifest;

use std::any::Any;
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

use crate::{Family, LoadError, Model};
pub use manifest::{Manifest, Precision};

static BUILTIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/bundles");
const MANIFEST: &str = "bundle.json";

#[derive(Clone, Debug)]
enum Place {
    Builtin(&'static Dir<'static>),
    Folder(PathBuf),
    /// Only its manifest is here.
    Served,
}

/// A graph's standard nodes are at the start of its file. Others, each set in a file of that length, can replace them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nodes {
    Standard,
    TensorRt,
    Cuda,
}

impl Nodes {
    fn file(self, graph: &str) -> String {
        let extension = match self {
            Self::Standard => "onnx",
            Self::TensorRt => "tensorrt",
            Self::Cuda => "cuda",
        };
        format!("{graph}.{extension}")
    }
}

#[derive(Clone, Debug)]
pub struct Bundle {
    name: String,
    place: Place,
    manifest: Manifest,
    family: &'static Family,
    model: Arc<dyn Model>,
    manifest_text: String,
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
        Self::new(reference, place, &text)
    }

    /// One that a server holds, by the text of its manifest.
    pub fn served(name: &str, manifest: &str) -> Result<Self, LoadError> {
        Self::new(name, Place::Served, manifest.as_bytes())
    }

    fn new(name: &str, place: Place, text: &[u8]) -> Result<Self, LoadError> {
        let fail = |problem| LoadError::Bundle { name: name.into(), problem: format!("{MANIFEST}: {problem}") };
        let (manifest, family, model) = Manifest::parse(text).map_err(fail)?;
        let manifest_text = String::from_utf8_lossy(text).into();
        Ok(Self { name: name.into(), place, manifest, family, model, manifest_text, hash: sha256(text) })
    }

    pub fn is_served(&self) -> bool {
        matches!(self.place, Place::Served)
    }

    pub fn manifest_text(&self) -> &str {
        &self.manifest_text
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

    /// Whether it is the bundle with this hash, or has that one's weights in a newer format.
    pub fn stands_for(&self, hash: &str) -> bool {
        self.hash == hash || self.manifest.replaces.as_deref() == Some(hash)
    }

    /// The names of its graphs.
    pub fn graphs(&self) -> impl Iterator<Item = &str> {
        self.manifest.files.keys().filter_map(|file| file.strip_suffix(".onnx"))
    }

    /// Of those that can be found, in bytes.
    pub fn graph_sizes(&self) -> impl Iterator<Item = u64> {
        self.graphs().map(|graph| format!("{graph}.onnx")).filter_map(|file| match &self.place {
            Place::Folder(folder) => Some(folder.join(file).metadata().ok()?.len()),
            Place::Builtin(_) | Place::Served => Some(self.place.read(&file).ok()?.len() as u64),
        })
    }

    pub fn has(&self, graph: &str) -> bool {
        self.graphs().any(|name| name == graph)
    }

    pub fn family(&self) -> &'static Family {
        self.family
    }

    pub fn model(&self) -> &dyn Model {
        self.model.as_ref()
    }

    /// The model as its own family knows it. `title` is what messages call such a one.
    pub(crate) fn model_as<M: Model>(&self, title: &str) -> Result<&M, LoadError> {
        let model: &dyn Any = self.model();
        model.downcast_ref().ok_or_else(|| self.error(format!("it is {}, and not {title}", self.family.title)))
    }

    pub(crate) fn read(&self, file: &str) -> Result<Cow<'static, [u8]>, LoadError> {
        self.verified(file, || self.place.read(file).map(|bytes| (sha256(&bytes), bytes)))
    }

    pub(crate) fn has_nodes(&self, graph: &str, nodes: Nodes) -> bool {
        self.manifest.files.contains_key(&nodes.file(graph))
    }

    /// With the standard nodes, if the graph has none of the kind that is asked for.
    pub(crate) fn graph(&self, graph: &str, nodes: Nodes) -> Result<Cow<'static, [u8]>, LoadError> {
        let mut model = self.read(&Nodes::Standard.file(graph))?;
        if nodes != Nodes::Standard && self.has_nodes(graph, nodes) {
            let file = nodes.file(graph);
            let nodes = self.read(&file)?;
            let too_long = || self.error(format!("{file} is longer than its graph. Export the bundle again"));
            model.to_mut().get_mut(..nodes.len()).ok_or_else(too_long)?.copy_from_slice(&nodes);
        }
        Ok(model)
    }

    /// For a file that is too large to hold in memory.
    pub(crate) fn open_file(&self, file: &str) -> Result<OpenFile, LoadError> {
        let Place::Folder(folder) = &self.place else { return self.read(file).map(OpenFile::Builtin) };
        self.verified(file, || {
            let (mut reader, mut digest) =
                (BufReader::with_capacity(1 << 20, File::open(folder.join(file))?), Sha256::new());
            while !reader.fill_buf()?.is_empty() {
                digest.update(reader.buffer());
                reader.consume(reader.buffer().len());
            }
            Ok((hex(&digest.finalize()), OpenFile::Disk(reader.into_inner())))
        })
    }

    fn verified<T>(&self, file: &str, hash: impl FnOnce() -> io::Result<(String, T)>) -> Result<T, LoadError> {
        let refuse = |problem: String| self.error(format!("{problem}. Copy or export the bundle again"));
        let expected = self.manifest.files.get(file).ok_or_else(|| refuse(format!("it lists no {file}")))?;
        match hash().map_err(|error| refuse(format!("cannot read {file}: {error}")))? {
            (found, contents) if found == *expected => Ok(contents),
            (found, _) => Err(refuse(format!("{file} has changed: its SHA-256 is {found:.12}, not {expected:.12}"))),
        }
    }

    pub(crate) fn error(&self, problem: String) -> LoadError {
        LoadError::Bundle { name: self.name.clone(), problem }
    }
}

impl Place {
    fn read(&self, file: &str) -> io::Result<Cow<'static, [u8]>> {
        match self {
            Self::Served => Err(io::Error::other("it is on a server")),
            Self::Folder(folder) => std::fs::read(folder.join(file)).map(Cow::Owned),
            Self::Builtin(folder) => {
                Ok(folder.get_file(folder.path().join(file)).ok_or(io::ErrorKind::NotFound)?.contents().into())
            }
        }
    }
}

pub(crate) enum OpenFile {
    Builtin(Cow<'static, [u8]>),
    Disk(File),
}

impl OpenFile {
    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Self::Disk(file) => file.read_exact_at(bytes, offset),
            Self::Builtin(all) => io::Read::read_exact(&mut all.get(offset as usize..).unwrap_or_default(), bytes),
        }
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
