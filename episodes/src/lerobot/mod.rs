//! Writes LeRobotDataset v3.0. `docs/teleop.md` says what goes into it.

mod layout;
mod part;
mod statistics;
mod table;

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::leftovers::{self, UNFINISHED_DATASET};
use crate::quality::frames_in;
use crate::{Codec, EpisodeInfo, Error};
use layout::{Layout, Row};
use part::{Part, make_room};
use statistics::{Levels, Statistics};
use table::{Column, Table, Values};

/// A part ends once it has this many. LeRobot looks frames up by an f32 time, which must be right to 0.1 ms.
const PART_FRAMES: u64 = 3000;
/// Tables of images are kept near LeRobot's 100 MB.
const PART_FRAMES_WITH_IMAGES: u64 = 1000;
/// The CofactVLA convention's full opening, for episodes that do not give their own, m.
const USUAL_GRIPPER_RANGE: f64 = 0.07;
/// Without this, pandas does not take `task` as the index, and every instruction reads as a number.
const TASKS_AS_INDEX: &str = r#"{"index_columns":["task"],"column_indexes":[],"columns":[{"name":"task","field_name":"task","pandas_type":"unicode","numpy_type":"object","metadata":null}]}"#;

/// One episode of the dataset: a recorded one, or a part of that.
struct Source {
    path: PathBuf,
    /// Its path within the folder that was exported.
    name: String,
    instruction: String,
    /// The recorded frames that it is made of.
    runs: Vec<Range<u64>>,
    frames: u64,
    /// Which of its cameras each of the dataset's is.
    cameras: Vec<usize>,
    has_takeovers: bool,
}

/// The episodes that are to go into a dataset.
pub struct Plan {
    /// Each camera's name in the episodes and in the dataset.
    cameras: Vec<(String, String)>,
    layout: Layout,
    sources: Vec<Source>,
}

impl Plan {
    pub fn new(cameras: Vec<(String, String)>, codec: Option<Codec>) -> Self {
        let layout = Layout {
            cameras: Vec::new(),
            codec,
            gripper_scale: 0.0,
            has_interventions: false,
            tasks: Default::default(),
        };
        Self { cameras, layout, sources: Vec::new() }
    }

    /// `None` keeps the JPEG images in the tables.
    pub fn set_codec(&mut self, codec: Option<Codec>) {
        self.layout.codec = codec;
    }

    pub fn episodes(&self) -> usize {
        self.sources.len()
    }

    pub fn frames(&self) -> u64 {
        self.sources.iter().map(|source| source.frames).sum()
    }

    /// Refuses an episode whose cameras are not like the first one's.
    pub fn add(&mut self, info: &EpisodeInfo, name: &str) -> Result<(), Error> {
        let find = |(own, _): &(String, String)| info.cameras.iter().position(|camera| camera == own);
        let cameras: Option<Vec<_>> = self.cameras.iter().map(find).collect();
        let sizes: Vec<_> = cameras.iter().flatten().map(|index| info.sizes[*index]).collect();
        if self.sources.is_empty() {
            self.layout.cameras =
                self.cameras.iter().map(|(_, name)| format!("observation.images.{name}")).zip(sizes.clone()).collect();
        }
        let cameras = cameras.filter(|_| self.layout.cameras.iter().map(|(_, size)| size).eq(&sizes)).ok_or_else(|| {
            let wanted: Vec<_> = self.cameras.iter().map(|(own, _)| own).collect();
            let usual: Vec<_> = self.layout.cameras.iter().map(|(_, size)| size).collect();
            let (own, sizes) = (&info.cameras, &info.sizes);
            Error::about(&info.path, format_args!("it has the cameras {own:?} at {sizes:?}, and the dataset {wanted:?} at {usual:?}. Discard it, or choose with --cameras"))
        })?;

        let has_takeovers = info.quality.operator_frames > 0 && info.context.policy.is_some();
        let range = info.context.gripper_range.unwrap_or(USUAL_GRIPPER_RANGE);
        self.layout.gripper_scale =
            self.layout.gripper_scale.max((range * 1000.0).round() / 1000.0).max(USUAL_GRIPPER_RANGE);
        self.layout.has_interventions |= has_takeovers;
        let next = self.layout.tasks.len();
        self.layout.tasks.entry(info.instruction.clone()).or_insert(next);
        self.sources.extend(info.quality.parts().map(|runs| Source {
            path: info.path.clone(),
            name: name.into(),
            instruction: info.instruction.clone(),
            runs: runs.into(),
            frames: frames_in(runs),
            cameras: cameras.clone(),
            has_takeovers,
        }));
        Ok(())
    }

