//! The codec against frames made and read by the vendor's SDK.

use chanter_drivers::can::CanFrame;
use chanter_drivers::piper::{
    ArmStatus, DriverState, Feedback, Forbidden, GripperParameters, GripperState, HostFrame, JointLimits, Request,
};
use rand::{RngExt, SeedableRng};
use serde_json::Value;

/// A case's name, its frame, and its fields in the SDK's order.
fn cases(direction: &str) -> Vec<(String, CanFrame, Vec<i64>)> {
    let vectors: Value = serde_json::from_str(include_str!("vectors/piper_can.json")).unwrap();
    let chosen = vectors["cases"].as_array().unwrap().iter().filter(|case| case["direction"] == direction);
    let cases = chosen.map(|case| {
        let data = u64::from_str_radix(case["data_hex"].as_str().unwrap(), 16).unwrap().to_be_bytes();
        let fields = case["fields"].as_object().unwrap().values().map(|value| value.as_f64().unwrap() as i64);
        (
            case["name"].as_str().unwrap().into(),
            CanFrame { id: case["can_id"].as_u64().unwrap() as u16, data },
            fields.collect(),
        )
    });
    cases.collect()
}

fn limits(fields: &[i64]) -> JointLimits {
    JointLimits { joint: fields[0] as u8, max: fields[1] as i16, min: fields[2] as i16, speed: fields[3] as u16 }
}

fn gripper_parameters(fields: &[i64]) -> GripperParameters {
    GripperParameters {
        leader_stroke_percent: fields[0] as u8,
        range_mm: fields[1] as u8,
        leader_friction: fields[2] as u8,
    }
}

fn expected_from_host(id: u16, fields: &[i64]) -> HostFrame {
    let byte = |index: usize| fields[index] as u8;
    let pair = || [fields[0] as i32, fields[1] as i32];
    let forbidden = HostFrame::Forbidden;
    HostFrame::Request(match (id, fields) {
        (0x150, [1, ..]) => Request::EmergencyStop,
        (0x150, [2, ..]) => Request::Reset,
        (0x150, _) => Request::Teach { operation: byte(2) },
        (0x151, [_, _, _, 0xAD, ..]) => {
            return forbidden(Forbidden::UnplannedMode { control: byte(0), movement: byte(1), speed_percent: byte(2) });
        }
        (0x151, _) => Request::Mode { control: byte(0), movement: byte(1), speed_percent: byte(2), mount: byte(5) },
        (0x152..=0x154, _) => Request::PoseTarget { pair: (id - 0x152) as u8, values: pair() },
        (0x155..=0x157, _) => Request::JointTarget { pair: (id - 0x155) as u8, angles: pair() },
        (0x159, [.., 0xAE]) => return forbidden(Forbidden::RezeroGripper),
        (0x159, &[opening, effort, code, _]) => Request::Gripper {
            opening: opening as i32,
            effort: effort as u16,
            enable: code % 2 == 1,
            clear_error: code >= 2,
        },
        (0x15A..=0x15F, _) => return forbidden(Forbidden::MitTarget),
        (0x470, _) => Request::Role { role: byte(0), offsets: [byte(1), byte(2), byte(3)] },
        (0x471, [_, 1]) => Request::Disable { joint: byte(0) },
        (0x471, _) => Request::Enable { joint: byte(0) },
        (0x472, [_, 1]) => Request::QueryLimits { joint: byte(0) },
        (0x472, _) => Request::QueryAcceleration { joint: byte(0) },
        (0x474, _) => Request::SetLimits(limits(fields)),
        (0x475, [_, 0xAE, ..]) => return forbidden(Forbidden::RezeroJoint { joint: byte(0) }),
        (0x475, [.., 0xAE]) => Request::ClearErrors { joint: byte(0) },
        (0x475, _) => Request::SetAcceleration { joint: byte(0), acceleration: fields[3] as u16 },
        (0x477, [2, ..]) => Request::QueryCollisionLevels,
        (0x477, _) => Request::QueryGripperParameters,
        (0x47A, _) => Request::SetCollisionLevels(std::array::from_fn(byte)),
        (0x47D, _) => Request::SetGripperParameters(gripper_parameters(fields)),
        (0x4AF, _) => Request::QueryFirmware,
        _ => panic!("no expectation for {id:#X}"),
    })
}

