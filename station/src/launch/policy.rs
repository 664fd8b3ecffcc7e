//! Policies, each checked against the rig's cameras and joints.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use chanter_input::{Parsed, Section, suggest};
use chanter_network::NetworkError;
use chanter_network::remote::{Address, End, Link};
use chanter_policies::engine::{Options, Provider};
use chanter_policies::{Bundle, FAMILIES, Setup, Surroundings};
use chanter_runtime::{Envelope, MAX_ROWS, Pacing};
use indexmap::{IndexMap, IndexSet};

use super::camera::CameraSetup;
use super::extensions::{self, CustomPolicy, Extensions};
use super::novelty::{NoveltySetup, novelty};
use super::robot::robot;

/// What `provider` may name. `None` is "auto".
pub const PROVIDERS: [Option<Provider>; 4] =
    [None, Some(Provider::TensorRt), Some(Provider::Cuda), Some(Provider::Cpu)];
/// The simulator's scripted policy, which is named like a bundle but is not one.
const EXPERT: &str = "builtin:expert";
const COMMON_KEYS: &[&str] = &["bundle", "delay_ms", "timeout_ms", "noise", "novelty"];
const PACING_KEYS: &[&str] = &["replan_ticks", "pause_after"];
const BUNDLE_KEYS: &[&str] = &["server", "certificates", "provider", "threads", "cameras", "robot"];

/// The keys of every family, each once.
static FAMILY_KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    IndexSet::<&str>::from_iter(FAMILIES.iter().flat_map(|family| family.keys).copied()).into_iter().collect()
});
static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| [COMMON_KEYS, BUNDLE_KEYS, PACING_KEYS, &FAMILY_KEYS].concat());

#[derive(Clone)]
pub(crate) struct PolicySetup {
    pub kind: PolicyKind,
    pub delay: Duration,
    pub timeout: Duration,
    pub pacing: Pacing,
    pub novelty: Option<NoveltySetup>,
}

#[derive(Clone)]
pub(crate) enum PolicyKind {
    Expert { noise: f64 },
    Learned(Box<LearnedPolicy>),
    Custom(CustomPolicy),
}

/// A policy that a bundle holds.
#[derive(Clone)]
pub(crate) struct LearnedPolicy {
    pub bundle: Bundle,
    pub options: Options,
    pub setup: Setup,
    pub server: Option<Arc<Link>>,
}

impl PolicySetup {
    pub fn learned(&self) -> Option<&LearnedPolicy> {
        let PolicyKind::Learned(learned) = &self.kind else { return None };
        Some(learned)
    }

    /// The indices of the rig's cameras for which it needs a goal image.
    pub fn goal_cameras(&self) -> &[usize] {
        let setup = self.learned().map(|learned| &learned.setup);
        setup.filter(|setup| setup.method.takes_goal_images()).map_or(&[], |setup| &setup.cameras)
    }

    /// The bundle, if its graphs are run on this machine.
    pub fn local_bundle(&self) -> Option<&Bundle> {
        self.learned().filter(|learned| learned.server.is_none()).map(|learned| &learned.bundle)
    }
}

/// A policy that names a server and no bundle, so that its keys cannot be checked until the server has been asked.
pub(super) struct UnknownPolicy {
    pub name: String,
    link: Arc<Link>,
}

/// The text of the bundle's manifest, as such a policy's server gave it.
pub(super) struct ServerAnswer {
    policy: UnknownPolicy,
    manifest: Result<String, NetworkError>,
}

impl UnknownPolicy {
    pub fn ask(self) -> ServerAnswer {
        ServerAnswer { manifest: self.link.manifest(), policy: self }
    }
}

/// What a policy is checked against.
pub(super) struct PolicyContext<'a> {
    pub cameras: &'a IndexMap<String, CameraSetup>,
    pub envelope: &'a Envelope,
    pub instructions: Arc<[String]>,
    pub has_subgoals: bool,
    pub extensions: &'a Extensions,
    pub answers: &'a [ServerAnswer],
}

pub(super) fn policies(
    root: &Section,
    context: &PolicyContext,
) -> Parsed<(IndexMap<String, PolicySetup>, Vec<UnknownPolicy>)> {
    let mut known = IndexMap::new();
    let mut unknown = Vec::new();
    for (name, policy) in root.named("policies", &KEYS)? {
        let answer = context.answers.iter().find(|answer| answer.policy.name == name);
        let kind = match (policy.text("bundle")?, answer) {
            (Some(reference), _) => named(&policy, reference, context)?,
            (None, Some(answer)) => served(&policy, answer, context)?,
            (None, None) => {
                let link = policy.require("bundle", server(&policy)?, "\"builtin:intact-reach\"")?;
                unknown.push(UnknownPolicy { name, link });
                continue;
            }
        };
        known.insert(name, setup(&policy, kind, context)?);
    }
    Ok((known, unknown))
}

