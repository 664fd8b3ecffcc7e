//! Tasks.

use chanter_runtime::{Envelope, Image, JOINTS, JointState, TICK_HZ};
use chanter_sim::{Block, Condition, Task, TaskKind};
use indexmap::{IndexMap, IndexSet};

use super::camera::CameraSetup;
use chanter_input::{Parsed, Section, choice_names, images, parse_choice, suggest};

const KINDS: [TaskKind; 6] =
    [TaskKind::Reach, TaskKind::Push, TaskKind::PushTo, TaskKind::PickPlace, TaskKind::GoTo, TaskKind::Pick];
/// In an instruction, this stands for the colour of the task's block.
const BLOCK: &str = "{block}";
/// Each has a digit for its key.
const MAX_MILESTONES: usize = 9;
/// A pose copied from `chanter arm status` may be this far outside the limits: rad, and the gripper's m.
const JOINT_SLACK: f64 = 0.05;
const GRIPPER_SLACK: f64 = 0.005;
const MAX_SUBGOALS: usize = 50;
/// In front of the arm, within its reach from above: least x and y, most x and y, m.
const USUAL_AREA: [f64; 4] = [0.2, -0.2, 0.42, 0.2];

pub(crate) struct TaskSetup {
    /// What the simulator sets up and judges. A task on a real table has none.
    pub simulated: Option<Task>,
    /// The instruction, and then its rephrasings.
    pub wordings: Vec<String>,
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
    /// Those of the milestones that count against the progress score.
    pub mistakes: Vec<String>,
    /// Those that get markers, and the part of the table over which they are spread.
    pub objects: Vec<String>,
    pub area: [f64; 4],
}

impl TaskSetup {
    /// What the policy is told. `choice` picks among the rephrasings.
    pub fn instruction(&self, block: Option<Block>, condition: &Condition, choice: u64) -> String {
        let index = match (condition.rephrased, condition.rephrasing) {
            (false, _) => 0,
            (true, 0) => 1 + choice as usize % (self.wordings.len() - 1),
            (true, index) => index,
        };
        let wording = &self.wordings[index];
        block.map_or(wording.clone(), |block| name_block(wording, block))
    }

    /// Everything that the policy may be told under a condition.
    pub fn instructions(&self, condition: &Condition) -> impl Iterator<Item = String> {
        let is_drawn = self.simulated.is_some_and(|task| task.block.is_none());
        let blocks =
            if is_drawn { Block::ALL.map(Some).into() } else { vec![self.simulated.and_then(|task| task.block)] };
        blocks
            .into_iter()
            .flat_map(|block| (0..self.wordings.len() as u64).map(move |choice| (block, choice)))
            .map(|(block, choice)| self.instruction(block, condition, choice))
    }

    /// For a rig with no simulator. A task that draws a block for each layout keeps that, for its instruction.
    pub(super) fn forget_simulated_task(&mut self) {
        if let Some(block) = self.simulated.and_then(|task| task.block) {
            self.wordings = self.wordings.iter().map(|wording| name_block(wording, block)).collect();
            self.simulated = None;
        }
    }

    /// Refuses goal images in other proportions than those of the camera at `index`.
    pub fn check_goals(&self, task: &str, camera: &str, index: usize, size: [u32; 2]) -> Parsed<()> {
        let what = format!("a goal image of the task `{task}` for the camera `{camera}`");
        let mut goals = self.subgoals.iter().chain([&self.goal]).filter_map(|views| views[index].as_ref());
        goals.try_for_each(|goal| images::check_proportions(&what, goal, size))
    }
}

fn name_block(wording: &str, block: Block) -> String {
    wording.replace(BLOCK, &choice_names(&[block])[0])
}

pub(crate) fn tasks(
    root: &Section,
    cameras: &IndexMap<String, CameraSetup>,
    conditions: &IndexMap<String, Condition>,
    envelope: &Envelope,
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
        "mistakes",
        "objects",
        "area",
    ];
    let mut tasks = IndexMap::new();
    for (name, section) in root.named("tasks", KEYS)? {
        let task = task(&name, &section, cameras, conditions, envelope)?;
        for (index, (camera, setup)) in cameras.iter().enumerate() {
            if let Some(size) = setup.size() {
                task.check_goals(&name, camera, index, size).map_err(|problem| section.error_at("goal", &problem.0))?;
            }
        }
        tasks.insert(name, task);
    }
    Ok(tasks)
}

