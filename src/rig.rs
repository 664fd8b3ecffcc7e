//! From a launch file's arm and scene to a connected driver and a motion to run.

use std::sync::Arc;

use anyhow::{Context, Result};
use chanter_drivers::can::{Bus, Slcan, SocketCan};
use chanter_drivers::piper::Piper;
use chanter_drivers::sim::{Condition, Scene};
use chanter_runtime::kinematics::{JointZero, Kinematics};
use chanter_runtime::{Assignment, Camera, Clock, Envelope, Goal, seed};
use chanter_trials::Planned;
use serde_json::json;

use crate::launch::{BusAddress, Launch, PolicySetup, TaskSetup};
use crate::policy::Description;

/// `None` for the simulated arm, whose bus its simulation gives.
pub fn open_bus(address: &BusAddress) -> Result<Option<Box<dyn Bus>>> {
    Ok(Some(match address {
        BusAddress::Sim => return Ok(None),
        BusAddress::SocketCan(interface) => Box::new(SocketCan::open(interface).map_err(|error| {
            anyhow::anyhow!(
                "cannot open the CAN interface {interface}: {error}. Look for it with `ip link`, and bring it up with \
                 `sudo ip link set {interface} up type can bitrate 1000000`"
            )
        })?),
        BusAddress::Slcan(path) => Box::new(Slcan::open(path).map_err(|error| {
            anyhow::anyhow!("cannot open {path}: {error}. Check the path, that nothing else is using it, and that you are in the dialout group")
        })?),
    }))
}

/// Moves nothing.
pub fn connect(launch: &Launch, bus: Box<dyn Bus>, clock: &dyn Clock) -> Result<(Piper, Envelope)> {
    let connected = Piper::connect(bus, clock).and_then(|mut arm| {
        let envelope = arm.fit(launch.arm.model, &launch.limits)?;
        Ok((arm, envelope))
    });
    connected.with_context(|| format!("cannot use the arm on {}", launch.arm.bus))
}

pub fn cameras<C: Camera + 'static>(
    launch: &Launch,
    mut open: impl FnMut(&chanter_drivers::sim::CameraSpec) -> C,
) -> Vec<(Arc<str>, Box<dyn Camera>)> {
    launch.cameras.iter().map(|(name, spec)| (name.as_str().into(), Box::new(open(spec)) as _)).collect()
}

/// One policy on one task, under one condition, in one layout; each with its name.
pub struct Attempt<'a> {
    pub launch: &'a Launch,
    pub policy: (&'a String, &'a PolicySetup),
    pub task: (&'a String, &'a TaskSetup),
    pub condition: (&'a String, &'a Condition),
    pub layout: usize,
    layout_seed: u64,
}

impl<'a> Attempt<'a> {
    pub fn new(launch: &'a Launch, planned: Planned) -> Self {
        let listed = "the plan indexes the launch file's lists";
        Self {
            launch,
            policy: launch.policies.get_index(planned.policy).expect(listed),
            task: launch.tasks.get_index(planned.task).expect(listed),
            condition: launch.conditions.get_index(planned.condition).expect(listed),
            layout: planned.layout,
            layout_seed: planned.layout_seed,
        }
    }

    pub fn scene(&self) -> Scene {
        let kinematics = Kinematics::new(self.launch.arm.model, JointZero::Current);
        Scene::new(kinematics, self.task.1.task, self.condition.1.clone(), self.layout_seed)
    }

    pub fn assignment(&self, scene: &Scene) -> Assignment {
        let goal = Goal {
            instruction: self.task.1.instruction.clone(),
            images: scene.goal_images(&self.launch.camera_specs()),
        };
        Assignment {
            goal: Arc::new(goal),
            seed: seed::derive(self.layout_seed, "policy", 0),
            ticks: self.task.1.ticks,
            delay: self.policy.1.delay,
            timeout: self.policy.1.timeout,
        }
    }

    /// What a recording needs, beside the launch file, to be reproduced.
    pub fn context(&self, policy: &Description, executor: &str) -> serde_json::Value {
        json!({
            "executor": executor,
            "overrides": self.launch.overrides,
            "bus": self.launch.arm.bus.to_string(),
            "policy": {"name": self.policy.0, "settings": policy},
            "task": {"name": self.task.0, "settings": self.task.1.task},
            "condition": {"name": self.condition.0, "settings": self.condition.1},
            "seed": self.launch.plan.seed,
            "layout": self.layout,
        })
    }
}
