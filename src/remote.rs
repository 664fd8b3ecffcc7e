//! A bundle's policy, on the server that the launch file names.

use std::sync::Arc;

use chanter_network::remote::{Link, View};
use chanter_policies::engine::{Options, Placement};
use chanter_policies::{Bundle, LoadError, Preprocessor, Setup};
use chanter_runtime::{Image, Policy};

pub fn join(
    link: &Arc<Link>,
    bundle: &Bundle,
    options: &Options,
    setup: &Setup,
) -> Result<(Box<dyn Policy>, Placement), LoadError> {
    let failed = |problem: String| LoadError::Machine(format!("the server at {}: {problem}", link.address));
    // Only the policy's own cameras are sent, and a world model's at the size that it takes.
    let views = setup.cameras.iter().enumerate().map(|(own, camera)| -> View {
        let mut preprocessor = bundle.manifest().camera_inputs().get(own).map(Preprocessor::new);
        (
            *camera,
            Box::new(move |image: &Image| {
                preprocessor.as_mut().map_or_else(|| Ok(image.clone()), |to| to.shrink(image))
            }),
        )
    });
    let sent = Setup { cameras: (0..setup.cameras.len()).collect(), ..setup.clone() };
    let sent = serde_json::to_string(&sent).expect("a setup is plain data");
    let (policy, placement) = link.join(bundle.hash(), sent, views.collect()).map_err(failed)?;
    let placement: Placement = serde_json::from_str(&placement).map_err(|error| failed(error.to_string()))?;
    match options.provider.filter(|asked| *asked != placement.provider) {
        Some(asked) => Err(failed(format!(
            "it runs on {}, and not on {asked}. Start it with --provider {asked}",
            placement.provider
        ))),
        None => Ok((Box::new(policy), placement)),
    }
}
