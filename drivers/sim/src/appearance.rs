//! The scene as solids and light. The arm is drawn from primitives, at about its real size.

use chanter_runtime::kinematics::{Model, Pose};
use nalgebra::{Point3, Translation3, UnitQuaternion, Vector3};

use crate::condition::Condition;
use crate::physics::{FINGER, PALM, finger_centre, palm_centre};
use crate::render::{Colour, Setting, Shape, Solid};
use crate::scene::{Scene, WorldState, flange_from_wrist_camera};

const SHELL: Colour = [225, 227, 232];
const HOUSING: Colour = [52, 54, 60];
const METAL: Colour = [130, 134, 142];
const PAD: Colour = [250, 235, 130];

pub fn setting(condition: &Condition) -> Setting {
    let turn = UnitQuaternion::from_scaled_axis(Vector3::z() * condition.light_turn_deg.to_radians());
    Setting {
        table: condition.table,
        to_lamp: turn * Vector3::new(0.3, 0.35, 1.0).normalize(),
        light: condition.light_colour.map(|channel| (channel * condition.brightness) as f32),
    }
}

pub fn solids(scene: &Scene, world: &WorldState) -> Vec<Solid> {
    let links = scene.kinematics.base_from_links(&world.arm.joints);
    let [_, shoulder, elbow, forearm, wrist, flange] = links;
    let origin = |link: Pose| link * Point3::origin();
    let solid = |shape, base_from_solid, colour| Solid { shape, base_from_solid, colour };
    let drum = |link: Pose, radius, half_height| solid(Shape::Cylinder { radius, half_height }, link, HOUSING);
    let tube = |from: Point3<f64>, to: Point3<f64>, radius, colour| {
        // A tube is round, so any "up" will do that is not along it; the shoulder's axis hardly ever is.
        let pose = Pose::face_towards(&from.lerp(&to, 0.5), &to, &(shoulder * Vector3::new(1e-3, 0.0, 1.0)));
        solid(Shape::Cylinder { radius, half_height: (to - from).norm() / 2.0 }, pose, colour)
    };

    let mut solids = vec![
        tube(Point3::origin(), Point3::new(0.0, 0.0, 0.09), 0.045, METAL),
        drum(shoulder, 0.036, 0.042),
        tube(origin(shoulder), origin(elbow), 0.025, SHELL),
        drum(elbow, 0.033, 0.036),
        tube(origin(elbow), forearm * Point3::new(0.0, 0.0, -0.02), 0.022, SHELL),
        drum(wrist, 0.028, 0.03),
        tube(origin(wrist), origin(flange), 0.025, SHELL),
        solid(Shape::Box(Vector3::new(0.03, 0.012, 0.003)), flange * Translation3::new(-0.04, 0.0, 0.022), HOUSING),
        solid(Shape::Box(PALM), flange * palm_centre(), HOUSING),
        solid(
            Shape::Box(Vector3::new(0.045, 0.0125, 0.0125)),
            flange * flange_from_wrist_camera() * BEHIND_LENS,
            METAL,
        ),
    ];
    solids.extend(
        [-1.0, 1.0].map(|side| solid(Shape::Box(FINGER), flange * finger_centre(side, world.arm.gripper), METAL)),
    );
    if scene.kinematics.model() == Model::PiperX {
        solids.extend([drum(forearm, 0.028, 0.03), tube(origin(forearm), origin(wrist), 0.022, SHELL)]);
    }
    // The table is cleared for a calibration.
    if world.placard.is_some() {
        return solids;
    }
    let objects = scene.layout.objects.iter().zip(&world.objects);
    solids.extend(objects.map(|(object, pose)| solid(object.shape, *pose, object.colour)));
    if scene.task.kind.has_pad() {
        let pad = Shape::Cylinder { radius: 0.035, half_height: 0.0003 };
        solids.push(solid(pad, Translation3::from(scene.layout.pad).into(), PAD));
    }
    solids
}

const BEHIND_LENS: Translation3<f64> = Translation3::new(0.0, 0.0, -0.013);
