//! `chanter arm commission`: measures on a real arm what Chanter's safety otherwise assumes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use chanter_runtime::{Approach, JOINTS, JointState, TICK_HZ, TICK_PERIOD};
use serde::Serialize;
use serde_json::json;

use crate::audience::NOBODY;
use crate::keyboard;
use crate::launch::ArmArguments;
use crate::output::{Output, RunFolder};
use crate::session::{self, Session};

/// rad/s, and the size of each move, rad.
const SPEED: f64 = 0.2;
const MOVE: f64 = 0.09;
/// Wide, so that a slow arm is measured and not faulted. At this speed it allows a lead of under five degrees.
const LAG_ALLOWED: Duration = Duration::from_millis(300);
/// Just off its rest, a folded arm carries its own weight.
const LIFTED: [f64; 2] = [0.3, -0.4];
/// After a stop: the time to come to rest, and the time then watched for drift.
const SETTLE: Duration = Duration::from_secs(1);
const WATCH: Duration = Duration::from_secs(2);
/// The most that an arm at rest may be off its target, and may drift, in degrees.
const TOLERANCE_DEG: [f64; 2] = [1.0, 0.2];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    arm: ArmArguments,

    /// A new folder for the report [default: runs/commission-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Where the arm came to rest, in degrees of its worst joint.
#[derive(Serialize)]
struct Rest {
    off_target_deg: f64,
    drift_deg: f64,
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let mut launch = arguments.arm.read()?;
    let configured_lag = std::mem::replace(&mut launch.limits.lag, LAG_ALLOWED);
    launch.limits.speed = launch.limits.speed.min(SPEED);
    let must_ask = super::must_ask(&launch, false, "Run it at the arm, in a terminal")?;
    let folder = RunFolder::choose(arguments.out.as_deref(), "commission".as_ref())?;
    let mut rig = super::claimed_rig(&launch)?;
    let (mut arm, envelope) = rig.connect()?;
    let (pose, firmware) = (session::survey(&rig, &mut arm, &envelope)?, arm.identity().firmware.to_string());
    let confirm = |step: &str| {
        if must_ask { keyboard::confirm(&format!("{step} Any key stops it. Go on?"), &rig.stop) } else { Ok(()) }
    };

    let lift = if pose.is_folded() { ", and it rises about 20 degrees from its rest" } else { "" };
    confirm(&format!(
        "The arm says that it is at {}. Keep your hand near its power switch.\n1/4: its motors go on{lift}.",
        session::in_degrees(&pose)
    ))?;
    let mut session = Session::enable(&rig, (arm, envelope), Vec::new(), &NOBODY, &folder)?;
    let mut home = session.station.held();
    if home.is_folded() {
        home.joints[1..3].copy_from_slice(&LIFTED);
        session.go_to(home, "a pose just off its rest")?;
    }
    confirm("2/4: each joint in turn moves 5 degrees and back, to measure its lag.")?;
    let lags_ms = (0..JOINTS).map(|joint| Ok(1000.0 * lag(&mut session, home, joint)?)).collect::<Result<Vec<_>>>()?;
    let mut report = json!({"firmware": firmware, "lag_ms": lags_ms});
    let (mut text, mut problems) = (format!("lag of each joint, feedback included: {lags_ms:.0?} ms\n"), Vec::new());
    let worst_lag = lags_ms.iter().copied().fold(0.0, f64::max);
    if worst_lag > configured_lag.as_secs_f64() * 1000.0 {
        let (configured, enough) = (configured_lag.as_millis(), (worst_lag * 0.12).ceil() * 10.0);
        problems.push(format!("its lag is above limits.lag_ms ({configured}); set that to {enough:.0}"));
    }

