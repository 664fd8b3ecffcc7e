//! A VLA's load-time check.

use std::rc::Rc;

use chanter_runtime::PolicyError;

use super::network::Network;
use super::{Guidance, Settings};
use crate::engine::{Check, Graphs, Use, Workspace};
use crate::{Bundle, RobotConvention};

/// Makes a whole chunk with the policy's own branches and room for text. With two branches it is under OPG and CCR.
pub(super) fn whole_chunk(
    network: &mut Network,
    check: &mut Check,
    robot: Option<&RobotConvention>,
) -> Result<(), PolicyError> {
    let is_guided = network.packing.branches == 2;
    let (name, guidance) = if is_guided { ("chunk.guided", Guidance::Opg) } else { ("chunk.plain", Guidance::None) };
    let schedule = network.schedule(Settings { guidance, ccr: is_guided, ..Settings::of(&network.manifest.method) })?;
    let (images, noise) = (check.stored("chunk.images")?, check.stored("chunk.noise")?);
    let tokens = Vec::from_iter(check.stored("chunk.tokens")?.into_iter().map(|token| token as u32));
    if check.needs_decoy() {
        network.workspace.write("images", &vec![0.0; images.len()])?;
        network.sample(&schedule, &tokens[..1], vec![0.0; noise.len()], &[])?;
    }
    network.workspace.write("images", &images)?;
    let (found, expected) = (network.sample(&schedule, &tokens, noise, &[])?.sample, check.stored(name)?);

    let Some(robot) = robot else { return check.compare("a chunk", &found, &expected) };
    check.measure("a chunk", &found, &expected)?;
    let (manifest, state) = (&network.manifest, &network.manifest.state.origin);
    check.compare_on_arm(robot, &manifest.actions_of(&found, state), &manifest.actions_of(&expected, state))
}

/// A bundle of format 1 has no chunk to compare with. It has one short input for each graph.
pub(super) fn graph_by_graph(
    graphs: &Rc<Graphs>,
    bundle: &Bundle,
    branches: usize,
    check: &mut Check,
) -> Result<(), PolicyError> {
    let is_used = |graph: &&str| branches == 2 || !["contrast", "project"].contains(graph);
    bundle.graphs().filter(is_used).try_for_each(|graph| one_graph(graphs, bundle, graph, check))
}

pub(super) fn one_graph(
    graphs: &Rc<Graphs>,
    bundle: &Bundle,
    graph: &str,
    check: &mut Check,
) -> Result<(), PolicyError> {
    let tokens = if graph == "contrast" { super::Manifest::of(bundle)?.image_tokens() + 4 } else { 12 };
    let call = match graph {
        "time" => Workspace::new(graphs, []).bind_for(graph, Use::AtLoad)?,
        _ => Workspace::new(graphs, [("text", 4), ("rows", 6), ("tokens", tokens)]).bind(graph)?,
    };
    check.graph(&call)
}
