//! What results and recordings say about a policy.

use chanter_policies::engine::{Difference, Placement, Provider};
use chanter_runtime::Pacing;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::launch::{LearnedPolicy, PolicyKind, PolicySetup};

/// A policy's identity, its settings, and what runs it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Description {
    bundle: Option<String>,
    bundle_hash: Option<String>,
    /// A custom policy has this in place of a bundle.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    /// What runs its graphs. `None` if it has none.
    pub provider: Option<Provider>,
    passed_over: Vec<(Provider, String)>,
    /// What the check at load found.
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<Difference>,
    #[serde(skip)]
    pub(crate) placement: Option<Placement>,
    declared_delay_ms: f64,
    #[serde(flatten)]
    pacing: Pacing,
    /// The family's settings, as far as they have an effect.
    #[serde(flatten)]
    in_effect: Map<String, Value>,
    /// The checkpoint's own value of each of those that has another here.
    differs_from_training: Map<String, Value>,
}

impl Description {
    pub(super) fn of(setup: &PolicySetup) -> Self {
        let version = if let PolicyKind::Custom(custom) = &setup.kind { Some(custom.version.clone()) } else { None };
        Self { version, declared_delay_ms: setup.delay.as_secs_f64() * 1000.0, pacing: setup.pacing, ..Self::default() }
    }

    pub(super) fn with_bundle(self, learned: &LearnedPolicy, placement: Placement) -> Self {
        let method = &learned.setup.method;
        let mut in_effect = method.in_effect();
        if let Some(deadline) = learned.setup.deadline() {
            in_effect.insert("deadline_ms".into(), json!(deadline.as_secs_f64() * 1000.0));
        }
        Self {
            bundle: Some(learned.bundle.name().into()),
            bundle_hash: Some(learned.bundle.hash().into()),
            server: learned.server.as_ref().map(|link| link.address.to_string()),
            provider: Some(placement.provider),
            passed_over: placement.passed_over.clone(),
            check: Some(placement.check),
            placement: Some(placement),
            in_effect,
            differs_from_training: method.differences_from_training(&learned.bundle),
            ..self
        }
    }

    /// Logs what runs it, and how it departs from its training.
    pub(crate) fn announce(&self, name: &str) {
        if let Some((bundle, placement)) = self.bundle.as_ref().zip(self.placement.as_ref()) {
            let through = if self.server.is_some() { ", through its server," } else { "" };
            announce(&format!("policy {name} ({bundle}){through}"), placement);
        }
        if let Some(departures) = departures(&json!(self)) {
            tracing::info!("policy {name} differs from its training: {departures}");
        }
    }
}

/// Puts into words each setting that is not the checkpoint's own, from a [`Description`] as a ledger stores it.
pub fn departures(description: &Value) -> Option<String> {
    let differences = description["differs_from_training"].as_object().filter(|differences| !differences.is_empty())?;
    let changes =
        differences.iter().map(|(key, own)| format!("{key} = {} (the checkpoint has {own})", description[key]));
    Some(Vec::from_iter(changes).join(", "))
}

/// Logs which provider runs `what`, why no better one does, and how close it is to PyTorch.
pub fn announce(what: &str, placement: &Placement) {
    let Placement { provider, check, has_gpu, .. } = placement;
    match placement.why_no_better() {
        Some(why) if *has_gpu => tracing::warn!("there is a GPU, but {what} runs on {provider}, {why}"),
        Some(why) => tracing::info!("{what} runs on {provider}, {why}"),
        None => tracing::info!("{what} runs on {provider}"),
    }
    tracing::info!("on {provider}, {check}");
}
