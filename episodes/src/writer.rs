//! The layout of an episode file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufWriter;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chanter_runtime::{
    AXIS_NAMES, Depth, Dynamics, Frame, Goal, Image, JOINTS, Pinhole, State, TICK_HZ, TickRecord, Time,
};
use foxglove::Encode;
use foxglove::messages::{CameraCalibration, CompressedImage, JointState, JointStates, RawImage, Timestamp};
use mcap::records::{MessageHeader, Metadata};
use serde::Serialize;

use crate::usability::Training;
use crate::{Context, Jpeg, Outcome, Quality};

/// Raised whenever a reader of the last version would misread the file.
pub const FORMAT_VERSION: u32 = 1;
/// A file cut short by a kill loses no more than this many ticks.
const FLUSH_TICKS: u64 = 5;

pub(crate) type WriteError = Box<dyn std::error::Error + Send + Sync>;

/// How a camera forms its images.
#[derive(Clone, Copy, Debug)]
pub struct Optics {
    pub width: u32,
    pub height: u32,
    /// `None` if the lens is not known, as for a webcam that has not been calibrated.
    pub pinhole: Option<Pinhole>,
    /// k1, k2, p1, p2 and k3 of the Brown-Conrady model.
    pub distortion: [f64; 5],
}

/// What is known of an episode before its first tick.
#[derive(Clone, Debug)]
pub struct Header {
    /// In the station's order.
    pub cameras: Vec<(String, Optics)>,
    pub goal: Arc<Goal>,
    /// The text of the launch file.
    pub launch: Arc<str>,
    /// The text of the calibration file that it names.
    pub calibration: Option<Arc<str>>,
    pub context: Context,
    pub jpeg_quality: u8,
}

pub(crate) struct EpisodeWriter {
    mcap: mcap::Writer<BufWriter<File>>,
    /// Topic to channel.
    channels: BTreeMap<String, u16>,
    cameras: Vec<String>,
    jpeg_quality: u8,
    /// The wall-clock time of the first tick, which later ones count from so that they never go backwards.
    began: Duration,
    first_tick: Option<Time>,
    quality: Quality,
    buffer: Vec<u8>,
}

impl EpisodeWriter {
    pub fn start(file: File, header: &Header) -> Result<Self, WriteError> {
        // JPEG does not compress further. Without seeking, a chunk reaches the file only when it is whole.
        let options = mcap::WriteOptions::new().compression(None).disable_seeking(true).chunk_size(None);
        let mut writer = Self {
            mcap: options.library(concat!("chanter ", env!("CARGO_PKG_VERSION"))).create(BufWriter::new(file))?,
            channels: BTreeMap::new(),
            cameras: header.cameras.iter().map(|(name, _)| name.clone()).collect(),
            jpeg_quality: header.jpeg_quality,
            began: SystemTime::now().duration_since(UNIX_EPOCH)?,
            first_tick: None,
            quality: Quality::default(),
            buffer: Vec::new(),
        };
        writer.write_metadata(
            "chanter.episode",
            [
                ("format", FORMAT_VERSION.to_string()),
                ("rate_hz", TICK_HZ.to_string()),
                ("cameras", serde_json::to_string(&writer.cameras)?),
                ("instruction", header.goal.instruction.clone()),
                ("context", serde_json::to_string(&header.context)?),
            ],
        )?;
        let now = writer.began;
        let files = [
            ("launch.toml", "application/toml", Some(&header.launch)),
            ("calibration.json", "application/json", header.calibration.as_ref()),
        ];
        for (name, media_type, text) in files {
            let Some(text) = text else { continue };
            let (name, media_type, data) = (name.into(), media_type.into(), text.as_bytes().into());
            writer.mcap.attach(&mcap::Attachment {
                log_time: now.as_nanos() as u64,
                create_time: 0,
                name,
                media_type,
                data,
            })?;
        }
        for (name, optics) in &header.cameras {
            let Some(pinhole) = &optics.pinhole else { continue };
            let intrinsics = calibration(name, pinhole, optics.distortion, now);
            writer.write_protobuf(&format!("/camera/{name}/calibration"), now, &intrinsics)?;
        }
        for ((name, _), image) in header.cameras.iter().zip(&header.goal.images) {
            let Some(image) = image else { continue };
            writer.write_protobuf(&format!("/goal/{name}/image"), now, &writer.compress(name, image, now)?)?;
        }
        writer.mcap.flush()?;
        Ok(writer)
    }

