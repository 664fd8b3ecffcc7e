//! Trials on a virtual clock, judged by the simulator, on every core.
//!
//! Each has a world, an arm and a driver of its own, and they enter the ledger in the plan's order. So the results do
//! not depend on how many run at once.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::{fs, thread};

use chanter_runtime::{Blame, Fault, Motion};
use chanter_sim::Judge;
use chanter_trials::{Entry, Event, Failure, Planned, Schedule};

use super::entries::{self, EndFrames};
use super::{PendingStudy, Study};
use crate::attempt::Attempt;
use crate::launch::PolicySetup;
use crate::operator::Status;
use crate::policy::PolicyPool;
use crate::rig::Pace;
use crate::session::{Driver, EpisodeOptions, MotionOptions, Policies, Scoring, SessionOptions};
use crate::{Error, Publishers, Result, RunFolder, Session, Station, jobs};

const NO_PANIC: &str = "a job does not panic";

pub fn run(station: &Station, pending: PendingStudy, jobs: Option<usize>) -> Result<(Study, Result<()>)> {
    let launch = station.launch;
    let load = || PolicyPool::load_here(launch, 0..launch.policies.len());
    let first_pool = load()?;
    first_pool.announce(launch);
    let jobs = job_count(station, &first_pool, jobs)?;
    let publishers = Publishers::on_network_if_free(launch, &station.stop);
    let study = pending.open(launch, &first_pool)?;

    let folder = study.folder.clone();
    let schedule = study.schedule();
    // An amendment moves the trials' places in the plan, so the numbers go on after those that are taken.
    let first = study.history().amendments.last().map_or(0, |amendment| amendment.attempts);
    let waiting =
        Vec::from_iter((first..=usize::MAX).zip(launch.plan.trials()).filter(|(_, trial)| schedule.wants(trial)));
    let jobs = jobs.min(waiting.len());
    let queue = TrialQueue { study, schedule, waiting: waiting.into_iter(), running: BTreeMap::new(), failure: Ok(()) };
    let queue = Mutex::new(queue);
    let work = |pool: Result<PolicyPool>, publishers| {
        let job = Job { station, folder: &folder, publishers };
        if let Err(error) = pool.and_then(|pool| job.work(pool, &queue)) {
            queue.lock().expect(NO_PANIC).failure = Err(error);
        }
    };
    thread::scope(|scope| {
        for _ in 1..jobs {
            scope.spawn(|| work(load(), Publishers::none()));
        }
        // Only one job is published, so that the states are of one arm.
        work(Ok(first_pool), &publishers);
    });
    station.operator.clear_status();
    let TrialQueue { study, failure, .. } = queue.into_inner().expect(NO_PANIC);
    Ok((study, failure))
}

fn job_count(station: &Station, pool: &PolicyPool, asked: Option<usize>) -> Result<usize> {
    let launch = station.launch;
    let is_on_gpu = pool.is_on_gpu(launch);
    match asked {
        // While one job captures a CUDA graph, any allocation by another would spoil it.
        Some(jobs @ 2..) if is_on_gpu => Err(Error::input(format!(
            "--jobs is {jobs}, but a model runs on a GPU, which takes one job. Leave --jobs out, or set provider = \"cpu\""
        ))),
        Some(jobs) => Ok(jobs),
        None => {
            // A server's GPU would only queue the requests of several jobs.
            let are_all_on_cpu =
                pool.descriptions().filter_map(|policy| policy.placement.as_ref()).all(|placement| placement.is_cpu());
            let bundles = launch.policies.values().filter_map(PolicySetup::local_bundle);
            Ok(jobs::default_count(bundles, are_all_on_cpu && !is_on_gpu))
        }
    }
}

/// The trials that are left, each with its place in the plan, and what has been made of those that are done.
struct TrialQueue {
    study: Study,
    schedule: Schedule,
    waiting: std::vec::IntoIter<(usize, Planned)>,
    /// Those that have been handed out and are not in the ledger yet, with their entries once they have run.
    running: BTreeMap<usize, (Planned, Option<Entry>)>,
    failure: Result<()>,
}

impl TrialQueue {
    fn next(&mut self) -> Option<(usize, Planned)> {
        if self.failure.is_err() {
            return None;
        }
        let (number, trial) = self.waiting.find(|(_, trial)| self.schedule.wants(trial))?;
        self.running.insert(number, (trial, None));
        Some((number, trial))
    }

