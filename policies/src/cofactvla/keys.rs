//! A VLA's keys in the launch file.

use chanter_input::{Parsed, Section};
use serde::{Deserialize, Serialize};

use super::plausibility::check_statistics;
use super::{Choices, Guidance, Manifest, Settings};
use crate::{Bundle, Surroundings};

pub const ALL: &[&str] = &["guidance", "guidance_scale", "ccr", "ccr_beta", "ccr_k", "steps", "rtc"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VlaSetup {
    pub settings: Settings,
    /// Real-time chunking.
    pub rtc: bool,
}

pub fn read(policy: &Section, manifest: &Manifest, bundle: &Bundle, rig: &Surroundings) -> Parsed<VlaSetup> {
    check_statistics(manifest, rig.robot, rig.arm).map_err(|problem| {
        let stated_at = if policy.has("robot") { "robot" } else { "bundle" };
        policy.error_at(
            stated_at,
            &format!("{} cannot be for this arm as its units are stated: {problem}", bundle.name()),
        )
    })?;
    let choices = Choices {
        guidance: policy.choice("guidance", &[Guidance::None, Guidance::Opg, Guidance::Cag])?,
        guidance_scale: policy.number("guidance_scale", Settings::SCALES, "")?.map(|scale| scale as f32),
        ccr: policy.flag("ccr")?,
        ccr_beta: policy.number("ccr_beta", 0.0..=1.0, "")?.map(|beta| beta as f32),
        ccr_k: policy.whole("ccr_k", 1..=manifest.sizes.head_width as u64)?.map(|count| count as usize),
        steps: policy.whole("steps", 1..=Settings::MAX_STEPS as u64)?.map(|count| count as usize),
    };
    let settings = Settings::of(&manifest.method).with(&choices);
    // Otherwise a study would compare a policy with itself, and report that the setting makes no difference.
    if choices.guidance.is_none() && settings.guidance == Guidance::None {
        policy.forbid(&["guidance_scale"], "this checkpoint unless guidance = \"opg\" or \"cag\" is set too")?;
    }
    if choices.ccr.is_none() && !settings.ccr {
        policy.forbid(&["ccr_beta", "ccr_k"], "this checkpoint unless ccr = true is set too")?;
    }
    let rtc = policy.flag("rtc")?;
    let pauses = policy.has("pause_after");
    if pauses && rtc == Some(true) {
        policy.forbid(&["rtc"], "a policy that pauses")?;
    }
    Ok(VlaSetup { settings, rtc: rtc.unwrap_or(!pauses) })
}
