//! Making a bank from a policy's training episodes.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use chanter_episodes::{EpisodeInfo, Reader};
use chanter_policies::engine::Options;
use chanter_policies::novelty::{Bank, BankInfo, Features};
use chanter_policies::{Bundle, ModelCache};
use chanter_runtime::Image;
use indexmap::IndexSet;

use crate::episodes::usable_episodes;
use crate::operator::Status;
use crate::policy::announce;
use crate::{Error, Operator, Result, jobs, refuse_existing};

/// One episode in this many is held out, to set the threshold.
const HOLD_OUT: usize = 10;
const LEAST_EPISODES: usize = 5;
/// With fewer held out, the threshold is merely the largest of them.
const ENOUGH_HELD_OUT: usize = 20;
const NO_PANIC: &str = "a job does not panic";

/// What to make a bank of.
pub struct BankOptions<'a> {
    /// The bundle whose encoder gives the features.
    pub bundle: &'a Bundle,
    /// How to run it.
    pub engine: Options,
    /// Is searched for the episodes that the policy was trained on.
    pub episodes: &'a Path,
    /// Whether those may be a blind study's.
    pub may_unblind: bool,
    /// With none, the bundle's cameras are used if the episodes have them, and otherwise all.
    pub cameras: &'a [String],
    /// The most frames that the bank holds.
    pub frames: u64,
}

/// An episode, and the ticks that are wanted of it.
struct Share<'a> {
    episode: &'a EpisodeInfo,
    ticks: Vec<u64>,
}

/// Writes a bank to a new file.
pub fn make_bank(options: &BankOptions, path: &Path, operator: &dyn Operator) -> Result<BankInfo> {
    refuse_existing(path)?;
    let episodes = usable_episodes(options.episodes, options.may_unblind)?;
    if episodes.len() < LEAST_EPISODES {
        return Err(Error::input(format!(
            "{} has {} usable episodes, and a bank and its threshold need {LEAST_EPISODES}. Record more",
            options.episodes.display(),
            episodes.len()
        )));
    }
    let cameras = choose_cameras(options, &episodes)?;
    // Find out before the work, which may take hours.
    let folder = path.with_file_name(".");
    let cannot_write = format!("cannot write {}; name a file in a folder that can be written", path.display());
    tempfile::tempfile_in(&folder).map_err(Error::system(&cannot_write))?;

    let (mut shares, held_out) = divide(&episodes, options.frames);
    let kept = shares.len();
    shares.extend(held_out);
    let mut features = encode_all(&shares, options, &cameras, operator)?;
    let held_out = features.split_off(kept);
    let info = BankInfo {
        encoder: options.bundle.name().into(),
        encoder_hash: options.bundle.hash().into(),
        cameras,
        ..BankInfo::default()
    };
    let bank = Bank::build(&Vec::from_iter(features.into_iter().flatten()), &held_out, info)?;

    let bytes = bank.to_bytes().map_err(Error::writing(path))?;
    let write = || {
        let mut file = tempfile::Builder::new().make_in(&folder, |path| File::create_new(path))?;
        file.write_all(&bytes)?;
        std::io::Result::Ok(file.persist_noclobber(path)?)
    };
    write().map_err(Error::system(cannot_write))?;
    if held_out.len() < ENOUGH_HELD_OUT {
        tracing::warn!(
            "with under {} episodes the threshold is rough: about 1 in {} like them will exceed it",
            ENOUGH_HELD_OUT * HOLD_OUT,
            held_out.len() + 1
        );
    }
    Ok(bank.info)
}

fn choose_cameras(options: &BankOptions, episodes: &[EpisodeInfo]) -> Result<Vec<String>> {
    let own = Vec::from_iter(options.bundle.model().cameras().into_iter().map(String::from));
    let cameras = if !options.cameras.is_empty() {
        IndexSet::<&String>::from_iter(options.cameras).into_iter().cloned().collect()
    } else if episodes[0].camera_indices(&own).is_ok() {
        own
    } else {
        episodes[0].cameras.clone()
    };
    for episode in episodes {
        episode.camera_indices(&cameras)?;
    }
    Ok(cameras)
}