/// A policy whose `bundle` says what it is.
fn named(policy: &Section, reference: &str, context: &PolicyContext) -> Parsed<PolicyKind> {
    if reference == EXPERT {
        policy.forbid(&[BUNDLE_KEYS, PACING_KEYS, &FAMILY_KEYS].concat(), EXPERT)?;
        return Ok(PolicyKind::Expert { noise: policy.number("noise", 0.0..=1.0, "")?.unwrap_or(0.0) });
    }
    if let Some(name) = reference.strip_prefix(extensions::PREFIX) {
        policy.forbid(&[BUNDLE_KEYS, &["noise"], &FAMILY_KEYS].concat(), "a custom policy")?;
        return extensions::find(&context.extensions.policies, name, policy, "bundle").map(PolicyKind::Custom);
    }
    let server = server(policy)?;
    let bundle = Bundle::open(reference, policy.base_of("bundle"));
    learned(policy, bundle.map_err(|error| policy.error_at("bundle", &error.to_string()))?, server, context)
}

/// A policy whose server has said what it is.
fn served(policy: &Section, answer: &ServerAnswer, context: &PolicyContext) -> Parsed<PolicyKind> {
    let link = &answer.policy.link;
    let manifest =
        answer.manifest.as_ref().map_err(|error| policy.error_at("server", &format!("the server: {error}")))?;
    let bundle = Bundle::served(&link.address.to_string(), manifest);
    learned(policy, bundle.map_err(|error| policy.error_at("server", &error.to_string()))?, Some(link.clone()), context)
}

fn setup(policy: &Section, kind: PolicyKind, context: &PolicyContext) -> Parsed<PolicySetup> {
    let learned = if let PolicyKind::Learned(learned) = &kind { Some(&**learned) } else { None };
    let delay = policy.milliseconds("delay_ms", 0.0..=60_000.0)?.unwrap_or_default();
    let deadline = learned.and_then(|learned| learned.setup.deadline()).unwrap_or_default();
    let default_timeout = delay.max(deadline) + Duration::from_secs(2);
    let timeout = policy.milliseconds("timeout_ms", 100.0..=600_000.0)?.unwrap_or(default_timeout);
    if timeout <= delay {
        return Err(
            policy.error_at("timeout_ms", "timeout_ms is not above delay_ms, so no answer would ever count. Raise it")
        );
    }
    // The monitor runs at the station, so the options that are meant for a server do not apply to it.
    let local = learned
        .filter(|learned| !learned.bundle.is_served())
        .map(|learned| (&learned.bundle, if learned.server.is_some() { Options::default() } else { learned.options }));
    let pacing = pacing(policy, learned)?;
    let novelty = novelty(policy, local, context.cameras)?;
    Ok(PolicySetup { kind, delay, timeout, pacing, novelty })
}

fn pacing(policy: &Section, learned: Option<&LearnedPolicy>) -> Parsed<Pacing> {
    let longest = learned.map_or(MAX_ROWS, |learned| learned.bundle.model().longest_chunk().min(MAX_ROWS));
    if let Some(rows) = policy.whole("pause_after", 1..=longest as u64)? {
        policy.forbid(&["replan_ticks"], "a policy that pauses")?;
        return Ok(Pacing::PauseAfter(rows as usize));
    }
    let default = learned.map_or(1, |learned| learned.setup.method.default_replan_ticks());
    Ok(Pacing::ReplanTicks(policy.whole("replan_ticks", 1..=MAX_ROWS as u64)?.unwrap_or(default)))
}

/// The link connects only when it is first used.
fn server(policy: &Section) -> Parsed<Option<Arc<Link>>> {
    let Some(endpoint) = policy.text("server")? else {
        return policy.forbid(&["certificates"], "a policy without a server").map(|()| None);
    };
    let certificates = policy.text("certificates")?.map(|folder| policy.base_of("certificates").join(folder));
    let address = Address::new(End::Station, endpoint, certificates.as_deref());
    let address = address.map_err(|error| policy.error_at("server", &error.to_string()))?;
    Ok(Some(Arc::new(Link::to(address))))
}

fn learned(policy: &Section, bundle: Bundle, server: Option<Arc<Link>>, context: &PolicyContext) -> Parsed<PolicyKind> {
    policy.forbid(&["noise"], bundle.name())?;
    let default = Options::default();
    let options = Options {
        provider: policy.choice("provider", &PROVIDERS)?.unwrap_or(default.provider),
        threads: policy.whole("threads", 1..=256)?.map_or(default.threads, |threads| threads as usize),
    };
    if bundle.model().action_size() == 0 {
        let problem = format!(
            "{} has no actions, so it is no policy. An encoder goes under novelty.encoder; DiLA needs --action-mlp",
            bundle.name()
        );
        return Err(policy.error_at("bundle", &problem));
    }
    let cameras = cameras(policy, &bundle, context.cameras)?;
    let robot = robot(policy, &bundle)?;
    let family = bundle.family();
    let foreign_keys = Vec::from_iter(FAMILY_KEYS.iter().copied().filter(|key| !family.keys.contains(key)));
    policy.forbid(&foreign_keys, family.title)?;
    let surroundings = Surroundings {
        arm: &context.envelope.kinematics,
        limits: &context.envelope.limits,
        robot: &robot,
        has_subgoals: context.has_subgoals,
    };
    let method = bundle.model().read_method(policy, &bundle, &surroundings)?;
    let setup = Setup { robot, cameras, instructions: context.instructions.clone(), keeps_deadline: true, method };
    Ok(PolicyKind::Learned(Box::new(LearnedPolicy { bundle, options, setup, server })))
}

fn cameras(policy: &Section, bundle: &Bundle, rig: &IndexMap<String, CameraSetup>) -> Parsed<Vec<usize>> {
    let wanted = bundle.model().cameras();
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
