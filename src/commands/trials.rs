//! `chanter trials`

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use chanter_drivers::sim::Judge;
use chanter_episodes::Patience;
use chanter_network::Network;
use chanter_policies::Shelf;
use chanter_runtime::{Latencies, SERVO_PERIOD, lockstep};
use chanter_trials::{Ledger, Results, Trial};
use serde_json::json;

use crate::BadInput;
use crate::attempt::Attempt;
use crate::claim::Claim;
use crate::launch::{Launch, LaunchArguments};
use crate::output::{Output, RunFolder, table};
use crate::policy::{Description, Loaded};
use crate::rig::{Pace, Rig};
use crate::sinks::{self, Sinks};
use crate::terminal::Progress;

/// Limits that rule a scene out are reported before the study if it is one of these, or else when it comes up.
const SCENES_CHECKED_FIRST: usize = 500;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    /// A new folder for the results and recordings [default: runs/<launch>-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// A loaded policy, and how long it has really been taking.
struct Contender {
    policy: Loaded,
    description: Description,
    inference: Latencies,
}

struct Study<'a> {
    launch: &'a Launch,
    folder: RunFolder,
    network: Option<Network>,
    claim: Claim,
    ledger: Ledger,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.launch.read()?;
    launch.require_work()?;
    if !launch.is_simulated() {
        let problem = "trials are set up and judged by the simulator, and this rig has a real part";
        bail!(BadInput(format!("{problem}. Set arm.bus and each camera's source to \"sim\", or use `chanter run`")));
    }
    let distinct = launch.plan.trials().filter(|trial| (trial.condition, trial.policy) == (0, 0));
    distinct.take(SCENES_CHECKED_FIRST).try_for_each(|trial| Attempt::new(launch, trial).stage.scene().map(drop))?;
    let folder = RunFolder::choose(arguments.out.as_deref(), &launch.path)?;
    let (mut contenders, mut shelf) = (Vec::new(), Shelf::default());
    for (name, setup) in &launch.policies {
        let (policy, description) = Loaded::load(&mut shelf, name, setup)?;
        contenders.push(Contender { policy, description, inference: Latencies::default() });
    }
    let claim = Claim::take(launch)?;
    // Nobody needs to watch a simulated study, and two may well run at once.
    let network = sinks::open_network(launch, &claim.stop).unwrap_or_else(|error| {
        tracing::warn!("state is not being published: {error}");
        None
    });
    let header = json!({"launch": launch.text, "overrides": launch.overrides, "chanter": env!("CARGO_PKG_VERSION")});
    let ledger = Ledger::create(&folder.file("trials.jsonl")?, &header).context("cannot start the ledger")?;
    let mut study = Study { launch, folder, network, claim, ledger };

    let (began, planned) = (Instant::now(), launch.plan.count());
    let mut progress = Progress::new(Some(planned as u64));
    let (mut trials, mut successes) = (Vec::new(), 0);
    for next in launch.plan.trials() {
        let Some(trial) = study.run_trial(&Attempt::new(launch, next), &mut contenders[next.policy], trials.len())?
        else {
            break;
        };
        successes += usize::from(trial.success);
        trials.push(trial);
        progress.show(trials.len() as u64, format!("{} of {planned} trials, {successes} succeeded", trials.len()));
    }
    drop(progress);

    let results = Results::of(&trials);
    let policies = launch.policies.keys().zip(&contenders).map(|(name, contender)| {
        json!({"name": name, "settings": contender.description, "inference_ms": contender.inference.percentiles()})
    });
    let report = json!({
        "cells": results.cells,
        "comparisons": results.comparisons,
        "policies": policies.collect::<Vec<_>>(),
        "planned": planned,
        "complete": trials.len() == planned,
        "out": study.folder.path(),
    });
    study.folder.write_json("results.json", &report)?;
    let (seconds, place) = (began.elapsed().as_secs_f64(), study.folder.path().display());
    let closing = format!("{} simulated trials in {seconds:.1} s, saved in {place}", trials.len());
    output.print(&report, format_args!("{}\n{}{closing}", tabulate(&results), delays(launch, &contenders)))?;
    if trials.len() < planned {
        bail!("stopped after {} of {planned} trials; the figures cover only those", trials.len());
    }
    Ok(())
}

