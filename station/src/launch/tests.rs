use std::path::Path;

use rand::{RngExt, SeedableRng};

use super::*;

const DEMO: &str = include_str!("../../../launch/demo.toml");
const PIPER: &str = include_str!("../../../launch/piper.toml");

fn parse(text: &str, overrides: &[&str]) -> Result<Launch, String> {
    let overrides: Vec<_> = overrides.iter().map(ToString::to_string).collect();
    let source = Source::new(Path::new("lab/study.toml"), text.into(), &overrides);
    source.and_then(|source| Launch::parse(&source, &Extensions::default(), &[])).map_err(|error| error.0)
}

fn refusal(text: &str, overrides: &[&str]) -> String {
    parse(text, overrides).err().expect("it was accepted")
}

#[test]
fn a_mistake_gets_its_line_its_cause_and_the_nearest_valid_word() {
    let mistakes = [
        ("layouts = 25", "layuots = 25", "no key `trials.layuots`. Did you mean `layouts`?"),
        ("[trials]", "[trails]", "Did you mean `trials`?"),
        ("bundle = ", "bundel = ", "Did you mean `bundle`?"),
        ("layouts = 25", "layouts = \"25\"", "trials.layouts must be a whole number from 1 to 100000, not text"),
        ("layouts = 25", "layouts = 0", "from 1 to 100000"),
        ("seconds = 5", "seconds = nan", "tasks.reach.seconds must be a number"),
        ("seconds = 5", "seconds = 5,5", "not valid TOML"),
        ("\"marble\"", "\"marbel\"", "Did you mean `marble`?"),
        ("builtin:intact-reach", "builtin:intact", "builtin:intact-reach"),
        ("builtin:intact-reach", "bundles/mine", "cannot read lab/bundles/mine/bundle.json"),
        ("[conditions.standard]", "[conditions.clutter]", "`clutter` changes nothing"),
        ("[tasks.reach]", "[tasks.fetch]", "tasks.fetch.kind is missing"),
        ("[tasks.reach]", "[tasks.\"../up\"]", "goes into keys and file names"),
        ("\"station\"", "\"lab/*\"", "goes into keys and file names"),
        ("bus = \"sim\"", "bus = \"/dev/ttyACM0\"", "\"slcan:/dev/ttyACM0\""),
        ("\"tcp/127.0.0.1:7447\"", "\"localhost:7447\"", "must look like"),
    ];
    for (right, wrong, words) in mistakes {
        let line = DEMO[..DEMO.find(right).unwrap()].matches('\n').count() + 1;
        let message = refusal(&DEMO.replacen(right, wrong, 1), &[]);
        assert!(message.starts_with(&format!("lab/study.toml:{line}: ")) && message.contains(words), "{message}");
    }
}

#[test]
fn overrides_replace_and_add_keys_with_or_without_quotes() {
    let overrides =
        ["trials.layouts=7", "arm.bus=slcan:/dev/ttyACM0", "name=\"left\"", "conditions.dim.brightness = 0.2"];
    let launch = parse(DEMO, &overrides).unwrap();
    assert_eq!((launch.plan.layouts, launch.plan.seed, launch.name.as_str()), (7, 1, "left"));
    assert_eq!(launch.arm.bus, BusAddress::Slcan("/dev/ttyACM0".into()));
    assert_eq!(
        launch.conditions.last().map(|(name, condition)| (name.as_str(), condition.brightness)),
        Some(("dim", 0.2))
    );
}

#[test]
fn a_mistake_in_an_override_is_blamed_on_it() {
    assert!(refusal(DEMO, &["trials.seed=2", "trials.layout=3"]).starts_with("--set trials.layout=3: there is no key"));
    assert!(refusal(DEMO, &["trials.seed=many", "name=a"]).starts_with("--set trials.seed=many: trials.seed must be"));
    assert!(refusal(DEMO, &["trials.seed"]).contains("there is no \"=\""));
    // Typed in a shell, a path is relative to the shell's folder.
    assert!(refusal(DEMO, &["policies.intact.bundle=mine"]).contains("cannot read mine/bundle.json"));
}

#[test]
fn the_demos_conditions_are_the_presets() {
    let demo = parse(DEMO, &[]).unwrap().conditions;
    let empty_tables: String = demo.keys().map(|name| format!("[conditions.{name}]\n")).collect();
    assert_eq!(parse(&format!("arm.bus = \"sim\"\n{empty_tables}"), &[]).unwrap().conditions, demo);
}

#[test]
fn keys_add_to_a_preset_and_no_other_condition_may_equal_the_standard() {
    let control = &parse(DEMO, &["conditions.wrong_goal.distractors=2"]).unwrap().conditions["wrong_goal"];
    assert_eq!((control.goal_images, control.distractors), (chanter_sim::GoalImages::AnotherLayout, 2));
    assert!(refusal(DEMO, &["conditions.dim.brightness=1"]).contains("`dim` changes nothing"));
    assert!(refusal(DEMO, &["policies.intcat.delay_ms=300"]).contains("Did you mean `intact`?"));
}

