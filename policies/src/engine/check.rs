//! The load-time proof that a bundle, on this provider and at the sizes in use, gives what PyTorch gave in f32.

use std::borrow::Cow;
use std::fmt;

use chanter_runtime::{JointState, PolicyError};
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::{Call, Graphs, Provider};
use crate::tensors::floats;
use crate::{Precision, RobotConvention};

/// Holds inputs, and PyTorch's results for them.
const FILE: &str = "check.safetensors";
/// On the arm, a bundle's tolerance is a share of these: a joint's usual travel in a chunk, rad, and the gripper's, m.
const JOINT_TRAVEL: f64 = 0.5;
const GRIPPER_TRAVEL: f64 = 0.07;

/// The largest errors that the check found.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Difference {
    /// As a share of the output's largest magnitude.
    pub share: f32,
    /// Over a whole chunk, if there is one to compare and it is known what its actions mean.
    #[serde(flatten)]
    pub on_arm: Option<ArmDifference>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ArmDifference {
    pub joint_rad: f64,
    pub gripper_m: f64,
}

impl fmt::Display for ArmDifference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (degrees, millimetres) = (self.joint_rad.to_degrees(), self.gripper_m * 1000.0);
        write!(formatter, "{degrees:.4} degrees at a joint and {millimetres:.4} mm at the gripper")
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.on_arm {
            Some(on_arm) => write!(formatter, "a whole chunk differs from PyTorch's in f32 by at most {on_arm}"),
            None => write!(formatter, "its outputs differ from PyTorch's in f32 by {:.1e} of their size", self.share),
        }
    }
}

pub struct Check {
    file: Cow<'static, [u8]>,
    tolerance: f32,
    is_on_gpu: bool,
    precision: Precision,
    pub difference: Difference,
}

impl Check {
    pub(super) fn new(graphs: &Graphs) -> Result<Self, PolicyError> {
        let (file, tolerance) = (graphs.bundle.read(FILE)?, graphs.bundle.manifest().check_tolerance);
        let (is_on_gpu, precision) = (graphs.provider != Provider::Cpu, graphs.bundle.manifest().precision);
        Ok(Self { file, tolerance, is_on_gpu, precision, difference: Difference::default() })
    }

    /// Whether to run on other inputs first. That proves that a captured graph reads the new ones.
    pub fn needs_decoy(&self) -> bool {
        self.is_on_gpu
    }

    fn find(&self, name: &str) -> Result<Option<Vec<f32>>, PolicyError> {
        let stored = SafeTensors::deserialize(&self.file).map_err(|error| format!("{FILE}: {error}"))?;
        let tensor = stored.tensor(name).ok().filter(|tensor| tensor.dtype() == Dtype::F32);
        Ok(tensor.map(|tensor| floats(tensor.data())).filter(|values| !values.is_empty()))
    }

    pub fn stored(&self, name: &str) -> Result<Vec<f32>, PolicyError> {
        Ok(self.find(name)?.ok_or_else(|| format!("{FILE} has no {name}"))?)
    }

    /// Runs one graph on its stored inputs. An input that is not stored is what an earlier graph has made. Stored
    /// rows are repeated to fill a free size.
    pub fn graph(&mut self, call: &Call) -> Result<(), PolicyError> {
        let mut inputs = Vec::new();
        for (name, tensor) in &call.inputs {
            inputs.extend(self.find(&format!("{}.{name}", call.graph))?.map(|values| (tensor, values)));
        }
        for scale in [0.0, 1.0].into_iter().skip(usize::from(!self.needs_decoy())) {
            for (tensor, values) in &inputs {
                tensor.borrow_mut().fill(|room| {
                    room.iter_mut().zip(values.iter().cycle()).for_each(|(slot, value)| *slot = scale * value);
                    ort::Result::<()>::Ok(())
                })?;
            }
            call.run().map_err(|error| format!("{}.onnx: {error}", call.graph))?;
        }
        for (name, tensor) in &call.outputs {
            let expected = self.stored(&format!("{}.{name}", call.graph))?;
            self.compare(&format!("{}.onnx: its {name}", call.graph), tensor.borrow_mut().read()?, &expected)?;
        }
        Ok(())
    }

    /// Refuses an error above the tolerance, as a share of the largest magnitude in `expected`.
    pub fn compare(&mut self, what: &str, found: &[f32], expected: &[f32]) -> Result<(), PolicyError> {
        let (error, size) = self.measure(what, found, expected)?;
        let allowed = self.tolerance * size;
        if error > allowed {
            return Err(self.too_far(format!("{what} differs from PyTorch's by {error:.1e} (limit {allowed:.1e})")));
        }
        Ok(())
    }

    /// The largest error, and the largest magnitude in `expected`. Only numbers that are not finite are refused.
    pub fn measure(&mut self, what: &str, found: &[f32], expected: &[f32]) -> Result<(f32, f32), PolicyError> {
        if !found.iter().all(|value| value.is_finite()) {
            return Err(format!("{what} is NaN or infinite").into());
        }
        let size = expected.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
        let errors = found.iter().zip(expected.iter().cycle()).map(|(found, expected)| (found - expected).abs());
        let error = errors.fold(0.0, f32::max);
        self.difference.share = self.difference.share.max(error / size);
        Ok((error, size))
    }

    fn too_far(&self, finding: String) -> PolicyError {
        match self.precision {
            Precision::F32 => finding.into(),
            Precision::Bf16 => {
                format!("{finding}; the model may be too sensitive for bf16, and f32 runs on a GPU too").into()
            }
        }
    }

    /// Compares the poses that two chunks of finite actions, in the checkpoint's units, lead the arm through.
    pub fn compare_on_arm(
        &mut self,
        robot: &RobotConvention,
        found: &[f32],
        expected: &[f32],
    ) -> Result<(), PolicyError> {
        let [found, expected] = [found, expected].map(|actions| robot.poses_along(JointState::default(), actions));
        let mut apart = ArmDifference { joint_rad: 0.0, gripper_m: 0.0 };
        for (found, expected) in found.zip(expected) {
            apart.joint_rad = apart.joint_rad.max(found.distance(&expected));
            apart.gripper_m = apart.gripper_m.max((found.gripper - expected.gripper).abs());
        }
        let tolerance = f64::from(self.tolerance);
        let allowed = ArmDifference { joint_rad: tolerance * JOINT_TRAVEL, gripper_m: tolerance * GRIPPER_TRAVEL };
        if apart.joint_rad > allowed.joint_rad || apart.gripper_m > allowed.gripper_m {
            return Err(
                self.too_far(format!("a chunk differs from PyTorch's in f32 by {apart}, and the limit is {allowed}"))
            );
        }
        self.difference.on_arm = Some(apart);
        Ok(())
    }
}
