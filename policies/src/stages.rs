//! Where the time in an answer goes, for `chanter bench`.

use std::cell::Cell;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// From frames and text to the model's input.
    Preprocess,
    Encode,
    /// Or denoise, and turn the actions into poses.
    Plan,
}

#[derive(Clone, Copy)]
struct Laps {
    spent: [Duration; 3],
    current: Option<(Stage, Instant)>,
}

thread_local! {
    static LAPS: Cell<Option<Laps>> = const { Cell::new(None) };
}

fn switch(next: Option<Stage>) {
    let Some(mut laps) = LAPS.get() else { return };
    let now = Instant::now();
    if let Some((stage, began)) = std::mem::replace(&mut laps.current, next.map(|stage| (stage, now))) {
        laps.spent[stage as usize] += now - began;
    }
    LAPS.set(Some(laps));
}

/// Ends the stage before. It does nothing outside [`timed`].
pub(crate) fn begin(stage: Stage) {
    switch(Some(stage));
}

/// What `work` spent in each stage, in their order.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, [Duration; 3]) {
    LAPS.set(Some(Laps { spent: Default::default(), current: None }));
    let result = work();
    switch(None);
    (result, LAPS.take().map(|laps| laps.spent).unwrap_or_default())
}
