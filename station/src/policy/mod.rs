//! From a launch file's policies to ones that can be run.

mod description;
mod load;
mod noise;
mod pool;
mod probe;
mod remote;

pub use description::{Description, announce, departures};
pub(crate) use load::{LoadedPolicy, reducers};
pub(crate) use noise::CameraNoise;
pub(crate) use pool::{PolicyPool, PolicyWrapper, Runner, ThreadedPool};
pub(crate) use probe::{median_answer_time, request_with};
