//! What has been loaded, so that policies that name one bundle share its memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use crate::cofactvla::Vocabulary;
use crate::engine::{Build, Options, Placed, Placement};
use crate::{Bundle, LoadError};

/// Everything is kept by the bundle's hash.
#[derive(Default)]
pub struct ModelCache {
    bundles: HashMap<(String, Options), Placed>,
    vocabularies: HashMap<String, Rc<Vocabulary>>,
}

impl ModelCache {
    /// `build` may be tried on several providers.
    pub(crate) fn load<T>(
        &mut self,
        bundle: &Bundle,
        options: &Options,
        build: impl Build<T>,
    ) -> Result<(T, Placement), LoadError> {
        match self.bundles.entry((bundle.hash().into(), *options)) {
            Entry::Occupied(placed) => placed.get().build(&build),
            Entry::Vacant(room) => {
                let (placed, built) = Placed::choose(bundle, options, &build)?;
                room.insert(placed);
                Ok(built)
            }
        }
    }

    pub(crate) fn vocabulary(&mut self, bundle: &Bundle) -> Result<Rc<Vocabulary>, LoadError> {
        Ok(match self.vocabularies.entry(bundle.hash().into()) {
            Entry::Occupied(kept) => kept.get().clone(),
            Entry::Vacant(room) => room.insert(Rc::new(Vocabulary::load(bundle)?)).clone(),
        })
    }
}
