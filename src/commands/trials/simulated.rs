//! Trials on a virtual clock, judged by the simulator, on every core.
//!
//! Each has a world, an arm and a driver of its own, and they enter the ledger in the plan's order. So the results do
//! not depend on how many run at once.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{fs, thread};

use anyhow::{Result, bail};
use chanter_drivers::sim::Judge;
use chanter_episodes::Patience;
use chanter_policies::engine::Provider;
use chanter_policies::{Bundle, Shelf};
use chanter_runtime::{Fault, Stop, lockstep};
use chanter_trials::{Entry, Event, Planned, Schedule};
use serde_json::json;

use super::record::{self, Ends};
use super::study::{Study, Venue};
use crate::BadInput;
use crate::attempt::Attempt;
use crate::audience::{Audience, NOBODY};
use crate::claim::Claim;
use crate::launch::{Launch, PolicySetup};
use crate::monitor::Monitors;
use crate::output::RunFolder;
use crate::policy::{Description, Loaded};
use crate::rig::{Pace, Rig};
use crate::sinks::{self, Sinks};
use crate::terminal::Progress;

/// Each job has its own copy of the bundles, so above this many bytes of graphs there is one job.
const LARGE_BUNDLES: u64 = 300_000_000;

/// One thread's policies.
struct Job<'a> {
    launch: &'a Launch,
    policies: Vec<(Loaded, Description)>,
    monitors: Monitors<'a>,
}

/// The trials that are left, each with its place in the plan, and what has been made of those that are done.
struct Queue<'a> {
    study: Study<'a>,
    schedule: Schedule,
    waiting: std::vec::IntoIter<(usize, Planned)>,
    /// Those that have been handed out and are not in the ledger yet, with their entries once they have run.
    running: BTreeMap<usize, (Planned, Option<Entry>)>,
    progress: Progress,
    failure: Result<()>,
}

pub fn run(venue: Venue<'_>, jobs: Option<usize>) -> Result<(Study<'_>, Result<()>)> {
    let launch = venue.launch;
    let mut first = Job::load(launch)?;
    first.policies.iter().zip(launch.policies.keys()).for_each(|((_, description), name)| description.announce(name));
    let descriptions: Vec<_> = first.policies.iter().map(|(_, description)| description.clone()).collect();
    let is_on_gpu =
        first.monitors.is_on_gpu
            || launch.policies.values().zip(&descriptions).any(|(setup, description)| {
                setup.local_bundle().is_some() && description.provider != Some(Provider::Cpu)
            });
    // While one job captures a CUDA graph, any allocation by another would spoil it.
    if let Some(jobs @ 2..) = jobs.filter(|_| is_on_gpu) {
        bail!(BadInput(format!(
            "--jobs is {jobs}, but a model runs on a GPU, which takes one job. Leave --jobs out, or set provider = \"cpu\""
        )));
    }
    let stop = &Claim::take(launch)?.stop;
    let (audience, study) = (Audience::on_network_if_free(launch, stop), venue.open(&descriptions)?);

    let (schedule, folder) = (study.schedule(), &RunFolder::continuing(study.folder.path().into()));
    // A kill can leave the file of an episode that had no tick and no name yet.
    let files = fs::read_dir(folder.path().join("episodes")).into_iter().flatten().flatten();
    for unnamed in files.filter(|file| file.file_name().to_string_lossy().starts_with(".tmp")) {
        fs::remove_file(unnamed.path())?;
    }
    let waiting = Vec::from_iter(launch.plan.trials().enumerate().filter(|(_, trial)| schedule.wants(trial)));
    let jobs = jobs.unwrap_or_else(|| if is_on_gpu { 1 } else { usual_jobs(launch, &descriptions) }).min(waiting.len());
    let progress = Progress::new(Some(launch.plan.count() as u64));
    let queue = Mutex::new(Queue {
        study,
        schedule,
        waiting: waiting.into_iter(),
        running: BTreeMap::new(),
        progress,
        failure: Ok(()),
    });
    let lock = || queue.lock().expect("a job does not panic");
    let work = |job: &mut Job, audience: &Audience| {
        while !stop.is_requested() {
            let Some((number, trial)) = lock().next() else { break };
            let Some(entry) = job.run(&Attempt::new(launch, trial), number, folder, audience, stop)? else { break };
            lock().finish(number, entry)?;
        }
        Ok(())
    };
    let settle = |worked: Result<()>| worked.unwrap_or_else(|error| lock().failure = Err(error));
    thread::scope(|scope| {
        for _ in 1..jobs {
            scope.spawn(|| settle(Job::load(launch).and_then(|mut job| work(&mut job, &NOBODY))));
        }
        // Only one job is published, so that the states are of one arm.
        settle(work(&mut first, &audience));
    });
    let Queue { study, failure, .. } = queue.into_inner().expect("a job does not panic");
    Ok((study, failure))
}

fn usual_jobs(launch: &Launch, descriptions: &[Description]) -> usize {
    let bundles = launch.policies.values().filter_map(PolicySetup::local_bundle).flat_map(Bundle::graph_sizes);
    let is_on_cpu =
        descriptions.iter().all(|description| description.provider.is_none_or(|provider| provider == Provider::Cpu));
    if is_on_cpu && bundles.sum::<u64>() < LARGE_BUNDLES {
        thread::available_parallelism().map_or(1, usize::from)
    } else {
        1
    }
}

