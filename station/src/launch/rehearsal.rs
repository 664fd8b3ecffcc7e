//! A launch file with an emulated arm and simulated cameras in place of its real ones.
//!
//! The file is read as it is for the real rig, so its tasks, start poses, prompts and mistakes are the same.

use std::fs;
use std::path::Path;

use chanter_cameras::Settings;
use chanter_sim::CameraSpec;

use super::{BusAddress, CameraSource, Launch, StoredCalibration, TeleopDevice};

impl Launch {
    /// Makes this a rehearsal, which opens no arm and no camera. Call it after [`Self::ask_servers`].
    ///
    /// Returns a sentence for each thing that is not as it will be on the real rig.
    pub fn rehearse(&mut self) -> Vec<String> {
        self.is_rehearsal = true;
        let differences = [
            self.emulate_arm(),
            self.simulate_cameras(),
            self.set_calibration_aside(),
            self.replace_absent_leader(),
            self.name_missing_goals(),
        ];
        differences.into_iter().flatten().collect()
    }

    fn emulate_arm(&mut self) -> Option<String> {
        let real = Some(self.arm.bus.clone()).filter(|bus| !bus.is_in_process())?;
        let difference = format!("An emulated arm takes the place of the one on {real}.");
        self.arm.bus = BusAddress::Emulated { in_place_of: Box::new(real) };
        Some(difference)
    }

    fn simulate_cameras(&mut self) -> Option<String> {
        let mut names = Vec::new();
        for (index, (name, camera)) in self.cameras.iter_mut().enumerate().filter(|(_, (_, camera))| camera.is_real()) {
            // A recording states no size until it is opened, and its goals must fit the size that it gets here.
            let goal = self.tasks.values().find_map(|task| task.goal[index].as_ref());
            let goal_size = goal.map(|goal| [goal.width, goal.height]);
            let [width, height] = camera.size().or(goal_size).unwrap_or(Settings::USUAL_SIZE);
            camera.source = CameraSource::Sim(CameraSpec { mount: camera.mount, width, height });
            names.push(name.as_str());
        }
        (!names.is_empty()).then(|| format!("The simulator draws these cameras: {}.", names.join(", ")))
    }

    /// One that an earlier rehearsal made is kept.
    fn set_calibration_aside(&mut self) -> Option<String> {
        let is_real =
            |stored: &mut StoredCalibration| stored.calibration.cameras.values().any(|camera| camera.source != "sim");
        self.real_calibration = Some(self.calibration.take_if(is_real)?);
        Some("The calibration only places the layouts' markers, since it is of the real cameras.".into())
    }

    /// A device that is plugged in still steers, since Chanter never drives a leader.
    fn replace_absent_leader(&mut self) -> Option<String> {
        let teleop = self.teleop.as_mut().filter(|teleop| !can_steer_emulator(&teleop.device))?;
        let difference = format!("The keyboard takes the place of teleop.device \"{}\".", teleop.name);
        teleop.device = TeleopDevice::Keyboard;
        teleop.name = "keyboard".into();
        Some(difference)
    }

    fn name_missing_goals(&self) -> Option<String> {
        let needed = Vec::from_iter(self.policies.values().flat_map(|policy| policy.goal_cameras()));
        let lacking = self.tasks.iter().filter(|(_, task)| needed.iter().any(|camera| task.goal[**camera].is_none()));
        let names = Vec::from_iter(lacking.map(|(name, _)| name.as_str()));
        (!self.sees_simulation() && !names.is_empty()).then(|| {
            format!("These tasks get drawn goal images, and will need their own on the real rig: {}.", names.join(", "))
        })
    }
}

fn can_steer_emulator(device: &TeleopDevice) -> bool {
    match device {
        TeleopDevice::Keyboard | TeleopDevice::Scripted => true,
        // That leader drives the real arm itself.
        TeleopDevice::SharedBus => false,
        TeleopDevice::Piper(BusAddress::SocketCan(interface)) => Path::new("/sys/class/net").join(interface).exists(),
        TeleopDevice::Piper(BusAddress::Slcan(port)) | TeleopDevice::Servos { port, .. } => Path::new(port).exists(),
        TeleopDevice::Piper(BusAddress::Sim | BusAddress::Emulated { .. }) => false,
        TeleopDevice::Gamepad => {
            let mut inputs = fs::read_dir("/dev/input").into_iter().flatten().flatten();
            inputs.any(|input| input.file_name().as_encoded_bytes().starts_with(b"js"))
        }
    }
}
