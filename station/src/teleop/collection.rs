//! Whether a collection may be continued. A policy learns from all of it, so all of it must come from one kind of rig.

use chanter_episodes::{Collection, EpisodeInfo, Header, RigKind};
use chanter_runtime::Limits;
use serde_json::{Value, json};

use crate::{Error, Launch, Result, RunFolder};

/// Refuses if the episodes that `header` is for would be unlike the collection's last.
pub fn check_continues(collection: &Collection, folder: &RunFolder, header: &Header) -> Result<()> {
    let Some(last) = &collection.last else { return Ok(()) };
    let changes = [changed_cameras(last, header), changed_rig(last, header), changed_limits(last, header)];
    match changes.into_iter().flatten().next() {
        Some(change) => Err(Error::input(format!(
            "{} was recorded with {change}. Change that back, or give --out a new folder",
            folder.path().display()
        ))),
        None => Ok(()),
    }
}

fn changed_cameras(last: &EpisodeInfo, header: &Header) -> Option<String> {
    let mut before = Vec::from_iter(last.cameras.iter().zip(last.sizes.iter().copied()));
    let mut now = Vec::from_iter(header.cameras.iter().map(|(name, lens)| (name, [lens.width, lens.height])));
    before.sort();
    now.sort();
    (before != now).then(|| format!("the cameras {before:?}, and these are {now:?}"))
}

fn changed_rig(last: &EpisodeInfo, header: &Header) -> Option<String> {
    let before = RigKind::of(&last.context);
    let now = RigKind::of(&header.context);
    (!before.matches(now)).then(|| format!("{before}, and this is {now}"))
}

fn changed_limits(last: &EpisodeInfo, header: &Header) -> Option<String> {
    let before = json!(recorded_limits(last)?);
    let now = json!(header.context.limits);
    let is_changed = |(key, value): &(&String, &Value)| now[key] != **value;
    let (key, value) = before.as_object()?.iter().find(is_changed)?;
    Some(format!("limits.{key} = {value}, and that is now {}", now[key]))
}

/// The first release did not store the limits, but its episodes carry their launch file.
fn recorded_limits(episode: &EpisodeInfo) -> Option<Limits> {
    episode.context.limits.clone().or_else(|| Some(Launch::read_recorded_arm(episode, &[]).ok()?.limits))
}
