//! An operator's whole study, with a script as the operator, on the virtual clock.

use std::any::Any;
use std::collections::VecDeque;
use std::path::Path;
use std::sync::Mutex;

use chanter_station::launch::Extensions;
use chanter_station::operator::{ENTER, Key, KeyHandler, Prompt, Status};
use chanter_station::rig::Pace;
use chanter_station::runtime::{Policy, PolicyError, Request, Rows, Stop};
use chanter_station::study::{self, Study, StudyOptions};
use chanter_station::{Launch, Operator, Result, Station};
use chanter_trials::Failure;

const LAUNCH: &str = r#"
arm.bus = "sim"
network.listen = "off"
console.enabled = false
cameras.overhead = { source = "sim", width = 64, height = 48 }
policies.secret_expert = { bundle = "builtin:expert" }
tasks.reach = { seconds = 3, milestones = ["set off"] }
trials = { layouts = 2, judge = "operator" }
"#;

/// Agrees to each step on the way to a trial, and scores from a list.
#[derive(Default)]
struct Script {
    scores: Mutex<VecDeque<char>>,
    /// For each trial in turn, a key to press one second in.
    presses: Mutex<VecDeque<Option<char>>>,
    keys: Mutex<Option<(Stop, KeyHandler)>>,
    shown: Mutex<Vec<Prompt>>,
}

impl Operator for Script {
    fn is_present(&self) -> bool {
        true
    }

    fn choose(&self, prompt: &Prompt, _: &Stop, _: &mut dyn FnMut() -> Result<Option<char>>) -> Result<char> {
        self.shown.lock().unwrap().push(prompt.clone());
        let onward = ['y', 'o', 'h', ENTER].into_iter().find(|key| prompt.offers(*key));
        Ok(onward.or_else(|| self.scores.lock().unwrap().pop_front()).unwrap_or('q'))
    }

    fn watch_keys(&self, stop: &Stop, handler: KeyHandler) -> Option<Box<dyn Any>> {
        *self.keys.lock().unwrap() = Some((stop.clone(), handler));
        None
    }

    fn status(&self, status: Status) {
        if status.done == 10
            && let Some(key) = self.presses.lock().unwrap().pop_front().flatten()
            && let Some((stop, handler)) = &mut *self.keys.lock().unwrap()
            && !handler(Key::Letter(key))
        {
            stop.request();
        }
    }
}

struct Broken;

impl Policy for Broken {
    fn act(&mut self, _: &Request) -> Result<Rows, PolicyError> {
        Err("secret reason".into())
    }
}

fn run(folder: &Path, overrides: &[&str], scores: &str, presses: &[Option<char>]) -> (Study, Vec<Prompt>) {
    let overrides = Vec::from_iter(overrides.iter().map(ToString::to_string));
    let extensions = Extensions::default().with_policy("broken", "1", || Broken);
    let launch = Launch::from_text("study".as_ref(), LAUNCH, &overrides, &extensions).unwrap();
    let script = Script::default();
    script.scores.lock().unwrap().extend(scores.chars());
    script.presses.lock().unwrap().extend(presses);
    let station = Station::lock(&launch, &script, Stop::default()).unwrap();
    let (study, ending) = study::run(
        &station,
        &StudyOptions { out: Some(folder), operator_pace: Pace::Virtual, ..StudyOptions::default() },
    )
    .unwrap();
    ending.unwrap();
    (study, script.shown.lock().unwrap().clone())
}

#[test]
fn stops_voids_undos_and_a_resumption_leave_each_trial_scored_once() {
    let folder = tempfile::tempdir().unwrap();
    // A stop by mistake, which is voided; then the same trial, ended by its key; then a quit before the next score.
    let (study, shown) = run(folder.path(), &[], "v41s", &[Some(' '), Some('e')]);
    let history = study.history().clone();
    drop(study);
    let [void] = &history.voids[..] else { panic!("{:?}", history.voids) };
    assert_eq!(
        (void.failure.clone(), void.reason.as_deref()),
        (Some(Failure::Stop), Some("it was stopped by mistake"))
    );
    assert!(!shown.iter().find(|prompt| prompt.heading.starts_with("Score")).unwrap().offers('s'));
    let [first] = &history.trials[..] else { panic!("{:?}", history.trials) };
    assert!(first.success && first.milestones["set off"] && first.layout == void.layout && first.ticks < 15);
    assert_eq!(history.open.map(|open| open.ticks), Some(30));

    let (study, _) = run(folder.path(), &[], "suf", &[]);
    let history = study.history();
    assert_eq!(Vec::from_iter(history.trials.iter().map(|trial| trial.success)), [true, false]);
    assert_eq!((study.trials_left(), history.undos, history.attempts), (0, 1, 3));
}

#[test]
fn a_policys_fault_is_a_failure_that_cannot_be_voided_and_does_not_tell_the_policy() {
    let folder = tempfile::tempdir().unwrap();
    let (study, shown) = run(folder.path(), &["policies.secret_broken.bundle=custom:broken"], "ffff", &[]);
    assert!(study.trials_left() == 0 && study.report().is_none());
    let scoring = shown.iter().filter(|prompt| prompt.heading.starts_with("Score"));
    for (trial, prompt) in study.history().trials.iter().zip(scoring) {
        let is_broken = trial.policy == "secret_broken";
        assert_eq!(trial.failure, is_broken.then_some(Failure::PolicyFault));
        assert_eq!([prompt.offers('s'), prompt.offers('v')], [!is_broken; 2]);
    }
    assert!(!format!("{shown:?}").contains("secret"));
}
