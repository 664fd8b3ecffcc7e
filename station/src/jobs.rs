//! How many copies of a model to run at once.

use chanter_policies::Bundle;

/// Each job has its own copy of the bundles, so above this many bytes of graphs there is one job.
const LARGE_BUNDLES: u64 = 300_000_000;

/// One job for each core, or one in all if the bundles are large or on a GPU.
pub fn default_count<'a>(bundles: impl IntoIterator<Item = &'a Bundle>, is_on_cpu: bool) -> usize {
    let is_small = bundles.into_iter().flat_map(Bundle::graph_sizes).sum::<u64>() < LARGE_BUNDLES;
    if is_on_cpu && is_small { std::thread::available_parallelism().map_or(1, usize::from) } else { 1 }
}
