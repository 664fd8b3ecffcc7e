//! `chanter trials`

mod asking;
mod dry_run;
mod layouts;
mod operated;
mod record;
mod simulated;
mod study;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use chanter_runtime::SERVO_PERIOD;
use chanter_trials::{Judging, Report, Schedule};
use serde_json::{Value, json};

use super::report;
use crate::launch::{Launch, LaunchArguments};
use crate::output::Output;
use study::{Study, Venue};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    launch: LaunchArguments,

    /// The study's folder, new or to be resumed [default: an unfinished runs/<launch>-<time>, or a new one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Show the number of trials, the hours and the smallest difference that can be found, and run nothing
    #[arg(long)]
    dry_run: bool,

    /// Simulated trials to run at once [default: one for each core, or one if the bundles are large or on a GPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let launch = &arguments.launch.read()?;
    launch.require_work()?;
    let design = study::design(launch)?;
    if arguments.dry_run {
        return dry_run::run(launch, &design, output);
    }
    let (venue, began) = (Venue::find(launch, design, arguments.out.as_deref())?, Instant::now());
    let before = venue.trials_done();
    let (study, ending) = match launch.judging {
        Judging::Simulator => simulated::run(venue, arguments.jobs.map(usize::from))?,
        Judging::Operator => operated::run(venue)?,
    };
    let (done, left) = (study.ledger.history.trials.len(), study.schedule().left().count());
    let place = study.folder.path().display();
    let progress =
        json!({"planned": launch.plan.count(), "trials": done, "complete": left == 0, "out": study.folder.path()});
    if study.design.is_blind() {
        let next = if left == 0 {
            format!("For the results: chanter report {place} --unblind")
        } else {
            "The same command goes on".into()
        };
        output.print(&progress, format_args!("{done} trials scored and {left} left, in {place}. {next}"))?;
        return ending;
    }
    let kind = if launch.judging == Judging::Simulator { "simulated trials" } else { "trials" };
    conclude(
        &study,
        progress,
        &format!("{} {kind} in {:.1} s, saved in {place}", done - before, began.elapsed().as_secs_f64()),
        output,
    )?;
    ending?;
    if left > 0 && launch.judging == Judging::Simulator {
        bail!("stopped after {done} of {} trials; the figures cover only those. The same command goes on", done + left);
    }
    Ok(())
}

fn conclude(study: &Study, progress: Value, closing: &str, output: Output) -> Result<()> {
    let folder = study.folder.path();
    let report = Report::of_study(&report::title_of(folder), folder, study.ledger.history.clone());
    let (page, mut result) = (report::write(&report, &folder.join("report"))?, report.to_json());
    progress.as_object().into_iter().flatten().for_each(|(key, value)| result[key] = value.clone());
    result["report"] = json!(page);
    study.folder.write_json("results.json", &result)?;
    let notes: String =
        result["policies"].as_array().into_iter().flatten().filter_map(|policy| note(study.launch, policy)).collect();
    output
        .print(&result, format_args!("{}{notes}{closing}\nthe report is {}", report::summary(&report), page.display()))
}

/// The virtual clock waits for the policy, so say when a real one would not have.
fn note(launch: &Launch, policy: &Value) -> Option<String> {
    let (name, settings) = (policy["name"].as_str()?, &policy["settings"]);
    let (provider, measured, delay) =
        (settings["provider"].as_str()?, policy["inference_ms"]["p50"].as_f64()?, launch.policies.get(name)?.delay);
    let mut note = format!("{name}: inference took {measured:.1} ms (median) on {provider}");
    if launch.judging == Judging::Simulator {
        note += &format!(", simulated as {} ms", delay.as_millis());
        if measured / 1000.0 > (delay + SERVO_PERIOD).as_secs_f64() {
            note += &format!("; set policies.{name}.delay_ms to see how it does with its real delay");
        }
    }
    if let Some(starved @ 1..) = policy["starved_ticks"].as_u64() {
        note += &format!(
            "\n{name}: the arm had nothing to play at {starved} of {} ticks, since answers came late",
            policy["ticks"]
        );
    }
    note.extend(crate::policy::departures(settings).map(|text| format!("\n{name}: differs from its training: {text}")));
    Some(note + "\n")
}

impl Study<'_> {
    fn schedule(&self) -> Schedule {
        Schedule::after(&self.design, &self.ledger.history)
    }
}
