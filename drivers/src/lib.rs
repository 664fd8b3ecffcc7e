//! The devices behind the runtime's traits.
//!
//! [`piper::Piper`] drives an arm over any [`can::Bus`]. [`piper::Emulator`] answers it from the other end of
//! one, so every simulated run goes through the driver that ships.

pub mod can;
pub mod piper;
