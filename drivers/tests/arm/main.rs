//! The shipping driver and control loop against the emulator, on a virtual clock.

mod allocation;
mod bench;
mod connecting;
mod emulator;
mod faults;
mod geometry;
mod gripper;
mod motion;
mod outside_limits;
mod service;
mod stopping;
