//! A study written up: one HTML page, and its figures as JSON, CSV, LaTeX and SVG.

mod files;
mod html;
mod methods;
mod plot;
mod sheet;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use chanter_runtime::Percentiles;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use crate::novelty::NoveltyResults;
use crate::spreadsheet::Spreadsheet;
use crate::statistics::quantile;
use crate::{Entry, History, Outcome, Results, Stopping};
pub use sheet::Sheet;

#[derive(Serialize)]
struct Milestone {
    task: String,
    condition: String,
    policy: String,
    milestone: String,
    reached: u64,
    trials: u64,
}

/// How one policy ran, over all its trials.
#[derive(Serialize)]
pub struct PolicyTotals {
    pub name: String,
    pub settings: Value,
    /// The median of the trials' medians, the 99th percentile of theirs, and the longest of all.
    pub inference_ms: Option<Percentiles>,
    pub ticks: u64,
    pub missed_ticks: u64,
    pub starved_ticks: u64,
    /// Servo steps in which the guard limited the speed, a boundary or the lead.
    pub interventions: u64,
    /// The trials' median.
    pub smoothness: Option<f64>,
    pub voids: usize,
}

pub struct Report {
    title: String,
    history: History,
    /// Where the ledger and its pictures are. `None` for a spreadsheet.
    folder: Option<PathBuf>,
    is_paired: bool,
    stopping: Stopping,
    results: Results,
    /// With each trial that was ever voided as a failure.
    pessimistic: Option<Results>,
    milestones: Vec<Milestone>,
    novelty: NoveltyResults,
    policies: Vec<PolicyTotals>,
}

fn outcome(entry: &Entry, is_paired: bool) -> Outcome<'_> {
    let Entry { task, condition, policy, layout, success, .. } = entry;
    Outcome { task, condition, policy, layout: is_paired.then_some(*layout), success: *success }
}

impl Report {
    pub fn of_study(title: &str, folder: &Path, history: History) -> Self {
        Self::new(title, history, Some(folder.into()), true)
    }

    pub fn of_spreadsheet(title: &str, sheet: Spreadsheet) -> Self {
        let mut history = History::default();
        history.trials = sheet.trials;
        Self::new(title, history, None, sheet.has_layouts)
    }

    fn new(title: &str, history: History, folder: Option<PathBuf>, is_paired: bool) -> Self {
        let (design, stopping) = (history.design(), history.design().map(|design| design.stopping).unwrap_or_default());
        let results = Results::of(
            &Vec::from_iter(history.trials.iter().map(|entry| outcome(entry, is_paired))),
            stopping,
            design,
        );
        let pessimistic = (!history.voids.is_empty()).then(|| {
            // A void takes its rerun's place.
            let all = history
                .trials
                .iter()
                .chain(&history.voids)
                .map(|entry| ((&entry.task, &entry.condition, &entry.policy, entry.layout), outcome(entry, true)));
            Results::of(&Vec::from_iter(all.collect::<IndexMap<_, _>>().into_values()), stopping, design)
        });

        let mut counts: IndexMap<_, IndexMap<&String, [u64; 2]>> =
            results.cells.iter().map(|cell| ([&cell.task, &cell.condition, &cell.policy], IndexMap::new())).collect();
        for (entry, (name, reached)) in
            history.trials.iter().flat_map(|entry| entry.milestones.iter().map(move |milestone| (entry, milestone)))
        {
            let [times, trials] = counts[&[&entry.task, &entry.condition, &entry.policy]].entry(name).or_default();
            (*times, *trials) = (*times + u64::from(*reached), *trials + 1);
        }
        let milestones = counts.into_iter().flat_map(|(names, counts)| {
            counts.into_iter().map(move |(milestone, [reached, trials])| {
                let ([task, condition, policy], milestone) = (names.map(String::clone), milestone.clone());
                Milestone { task, condition, policy, milestone, reached, trials }
            })
        });
        let milestones = milestones.collect();
        let names: indexmap::IndexSet<_> = design
            .iter()
            .flat_map(|design| &design.policies)
            .chain(results.cells.iter().map(|cell| &cell.policy))
            .collect();
        let policies = names.into_iter().map(|name| PolicyTotals::of(name, &history)).collect();
        let novelty = NoveltyResults::of(&history.trials, &results.cells);
        Self {
            title: title.into(),
            history,
            folder,
            is_paired,
            stopping,
            results,
            pessimistic,
            milestones,
            novelty,
            policies,
        }
    }

    pub fn policies(&self) -> &[PolicyTotals] {
        &self.policies
    }

    pub fn results(&self) -> &Results {
        &self.results
    }

    pub fn to_json(&self) -> Value {
        let mut report = json!(self.results);
        report["policies"] = json!(self.policies);
        report["milestones"] = json!(self.milestones);
        report["novelty"] = json!(self.novelty);
        report["voids"] = json!(self.history.voids);
        report["voids_as_failures"] = json!(self.pessimistic);
        report["plan_hash"] = json!(self.history.design().map(|design| &design.hash));
        report["methods"] = json!(self.methods());
        report
    }

    /// For a terminal: the rates, the comparisons and the novelty. A sheet may have only its heading.
    pub fn summary(&self) -> [Sheet; 4] {
        let differences = sheet::differences(&self.results.comparisons, "condition", "policies");
        [sheet::rates(&self.results), differences, sheet::distances(&self.novelty), sheet::predictions(&self.novelty)]
    }

    /// Replaces the files of an earlier report, and gives the page's path.
    pub fn write(&self, folder: &Path) -> io::Result<PathBuf> {
        fs::create_dir_all(folder)?;
        let plots = self.plots();
        let mut all =
            vec![("report.json".into(), format!("{:#}\n", self.to_json())), ("table.tex".into(), self.latex())];
        all.extend(self.csv_files()?);
        all.extend(plots.iter().map(|(name, svg)| (format!("{name}.svg"), svg.clone())));
        all.push(("report.html".into(), self.html(&plots)));
        all.into_iter().try_for_each(|(name, contents): (String, _)| fs::write(folder.join(name), contents))?;
        Ok(folder.join("report.html"))
    }
}

impl PolicyTotals {
    fn of(name: &String, history: &History) -> Self {
        let trials = || history.trials.iter().filter(|entry| entry.policy == *name);
        let across = |share, part: fn(Percentiles) -> f64| {
            quantile(trials().filter_map(|entry| entry.inference_ms).map(part), share)
        };
        let times = || {
            Some(Percentiles {
                p50: across(0.5, |times| times.p50)?,
                p99: across(0.99, |times| times.p99)?,
                max: across(1.0, |times| times.max)?,
            })
        };
        Self {
            name: name.clone(),
            settings: history.header.policies.get(name).cloned().unwrap_or_default(),
            inference_ms: times(),
            ticks: trials().map(|entry| entry.ticks).sum(),
            missed_ticks: trials().map(|entry| entry.missed_ticks).sum(),
            starved_ticks: trials().map(|entry| entry.starved_ticks).sum(),
            interventions: trials().map(|entry| entry.interventions.clamps()).sum(),
            smoothness: quantile(trials().filter_map(|entry| entry.smoothness), 0.5),
            voids: history.voids.iter().filter(|entry| entry.policy == *name).count(),
        }
    }
}