    pub fn write_tick(&mut self, tick: &TickRecord) -> Result<(), WriteError> {
        let first = *self.first_tick.get_or_insert(tick.time);
        let began = self.began;
        let on_wall = |time: Time| began + time.since(first) - first.since(time);
        let now = on_wall(tick.time);

        for (index, frame) in tick.observation.frames.iter().enumerate() {
            self.write_frame(&self.cameras[index].clone(), frame, on_wall(frame.captured), now)?;
        }
        self.write_protobuf("/joint_states", now, &joint_states(tick, now))?;
        if let Some(chunk) = &tick.landed {
            self.write_json("/chunk", "chanter.Chunk", now, chunk)?;
        }
        let state = State::from(tick);
        self.write_json("/state", "chanter.State", now, &state)?;

        self.quality.add(&state, now, tick.observation.frames.iter().map(|frame| on_wall(frame.captured)).collect());
        if self.quality.frames.is_multiple_of(FLUSH_TICKS) {
            self.mcap.flush()?;
        }
        Ok(())
    }

    pub fn finish(mut self, outcome: &Outcome) -> Result<(), WriteError> {
        self.write_metadata("chanter.quality", [("quality", serde_json::to_string(&self.quality)?)])?;
        let training = serde_json::to_string(&Training::of(outcome, &self.quality))?;
        self.write_metadata("chanter.training", [("training", training)])?;
        self.write_metadata("chanter.outcome", [("outcome", serde_json::to_string(outcome)?)])?;
        self.mcap.finish()?;
        Ok(self.mcap.into_inner().into_inner()?.sync_all()?)
    }

    fn write_frame(
        &mut self,
        camera: &str,
        frame: &Frame,
        captured: Duration,
        now: Duration,
    ) -> Result<(), WriteError> {
        self.write_protobuf(&format!("/camera/{camera}/image"), now, &self.compress(camera, &frame.image, captured)?)?;
        if let Some(sensor) = &frame.sensor {
            self.write_json(&format!("/camera/{camera}/sensor"), "chanter.Sensor", now, sensor)?;
        }
        let Some(Depth { pinhole, millimetres }) = &frame.depth else { return Ok(()) };
        let (frame_id, lens_topic) = (format!("{camera}_depth"), format!("/camera/{camera}/depth_calibration"));
        if !self.channels.contains_key(&lens_topic) {
            // Depth images are rectified, and so have no distortion.
            self.write_protobuf(&lens_topic, now, &calibration(&frame_id, pinhole, [0.0; 5], now))?;
        }
        let (width, height) = (pinhole.width, pinhole.height);
        let data = millimetres.iter().flat_map(|depth| depth.to_le_bytes()).collect::<Vec<_>>().into();
        let depth = RawImage {
            timestamp: stamp(captured),
            frame_id,
            width,
            height,
            encoding: "16UC1".into(),
            step: 2 * width,
            data,
        };
        self.write_protobuf(&format!("/camera/{camera}/depth"), now, &depth)
    }

    fn compress(&self, camera: &str, image: &Image, captured: Duration) -> Result<CompressedImage, WriteError> {
        let Jpeg(jpeg) = Jpeg::encode(image, self.jpeg_quality)?;
        Ok(CompressedImage {
            timestamp: stamp(captured),
            frame_id: camera.into(),
            data: jpeg.into(),
            format: "jpeg".into(),
        })
    }

