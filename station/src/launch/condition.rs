//! Conditions: the ways in which a trial leaves the training distribution.

use chanter_sim::{Condition, Factor, GoalImages, Surface};
use chanter_trials::STANDARD;
use indexmap::IndexMap;

use chanter_input::{Parsed, Section, choice_names, suggest};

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

/// On a rig with real cameras, a preset's name is only a name for what `setup` asks.
pub(crate) fn conditions(root: &Section, sees_simulation: bool) -> Parsed<IndexMap<String, Condition>> {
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
        "start_shift_deg",
        "setup",
        "levels",
    ];
    let sections = root.named("conditions", KEYS)?;
    if sections.is_empty() {
        return Ok([(STANDARD.into(), Condition::default())].into());
    }
    let conditions = sections.into_iter().map(|(name, section)| {
        let preset = presets().into_iter().find(|(preset, _)| preset.eq_ignore_ascii_case(&name));
        let preset = preset.filter(|(_, preset)| sees_simulation || preset.rephrased || !section.has("setup"));
        let condition = stated(&section, levelled(&section, preset.map(|(_, condition)| condition).unwrap_or_default())?)?;
        // It would report the standard condition's results as something else's.
        if condition == Condition::default() && !name.eq_ignore_ascii_case(STANDARD) {
            let advice = suggest(&name, &presets().map(|(preset, _)| preset));
            return Err(section.error(&format!("the condition `{name}` changes nothing. Give it a key such as distractors = 4 or levels = {{ light = 2 }}, or a preset's name. {advice}")));
        }
        Ok((name, condition))
    });
    conditions.collect()
}

fn levelled(section: &Section, base: Condition) -> Parsed<Condition> {
    let levels =
        section.section("levels", &["camera", "robot_start", "language", "light", "background", "noise", "layout"])?;
    Factor::ALL.into_iter().zip(choice_names(&Factor::ALL)).try_fold(base, |condition, (factor, key)| {
        Ok(match levels.whole(&key, 1..=Factor::LEVELS)? {
            Some(level) => condition.with(factor, level as usize),
            None => condition,
        })
    })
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
        rephrasing: base.rephrasing,
        start_shift_deg: turn("start_shift_deg", base.start_shift_deg)?,
        setup: section.text("setup")?.map(String::from),
    })
}
