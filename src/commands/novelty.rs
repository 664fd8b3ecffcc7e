//! `chanter novelty`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result, anyhow, bail};
use chanter_episodes::{About, Reader};
use chanter_policies::engine::Options;
use chanter_policies::novelty::{self, Bank, Features};
use chanter_policies::{Bundle, Shelf};
use chanter_runtime::Image;
use indexmap::IndexSet;
use serde_json::json;

use super::engine::EngineArguments;
use super::episodes::{camera_indices, finished_episodes, refuse_existing};
use crate::output::Output;
use crate::terminal::Progress;
use crate::{BadInput, policy};

/// One episode in this many is held out, to set the threshold.
const HOLD_OUT: usize = 10;
const LEAST_EPISODES: usize = 5;
/// With fewer held out, the threshold is merely the largest of them.
const ENOUGH_HELD_OUT: usize = 20;
/// Each job has its own copy of the encoder, so above this many bytes of graphs there is one job.
const LARGE_BUNDLE: u64 = 300_000_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// Whose encoder gives the features: a policy's bundle, or a standalone encoder's
    bundle: String,

    /// A folder, which is searched for the episodes that the policy was trained on
    episodes: PathBuf,

    /// The new file
    bank: PathBuf,

    /// [default: the bundle's if the episodes have those, and otherwise all]
    #[arg(long, value_name = "NAME", num_args = 1..)]
    cameras: Vec<String>,

    /// The most that the bank holds, spread evenly over the episodes
    #[arg(long, value_name = "N", default_value_t = 50_000, value_parser = clap::value_parser!(u32).range(100..=Bank::MAX_ENTRIES as i64))]
    frames: u32,

    #[command(flatten)]
    engine: EngineArguments,

    /// Open the episodes of a blind study. Its ledger records this
    #[arg(long)]
    unblind: bool,
}

/// An episode, and the ticks that are wanted of it.
type Share<'a> = (&'a About, Vec<u64>);

/// Those for the bank, and those held out. The threshold is for whole episodes, so every tick of these is wanted.
fn divide(episodes: &[About], most: u64) -> [Vec<Share<'_>>; 2] {
    let mean_length = episodes.iter().map(|about| about.quality.frames).sum::<u64>().div_ceil(episodes.len() as u64);
    let affordable = ((most / HOLD_OUT as u64 / mean_length) as usize).max(ENOUGH_HELD_OUT);
    let every = episodes.len() / (episodes.len() / HOLD_OUT).clamp(1, affordable);
    let (held_out, kept): (Vec<_>, Vec<_>) =
        episodes.iter().enumerate().partition(|(index, _)| index % every == every - 1);
    let total: u64 = kept.iter().map(|(_, about)| about.quality.frames).sum();
    let mut numbers = 0..;
    let mut is_wanted = |_: &u64| numbers.next().is_some_and(|number: u64| number * most % total < most);
    [
        kept.into_iter()
            .map(|(_, about)| (about, (0..about.quality.frames).filter(&mut is_wanted).collect()))
            .collect(),
        held_out.into_iter().map(|(_, about)| (about, (0..about.quality.frames).collect())).collect(),
    ]
}

fn encode((about, ticks): &Share, cameras: &[String], features: &mut Features) -> Result<Vec<Vec<f32>>> {
    let (cameras, mut reader, mut found) = (camera_indices(about, cameras)?, Reader::open(&about.path)?, Vec::new());
    for number in 0..ticks.last().map_or(0, |last| last + 1) {
        let Some(tick) = reader.next_tick()?.filter(|_| ticks.binary_search(&number).is_ok()) else { continue };
        let views: Vec<Image> = cameras.iter().map(|camera| tick.images[*camera].decode()).collect::<Result<_, _>>()?;
        found.push(features.of(&Vec::from_iter(&views)).map_err(|error| anyhow!(error))?);
    }
    Ok(found)
}

