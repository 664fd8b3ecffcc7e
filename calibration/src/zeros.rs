//! What the joint offsets in a calibration mean for the arm's safety.

use std::f64::consts::FRAC_PI_2;

use chanter_runtime::kinematics::Kinematics;
use chanter_runtime::{JOINTS, Joints};

use crate::Calibration;

/// Play and sag make a healthy arm's zeros seem a few tenths of a degree off.
const LARGEST_HEALTHY_DEG: f64 = 1.0;
/// An offset counts as a slip only if it is beyond that by this many of its standard deviations.
const DEVIATIONS: f64 = 2.0;

/// A joint that was further from where it reads than a healthy one is.
#[derive(Clone, Debug, PartialEq)]
pub struct Slip {
    /// The camera whose calibration found it.
    pub camera: String,
    /// Counted from 1.
    pub joint: usize,
    pub degrees: f64,
}

impl Calibration {
    /// The largest slip that any camera's calibration found.
    pub fn slip(&self) -> Option<Slip> {
        let slips = self.cameras.iter().flat_map(|(name, camera)| {
            (0..JOINTS).filter_map(move |joint| {
                let degrees = camera.joint_offsets[joint].to_degrees();
                let doubt = DEVIATIONS * camera.joint_offset_deviations[joint].to_degrees();
                (degrees.abs() - doubt > LARGEST_HEALTHY_DEG).then(|| Slip {
                    camera: name.clone(),
                    joint: joint + 1,
                    degrees,
                })
            })
        });
        slips.max_by(|a, b| a.degrees.abs().total_cmp(&b.degrees.abs()))
    }

    /// The most by which any camera's offsets put the fingertips lower than the arm's readings say, m.
    pub fn tool_drop(&self, kinematics: &Kinematics) -> f64 {
        let offsets = self.cameras.values().map(|camera| &camera.joint_offsets);
        let found = offsets.filter(|offsets| **offsets != [0.0; JOINTS]);
        let height = |joints: &Joints| kinematics.base_from_tool(joints).translation.z;
        let drops = found.flat_map(|offsets| {
            poses(kinematics)
                .map(|read| height(&read) - height(&std::array::from_fn(|joint| read[joint] + offsets[joint])))
        });
        drops.fold(0.0, f64::max)
    }
}

/// A grid over joints 2 to 5, which are those that change the fingertips' height.
fn poses(kinematics: &Kinematics) -> impl Iterator<Item = Joints> {
    /// The drop is a smooth function of the angles, so this grid finds its peak to within a few percent.
    const SPACING: f64 = FRAC_PI_2 / 5.0;
    let angles = |joint: usize| {
        let (least, most) = kinematics.ranges()[joint].clone().into_inner();
        let steps = ((most - least) / SPACING).ceil().max(1.0);
        (0..=steps as u32).map(move |step| least + (most - least) * f64::from(step) / steps)
    };
    angles(1).flat_map(move |second| {
        angles(2).flat_map(move |third| {
            angles(3).flat_map(move |fourth| angles(4).map(move |fifth| [0.0, second, third, fourth, fifth, 0.0]))
        })
    })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    fn with_offsets(degrees: Joints, deviation_deg: f64) -> Calibration {
        let mut calibration =
            Calibration::parse(include_str!("../../tests/vectors/released/calibration.json")).unwrap();
        calibration.cameras[0].joint_offsets = degrees.map(f64::to_radians);
        calibration.cameras[0].joint_offset_deviations = [deviation_deg.to_radians(); JOINTS];
        calibration
    }

    #[test]
    fn an_offset_is_a_slip_only_if_it_is_large_and_sure() {
        let slipped_joint = |degrees, deviation| with_offsets(degrees, deviation).slip().map(|slip| slip.joint);
        assert_eq!(slipped_joint([0.0, 1.5, -3.0, 0.0, 0.0, 0.0], 0.1), Some(3));
        assert_eq!(slipped_joint([0.0, 0.9, -0.9, 0.9, 0.9, 0.0], 0.0), None);
        assert_eq!(slipped_joint([0.0, 1.5, 0.0, 0.0, 0.0, 0.0], 0.4), None);
    }

    #[test]
    fn no_pose_drops_the_tool_much_further_than_the_grid_finds() {
        let (kinematics, mut random) = (Kinematics::default(), Pcg64::seed_from_u64(0));
        assert_eq!(with_offsets([0.0; JOINTS], 0.0).tool_drop(&kinematics), 0.0);
        for _ in 0..20 {
            let degrees: Joints = std::array::from_fn(|_| random.random_range(-1.0..1.0));
            let drop = with_offsets(degrees, 0.0).tool_drop(&kinematics);
            for _ in 0..2000 {
                let read: Joints = std::array::from_fn(|joint| random.random_range(kinematics.ranges()[joint].clone()));
                let real = std::array::from_fn(|joint| read[joint] + degrees[joint].to_radians());
                let [read, real] = [read, real].map(|joints| kinematics.base_from_tool(&joints).translation.z);
                assert!(read - real < drop + 0.0005, "{degrees:?}");
            }
        }
    }
}
