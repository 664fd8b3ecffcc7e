//! `chanter trials`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use chanter_runtime::SERVO_PERIOD;
use chanter_station::policy::departures;
use chanter_station::rig::Pace;
use chanter_station::study::{self, StudyOptions, StudySize};
use chanter_station::{Error, Launch};
use chanter_trials::{PolicyTotals, Stopping, power};
use serde_json::json;

use super::report;
use crate::flags::{LaunchArguments, Rehearsal, moving_station};
use crate::output::Output;

const RESUME: &str = "Run the same command again to resume";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    #[command(flatten)]
    rehearsal: Rehearsal,

    /// The study's folder, new or to be resumed [default: an unfinished runs/<launch>-<time>, or a new one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Add the launch file's new layouts, policies, tasks or conditions to its study, for this reason
    #[arg(long, value_name = "REASON")]
    amend: Option<String>,

    /// Show the number of trials, the hours and the smallest difference that can be found, and run nothing
    #[arg(long)]
    dry_run: bool,

    /// Simulated trials to run at once [default: one for each core, or one if the bundles are large or on a GPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.rehearsal.apply(arguments.launch.read_and_ask_servers()?);
    if arguments.dry_run {
        return print_size(launch, arguments.amend.is_some(), output);
    }
    let is_simulated = !launch.has_operator_judge();
    let station = moving_station(launch, if is_simulated { Pace::Virtual } else { Pace::Real }, false)?;
    let options = StudyOptions {
        out: arguments.out.as_deref(),
        amend: arguments.amend.as_deref(),
        jobs: arguments.jobs.map(usize::from),
        ..StudyOptions::default()
    };
    let began = Instant::now();
    let (study, ending) = study::run(&station, &options)?;
    let seconds = began.elapsed().as_secs_f64();
    station.operator.clear_status();

    // The ledger on the disk may then lack trials, so no count of them would be true.
    if let Err(Error::Ledger(_)) = ending {
        return Ok(ending?);
    }
    let done = study.history().trials.len();
    let left = study.trials_left();
    let folder = study.folder.path();
    let place = folder.display();
    let progress = [
        ("planned", json!(study.design.plan().count())),
        ("trials", json!(done)),
        ("complete", json!(left == 0)),
        ("out", json!(folder)),
    ];
    let Some(report) = study.report() else {
        let next = if left == 0 { &format!("For the results: chanter report {place} --unblind") } else { RESUME };
        output.print(
            &serde_json::Value::from_iter(progress),
            format_args!("{done} trials scored and {left} left, in {place}. {next}"),
        )?;
        return Ok(ending?);
    };

    let page = report::write(&report, &folder.join("report"))?;
    let mut result = report.to_json();
    for (key, value) in progress {
        result[key] = value;
    }
    result["report"] = json!(page);
    study.folder.write_json("results.json", &result)?;
    let notes: String = report.policies().iter().filter_map(|policy| note(policy, is_simulated)).collect();
    let kind = if is_simulated { "simulated trials" } else { "trials" };
    let closing = format!("{} {kind} in {seconds:.1} s, saved in {place}", done - study.trials_before);
    output.print(
        &result,
        format_args!("{}{notes}{closing}\nthe report is {}", report::summary(&report), page.display()),
    )?;
    ending?;
    if left > 0 && is_simulated {
        bail!("stopped after {done} of {} trials; the figures cover only those. {RESUME}", done + left);
    }
    Ok(())
}

/// The virtual clock waits for the policy, so say when a real one would not have.
fn note(policy: &PolicyTotals, is_simulated: bool) -> Option<String> {
    let PolicyTotals { name, settings, ticks, starved_ticks, .. } = policy;
    let measured = policy.inference_ms?.p50;
    let mut note = format!("{name}: inference took {measured:.1} ms (median) on {}", settings["provider"].as_str()?);
    if is_simulated {
        let delay = settings["declared_delay_ms"].as_f64()?;
        note += &format!(", simulated as {delay:.0} ms");
        if measured > delay + SERVO_PERIOD.as_secs_f64() * 1000.0 {
            note += &format!("; set policies.{name}.delay_ms to see how it does with its real delay");
        }
    }
    if *starved_ticks > 0 {
        note += &format!(
            "\n{name}: the arm had nothing to play at {starved_ticks} of {ticks} ticks, since answers came late"
        );
    }
    note.extend(departures(settings).map(|text| format!("\n{name}: differs from its training: {text}")));
    Some(note + "\n")
}

fn print_size(launch: &Launch, is_amending: bool, output: Output) -> Result<()> {
    let StudySize {
        plan,
        plan_hash,
        hours,
        smallest_difference,
        smallest_cell_difference,
        smallest_difference_after_a_look,
    } = study::size(launch)?;
    let mut finding = match smallest_difference {
        _ if plan.policies < 2 => "With one policy there is no other to compare it with.".into(),
        None => format!("No difference between two policies can be shown with {} layouts. Use more.", plan.layouts),
        Some(gap) => format!(
            "In the headline comparison, two policies near 50% must differ by {:.0} points to be separated {:.0}% of the time.",
            100.0 * gap,
            100.0 * power::POWER,
        ),
    };
    let in_words = |gap: Option<f64>| {
        gap.map_or("no difference can be shown".into(), |gap| format!("it takes {:.0} points", 100.0 * gap))
    };
    if plan.policies > 1 && is_amending {
        let gap = in_words(smallest_difference_after_a_look);
        finding += &format!("\nIf layouts, tasks or conditions are added after the results were seen, {gap}.");
    }
    if plan.policies > 1 && plan.tasks * plan.conditions > 1 {
        let gap = in_words(smallest_cell_difference);
        finding += &format!(
            "\nOn one task under one condition {gap}, after correcting for {} such comparisons.",
            plan.comparisons()
        );
    }
    let text = format!(
        "{}{} trials: tasks x conditions x policies x layouts = {} x {} x {} x {}.\n\
         {hours:.1} hours at a robot, if each takes its time limit and {} s more{}.\n{finding}",
        if plan.stopping == Stopping::Anytime { "At most " } else { "" },
        plan.count(),
        plan.tasks,
        plan.conditions,
        plan.policies,
        plan.layouts,
        StudySize::BETWEEN_TRIALS_SECONDS,
        if launch.has_operator_judge() { "" } else { "; simulated, it takes far less" },
    );
    let report = json!({"planned": plan.count(), "hours": hours, "smallest_difference": smallest_difference, "smallest_cell_difference": smallest_cell_difference, "smallest_difference_after_a_look": smallest_difference_after_a_look, "stopping": plan.stopping, "plan_hash": plan_hash});
    output.print(&report, text)
}
