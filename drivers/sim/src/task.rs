//! What is to be done in a scene.

use chanter_runtime::seed;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// Bring the tool to where the goal images show it.
    Reach,
    /// Slide the red block onto the pad without lifting it.
    Push,
    /// Lift the red block, put it on the pad and let go.
    PickPlace,
    /// Bring the tool over the block that the instruction names.
    GoTo,
    /// Lift the block that the instruction names, and hold it there.
    Pick,
    /// Slide the red block to where the goal images show it. Nothing on the table marks the place.
    PushTo,
}

impl TaskKind {
    pub fn names_a_block(self) -> bool {
        matches!(self, Self::GoTo | Self::Pick)
    }

    pub(crate) fn has_pad(self) -> bool {
        matches!(self, Self::Push | Self::PickPlace)
    }
}

/// In the order of a layout's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Red,
    Green,
    Blue,
}

impl Block {
    pub const ALL: [Self; 3] = [Self::Red, Self::Green, Self::Blue];
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub kind: TaskKind,
    /// How near the tool must be to its goal, or the block to the middle of the pad, m.
    pub tolerance: f64,
    /// `None` draws one for each layout.
    pub block: Option<Block>,
}

impl Task {
    /// The one that the task is about, in the layout with this seed.
    pub fn block_in(&self, layout_seed: u64) -> Block {
        let drawn = Block::ALL[seed::derive(layout_seed, "block", 0) as usize % Block::ALL.len()];
        if self.kind.names_a_block() { self.block.unwrap_or(drawn) } else { Block::Red }
    }
}
