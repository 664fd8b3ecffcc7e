//! Whether the arm is the configured model.

use chanter_drivers::can::CanFrame;
use chanter_drivers::piper::{Emulator, EmulatorSettings, Firmware};
use chanter_runtime::kinematics::{JointZero, Kinematics, Model};
use chanter_runtime::{Clock, JointState};
use rand::{RngExt, SeedableRng};

use crate::bench::{Bench, OVER_TABLE};

const FLANGE_FRAMES: std::ops::RangeInclusive<u16> = 0x2A2..=0x2A4;

fn bench(actual: Model, configured: Model, pose: &JointState) -> Bench {
    let settings = EmulatorSettings { model: actual, ..EmulatorSettings::default() };
    let mut bench = Bench::new(Emulator::holding(&settings, pose));
    bench.model = configured;
    bench
}

fn drop_flange_pose(bench: &Bench) {
    bench.tamper(|frame| (!FLANGE_FRAMES.contains(&frame.id)).then_some(frame));
}

#[test]
fn in_any_pose_each_model_is_accepted_as_itself_and_refused_by_name_as_any_other() {
    let mut random = rand_pcg::Pcg64::seed_from_u64(3);
    for actual in Model::ALL {
        let ranges = EmulatorSettings { model: actual, ..EmulatorSettings::default() }.kinematics().ranges().clone();
        let anywhere = std::iter::repeat_with(|| ranges.clone().map(|range| random.random_range(range)));
        for joints in std::iter::once([0.0; 6]).chain(anywhere.take(40)) {
            for configured in Model::ALL {
                let bench = bench(actual, configured, &JointState { joints, gripper: 0.0 });
                if configured == actual {
                    assert_eq!(bench.fit().unwrap().1.kinematics.joint_zero(), JointZero::Current);
                } else {
                    let message = bench.refusal();
                    assert!(message.ends_with(&format!("Set arm.model = \"{actual}\".")), "{joints:?}: {message}");
                }
            }
        }
    }
}

#[test]
fn a_pose_that_fits_no_model_is_refused() {
    let bench = Bench::over_table();
    bench.rewrite(0x2A2, |position| position[4..].copy_from_slice(&30_000i32.to_be_bytes()));
    let message = bench.refusal();
    assert!(
        message.contains("30 mm") && message.contains("fits none of piper, piper_h, piper_l, piper_x"),
        "{message}"
    );
}

#[test]
fn a_pose_that_trails_the_angles_of_a_moving_arm_is_no_mismatch() {
    let bench = Bench::over_table();
    let mut frames = 0;
    bench.tamper(move |mut frame| {
        frames += u32::from(frame.id == 0x2A2);
        if frame.id == 0x2A2 && frames < 100 {
            frame.data[4..].copy_from_slice(&30_000i32.to_be_bytes());
        }
        Some(frame)
    });
    assert!(bench.enable().is_ok());
}

#[test]
fn checking_an_arm_that_fits_takes_no_time_and_so_leaves_simulated_trials_as_they_were() {
    let bench = Bench::over_table();
    let mut arm = bench.connect().unwrap();
    let before = bench.now();
    let geometry = arm.geometry(Model::Piper, &bench).unwrap();
    assert_eq!((bench.now(), geometry.warning()), (before, None));
}

#[test]
fn an_arm_that_sends_no_flange_pose_or_only_zeros_works_with_a_warning() {
    let zero_flange_pose = |bench: &Bench| {
        bench.tamper(|frame| {
            Some(if FLANGE_FRAMES.contains(&frame.id) { CanFrame { data: [0; 8], ..frame } } else { frame })
        });
    };
    for model in Model::ALL {
        for fault in [drop_flange_pose, zero_flange_pose] {
            let [checked, enabled] = [(); 2].map(|()| bench(model, model, &OVER_TABLE));
            fault(&checked);
            let warning = checked.connect().unwrap().geometry(model, &checked).unwrap().warning().unwrap();
            assert!(warning.contains(&format!("cannot confirm that it is a {model}.")));
            fault(&enabled);
            enabled.park(enabled.enable().unwrap());
        }
    }
}

#[test]
fn without_a_flange_pose_the_wrists_limits_still_tell_most_models_apart() {
    let cases = [
        (Model::PiperX, Model::PiperH, "says: piper_x."),
        (Model::PiperX, Model::Piper, "says: piper_x."),
        (Model::PiperH, Model::PiperX, "says: piper_h or piper_l."),
        (Model::Piper, Model::PiperL, "says: piper."),
    ];
    for (actual, configured, advice) in cases {
        let bench = bench(actual, configured, &OVER_TABLE);
        drop_flange_pose(&bench);
        let message = bench.refusal();
        assert!(message.ends_with(advice), "{message}");
    }
}

#[test]
fn an_arm_whose_owner_has_narrowed_its_wrist_is_known_by_its_pose() {
    let bench = Bench::folded();
    bench.rewrite(0x473, |limits| {
        if limits[0] == 5 {
            limits[1..3].copy_from_slice(&450i16.to_be_bytes());
        }
    });
    assert_eq!(*bench.fit().unwrap().1.kinematics.ranges()[4].end(), 45f64.to_radians());
}

#[test]
fn the_firmware_decides_the_joint_zeros_unless_the_flange_pose_shows_the_others() {
    let zeros_of = |firmware, tamper: fn(&Bench)| {
        let bench = Bench::new(Emulator::new(&EmulatorSettings { firmware, ..EmulatorSettings::default() }));
        tamper(&bench);
        bench.fit().unwrap().1.kinematics.base_from_flange(&OVER_TABLE.joints)
    };
    let with = |zero| Kinematics::new(Model::Piper, zero).base_from_flange(&OVER_TABLE.joints);
    assert_eq!(zeros_of(Firmware(1, 6, 2), drop_flange_pose), with(JointZero::Early));
    assert_eq!(zeros_of(Firmware(1, 6, 3), drop_flange_pose), with(JointZero::Current));

    let report_a_later_version = |bench: &Bench| {
        bench.rewrite(0x4AF, |text| {
            if text.starts_with(b".6-2") {
                text[1] = b'8';
            }
        });
    };
    assert_eq!(zeros_of(Firmware(1, 6, 2), report_a_later_version), with(JointZero::Early));
}
