//! A policy's novelty monitor.

use std::sync::Arc;

use chanter_policies::Bundle;
use chanter_policies::engine::Options;
use chanter_policies::novelty::Bank;
use indexmap::IndexMap;

use super::camera::CameraSetup;
use chanter_input::{Parsed, Section};

#[derive(Clone)]
pub(crate) struct NoveltySetup {
    pub bank: Arc<Bank>,
    pub encoder: Bundle,
    pub options: Options,
    /// For each of the bank's cameras, its index among the rig's.
    pub cameras: Vec<usize>,
    pub hold_above: Option<f32>,
}

/// `local` is the policy's own bundle, if its graphs are here, and the options to run them with.
pub(crate) fn novelty(
    policy: &Section,
    local: Option<(&Bundle, Options)>,
    rig: &IndexMap<String, CameraSetup>,
) -> Parsed<Option<NoveltySetup>> {
    let section = policy.section("novelty", &["bank", "encoder", "hold_above"])?;
    if !section.is_present() {
        return Ok(None);
    }
    let file = section.require("bank", section.text("bank")?, "\"bank.safetensors\"")?;
    let about_bank = |problem: String| section.error_at("bank", &problem);
    let bank = Bank::read(&section.base_of("bank").join(file)).map_err(|error| about_bank(error.0))?;
    let (made_with, hash) = (&bank.info.encoder, &bank.info.encoder_hash);

    let own = local.map(|(bundle, _)| bundle.clone());
    let options = local.map(|(_, options)| options).unwrap_or_default();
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
    let cameras = bank.info.cameras.iter().map(|name| {
        let problem = || format!("{file} needs a camera `{name}`. Add it, or make the bank again with --cameras");
        rig.get_index_of(name).ok_or_else(|| about_bank(problem()))
    });
    let cameras: Vec<_> = cameras.collect::<Parsed<_>>()?;
    encoder.model().check_encoder(&encoder, cameras.len()).map_err(|error| about_bank(error.to_string()))?;
    let hold_above =
        section.number("hold_above", 0.1..=1000.0, "times the bank's threshold")?.map(|limit| limit as f32);
    Ok(Some(NoveltySetup { bank: bank.into(), encoder, options, cameras, hold_above }))
}
