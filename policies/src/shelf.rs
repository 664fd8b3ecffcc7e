//! What has been loaded, so that policies that name one bundle share its memory.

use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;

use crate::cofactvla::Vocabulary;
use crate::engine::{self, Graphs, Options};
use crate::{Bundle, LoadError};

/// Everything is kept by the bundle's hash.
#[derive(Default)]
pub struct Shelf {
    graphs: HashMap<(String, Options, String), Rc<Graphs>>,
    vocabularies: HashMap<String, Rc<Vocabulary>>,
}

impl Shelf {
    pub(crate) fn graphs(
        &mut self,
        bundle: &Bundle,
        options: &Options,
        wanted: &[&str],
    ) -> Result<Rc<Graphs>, LoadError> {
        shared(&mut self.graphs, (bundle.hash().into(), *options, wanted.join(" ")), || {
            engine::load(bundle, options, wanted)
        })
    }

    pub(crate) fn vocabulary(&mut self, bundle: &Bundle) -> Result<Rc<Vocabulary>, LoadError> {
        shared(&mut self.vocabularies, bundle.hash().into(), || Vocabulary::load(bundle).map(Rc::new))
    }
}

fn shared<K: Eq + Hash, V>(
    kept: &mut HashMap<K, Rc<V>>,
    key: K,
    load: impl FnOnce() -> Result<Rc<V>, LoadError>,
) -> Result<Rc<V>, LoadError> {
    let value = kept.get(&key).cloned().map_or_else(load, Ok)?;
    kept.insert(key, value.clone());
    Ok(value)
}
