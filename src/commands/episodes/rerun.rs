//! `chanter episodes rerun`. Nothing moves, and the policy's answers have no effect on what it sees next.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use chanter_episodes::{Jpeg, Reader};
use chanter_policies::{Method, Shelf};
use chanter_runtime::{AXIS_NAMES, Frame, Goal, Image, JOINTS, JointState, Observation, Request, Rows, Time, seed};
use serde_json::json;

use super::plot;
use crate::BadInput;
use crate::commands::index_of;
use crate::launch::{LaunchArguments, PolicyKind};
use crate::output::{Output, table};
use crate::policy::Loaded;
use crate::terminal::Progress;

/// More than any policy looks back.
const HISTORY_TICKS: usize = 32;

#[derive(clap::Args)]
pub struct Arguments {
    /// An episode's .mcap file
    pub episode: PathBuf,

    #[command(flatten)]
    launch: LaunchArguments,

    /// [default: the file's first]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,

    /// Ask the policy at every so many ticks, and compare that many of its rows
    #[arg(long, default_value_t = 10, value_name = "TICKS", value_parser = clap::value_parser!(u8).range(1..=100))]
    every: u8,

    /// A new SVG file for the plot [default: <episode>-<policy>.svg]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let (launch, every) = (&arguments.launch.read()?, usize::from(arguments.every));
    launch.require_work()?;
    let (name, setup) =
        launch.policies.get_index(index_of("policy", &arguments.policy, &launch.policies)?).expect("it was found");
    let stem = arguments.episode.file_stem().unwrap_or_default().display();
    let out = arguments.out.clone().unwrap_or_else(|| format!("{stem}-{name}.svg").into());
    super::refuse_existing(&out)?;

    let (mut reader, mut recorded, mut last) = (Reader::open(&arguments.episode)?, Vec::new(), Vec::new());
    while let Some(tick) = reader.next_tick()? {
        recorded.push(tick.state.executed);
        last = tick.images;
    }
    let mut setup = setup.without_deadline();
    let PolicyKind::Learned { setup: learned, .. } = &mut setup.kind else {
        bail!(BadInput(format!(
            "`{name}` is the scripted expert, which needs the simulator. Choose a bundle with --policy"
        )));
    };
    // The policy is given the episode's cameras in place of the rig's.
    for camera in &mut learned.cameras {
        let (wanted, has) = (launch.cameras.get_index(*camera).expect("it is the rig's").0, &reader.about.cameras);
        *camera = has
            .iter()
            .position(|own| own == wanted)
            .ok_or_else(|| BadInput(format!("`{name}` needs the camera `{wanted}`, and the episode has {has:?}")))?;
    }
    if let Method::Vla(vla) = &mut learned.method {
        vla.instructions = [reader.about.instruction.clone()].into();
    }
    if recorded.len() < 2 {
        bail!(BadInput(format!("{} has no motion to compare with", arguments.episode.display())));
    }
    // Without goal images of its own, the episode's goal is where it ends.
    let goals = reader.goals.iter().zip(&last).map(|(goal, last)| goal.as_ref().unwrap_or(last).decode().map(Some));
    let goal = Arc::new(Goal {
        images: goals.collect::<Result<_, _>>()?,
        instruction: reader.about.instruction,
        subgoals: Vec::new(),
    });
    let (Loaded::Learned(mut policy), description) = Loaded::load(&mut Shelf::default(), &setup)? else {
        unreachable!("it is a bundle")
    };

    description.announce(name);
    let (mut reader, mut chunks) = (Reader::open(&arguments.episode)?, Vec::new());
    let mut progress = Progress::new(Some(recorded.len() as u64));
    for tick in 0..recorded.len() - 1 {
        let Some(seen) = reader.next_tick()?.filter(|_| tick % every == 0) else { continue };
        let images: Vec<Image> = seen.images.iter().map(Jpeg::decode).collect::<Result<_, _>>()?;
        let frames = images.into_iter().map(|image| Arc::new(Frame::new(image, Time::ZERO))).collect();
        let request = Request {
            epoch: 0,
            seed: seed::derive(launch.plan.seed, "rerun", tick as u64),
            goal: goal.clone(),
            observation: Observation { tick: tick as u64, measured: seen.state.measured, frames },
            executed: recorded[tick.saturating_sub(HISTORY_TICKS - 1)..=tick].into(),
            committed: Rows::new(),
            delay_ticks: 0,
            abandoned: Default::default(),
        };
        let rows = policy.act(&request).map_err(|error| anyhow!("the policy failed at tick {tick}: {error}"))?;
        chunks.push((tick + 1, Vec::from_iter(rows.into_iter().take(every.min(recorded.len() - tick - 1)))));
        progress.show(tick as u64, format!("tick {tick} of {}", recorded.len()));
    }
    drop(progress);

    fs::write(&out, plot::draw(name, &recorded, &chunks)).with_context(|| format!("cannot write {}", out.display()))?;
    let errors = mean_errors(&recorded, &chunks);
    let mut rows = vec![["axis", "mean error"].map(String::from)];
    rows.extend(AXIS_NAMES.iter().zip(errors).enumerate().map(|(axis, (name, error))| {
        [
            name.to_string(),
            if axis < JOINTS {
                format!("{:.2} degrees", error.to_degrees())
            } else {
                format!("{:.1} mm", error * 1000.0)
            },
        ]
    }));
    let report = json!({"plot": out, "chunks": chunks.len(), "mean_errors": errors, "policy": description});
    output.print(&report, format_args!("{}plotted in {}", table(&rows), out.display()))
}

fn mean_errors(recorded: &[JointState], chunks: &[(usize, Vec<JointState>)]) -> [f64; JOINTS + 1] {
    let pairs = || chunks.iter().flat_map(|(first, rows)| rows.iter().zip(&recorded[*first..]));
    std::array::from_fn(|axis| {
        pairs().map(|(ours, theirs)| (ours.axes()[axis] - theirs.axes()[axis]).abs()).sum::<f64>()
            / pairs().count() as f64
    })
}
