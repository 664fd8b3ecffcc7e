//! What DiLA can do beside planning, which is [`crate::world`]'s.
//!
//! [`Dila`] infers latent actions from frames alone, and imagines them carried out in another scene. [`probe`] says
//! how much of the real actions they hold.

mod probe;

use std::rc::Rc;
use std::sync::Arc;

use chanter_runtime::{Image, PolicyError};
pub use probe::probe;

use crate::engine::{Call, Check, Graphs, Options, Placement, Workspace};
use crate::planners::Planner;
use crate::preprocess::{CameraInput, Preprocessor};
use crate::{Bundle, Family, LoadError, ModelCache, world};

/// DiLA plans as any world model does, and by MPPI unless told otherwise.
pub(crate) const FAMILY: Family = Family {
    name: "dila",
    parse: |fields| Ok(Arc::new(world::Manifest { planner: Some(Planner::Mppi), ..serde_json::from_value(fields)? })),
    ..world::FAMILY
};

pub struct Dila {
    /// The ticks that a latent action spans.
    pub block: usize,
    /// The frames that the inverse model takes.
    clip: usize,
    camera: CameraInput,
    preprocessor: Preprocessor,
    see: Rc<Call>,
    inverse: Rc<Call>,
    /// For a transfer: a frame's features into the memory, and one step of the forward model and the fusion decoder.
    imagining: Option<[Rc<Call>; 2]>,
    decode: Option<Rc<Call>>,
    workspace: Workspace,
}

/// One frame of a transfer.
pub struct Imagined<'a> {
    /// Patch after patch.
    pub features: &'a [f32],
    /// Only a model whose codec can be undone has one.
    pub picture: Option<Image>,
}

impl Dila {
    pub fn load(bundle: &Bundle, options: &Options, transfers: bool) -> Result<(Self, Placement), LoadError> {
        if bundle.family().name != FAMILY.name {
            return Err(bundle.error("it is not DiLA. Name one that is, such as builtin:dila-reach".into()));
        }
        let manifest = bundle.model_as::<world::Manifest>(FAMILY.title)?;
        ModelCache::default().load(bundle, options, |graphs: &Rc<Graphs>, check: &mut Check| {
            let mut workspace = Workspace::new(graphs, []);
            let mut bind = |graph: &str| {
                let call = workspace.bind(graph)?;
                check.graph(&call).map(|()| call)
            };
            let (see, inverse) = (bind("features")?, bind("inverse")?);
            let imagining = if transfers { Some([bind("perceive")?, bind("imagine")?]) } else { None };
            let decode = (transfers && bundle.has("decode")).then(|| bind("decode")).transpose()?;
            let (block, clip) =
                (manifest.layout.block, manifest.layout.clip.filter(|clip| *clip > 1).ok_or("it has no clip")?);
            let (camera, preprocessor) = (manifest.cameras[0].clone(), Preprocessor::resizing(&manifest.cameras[0]));
            Ok(Self { block, clip, camera, preprocessor, see, inverse, imagining, decode, workspace })
        })
    }

    fn features(&mut self, image: &Image) -> Result<Vec<f32>, PolicyError> {
        Preprocessor::write(std::slice::from_mut(&mut self.preprocessor), [image], &mut self.workspace, "image")?;
        self.see.run()?;
        Ok(self.workspace.read("features")?)
    }

    /// For each frame that has another a block later, the latent action between the two.
    ///
    /// Frames a block apart are cut into clips that share their ends. The last clip is filled with its last frame.
    pub fn latent_actions<E: Into<PolicyError>>(
        &mut self,
        frames: impl Iterator<Item = Result<Image, E>>,
    ) -> Result<Vec<Vec<f32>>, PolicyError> {
        let (mut clips, mut found) = (vec![Vec::new(); self.block], vec![Vec::new(); self.block]);
        for (phase, frame) in (0..self.block).cycle().zip(frames) {
            clips[phase].push(self.features(&frame.map_err(Into::into)?)?);
            if clips[phase].len() == self.clip {
                found[phase].extend(self.invert(&clips[phase])?);
                clips[phase].drain(..self.clip - 1);
            }
        }
        for (clip, found) in clips.iter().zip(&mut found).filter(|(clip, _)| clip.len() > 1) {
            found.extend(self.invert(clip)?);
        }
        Ok((0..).map_while(|frame| found[frame % self.block].get_mut(frame / self.block).map(std::mem::take)).collect())
    }

    fn invert(&mut self, clip: &[Vec<f32>]) -> Result<Vec<Vec<f32>>, PolicyError> {
        let padded = (0..self.clip).flat_map(|frame| &clip[frame.min(clip.len() - 1)]);
        self.workspace.write("clip", &Vec::from_iter(padded.copied()))?;
        self.inverse.run()?;
        let actions = self.workspace.read("latent_actions")?;
        Ok(actions.chunks(actions.len() / (self.clip - 1)).take(clip.len() - 1).map(Vec::from).collect())
    }

    /// Shows `scene` as the codec sees it, and then after each of `actions`.
    pub fn transfer<'a>(
        &mut self,
        scene: &Image,
        actions: impl Iterator<Item = &'a Vec<f32>>,
        mut show: impl FnMut(Imagined),
    ) -> Result<(), PolicyError> {
        let [perceive, imagine] = self.imagining.clone().ok_or("it was not loaded for transfers")?;
        let first = self.features(scene)?;
        self.workspace.write("first", &first)?;
        let empty = vec![0.0; self.workspace.read("state")?.len()];
        self.workspace.write("state", &empty)?;
        perceive.run()?;
        self.workspace.copy("seen_structure", "structure")?;
        self.show(&mut show)?;
        for action in actions {
            self.workspace.write("latent_action", action)?;
            imagine.run()?;
            self.show(&mut show)?;
            // The structure goes on from the forward model's. Only the memory learns from the imagined frame.
            self.workspace.copy("next_structure", "structure")?;
            self.workspace.copy("next_state", "state")?;
            perceive.run()?;
        }
        Ok(())
    }

    fn show(&mut self, show: &mut impl FnMut(Imagined)) -> Result<(), PolicyError> {
        let picture = self.decode.as_ref().map(|decode| {
            decode.run()?;
            self.workspace.read("picture").map(|planes| self.camera.picture(&planes))
        });
        show(Imagined { picture: picture.transpose()?, features: &self.workspace.read("features")? });
        Ok(())
    }
}
