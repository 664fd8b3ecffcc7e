//! Tasks.

use chanter_drivers::sim::{Block, Condition, Task, TaskKind};
use chanter_runtime::{Image, JOINTS, JointState, TICK_HZ};
use indexmap::IndexMap;

use super::camera::CameraSetup;
use super::section::{Parsed, Section, called, spellings, suggest};
use crate::images;

const KINDS: [TaskKind; 6] =
    [TaskKind::Reach, TaskKind::Push, TaskKind::PushTo, TaskKind::PickPlace, TaskKind::GoTo, TaskKind::Pick];
/// In an instruction, this stands for the colour of the task's block.
const BLOCK: &str = "{block}";
/// Each has a digit for its key.
const MAX_MILESTONES: usize = 9;
const MAX_SUBGOALS: usize = 50;
/// In front of the arm, within its reach from above: least x and y, most x and y, m.
const USUAL_AREA: [f64; 4] = [0.2, -0.2, 0.42, 0.2];

pub struct TaskSetup {
    pub task: Task,
    /// The instruction, and then its rephrasings.
    wordings: Vec<String>,
    /// The time limit.
    pub ticks: u64,
    /// For each of the rig's cameras that is real, the goal if the file gives one.
    pub goal: Vec<Option<Image>>,
    /// The same for each stage on the way. Simulated cameras draw theirs, evenly spaced.
    pub subgoals: Vec<Vec<Option<Image>>>,
    /// Where a run with real cameras begins. Without it, that is where the arm stands.
    pub start: Option<JointState>,
    /// For an operator: what to put on the table, and what to score beside success.
    pub setup: Option<String>,
    pub milestones: Vec<String>,
    /// Those that get markers, and the part of the table over which they are spread.
    pub objects: Vec<String>,
    pub area: [f64; 4],
}

impl TaskSetup {
    /// What the policy is told. `choice` picks among the rephrasings.
    pub fn instruction(&self, block: Block, condition: &Condition, choice: u64) -> String {
        let index = match (condition.rephrased, condition.rephrasing) {
            (false, _) => 0,
            (true, 0) => 1 + choice as usize % (self.wordings.len() - 1),
            (true, index) => index,
        };
        self.wordings[index].replace(BLOCK, &spellings(&[block])[0])
    }

    /// Everything that the policy may be told under a condition.
    pub fn instructions(&self, condition: &Condition) -> impl Iterator<Item = String> {
        let blocks = Block::ALL.into_iter().filter(|block| self.task.block.is_none_or(|own| own == *block));
        blocks
            .flat_map(|block| (0..self.wordings.len() as u64).map(move |choice| (block, choice)))
            .map(|(block, choice)| self.instruction(block, condition, choice))
    }
}

pub fn tasks(
    root: &Section,
    cameras: &IndexMap<String, CameraSetup>,
    conditions: &IndexMap<String, Condition>,
) -> Parsed<IndexMap<String, TaskSetup>> {
    const KEYS: &[&str] = &[
        "kind",
        "block",
        "instruction",
        "rephrasings",
        "seconds",
        "tolerance",
        "goal",
        "subgoals",
        "subgoal_count",
        "start",
        "setup",
        "milestones",
        "objects",
        "area",
    ];
    let tasks = root.named("tasks", KEYS)?.into_iter().map(|(name, task)| {
        let kind = task.choice("kind", &KINDS)?.or_else(|| called(&name, &KINDS));
        let is_simulated = cameras.values().all(CameraSetup::is_simulated);
        // On a real table a task is whatever its instruction says.
        let kind = kind.or((!is_simulated && task.has("instruction")).then_some(TaskKind::Reach));
        let kind = task.require("kind", kind, &format!("\"{}\"", spellings(&KINDS).join("\" or \"")))?;
        let (instruction, seconds) = match kind {
            TaskKind::Reach => ("move the gripper to where the goal images show it", 5.0),
            TaskKind::Push => ("push the red block onto the yellow pad", 18.0),
            TaskKind::PushTo => ("push the red block to where the goal images show it", 6.0),
            TaskKind::PickPlace => ("pick up the red block and put it on the yellow pad", 20.0),
            TaskKind::GoTo => ("go to the {block} block", 6.0),
            TaskKind::Pick => ("pick up the {block} block", 10.0),
        };
        if is_simulated {
            task.forbid(&["start", "goal", "subgoals"], "a simulated scene, whose layout gives it")?;
        }
        if !(is_simulated && matches!(kind, TaskKind::Reach | TaskKind::GoTo | TaskKind::PushTo)) {
            task.forbid(&["subgoal_count"], "any but a simulated reach, go_to or push_to")?;
        }
        let block = match kind.names_a_block() {
            true => task.choice("block", &Block::ALL)?,
            false => task.forbid(&["block"], "this kind of task").map(|()| Some(Block::Red))?,
        };
        let start = task.array("start", -3.2..=3.2)?;
        let seconds = task.number("seconds", 1.0..=3600.0, "s")?.unwrap_or(seconds);
        let setup = TaskSetup {
            goal: goal(&task, cameras)?,
            subgoals: subgoals(&task, cameras)?,
            start: start.map(|[joints @ .., gripper]: [f64; JOINTS + 1]| JointState { joints, gripper }),
            task: Task { kind, tolerance: task.number("tolerance", 0.001..=0.1, "m")?.unwrap_or(0.03), block },
            wordings: wordings(&task, instruction, block, conditions)?,
            setup: task.text("setup")?.map(String::from),
            milestones: distinct(&task, "milestones", MAX_MILESTONES)?,
            objects: distinct(&task, "objects", Condition::MAX_DISTRACTORS)?,
            area: task.array("area", -1.0..=1.0)?.unwrap_or(USUAL_AREA),
            ticks: (seconds * f64::from(TICK_HZ)).round() as u64,
        };
        Ok((name, setup))
    });
    tasks.collect()
}