fn task(
    name: &str,
    task: &Section,
    cameras: &IndexMap<String, CameraSetup>,
    conditions: &IndexMap<String, Condition>,
    envelope: &Envelope,
) -> Parsed<TaskSetup> {
    let is_simulated = !cameras.values().any(CameraSetup::is_real);
    let kind = task.choice("kind", &KINDS)?.or_else(|| parse_choice(name, &KINDS));
    // On a real table a task is whatever its instruction says.
    if is_simulated || !task.has("instruction") {
        task.require("kind", kind, &format!("\"{}\"", choice_names(&KINDS).join("\" or \"")))?;
    }
    let (instruction, seconds) = match kind {
        None => ("", 5.0),
        Some(TaskKind::Reach) => ("move the gripper to where the goal images show it", 5.0),
        Some(TaskKind::Push) => ("push the red block onto the yellow pad", 18.0),
        Some(TaskKind::PushTo) => ("push the red block to where the goal images show it", 6.0),
        Some(TaskKind::PickPlace) => ("pick up the red block and put it on the yellow pad", 20.0),
        Some(TaskKind::GoTo) => ("go to the {block} block", 6.0),
        Some(TaskKind::Pick) => ("pick up the {block} block", 10.0),
    };
    if is_simulated {
        task.forbid(&["start", "goal", "subgoals"], "a simulated scene, whose layout gives it")?;
    }
    let can_draw_subgoals = is_simulated && matches!(kind, Some(TaskKind::Reach | TaskKind::GoTo | TaskKind::PushTo));
    if task.has("subgoal_count") && !can_draw_subgoals {
        return Err(task.error_at(
            "subgoal_count",
            "subgoal_count is only for simulated reach, go_to and push_to tasks. Remove it",
        ));
    }
    let block = if kind.is_some_and(TaskKind::names_a_block) {
        task.choice("block", &Block::ALL)?
    } else {
        task.forbid(&["block"], "this kind of task")?;
        Some(Block::Red)
    };
    let tolerance = task.number("tolerance", 0.001..=0.1, "m")?.unwrap_or(0.03);
    let seconds = task.number("seconds", 1.0..=3600.0, "s")?.unwrap_or(seconds);
    let mistakes = distinct(task, "mistakes", MAX_MILESTONES)?;
    Ok(TaskSetup {
        goal: goal(task, cameras)?,
        subgoals: subgoals(task, cameras)?,
        start: start(task, envelope)?,
        simulated: kind.map(|kind| Task { kind, tolerance, block }),
        wordings: wordings(task, instruction, block.is_none(), conditions)?,
        setup: task.text("setup")?.map(String::from),
        milestones: milestones(task, &mistakes)?,
        mistakes,
        objects: distinct(task, "objects", Condition::MAX_DISTRACTORS)?,
        area: task.array("area", -1.0..=1.0)?.unwrap_or(USUAL_AREA),
        ticks: (seconds * f64::from(TICK_HZ)).round() as u64,
    })
}

/// Refuses a pose that the arm could never take, and draws one that is just outside its limits in.
fn start(task: &Section, envelope: &Envelope) -> Parsed<Option<JointState>> {
    let Some([joints @ .., gripper]) = task.array::<{ JOINTS + 1 }>("start", -1000.0..=1000.0)? else {
        return Ok(None);
    };
    let inside = envelope.kinematics.clamp(&joints);
    if let Some(joint) = (0..JOINTS).find(|joint| (inside[*joint] - joints[*joint]).abs() > JOINT_SLACK) {
        let range = &envelope.kinematics.ranges()[joint];
        let problem = format!(
            "start puts joint {} at {} rad, and it goes from {:.2} to {:.2}. Give the joints in radians",
            joint + 1,
            joints[joint],
            range.start(),
            range.end()
        );
        return Err(task.error_at("start", &problem));
    }
    let widest = envelope.limits.gripper_range;
    let opening = gripper.clamp(0.0, widest);
    if (opening - gripper).abs() > GRIPPER_SLACK {
        let problem = format!(
            "start opens the gripper to {gripper} m, and limits.gripper_range is {widest} m. Give the opening in metres"
        );
        return Err(task.error_at("start", &problem));
    }
    Ok(Some(JointState { joints: inside, gripper: opening }))
}

/// A mistake is a milestone, whether or not it is listed as one too.
fn milestones(task: &Section, mistakes: &[String]) -> Parsed<Vec<String>> {
    let listed = distinct(task, "milestones", MAX_MILESTONES)?;
    let all = IndexSet::<_>::from_iter(listed.into_iter().chain(mistakes.iter().cloned()));
    if all.len() > MAX_MILESTONES {
        let problem = format!("milestones and mistakes are {} together, and the limit is {MAX_MILESTONES}", all.len());
        return Err(task.error_at("mistakes", &problem));
    }
    Ok(Vec::from_iter(all))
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
    draws_block: bool,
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
    match wordings.iter().position(|wording| draws_block && !wording.contains(BLOCK)) {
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
            images::read_view(&task.base_at(position).join(file))
                .map_err(|problem| task.error_on(position, &problem.0))?,
        );
    }
    Ok(images)
}

/// Each is a folder that `chanter episodes goal` wrote. A camera that has a goal needs every subgoal.
fn subgoals(task: &Section, cameras: &IndexMap<String, CameraSetup>) -> Parsed<Vec<Vec<Option<Image>>>> {
    if let Some(count) = task.whole("subgoal_count", 0..=MAX_SUBGOALS as u64)? {
        return Ok(vec![vec![None; cameras.len()]; count as usize]);
    }
    let folders = task.texts("subgoals")?.unwrap_or_default();
    let goals = task.text_pairs("goal")?;
    if folders.len() > MAX_SUBGOALS {
        return Err(task.error_at("subgoals", &format!("there are more than {MAX_SUBGOALS} subgoals. Split the task")));
    }
    let view = |folder: &String, camera: &String| {
        let file = task.base_of("subgoals").join(folder).join(format!("{camera}.png"));
        let image = goals.iter().any(|(name, ..)| name == camera).then(|| images::read_view(&file));
        image.transpose().map_err(|problem| task.error_at("subgoals", &problem.0))
    };
    folders.iter().map(|folder| cameras.keys().map(|camera| view(folder, camera)).collect()).collect()
}
