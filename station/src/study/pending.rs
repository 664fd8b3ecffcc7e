//! The folder in which a study begins, is resumed or is amended.

use std::fs;
use std::path::{Path, PathBuf};

use chanter_runtime::ArmKind;
use chanter_trials::{Design, Entry, Event, History, Judging, LEDGER_FILE, Ledger, LedgerError, StudyHeader};
use serde_json::json;

use super::{Study, StudyOptions, design, earlier, entries};
use crate::policy::PolicyPool;
use crate::{Error, Launch, Result, RunFolder};

/// Where a study is to be, before anything has been written.
pub struct PendingStudy {
    pub design: Design,
    pub folder: RunFolder,
    /// If the study is being resumed.
    ledger: Option<Ledger>,
    /// The reason, if its plan is to grow.
    amendment: Option<String>,
}

impl PendingStudy {
    pub fn find(launch: &Launch, arm: ArmKind, options: &StudyOptions) -> Result<Self> {
        let begun = match options.out {
            Some(folder) => Vec::from_iter(folder.join(LEDGER_FILE).exists().then(|| folder.into())),
            None => candidates(launch, arm, options.amend.is_some())?,
        };
        let is_one_of_many = options.out.is_none() && options.amend.is_none() && launch.judging == Judging::Simulator;
        for folder in begun {
            match Ledger::resume(&folder) {
                // Two simulated studies of one plan may well run side by side.
                Err(LedgerError::InUse(_)) if is_one_of_many => {}
                ledger => return Self::resume(launch, arm, folder, ledger?, options.amend),
            }
        }
        if options.amend.is_some() {
            let place = options.out.unwrap_or(launch.results_folder()).display();
            return Err(Error::input(format!("there is no study to amend in {place}. Name its folder with --out")));
        }
        design::check_language(launch)?;
        let folder = RunFolder::choose_under(launch.results_folder(), options.out, &launch.path)?;
        Ok(Self { design: design::freeze(launch, arm), folder, ledger: None, amendment: None })
    }

    fn resume(launch: &Launch, arm: ArmKind, folder: PathBuf, ledger: Ledger, reason: Option<&str>) -> Result<Self> {
        let refuse = |changes: &str, advice: &str| {
            Error::input(format!(
                "the study in {} has another plan, and nothing is overwritten: {changes}. {advice}, or give --out a new folder",
                folder.display()
            ))
        };
        let history = &ledger.history;
        let frozen = history.design().ok_or_else(|| refuse("it was begun before plans were frozen", "Report it"))?;
        let design = design::in_terms_of(history, launch, arm);
        let changes = frozen.changes(&design).join("; ");
        let beyond_additions = design::changes_beyond_additions(frozen, &design).join("; ");
        let only_adds = beyond_additions.is_empty() && design.plan().count() > frozen.plan().count();
        let amendment = match reason {
            None if changes.is_empty() => None,
            None if only_adds => return Err(refuse(&changes, "To add that to the study, pass --amend \"REASON\"")),
            None => return Err(refuse(&changes, "Change that back")),
            Some(reason) if only_adds => Some(reason.to_owned()),
            // The same command resumes a study that it has amended.
            Some(_) if changes.is_empty() && !history.amendments.is_empty() => None,
            Some(_) if beyond_additions.is_empty() => {
                return Err(Error::input(format!(
                    "the launch file adds no layout, policy, task or condition to the study in {}. Add one, or leave --amend out",
                    folder.display()
                )));
            }
            Some(_) => return Err(refuse(&beyond_additions, "An amendment can only add. Change that back")),
        };
        if amendment.is_some() {
            design::check_language(launch)?;
            let size = |design: &Design| design.layouts * design.tasks.len() * design.conditions.len();
            if history.were_results_seen() && size(&design) > size(frozen) {
                tracing::warn!(
                    "its results have been seen, so from this amendment on its report has far weaker tests. Add --dry-run to \
                     see what they can find"
                );
            }
        }
        let doing = if amendment.is_some() { "amending" } else { "resuming" };
        tracing::info!("{doing} {}, which has {} trials", folder.display(), history.trials.len());
        Ok(Self { design, folder: RunFolder::continuing(folder), ledger: Some(ledger), amendment })
    }