/// Those for the bank, with `most` ticks spread evenly over them, and those held out. The threshold is for whole
/// episodes, so every tick of these is wanted.
fn divide(episodes: &[EpisodeInfo], most: u64) -> (Vec<Share<'_>>, Vec<Share<'_>>) {
    let mean_length =
        episodes.iter().map(|episode| episode.quality.frames).sum::<u64>().div_ceil(episodes.len() as u64);
    let affordable = ((most / HOLD_OUT as u64 / mean_length) as usize).max(ENOUGH_HELD_OUT);
    let every = episodes.len() / (episodes.len() / HOLD_OUT).clamp(1, affordable);
    let mut kept = Vec::new();
    let mut held_out = Vec::new();
    for (index, episode) in episodes.iter().enumerate() {
        let share = Share { episode, ticks: (0..episode.quality.frames).collect() };
        if index % every == every - 1 { held_out.push(share) } else { kept.push(share) }
    }
    let total: u64 = kept.iter().map(|share| share.episode.quality.frames).sum();
    let mut numbers = 0..;
    for share in &mut kept {
        share.ticks.retain(|_| numbers.next().is_some_and(|number: u64| number * most % total < most));
    }
    (kept, held_out)
}

/// The features of each wanted tick.
fn encode(share: &Share, cameras: &[String], features: &mut Features) -> Result<Vec<Vec<f32>>> {
    let cameras = share.episode.camera_indices(cameras)?;
    let mut reader = Reader::open(&share.episode.path)?;
    let mut found = Vec::new();
    for number in 0..share.ticks.last().map_or(0, |last| last + 1) {
        let Some(tick) = reader.next_tick()?.filter(|_| share.ticks.binary_search(&number).is_ok()) else { continue };
        let views: Vec<Image> = cameras.iter().map(|camera| tick.images[*camera].decode()).collect::<Result<_, _>>()?;
        found.push(
            features
                .of(&Vec::from_iter(&views))
                .map_err(|cause| Error::Model { model: "the encoder".into(), cause })?,
        );
    }
    Ok(found)
}

/// Works on every core. The result is in the order of `shares`.
fn encode_all(
    shares: &[Share],
    options: &BankOptions,
    cameras: &[String],
    operator: &dyn Operator,
) -> Result<Vec<Vec<Vec<f32>>>> {
    let load = || Features::load(&mut ModelCache::default(), options.bundle, &options.engine, cameras.len());
    let (first, placement) = load()?;
    announce(options.bundle.name(), &placement);
    let jobs = jobs::default_count([options.bundle], placement.is_cpu()) / options.engine.threads;

    let count = shares.len();
    let next = AtomicUsize::new(0);
    let done = Mutex::new(vec![Vec::new(); count]);
    let work = |mut features: Features| loop {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let Some(share) = shares.get(index) else { return Ok::<_, Error>(()) };
        // A failure leaves the other jobs nothing to take.
        let found = encode(share, cameras, &mut features).inspect_err(|_| next.store(count, Ordering::Relaxed))?;
        done.lock().expect(NO_PANIC)[index] = found;
        operator.status(Status {
            done: index as u64,
            total: Some(count as u64),
            message: format!("{index} of {count} episodes"),
        });
    };
    let worked = thread::scope(|scope| {
        let others = Vec::from_iter(
            (1..jobs).map(|_| scope.spawn(|| load().map_err(Error::from).and_then(|(features, _)| work(features)))),
        );
        others.into_iter().fold(work(first), |all, job| all.and(job.join().expect(NO_PANIC)))
    });
    operator.clear_status();
    worked.map(|()| done.into_inner().expect(NO_PANIC))
}