fn distinct(task: &Section, key: &str, most: usize) -> Parsed<Vec<String>> {
    let names = task.texts(key)?.unwrap_or_default();
    if names.len() > most || names.iter().enumerate().any(|(index, name)| names[..index].contains(name)) {
        return Err(task.error_at(key, &format!("{key} takes up to {most} names, each once")));
    }
    Ok(names)
}

fn wordings(
    task: &Section,
    default: &str,
    block: Option<Block>,
    conditions: &IndexMap<String, Condition>,
) -> Parsed<Vec<String>> {
    let mut wordings = vec![task.text("instruction")?.unwrap_or(default).to_owned()];
    wordings.extend(task.texts("rephrasings")?.unwrap_or_default());
    if let Some((name, _)) =
        conditions.iter().find(|(_, condition)| condition.rephrased && wordings.len() <= condition.rephrasing.max(1))
    {
        return Err(task.error(&format!(
            "the condition `{name}` rephrases instructions, and this task has no other wording for it. Add to rephrasings = [\"...\"]; level n uses the nth"
        )));
    }
    match wordings.iter().position(|wording| block.is_none() && !wording.contains(BLOCK)) {
        None => Ok(wordings),
        Some(index) => Err(task.error_at(
            if index == 0 { "instruction" } else { "rephrasings" },
            &format!(
                "each layout draws its own block, and {:?} does not say which. Put {BLOCK} where the colour goes, or set block = \"red\"",
                wordings[index]
            ),
        )),
    }
}

fn goal(task: &Section, cameras: &IndexMap<String, CameraSetup>) -> Parsed<Vec<Option<Image>>> {
    let mut images = vec![None; cameras.len()];
    for (camera, file, position) in task.text_pairs("goal")? {
        let real: Vec<_> = cameras.iter().filter(|(_, setup)| !setup.is_simulated()).map(|(name, _)| name).collect();
        let index = cameras.get_index_of(camera).filter(|index| !cameras[*index].is_simulated());
        let index = index.ok_or_else(|| {
            task.error_on(position, &format!("there is no real camera `{camera}`. {}", suggest(camera, &real)))
        })?;
        images[index] = Some(
            images::read(&task.base_at(position).join(file)).map_err(|problem| task.error_on(position, &problem))?,
        );
    }
    Ok(images)
}

/// Each is a folder that `chanter episodes goal` wrote. A camera that has a goal needs every subgoal.
fn subgoals(task: &Section, cameras: &IndexMap<String, CameraSetup>) -> Parsed<Vec<Vec<Option<Image>>>> {
    if let Some(count) = task.whole("subgoal_count", 0..=MAX_SUBGOALS as u64)? {
        return Ok(vec![vec![None; cameras.len()]; count as usize]);
    }
    let (folders, goals) = (task.texts("subgoals")?.unwrap_or_default(), task.text_pairs("goal")?);
    if folders.len() > MAX_SUBGOALS {
        return Err(task.error_at("subgoals", &format!("there are more than {MAX_SUBGOALS} subgoals. Split the task")));
    }
    let view = |folder: &String, camera: &String| {
        let file = task.base_of("subgoals").join(folder).join(format!("{camera}.png"));
        let image = goals.iter().any(|(name, ..)| name == camera).then(|| images::read(&file));
        image.transpose().map_err(|problem| task.error_at("subgoals", &problem))
    };
    folders.iter().map(|folder| cameras.keys().map(|camera| view(folder, camera)).collect()).collect()
}
