//! The planners, and the budgets that their papers give them.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Planner {
    /// The actor's plan, without search.
    Direct,
    /// A small search around that, which never returns a plan that is predicted to cost more.
    Guarded,
    /// Direct, or Guarded A whenever the actor is unsure.
    Verify,
    /// From the mean action.
    Cem,
    /// CEM from the actor's plan.
    ActorCem,
    /// From what is left of the last plan.
    Mppi,
}

/// Which of a plan's predicted squared distances from the goal count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cost {
    /// As in the papers.
    Last,
    /// This also rewards arriving before the horizon does.
    Mean,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub planner: Planner,
    pub samples: usize,
    pub rounds: usize,
    pub elites: usize,
    /// The first round's standard deviation, in those of the training actions.
    pub spread: f32,
    pub temperature: f32,
    pub cost: Cost,
    /// The actor's standard deviation above which it is unsure, in the same unit as `spread`.
    pub unsure_above: f32,
}

impl Planner {
    pub const ALL: [Self; 6] = [Self::Direct, Self::Guarded, Self::Verify, Self::Cem, Self::ActorCem, Self::Mppi];

    pub fn needs_actor(self) -> bool {
        !matches!(self, Self::Cem | Self::Mppi)
    }

    pub(super) fn is_guarded(self) -> bool {
        matches!(self, Self::Guarded | Self::Verify)
    }

    /// The settings that have an effect on it.
    pub fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Direct => &[],
            Self::Guarded | Self::Cem | Self::ActorCem => &["samples", "rounds", "elites", "spread", "cost"],
            Self::Verify => &["samples", "rounds", "elites", "spread", "cost", "unsure_above"],
            Self::Mppi => &["samples", "rounds", "temperature", "spread", "cost"],
        }
    }
}

impl Search {
    pub const SAMPLES: RangeInclusive<u64> = 4..=4096;
    pub const ROUNDS: RangeInclusive<u64> = 1..=1000;

    pub fn of(planner: Planner) -> Self {
        let (samples, rounds, elites, spread) = match planner {
            Planner::Direct | Planner::Guarded | Planner::Verify => (128, 3, 16, 0.25),
            Planner::Cem | Planner::ActorCem => (300, 30, 30, 1.0),
            Planner::Mppi => (200, 15, 2, 0.5),
        };
        Self { planner, samples, rounds, elites, spread, temperature: 0.2, cost: Cost::Last, unsure_above: 0.25 }
    }

    /// The elites keep their share.
    pub fn with_samples(self, samples: usize) -> Self {
        Self { samples, elites: (self.elites * samples / self.samples).max(2), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let Self { samples, rounds, elites, .. } = *self;
        if !Self::SAMPLES.contains(&(samples as u64)) || !Self::ROUNDS.contains(&(rounds as u64)) {
            Err(format!("samples must be in {:?}, and rounds in {:?}", Self::SAMPLES, Self::ROUNDS))
        } else if elites < 2 || elites >= samples {
            Err(format!("there are {elites} elites among {samples} samples. Set elites from 2 to {}", samples - 1))
        } else {
            Ok(())
        }
    }
}
