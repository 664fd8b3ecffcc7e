//! Tasks and conditions.

use chanter_drivers::sim::{Block, Condition, GoalImages, Surface, Task, TaskKind};
use chanter_runtime::{Image, JOINTS, JointState, TICK_HZ};
use indexmap::IndexMap;

use super::camera::CameraSetup;
use super::section::{Parsed, Section, called, spellings, suggest};
use crate::images;

const KINDS: [TaskKind; 5] = [TaskKind::Reach, TaskKind::Push, TaskKind::PickPlace, TaskKind::GoTo, TaskKind::Pick];
/// In an instruction, this stands for the colour of the task's block.
const BLOCK: &str = "{block}";
const STANDARD: &str = "standard";

pub struct TaskSetup {
    pub task: Task,
    /// The instruction, and then its rephrasings.
    wordings: Vec<String>,
    /// The time limit.
    pub ticks: u64,
    /// For each of the rig's cameras that is real, the goal if the file gives one.
    pub goal: Vec<Option<Image>>,
    /// Where a run with real cameras begins. Without it, that is where the arm stands.
    pub start: Option<JointState>,
}

impl TaskSetup {
    /// What the policy is told. `choice` picks among the rephrasings.
    pub fn instruction(&self, block: Block, condition: &Condition, choice: u64) -> String {
        let index = if condition.rephrased { 1 + choice as usize % (self.wordings.len() - 1) } else { 0 };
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
    const KEYS: &[&str] = &["kind", "block", "instruction", "rephrasings", "seconds", "tolerance", "goal", "start"];
    let tasks = root.named("tasks", KEYS)?.into_iter().map(|(name, task)| {
        let kind = task.choice("kind", &KINDS)?.or_else(|| called(&name, &KINDS));
        let is_simulated = cameras.values().all(CameraSetup::is_simulated);
        // On a real table a task is whatever its instruction says.
        let kind = kind.or((!is_simulated && task.has("instruction")).then_some(TaskKind::Reach));
        let kind = task.require("kind", kind, &format!("\"{}\"", spellings(&KINDS).join("\" or \"")))?;
        let (instruction, seconds) = match kind {
            TaskKind::Reach => ("move the gripper to where the goal images show it", 5.0),
            TaskKind::Push => ("push the red block onto the yellow pad", 18.0),
            TaskKind::PickPlace => ("pick up the red block and put it on the yellow pad", 20.0),
            TaskKind::GoTo => ("go to the {block} block", 6.0),
            TaskKind::Pick => ("pick up the {block} block", 10.0),
        };
        if is_simulated {
            task.forbid(&["start", "goal"], "a simulated scene, whose layout gives it")?;
        }
        let block = match kind.names_a_block() {
            true => task.choice("block", &Block::ALL)?,
            false => task.forbid(&["block"], "this kind of task").map(|()| Some(Block::Red))?,
        };
        let start = task.array("start", -3.2..=3.2)?;
        let seconds = task.number("seconds", 1.0..=3600.0, "s")?.unwrap_or(seconds);
        let setup = TaskSetup {
            goal: goal(&task, cameras)?,
            start: start.map(|[joints @ .., gripper]: [f64; JOINTS + 1]| JointState { joints, gripper }),
            task: Task { kind, tolerance: task.number("tolerance", 0.001..=0.1, "m")?.unwrap_or(0.03), block },
            wordings: wordings(&task, instruction, block, conditions)?,
            ticks: (seconds * f64::from(TICK_HZ)).round() as u64,
        };
        Ok((name, setup))
    });
    tasks.collect()
}

fn wordings(
    task: &Section,
    default: &str,
    block: Option<Block>,
    conditions: &IndexMap<String, Condition>,
) -> Parsed<Vec<String>> {
    let mut wordings = vec![task.text("instruction")?.unwrap_or(default).to_owned()];
    wordings.extend(task.texts("rephrasings")?.unwrap_or_default());
    if let Some((name, _)) = conditions.iter().find(|(_, condition)| condition.rephrased && wordings.len() == 1) {
        return Err(task.error(&format!(
            "the condition `{name}` rephrases instructions, and this task has no other wording. Add rephrasings = [\"...\"]"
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

/// What a condition starts from under each of these names.
fn presets() -> [(&'static str, Condition); 7] {
    let standard = Condition::default;
    [
        (STANDARD, standard()),
        ("distractors", Condition { distractors: 4, ..standard() }),
        ("texture", Condition { table: Surface::Marble, ..standard() }),
        (
            "lighting",
            Condition { brightness: 0.7, light_colour: [1.0, 0.9, 0.75], light_turn_deg: 120.0, ..standard() },
        ),
        ("camera_shift", Condition { camera_shift: 0.03, camera_turn_deg: 2.0, ..standard() }),
        ("wrong_goal", Condition { goal_images: GoalImages::AnotherLayout, ..standard() }),
        ("rephrased", Condition { rephrased: true, ..standard() }),
    ]
}

pub fn conditions(root: &Section) -> Parsed<IndexMap<String, Condition>> {
    const KEYS: &[&str] = &[
        "distractors",
        "table",
        "brightness",
        "light_colour",
        "light_turn_deg",
        "camera_shift",
        "camera_turn_deg",
        "wrist_camera_turn_deg",
        "noise",
        "goal_images",
        "rephrased",
    ];
    let sections = root.named("conditions", KEYS)?;
    if sections.is_empty() {
        return Ok([(STANDARD.into(), Condition::default())].into());
    }
    let conditions = sections.into_iter().map(|(name, section)| {
        let preset = presets().into_iter().find(|(preset, _)| preset.eq_ignore_ascii_case(&name));
        let condition = stated(&section, preset.map(|(_, condition)| condition).unwrap_or_default())?;
        // It would report the standard condition's results as something else's.
        if condition == Condition::default() && !name.eq_ignore_ascii_case(STANDARD) {
            let advice = suggest(&name, &presets().map(|(preset, _)| preset));
            return Err(section.error(&format!("the condition `{name}` changes nothing. Give it a key such as distractors = 4, or a preset's name. {advice}")));
        }
        Ok((name, condition))
    });
    conditions.collect()
}

fn stated(section: &Section, base: Condition) -> Parsed<Condition> {
    const SURFACES: [Surface; 4] = [Surface::Wood, Surface::Walnut, Surface::Marble, Surface::Checker];
    let turn = |key, default| Ok(section.number(key, 0.0..=45.0, "degrees")?.unwrap_or(default));
    Ok(Condition {
        distractors: section
            .whole("distractors", 0..=Condition::MAX_DISTRACTORS as u64)?
            .map_or(base.distractors, |count| count as usize),
        table: section.choice("table", &SURFACES)?.unwrap_or(base.table),
        brightness: section.number("brightness", 0.0..=3.0, "")?.unwrap_or(base.brightness),
        light_colour: section.array("light_colour", 0.0..=2.0)?.unwrap_or(base.light_colour),
        light_turn_deg: section.number("light_turn_deg", -360.0..=360.0, "degrees")?.unwrap_or(base.light_turn_deg),
        camera_shift: section.number("camera_shift", 0.0..=0.3, "m")?.unwrap_or(base.camera_shift),
        camera_turn_deg: turn("camera_turn_deg", base.camera_turn_deg)?,
        wrist_camera_turn_deg: turn("wrist_camera_turn_deg", base.wrist_camera_turn_deg)?,
        noise: section.number("noise", 0.0..=100.0, "grey levels")?.unwrap_or(base.noise),
        goal_images: section
            .choice("goal_images", &[GoalImages::Own, GoalImages::AnotherLayout])?
            .unwrap_or(base.goal_images),
        rephrased: section.flag("rephrased")?.unwrap_or(base.rephrased),
    })
}
