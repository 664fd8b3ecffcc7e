//! Policies, each checked against the rig's cameras and joints.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use chanter_network::remote::{Address, End, Link};
use chanter_policies::cofactvla::{self, Choices, Guidance, Settings};
use chanter_policies::engine::{Options, Provider};
use chanter_policies::planners::Planner;
use chanter_policies::world::Reach;
use chanter_policies::{
    ActionKind, Bundle, Family, JointUnit, Method, RobotConvention, Setup, VlaSetup, check_statistics,
};
use chanter_runtime::kinematics::Kinematics;
use chanter_runtime::{Limits, MAX_ROWS, Pacing, Summary};
use indexmap::IndexMap;

use super::camera::CameraSetup;
use super::novelty::{NoveltySetup, novelty};
use super::planner;
use super::section::{Parsed, Section, suggest};

pub const PROVIDERS: [Option<Provider>; 4] =
    [None, Some(Provider::TensorRt), Some(Provider::Cuda), Some(Provider::Cpu)];
/// The simulator's scripted policy, which is named like a bundle but is not one.
const EXPERT: &str = "builtin:expert";
const VLA_KEYS: &[&str] = &["guidance", "guidance_scale", "ccr", "ccr_beta", "ccr_k", "steps", "rtc"];
const LEARNED_KEYS: &[&str] =
    &["server", "certificates", "provider", "threads", "cameras", "robot", "replan_ticks", "pause_after"];
/// Half a second, which leaves a full-size VLA or a search time to answer.
const SLOW_REPLAN_TICKS: u64 = 5;

#[derive(Clone)]
pub struct PolicySetup {
    pub kind: PolicyKind,
    pub delay: Duration,
    pub timeout: Duration,
    pub pacing: Pacing,
    pub novelty: Option<NoveltySetup>,
}

#[derive(Clone)]
pub enum PolicyKind {
    Expert { noise: f64 },
    Learned { bundle: Box<Bundle>, options: Options, setup: Box<Setup>, server: Option<Arc<Link>> },
}

/// What a policy is checked against.
pub struct Surroundings<'a> {
    pub cameras: &'a IndexMap<String, CameraSetup>,
    pub arm: Kinematics,
    pub limits: &'a Limits,
    pub instructions: Arc<[String]>,
    pub has_subgoals: bool,
    /// Otherwise a policy that only its server can describe is left out.
    pub asks_servers: bool,
}

pub fn policies(root: &Section, rig: &Surroundings) -> Parsed<IndexMap<String, PolicySetup>> {
    static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
        [&["bundle", "delay_ms", "timeout_ms", "noise", "novelty"], LEARNED_KEYS, VLA_KEYS, &planner::keys()].concat()
    });
    let is_wanted = |(_, policy): &(_, Section)| rig.asks_servers || policy.has("bundle") || !policy.has("server");
    let policies = root.named("policies", &KEYS)?.into_iter().filter(is_wanted).map(|(name, policy)| {
        let kind = match policy.text("bundle")? {
            Some(EXPERT) => {
                policy.forbid(&[LEARNED_KEYS, VLA_KEYS, &planner::keys()].concat(), EXPERT)?;
                PolicyKind::Expert { noise: policy.number("noise", 0.0..=1.0, "")?.unwrap_or(0.0) }
            }
            reference => learned(&policy, reference, rig)?,
        };
        let delay = policy.milliseconds("delay_ms", 0.0..=60_000.0)?.unwrap_or_default();
        let timeout = policy
            .milliseconds("timeout_ms", 100.0..=600_000.0)?
            .unwrap_or(delay.max(kind.deadline()) + Duration::from_secs(2));
        if timeout <= delay {
            return Err(policy
                .error_at("timeout_ms", "timeout_ms is not above delay_ms, so no answer would ever count. Raise it"));
        }
        Ok((
            name,
            PolicySetup {
                pacing: pacing(&policy, &kind)?,
                novelty: novelty(&policy, &kind, rig.cameras)?,
                kind,
                delay,
                timeout,
            },
        ))
    });
    policies.collect()
}

