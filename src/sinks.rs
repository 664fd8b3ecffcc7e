//! Where each tick goes once the loop is done with it: zenoh and the recording.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use chanter_episodes::{Header, Recording};
use chanter_network::{Network, NetworkError};
use chanter_runtime::{Assignment, TickRecord};

use crate::launch::Launch;
use crate::output::RunFolder;

pub fn open_network(launch: &Launch) -> Result<Option<Network>, NetworkError> {
    launch.listen.as_ref().map(|endpoint| Network::open(&launch.name, endpoint)).transpose()
}

pub struct Sinks<'a> {
    network: Option<&'a Network>,
    recording: Option<(Recording, PathBuf)>,
}

impl<'a> Sinks<'a> {
    /// `episode` is the recording's name within `folder`.
    pub fn open(
        launch: &Launch,
        network: Option<&'a Network>,
        folder: &RunFolder,
        episode: &str,
        assignment: &Assignment,
        context: serde_json::Value,
    ) -> Result<Self> {
        let recording = launch.jpeg_quality.map(|jpeg_quality| {
            let cameras = launch.cameras.iter().map(|(name, spec)| (name.clone(), spec.pinhole())).collect();
            let header =
                Header { cameras, goal: assignment.goal.clone(), launch: launch.text.clone(), context, jpeg_quality };
            anyhow::Ok((Recording::create(&folder.file(episode)?, header)?, episode.into()))
        });
        Ok(Self { network, recording: recording.transpose()? })
    }

    /// Breaks when the recording has failed: motion that cannot be recorded should not go on.
    pub fn take(&self, tick: TickRecord) -> ControlFlow<()> {
        if let Some(network) = self.network {
            network.publish(&tick);
        }
        match &self.recording {
            Some((recording, _)) if !recording.record(tick) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }

    /// Returns the recording's name within the folder, if there is one.
    pub fn finish(self, outcome: &serde_json::Value) -> Result<Option<PathBuf>> {
        Ok(self.recording.map(|(recording, name)| recording.finish(outcome).map(|()| name)).transpose()?)
    }
}
