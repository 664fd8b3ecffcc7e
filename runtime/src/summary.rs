//! What a motion came to, in memory that does not grow with its length.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::{Control, Fault, Interventions, JOINTS, Joints, Mode, TICK_HZ, TickRecord};

/// Milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Percentiles {
    /// The median.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The largest.
    pub max: f64,
}

/// Durations up to an hour, kept in microseconds to three digits. Recording does not allocate.
#[derive(Clone, Debug)]
pub struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new_with_bounds(1, 3_600_000_000, 3).expect("the bounds are valid"))
    }
}

impl Latencies {
    /// Adds one duration.
    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_micros() as u64);
    }

    /// Whether none has been added.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All are zero if it is empty.
    pub fn percentiles(&self) -> Percentiles {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1000.0;
        Percentiles { p50: at(0.5), p99: at(0.99), max: at(1.0) }
    }
}

/// The acceleration of the commanded joints, from tick to tick.
#[derive(Clone, Debug, Default)]
pub struct Smoothness {
    recent: [Option<Joints>; 2],
    squares: f64,
    count: usize,
}

impl Smoothness {
    fn add(&mut self, now: Joints) {
        if let [Some(before), Some(last)] = self.recent {
            let acceleration =
                |joint: usize| (now[joint] - 2.0 * last[joint] + before[joint]) * f64::from(TICK_HZ).powi(2);
            self.squares += (0..JOINTS).map(|joint| acceleration(joint).powi(2)).sum::<f64>();
            self.count += JOINTS;
        }
        self.recent = [self.recent[1], Some(now)];
    }

    /// rad/s².
    pub fn rms(&self) -> Option<f64> {
        (self.count > 0).then(|| (self.squares / self.count as f64).sqrt())
    }
}

/// What a motion came to.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The ticks that ran.
    pub ticks: u64,
    /// Ticks whose whole period passed before the thread ran.
    pub missed_ticks: u64,
    /// Ticks with no row to play.
    pub starved_ticks: u64,
    /// Ticks that ran, but that the observer was too far behind to be shown.
    pub unobserved_ticks: u64,
    /// How late the tick woke.
    pub tick_lateness: Latencies,
    /// How late the servo woke.
    pub servo_lateness: Latencies,
    /// How long the answers took.
    pub inference: Latencies,
    /// What the guard limited.
    pub interventions: Interventions,
    /// How hard the commanded joints accelerated.
    pub smoothness: Smoothness,
    /// Ticks at which an operator had the arm.
    pub operator_ticks: u64,
    /// A stop was requested before the motion's end.
    pub stopped: bool,
    /// The fault that ended it.
    pub fault: Option<Fault>,
}

impl Summary {
    /// Whether the simulator saw the task done, in a motion that had no fault.
    pub fn is_success(&self, verdict: Option<Verdict>) -> bool {
        self.fault.is_none() && verdict.is_some_and(|verdict| verdict.success)
    }

    /// The summary of a motion that a fault kept from beginning.
    pub(crate) fn refused(fault: Fault) -> Self {
        Self { fault: Some(fault), ..Self::default() }
    }

    pub(crate) fn count(&mut self, record: &TickRecord) {
        self.ticks += 1;
        self.starved_ticks += u64::from(record.starved);
        self.operator_ticks += u64::from(record.control != Control::Policy);
        if record.mode == Mode::Running {
            self.smoothness.add(record.executed.joints);
        }
        self.tick_lateness.record(record.lateness);
        if let Some(landed) = &record.landed {
            self.inference.record(landed.took);
        }
        self.interventions = record.interventions;
        self.stopped = record.mode == Mode::Holding;
    }
}

/// The simulator's judgement of a motion.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// Whether the task was done, and stayed done.
    pub success: bool,
    /// From the tool or block to its goal at the start, m. In a pick, the block is the tool's goal.
    pub start_distance: f64,
    /// The same distance at the end, m.
    pub final_distance: f64,
}
