//! Whether a task was done.

use chanter_runtime::Verdict;

use crate::objects::BLOCK_SIZE;
use crate::scene::{Scene, WorldState};
use crate::task::TaskKind;

/// Success has to last: these many ticks, up to the end of the trial.
const STAY_TICKS: u64 = 10;
/// A block whose underside is this far above the table has been lifted, m.
const LIFTED: f64 = 0.02;

/// Watches one trial, tick by tick.
#[derive(Debug, Default)]
pub struct Judge {
    start_distance: Option<f64>,
    distance: f64,
    was_lifted: bool,
    ticks_done: u64,
    kind: Option<TaskKind>,
    came_near: bool,
    reached_block: bool,
    went_elsewhere: bool,
}

impl Judge {
    /// The one milestone that is no progress.
    pub const MISTAKE: &str = "ended at a wrong object";

    pub(crate) fn watch(&mut self, scene: &Scene, world: &WorldState) {
        let tool_at = |joints| scene.kinematics.base_from_tool(joints).translation.vector;
        let (tool, block) = (tool_at(&world.arm.joints), world.objects[scene.block as usize].translation.vector);
        let height = block.z - BLOCK_SIZE / 2.0;
        self.was_lifted |= height > LIFTED;
        let on_table = height < 0.003;
        let let_go = world.arm.gripper > BLOCK_SIZE * 1.3 || (tool - block).norm() > BLOCK_SIZE * 1.5;
        let from_pad = (block - scene.layout.pad.coords).xy().norm();

        let (distance, as_asked) = match scene.task.kind {
            TaskKind::Reach | TaskKind::GoTo => ((tool - tool_at(&scene.layout.goal.joints)).norm(), true),
            TaskKind::Push | TaskKind::PushTo => (from_pad, on_table && !self.was_lifted),
            TaskKind::PickPlace => (from_pad, on_table && self.was_lifted && let_go),
            TaskKind::Pick => ((tool - block).norm(), height > LIFTED),
        };
        let is_over = |index: usize| (tool - world.objects[index].translation.vector).xy().norm() < BLOCK_SIZE;
        self.kind = Some(scene.task.kind);
        self.came_near |= distance <= scene.task.tolerance;
        self.reached_block |= (tool - block).norm() < 1.5 * BLOCK_SIZE;
        // Where it ends up, since the way to one block may lead over another.
        self.went_elsewhere = (0..world.objects.len()).any(|index| index != scene.block as usize && is_over(index));
        self.start_distance.get_or_insert(distance);
        self.distance = distance;
        self.ticks_done = if as_asked && distance <= scene.task.tolerance { self.ticks_done + 1 } else { 0 };
    }

    /// Those that the task has, and whether each was reached.
    pub fn milestones(&self) -> impl Iterator<Item = (&'static str, bool)> + use<> {
        use TaskKind::{GoTo, Pick, PickPlace, Push, PushTo, Reach};
        let all: [(_, _, &[_]); 4] = [
            ("got to the block", self.reached_block, &[Push, PushTo, PickPlace, Pick]),
            ("lifted it", self.was_lifted, &[PickPlace, Pick]),
            ("came within tolerance", self.came_near, &[Reach, GoTo, Push, PushTo, PickPlace]),
            (Self::MISTAKE, self.went_elsewhere, &[GoTo, Pick]),
        ];
        let kind = self.kind;
        all.into_iter()
            .filter(move |(.., kinds)| kind.is_some_and(|kind| kinds.contains(&kind)))
            .map(|(name, reached, _)| (name, reached))
    }

    /// For how many ticks, up to the last, the task has been done.
    pub fn ticks_done(&self) -> u64 {
        self.ticks_done
    }

    pub fn verdict(&self) -> Verdict {
        Verdict {
            success: self.ticks_done >= STAY_TICKS,
            start_distance: self.start_distance.unwrap_or(self.distance),
            final_distance: self.distance,
        }
    }
}