    /// Freezes the plan in a new ledger, or records the amendment in the study's own.
    pub fn open(self, launch: &Launch, policies: &PolicyPool) -> Result<Study> {
        let Self { design, folder, ledger, amendment } = self;
        folder.make()?;
        let descriptions = policies.descriptions().map(|description| json!(description));
        let mut header = StudyHeader {
            launch: launch.text.to_string(),
            overrides: launch.overrides.clone(),
            chanter: env!("CARGO_PKG_VERSION").into(),
            began: Some(entries::now()),
            secret: None,
            design: Some(design.clone()),
            policies: launch.policies.keys().cloned().zip(descriptions).collect(),
        };
        let is_operated = design.judging == Judging::Operator;
        let mut ledger = match ledger {
            Some(ledger) => ledger,
            None => {
                header.secret = is_operated.then(draw_secret).transpose()?;
                Ledger::create(folder.path(), &header)?
            }
        };
        chanter_episodes::remove_unnamed_episodes(&folder.path().join("episodes"));
        if is_operated {
            record_lost_attempts(&mut ledger, folder.path())?;
        }
        if amendment.is_some() {
            let study = Some(Box::new(header));
            ledger.append(Entry { reason: amendment, study, ..entries::now_for(Event::Amend) })?;
        }
        Ok(Study { design, folder, trials_before: ledger.history.trials.len(), ledger })
    }
}

fn draw_secret() -> Result<u64> {
    getrandom::u64().map_err(|error| Error::Failed(format!("cannot draw the study's secret: {error}")))
}

/// A ledger that was restored from a copy lacks the latest attempts. Their files are kept, and their numbers not reused.
fn record_lost_attempts(ledger: &mut Ledger, folder: &Path) -> Result<()> {
    let files = ["episodes", "frames"].into_iter().filter_map(|name| fs::read_dir(folder.join(name)).ok()).flatten();
    let numbers =
        files.filter_map(|file| file.ok()?.file_name().to_str()?.split(['-', '.']).next()?.parse::<u32>().ok());
    let Some(attempt) = numbers.max().map(|last| last as usize).filter(|last| *last >= ledger.history.attempts) else {
        return Ok(());
    };
    tracing::warn!(
        "the study's files go up to attempt {attempt}, and its ledger has only {} attempts, so it seems to be an older \
         copy. The trials that it lacks will be run again",
        ledger.history.attempts
    );
    Ok(ledger.append(Entry { attempt, ..entries::now_for(Event::Lost) })?)
}

/// The earlier studies that may be the one that is meant, likeliest first. A change to an operator's plan is reported;
/// a simulated study with another plan is simply another study.
fn candidates(launch: &Launch, arm: ArmKind, is_amending: bool) -> Result<Vec<PathBuf>> {
    let likelihood = |history: &History| {
        let frozen = history.design()?;
        let design = design::in_terms_of(history, launch, arm);
        let is_same = frozen.changes(&design).is_empty();
        if frozen.rig() != design.rig() {
            None
        } else if is_amending {
            Some(design::changes_beyond_additions(frozen, &design).is_empty())
        } else {
            let is_worth_asking = design.judging == Judging::Operator && history.attempts > 0;
            ((is_same || is_worth_asking) && !history.is_finished()).then_some(is_same)
        }
    };
    let studies = earlier::studies(launch)?.into_iter();
    let mut ranked = Vec::from_iter(studies.filter_map(|(folder, history)| Some((likelihood(&history)?, folder))));
    ranked.sort_by_key(|(fits, _)| !fits);
    Ok(ranked.into_iter().map(|(_, folder)| folder).collect())
}
