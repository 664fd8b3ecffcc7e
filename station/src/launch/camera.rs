//! Cameras: simulated, RealSense, a recording of one, a webcam, or a program's own.

use std::sync::Arc;

use chanter_cameras::{Address, Exposure, Settings};
use chanter_runtime::kinematics::Mount;
use chanter_sim::CameraSpec;
use indexmap::IndexMap;

use chanter_input::{Parsed, Section, parse_choice};

use super::extensions::{self, CameraDriver, Extensions};

const MAX_CAMERAS: usize = 8;
const MOUNTS: [Mount; 2] = [Mount::Base, Mount::Flange];
const SIZE_KEYS: &[&str] = &["width", "height"];
const CONTROL_KEYS: &[&str] = &["exposure_ms", "gain", "white_balance_k", "focus"];
/// Each camera has its own range for its gain and its focus, which is checked when it opens.
const LARGEST_CONTROL: u64 = 65_535;
const LIST_ADVICE: &str = "`chanter cameras` lists those that are plugged in";

pub(crate) struct CameraSetup {
    pub mount: Mount,
    pub source: CameraSource,
}

pub(crate) enum CameraSource {
    Sim(CameraSpec),
    /// A RealSense, a recording of one, or a webcam.
    Device(Settings),
    Custom {
        name: String,
        driver: Arc<dyn CameraDriver>,
    },
}

impl CameraSetup {
    /// Whether the simulator draws it.
    pub fn is_simulated(&self) -> bool {
        matches!(self.source, CameraSource::Sim(_))
    }

    /// Whether it sees the real world, or a recording of that.
    pub fn is_real(&self) -> bool {
        match &self.source {
            CameraSource::Sim(_) => false,
            CameraSource::Device(_) => true,
            CameraSource::Custom { driver, .. } => driver.is_real(),
        }
    }

    /// The width and the height. `None` for a recording, which shows them only once it is open.
    pub fn size(&self) -> Option<[u32; 2]> {
        match &self.source {
            CameraSource::Sim(spec) => Some([spec.width, spec.height]),
            CameraSource::Device(Settings { address: Address::Bag(_), .. }) => None,
            CameraSource::Device(settings) => Some([settings.width, settings.height]),
            CameraSource::Custom { driver, .. } => Some([driver.pinhole().width, driver.pinhole().height]),
        }
    }

    /// The device that it takes for itself, whichever of its names the launch file uses.
    fn device(&self) -> Option<Address> {
        let CameraSource::Device(settings) = &self.source else { return None };
        match &settings.address {
            Address::Bag(_) => None,
            Address::Webcam(path) => Some(Address::Webcam(path.canonicalize().unwrap_or(path.clone()))),
            serial @ Address::Serial(_) => Some(serial.clone()),
        }
    }

    /// As the launch file spells it.
    pub fn source_name(&self) -> String {
        match &self.source {
            CameraSource::Sim(_) => "sim".into(),
            CameraSource::Device(settings) => settings.address.to_string(),
            CameraSource::Custom { name, .. } => format!("{}{name}", extensions::PREFIX),
        }
    }
}

pub(crate) fn cameras(root: &Section, added: &Extensions) -> Parsed<IndexMap<String, CameraSetup>> {
    const KEYS: &[&str] =
        &["source", "mount", "width", "height", "depth", "exposure_ms", "gain", "white_balance_k", "focus"];
    let mut cameras: IndexMap<String, CameraSetup> = IndexMap::new();
    for (name, section) in root.named("cameras", KEYS)? {
        let mount = section.choice("mount", &MOUNTS)?.or_else(|| parse_choice(&name, &MOUNTS));
        let mount = section.require("mount", mount, "\"overhead\" for any fixed camera, or \"wrist\"")?;
        let camera = CameraSetup { mount, source: source(&section, mount, added)? };
        let same_device = |other: &CameraSetup| camera.device().is_some() && other.device() == camera.device();
        if let Some((twin, _)) = cameras.iter().find(|(_, other)| same_device(other)) {
            return Err(section.error_at("source", &format!("the camera `{twin}` has this source too. {LIST_ADVICE}")));
        } else if cameras.len() == MAX_CAMERAS {
            return Err(section.error(&format!("there are more than {MAX_CAMERAS} cameras")));
        }
        cameras.insert(name, camera);
    }
    Ok(cameras)
}

fn source(camera: &Section, mount: Mount, added: &Extensions) -> Parsed<CameraSource> {
    const EXAMPLES: &str = "\"sim\", \"realsense:<serial>\", \"v4l2:<device>\" or \"bag:<file>\"";
    let text = camera.require("source", camera.text("source")?, EXAMPLES)?;
    if let Some(name) = text.strip_prefix(extensions::PREFIX) {
        camera.forbid(&[SIZE_KEYS, &["depth"], CONTROL_KEYS].concat(), "a custom camera")?;
        return Ok(CameraSource::Custom {
            name: name.into(),
            driver: extensions::find(&added.cameras, name, camera, "source")?,
        });
    }
    let (scheme, rest) = text.split_once(':').unwrap_or((text, ""));
    let length = |side: usize| -> Parsed<u32> {
        let allowed = Settings::SMALLEST_SIZE[side].into()..=Settings::LARGEST_SIZE[side].into();
        Ok(camera.whole(SIZE_KEYS[side], allowed)?.map_or(Settings::USUAL_SIZE[side], |pixels| pixels as u32))
    };
    let (width, height) = (length(0)?, length(1)?);
    let address = match (scheme.trim().to_lowercase().as_str(), rest.trim()) {
        ("sim", "") => {
            camera.forbid(&[&["depth"], CONTROL_KEYS].concat(), "a simulated camera")?;
            return Ok(CameraSource::Sim(CameraSpec { mount, width, height }));
        }
        ("realsense", serial) if !serial.is_empty() && serial.chars().all(|digit| digit.is_ascii_alphanumeric()) => {
            camera.forbid(&["focus"], "a RealSense")?;
            Address::Serial(serial.into())
        }
        ("v4l2", device) if !device.is_empty() => {
            if camera.flag("depth")? == Some(true) {
                return Err(camera.error_at("depth", "a webcam has no depth. Set depth = false"));
            }
            Address::Webcam(camera.base_of("source").join(device))
        }
        ("bag", file) if !file.is_empty() => {
            camera.forbid(&[SIZE_KEYS, CONTROL_KEYS].concat(), "a recording")?;
            let path = camera.base_of("source").join(file);
            if !path.is_file() {
                return Err(camera.error_at("source", &format!("there is no file {}. Check the path", path.display())));
            }
            Address::Bag(path)
        }
        _ => {
            return Err(camera.error_at("source", &format!("source must be {EXAMPLES}. {LIST_ADVICE}")));
        }
    };
    // A longer exposure than a frame's time would lower the frame rate.
    let milliseconds = camera.number("exposure_ms", 0.1..=33.0, "ms")?;
    if milliseconds.is_none() {
        camera.forbid(&["gain"], "automatic exposure; set exposure_ms too")?;
    }
    let gain = camera.whole("gain", 0..=LARGEST_CONTROL)?.map(|gain| gain as f32);
    Ok(CameraSource::Device(Settings {
        address,
        width,
        height,
        depth: camera.flag("depth")?.unwrap_or(false),
        exposure: milliseconds.map(|milliseconds| Exposure { milliseconds: milliseconds as f32, gain }),
        white_balance: camera.whole("white_balance_k", 2000..=10_000)?.map(|kelvin| kelvin as f32),
        focus: camera.whole("focus", 0..=LARGEST_CONTROL)?.map(|focus| focus as f32),
    }))
}
