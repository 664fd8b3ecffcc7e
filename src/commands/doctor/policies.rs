//! The policies, all loaded together, and each tried on the live cameras.

use std::collections::HashMap;
use std::time::Instant;

use chanter_policies::engine::Placement;
use chanter_policies::world::WorldModel;
use chanter_policies::{Method, Shelf};
use chanter_runtime::TICK_PERIOD;
use chanter_trials::Planned;

use super::{Checks, Status};
use crate::attempt::Attempt;
use crate::launch::PolicyKind;
use crate::memory;
use crate::monitor::Monitor;
use crate::policy::{Loaded, probe, time};
use crate::rig::{OpenCamera, Rig};

/// While a graph loads, its file and the parsed form of that are in memory beside its weights.
const LOADING_COPIES: f64 = 2.0;

pub fn check(checks: &mut Checks, rig: &Rig, cameras: &mut [OpenCamera]) {
    let launch = rig.launch;
    let learned = launch.policies.iter().enumerate().filter_map(|(index, (name, setup))| match &setup.kind {
        PolicyKind::Learned { bundle, .. } => Some((index, name, setup, bundle)),
        PolicyKind::Expert { .. } => None,
    });
    let distinct: HashMap<_, _> = learned
        .clone()
        .filter_map(|(_, _, setup, _)| setup.local_bundle())
        .map(|bundle| (bundle.hash(), bundle.graph_sizes().collect::<Vec<_>>()))
        .collect();
    let sizes = distinct.values().flatten().map(|bytes| *bytes as f64 / 1e9);
    let needed = sizes.clone().sum::<f64>() + sizes.fold(0.0, f64::max) * LOADING_COPIES;
    // Trying anyway could have the kernel kill this process, or a run beside it.
    if let Some(available) = memory::gigabytes(memory::AVAILABLE).filter(|available| *available < needed) {
        let problem = format!("loading the bundles takes about {needed:.1} GB, and {available:.1} GB is available");
        return checks.add(
            "memory",
            Status::Fail,
            format!("{problem}. Close other programs (`top -o %MEM`), or split the study"),
        );
    }

    let (mut loaded, mut shelf, wanted) = (Vec::new(), Shelf::default(), learned.clone().count());
    for (policy, name, setup, bundle) in learned {
        let label = &format!("policy {name}");
        for task in 0..launch.tasks.len() {
            let attempt = Attempt::new(launch, Planned { task, condition: 0, policy, layout: 0 });
            checks.require(label, attempt.stage.scene().and_then(|scene| attempt.assignment(&scene)));
        }
        let Some((mut policy, description)) = checks.require(label, Loaded::load(&mut shelf, setup)) else {
            continue;
        };
        let placement = description.placement.expect("a bundle has a provider");
        let graphs = match setup.kind.method() {
            Some(Method::Goal(goal)) => WorldModel::graphs_for(bundle, goal.search.planner).unwrap_or_default(),
            _ => bundle.graphs().collect(),
        };
        let graphs = graphs.join(", ");
        let Placement { provider, check, .. } = &placement;
        checks.ok(label, format!("{} fits the rig; {provider} runs every node of {graphs}; {check}", bundle.name()));
        // Without an NVIDIA GPU there is nothing better to be had.
        if let Some(why) = placement.why_no_better().filter(|_| placement.has_gpu) {
            checks.add(label, Status::Warn, format!("there is a GPU, but it runs on {provider}, {why}"));
        }
        if cameras.len() == launch.cameras.len()
            && let Some(took) = checks.require(
                label,
                policy.lend(&rig.simulation, &launch.limits, |policy| time(policy, &probe(rig, cameras))),
            )
        {
            let found = format!("an answer takes {:.1} ms", took.as_secs_f64() * 1000.0);
            let status = [setup.timeout, TICK_PERIOD]
                .iter()
                .position(|limit| took > *limit)
                .map(|level| [Status::Fail, Status::Warn][level]);
            let advice =
                format!("{found}, more than a tick or its timeout_ms. Run `chanter setup --gpu`, or raise its threads");
            checks.add(label, status.unwrap_or(Status::Ok), if status.is_some() { advice } else { found });
        }
        loaded.push(policy);
    }
    let has_cameras = cameras.len() == launch.cameras.len();
    for (name, setup) in launch.policies.iter().filter(|_| has_cameras) {
        let (label, Some(novelty)) = (&format!("novelty {name}"), &setup.novelty) else { continue };
        let Some(mut monitor) = checks.require(label, Monitor::load(&mut shelf, novelty, launch.jpeg_quality)) else {
            continue;
        };
        let (frames, began) = (probe(rig, cameras).observation.frames, Instant::now());
        let Some(reading) = checks.require(label, monitor.read(&frames)) else { continue };
        let found =
            format!("the cameras' view reads {reading:.2}, in {:.0} ms", began.elapsed().as_secs_f64() * 1000.0);
        match reading > 1.0 {
            true => checks.add(
                label,
                Status::Warn,
                format!("{found}: unlike the training data. Check the scene and the cameras"),
            ),
            false => checks.ok(label, found),
        }
    }
    if let Some(resident) = memory::gigabytes(memory::RESIDENT).filter(|_| !loaded.is_empty()) {
        checks.ok("memory", format!("{resident:.2} GB with {} of {wanted} bundles loaded together", loaded.len()));
    }
}
