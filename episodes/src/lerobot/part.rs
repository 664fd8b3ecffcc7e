//! A few episodes that share one file of rows, one of metadata, and one video for each camera.

use std::fs;
use std::path::{Path, PathBuf};

use chanter_runtime::{Control, State, TICK_HZ};

use super::layout::{self, Layout, Row};
use super::statistics::{self, Levels, Statistics};
use super::table::{Column, Table, Values};
use super::{Source, Totals};
use crate::{Error, Reader, Video};

/// One image in this many counts towards the statistics of colour.
const SAMPLED: usize = 50;

/// What the metadata says of one episode.
struct Entry<'a> {
    source: &'a Source,
    index: usize,
    /// Its first row, in the dataset and in this part's videos.
    starts: [u64; 2],
    numbers: Vec<Statistics>,
    colours: Vec<Levels>,
}

pub struct Part<'a> {
    root: &'a Path,
    layout: &'a Layout,
    number: usize,
    videos: Vec<Video>,
    rows: Option<Table>,
    entries: Vec<Entry<'a>>,
    pub frames: u64,
}

pub fn make_room(root: &Path, relative: &str) -> Result<PathBuf, Error> {
    let path = root.join(relative);
    fs::create_dir_all(path.parent().unwrap_or(root)).map_err(|error| Error::writing(&path, error))?;
    Ok(path)
}

impl<'a> Part<'a> {
    pub fn start(root: &'a Path, layout: &'a Layout, number: usize) -> Result<Self, Error> {
        let keys = layout.codec.iter().flat_map(|codec| layout.cameras.iter().map(|(key, _)| (key, *codec)));
        let videos = keys.map(|(key, codec)| {
            Video::for_training(&make_room(root, &layout::path(&format!("videos/{key}"), number, "mp4"))?, codec)
        });
        Ok(Self {
            root,
            layout,
            number,
            videos: videos.collect::<Result<_, _>>()?,
            rows: None,
            entries: Vec::new(),
            frames: 0,
        })
    }

    /// `progress` is called for each frame, and may refuse to go on.
    pub fn add(
        &mut self,
        source: &'a Source,
        totals: &mut Totals,
        progress: &mut dyn FnMut() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut reader = Reader::open(&source.path)?;
        let mut states = Vec::new();
        let (mut colours, mut images) =
            (vec![Levels::default(); source.cameras.len()], vec![Vec::new(); source.cameras.len()]);
        let mut runs = source.runs.iter().peekable();
        for frame in 0.. {
            let Some(tick) = reader.next_tick()? else { break };
            runs.next_if(|run| run.end <= frame);
            if !runs.peek().is_some_and(|run| run.contains(&frame)) {
                continue;
            }
            for (camera, jpeg) in source.cameras.iter().map(|index| &tick.images[*index]).enumerate() {
                if states.len() % SAMPLED == 0 {
                    colours[camera].add(&jpeg.decode()?);
                }
                match self.videos.get_mut(camera) {
                    Some(video) => video.push(&jpeg.0)?,
                    None => images[camera].push(jpeg.0.clone().into()),
                }
            }
            states.push(tick.state);
            progress()?;
        }
        if states.len() as u64 != source.frames {
            return Err(Error::about(
                &source.path,
                format_args!("it has {} of its {} frames. Discard it", states.len(), source.frames),
            ));
        }

        let rows = self.rows_of(source, &states, totals);
        let numbers = statistics::of_columns::<Error>(rows[0].len(), source.frames, |show| {
            rows.iter().for_each(|row| show(row));
            Ok(())
        })?;
        let keys = self.layout.cameras.iter().zip(images).filter(|_| self.layout.codec.is_none());
        self.append(&rows, keys.map(|((key, _), images)| Column::new(key, &[], Values::Jpeg(images))))?;
        let entry = Entry { source, index: totals.episodes, starts: [totals.frames, self.frames], numbers, colours };
        totals.add(&rows, &entry.colours).map_err(|error| Error::writing(self.root, error))?;
        self.frames += source.frames;
        self.entries.push(entry);
        Ok(())
    }

    /// A row's action is what was executed at the next tick. After the last, the arm stays where it is.
    fn rows_of(&self, source: &Source, states: &[State], totals: &Totals) -> Vec<Row> {
        let rows = states.iter().enumerate().map(|(frame, state)| {
            let next = states.get(frame + 1).unwrap_or(state);
            let is_takeover = source.has_takeovers && next.control == Control::Teleop;
            let counts = [
                frame,
                totals.episodes,
                totals.frames as usize + frame,
                self.layout.tasks[&source.instruction],
                is_takeover.into(),
            ];
            let timestamp = (frame as f64 / f64::from(TICK_HZ)) as f32;
            let parts = [
                &self.layout.axes(&next.executed)[..],
                &self.layout.axes(&state.measured),
                &[timestamp],
                &counts.map(|count| count as f32),
            ];
            parts.concat().try_into().expect("these are a row's parts")
        });
        rows.collect()
    }

