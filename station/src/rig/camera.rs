//! A rig's cameras.

use std::ops::Range;

use chanter_calibration::Lens;
use chanter_cameras::{Description, Starting};
use chanter_input::{BadInput, Parsed};
use chanter_runtime::{Camera, Envelope, FrameSender, Pinhole, Stop};

use super::{Rig, Timeline};
use crate::launch::{CameraSetup, CameraSource};
use crate::policy::reducers;
use crate::{Error, Result};

pub(crate) struct OpenCamera {
    pub name: String,
    pub camera: Box<dyn Camera>,
    /// The width and the height of its images.
    pub size: [u32; 2],
    /// As it reports it. A webcam reports none.
    pub lens: Option<Lens>,
    /// What a RealSense or a webcam says of itself.
    pub device: Option<Description>,
}

/// A camera that may still be starting.
pub(crate) struct StartingCamera {
    name: String,
    state: State,
}

enum State {
    Ready(Result<(Box<dyn Camera>, Pinhole), String>),
    Device(Starting),
}

impl Rig<'_> {
    /// Real cameras take a second or two each, so all are started before any is waited for. In real time, each frame is
    /// reduced for the policies at these indices as it arrives.
    pub fn start_cameras(&self, policies: Range<usize>) -> Vec<StartingCamera> {
        let start = |(index, (name, setup)): (usize, (&String, &CameraSetup))| {
            let sender = FrameSender::new(reducers(self.launch, policies.clone(), index));
            StartingCamera { name: name.clone(), state: self.start_camera(name, setup, sender) }
        };
        self.launch.cameras.iter().enumerate().map(start).collect()
    }

    pub fn open_cameras(&self, policies: Range<usize>) -> Result<Vec<OpenCamera>> {
        self.start_cameras(policies).into_iter().map(|starting| starting.wait(&self.stop)).collect()
    }

    fn start_camera(&self, name: &str, setup: &CameraSetup, sender: FrameSender) -> State {
        match (&setup.source, &self.timeline) {
            (CameraSource::Sim(spec), Timeline::Virtual(clock)) => {
                State::Ready(Ok((Box::new(clock.simulation.camera(spec)), spec.pinhole())))
            }
            (CameraSource::Sim(spec), Timeline::Real(_, live)) => {
                let live = live.as_ref().expect("a rig with a simulated camera has a simulation");
                State::Ready(Ok((Box::new(live.camera(spec, sender)), spec.pinhole())))
            }
            (CameraSource::Device(settings), _) => {
                let clock = self.real_clock().expect("a rig with a real camera runs in real time");
                State::Device(chanter_cameras::start(name, settings, clock, sender))
            }
            (CameraSource::Custom { driver, .. }, _) => {
                let opened = driver.open(self.real_clock());
                State::Ready(opened.map(|camera| (camera, driver.pinhole())).map_err(|error| error.to_string()))
            }
        }
    }

    /// Refuses goal images in other proportions than their cameras'. A recording shows its own only once it is open.
    pub fn check_goals(&self, cameras: &[OpenCamera]) -> Parsed<()> {
        for (name, task) in &self.launch.tasks {
            for (index, open) in cameras.iter().enumerate() {
                task.check_goals(name, &open.name, index, open.size)?;
            }
        }
        Ok(())
    }

    /// Refuses a stored calibration that was made for other cameras or another arm.
    pub fn check_calibration(&self, envelope: &Envelope, cameras: &[OpenCamera]) -> Parsed<()> {
        let Some(stored) = self.launch.calibration.as_ref().map(|stored| &stored.calibration) else { return Ok(()) };
        let refuse =
            |problem: &str| Err(BadInput(format!("{problem}. Run `chanter calibrate {}`", self.launch.path.display())));
        if stored.model != self.launch.arm.model || stored.joint_zero != envelope.kinematics.joint_zero() {
            return refuse(
                "the calibration was made with another model of arm, or with firmware whose joint zeros differ",
            );
        }
        for open in cameras {
            let Some(then) = stored.cameras.get(&open.name) else { continue };
            let setup = &self.launch.cameras[&open.name];
            let describe = |source: &str, [width, height]: [u32; 2]| format!("{source} at {width}x{height}");
            let was = describe(&then.source, [then.pinhole.width, then.pinhole.height]);
            let is = describe(&setup.source_name(), open.size);
            if was != is || then.mount != setup.mount {
                return refuse(&format!(
                    "the camera `{}` was calibrated as {was}, and is now {is} or on another mount",
                    open.name
                ));
            }
        }
        Ok(())
    }
}

impl StartingCamera {
    pub fn wait(self, stop: &Stop) -> Result<OpenCamera> {
        let Self { name, state } = self;
        let failed = |problem: String| Error::Device(format!("camera \"{name}\": {problem}"));
        match state {
            State::Ready(opened) => {
                let (camera, pinhole) = opened.map_err(failed)?;
                let lens = Some(Lens { pinhole, distortion: [0.0; 5] });
                Ok(OpenCamera { name, camera, size: [pinhole.width, pinhole.height], lens, device: None })
            }
            State::Device(starting) => {
                let (camera, device) = starting.wait(stop).map_err(|error| failed(error.to_string()))?;
                let lens = device.pinhole.map(|pinhole| Lens { pinhole, distortion: device.distortion });
                Ok(OpenCamera { name, size: camera.size(), camera: Box::new(camera), lens, device: Some(device) })
            }
        }
    }
}
