//! A policy on another machine.
//!
//! A [`Server`] holds one bundle, and makes a policy of it for each station that joins. A station reaches it through a
//! [`Link`], and asks its own [`RemotePolicy`] as it would a local one. Neither side knows any model.

mod address;
mod certificates;
mod client;
mod messages;
mod server;

pub use address::Address;
pub use certificates::{End, write_certificates};
pub use client::{Link, RemotePolicy, SentCamera};
pub use server::{Loader, Server};