/// On every core, and in the order of `shares`.
fn encode_all(shares: &[Share], bundle: &Bundle, options: &Options, cameras: &[String]) -> Result<Vec<Vec<Vec<f32>>>> {
    let load = || Features::load(&mut Shelf::default(), bundle, options, cameras.len());
    let (mut first, placement) = load()?;
    policy::announce(bundle.name(), &placement);
    let is_small = placement.is_cpu() && bundle.graph_sizes().sum::<u64>() < LARGE_BUNDLE;
    let jobs = if is_small { thread::available_parallelism().map_or(1, usize::from) / options.threads } else { 1 };

    let (next, count) = (AtomicUsize::new(0), shares.len());
    let done = Mutex::new((vec![Vec::new(); count], Progress::new(Some(count as u64))));
    let work = |features: &mut Features| loop {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let Some(share) = shares.get(index) else { return anyhow::Ok(()) };
        let found = encode(share, cameras, features).inspect_err(|_| next.store(count, Ordering::Relaxed))?;
        let (all, progress) = &mut *done.lock().expect("a job does not panic");
        all[index] = found;
        progress.show(index as u64, format!("{index} of {count} episodes"));
    };
    thread::scope(|scope| {
        let others = Vec::from_iter((1..jobs).map(|_| scope.spawn(|| work(&mut load()?.0))));
        others.into_iter().fold(work(&mut first), |all, job| all.and(job.join().expect("a job does not panic")))
    })?;
    Ok(done.into_inner().expect("a job does not panic").0)
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let (bundle, path) = (Bundle::open(&arguments.bundle, Path::new(""))?, &arguments.bank);
    refuse_existing(path)?;
    let episodes = finished_episodes(&arguments.episodes, arguments.unblind)?;
    if episodes.len() < LEAST_EPISODES {
        bail!(BadInput(format!(
            "{} has {} finished episodes, and a bank and its threshold need {LEAST_EPISODES}. Record more",
            arguments.episodes.display(),
            episodes.len()
        )));
    }
    let own = Vec::from_iter(bundle.manifest().cameras().into_iter().map(String::from));
    let usual = if camera_indices(&episodes[0], &own).is_ok() { &own } else { &episodes[0].cameras };
    let asked = Vec::from_iter(IndexSet::<String>::from_iter(arguments.cameras.clone()));
    let cameras = if asked.is_empty() { usual } else { &asked };
    episodes.iter().try_for_each(|about| camera_indices(about, cameras).map(drop))?;
    // Before the work, which may take hours.
    let cannot_write = || format!("cannot write {}; name a file in a folder that can be written", path.display());
    let mut file = tempfile::Builder::new()
        .make_in(path.with_file_name("."), |path| std::fs::File::create_new(path))
        .with_context(cannot_write)?;

    let [kept, held_out] = divide(&episodes, arguments.frames.into());
    let mut found = encode_all(&[&kept[..], &held_out].concat(), &bundle, &arguments.engine.options(), cameras)?;
    let held_out = found.split_off(kept.len());
    let (encoder, encoder_hash) = (bundle.name().into(), bundle.hash().into());
    let about = novelty::About { encoder, encoder_hash, cameras: cameras.clone(), ..Default::default() };
    let bank = Bank::build(&Vec::from_iter(found.into_iter().flatten()), &held_out, about).map_err(BadInput)?;
    file.write_all(&bank.to_bytes().map_err(|error| anyhow!(error))?).with_context(cannot_write)?;
    file.persist_noclobber(path).with_context(cannot_write)?;

    if held_out.len() < ENOUGH_HELD_OUT {
        let enough = ENOUGH_HELD_OUT * HOLD_OUT;
        tracing::warn!(
            "with under {enough} episodes the threshold is rough: about 1 in {} like them will exceed it",
            held_out.len() + 1
        );
    }
    let mut result = json!(bank.about);
    result["bank"] = json!(path);
    output.print(
        &result,
        format_args!(
            "{} frames of {}, with a threshold from {} held-out episodes. Under the policy in the launch file:\nnovelty.bank = {}",
            bank.about.entries,
            cameras.join(" and "),
            held_out.len(),
            toml::Value::from(path.display().to_string())
        ),
    )
}
