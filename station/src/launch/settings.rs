//! The launch file as a flat list of the values that bear on a study's results.

use std::time::Duration;

use chanter_runtime::TICK_HZ;
use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use toml::de::{DeTable, DeValue};

use chanter_input::as_number;

use super::{CameraSetup, CameraSource, Launch, PolicyKind, PolicySetup, TaskSetup};

/// These may change in the middle of a study: an adapter gets another name, a camera is calibrated again.
const FREE: [&str; 8] = ["name", "arm.bus", "calibration", "board", "network", "console", "recording", "teleop"];

/// By dotted key. Comments, layout and the order of keys make no difference to it. A ledger of format 2 froze these.
pub(crate) fn typed(table: &DeTable, path: &str) -> IndexMap<String, Value> {
    let entries = table.iter().map(|(key, value)| (format!("{path}{}", key.get_ref()), value.get_ref()));
    let entries = entries.filter(|(key, _)| !FREE.contains(&key.as_str())).flat_map(|(key, value)| match value {
        DeValue::Table(inner) => typed(inner, &format!("{key}.")),
        value => [(key, plain(value))].into(),
    });
    entries.collect()
}

fn plain(value: &DeValue) -> Value {
    match (value, as_number(value)) {
        (DeValue::Integer(digits), _) => json!(i64::from_str_radix(digits.as_str(), digits.radix()).ok()),
        (_, Some(number)) if number.fract() == 0.0 => json!(number as i64),
        (_, Some(number)) => json!(number),
        (DeValue::Array(items), _) => items.iter().map(|item| plain(item.get_ref())).collect(),
        _ => value.as_bool().map_or(json!(value.as_str()), Value::from),
    }
}

impl Launch {
    /// Every value that bears on a study's results, typed or not, by its dotted key. So stating a default is no change
    /// to a plan, and a default that a release changes is one.
    pub(crate) fn settings_in_effect(&self) -> IndexMap<String, Value> {
        let plan = self.plan;
        let mut all = json!({
            "arm": {"model": self.arm.model},
            "limits": self.limits,
            "cameras": by_name(&self.cameras, |name, camera| self.camera_settings(name, camera)),
            "policies": by_name(&self.policies, |name, policy| self.policy_settings(name, policy)),
            "tasks": by_name(&self.tasks, |_, task| self.task_settings(task)),
            "conditions": self.conditions,
            "trials": {
                "layouts": plan.layouts,
                "seed": plan.seed,
                "batch": plan.batch,
                "stopping": plan.stopping,
                "judge": self.judging,
            },
        });
        if self.arm.bus.is_in_process() {
            let emulator = &self.arm.emulator;
            let slips = emulator.zero_errors.map(f64::to_degrees);
            all["sim"] = json!({"lag_ms": milliseconds(emulator.lag), "sag": emulator.sag, "zero_slip_deg": slips});
        }
        // A novelty monitor reads the frames as they are recorded.
        if self.policies.values().any(|policy| policy.novelty.is_some()) {
            all["recording"] = json!({"jpeg_quality": self.jpeg_quality});
        }
        dotted(all, "")
    }

    fn camera_settings(&self, name: &str, camera: &CameraSetup) -> Value {
        // As it was typed, since a path that is in effect depends on the working folder.
        let source = &self.typed_settings.get(&format!("cameras.{name}.source"));
        let [width, height] = camera.size().map_or([None; 2], |size| size.map(Some));
        let mut settings = json!({"source": source, "mount": camera.mount, "width": width, "height": height});
        if let CameraSource::Device(device) = &camera.source {
            settings["depth"] = json!(device.depth);
            settings["exposure_ms"] = json!(device.exposure.map(|exposure| exposure.milliseconds));
            settings["gain"] = json!(device.exposure.and_then(|exposure| exposure.gain));
            settings["white_balance_k"] = json!(device.white_balance);
            settings["focus"] = json!(device.focus);
        }
        settings
    }

    fn policy_settings(&self, name: &str, policy: &PolicySetup) -> Value {
        let mut settings = json!(policy.pacing);
        settings["bundle"] = json!(self.typed_settings.get(&format!("policies.{name}.bundle")));
        settings["delay_ms"] = json!(milliseconds(policy.delay));
        settings["timeout_ms"] = json!(milliseconds(policy.timeout));
        if let Some(novelty) = &policy.novelty {
            settings["novelty"] = json!({"hold_above": novelty.hold_above});
        }
        match &policy.kind {
            PolicyKind::Expert { noise } => settings["noise"] = json!(noise),
            PolicyKind::Custom(_) => {}
            PolicyKind::Learned(learned) => {
                let setup = &learned.setup;
                let cameras = setup.cameras.iter().filter_map(|index| Some(self.cameras.get_index(*index)?.0));
                settings["cameras"] = cameras.map(|name| json!(name)).collect();
                settings["robot"] = json!(setup.robot);
                settings["provider"] = json!(learned.options.provider);
                settings["threads"] = json!(learned.options.threads);
                settings["deadline_ms"] = json!(setup.deadline().map(milliseconds));
                for (key, value) in setup.method.in_effect().into_iter().chain(setup.method.subgoal_settings()) {
                    settings[key] = value;
                }
            }
        }
        settings
    }

    fn task_settings(&self, task: &TaskSetup) -> Value {
        let start = task.start.map(|start| [&start.joints[..], &[start.gripper]].concat());
        let mut settings = task.simulated.map_or(json!({}), |simulated| json!(simulated));
        settings["instruction"] = json!(task.wordings[0]);
        settings["seconds"] = json!(task.ticks as f64 / f64::from(TICK_HZ));
        settings["subgoal_count"] = json!(task.subgoals.len());
        settings["start"] = json!(start);
        settings["setup"] = json!(task.setup);
        settings["milestones"] = json!(task.milestones);
        settings["mistakes"] = json!(task.mistakes);
        settings["objects"] = json!(task.objects);
        settings["area"] = json!((!task.objects.is_empty()).then_some(task.area));
        if self.conditions.values().any(|condition| condition.rephrased) {
            settings["rephrasings"] = json!(task.wordings[1..]);
        }
        settings
    }
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

fn by_name<T>(items: &IndexMap<String, T>, settings: impl Fn(&str, &T) -> Value) -> Map<String, Value> {
    items.iter().map(|(name, item)| (name.clone(), settings(name, item))).collect()
}

fn dotted(value: Value, key: &str) -> IndexMap<String, Value> {
    let Value::Object(table) = value else { return [(key.into(), value)].into() };
    let prefix = if key.is_empty() { String::new() } else { format!("{key}.") };
    table.into_iter().flat_map(|(name, value)| dotted(value, &format!("{prefix}{name}"))).collect()
}