    /// Builds the dataset aside and renames it into place. `progress` is called for each frame, and may refuse to go on.
    pub fn export(&self, dataset: &Path, mut progress: impl FnMut() -> Result<(), Error>) -> Result<(), Error> {
        if self.frames() > layout::MAX_FRAMES {
            return Err(Error::Input(format!(
                "that is {} frames, and the limit is {}. Export fewer at a time",
                self.frames(),
                layout::MAX_FRAMES
            )));
        }
        let failed = |error: io::Error| Error::writing(dataset, error);
        let dataset = std::path::absolute(dataset).map_err(failed)?;
        let beside = dataset.parent().unwrap_or(&dataset);
        leftovers::remove(beside, UNFINISHED_DATASET);
        let mut aside = tempfile::Builder::new();
        aside.prefix(UNFINISHED_DATASET).permissions(fs::Permissions::from_mode(0o777));
        let aside = fs::create_dir_all(beside).and_then(|()| aside.tempdir_in(beside)).map_err(failed)?;
        let root = aside.path();
        // Says that the export is alive. Not every file system can.
        let lock = File::open(root).map_err(failed)?;
        lock.try_lock().ok();
        let colours = vec![Levels::default(); self.cameras.len()];

        let mut totals =
            Totals { rows: tempfile::tempfile_in(beside).map_err(failed)?, colours, episodes: 0, frames: 0 };
        let (mut sources, mut parts) = (self.sources.iter().peekable(), 0..);
        let full = if self.layout.codec.is_some() { PART_FRAMES } else { PART_FRAMES_WITH_IMAGES };
        while sources.peek().is_some() {
            let mut part = Part::start(root, &self.layout, parts.next().unwrap_or_default())?;
            while let Some(source) = sources.next_if(|_| part.frames < full) {
                part.add(source, &mut totals, &mut progress)?;
            }
            part.finish()?;
        }

        self.write_tasks(&make_room(root, "meta/tasks.parquet")?)?;
        let statistics = totals.statistics(&self.layout).map_err(failed)?;
        for (name, contents) in [("info", self.layout.info(totals.episodes, totals.frames)), ("stats", statistics)] {
            fs::write(root.join(format!("meta/{name}.json")), format!("{contents:#}\n")).map_err(failed)?;
        }
        sync(root).and_then(|()| fs::rename(root, &dataset)).map_err(failed)
    }

    fn write_tasks(&self, path: &Path) -> Result<(), Error> {
        let mut tasks: Vec<_> = self.layout.tasks.iter().collect();
        tasks.sort_by_key(|(_, index)| **index);
        let columns = [
            Column::new("task_index", &[], Values::Int((0..tasks.len() as i64).collect())),
            Column::new("task", &[], Values::Text(tasks.iter().map(|(task, _)| task.as_str().into()).collect())),
        ];
        Table::write_whole(path, &columns, Some(("pandas", TASKS_AS_INDEX)))
            .map_err(|error| Error::writing(path, error))
    }
}

/// So that a dataset that has its name is whole after a power cut too.
fn sync(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}

/// All the episodes so far.
struct Totals {
    /// On the disk, so that memory does not grow with the dataset.
    rows: File,
    colours: Vec<Levels>,
    episodes: usize,
    frames: u64,
}

impl Totals {
    fn add(&mut self, rows: &[Row], colours: &[Levels]) -> io::Result<()> {
        (self.episodes, self.frames) = (self.episodes + 1, self.frames + rows.len() as u64);
        self.colours.iter_mut().zip(colours).for_each(|(all, more)| all.merge(more));
        self.rows.write_all(&Vec::from_iter(rows.iter().flatten().flat_map(|value| value.to_le_bytes())))
    }

    fn statistics(&mut self, layout: &Layout) -> io::Result<Value> {
        let (mut row, mut bytes) = (Row::default(), [0; size_of::<Row>()]);
        let numbers = statistics::of_columns(row.len(), self.frames, |show| {
            self.rows.rewind()?;
            let mut stored = BufReader::new(&self.rows);
            (0..self.frames).try_for_each(|_| {
                stored.read_exact(&mut bytes)?;
                row.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, bytes)| *value = f32::from_le_bytes(*bytes));
                show(&row);
                io::Result::Ok(())
            })
        })?;
        let describe = |columns: &[Statistics], count: u64, nest: fn(f64) -> Value| {
            let named = statistics::NAMES
                .iter()
                .enumerate()
                .map(|(index, name)| (name.to_string(), columns.iter().map(|one| nest(one[index])).collect()));
            Value::Object(named.chain([("count".into(), json!([count]))]).collect())
        };
        let mut all: Map<_, _> = layout
            .numbers()
            .map(|(name, _, part)| (name.into(), describe(&numbers[part], self.frames, Value::from)))
            .collect();
        for ((key, _), levels) in layout.cameras.iter().zip(&self.colours) {
            all.insert(key.clone(), describe(&levels.statistics(), levels.images, |value| json!([[value]])));
        }
        Ok(all.into())
    }
}
