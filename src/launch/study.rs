//! Tasks and conditions.

use chanter_drivers::sim::{Condition, GoalImages, Surface, Task, TaskKind};
use chanter_runtime::TICK_HZ;
use indexmap::IndexMap;

use super::section::{Parsed, Section, called, suggest};

const KINDS: [TaskKind; 3] = [TaskKind::Reach, TaskKind::Push, TaskKind::PickPlace];
const STANDARD: &str = "standard";

pub struct TaskSetup {
    pub task: Task,
    pub instruction: String,
    /// The time limit.
    pub ticks: u64,
}

pub fn tasks(root: &Section) -> Parsed<IndexMap<String, TaskSetup>> {
    let tasks =
        root.named("tasks", &["kind", "instruction", "seconds", "tolerance"])?.into_iter().map(|(name, task)| {
            let kind = task.choice("kind", &KINDS)?.or_else(|| called(&name, &KINDS));
            let kind = task.require("kind", kind, "\"reach\", \"push\" or \"pick_place\"")?;
            let (instruction, seconds) = match kind {
                TaskKind::Reach => ("move the gripper to where the goal images show it", 5.0),
                TaskKind::Push => ("push the red block onto the yellow pad", 18.0),
                TaskKind::PickPlace => ("pick up the red block and put it on the yellow pad", 20.0),
            };
            let setup = TaskSetup {
                task: Task { kind, tolerance: task.number("tolerance", 0.001..=0.1, "m")?.unwrap_or(0.03) },
                instruction: task.text("instruction")?.unwrap_or(instruction).into(),
                ticks: (task.number("seconds", 1.0..=3600.0, "s")?.unwrap_or(seconds) * f64::from(TICK_HZ)).round()
                    as u64,
            };
            Ok((name, setup))
        });
    tasks.collect()
}

/// What an empty table means under each of these names.
fn presets() -> [(&'static str, Condition); 6] {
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
        "goal_images",
    ];
    let sections = root.named("conditions", KEYS)?;
    if sections.is_empty() {
        return Ok([(STANDARD.into(), Condition::default())].into());
    }
    let conditions = sections.into_iter().map(|(name, section)| {
        let condition = if section.is_empty() { preset(&name, &section)? } else { stated(&section)? };
        Ok((name, condition))
    });
    conditions.collect()
}

/// An empty table with any other name would report the standard condition's results as something else's.
fn preset(name: &str, section: &Section) -> Parsed<Condition> {
    let known = presets().into_iter().find(|(preset, _)| preset.eq_ignore_ascii_case(name));
    known.map(|(_, condition)| condition).ok_or_else(|| {
        let advice = suggest(name, &presets().map(|(preset, _)| preset));
        section.error(&format!("the condition `{name}` changes nothing. Give it a key such as distractors = 4, or a preset's name. {advice}"))
    })
}

fn stated(section: &Section) -> Parsed<Condition> {
    const SURFACES: [Surface; 4] = [Surface::Wood, Surface::Walnut, Surface::Marble, Surface::Checker];
    let standard = Condition::default();
    Ok(Condition {
        distractors: section
            .whole("distractors", 0..=Condition::MAX_DISTRACTORS as u64)?
            .map_or(standard.distractors, |count| count as usize),
        table: section.choice("table", &SURFACES)?.unwrap_or(standard.table),
        brightness: section.number("brightness", 0.0..=3.0, "")?.unwrap_or(standard.brightness),
        light_colour: section.triple("light_colour", 0.0..=2.0)?.unwrap_or(standard.light_colour),
        light_turn_deg: section.number("light_turn_deg", -360.0..=360.0, "degrees")?.unwrap_or(standard.light_turn_deg),
        camera_shift: section.number("camera_shift", 0.0..=0.3, "m")?.unwrap_or(standard.camera_shift),
        camera_turn_deg: section.number("camera_turn_deg", 0.0..=45.0, "degrees")?.unwrap_or(standard.camera_turn_deg),
        goal_images: section
            .choice("goal_images", &[GoalImages::Own, GoalImages::AnotherLayout])?
            .unwrap_or(standard.goal_images),
    })
}
