//! An operator's whole study, with a script as the operator, on the virtual clock.

use std::any::Any;
use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use chanter_station::launch::Extensions;
use chanter_station::operator::{ENTER, Key, KeyHandler, Prompt, Status};
use chanter_station::rig::Pace;
use chanter_station::runtime::{Policy, PolicyError, Request, Rows, Stop};
use chanter_station::study::{self, Scoresheet, Study, StudyOptions};
use chanter_station::{Launch, Operator, Result, Station};
use chanter_trials::{Failure, History, LEDGER_FILE};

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
    /// Is called before each score, with the number of scores that are left.
    meddle: Option<Box<dyn Fn(usize) + Send + Sync>>,
}

impl Operator for Script {
    fn is_present(&self) -> bool {
        true
    }

    fn choose(&self, prompt: &Prompt, _: &Stop, _: &mut dyn FnMut() -> Result<Option<char>>) -> Result<char> {
        self.shown.lock().unwrap().push(prompt.clone());
        let onward = ['y', 'o', 'h', ENTER].into_iter().find(|key| prompt.offers(*key));
        if let Some(meddle) = self.meddle.as_ref().filter(|_| onward.is_none()) {
            meddle(self.scores.lock().unwrap().len());
        }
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

fn run_with(script: &Script, folder: &Path, overrides: &[&str], amend: Option<&str>) -> (Study, Result<()>) {
    let overrides = Vec::from_iter(overrides.iter().map(ToString::to_string));
    let extensions = Extensions::default().with_policy("broken", "1", || Broken);
    let launch = Launch::from_text("study".as_ref(), LAUNCH, &overrides, &extensions).unwrap();
    let station = Station::lock(&launch, script, Stop::default()).unwrap();
    study::run(&station, &StudyOptions { out: Some(folder), amend, jobs: None, operator_pace: Pace::Virtual }).unwrap()
}

fn scoring(scores: &str) -> Script {
    Script { scores: Mutex::new(scores.chars().collect()), ..Script::default() }
}

fn run(folder: &Path, overrides: &[&str], scores: &str, presses: &[Option<char>]) -> (Study, Vec<Prompt>) {
    let script = scoring(scores);
    script.presses.lock().unwrap().extend(presses);
    let (study, ending) = run_with(&script, folder, overrides, None);
    ending.unwrap();
    (study, script.shown.lock().unwrap().clone())
}

const SECOND: &str = "policies.secret_second.bundle=builtin:expert";
const SHORT: &str = "tasks.reach.seconds=1";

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

#[test]
fn the_wait_that_blinding_adds_is_not_charged_to_a_slow_policy() {
    for (delay, timeout) in [(450, 500), (1900, 2000)] {
        let folder = tempfile::tempdir().unwrap();
        let slow = [
            format!("policies.secret_second.delay_ms={delay}"),
            format!("policies.secret_second.timeout_ms={timeout}"),
        ];
        let (study, _) = run(folder.path(), &[SECOND, &slow[0], &slow[1], "trials.layouts=1"], "ss", &[]);
        let trials = &study.history().trials;
        assert_eq!(trials.len(), 2);
        assert!(
            trials.iter().all(|trial| trial.success && trial.fault.is_none() && trial.seconds == Some(3.0)),
            "{trials:?}"
        );
    }
}

#[test]
fn two_blind_studies_of_one_plan_have_different_orders_and_codes_and_the_same_layouts() {
    let [first, second] = [(); 2].map(|()| {
        let folder = tempfile::tempdir().unwrap();
        run(folder.path(), &[SECOND, SHORT, "trials.layouts=40"], "", &[]).0.history().clone()
    });
    let order = |history: &History| Vec::from_iter(history.plan().unwrap().trials());
    assert_ne!(order(&first), order(&second));
    assert_ne!([0, 1, 2].map(|attempt| first.code(attempt)), [0, 1, 2].map(|attempt| second.code(attempt)));
    assert_eq!(first.open.as_ref().unwrap().seed, second.open.as_ref().unwrap().seed);
    assert_eq!(first.design().unwrap().hash, second.design().unwrap().hash);
}

#[test]
fn a_ledger_that_is_replaced_in_mid_study_loses_no_score() {
    type Meddling = fn(&Path);
    // Each says whether the study can go on.
    let meddlings: [(Meddling, bool); 4] = [
        (|ledger| replace(ledger, &fs::read(ledger).unwrap()), true),
        (|ledger| replace(ledger, &without_last_line(ledger)), false),
        (|ledger| fs::write(ledger, without_last_line(ledger)).unwrap(), false),
        (|ledger| fs::remove_file(ledger).unwrap(), false),
    ];
    for (meddling, can_go_on) in meddlings {
        let folder = tempfile::tempdir().unwrap();
        let ledger = folder.path().join(LEDGER_FILE);
        let meddled = ledger.clone();
        let script = Script {
            meddle: Some(Box::new(move |left| {
                if left == 3 {
                    meddling(&meddled)
                }
            })),
            ..scoring("ssss")
        };
        let (_, ending) = run_with(&script, folder.path(), &[SHORT, "trials.layouts=4"], None);
        assert_eq!(ending.is_ok(), can_go_on, "{ending:?}");
        if let Err(error) = ending {
            let message = error.to_string();
            let saved = message.split("saved as ").nth(1).and_then(|rest| rest.split(". Move").next()).unwrap();
            fs::rename(saved, &ledger).unwrap();
        }
        assert_eq!(History::read(folder.path()).unwrap().trials.len(), if can_go_on { 4 } else { 2 });
    }
}

fn replace(path: &Path, contents: &[u8]) {
    fs::write(path.with_extension("new"), contents).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

fn without_last_line(path: &Path) -> Vec<u8> {
    let text = fs::read_to_string(path).unwrap();
    format!("{}\n", text.trim_end().rsplit_once('\n').unwrap().0).into()
}

#[test]
fn a_ledger_that_is_restored_from_a_copy_makes_no_voids_and_its_doubled_lines_count_once() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = folder.path().join(LEDGER_FILE);
    let plan = [SHORT, "trials.layouts=4"];
    run(folder.path(), &plan, "s", &[]);
    let copy = fs::read(&ledger).unwrap();
    run(folder.path(), &plan, "ss", &[]);
    fs::write(&ledger, copy).unwrap();
    run(folder.path(), &plan, "ffsuf", &[]);
    fs::write(&ledger, fs::read(&ledger).unwrap().repeat(2)).unwrap();

    let (study, _) = run(folder.path(), &plan, "", &[]);
    let history = study.history();
    assert_eq!(Vec::from_iter(history.trials.iter().map(|trial| trial.success)), [true, false, false, false]);
    assert_eq!((history.voids.len(), history.lost), (0, 3));
    assert_eq!(fs::read_dir(folder.path().join("episodes")).unwrap().count(), 7);
    assert!(study.report().unwrap().to_json()["methods"].as_str().unwrap().contains("lacked 3 attempts"));
}

#[test]
fn each_policy_is_set_up_by_a_photo_of_its_own_condition() {
    let folder = tempfile::tempdir().unwrap();
    let plan = [SECOND, SHORT, "trials.layouts=1", "conditions.standard.noise=0", "conditions.clutter.distractors=6"];
    let (_, shown) = run(folder.path(), &plan, "ssss", &[]);
    let [standard, clutter] = ["standard", "clutter"]
        .map(|condition| fs::read(folder.path().join(format!("layouts/reach/{condition}/0-overhead.jpg"))).unwrap());
    let set_ups = shown.iter().filter(|prompt| prompt.heading.starts_with("Set up"));
    let references = Vec::from_iter(set_ups.map(|prompt| prompt.references.first().map(|photo| photo.to_vec())));
    assert_ne!(standard, clutter);
    assert!(references == [None, Some(standard.clone()), Some(standard), Some(clutter)]);
}

#[test]
fn a_blind_study_grows_and_is_corrected_without_losing_its_trials_or_naming_a_policy() {
    let folder = tempfile::tempdir().unwrap();
    let plan = [SECOND, SHORT, "trials.layouts=1"];
    let first = run(folder.path(), &plan, "ss", &[]).0.history().clone();
    let photo = || fs::read(folder.path().join("layouts/reach/standard/0-overhead.jpg")).unwrap();
    let before = photo();

    let grown = [SECOND, SHORT, "trials.layouts=2", "policies.secret_third.bundle=builtin:expert"];
    run_with(&scoring("ffff"), folder.path(), &grown, Some("a reviewer asked")).1.unwrap();
    let mut sheet = Scoresheet::open(folder.path()).unwrap();
    sheet.correct(&first.code(0), false, Some(&["set off".into()]), "the wrong key").unwrap();
    assert!(!format!("{:?}", sheet.trials()).contains("secret"));

    let history = History::read(folder.path()).unwrap();
    assert_eq!(
        Vec::from_iter(history.trials.iter().map(|trial| trial.success)),
        [false, true, false, false, false, false]
    );
    assert_eq!((&*history.trials[2].policy, history.trials[0].progress()), ("secret_third", Some(0.5)));
    assert!(history.is_finished() && !history.amendments[0].results_seen);
    assert!(history.header.secret == first.header.secret && photo() == before);
}
