//! What each operator computes, and the sizes of its results.
//!
//! A kernel keeps within each tensor's rows and columns whatever their sizes, so only what it divides by or indexes
//! directly is checked here. Sizes that merely disagree give wrong numbers, for the check at load to find.

use std::ffi::CStr;

use ort::Result;
use ort::value::TensorElementType;

use super::cublas;
use super::node::{Attributes, Node, PACK, require};
use Slot::{Indices, Numbers, Optional, Scratch};

/// An input or an output.
pub enum Slot {
    /// In the bundle's precision.
    Numbers,
    Optional,
    Indices,
    /// An f32 output that only the operator itself reads.
    Scratch,
}

impl Slot {
    pub fn element(&self, precision: TensorElementType) -> TensorElementType {
        match self {
            Numbers | Optional => precision,
            Indices => TensorElementType::Int64,
            Scratch => TensorElementType::Float32,
        }
    }
}

pub struct Definition {
    pub name: &'static str,
    pub kernel: &'static CStr,
    pub inputs: &'static [Slot],
    pub outputs: &'static [Slot],
    pub run: fn(&Node) -> Result<()>,
}

pub static OPERATORS: [Definition; 6] = [
    Definition {
        name: "Norm",
        kernel: c"chanter_norm",
        inputs: &[Numbers, Optional, Optional, Optional, Optional, Optional, Optional, Optional],
        outputs: &[Numbers, Optional],
        run: norm,
    },
    Definition {
        name: "Activation",
        kernel: c"chanter_activation",
        inputs: &[Numbers, Optional, Optional],
        outputs: &[Numbers],
        run: activation,
    },
    Definition {
        name: "PickRows",
        kernel: c"chanter_pick_rows",
        inputs: &[Numbers, Indices, Optional, Optional],
        outputs: &[Numbers],
        run: pick_rows,
    },
    Definition {
        name: "JoinKeys",
        kernel: c"chanter_join_keys",
        inputs: &[Numbers, Numbers, Numbers, Numbers, Numbers, Numbers, Numbers],
        outputs: &[Numbers, Numbers, Numbers],
        run: join_keys,
    },
    Definition {
        name: "Shares",
        kernel: c"chanter_shares",
        inputs: &[Numbers, Numbers, Indices],
        outputs: &[Numbers, Scratch],
        run: shares,
    },
    Definition {
        name: "WindowAttention",
        kernel: c"chanter_window_attention",
        inputs: &[Numbers, Numbers, Numbers],
        outputs: &[Numbers],
        run: window_attention,
    },
];

/// The second result is `x + gate * (change + bias)`. The first is that, normalised, scaled and shifted. It may then
/// go through a second layer normalisation, and through GELU.
fn norm(node: &Node) -> Result<()> {
    let [x, change, bias, gate, scale, shift, second_scale, second_shift] = &node.inputs()?;
    let (result, sum) = (&node.output(0, &x.shape)?, &node.output(1, &x.shape)?);
    let Attributes { centred, epsilon, second_epsilon, gelu, .. } = node.attributes;
    // SAFETY: these are the kernel's arguments.
    #[rustfmt::skip]
    let launched = unsafe {
        node.launch_by_row(result, &[
            x, change, bias, gate, scale, shift, second_scale, second_shift,
            result, sum, centred, epsilon, second_epsilon, gelu,
        ])
    };
    launched
}

/// `gelu(x + bias) * factor`.
fn activation(node: &Node) -> Result<()> {
    let [x, bias, factor] = &node.inputs()?;
    let result = &node.output(0, &x.shape)?;
    // SAFETY: these are the kernel's arguments.
    unsafe { node.launch_by_pack(&[result], &[x, bias, factor, result, &node.attributes.gelu]) }
}

/// The rows of `x` at `indices`, after the rotary embedding if there is one. An index past the end wraps.
fn pick_rows(node: &Node) -> Result<()> {
    let [x, indices, cosines, sines] = &node.inputs()?;
    let result = &node.output(0, &[&indices.shape[..], &[x.width().into()]].concat())?;
    // SAFETY: these are the kernel's arguments, and there is an index for each row of the result.
    unsafe { node.launch_by_pack(&[result], &[x, indices, cosines, sines, result]) }
}

/// Prepares the attention of a few rows, whose heads share one key and value, to themselves and to a prefix.
///
/// The queries and the rows' keys get the rotary embedding. Each head of a query becomes a row. The prefix's keys and
/// values follow the rows' own, and then zeros up to a whole number of packs.
fn join_keys(node: &Node) -> Result<()> {
    let [queries, keys, values, cosines, sines, prefix_keys, prefix_values] = &node.inputs()?;
    require(keys.shape.len() == 3 && queries.width() >= keys.width(), "JoinKeys needs a batch of whole heads")?;
    let (branches, width) = (keys.shape[0], keys.width().into());
    let query_rows = keys.shape[1] * i64::from(queries.width() / keys.width());
    let key_rows = ((keys.count() + prefix_keys.count()) / branches as u32).next_multiple_of(PACK).into();
    let all_queries = &node.output(0, &[branches, query_rows, width])?;
    let all_keys = &node.output(1, &[branches, key_rows, width])?;
    let all_values = &node.output(2, &all_keys.shape)?;
    // SAFETY: these are the kernel's arguments.
    #[rustfmt::skip]
    let launched = unsafe {
        node.launch_by_pack(&[all_queries, all_keys], &[
            queries, keys, values, cosines, sines, prefix_keys, prefix_values,
            all_queries, all_keys, all_values, &(branches as i32),
        ])
    };
    launched
}

/// Each query's softmax over the first `key_counts` keys of its batch entry. The scores before it are f32.
fn shares(node: &Node) -> Result<()> {
    let [queries, keys, key_counts] = &node.inputs()?;
    let (&[branches, query_rows, width], &[_, key_rows, _]) = (&queries.shape[..], &keys.shape[..]) else {
        return require(false, "Shares needs a batch of rows");
    };
    let do_sizes_agree = keys.shape == [branches, key_rows, width] && key_counts.shape == [branches];
    require(do_sizes_agree && queries.is_whole() && keys.is_whole(), "the inputs of Shares disagree in size")?;
    let shape = [branches, query_rows, key_rows];
    let (result, scores) = (&node.output(0, &shape)?, &node.output(1, &shape)?);
    // SAFETY: the sizes agree, and these are the kernel's arguments.
    unsafe {
        cublas::score(node.context, queries, keys, node.attributes.scale, scores)?;
        node.launch_by_row(result, &[scores, key_counts, result, &(query_rows as i32)])
    }
}

/// Causal attention within each window of a few tokens.
fn window_attention(node: &Node) -> Result<()> {
    let [queries, keys, values] = &node.inputs()?;
    let Attributes { head_width, scale, .. } = node.attributes;
    require(queries.shape.len() == 3, "WindowAttention needs a batch of windows")?;
    let (result, tokens) = (&node.output(0, &queries.shape)?, queries.shape[1] as i32);
    // SAFETY: these are the kernel's arguments.
    unsafe { node.launch_by_row(result, &[queries, keys, values, result, &tokens, &(*head_width as i32), scale]) }
}
