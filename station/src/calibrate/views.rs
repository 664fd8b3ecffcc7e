//! The images and poses of a calibration, as collected and as kept in `views.json`.

use std::fs;
use std::path::Path;

use chanter_calibration::{Detector, Intrinsics, Lens, View};
use chanter_input::images;
use chanter_runtime::kinematics::{JointZero, Model, Mount};
use chanter_runtime::{Image, Joints, Pinhole};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{BadInput, Result, RunFolder};

const FILE: &str = "views.json";
const FORMAT_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Views {
    format: u32,
    pub model: Model,
    pub joint_zero: JointZero,
    pub cameras: IndexMap<String, CameraViews>,
}

/// View `n` of a camera is in `<camera>/<n>.png`.
#[derive(Serialize, Deserialize)]
pub struct CameraViews {
    pub source: String,
    pub mount: Mount,
    /// As the camera reports it. A webcam reports none.
    pub pinhole: Option<Pinhole>,
    /// Format 1 has none, and was made only for lenses without distortion.
    #[serde(default)]
    pub distortion: [f64; 5],
    pub views: Vec<View>,
    #[serde(skip)]
    pub images: Vec<Image>,
    /// The last image without a board, which is saved for the operator to see why.
    #[serde(skip)]
    pub missed: Option<Image>,
}

impl CameraViews {
    pub fn intrinsics(&self) -> Intrinsics {
        let [width, height] = self.size().unwrap_or_default();
        let reported = self.pinhole.map(|pinhole| Lens { pinhole, distortion: self.distortion });
        reported.map_or(Intrinsics::Unknown { width, height }, Intrinsics::Reported)
    }

    /// The width and the height, once the pinhole or an image gives them.
    fn size(&self) -> Option<[u32; 2]> {
        let reported = self.pinhole.map(|pinhole| [pinhole.width, pinhole.height]);
        reported.or(self.images.first().map(|image| [image.width, image.height]))
    }

    /// Keeps an image if the board shows in it, and says whether it did.
    pub fn add(&mut self, detector: &Detector, joints: Joints, image: &Image) -> bool {
        let Some(corners) = detector.detect(image) else {
            self.missed = Some(image.clone());
            return false;
        };
        self.views.push(View { joints, corners });
        self.images.push(image.clone());
        true
    }
}

impl Views {
    pub fn new(model: Model, joint_zero: JointZero, cameras: IndexMap<String, CameraViews>) -> Self {
        Self { format: FORMAT_VERSION, model, joint_zero, cameras }
    }

    pub fn save(&self, folder: &RunFolder) -> Result<()> {
        for (name, seen) in &self.cameras {
            if let Some(image) = &seen.missed {
                folder.write_image(&format!("{name}/missed.png"), image)?;
            }
            for (index, image) in seen.images.iter().enumerate() {
                folder.write_image(&format!("{name}/{index}.png"), image)?;
            }
        }
        folder.write_json(FILE, self).map(drop)
    }

    /// The corners are found again from the images.
    pub fn load(folder: &Path) -> Result<Self, BadInput> {
        let path = folder.join(FILE);
        let refuse = |problem: String| {
            BadInput(format!("{}: {problem}. Name a folder that `chanter calibrate` wrote", path.display()))
        };
        let text = fs::read(&path).map_err(|error| refuse(error.to_string()))?;
        let mut stored: Self = serde_json::from_slice(&text).map_err(|error| refuse(error.to_string()))?;
        if !(1..=FORMAT_VERSION).contains(&stored.format) || stored.cameras.is_empty() {
            return Err(refuse(format!("it is format {} with {} cameras", stored.format, stored.cameras.len())));
        }
        stored.format = FORMAT_VERSION;
        let detector = Detector::default();
        for (name, seen) in &mut stored.cameras {
            if name.contains(['/', '.']) {
                return Err(refuse(format!("{name:?} is not a camera's name")));
            }
            for (index, view) in std::mem::take(&mut seen.views).into_iter().enumerate() {
                let image = images::read(&folder.join(format!("{name}/{index}.png")))?;
                if seen.size().is_some_and(|size| size != [image.width, image.height]) {
                    return Err(refuse(format!("{name}/{index}.png is not of its camera's size")));
                }
                seen.add(&detector, view.joints, &image);
            }
        }
        Ok(stored)
    }
}
