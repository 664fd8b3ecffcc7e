//! Questions between motions. A prompt goes to the operator and the console at once, and the first answer counts.

use std::sync::Arc;

use chanter_runtime::{Frame, Stop, TICK_PERIOD, TickRecord};

use super::Session;
use super::listening::listen_while;
use crate::operator::Prompt;
use crate::{Error, Publishers, Result, Station};

/// The key that answered a prompt.
pub(crate) struct Answer {
    pub key: char,
    /// What the cameras saw at that moment.
    pub frames: Vec<Arc<Frame>>,
    go: Go,
}

/// Ties a motion to the answer that set it off.
#[derive(Default)]
pub(super) struct Go {
    /// Stops that motion, and leaves the session open.
    pub halt: Stop,
    /// The console page that gave the answer, which must then stay.
    pub page: Option<String>,
}

/// `look` is called about twenty times a second, to keep the console live.
pub(super) fn choose(
    station: &Station,
    publishers: &Publishers,
    prompt: &Prompt,
    mut look: impl FnMut() -> Result<TickRecord>,
) -> Result<Answer> {
    let mut refresh = || {
        if station.stop.is_requested() {
            return Err(Error::Stopped(
                "stopped on request, and the arm is holding. Run the same command again to resume",
            ));
        }
        let tick = look()?;
        publishers.publish(&tick);
        Ok(tick.observation.frames)
    };
    publishers.show(prompt.clone());
    let mut frames = refresh()?;
    let mut go = Go::default();
    let presses = publishers.console.as_ref().map_or_else(crossbeam::channel::never, |console| console.presses.clone());
    let key = station.operator.choose(prompt, &station.stop, &mut || {
        frames = refresh()?;
        let Ok(press) = presses.recv_timeout(TICK_PERIOD / 2) else { return Ok(None) };
        go = Go { halt: press.halt, page: Some(press.page) };
        Ok(Some(press.key))
    })?;
    if !prompt.offers(key) {
        return Err(Error::input(format!("the prompt \"{}\" has no key {key:?}", prompt.heading)));
    }
    Ok(Answer { key, frames, go })
}

impl Session<'_> {
    /// Waits for one of the prompt's keys. A stop during the next motion then ends only that motion.
    pub(crate) fn choose(&mut self, prompt: &Prompt) -> Result<Answer> {
        self.stop_keys = None;
        let mut answer =
            choose(self.station, self.publishers, prompt, || Ok(self.controller.look(self.rig.clock())?))?;
        self.go = Some(std::mem::take(&mut answer.go));
        self.go_on_after_answer();
        Ok(answer)
    }

    /// What a key or the console's button stops during the next motion.
    pub(crate) fn next_halt(&self) -> Stop {
        self.go.as_ref().map_or(&self.station.stop, |go| &go.halt).clone()
    }

    /// Shows a prompt that needs no answer.
    pub(crate) fn show(&self, prompt: Prompt) {
        self.publishers.show(prompt.clone());
        self.station.operator.show(&prompt);
    }

    /// Waits for a line of text, whatever the flags.
    pub(crate) fn ask(&mut self, question: &str) -> Result<String> {
        self.stop_keys = None;
        let answer = self.wait_for_operator(|station| station.operator.ask(question, &station.stop))?;
        self.go_on_after_answer();
        Ok(answer)
    }

    /// Fails unless the operator says yes, if the arm is real.
    pub(crate) fn confirm(&mut self, question: &str) -> Result<()> {
        if !self.station.must_confirm() {
            return Ok(());
        }
        self.stop_keys = None;
        self.wait_for_operator(|station| station.confirm(question))?;
        self.go_on_after_answer();
        Ok(())
    }

    fn wait_for_operator<T>(&mut self, ask: impl FnOnce(&Station) -> T) -> T {
        listen_while(&self.rig, |clock| drop(self.controller.measure(clock)), || ask(self.station))
    }

    /// An operator who has just answered knows what the arm is about to do, however long the question stood.
    fn go_on_after_answer(&mut self) {
        self.watch_stop_keys();
        if let Some(pauses) = &self.pauses {
            pauses.forget();
        }
    }
}
