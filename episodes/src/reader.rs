//! An episode read back, in memory that does not grow with its length.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::Duration;

use chanter_runtime::State;
use foxglove::Decode;
use foxglove::messages::{CameraCalibration, CompressedImage};
use mcap::read::{LinearReader, parse_record};
use mcap::records::{Record, op};

use crate::container::{Container, Span};
use crate::{EpisodeInfo, Error, FORMAT_VERSION, Jpeg};

type Problem = Box<dyn std::error::Error>;

pub struct RecordedTick {
    pub state: State,
    /// In the order of the episode's cameras.
    pub images: Vec<Jpeg>,
}

impl EpisodeInfo {
    /// Reads every tick only if the file does not end with their summary.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut reader = Reader::open(path)?;
        let mut rest = Reader::before_ticks(path)?;
        if rest.skim().map_err(|problem| damaged(path, &problem))? {
            return Ok(Self { sizes: reader.info.sizes, ..rest.info });
        }
        while reader.next_tick()?.is_some() {}
        Ok(reader.info)
    }
}

pub struct Reader {
    /// Its outcome and quality are whole only after the last tick.
    pub info: EpisodeInfo,
    /// For each camera, the goal image if the episode has one.
    pub goals: Vec<Option<Jpeg>>,
    container: Container,
    topics: HashMap<u16, String>,
    /// The images of the tick being read, and when they were captured.
    frames: Vec<Option<(Jpeg, Duration)>>,
    ticks: VecDeque<RecordedTick>,
    has_header: bool,
}

fn damaged(path: &Path, problem: &Problem) -> Error {
    Error::about(path, format_args!("it cannot be read: {problem}"))
}

impl Reader {
    fn before_ticks(path: &Path) -> Result<Self, Error> {
        let container = Container::open(path)?;
        let info = EpisodeInfo { path: path.into(), ..EpisodeInfo::default() };
        let (goals, topics, frames, ticks) = Default::default();
        Ok(Self { info, goals, container, topics, frames, ticks, has_header: false })
    }

    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut reader = Self::before_ticks(path)?;
        let is_ready =
            |reader: &Self| reader.has_header && !reader.info.sizes.contains(&[0, 0]) && !reader.info.launch.is_empty();
        while !is_ready(&reader) && reader.read_record().map_err(|problem| damaged(path, &problem))? {}
        if reader.has_header { Ok(reader) } else { Err(Error::about(path, "it is not a Chanter episode")) }
    }

    pub fn next_tick(&mut self) -> Result<Option<RecordedTick>, Error> {
        while self.ticks.is_empty() && self.read_record().map_err(|problem| damaged(&self.info.path, &problem))? {}
        Ok(self.ticks.pop_front())
    }

    /// Reads all but the ticks, and says whether their quality was there.
    fn skim(&mut self) -> Result<bool, Problem> {
        while let Some(span) = self.container.next_record()? {
            if span.opcode != op::CHUNK {
                self.take(span)?;
            }
        }
        Ok(self.info.quality.frames > 0)
    }

    /// False at the end.
    fn read_record(&mut self) -> Result<bool, Problem> {
        let Some(span) = self.container.next_record()? else {
            return if self.container.ends_early() { Err("a record in it is damaged".into()) } else { Ok(false) };
        };
        self.take(span).map(|()| true)
    }

    fn take(&mut self, span: Span) -> Result<(), Problem> {
        if ![op::METADATA, op::ATTACHMENT, op::CHUNK].contains(&span.opcode) {
            return Ok(());
        }
        match parse_record(span.opcode, &self.container.body(span)?)? {
            Record::Metadata(record) => {
                let field = |key: &str| record.metadata.get(key).ok_or(format!("its {} has no {key}", record.name));
                match &*record.name {
                    "chanter.episode" if *field("format")? != FORMAT_VERSION.to_string() => {
                        return Err(format!(
                            "it is format {}, and this Chanter reads format {FORMAT_VERSION}",
                            field("format")?
                        )
                        .into());
                    }
                    "chanter.episode" => {
                        self.info.cameras = serde_json::from_str(field("cameras")?)?;
                        self.info.instruction = field("instruction")?.clone();
                        self.info.context = serde_json::from_str(field("context")?)?;
                        let count = self.info.cameras.len();
                        self.info.sizes = vec![[0, 0]; count];
                        self.goals = vec![None; count];
                        self.frames = vec![None; count];
                        self.has_header = true;
                    }
                    "chanter.quality" => self.info.quality.restore(serde_json::from_str(field("quality")?)?),
                    "chanter.outcome" => self.info.outcome = Some(serde_json::from_str(field("outcome")?)?),
                    _ => {}
                }
            }
            Record::Attachment { header, data, .. } if header.name == "launch.toml" => {
                self.info.launch = String::from_utf8(data.into())?;
            }
            Record::Chunk { header, data } => {
                if !header.compression.is_empty() || crc32fast::hash(&data) != header.uncompressed_crc {
                    return Err("a part of it is damaged, or has been compressed since".into());
                }
                for record in LinearReader::sans_magic(&data) {
                    match record? {
                        Record::Channel(channel) => drop(self.topics.insert(channel.id, channel.topic)),
                        Record::Message { header, data } => {
                            self.take_message(header.channel_id, header.log_time, &data)?
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn take_message(&mut self, channel: u16, time: u64, data: &[u8]) -> Result<(), Problem> {
        let parts: Vec<_> = self.topics.get(&channel).ok_or("a message has no channel")?.split('/').collect();
        let camera = parts.get(2).and_then(|name| self.info.cameras.iter().position(|camera| camera == name));
        match (&parts[..], camera) {
            (["", "camera", _, "calibration"], Some(camera)) => {
                let lens = CameraCalibration::decode(data)?;
                self.info.sizes[camera] = [lens.width, lens.height];
            }
            (["", "camera", _, "image"], Some(camera)) => {
                let image = CompressedImage::decode(data)?;
                let captured = Duration::from_nanos(image.timestamp.map_or(0, |stamp| stamp.total_nanos()));
                self.frames[camera] = Some((Jpeg(image.data.into()), captured));
            }
            (["", "goal", _, "image"], Some(camera)) => {
                self.goals[camera] = Some(Jpeg(CompressedImage::decode(data)?.data.into()))
            }
            // A tick's state is the last of its messages.
            (["", "state"], _) => {
                let frames: Option<Vec<_>> = self.frames.iter_mut().map(Option::take).collect();
                let (images, captured) = frames.ok_or("a tick lacks an image")?.into_iter().unzip();
                let state = serde_json::from_slice(data)?;
                self.info.quality.add(&state, Duration::from_nanos(time), captured);
                self.ticks.push_back(RecordedTick { state, images });
            }
            _ => {}
        }
        Ok(())
    }
}
