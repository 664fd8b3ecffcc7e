//! A world model as a problem for the planners.

use std::time::Instant;

use chanter_runtime::{PolicyError, Stop};
use serde::Serialize;

use super::WorldModel;
use super::reach::Clipper;
use crate::planners::{Cost, Found, Planner, Problem};

/// Actions are in the checkpoint's units.
#[derive(Default)]
pub struct Question<'a> {
    pub latent: &'a [f32],
    pub goal: &'a [f32],
    /// The actions executed so far, oldest first, however many.
    pub previous: &'a [f32],
    /// Those that were to come next, from which MPPI starts. The mean action makes up what is missing.
    pub intended: &'a [f32],
    pub seed: u64,
    pub deadline: Option<Instant>,
    pub abandoned: Stop,
}

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    #[serde(skip)]
    pub actions: Vec<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<f32>,
    /// `None` if the actor's plan was taken as it was.
    pub search: Option<Found>,
}

struct Rolling<'a> {
    model: &'a mut WorldModel,
    question: &'a Question<'a>,
    clipper: &'a Clipper,
    /// The length of the plans last scored, for which the model has this question's latent and goal.
    primed: usize,
}

impl Problem for Rolling<'_> {
    fn action_size(&self) -> usize {
        self.model.manifest.action_size()
    }

    fn clip(&self, plan: &mut [f32]) {
        self.clipper.clip(plan);
    }

    fn costs(&mut self, plans: &[f32]) -> Result<Vec<f32>, PolicyError> {
        if self.question.abandoned.is_requested() {
            return Err("the search was abandoned".into());
        }
        let is_primed = std::mem::replace(&mut self.primed, plans.len()) == plans.len();
        let (horizon, cost) = (self.model.manifest.layout.horizon, self.model.search.cost);
        let distances =
            self.model.distances((!is_primed).then_some((self.question.latent, self.question.goal)), plans)?;
        let costs = distances.chunks(horizon).map(|steps| match cost {
            Cost::Last => steps[horizon - 1],
            Cost::Mean => steps.iter().sum::<f32>() / horizon as f32,
        });
        Ok(costs.collect())
    }
}

impl WorldModel {
    /// With no arm to keep within.
    pub fn plan(&mut self, question: &Question) -> Result<Plan, PolicyError> {
        self.plan_within(question, &Clipper::to_training(&self.manifest.action))
    }

    pub(super) fn plan_within(&mut self, question: &Question, clipper: &Clipper) -> Result<Plan, PolicyError> {
        let search = self.search;
        let mut start = match search.planner {
            Planner::Cem => Vec::new(),
            Planner::Mppi => self.manifest.action.standardise(question.intended),
            _ => self.propose(question.latent, question.goal, question.previous)?,
        };
        start.resize(self.manifest.plan_length(), 0.0);
        let doubt = (search.planner == Planner::Verify).then(|| self.doubt()).transpose()?;
        let is_settled = search.planner == Planner::Direct || doubt.is_some_and(|doubt| doubt <= search.unsure_above);
        let mut problem = Rolling { model: self, question, clipper, primed: 0 };
        let found =
            (!is_settled).then(|| search.run(&mut problem, &start, question.seed, question.deadline)).transpose()?;
        let actions = self.manifest.action.restore(found.as_ref().map_or(&start, |found| &found.plan));
        Ok(Plan { actions, doubt, search: found })
    }
}
