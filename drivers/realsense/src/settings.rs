//! What is asked of a camera, and what it turns out to be.

use std::fmt;
use std::path::PathBuf;

use chanter_runtime::Pinhole;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Address {
    Serial(String),
    /// Played in real time, in whatever mode it was recorded.
    Bag(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Serial(serial) => write!(formatter, "realsense:{serial}"),
            Self::Bag(path) => write!(formatter, "bag:{}", path.display()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Exposure {
    pub milliseconds: f32,
    pub gain: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Settings {
    pub address: Address,
    pub width: u32,
    pub height: u32,
    pub depth: bool,
    /// Automatic if `None`.
    pub exposure: Option<Exposure>,
    /// Kelvin; automatic if `None`.
    pub white_balance: Option<f32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Description {
    pub product: String,
    pub serial: String,
    pub firmware: String,
    /// Such as "3.2" or "2.1"; a recording has no link.
    pub usb: Option<String>,
    pub pinhole: Pinhole,
    /// All zero for a D435's colour stream.
    pub distortion: [f32; 5],
}

impl Description {
    pub const USB2_ADVICE: &str = "It is on a USB 2 link, which has few modes and cannot carry two cameras. \
        Plug it firmly into a USB 3 port, with a USB 3 cable and no hub";

    pub fn is_on_usb2(&self) -> bool {
        self.usb.as_deref().is_some_and(|version| version.starts_with('2'))
    }
}
