//! Trials in real time, set up and scored by an operator who is not told the policy.
//!
//! Hands are in the workspace between trials, so releasing, homing and starting each wait for a key of their own.

mod preparing;
mod running;
mod scoring;

use chanter_trials::Event;

use super::{PendingStudy, Study};
use crate::attempt::TrialSetup;
use crate::operator::{Action, Prompt};
use crate::policy::PolicyPool;
use crate::rig::Pace;
use crate::session::{Confirmation, Intent, Policies, Preflight, SessionOptions, in_degrees};
use crate::teleop::TeleopInput;
use crate::{Launch, Publishers, Result, Session, Station};

const QUIT: char = 'q';
const UNDO: char = 'u';

struct OperatorStudy<'a> {
    launch: &'a Launch,
    study: Study,
    session: Session<'a>,
    takeover: Option<TeleopInput>,
}

pub fn run(station: &Station, pending: PendingStudy, pace: Pace) -> Result<(Study, Result<()>)> {
    let launch = station.launch;
    let takeover = TeleopInput::for_takeover(station)?;
    let mut publishers = Publishers::on_network(launch, &station.stop)?.with_console(launch, None)?;
    publishers.is_blind = pending.design.is_blind();
    let options = SessionOptions {
        pace,
        scene: TrialSetup::new(launch, 0, 0, 0).scene()?,
        policies: Policies::Load(0..launch.policies.len()),
        confirmation: Confirmation::Prompt,
        ..SessionOptions::for_episodes(pending.folder.clone(), &publishers)
    };
    let intend = |preflight: &Preflight| {
        let question = format!(
            "The arm on {} says that it is at {}. Is that right?",
            launch.arm.bus,
            in_degrees(&preflight.measured)
        );
        Ok(Intent { start: None, question })
    };
    let open_ledger = |policies: Option<&PolicyPool>| pending.open(launch, policies.expect("the policies are loaded"));
    let (session, study) = Session::open_and_prepare(station, options, intend, open_ledger)?;
    let mut operated = OperatorStudy { launch, study, session, takeover };
    let ending = operated.work();
    Ok((operated.study, ending))
}

impl OperatorStudy<'_> {
    /// What to do next is read from the ledger each time, so a study that is resumed needs nothing else. Each step
    /// returns the key if the operator chose to undo or to quit.
    fn work(&mut self) -> Result<()> {
        loop {
            let next = self.study.schedule().left().next();
            let key = match (self.study.history().open.clone(), next) {
                (Some(open), _) if open.event == Event::Started => {
                    self.void(open, "Chanter ended during it")?;
                    None
                }
                (Some(open), _) => self.score(open)?,
                (None, Some(trial)) => Some(self.prepare_and_run(trial)?),
                (None, None) => {
                    let advice = "Park the arm with `chanter arm park` before switching it off.";
                    Some(self.ask("The study is complete", advice, Vec::new())?)
                }
            };
            match key {
                Some(QUIT) => return Ok(()),
                Some(UNDO) => self.undo()?,
                _ => {}
            }
        }
    }

    /// Every question also offers to undo and to quit.
    fn prompt(&self, heading: &str, lines: Vec<String>, mut actions: Vec<Action>) -> Prompt {
        let history = self.study.history();
        actions.extend(history.can_undo().then(|| Action::new(UNDO, "Undo the last score")));
        actions.push(Action::new(QUIT, "Quit; the arm holds"));
        let done = history.trials.len();
        let progress = Some([done, done + self.study.trials_left()]);
        Prompt { heading: heading.into(), lines, actions, progress, ..Prompt::default() }
    }

    fn ask(&mut self, heading: &str, line: &str, actions: Vec<Action>) -> Result<char> {
        let prompt = self.prompt(heading, vec![line.into()], actions);
        Ok(self.session.choose(&prompt)?.key)
    }

    fn announce_motion(&self, heading: &str, mut lines: Vec<String>, actions: Vec<Action>) {
        lines.push("Space holds the arm.".into());
        self.session.show(Prompt { is_moving: true, actions, ..self.prompt(heading, lines, Vec::new()) });
    }
}
