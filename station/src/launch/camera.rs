//! Cameras: simulated, RealSense, a recording of one, or a program's own.

use std::sync::Arc;

use chanter_realsense::{Address, Exposure, Settings};
use chanter_runtime::kinematics::Mount;
use chanter_sim::CameraSpec;
use indexmap::IndexMap;

use chanter_input::{Parsed, Section, parse_choice};

use super::extensions::{self, CameraDriver, Extensions};

const MAX_CAMERAS: usize = 8;
const MOUNTS: [Mount; 2] = [Mount::Base, Mount::Flange];
/// A D435's own default. Left unset, the gain would be whatever the last program chose.
const DEFAULT_GAIN: u64 = 64;

pub(crate) struct CameraSetup {
    pub mount: Mount,
    pub source: CameraSource,
}

pub(crate) enum CameraSource {
    Sim(CameraSpec),
    RealSense(Settings),
    Custom { name: String, driver: Arc<dyn CameraDriver> },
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
            CameraSource::RealSense(_) => true,
            CameraSource::Custom { driver, .. } => driver.is_real(),
        }
    }

    /// The width and the height. `None` for a recording, which shows them only once it is open.
    pub fn size(&self) -> Option<[u32; 2]> {
        match &self.source {
            CameraSource::Sim(spec) => Some([spec.width, spec.height]),
            CameraSource::RealSense(Settings { address: Address::Bag(_), .. }) => None,
            CameraSource::RealSense(settings) => Some([settings.width, settings.height]),
            CameraSource::Custom { driver, .. } => Some([driver.pinhole().width, driver.pinhole().height]),
        }
    }

    /// As the launch file spells it.
    pub fn source_name(&self) -> String {
        match &self.source {
            CameraSource::Sim(_) => "sim".into(),
            CameraSource::RealSense(settings) => settings.address.to_string(),
            CameraSource::Custom { name, .. } => format!("{}{name}", extensions::PREFIX),
        }
    }
}

pub(crate) fn cameras(root: &Section, added: &Extensions) -> Parsed<IndexMap<String, CameraSetup>> {
    const KEYS: &[&str] = &["source", "mount", "width", "height", "depth", "exposure_ms", "gain", "white_balance_k"];
    let mut cameras: IndexMap<String, CameraSetup> = IndexMap::new();
    for (name, section) in root.named("cameras", KEYS)? {
        let mount = section.choice("mount", &MOUNTS)?.or_else(|| parse_choice(&name, &MOUNTS));
        let mount = section.require("mount", mount, "\"overhead\" for any fixed camera, or \"wrist\"")?;
        let camera = CameraSetup { mount, source: source(&section, mount, added)? };
        let same_device = |other: &CameraSetup| {
            camera.source_name().starts_with("realsense:") && other.source_name() == camera.source_name()
        };
        if let Some((twin, _)) = cameras.iter().find(|(_, other)| same_device(other)) {
            return Err(section.error_at(
                "source",
                &format!("the camera `{twin}` has this serial too. `rs-enumerate-devices -s` lists them"),
            ));
        } else if cameras.len() == MAX_CAMERAS {
            return Err(section.error(&format!("there are more than {MAX_CAMERAS} cameras")));
        }
        cameras.insert(name, camera);
    }
    Ok(cameras)
}

fn source(camera: &Section, mount: Mount, added: &Extensions) -> Parsed<CameraSource> {
    const EXAMPLES: &str = "\"sim\", \"realsense:<serial>\" or \"bag:<file>\"";
    let text = camera.require("source", camera.text("source")?, EXAMPLES)?;
    if let Some(name) = text.strip_prefix(extensions::PREFIX) {
        camera.forbid(&["width", "height", "depth", "exposure_ms", "gain", "white_balance_k"], "a custom camera")?;
        return Ok(CameraSource::Custom {
            name: name.into(),
            driver: extensions::find(&added.cameras, name, camera, "source")?,
        });
    }
    let (scheme, rest) = text.split_once(':').unwrap_or((text, ""));
    let width = camera.whole("width", 32..=1920)?.unwrap_or(640) as u32;
    let height = camera.whole("height", 32..=1080)?.unwrap_or(480) as u32;
    let address = match (scheme.trim().to_lowercase().as_str(), rest.trim()) {
        ("sim", "") => {
            camera.forbid(&["depth", "exposure_ms", "gain", "white_balance_k"], "a simulated camera")?;
            return Ok(CameraSource::Sim(CameraSpec { mount, width, height }));
        }
        ("realsense", serial) if !serial.is_empty() && serial.chars().all(|digit| digit.is_ascii_alphanumeric()) => {
            Address::Serial(serial.into())
        }
        ("bag", file) if !file.is_empty() => {
            camera.forbid(&["width", "height", "exposure_ms", "gain", "white_balance_k"], "a recording")?;
            let path = camera.base_of("source").join(file);
            if !path.is_file() {
                return Err(camera.error_at("source", &format!("there is no file {}. Check the path", path.display())));
            }
            Address::Bag(path)
        }
        _ => {
            return Err(camera.error_at(
                "source",
                &format!("source must be {EXAMPLES}. `rs-enumerate-devices -s` lists the serials"),
            ));
        }
    };
    // A longer exposure than a frame's time would lower the frame rate.
    let milliseconds = camera.number("exposure_ms", 0.1..=33.0, "ms")?;
    if milliseconds.is_none() {
        camera.forbid(&["gain"], "automatic exposure; set exposure_ms too")?;
    }
    let gain = camera.whole("gain", 0..=128)?.unwrap_or(DEFAULT_GAIN) as f32;
    Ok(CameraSource::RealSense(Settings {
        address,
        width,
        height,
        depth: camera.flag("depth")?.unwrap_or(false),
        exposure: milliseconds.map(|milliseconds| Exposure { milliseconds: milliseconds as f32, gain }),
        // The camera takes steps of ten.
        white_balance: camera.whole("white_balance_k", 2800..=6500)?.map(|kelvin| ((kelvin + 5) / 10 * 10) as f32),
    }))
}
