//! A bundle's policy, on the server that the launch file names.

use std::sync::Arc;

use chanter_network::remote::{Link, SentCamera};
use chanter_policies::engine::{Options, Placement};
use chanter_policies::{Bundle, LoadError, Preprocessor, Setup};
use chanter_runtime::{Frame, Image, Policy, PolicyError, ReducedImage};

struct ModelCamera {
    index: usize,
    preprocessor: Preprocessor,
}

impl SentCamera for ModelCamera {
    fn index(&self) -> usize {
        self.index
    }

    fn reduce(&mut self, frame: &Frame) -> Result<ReducedImage, PolicyError> {
        Ok(self.preprocessor.reduce(frame.into())?.into_owned())
    }

    fn shrink_goal(&mut self, image: &Image) -> Result<Option<Image>, PolicyError> {
        self.preprocessor.shrink_goal(image)
    }
}

pub fn join(
    link: &Arc<Link>,
    bundle: &Bundle,
    options: &Options,
    setup: &Setup,
) -> Result<(Box<dyn Policy>, Placement), LoadError> {
    let failed = |problem: String| LoadError::Machine(format!("the server at {}: {problem}", link.address));
    let cameras = setup.cameras.iter().zip(bundle.model().preprocessors());
    let cameras = cameras.map(|(index, preprocessor)| Box::new(ModelCamera { index: *index, preprocessor }) as Box<_>);
    let sent = Setup { cameras: (0..setup.cameras.len()).collect(), ..setup.clone() };
    let (policy, placement) =
        link.join(bundle.hash(), sent.to_json(), cameras.collect()).map_err(|error| failed(error.to_string()))?;
    let placement: Placement = serde_json::from_str(&placement).map_err(|error| failed(error.to_string()))?;
    match options.provider.filter(|asked| *asked != placement.provider) {
        Some(asked) => Err(failed(format!(
            "it runs on {}, and not on {asked}. Start it with --provider {asked}",
            placement.provider
        ))),
        None => Ok((Box::new(policy), placement)),
    }
}
