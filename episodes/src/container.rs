//! An MCAP file's outer records, as far as they are whole. A killed writer leaves the last one cut short.

use std::fmt;
use std::fs::{File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use mcap::MAGIC;
use mcap::records::op;

use crate::Error;

/// An opcode, and a length of eight bytes.
const PREFIX: u64 = 9;
/// Five ticks of eight cameras with depth are a tenth of this.
const MAX_RECORD: u64 = 1 << 30;

pub(crate) struct Container {
    file: File,
    size: u64,
    /// Where the next record begins.
    offset: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub opcode: u8,
    start: u64,
    length: u64,
}

impl Container {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (size, file) =
            open().map_err(|error| Error::about(path, format_args!("{error}. Name an episode's .mcap file")))?;
        let mut magic = [0; MAGIC.len()];
        if file.read_exact_at(&mut magic, 0).is_err() || magic != MAGIC {
            return Err(Error::about(path, "it is not an MCAP file. Name an episode that Chanter recorded"));
        }
        Ok(Self { file, size, offset: MAGIC.len() as u64 })
    }

    /// `None` at the end of the data, or where the file was cut. A power cut can leave zeros there.
    pub fn next_record(&mut self) -> io::Result<Option<Span>> {
        let (start, mut prefix) = (self.offset + PREFIX, [0; PREFIX as usize]);
        if start > self.size {
            return Ok(None);
        }
        self.file.read_exact_at(&mut prefix, self.offset)?;
        let [opcode, length @ ..] = prefix;
        let length = u64::from_le_bytes(length);
        if [0, op::DATA_END].contains(&opcode) || length > MAX_RECORD.min(self.size - start) {
            return Ok(None);
        }
        self.offset = start + length;
        Ok(Some(Span { opcode, start, length }))
    }

    pub fn body(&self, span: Span) -> io::Result<Vec<u8>> {
        let mut body = vec![0; span.length as usize];
        self.file.read_exact_at(&mut body, span.start).map(|()| body)
    }

    /// Whether the records have run out before the end of a file that has one.
    pub fn ends_early(&self) -> bool {
        let mut opcode = [0];
        self.is_closed() && self.file.read_exact_at(&mut opcode, self.offset).is_ok() && opcode != [op::DATA_END]
    }

    /// Copies what follows the records to a new file beside `path`. After a hole there may be good data in it.
    fn save_rest(&mut self, path: &Path) -> io::Result<Option<(PathBuf, u64)>> {
        if self.offset == self.size {
            return Ok(None);
        }
        let mut copy_path = path.with_added_extension("rest");
        while copy_path.exists() {
            copy_path.add_extension("rest");
        }
        let mut copy = File::create_new(&copy_path)?;
        self.file.seek(SeekFrom::Start(self.offset))?;
        let bytes = io::copy(&mut self.file, &mut copy)?;
        copy.sync_all()?;
        File::open(path.with_file_name("."))?.sync_all()?;
        Ok(Some((copy_path, bytes)))
    }

    /// Whether its writer came to the end.
    pub fn is_closed(&self) -> bool {
        let mut magic = [0; MAGIC.len()];
        let end = self.size - MAGIC.len() as u64;
        end > 0 && self.file.read_exact_at(&mut magic, end).is_ok() && magic == MAGIC
    }
}

/// What [`repair`] did to one file.
pub struct Repair {
    pub path: PathBuf,
    /// The file that now has the bytes after the last whole record, and their number, if there were any.
    pub rest: Option<(PathBuf, u64)>,
}

impl fmt::Display for Repair {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "closed {}, which was cut short", self.path.display())?;
        match &self.rest {
            Some((rest, bytes)) => {
                write!(formatter, "; the {bytes} bytes that could not be read are in {}", rest.display())
            }
            None => Ok(()),
        }
    }
}

/// Gives a file that was cut short the ending that other programs look for. It stays an incomplete episode, and no
/// byte is lost. `None` if it needed no repair, or is still being recorded.
pub fn repair(path: &Path) -> Result<Option<Repair>, Error> {
    let mut container = Container::open(path)?;
    if container.is_closed() || matches!(container.file.try_lock(), Err(TryLockError::WouldBlock)) {
        return Ok(None);
    }
    let mut close = || {
        while container.next_record()?.is_some() {}
        let rest = container.save_rest(path)?;
        let mut file = File::options().append(true).open(path)?;
        file.set_len(container.offset)?;
        // No checksum, and no summary.
        for (opcode, length) in [(op::DATA_END, 4), (op::FOOTER, 20)] {
            file.write_all(&[&[opcode][..], &u64::to_le_bytes(length), &vec![0; length as usize]].concat())?;
        }
        file.write_all(MAGIC)?;
        file.sync_all()?;
        io::Result::Ok(Some(Repair { path: path.into(), rest }))
    };
    close().map_err(|error| Error::writing(path, error))
}
