//! Policies, each checked against the rig's cameras and joints.

use std::time::Duration;

use chanter_policies::engine::{Options, Provider};
use chanter_policies::{ActionKind, Bundle, JointUnit, RobotConvention};
use indexmap::IndexMap;

use super::camera::CameraSetup;
use super::section::{Parsed, Section, suggest};

pub const PROVIDERS: [Option<Provider>; 4] =
    [None, Some(Provider::TensorRt), Some(Provider::Cuda), Some(Provider::Cpu)];
/// The simulator's scripted policy, which is named like a bundle but is not one.
const EXPERT: &str = "builtin:expert";

#[derive(Clone)]
pub struct PolicySetup {
    pub kind: PolicyKind,
    pub delay: Duration,
    pub timeout: Duration,
}

#[derive(Clone)]
pub enum PolicyKind {
    Expert {
        noise: f64,
    },
    Learned {
        bundle: Box<Bundle>,
        options: Options,
        robot: RobotConvention,
        /// For each of the bundle's cameras, its index among the rig's.
        cameras: Vec<usize>,
    },
}

pub fn policies(root: &Section, rig: &IndexMap<String, CameraSetup>) -> Parsed<IndexMap<String, PolicySetup>> {
    const KEYS: &[&str] = &["bundle", "provider", "threads", "delay_ms", "timeout_ms", "cameras", "robot", "noise"];
    let policies = root.named("policies", KEYS)?.into_iter().map(|(name, policy)| {
        let reference = policy.require("bundle", policy.text("bundle")?, "\"builtin:intact-reach\"")?;
        let foreign: &[_] = if reference == EXPERT { &["provider", "threads", "cameras", "robot"] } else { &["noise"] };
        policy.forbid(foreign, reference)?;
        let kind = match reference {
            EXPERT => PolicyKind::Expert { noise: policy.number("noise", 0.0..=1.0, "")?.unwrap_or(0.0) },
            _ => learned(&policy, reference, rig)?,
        };
        let delay = policy.milliseconds("delay_ms", 0.0..=60_000.0)?.unwrap_or_default();
        let timeout = policy.milliseconds("timeout_ms", 100.0..=600_000.0)?.unwrap_or(delay + Duration::from_secs(2));
        if timeout <= delay {
            return Err(policy
                .error_at("timeout_ms", "timeout_ms is not above delay_ms, so no answer would ever count. Raise it"));
        }
        Ok((name, PolicySetup { kind, delay, timeout }))
    });
    policies.collect()
}

fn learned(policy: &Section, reference: &str, rig: &IndexMap<String, CameraSetup>) -> Parsed<PolicyKind> {
    let bundle = Bundle::open(reference, policy.base_of("bundle"))
        .map_err(|error| policy.error_at("bundle", &error.to_string()))?;
    let default = Options::default();
    let options = Options {
        provider: policy.choice("provider", &PROVIDERS)?.unwrap_or(default.provider),
        threads: policy.whole("threads", 1..=256)?.map_or(default.threads, |threads| threads as usize),
    };
    Ok(PolicyKind::Learned {
        cameras: cameras(policy, &bundle, rig)?,
        robot: robot(policy, &bundle)?,
        options,
        bundle: Box::new(bundle),
    })
}

impl PolicySetup {
    /// The indices of the rig's cameras that it looks through.
    pub fn cameras(&self) -> &[usize] {
        match &self.kind {
            PolicyKind::Expert { .. } => &[],
            PolicyKind::Learned { cameras, .. } => cameras,
        }
    }
}

fn cameras(policy: &Section, bundle: &Bundle, rig: &IndexMap<String, CameraSetup>) -> Parsed<Vec<usize>> {
    let wanted: Vec<_> = bundle.manifest().cameras.iter().map(|camera| camera.name.as_str()).collect();
    let available: Vec<_> = rig.keys().collect();
    let renamed = policy.text_pairs("cameras")?;
    for (theirs, ours, position) in &renamed {
        if !wanted.contains(theirs) {
            return Err(policy
                .error_on(*position, &format!("the bundle has no camera `{theirs}`. {}", suggest(theirs, &wanted))));
        } else if !rig.contains_key(*ours) {
            return Err(
                policy.error_on(*position, &format!("the rig has no camera `{ours}`. {}", suggest(ours, &available)))
            );
        }
    }
    let indices = wanted.iter().map(|name| {
        let ours = renamed.iter().find(|(theirs, ..)| theirs == name).map_or(*name, |(_, ours, _)| ours);
        rig.get_index_of(ours).ok_or_else(|| {
            let problem = format!(
                "{} needs a camera `{name}`. Add [cameras.{name}], or give it one of yours with cameras = {{ {name} = \"YOURS\" }}",
                bundle.name()
            );
            policy.error_at("bundle", &problem)
        })
    });
    indices.collect()
}

/// What a checkpoint does not say about the robot is never guessed.
fn robot(policy: &Section, bundle: &Bundle) -> Parsed<RobotConvention> {
    let section = policy.section("robot", &["rate_hz", "action", "order", "signs", "joint_unit", "gripper_scale"])?;
    let stated = section.is_present().then(|| stated_robot(&section, bundle)).transpose()?;
    let about = |problem: &str| policy.error_at("bundle", &format!("{}: {problem}", bundle.name()));
    let robot = match (stated, &bundle.manifest().robot) {
        (Some(stated), Some(own)) if stated != *own => {
            return Err(section
                .error(&format!("this contradicts the bundle, which says {}. Remove it", serde_json::json!(own))));
        }
        (stated, own) => stated.or(own.clone()).ok_or_else(|| {
            about(
                "it does not say what its actions mean, so it cannot move an arm. State rate_hz, action, order, signs, \
                 joint_unit and gripper_scale in a `robot` table under this policy, or export it with --robot",
            )
        })?,
    };
    robot.check_rate().map_err(|problem| about(&problem))?;
    Ok(robot)
}

fn stated_robot(section: &Section, bundle: &Bundle) -> Parsed<RobotConvention> {
    let (kinds, units) = ([ActionKind::Absolute, ActionKind::Delta], [JointUnit::Rad, JointUnit::Deg]);
    let robot = RobotConvention {
        rate_hz: section.require("rate_hz", section.number("rate_hz", 1.0..=1000.0, "Hz")?, "10")?,
        action: section.require("action", section.choice("action", &kinds)?, "\"delta\"")?,
        order: section.require("order", section.texts("order")?, &format!("{:?}", chanter_runtime::AXIS_NAMES))?,
        signs: section.require("signs", section.numbers("signs")?, "[1, 1, 1, 1, 1, 1, 1]")?,
        joint_unit: section.require("joint_unit", section.choice("joint_unit", &units)?, "\"rad\"")?,
        gripper_scale: section.require("gripper_scale", section.number("gripper_scale", 1e-6..=1.0, "m")?, "0.07")?,
    };
    robot.check(bundle.manifest().action_size()).map_err(|problem| section.error(&problem))?;
    Ok(robot)
}
