//! What a dataset holds, where, and under which names.

use std::collections::BTreeMap;

use chanter_runtime::{AXIS_NAMES, JOINTS, JointState, TICK_HZ};
use serde_json::{Map, Value, json};

use crate::Codec;

/// Files in a folder.
const CHUNK: usize = 1000;
const AXES: usize = JOINTS + 1;
/// The features that are numbers: name, width and type. A row has them in this order.
pub const NUMBERS: [(&str, usize, &str); 8] = [
    ("action", AXES, "float32"),
    ("observation.state", AXES, "float32"),
    ("timestamp", 1, "float32"),
    ("frame_index", 1, "int64"),
    ("episode_index", 1, "int64"),
    ("index", 1, "int64"),
    ("task_index", 1, "int64"),
    ("intervention", 1, "bool"),
];
pub type Row = [f32; 2 * AXES + 6];
/// A row's counts are f32, and exact up to here: 466 hours.
pub const MAX_FRAMES: u64 = 1 << 24;

pub struct Layout {
    /// Each camera's key in the dataset, with its width and height.
    pub cameras: Vec<(String, [u32; 2])>,
    /// `None` keeps the JPEG images in the tables.
    pub codec: Option<Codec>,
    /// The opening that becomes 1, m.
    pub gripper_scale: f64,
    pub has_interventions: bool,
    /// Each instruction's index.
    pub tasks: BTreeMap<String, usize>,
}

/// The chunk and the file within it.
pub fn place(file: usize) -> [usize; 2] {
    [file / CHUNK, file % CHUNK]
}

pub fn path(folder: &str, file: usize, extension: &str) -> String {
    let [chunk, file] = place(file);
    format!("{folder}/chunk-{chunk:03}/file-{file:03}.{extension}")
}

impl Layout {
    /// Each with its type and its part of a row.
    pub fn numbers(&self) -> impl Iterator<Item = (&'static str, &'static str, std::ops::Range<usize>)> {
        NUMBERS.into_iter().take(NUMBERS.len() - usize::from(!self.has_interventions)).scan(
            0,
            |start, (name, width, kind)| {
                *start += width;
                Some((name, kind, *start - width..*start))
            },
        )
    }

    pub fn axes(&self, pose: &JointState) -> [f32; AXES] {
        JointState { gripper: pose.gripper / self.gripper_scale, ..*pose }.axes().map(|value| value as f32)
    }

    /// The format has no units, but LeRobot copies these names into a checkpoint, where `chanter-models` reads them.
    fn axis_names(&self) -> Vec<String> {
        let joints = AXIS_NAMES[..JOINTS].iter().map(|name| format!("{name}.rad"));
        joints.chain([format!("gripper.fraction_of_{:.0}mm", self.gripper_scale * 1000.0)]).collect()
    }

    pub fn info(&self, episodes: usize, frames: u64) -> Value {
        let mut features = Map::new();
        for (name, kind, part) in self.numbers() {
            let names = (part.len() == AXES).then(|| self.axis_names());
            features.insert(name.into(), json!({"dtype": kind, "shape": [part.len()], "names": names}));
        }
        for (key, [width, height]) in &self.cameras {
            let mut feature =
                json!({"dtype": "image", "shape": [height, width, 3], "names": ["height", "width", "channels"]});
            if let Some(codec) = self.codec {
                feature["dtype"] = json!("video");
                feature["info"] = json!({
                    "video.height": height, "video.width": width, "video.codec": codec, "video.pix_fmt": "yuv420p",
                    "video.fps": TICK_HZ, "video.channels": 3, "video.g": 2, "video.crf": 30,
                    "has_audio": false, "is_depth_map": false,
                });
            }
            features.insert(key.clone(), feature);
        }
        json!({
            "codebase_version": "v3.0",
            "robot_type": "piper",
            "fps": TICK_HZ,
            "total_episodes": episodes,
            "total_frames": frames,
            "total_tasks": self.tasks.len(),
            "chunks_size": CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "splits": {"train": format!("0:{episodes}")},
            "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
            "video_path": self.codec.map(|_| "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"),
            "features": features,
        })
    }
}