impl Study<'_> {
    /// Each trial has a world, an arm and a driver of its own, so none depends on those before it.
    /// `None` if a stop cut it short, which is no result.
    fn run_trial(&mut self, attempt: &Attempt, contender: &mut Contender, index: usize) -> Result<Option<Trial>> {
        let launch = self.launch;
        let mut rig = Rig::open(launch, attempt.stage.scene()?, Pace::Virtual, &self.claim.stop);
        let (cameras, simulation) = (rig.open_cameras()?, rig.simulation.clone());
        let (arm, envelope) = rig.connect()?;
        rig.check_calibration(&envelope, &cameras)?;
        let assignment = attempt.assignment(&simulation.scene())?;
        let header = sinks::header(launch, &cameras, &assignment, attempt.context(&contender.description, "lockstep"));
        let mut station = rig.enable(arm, envelope, cameras)?;

        let [task, condition, policy] =
            [attempt.stage.task.0, attempt.stage.condition.0, attempt.policy.0].map(String::clone);
        let episode = format!("episodes/{index:05}-{task}-{condition}-{policy}-layout{}.mcap", attempt.stage.layout);
        let mut sinks = Sinks::open(
            self.network.as_ref(),
            &self.folder,
            &episode,
            header,
            launch.recording.then_some(Patience::Wait),
        )?;
        let mut judge = Judge::default();
        let observe = |tick| -> ControlFlow<()> {
            simulation.show(&mut judge);
            sinks.take(tick)
        };
        let summary = contender.policy.lend(&simulation, &launch.limits, |policy| {
            lockstep::run(&mut station, rig.clock(), policy, &assignment, observe)
        });
        contender.inference.merge(&summary.inference);

        let verdict = judge.verdict();
        let trial = Trial {
            task,
            condition,
            policy,
            layout: attempt.stage.layout,
            success: verdict.success && summary.fault.is_none(),
        };
        let mut entry = json!(trial);
        entry["instruction"] = json!(assignment.goal.instruction);
        entry["start_distance"] = json!(verdict.start_distance);
        entry["final_distance"] = json!(verdict.final_distance);
        entry["ticks"] = json!(summary.ticks);
        entry["starved_ticks"] = json!(summary.starved_ticks);
        entry["interventions"] = json!(summary.interventions);
        entry["fault"] = json!(summary.fault.as_ref().map(ToString::to_string));
        entry["stopped"] = json!(summary.stopped);
        entry["episode"] = json!(sinks.finish(&entry, summary.fault.is_some())?);
        match summary.fault {
            _ if summary.stopped => return Ok(None),
            Some(fault) if fault.is_policys() => tracing::warn!("trial {index} is a failure: {fault}"),
            Some(fault) => bail!("the simulated rig failed in trial {index}: {fault}"),
            None => {}
        }
        self.ledger.append(&entry).context("cannot write the ledger")?;
        Ok(Some(trial))
    }
}

fn tabulate(results: &Results) -> String {
    let mut cells = vec![["task", "condition", "policy", "successes", "rate", "95% Wilson interval"].map(String::from)];
    cells.extend(results.cells.iter().map(|cell| {
        let [low, high] = cell.interval.map(|limit| limit * 100.0);
        [
            cell.task.clone(),
            cell.condition.clone(),
            cell.policy.clone(),
            format!("{:>4}/{}", cell.successes, cell.trials),
            format!("{:3.0}%", 100.0 * cell.successes as f64 / cell.trials as f64),
            format!("{low:5.1}% to {high:5.1}%"),
        ]
    }));
    let mut comparisons =
        vec![["task", "condition", "policies", "difference", "95% interval", "p, uncorrected"].map(String::from)];
    comparisons.extend(results.comparisons.iter().map(|comparison| {
        let [low, high] = comparison.interval.map(|limit| limit * 100.0);
        [
            comparison.task.clone(),
            comparison.condition.clone(),
            format!("{} less {}", comparison.a, comparison.b),
            format!("{:+.0} points", comparison.difference * 100.0),
            format!("{low:+.1} to {high:+.1}"),
            if comparison.p < 0.001 { format!("{:.1e}", comparison.p) } else { format!("{:.3}", comparison.p) },
        ]
    }));
    table(&cells) + &if results.comparisons.is_empty() { String::new() } else { format!("\n{}", table(&comparisons)) }
}

/// The virtual clock waits for the policy, so say when a real one would not have.
fn delays(launch: &Launch, contenders: &[Contender]) -> String {
    let lines = launch.policies.iter().zip(contenders).filter_map(|((name, setup), contender)| {
        let (provider, measured) = (
            contender.description.provider.filter(|_| !contender.inference.is_empty())?,
            contender.inference.percentiles().p50,
        );
        let warning = match measured / 1000.0 > (setup.delay + SERVO_PERIOD).as_secs_f64() {
            true => format!("; set policies.{name}.delay_ms to see how it does with its real delay"),
            false => String::new(),
        };
        let departures = contender
            .description
            .departures()
            .map(|text| format!("{name}: differs from its training: {text}\n"))
            .unwrap_or_default();
        Some(format!(
            "{name}: inference took {measured:.1} ms (median) on {provider}, simulated as {} ms{warning}\n{departures}",
            setup.delay.as_millis()
        ))
    });
    lines.collect()
}