fn expected_from_arm(id: u16, fields: &[i64]) -> Feedback {
    let byte = |index: usize| fields[index] as u8;
    let pair = || [fields[0] as i32, fields[1] as i32];
    match id {
        0x2A1 => Feedback::Status(ArmStatus {
            control: byte(0),
            status: byte(1),
            movement: byte(2),
            teach: byte(3),
            moving: byte(4),
            trajectory_point: byte(5),
            over_limit: (fields[6] >> 8) as u8,
            link_lost: byte(6),
        }),
        0x2A2..=0x2A4 => Feedback::Pose { pair: (id - 0x2A2) as u8, values: pair() },
        0x2A5..=0x2A7 => Feedback::Joints { pair: (id - 0x2A5) as u8, angles: pair() },
        0x2A8 => {
            Feedback::Gripper(GripperState { opening: fields[0] as i32, effort: fields[1] as i16, flags: byte(2) })
        }
        0x251..=0x256 => Feedback::Motor {
            index: (id - 0x251) as u8,
            speed: fields[0] as i16,
            current: fields[1] as i16,
            position: fields[2] as i32,
        },
        0x261..=0x266 => Feedback::Driver {
            index: (id - 0x261) as u8,
            state: DriverState {
                voltage: fields[0] as u16,
                driver_celsius: fields[1] as i16,
                motor_celsius: fields[2] as i8,
                flags: byte(3),
                bus_current: fields[4] as u16,
            },
        },
        0x473 => Feedback::Limits(limits(fields)),
        0x476 => Feedback::Acknowledgement { setting: byte(0), zeroed: byte(1) },
        0x47B => Feedback::CollisionLevels(std::array::from_fn(byte)),
        0x47C => Feedback::Acceleration { joint: byte(0), acceleration: fields[1] as u16 },
        0x47E => Feedback::GripperParameters(gripper_parameters(fields)),
        _ => panic!("no expectation for {id:#X}"),
    }
}

#[test]
fn frames_to_the_arm_match_the_sdks() {
    let cases = [cases("host_to_arm"), cases("leader_to_bus")].concat();
    assert_eq!(cases.len(), 47);
    for (name, frame, fields) in cases {
        let expected = expected_from_host(frame.id, &fields);
        assert_eq!(HostFrame::decode(&frame), Some(expected), "{name}");
        if let HostFrame::Request(request) = expected {
            assert_eq!(request.encode(), frame, "{name}");
        }
    }
}

#[test]
fn frames_from_the_arm_match_the_sdks() {
    let cases = cases("arm_to_host");
    assert_eq!(cases.len(), 36);
    for (name, frame, fields) in cases {
        let expected = expected_from_arm(frame.id, &fields);
        assert_eq!(Feedback::decode(&frame), Some(expected), "{name}");
        assert_eq!(expected.encode(), frame, "{name}");
    }
}

#[test]
fn any_bytes_decode_and_what_decodes_survives_a_round_trip() {
    let mut random = rand_pcg::Pcg64::seed_from_u64(3);
    let mut decoded = 0;
    for _ in 0..500_000 {
        let data = [(); 8].map(|()| [0, 1, 2, 4, 0xAD, 0xAE, random.random()][random.random_range(0..7)]);
        let frame = CanFrame { id: random.random_range(0x140..0x4B0), data };
        if let Some(feedback) = Feedback::decode(&frame) {
            assert_eq!(Feedback::decode(&feedback.encode()), Some(feedback));
            decoded += 1;
        }
        if let Some(HostFrame::Request(request)) = HostFrame::decode(&frame) {
            assert_eq!(HostFrame::decode(&request.encode()), Some(HostFrame::Request(request)));
            decoded += 1;
        }
    }
    assert!(decoded > 15_000);
}

#[test]
fn mit_mode_cannot_be_encoded() {
    for value in 0..=u8::MAX {
        let mode = Request::Mode { control: 1, movement: value, speed_percent: value, mount: value };
        for request in [
            mode,
            Request::JointTarget { pair: value, angles: [0; 2] },
            Request::PoseTarget { pair: value, values: [0; 2] },
        ] {
            assert!(matches!(HostFrame::decode(&request.encode()), Some(HostFrame::Request(_))), "{request:?}");
        }
    }
}