    fn write_metadata<const N: usize>(&mut self, name: &str, entries: [(&str, String); N]) -> Result<(), WriteError> {
        let metadata = entries.into_iter().map(|(key, value)| (key.into(), value)).collect();
        Ok(self.mcap.write_metadata(&Metadata { name: name.into(), metadata })?)
    }

    fn write_protobuf<M>(&mut self, topic: &str, time: Duration, message: &M) -> Result<(), WriteError>
    where
        M: Encode<Error: Send + Sync + 'static>,
    {
        message.encode(&mut self.buffer)?;
        self.write_buffer(topic, "protobuf", time, || M::get_schema().expect("Foxglove's messages have schemas"))
    }

    fn write_json(
        &mut self,
        topic: &str,
        kind: &str,
        time: Duration,
        message: &impl Serialize,
    ) -> Result<(), WriteError> {
        serde_json::to_writer(&mut self.buffer, message)?;
        self.write_buffer(topic, "json", time, || {
            let shape = serde_json::to_value(message).expect("it has just been serialised");
            foxglove::Schema::new(kind, "jsonschema", json_schema(&shape).to_string().into_bytes())
        })
    }

    fn write_buffer(
        &mut self,
        topic: &str,
        encoding: &str,
        time: Duration,
        schema: impl FnOnce() -> foxglove::Schema,
    ) -> Result<(), WriteError> {
        if !self.channels.contains_key(topic) {
            let schema = schema();
            let schema = self.mcap.add_schema(&schema.name, &schema.encoding, &schema.data)?;
            self.channels.insert(topic.into(), self.mcap.add_channel(schema, topic, encoding, &BTreeMap::new())?);
        }
        let (channel_id, time) = (self.channels[topic], time.as_nanos() as u64);
        let header =
            MessageHeader { channel_id, sequence: self.quality.frames as u32, log_time: time, publish_time: time };
        self.mcap.write_to_known_channel(&header, &self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

/// Viewers offer a JSON field for plotting only if the schema names it. Fields that are null here are left open.
fn json_schema(example: &serde_json::Value) -> serde_json::Value {
    use serde_json::{Map, Value, json};
    match example {
        Value::Object(fields) => {
            let known = fields.iter().filter(|(_, value)| !value.is_null() && **value != json!([]));
            json!({"type": "object", "properties": known.map(|(key, value)| (key.clone(), json_schema(value))).collect::<Map<_, _>>()})
        }
        Value::Array(items) => json!({"type": "array", "items": json_schema(&items[0])}),
        Value::Number(_) => json!({"type": "number"}),
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::String(_) | Value::Null => json!({"type": "string"}),
    }
}

fn stamp(time: Duration) -> Option<Timestamp> {
    Some(Timestamp::new(time.as_secs() as u32, time.subsec_nanos()))
}

fn joint_states(tick: &TickRecord, time: Duration) -> JointStates {
    let Dynamics { velocities, efforts, gripper_effort } = tick.dynamics;
    let axes = AXIS_NAMES.into_iter().zip(tick.observation.measured.axes()).enumerate();
    let joints = axes.map(|(index, (name, position))| JointState {
        name: name.into(),
        position: Some(position),
        velocity: velocities.and_then(|velocities| velocities.get(index).copied()),
        effort: if index < JOINTS { efforts.map(|efforts| efforts[index]) } else { gripper_effort },
        ..Default::default()
    });
    JointStates { timestamp: stamp(time), joints: joints.collect() }
}

fn calibration(
    camera: &str,
    &Pinhole { width, height, fx, fy, cx, cy }: &Pinhole,
    distortion: [f64; 5],
    time: Duration,
) -> CameraCalibration {
    CameraCalibration {
        timestamp: stamp(time),
        frame_id: camera.into(),
        width,
        height,
        distortion_model: "plumb_bob".into(),
        d: distortion.into(),
        k: vec![fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0],
        r: vec![1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        p: vec![fx, 0.0, cx, 0.0, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0],
    }
}
