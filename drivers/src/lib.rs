//! The devices behind the runtime's traits.
//!
//! [`piper::Piper`] drives an arm over any [`can::Bus`]. [`piper::Emulator`] answers it from the other end of
//! one, and [`sim`] puts a table, blocks and cameras around that emulated arm, so every simulated run goes
//! through the driver that ships.

pub mod can;
pub mod piper;
pub mod sim;