fn pacing(policy: &Section, kind: &PolicyKind) -> Parsed<Pacing> {
    let longest = match kind {
        PolicyKind::Learned { bundle, .. } if let Family::CofactVla(own) = &bundle.manifest().family => own.sizes.rows,
        _ => MAX_ROWS,
    };
    if let Some(rows) = policy.whole("pause_after", 1..=longest.min(MAX_ROWS) as u64)? {
        policy.forbid(&["replan_ticks"], "a policy that pauses")?;
        return Ok(Pacing::PauseAfter(rows as usize));
    }
    let usual = match kind.method() {
        None => 1,
        Some(Method::Goal(goal)) if goal.search.planner == Planner::Direct => 1,
        Some(_) => SLOW_REPLAN_TICKS,
    };
    Ok(Pacing::ReplanTicks(policy.whole("replan_ticks", 1..=MAX_ROWS as u64)?.unwrap_or(usual)))
}

fn server(policy: &Section) -> Parsed<Option<Arc<Link>>> {
    let Some(endpoint) = policy.text("server")? else {
        return policy.forbid(&["certificates"], "a policy without a server").map(|()| None);
    };
    let certificates = policy.text("certificates")?.map(|folder| policy.base_of("certificates").join(folder));
    let address = Address::new(End::Station, endpoint, certificates.as_deref());
    address.map(|address| Some(Arc::new(Link::to(address)))).map_err(|problem| policy.error_at("server", &problem))
}

fn learned(policy: &Section, reference: Option<&str>, rig: &Surroundings) -> Parsed<PolicyKind> {
    let (server, origin) = (server(policy)?, if reference.is_some() { "bundle" } else { "server" });
    let bundle = match (reference, &server) {
        (None, Some(link)) => {
            let manifest =
                link.manifest().map_err(|problem| policy.error_at(origin, &format!("the server: {problem}")))?;
            Bundle::served(&link.address.to_string(), &manifest)
        }
        _ => Bundle::open(policy.require("bundle", reference, "\"builtin:intact-reach\"")?, policy.base_of("bundle")),
    };
    let bundle = bundle.map_err(|error| policy.error_at(origin, &error.to_string()))?;
    let reference = bundle.name();
    policy.forbid(&["noise"], reference)?;
    let default = Options::default();
    let options = Options {
        provider: policy.choice("provider", &PROVIDERS)?.unwrap_or(default.provider),
        threads: policy.whole("threads", 1..=256)?.map_or(default.threads, |threads| threads as usize),
    };
    if bundle.manifest().action_size() == 0 {
        let problem = format!(
            "{reference} has no actions, so it is no policy. An encoder goes under novelty.encoder; DiLA needs --action-mlp"
        );
        return Err(policy.error_at("bundle", &problem));
    }
    let (cameras, robot) = (cameras(policy, &bundle, rig.cameras)?, robot(policy, &bundle)?);
    let method = match &bundle.manifest().family {
        Family::CofactVla(manifest) => {
            check_statistics(manifest, &robot, &rig.arm).map_err(|problem| {
                let stated_at = if policy.has("robot") { "robot" } else { "bundle" };
                policy.error_at(
                    stated_at,
                    &format!("{reference} cannot be for this arm as its units are stated: {problem}"),
                )
            })?;
            policy.forbid(&planner::keys(), "a VLA")?;
            Method::Vla(vla(policy, manifest, rig.instructions.clone())?)
        }
        _ => {
            policy.forbid(VLA_KEYS, "a world model")?;
            if !rig.has_subgoals {
                policy.forbid(&["subgoal_share", "subgoal_seconds"], "tasks without subgoals")?;
            }
            Method::Goal(planner::goal_setup(policy, &bundle, Reach::new(&rig.arm, rig.limits))?)
        }
    };
    Ok(PolicyKind::Learned {
        options,
        setup: Box::new(Setup { robot, cameras, method }),
        bundle: Box::new(bundle),
        server,
    })
}

