//! The shipping driver and control loop against the emulator, on a virtual clock.

mod allocation;
mod bench;
mod connecting;
mod emulator;
mod faults;
mod motion;
mod service;
mod stopping;
