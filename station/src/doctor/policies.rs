//! The policies, all loaded together, and each tried on the live cameras.

use std::collections::HashMap;
use std::time::Instant;

use chanter_policies::ModelCache;
use chanter_policies::engine::Placement;
use chanter_runtime::{Request, TICK_PERIOD};
use chanter_trials::Planned;

use super::{Checks, Status};
use crate::attempt::Attempt;
use crate::launch::{Launch, NoveltySetup, PolicySetup};
use crate::memory;
use crate::novelty::NoveltyMonitor;
use crate::policy::{LoadedPolicy, median_answer_time, request_with};
use crate::rig::{OpenCamera, Pace, Rig};

/// While a graph loads, its file and the parsed form of that are in memory beside its weights.
const LOADING_COPIES: f64 = 2.0;

pub(super) fn check(checks: &mut Checks, rig: &Rig, cameras: &mut [OpenCamera]) {
    let launch = rig.launch;
    // Trying anyway could have the kernel kill this process, or a run beside it.
    if checks.require("memory", check_memory(launch)).is_none() {
        return;
    }
    let has_cameras = cameras.len() == launch.cameras.len();
    let request = has_cameras
        .then(|| request_with(cameras.iter_mut().map(|open| open.camera.newest(rig.clock().now())).collect()));

    let mut cache = ModelCache::default();
    let learned =
        Vec::from_iter((0..launch.policies.len()).filter(|index| launch.policies[*index].learned().is_some()));
    let loaded = Vec::from_iter(
        learned.iter().filter_map(|index| check_policy(checks, launch, *index, &mut cache, request.as_ref())),
    );
    for (name, setup) in &launch.policies {
        if let Some((novelty, request)) = setup.novelty.as_ref().zip(request.as_ref()) {
            check_novelty(checks, &format!("novelty {name}"), launch, novelty, &mut cache, request);
        }
    }
    if let Some(resident) = memory::gigabytes(memory::RESIDENT).filter(|_| !loaded.is_empty()) {
        checks.ok(
            "memory",
            format!("{resident:.2} GB with {} of {} bundles loaded together", loaded.len(), learned.len()),
        );
    }
}

fn check_memory(launch: &Launch) -> Result<(), String> {
    let bundles = launch.policies.values().filter_map(PolicySetup::local_bundle);
    let distinct: HashMap<_, _> = bundles.map(|bundle| (bundle.hash(), Vec::from_iter(bundle.graph_sizes()))).collect();
    let sizes = distinct.values().flatten().map(|bytes| *bytes as f64 / 1e9);
    let needed = sizes.clone().sum::<f64>() + sizes.fold(0.0, f64::max) * LOADING_COPIES;
    match memory::gigabytes(memory::AVAILABLE) {
        Some(available) if available < needed => Err(format!(
            "loading the bundles takes about {needed:.1} GB, and {available:.1} GB is available. \
             Close other programs (`top -o %MEM`), or split the study"
        )),
        _ => Ok(()),
    }
}

/// Returns the policy, so that it stays loaded beside the others.
fn check_policy(
    checks: &mut Checks,
    launch: &Launch,
    index: usize,
    cache: &mut ModelCache,
    request: Option<&Request>,
) -> Option<LoadedPolicy> {
    let (name, setup) = launch.policies.get_index(index)?;
    let learned = setup.learned()?;
    let label = &format!("policy {name}");
    for task in 0..launch.tasks.len() {
        let attempt = Attempt::new(launch, Planned { task, condition: 0, policy: index, layout: 0 });
        checks.require(label, attempt.setup.scene().and_then(|scene| attempt.motion(scene.as_ref())));
    }
    let (mut policy, description) = checks.require(label, LoadedPolicy::load(cache, setup, Pace::Real))?;
    let placement = description.placement?;
    let Placement { provider, check, .. } = &placement;
    let graphs = learned.setup.method.graphs(&learned.bundle).join(", ");
    checks
        .ok(label, format!("{} fits the rig; {provider} runs every node of {graphs}; {check}", learned.bundle.name()));
    // Without an NVIDIA GPU there is nothing better to be had.
    if let Some(why) = placement.why_no_better().filter(|_| placement.has_gpu) {
        checks.add(label, Status::Warn, format!("there is a GPU, but it runs on {provider}, {why}"));
    }
    if let Some(request) = request
        && let Some(took) = checks.require(label, median_answer_time(policy.ready()?, request))
    {
        let found = format!("an answer takes {:.1} ms", took.as_secs_f64() * 1000.0);
        if took > setup.timeout.min(TICK_PERIOD) {
            let status = if took > setup.timeout { Status::Fail } else { Status::Warn };
            checks.add(
                label,
                status,
                format!("{found}, more than a tick or its timeout_ms. Run `chanter setup --gpu`, or raise its threads"),
            );
        } else {
            checks.ok(label, found);
        }
    }
    Some(policy)
}

fn check_novelty(
    checks: &mut Checks,
    label: &str,
    launch: &Launch,
    setup: &NoveltySetup,
    cache: &mut ModelCache,
    request: &Request,
) {
    let Some(mut monitor) = checks.require(label, NoveltyMonitor::load(cache, setup, launch.jpeg_quality)) else {
        return;
    };
    let began = Instant::now();
    let Some(reading) = checks.require(label, monitor.read(&request.observation.frames)) else { return };
    let found = format!("the cameras' view reads {reading:.2}, in {:.0} ms", began.elapsed().as_secs_f64() * 1000.0);
    if reading > 1.0 {
        checks.add(label, Status::Warn, format!("{found}: unlike the training data. Check the scene and the cameras"));
    } else {
        checks.ok(label, found);
    }
}