fn vla(policy: &Section, manifest: &cofactvla::Manifest, instructions: Arc<[String]>) -> Parsed<VlaSetup> {
    let choices = Choices {
        guidance: policy.choice("guidance", &[Guidance::None, Guidance::Opg, Guidance::Cag])?,
        guidance_scale: policy.number("guidance_scale", Settings::SCALES, "")?.map(|scale| scale as f32),
        ccr: policy.flag("ccr")?,
        ccr_beta: policy.number("ccr_beta", 0.0..=1.0, "")?.map(|beta| beta as f32),
        ccr_k: policy.whole("ccr_k", 1..=manifest.sizes.head_width as u64)?.map(|count| count as usize),
        steps: policy.whole("steps", 1..=Settings::MAX_STEPS as u64)?.map(|count| count as usize),
    };
    let settings = Settings::of(&manifest.method).with(&choices);
    // Otherwise a study would compare a policy with itself, and report that the setting makes no difference.
    if choices.guidance.is_none() && settings.guidance == Guidance::None {
        policy.forbid(&["guidance_scale"], "this checkpoint unless guidance = \"opg\" or \"cag\" is set too")?;
    }
    if choices.ccr.is_none() && !settings.ccr {
        policy.forbid(&["ccr_beta", "ccr_k"], "this checkpoint unless ccr = true is set too")?;
    }
    let (rtc, pauses) = (policy.flag("rtc")?, policy.has("pause_after"));
    if pauses && rtc == Some(true) {
        policy.forbid(&["rtc"], "a policy that pauses")?;
    }
    Ok(VlaSetup { settings, rtc: rtc.unwrap_or(!pauses), instructions })
}

impl PolicyKind {
    pub fn method(&self) -> Option<&Method> {
        match self {
            Self::Learned { setup, .. } => Some(&setup.method),
            Self::Expert { .. } => None,
        }
    }

    fn deadline(&self) -> Duration {
        let Some(Method::Goal(goal)) = self.method() else { return Duration::ZERO };
        goal.deadline.unwrap_or_default()
    }
}

impl PolicySetup {
    /// The indices of the rig's cameras for which it needs a goal image.
    pub fn goal_cameras(&self) -> &[usize] {
        match &self.kind {
            PolicyKind::Learned { setup, .. } if matches!(setup.method, Method::Goal(_)) => &setup.cameras,
            _ => &[],
        }
    }

    /// Through a server, a timeout may be the link's fault.
    pub fn assign_blame(&self, summary: &mut Summary) {
        if let PolicyKind::Learned { server: Some(link), .. } = &self.kind {
            summary.fault = summary.fault.take().map(|fault| link.blame(fault));
        }
    }

    /// The bundle, if its graphs are run on this machine.
    pub fn local_bundle(&self) -> Option<&Bundle> {
        let PolicyKind::Learned { bundle, server: None, .. } = &self.kind else { return None };
        Some(bundle)
    }

    /// For a virtual clock, under which a search makes all its rounds, so that a seed decides the result.
    pub fn without_deadline(&self) -> Self {
        let mut own = self.clone();
        if let PolicyKind::Learned { setup, .. } = &mut own.kind
            && let Method::Goal(goal) = &mut setup.method
        {
            goal.deadline = None;
        }
        own
    }
}

fn cameras(policy: &Section, bundle: &Bundle, rig: &IndexMap<String, CameraSetup>) -> Parsed<Vec<usize>> {
    let wanted = bundle.manifest().cameras();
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
        action: section.require("action", section.choice("action", &kinds)?, "\"absolute\" or \"delta\"")?,
        order: section.require("order", section.texts("order")?, &format!("{:?}", chanter_runtime::AXIS_NAMES))?,
        signs: section.require("signs", section.numbers("signs")?, "[1, 1, 1, 1, 1, 1, 1]")?,
        joint_unit: section.require("joint_unit", section.choice("joint_unit", &units)?, "\"rad\"")?,
        gripper_scale: section.require("gripper_scale", section.number("gripper_scale", 1e-6..=1.0, "m")?, "0.07")?,
    };
    robot.check(bundle.manifest().action_size()).map_err(|problem| section.error(&problem))?;
    Ok(robot)
}
