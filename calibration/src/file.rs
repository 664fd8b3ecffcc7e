//! `calibration.json`. `docs/formats.md` describes each field.

use chanter_runtime::kinematics::{JointZero, Model, Mount, Pose};
use chanter_runtime::{Joints, Pinhole};
use indexmap::IndexMap;
use nalgebra::{Quaternion, UnitQuaternion, Vector3};
use serde::{Deserialize, Serialize};

use crate::{CalibrationError, Lens};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredPose {
    pub translation: [f64; 3],
    pub quaternion_xyzw: [f64; 4],
}

impl StoredPose {
    pub fn pose(&self) -> Pose {
        Pose::from_parts(
            Vector3::from(self.translation).into(),
            UnitQuaternion::from_quaternion(self.quaternion_xyzw.into()),
        )
    }
}

impl From<Pose> for StoredPose {
    fn from(pose: Pose) -> Self {
        Self { translation: pose.translation.vector.into(), quaternion_xyzw: pose.rotation.coords.into() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibratedCamera {
    /// As in the launch file, so that it has the serial.
    pub source: String,
    pub mount: Mount,
    pub mount_from_camera: StoredPose,
    /// To add to the measured angles, rad. Zero unless the views called for them.
    pub joint_offsets: Joints,
    /// The standard deviation of each of those, rad. Format 1 has none.
    #[serde(default)]
    pub joint_offset_deviations: Joints,
    pub pinhole: Pinhole,
    /// Format 1 has none, and was made only for lenses without distortion.
    #[serde(default)]
    pub distortion: [f64; 5],
    pub views: usize,
    pub held_out_px: f64,
}

impl CalibratedCamera {
    pub fn lens(&self) -> Lens {
        Lens { pinhole: self.pinhole, distortion: self.distortion }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    format: u32,
    /// The poses hold only with the kinematics that they were found with.
    pub model: Model,
    pub joint_zero: JointZero,
    pub cameras: IndexMap<String, CalibratedCamera>,
}

impl Calibration {
    const FORMAT_VERSION: u32 = 2;

    pub fn new(model: Model, joint_zero: JointZero) -> Self {
        Self { format: Self::FORMAT_VERSION, model, joint_zero, cameras: IndexMap::new() }
    }

    pub fn parse(text: &str) -> Result<Self, CalibrationError> {
        let damaged = |error: serde_json::Error| {
            CalibrationError::File(format!("{error}. Name a file that `chanter calibrate` wrote"))
        };
        let json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(damaged)?;
        if let Some(format) =
            json["format"].as_u64().filter(|format| !(1..=Self::FORMAT_VERSION.into()).contains(format))
        {
            return Err(CalibrationError::File(format!(
                "it is format {format}, and this Chanter reads formats 1 to {}. Update Chanter",
                Self::FORMAT_VERSION
            )));
        }
        let calibration: Self = serde_json::from_value(json).map_err(damaged)?;
        let length = |camera: &CalibratedCamera| Quaternion::from(camera.mount_from_camera.quaternion_xyzw).norm();
        match calibration.cameras.iter().find(|(_, camera)| (length(camera) - 1.0).abs() > 1e-3) {
            Some((name, _)) => Err(CalibrationError::File(format!(
                "the quaternion of camera \"{name}\" is not of length one. Calibrate it again"
            ))),
            None => Ok(calibration),
        }
    }
}