impl Queue<'_> {
    fn next(&mut self) -> Option<(usize, Planned)> {
        let (number, trial) =
            self.waiting.find(|(_, trial)| self.schedule.wants(trial)).filter(|_| self.failure.is_ok())?;
        self.running.insert(number, (trial, None));
        Some((number, trial))
    }

    fn finish(&mut self, number: usize, entry: Entry) -> Result<()> {
        if let Some(reason) = entry.reason.clone() {
            self.study.append(entry)?;
            bail!("trial {number} is void: {reason}\nThe same command goes on");
        }
        self.running.entry(number).and_modify(|(_, done)| *done = Some(entry));
        while let Some((trial, Some(entry))) =
            self.running.first_entry().filter(|first| first.get().1.is_some()).map(|first| first.remove())
        {
            if self.schedule.wants(&trial) {
                self.schedule.record(trial, entry.success);
                self.study.append(entry)?;
            } else {
                // It was begun before its task and condition were stopped.
                entry
                    .episode
                    .iter()
                    .chain(&entry.frames)
                    .try_for_each(|name| fs::remove_file(self.study.folder.path().join(name)))?;
            }
        }
        let done = self.study.ledger.history.trials.len();
        self.progress.show(done as u64, format!("{done} of {} trials", self.study.launch.plan.count()));
        Ok(())
    }
}

impl<'a> Job<'a> {
    fn load(launch: &'a Launch) -> Result<Self> {
        let mut shelf = Shelf::default();
        let policies = launch.policies.values().map(|setup| Loaded::load(&mut shelf, &setup.without_deadline()));
        Ok(Self {
            launch,
            policies: policies.collect::<Result<_, _>>()?,
            monitors: Monitors::load(launch, 0..launch.policies.len())?,
        })
    }

    /// `None` if a stop cut it short, which is no result.
    fn run(
        &mut self,
        attempt: &Attempt,
        number: usize,
        folder: &RunFolder,
        audience: &Audience,
        stop: &Stop,
    ) -> Result<Option<Entry>> {
        let (launch, index) =
            (self.launch, self.launch.policies.get_index_of(attempt.policy.0).expect("it is the launch file's"));
        let (policy, description) = &mut self.policies[index];
        let mut rig = Rig::open(launch, attempt.stage.scene()?, Pace::Virtual, stop);
        let (cameras, simulation) = (rig.open_cameras()?, rig.simulation.clone());
        let (arm, envelope) = rig.connect()?;
        rig.check_calibration(&envelope, &cameras)?;
        let assignment = attempt.assignment(&simulation.scene())?;
        let mut header = sinks::header(launch, &cameras, &assignment, json!({}));
        attempt.describe(&mut header.context, description, "lockstep");
        let mut station = match rig.enable(arm, envelope, cameras) {
            Err(_) if stop.is_requested() => return Ok(None),
            station => station?,
        };

        let entry = record::entry(attempt, number, &assignment);
        let episode = format!(
            "episodes/{number:05}-{}-{}-{}-layout{}.mcap",
            entry.task, entry.condition, entry.policy, entry.layout
        );
        // If one is there, it is of this same trial, from a run that ended before the ledger had it.
        fs::remove_file(folder.path().join(&episode)).ok();
        let mut sinks = Sinks::open(audience, folder, &episode, header, launch.recording.then_some(Patience::Wait))?;
        let (mut judge, mut ends) = (Judge::default(), Ends::default());
        let mut watch = self.monitors.watch(index, 0.0, false);
        let mut summary = policy.lend(&simulation, &launch.limits, |policy| {
            lockstep::run(&mut station, rig.clock(), policy, &assignment, |tick| {
                simulation.show(&mut judge);
                ends.see(&tick);
                watch.see(tick, |tick| sinks.take(tick))
            })
        });

        let (verdict, novelty) = (judge.verdict(), watch.finish(&mut summary));
        let mut entry = Entry {
            success: verdict.success && summary.fault.is_none(),
            milestones: judge.milestones().map(|(name, reached)| (name.into(), reached)).collect(),
            failure: summary.fault.as_ref().map(ToString::to_string),
            start_distance: Some(verdict.start_distance),
            final_distance: Some(verdict.final_distance),
            novelty,
            frames: ends.save(folder, number, launch.plan.count())?,
            ..record::measured(entry, &summary)
        };
        entry.episode = sinks.finish(&json!(entry), summary.fault.is_some())?;
        match summary.fault {
            _ if summary.stopped => return Ok(None),
            Some(Fault::Novel { .. }) => {} // The report counts these.
            Some(fault) if fault.is_policys() => tracing::warn!("trial {number} is a failure: {fault}"),
            Some(fault @ Fault::LinkLost(_)) => {
                // Its files are replaced when it is run again.
                (entry.episode, entry.frames, entry.failure) = (None, None, None);
                (entry.event, entry.reason) = (Event::Void, Some(fault.to_string()));
            }
            Some(fault) => bail!("the simulated rig failed in trial {number}: {fault}"),
            None => {}
        }
        Ok(Some(entry))
    }
}