    /// Returns the number of trials in the ledger.
    fn finish(&mut self, number: usize, entry: Entry) -> Result<usize> {
        if let Some(reason) = entry.reason.clone() {
            self.study.ledger.append(entry)?;
            return Err(Error::Failed(format!(
                "trial {number} is void: {reason}\nRun the same command again to resume"
            )));
        }
        self.running.entry(number).and_modify(|(_, done)| *done = Some(entry));
        while let Some((trial, entry)) = self.take_first_if_done() {
            if self.schedule.wants(&trial) {
                self.schedule.record(trial, entry.success);
                self.study.ledger.append(entry)?;
                continue;
            }
            // It was begun before its task and condition were stopped.
            for name in entry.episode.iter().chain(&entry.frames) {
                let path = self.study.folder.path().join(name);
                fs::remove_file(&path).map_err(Error::writing(&path))?;
            }
        }
        Ok(self.study.history().trials.len())
    }

    fn take_first_if_done(&mut self) -> Option<(Planned, Entry)> {
        let mut first = self.running.first_entry()?;
        let (trial, done) = first.get_mut();
        let finished = (*trial, done.take()?);
        first.remove();
        Some(finished)
    }
}

/// One thread's share of the work.
struct Job<'a> {
    station: &'a Station<'a>,
    folder: &'a RunFolder,
    publishers: &'a Publishers,
}

impl Job<'_> {
    fn work(&self, mut pool: PolicyPool, queue: &Mutex<TrialQueue>) -> Result<()> {
        let Station { launch, operator, stop, .. } = self.station;
        let total = launch.plan.count() as u64;
        while !stop.is_requested() {
            let Some((number, trial)) = queue.lock().expect(NO_PANIC).next() else { break };
            let attempt = Attempt::new(launch, trial);
            let scene = attempt.setup.scene()?;
            let motion = attempt.motion(scene.as_ref())?;
            let options = SessionOptions {
                pace: Pace::Virtual,
                makes_folder: false,
                scene,
                policies: Policies::Reuse(Box::new(pool)),
                ..SessionOptions::for_episodes(self.folder.clone(), self.publishers)
            };
            let mut session =
                match Session::open(self.station, options, |preflight| Ok(preflight.intend(None, "follow a policy"))) {
                    Err(_) if stop.is_requested() => break,
                    session => session?,
                };
            let Some(entry) = self.run(&mut session, &attempt, motion, number)? else { break };
            pool = session.policies.take().expect("the session was given them");
            let done = queue.lock().expect(NO_PANIC).finish(number, entry)? as u64;
            operator.status(Status { done, total: Some(total), message: format!("{done} of {total} trials") });
        }
        Ok(())
    }

    /// `None` if a stop cut the trial short, which is no result.
    fn run(&self, session: &mut Session, attempt: &Attempt, motion: Motion, number: usize) -> Result<Option<Entry>> {
        let entry = entries::planned(attempt, number, &motion);
        let name = format!(
            "episodes/{number:05}-{}-{}-{}-layout{}.mcap",
            entry.task, entry.condition, entry.policy, entry.layout
        );
        // If one is there, it is of this same trial, from a run that ended before the ledger had it.
        fs::remove_file(self.folder.path().join(&name)).ok();
        let episode = Some(EpisodeOptions { name, scoring: Scoring::Simulator, setup: attempt.setup });
        let mut ends = EndFrames::default();
        let options = MotionOptions { episode, ..MotionOptions::new(motion, Driver::Policy(attempt.policy_index)) };
        let result = session.run(options, |tick, _| {
            ends.see(tick);
            ControlFlow::Continue(())
        })?;

        let entry = entries::measured(entry, &result, 0, result.ticks_done);
        let summary = result.summary;
        let episode = result.episode?;
        match &summary.fault {
            _ if summary.stopped => return Ok(None),
            // Its files are replaced when it is run again.
            Some(Fault::LinkLost(_)) => {
                return Ok(Some(Entry { event: Event::Void, reason: entry.fault.clone(), ..entry }));
            }
            Some(fault) if fault.blame() == Blame::Rig => {
                return Err(Error::Failed(format!("the simulated rig failed in trial {number}: {fault}")));
            }
            Some(fault) if fault.blame() == Blame::Policy => tracing::warn!("trial {number} is a failure: {fault}"),
            // The report counts the holds for novelty.
            _ => {}
        }
        Ok(Some(Entry {
            success: summary.is_success(result.verdict),
            mistakes: result.milestones.keys().filter(|name| *name == Judge::MISTAKE).cloned().collect(),
            milestones: result.milestones,
            failure: entry.fault.clone().map(Failure::Message),
            start_distance: result.verdict.map(|verdict| verdict.start_distance),
            final_distance: result.verdict.map(|verdict| verdict.final_distance),
            frames: ends.save(self.folder, number, self.station.launch.plan.count())?,
            episode,
            ..entry
        }))
    }
}
