//! Objects on a table, and a gripper that can push them and hold them by friction.
//!
//! The palm goes wherever the arm does. The fingers are bodies on force-limited slides. The other links touch
//! nothing.

use chanter_runtime::kinematics::{Pose, TOOL_LENGTH};
use nalgebra::{Translation3, Vector3};
use rapier3d::prelude::{
    ColliderBuilder, Group, ImpulseJointHandle, InteractionGroups, InteractionTestMode, JointAxis, MotorModel,
    PhysicsWorld, PrismaticJointBuilder, RigidBodyBuilder, RigidBodyHandle, Vector,
};

use crate::objects::Object;
use crate::render::Shape;
use chanter_drivers::piper::Emulator;

/// Half extents in the flange frame, m.
pub const PALM: Vector3<f64> = Vector3::new(0.022, 0.048, 0.033);
pub const FINGER: Vector3<f64> = Vector3::new(0.009, 0.005, 0.035);

/// N on each finger for 1 N·m of commanded effort. The real gripper's figure is not published.
const FORCE_PER_EFFORT: f64 = 10.0;
/// Of each finger's drive, N/m and N·s/m.
const STIFFNESS: f64 = 2000.0;
const DAMPING: f32 = 40.0;
const FINGER_MASS: f32 = 0.05;
/// Wood, kg/m³.
const DENSITY: f32 = 700.0;

pub fn palm_centre() -> Translation3<f64> {
    Translation3::new(0.0, 0.0, PALM.z)
}

/// `side` is -1 or 1 along the flange's y.
pub fn finger_centre(side: f64, opening: f64) -> Translation3<f64> {
    Translation3::new(0.0, side * (opening / 2.0 + FINGER.y), TOOL_LENGTH - FINGER.z)
}

pub struct Physics {
    world: PhysicsWorld,
    palm: RigidBodyHandle,
    fingers: [(RigidBodyHandle, ImpulseJointHandle); 2],
    objects: Vec<RigidBodyHandle>,
}

impl Physics {
    pub fn new(objects: &[Object], base_from_flange: &Pose, opening: f64) -> Self {
        let mut world = PhysicsWorld::new();
        world.gravity = Vector::new(0.0, 0.0, -9.81);
        world.integration_parameters.dt = Emulator::STEP.as_secs_f32();
        // Rapier's contact tolerances are meant for objects a metre across.
        world.integration_parameters.length_unit = 0.05;

        let touching = |member, others| InteractionGroups::new(member, others, InteractionTestMode::And);
        let (gripper, loose) = (touching(Group::GROUP_1, Group::GROUP_2), touching(Group::GROUP_2, Group::ALL));
        let table = ColliderBuilder::cuboid(2.0, 2.0, 0.1)
            .friction(0.4)
            .collision_groups(touching(Group::GROUP_3, Group::GROUP_2));
        world.insert(RigidBodyBuilder::fixed().translation(Vector::new(0.0, 0.0, -0.1)), table);

        let (palm, _) = world.insert(
            RigidBodyBuilder::kinematic_position_based().pose(single(base_from_flange)),
            collider(Shape::Box(PALM)).position(single(&palm_centre().into())).collision_groups(gripper),
        );
        let fingers = [-1.0, 1.0].map(|side| {
            let (finger, _) = world.insert(
                RigidBodyBuilder::dynamic()
                    .pose(single(&(base_from_flange * finger_centre(side, opening))))
                    .can_sleep(false),
                collider(Shape::Box(FINGER)).mass(FINGER_MASS).friction(1.4).collision_groups(gripper),
            );
            let slide = PrismaticJointBuilder::new(Vector::Y * side as f32)
                .local_anchor1(single(&finger_centre(side, 0.0).into()).translation)
                .limits([0.0, 0.05])
                .motor_model(MotorModel::ForceBased);
            (finger, world.insert_impulse_joint(palm, finger, slide))
        });
        let objects = objects.iter().map(|object| {
            let body = RigidBodyBuilder::dynamic().pose(single(&object.base_from_object));
            world.insert(body, collider(object.shape).density(DENSITY).friction(0.4).collision_groups(loose)).0
        });
        let objects = objects.collect();
        Self { world, palm, fingers, objects }
    }

    /// One step of the emulator's length. The fingers close towards `opening` with no more than `effort`.
    pub fn step(&mut self, base_from_flange: &Pose, opening: f64, effort: f64) {
        // Both springs aim at one half-opening, which centres an object as the real linkage does. Keeping that
        // aim near the fingers is what limits the force.
        let (half, squeeze) = (self.opening() / 2.0, effort * FORCE_PER_EFFORT / STIFFNESS);
        let aim = (opening / 2.0).clamp(half - squeeze, half + squeeze);
        for (_, slide) in self.fingers {
            let slide = self.world.impulse_joints.get_mut(slide, false).expect("the fingers are never removed");
            slide.data.set_motor_position(JointAxis::LinX, aim as f32, STIFFNESS as f32, DAMPING);
        }
        self.world.bodies[self.palm].set_next_kinematic_position(single(base_from_flange));
        self.world.step();
    }

    pub fn opening(&self) -> f64 {
        let [left, right] = self.fingers.map(|(finger, _)| self.world.bodies[finger].translation());
        (f64::from(left.distance(right)) - 2.0 * FINGER.y).max(0.0)
    }

    pub fn object_poses(&self) -> Vec<Pose> {
        self.objects
            .iter()
            .map(|object| nalgebra::Isometry3::<f32>::from(*self.world.bodies[*object].position()).cast())
            .collect()
    }
}

fn single(pose: &Pose) -> rapier3d::math::Pose {
    pose.cast::<f32>().into()
}

fn collider(shape: Shape) -> ColliderBuilder {
    let half = shape.half_extents().cast::<f32>();
    match shape {
        Shape::Box(_) => ColliderBuilder::cuboid(half.x, half.y, half.z),
        // Rapier's cylinders lie along y.
        Shape::Cylinder { .. } => {
            ColliderBuilder::cylinder(half.z, half.x).rotation(Vector::X * std::f32::consts::FRAC_PI_2)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::BLOCK_SIZE;

    /// Closes on a block of 30 g, lifts the gripper 10 cm, waits ten seconds, and says how far the block came up.
    fn lift(effort: f64) -> f64 {
        let base_from_object = Pose::translation(0.3, 0.002, BLOCK_SIZE / 2.0);
        let block = Object { shape: Shape::Box(Vector3::repeat(BLOCK_SIZE / 2.0)), colour: [0; 3], base_from_object };
        let flange = |rise: f64| {
            Pose::new(Vector3::new(0.3, 0.0, TOOL_LENGTH + 0.009 + rise), Vector3::y() * std::f64::consts::PI)
        };
        let mut physics = Physics::new(&[block], &flange(0.0), 0.05);
        for step in 0..2600 {
            let effort = if step < 200 { 1.0 } else { effort };
            physics.step(&flange((f64::from(step - 400) / 2000.0).clamp(0.0, 0.1)), 0.0, effort);
        }
        physics.object_poses()[0].translation.z - BLOCK_SIZE / 2.0
    }

    /// With two fingers and a friction of 0.9, its weight needs 0.16 N on each.
    #[test]
    fn a_block_is_held_by_friction_alone() {
        assert!((lift(1.0) - 0.1).abs() < 0.002, "{}", lift(1.0));
        assert!(lift(0.01).abs() < 0.002, "{}", lift(0.01));
    }
}