    let stops = [
        ("hold", "told to hold", "3/4: the shoulder moves, and is told to hold midway."),
        (
            "without_commands",
            "without commands",
            "4/4: the shoulder moves, and all commands cease midway, as if Chanter had been killed. It should stay up; be ready if it does not.",
        ),
    ];
    // After a failure a hand may be under the arm, so nothing more moves.
    for (silently, (key, when, step)) in [false, true].into_iter().zip(stops) {
        let stayed = confirm(step).and_then(|()| stop_midway(&mut session, silently)).and_then(|rest| {
            text += &format!(
                "{when}: it rests {:.2} degrees off its target, and drifts {:.2} in {WATCH:?}\n",
                rest.off_target_deg, rest.drift_deg
            );
            report[key] = json!(rest);
            if rest.off_target_deg > TOLERANCE_DEG[0] || rest.drift_deg > TOLERANCE_DEG[1] {
                bail!("it does not stay put, and Chanter's stops rely on that; check its load, and ask AgileX");
            }
            Ok(())
        });
        if let Err(problem) = stayed {
            problems.push(format!("{when}: {problem:#}"));
            break;
        }
    }
    report["problems"] = json!(problems);
    folder.write_json("commission.json", &report)?;
    output.print(
        &report,
        format_args!("{text}saved in {}; park the arm before switching it off", folder.path().display()),
    )?;
    if !problems.is_empty() {
        bail!("commissioning did not pass: {}", problems.join("; and "));
    }
    Ok(())
}

/// A move of one joint by `size`, whichever way is clear, and back if `back`.
fn nudge(session: &Session, home: JointState, joint: usize, size: f64, back: bool) -> Result<Approach> {
    let [either, or] = [-size, size].map(|change| {
        let mut away = home;
        away.joints[joint] += change;
        Approach::through(session.station.envelope(), &[home, away, home][..2 + usize::from(back)])
    });
    either.or(or).map_err(|obstacle| {
        anyhow!("joint {} has no room to move: {obstacle}. Park the arm, and start again", joint + 1)
    })
}

/// In seconds: the slope of the joint's following error against its speed. Sag is the intercept, and drops out.
fn lag(session: &mut Session, home: JointState, joint: usize) -> Result<f64> {
    let (approach, mut samples) = (nudge(session, home, joint, MOVE, true)?, Vec::new());
    session.follow_for(approach.ticks(), approach, |tick| {
        samples.push((
            tick.observation.tick as f64,
            tick.executed.joints[joint],
            tick.observation.measured.joints[joint],
        ));
    })?;
    let points = samples.windows(3).map(|around| {
        let speed = (around[2].2 - around[0].2) / (around[2].0 - around[0].0) * f64::from(TICK_HZ);
        (speed, around[1].1 - around[1].2)
    });
    let mean_speed = points.clone().map(|(speed, _)| speed).sum::<f64>() / points.len() as f64;
    let (covariance, variance) = points.fold((0.0, 0.0), |sums, (speed, error)| {
        (sums.0 + (speed - mean_speed) * error, sums.1 + (speed - mean_speed).powi(2))
    });
    if variance < 1e-4 {
        bail!("joint {} hardly moved. Check that nothing blocks it", joint + 1);
    }
    Ok(covariance / variance)
}

/// Ends a move of the shoulder at its fastest, with a hold or in silence, and watches where the arm goes.
fn stop_midway(session: &mut Session, silently: bool) -> Result<Rest> {
    let (rig, approach) = (session.rig, nudge(session, session.station.held(), 1, 2.0 * MOVE, false)?);
    let ticks = approach.moving_ticks() / 2 + 2;
    let moved =
        session.follow_for(ticks, approach, |tick| rig.tap.silence(silently && tick.observation.tick + 2 >= ticks));
    rig.tap.silence(false);
    moved?;
    let target = rig.tap.sent.take().expect("the arm has been commanded");
    let mut after = |pause: Duration| {
        for _ in 0..pause.div_duration_f64(TICK_PERIOD) as usize {
            rig.clock().sleep(TICK_PERIOD);
            if rig.stop.is_requested() {
                bail!("stopped on request");
            }
        }
        Ok(session.station.measure(rig.clock())?)
    };
    let (settled, later) = (after(SETTLE)?, after(WATCH)?);
    Ok(Rest { off_target_deg: later.distance(&target).to_degrees(), drift_deg: later.distance(&settled).to_degrees() })
}
