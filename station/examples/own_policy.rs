//! A policy of your own beside the scripted expert, in a simulated study.
//!
//!     cargo run --release -p chanter-station --example own_policy

use chanter_station::launch::Extensions;
use chanter_station::operator::Unattended;
use chanter_station::runtime::{Policy, PolicyError, Request, Rows, Stop};
use chanter_station::study::{self, StudyOptions};
use chanter_station::{Launch, Station};

const LAUNCH: &str = r#"
arm.bus = "sim"
network.listen = "off"
cameras.overhead = { source = "sim", width = 160, height = 120 }
policies.turn = { bundle = "custom:turn" }
policies.expert = { bundle = "builtin:expert" }
tasks.reach.seconds = 5
trials.layouts = 4
"#;

/// Turns the base at a steady speed. A real policy would look at `request.observation.frames` and `request.goal`.
struct Turn {
    radians_per_tick: f64,
}

impl Policy for Turn {
    fn act(&mut self, request: &Request) -> Result<Rows, PolicyError> {
        let mut pose = request.commanded();
        let mut rows = Rows::new();
        for _ in 0..10 {
            pose.joints[0] += self.radians_per_tick;
            rows.push(pose);
        }
        Ok(rows)
    }
}

fn main() -> chanter_station::Result<()> {
    let extensions = Extensions::default().with_policy("turn", "1", || Turn { radians_per_tick: 0.01 });
    let launch = Launch::from_text("own_policy".as_ref(), LAUNCH, &[], &extensions)?;
    let station = Station::lock(&launch, &Unattended, Stop::default())?;
    let (study, ending) = study::run(&station, &StudyOptions::default())?;
    let report = study.report().expect("a simulated study is not blind");
    for cell in &report.results().cells {
        println!("{}: {} of {}", cell.policy, cell.successes, cell.trials);
    }
    println!("the study is in {}", study.folder.path().display());
    ending
}