#[test]
fn real_cameras_are_checked() {
    let fixed = parse(PIPER, &["cameras.wrist.exposure_ms=8.3", "cameras.wrist.white_balance_k=4603"]).unwrap();
    let CameraSource::Device(settings) = &fixed.cameras["wrist"].source else { panic!("it is not a RealSense") };
    assert_eq!((settings.exposure.map(|fixed| fixed.gain), settings.white_balance), (Some(None), Some(4603.0)));
    for (entry, words) in [
        ("cameras.wrist.source=realsense:000000000001", "`overhead` has this source too"),
        ("cameras.wrist.source=realsense", "source must be"),
        ("cameras.wrist.source=bag:absent.bag", "there is no file absent.bag"),
        ("cameras.wrist.source=v4l2:", "source must be"),
        ("cameras.wrist.source=/dev/video0", "v4l2:<device>"),
        ("cameras.wrist={source = \"v4l2:/dev/video0\", depth = true}", "a webcam has no depth"),
        ("cameras.wrist.focus=10", "focus"),
        ("cameras.wrist.gain=10", "set exposure_ms too"),
        ("tasks.reach.goal.wrist=absent.png", "cannot read absent.png"),
        ("calibration=absent.json", "until `chanter calibrate` has written it"),
    ] {
        assert!(refusal(PIPER, &[entry]).contains(words), "{entry}");
    }
}

#[test]
fn a_bundle_needs_its_cameras_by_name_or_by_mapping() {
    let renamed = DEMO.replace("[cameras.wrist]", "[cameras.hand]\nmount = \"wrist\"");
    assert!(refusal(&renamed, &[]).contains("needs a camera `wrist`"));
    assert!(refusal(&renamed, &["policies.intact.cameras.wrist=hnad"]).contains("Did you mean `hand`?"));
    let launch = parse(&renamed, &["policies.intact.cameras = {wrist = \"overhead\", overhead = \"hand\"}"]).unwrap();
    assert_eq!(launch.policies[0].learned().unwrap().setup.cameras, [1, 0]);
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let launch = parse(&format!("\u{feff}{}", DEMO.replace('\n', "\r\n").replace("\"sim\"", "\"SIM\"")), &[]).unwrap();
    assert_eq!((launch.arm.bus, launch.conditions), (BusAddress::Sim, parse(DEMO, &[]).unwrap().conditions));
}

#[test]
fn any_damage_gives_a_setup_or_a_message_that_names_the_file() {
    let mut random = rand_pcg::Pcg64::seed_from_u64(5);
    let scraps =
        ["[", "]", "\"", "=", ".", "\n", "#", "-", "é", "1e999", "99999999999999999999", "{", "[[a]]", "\0", " "];
    let mut refused = 0;
    for _ in 0..5000 {
        let mut text = DEMO.to_owned();
        let start = random.random_range(0..text.len());
        text.replace_range(
            start..text.len().min(start + random.random_range(0..12)),
            scraps[random.random_range(0..scraps.len())],
        );
        if let Err(message) = parse(&text, &[]) {
            assert!(message.starts_with("lab/study.toml:"), "{message}");
            refused += 1;
        }
    }
    assert!((1000..4500).contains(&refused), "{refused}");
    assert!(refusal(&format!("name = {}", "[".repeat(100_000)), &[]).contains("not valid TOML"));
}

#[test]
fn a_start_that_the_arm_cannot_take_is_refused_and_one_just_outside_is_drawn_in() {
    let start =
        |pose: &str| parse(PIPER, &[&format!("tasks.reach.start={pose}")]).map(|launch| launch.tasks[0].start.unwrap());
    assert!(start("[0, 1.3, -1, 0, 1, 0, 3.2]").unwrap_err().contains("opens the gripper to 3.2 m"));
    assert!(start("[0, 1.3, -1, 0, 1, 0, -0.02]").unwrap_err().contains("opens the gripper"));
    assert!(start("[0, 75, -57, 0, 57, 0, 0.06]").unwrap_err().contains("joint 2 at 75 rad"));
    let copied = start("[0, -0.03, -1, 0, 1, 0, 0.0704]").unwrap();
    assert_eq!((copied.joints[1], copied.gripper), (0.0, 0.07));
}

#[test]
fn a_real_rig_has_no_simulator_and_its_tasks_no_simulated_kind() {
    let launch = parse(PIPER, &["tasks.tidy.instruction=tidy up"]).unwrap();
    assert!(!launch.uses_simulator() && launch.tasks.values().all(|task| task.simulated.is_none()));
    let rig = crate::rig::Rig::open(&launch, None, crate::rig::Pace::Virtual, &Default::default());
    assert!(rig.simulation().is_none() && rig.real_clock().is_some());
    assert!(parse(PIPER, &["arm.bus=sim"]).unwrap().uses_simulator());
}

#[test]
fn reading_a_launch_file_contacts_no_server() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let launch = parse(DEMO, &[&format!("policies.served.server=tcp/{}", server.local_addr().unwrap())]).unwrap();
    assert_eq!(server.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    assert!(launch.require_work().unwrap_err().0.contains("only its server can describe the policy `served`"));
}

#[test]
fn a_word_that_is_like_no_choice_gets_no_guess() {
    let message = refusal(DEMO, &["policies.intact.provider=rocm"]);
    assert!(!message.contains("Did you mean") && message.contains("auto, tensorrt, cuda, cpu"), "{message}");
}
