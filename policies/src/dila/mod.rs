//! What DiLA can do beside planning, which is [`crate::world`]'s.
//!
//! [`Dila`] infers latent actions from frames alone, and imagines them carried out in another scene. [`probe`] says
//! how much of the real actions they hold.

mod probe;

use chanter_runtime::{Image, PolicyError};
pub use probe::probe;

use crate::engine::{Call, Options, Placement, Workspace};
use crate::preprocess::{CameraInput, Preprocessor};
use crate::{Bundle, Family, LoadError, Shelf};

pub struct Dila {
    /// The ticks that a latent action spans.
    pub block: usize,
    /// The frames that the inverse model takes.
    clip: usize,
    camera: CameraInput,
    preprocessor: Preprocessor,
    workspace: Workspace,
    see: Call,
    inverse: Call,
    /// For a transfer: a frame's features into the memory, and one step of the forward model and the fusion decoder.
    imagining: Option<[Call; 2]>,
    decode: Option<Call>,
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
        let Family::Dila(manifest) = &bundle.manifest().family else {
            return Err(bundle.error("it is not DiLA. Name one that is, such as builtin:dila-reach".into()));
        };
        let mut wanted = vec!["features", "inverse"];
        wanted.extend(["perceive", "imagine", "decode"].into_iter().filter(|graph| transfers && bundle.has(graph)));
        let graphs = Shelf::default().graphs(bundle, options, &wanted)?;
        let assemble = || {
            let mut workspace = Workspace::new(graphs.clone(), None::<(String, usize)>)?;
            let (see, inverse) = (workspace.bind("features")?, workspace.bind("inverse")?);
            let imagining =
                if transfers { Some([workspace.bind("perceive")?, workspace.bind("imagine")?]) } else { None };
            let decode = graphs.has("decode").then(|| workspace.bind("decode")).transpose()?;
            let (block, clip) =
                (manifest.layout.block, manifest.layout.clip.filter(|clip| *clip > 1).ok_or("it has no clip")?);
            let (camera, preprocessor) = (manifest.cameras[0].clone(), Preprocessor::new(&manifest.cameras[0]));
            Ok::<_, PolicyError>(Self { block, clip, camera, preprocessor, workspace, see, inverse, imagining, decode })
        };
        Ok((assemble().map_err(|error| bundle.unfit(error))?, graphs.placement.clone()))
    }

    fn features(&mut self, image: &Image) -> Result<Vec<f32>, PolicyError> {
        Preprocessor::write(std::slice::from_mut(&mut self.preprocessor), [image], &mut self.workspace, "image")?;
        self.workspace.run(self.see)?;
        Ok(self.workspace.read("features")?.into())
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
        self.workspace.run(self.inverse)?;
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
        let [perceive, imagine] = self.imagining.ok_or("it was not loaded for transfers")?;
        let first = self.features(scene)?;
        self.workspace.write("first", &first)?;
        let empty = vec![0.0; self.workspace.read("state")?.len()];
        self.workspace.write("state", &empty)?;
        self.workspace.run(perceive)?;
        self.workspace.copy("seen_structure", "structure")?;
        self.show(&mut show)?;
        for action in actions {
            self.workspace.write("latent_action", action)?;
            self.workspace.run(imagine)?;
            self.show(&mut show)?;
            // The structure goes on from the forward model's. Only the memory learns from the imagined frame.
            self.workspace.copy("next_structure", "structure")?;
            self.workspace.copy("next_state", "state")?;
            self.workspace.run(perceive)?;
        }
        Ok(())
    }

    fn show(&mut self, show: &mut impl FnMut(Imagined)) -> Result<(), PolicyError> {
        let picture = self.decode.map(|decode| {
            self.workspace.run(decode)?;
            self.workspace.read("picture").map(|planes| self.camera.picture(planes))
        });
        show(Imagined { picture: picture.transpose()?, features: self.workspace.read("features")? });
        Ok(())
    }
}
