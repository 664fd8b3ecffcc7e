//! Loading one policy.

use std::ops::Range;

use chanter_policies::{LoadError, ModelCache};
use chanter_runtime::{Image, Policy, Reducer};
use indexmap::IndexMap;

use super::{Description, remote};
use crate::launch::{Launch, PolicyKind, PolicySetup};
use crate::rig::Pace;

pub(crate) enum LoadedPolicy {
    Ready(Box<dyn Policy>),
    /// The expert is made anew for each simulation, whose state it reads.
    Expert {
        noise: f64,
    },
}

impl LoadedPolicy {
    /// Loads, checks and warms up a policy. On a virtual clock a search has no deadline.
    pub fn load(cache: &mut ModelCache, setup: &PolicySetup, pace: Pace) -> Result<(Self, Description), LoadError> {
        let description = Description::of(setup);
        let mut learned = match &setup.kind {
            PolicyKind::Expert { noise } => return Ok((Self::Expert { noise: *noise }, description)),
            PolicyKind::Custom(custom) => return Ok((Self::Ready((custom.make)()), description)),
            PolicyKind::Learned(learned) => learned.clone(),
        };
        learned.setup.keeps_deadline = pace == Pace::Real;
        let (policy, placement) = match &learned.server {
            Some(link) => remote::join(link, &learned.bundle, &learned.options, &learned.setup)?,
            None => learned.setup.load(cache, &learned.bundle, &learned.options)?,
        };
        Ok((Self::Ready(policy), description.with_bundle(&learned, placement)))
    }

    /// `None` for the expert, which cannot answer without a simulation.
    pub fn ready(&mut self) -> Option<&mut (dyn Policy + 'static)> {
        let Self::Ready(policy) = self else { return None };
        Some(policy.as_mut())
    }
}

/// What a camera's thread does to each frame for the policies at `indices`. Those that take it alike share the work.
pub(crate) fn reducers(launch: &Launch, indices: Range<usize>, camera: usize) -> Vec<Reducer> {
    let mut by_recipe = IndexMap::new();
    for learned in launch.policies[indices].values().filter_map(PolicySetup::learned) {
        let inputs = learned.setup.cameras.iter().zip(learned.bundle.model().preprocessors());
        for (_, preprocessor) in inputs.filter(|(index, _)| **index == camera) {
            by_recipe.insert(preprocessor.recipe().to_owned(), preprocessor);
        }
    }
    let reducers = by_recipe.into_values().map(|mut preprocessor| -> Reducer {
        Box::new(move |image: &Image| Some(preprocessor.reduce(image.into()).ok()?.into_owned()))
    });
    reducers.collect()
}
