//! Trials in real time, set up and scored by an operator who is not told the policy.
//!
//! Hands are in the workspace between trials, so releasing, homing and starting each wait for a key of their own.

mod preparing;
mod running;
mod scoring;

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Result, bail};
use chanter_console::{Action, Prompt};
use chanter_episodes::Header;
use chanter_runtime::{Assignment, Frame, Observation, TickRecord, seed};
use chanter_trials::Event;
use serde_json::json;

use super::asking::{self, Answer, actions};
use super::study::{Study, Venue};
use crate::attempt::Stage;
use crate::audience::Audience;
use crate::claim::Claim;
use crate::desk::Desk;
use crate::monitor::Monitors;
use crate::output::RunFolder;
use crate::panel::Panel;
use crate::rig::{Pace, Rig};
use crate::session::{self, Session};
use crate::{BadInput, policy, sinks};

struct Bench<'a, 'b> {
    study: &'b mut Study<'a>,
    session: Session<'b>,
    audience: &'b Audience,
    panel: Panel,
    monitors: &'b Monitors<'a>,
    desk: Option<Desk>,
    header: Header,
    /// What the cameras saw last.
    frames: Vec<Arc<Frame>>,
}

pub fn run(venue: Venue<'_>) -> Result<(Study<'_>, Result<()>)> {
    let (launch, has_terminal) = (venue.launch, io::stdin().is_terminal());
    if !has_terminal && launch.console_port.is_none() {
        bail!(BadInput(
            "an operator needs a terminal or the console. Run it in one, or remove console.enabled = false".into()
        ));
    }
    let desk = launch
        .teleop
        .as_ref()
        .filter(|_| has_terminal)
        .map(|setup| Desk::open(launch, setup, false))
        .transpose()?
        .flatten();
    let stop = &Claim::take(launch)?.stop;
    let mut rig = Rig::open(launch, Stage::new(launch, 0, 0, 0).scene()?, Pace::Real, stop);
    let mut cameras = rig.open_cameras_for(0..launch.policies.len())?;
    let panel =
        Panel::load(launch, 0..launch.policies.len(), rig.simulation.clone(), Some(policy::probe(&rig, &mut cameras)))?;
    let monitors = &Monitors::load(launch, 0..launch.policies.len())?;
    let (mut arm, envelope) = rig.connect()?;
    rig.check_calibration(&envelope, &cameras)?;
    let pose = session::survey(&rig, &mut arm, &envelope)?;
    let audience = &Audience { is_blind: venue.design.is_blind(), ..Audience::on_network(launch, stop)? }
        .with_console(launch, None)?;

    let lines = vec![format!(
        "The arm on {} says that it is at {}. Is that right?",
        launch.arm.bus,
        session::in_degrees(&pose)
    )];
    let prompt = Prompt {
        heading: "Check the arm".into(),
        lines,
        actions: actions([('y', "Yes, turn the motors on"), ('q', "Quit")]),
        ..Prompt::default()
    };
    let answer = asking::ask(audience, stop, &prompt, || {
        let (now, frames) =
            (rig.clock().now(), cameras.iter_mut().map(|open| open.camera.newest(rig.clock().now())).collect());
        audience.publish(&TickRecord::at_rest(now, Observation { tick: 0, measured: pose, frames }, pose));
        Ok(())
    })?;
    if answer.key == 'q' {
        bail!("not confirmed, so nothing was done");
    }

    let mut study = venue.open(&panel.descriptions)?;
    let (header, folder) = (
        sinks::header(launch, &cameras, &Assignment::lasting(0), json!({})),
        RunFolder::continuing(study.folder.path().into()),
    );
    let session = Session::enable(&rig, (arm, envelope), cameras, audience, &folder)?;
    let ending =
        Bench { study: &mut study, session, audience, panel, monitors, desk, header, frames: Vec::new() }.work();
    Ok((study, ending))
}

impl Bench<'_, '_> {
    /// What to do next is read from the ledger each time, so a study that is resumed needs nothing else.
    fn work(&mut self) -> Result<()> {
        loop {
            let next = self.study.schedule().left().next();
            let key = match (self.study.ledger.history.open.clone(), next) {
                (Some(open), _) if open.event == Event::Started => {
                    self.void(open, "Chanter ended during it").map(|()| None)?
                }
                (Some(open), _) => self.score(open)?,
                (None, Some(trial)) => self.prepare_and_run(trial)?,
                (None, None) => Some(
                    self.ask(
                        "The study is complete",
                        vec!["Park the arm with `chanter arm park` before switching it off.".into()],
                        Vec::new(),
                    )?
                    .key,
                ),
            };
            match key {
                Some('q') => return Ok(()),
                Some('u') => self.undo()?,
                _ => {}
            }
        }
    }

    /// Every question also offers to undo and to quit.
    fn prompt(&self, heading: &str, lines: Vec<String>, mut actions: Vec<Action>) -> Prompt {
        let history = &self.study.ledger.history;
        actions.extend(history.can_undo().then(|| Action::new('u', "Undo the last score")));
        actions.push(Action::new('q', "Quit; the arm holds"));
        let (done, left) = (history.trials.len(), self.study.schedule().left().count());
        Prompt { heading: heading.into(), lines, actions, progress: Some([done, done + left]), ..Prompt::default() }
    }

    fn ask(&mut self, heading: &str, lines: Vec<String>, actions: Vec<Action>) -> Result<Answer> {
        self.put(&self.prompt(heading, lines, actions))
    }

    fn put(&mut self, prompt: &Prompt) -> Result<Answer> {
        let rig = self.session.rig;
        asking::ask(self.audience, &rig.stop, prompt, || {
            let tick = self.session.station.look(rig.clock())?;
            self.audience.publish(&tick);
            self.frames = tick.observation.frames;
            Ok(())
        })
    }

    /// Each attempt has its own, since a label for each policy would soon be learned.
    fn code(&self, attempt: usize) -> String {
        format!("{:04X}", seed::derive(self.study.design.seed, "code", attempt as u64) as u16)
    }

    fn set_off(&mut self, answer: &Answer, heading: &str, mut lines: Vec<String>, actions: Vec<Action>) {
        self.session.halt = Some(answer.halt.clone());
        self.audience.console.iter().for_each(|console| console.guard(&answer.halt, answer.page.clone()));
        lines.push("Space holds the arm.".into());
        asking::tell(self.audience, &Prompt { is_moving: true, actions, ..self.prompt(heading, lines, Vec::new()) });
    }

    fn was_console_lost(&self) -> bool {
        self.audience.console.as_ref().is_some_and(|console| console.was_lost())
    }
}
