//! A policy's novelty monitor.

use std::sync::Arc;

use chanter_policies::Bundle;
use chanter_policies::engine::Options;
use chanter_policies::novelty::{Bank, Features};
use indexmap::IndexMap;

use super::camera::CameraSetup;
use super::policy::PolicyKind;
use super::section::{Parsed, Section};

#[derive(Clone)]
pub struct NoveltySetup {
    pub bank: Arc<Bank>,
    pub encoder: Bundle,
    pub options: Options,
    /// For each of the bank's cameras, its index among the rig's.
    pub cameras: Vec<usize>,
    pub hold_above: Option<f32>,
}

pub fn novelty(
    policy: &Section,
    kind: &PolicyKind,
    rig: &IndexMap<String, CameraSetup>,
) -> Parsed<Option<NoveltySetup>> {
    let section = policy.section("novelty", &["bank", "encoder", "hold_above"])?;
    if !section.is_present() {
        return Ok(None);
    }
    let file = section.require("bank", section.text("bank")?, "\"bank.safetensors\"")?;
    let about_bank = |problem: String| section.error_at("bank", &problem);
    let bank = Bank::read(&section.base_of("bank").join(file)).map_err(about_bank)?;
    let (made_with, hash) = (&bank.about.encoder, &bank.about.encoder_hash);

    let (own, options) = match kind {
        PolicyKind::Learned { bundle, options, server, .. } => (
            Some(Bundle::clone(bundle)).filter(|own| !own.is_served()),
            if server.is_some() { Options::default() } else { *options },
        ),
        PolicyKind::Expert { .. } => (None, Options::default()),
    };
    let encoder = match section.text("encoder")? {
        Some(reference) => Some(
            Bundle::open(reference, section.base_of("encoder"))
                .map_err(|error| section.error_at("encoder", &error.to_string()))?,
        ),
        None => {
            own.filter(|own| own.stands_for(hash)).or_else(|| Bundle::open(made_with, section.base_of("bank")).ok())
        }
    };
    let encoder = encoder.filter(|encoder| encoder.stands_for(hash)).ok_or_else(|| {
        about_bank(format!(
            "{file} holds features of the bundle {made_with} (SHA-256 {hash:.12}), and only those can be compared with \
             them. Name that bundle with encoder = \"FOLDER\", or make the bank again with `chanter novelty`"
        ))
    })?;
    let cameras = bank.about.cameras.iter().map(|name| {
        let problem = || format!("{file} needs a camera `{name}`. Add it, or make the bank again with --cameras");
        rig.get_index_of(name).ok_or_else(|| about_bank(problem()))
    });
    let cameras: Vec<_> = cameras.collect::<Parsed<_>>()?;
    Features::check_bundle(&encoder, cameras.len()).map_err(|error| about_bank(error.to_string()))?;
    let hold_above =
        section.number("hold_above", 0.1..=1000.0, "times the bank's threshold")?.map(|limit| limit as f32);
    Ok(Some(NoveltySetup { bank: bank.into(), encoder, options, cameras, hold_above }))
}