    fn append(&mut self, rows: &[Row], images: impl Iterator<Item = Column>) -> Result<(), Error> {
        let numbers = self.layout.numbers().map(|(name, kind, part)| {
            let values = rows.iter().flat_map(|row| &row[part.clone()]);
            let values = match kind {
                "int64" => Values::Int(values.map(|value| *value as i64).collect()),
                "bool" => Values::Bool(values.map(|value| *value != 0.0).collect()),
                _ => Values::Float(values.copied().collect()),
            };
            Column::new(name, &[part.len()][..usize::from(part.len() > 1)], values)
        });
        let (columns, path) = (
            Vec::from_iter(numbers.chain(images)),
            make_room(self.root, &layout::path("data", self.number, "parquet"))?,
        );
        let table = self.rows.take().map_or_else(|| Table::create(&path, &columns, None), Ok);
        table.and_then(|table| self.rows.insert(table).append(&columns)).map_err(|error| Error::writing(&path, error))
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.videos.iter_mut().for_each(Video::end_input);
        let path = make_room(self.root, &layout::path("meta/episodes", self.number, "parquet"))?;
        let written =
            Table::write_whole(&path, &self.metadata(), None).and(self.rows.take().map_or(Ok(()), Table::finish));
        written.map_err(|error| Error::writing(self.root, error))?;
        self.videos.iter_mut().try_for_each(Video::finish)
    }

    fn metadata(&self) -> Vec<Column> {
        let entries = &self.entries;
        let whole = |name: &str, shape: &[usize], value: &dyn Fn(&Entry) -> u64| {
            Column::new(name, shape, Values::Int(entries.iter().map(|entry| value(entry) as i64).collect()))
        };
        let text = |name: &str, shape: &[usize], value: &dyn Fn(&Source) -> String| {
            Column::new(
                name,
                shape,
                Values::Text(entries.iter().map(|entry| value(entry.source).into_bytes().into()).collect()),
            )
        };
        let placed = |folder: &str| {
            let parts = ["chunk_index", "file_index"].into_iter().zip(layout::place(self.number));
            parts.map(|(name, index)| whole(&format!("{folder}/{name}"), &[], &|_| index as u64)).collect::<Vec<_>>()
        };
        let described =
            |feature: &str, shape: &[usize], count: &dyn Fn(&Entry) -> u64, all: &dyn Fn(&Entry) -> Vec<Statistics>| {
                let all: Vec<_> = entries.iter().flat_map(all).collect();
                let columns = statistics::NAMES.iter().enumerate().map(|(index, name)| {
                    Column::new(
                        format!("stats/{feature}/{name}"),
                        shape,
                        Values::Double(all.iter().map(|one| one[index]).collect()),
                    )
                });
                columns.chain([whole(&format!("stats/{feature}/count"), &[1], count)]).collect::<Vec<_>>()
            };

        let mut columns = vec![
            whole("episode_index", &[], &|entry| entry.index as u64),
            text("tasks", &[1], &|source| source.instruction.clone()),
            whole("length", &[], &|entry| entry.source.frames),
            whole("dataset_from_index", &[], &|entry| entry.starts[0]),
            whole("dataset_to_index", &[], &|entry| entry.starts[0] + entry.source.frames),
            text("chanter/source", &[], &|source| source.name.clone()),
        ];
        columns.extend(["data", "meta/episodes"].into_iter().flat_map(placed));
        for (name, _, part) in self.layout.numbers() {
            columns.extend(described(name, &[part.len()], &|entry| entry.source.frames, &|entry| {
                entry.numbers[part.clone()].into()
            }));
        }
        for (camera, (key, _)) in self.layout.cameras.iter().enumerate() {
            columns.extend(described(key, &[3, 1, 1], &|entry| entry.colours[camera].images, &|entry| {
                entry.colours[camera].statistics()
            }));
            for (name, lengths) in
                [("from_timestamp", 0), ("to_timestamp", 1)].into_iter().filter(|_| self.layout.codec.is_some())
            {
                let times = entries
                    .iter()
                    .map(|entry| (entry.starts[1] + lengths * entry.source.frames) as f64 / f64::from(TICK_HZ));
                columns.push(Column::new(format!("videos/{key}/{name}"), &[], Values::Double(times.collect())));
            }
            columns.extend(self.layout.codec.iter().flat_map(|_| placed(&format!("videos/{key}"))));
        }
        columns
    }
}
