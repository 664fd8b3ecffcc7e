//! What is asked of a camera, and what it turns out to be.

use std::fmt;
use std::path::PathBuf;

use chanter_runtime::Pinhole;
use serde::Serialize;

/// Frames a second. Few cameras have a 10 fps mode, so they stream at this rate and the tick takes the newest.
pub const RATE: f64 = 30.0;
/// Below this many frames a second, ticks would repeat frames.
pub const LEAST_RATE: f64 = 12.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    /// A RealSense.
    Serial(String),
    /// A recording of a RealSense. It is played in real time, in whatever mode it was recorded.
    Bag(PathBuf),
    /// A Video4Linux device, or a link to one.
    Webcam(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Serial(serial) => write!(formatter, "realsense:{serial}"),
            Self::Bag(path) => write!(formatter, "bag:{}", path.display()),
            Self::Webcam(path) => write!(formatter, "v4l2:{}", path.display()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exposure {
    pub milliseconds: f32,
    /// The camera's own default if `None`.
    pub gain: Option<f32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub address: Address,
    pub width: u32,
    pub height: u32,
    pub depth: bool,
    /// Automatic if `None`.
    pub exposure: Option<Exposure>,
    /// Kelvin; automatic if `None`.
    pub white_balance: Option<f32>,
    /// In the camera's own units; automatic if `None`.
    pub focus: Option<f32>,
}

impl Settings {
    /// The width and the height, unless the launch file gives others.
    pub const USUAL_SIZE: [u32; 2] = [640, 480];
    /// The smallest width and height that a launch file may give.
    pub const SMALLEST_SIZE: [u32; 2] = [32, 32];
    /// The largest.
    pub const LARGEST_SIZE: [u32; 2] = [1920, 1080];

    /// Colour alone, with everything automatic.
    pub fn automatic(address: Address, [width, height]: [u32; 2]) -> Self {
        Self { address, width, height, depth: false, exposure: None, white_balance: None, focus: None }
    }

    /// The same, in whichever of a camera's sizes is nearest to the usual one.
    pub(crate) fn suggested(address: Address, sizes: &[[u32; 2]]) -> Result<Self, String> {
        let allowed = |size: &&[u32; 2]| {
            (0..2).all(|side| (Self::SMALLEST_SIZE[side]..=Self::LARGEST_SIZE[side]).contains(&size[side]))
        };
        let [usual_width, usual_height] = Self::USUAL_SIZE;
        let distance = |[width, height]: &&[u32; 2]| width.abs_diff(usual_width) + height.abs_diff(usual_height);
        match sizes.iter().filter(allowed).min_by_key(distance) {
            Some(size) => Ok(Self::automatic(address, *size)),
            None => Err(format!("{address} has no colour mode that Chanter can use; see docs/cameras.md")),
        }
    }
}

/// Sizes as a message lists them.
pub(crate) fn list_sizes(sizes: &[[u32; 2]]) -> String {
    Vec::from_iter(sizes.iter().map(|[width, height]| format!("{width}x{height}"))).join(", ")
}

/// A camera that is plugged in.
#[derive(Debug)]
pub struct Connected {
    pub product: String,
    /// Settings that should open it, or why there are none.
    pub settings: Result<Settings, String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Description {
    pub product: String,
    /// Empty if it has none.
    pub serial: String,
    pub firmware: String,
    /// Such as "3.2" or "2.1". Only a RealSense that is plugged in says.
    pub usb: Option<String>,
    /// How a webcam sends its frames: "MJPG" or "YUYV".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<&'static str>,
    /// The frames a second that it agreed to.
    pub rate: f64,
    /// `None` if the camera does not know its lens, as no webcam does.
    pub pinhole: Option<Pinhole>,
    /// k1, k2, p1, p2 and k3 of the Brown-Conrady model. All zero for a D435's colour stream.
    pub distortion: [f64; 5],
}

impl Description {
    pub const USB2_ADVICE: &str = "It is on a USB 2 link, which has few modes and cannot carry two cameras. \
        Plug it firmly into a USB 3 port, with a USB 3 cable and no hub";

    pub fn is_on_usb2(&self) -> bool {
        self.usb.as_deref().is_some_and(|version| version.starts_with('2'))
    }
}

/// The product, and whatever else is known of the serial and the link.
impl fmt::Display for Description {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", format!("{} {}", self.product, self.serial).trim())?;
        match (&self.usb, self.format) {
            (Some(version), _) => write!(formatter, ", USB {version}"),
            (None, Some(format)) => write!(formatter, ", {format}"),
            (None, None) => Ok(()),
        }
    }
}
