//! A study written up: one HTML page, and its figures as JSON, CSV, LaTeX and SVG.

mod files;
mod findings;
mod html;
mod methods;
mod plot;
mod protocol;
mod sheet;
mod sources;
mod totals;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::agreement::{Agreement, agreements};
use crate::novelty::NoveltyResults;
use crate::spreadsheet::Spreadsheet;
use crate::{History, Outcome, Results};
pub use sheet::Sheet;
use sheet::Unit;
use sources::{Attempt, Sources};
pub use sources::{JoinError, Source};
use totals::Milestone;
pub use totals::PolicyTotals;

pub struct Report {
    title: String,
    sources: Sources,
    results: Results,
    /// With each trial that was ever voided as a failure.
    pessimistic: Option<Results>,
    milestones: Vec<Milestone>,
    novelty: NoveltyResults,
    policies: Vec<PolicyTotals>,
    agreements: Vec<Agreement>,
}

impl Report {
    pub fn of_study(study: Source) -> Self {
        Self::new(study.name.clone(), Sources::of_studies(vec![study]))
    }

    /// Trials of different studies are paired only where they had the same scene.
    pub fn of_studies(studies: Vec<Source>) -> Result<Self, JoinError> {
        sources::check_join(&studies)?;
        let title = Vec::from_iter(studies.iter().map(|study| &*study.name)).join(" and ");
        Ok(Self::new(title, Sources::of_studies(studies)))
    }

    pub fn of_spreadsheet(title: &str, sheet: Spreadsheet) -> Self {
        Self::new(title.into(), Sources::of_sheet(sheet))
    }

    fn new(title: String, sources: Sources) -> Self {
        let results = Results::of(&Vec::from_iter(sources.trials.iter().map(Attempt::outcome)), sources.analysis());
        let pessimistic = (!sources.voids.is_empty()).then(|| {
            // A void takes its rerun's place.
            let all = sources.trials.iter().chain(&sources.voids).map(Attempt::outcome);
            let all = all.map(|one| {
                ((one.task, one.condition, one.policy, one.layout), Outcome { progress: None, seconds: None, ..one })
            });
            Results::of(&Vec::from_iter(all.collect::<IndexMap<_, _>>().into_values()), sources.analysis())
        });
        let names =
            IndexSet::<_>::from_iter(sources.policies.keys().chain(results.cells.iter().map(|cell| &cell.policy)));
        Self {
            title,
            pessimistic,
            milestones: totals::milestones(&sources, &results.cells),
            novelty: NoveltyResults::of(sources.entries(), &results.cells),
            policies: names.into_iter().map(|name| PolicyTotals::of(name, &sources)).collect(),
            agreements: sources.studies.iter().flat_map(|study| agreements(&study.history)).collect(),
            results,
            sources,
        }
    }

    pub fn policies(&self) -> &[PolicyTotals] {
        &self.policies
    }

    pub fn results(&self) -> &Results {
        &self.results
    }

    fn histories(&self) -> impl Iterator<Item = &History> + Clone {
        self.sources.studies.iter().map(|study| &study.history)
    }

    fn is_of_sheet(&self) -> bool {
        self.sources.studies.is_empty()
    }

    /// Whether the pooled figures cover more than one task and condition.
    fn pools_cells(&self) -> bool {
        let cells = &self.results.cells;
        cells.iter().any(|cell| (&cell.task, &cell.condition) != (&cells[0].task, &cells[0].condition))
    }

    pub fn to_json(&self) -> Value {
        let mut report = json!(self.results);
        let hashes = Vec::from_iter(self.sources.designs().map(|design| &design.hash));
        report["finding"] = json!(self.finding());
        report["notices"] = json!(self.notices());
        report["interim"] = json!(self.sources.is_interim);
        report["policies"] = json!(self.policies);
        report["milestones"] = json!(self.milestones);
        report["novelty"] = json!(self.novelty);
        report["voids"] = self.sources.voids.iter().map(|void| json!(void.entry)).collect();
        report["voids_as_failures"] = json!(self.pessimistic);
        report["amendments"] = self.histories().flat_map(|history| &history.amendments).map(|one| json!(one)).collect();
        report["corrections"] =
            self.histories().flat_map(|history| &history.corrections).map(|one| json!(one)).collect();
        report["agreement"] = json!(self.agreements);
        report["plan_hash"] = json!(hashes.first().filter(|_| self.sources.studies.len() == 1));
        report["plan_differences"] = json!(self.sources.plan_differences());
        report["methods"] = json!(self.methods());
        report
    }

    /// The tables for a terminal.
    pub fn summary(&self) -> Vec<Sheet> {
        let Results { pooled, progress, seconds_to_success, comparisons, .. } = &self.results;
        let mut sheets = vec![
            sheet::rates(&self.results),
            sheet::comparisons(comparisons, "condition", "policies"),
            sheet::distances(&self.novelty),
            sheet::predictions(&self.novelty),
        ];
        if self.pools_cells() {
            sheets.push(sheet::pooled_rates(&pooled.rates));
            sheets.push(sheet::differences(&pooled.differences, "pooled success", Unit::Rate));
            sheets.push(sheet::differences(&pooled.drop_differences, "drop from standard", Unit::Drop));
        }
        for (graded, name, unit) in
            [(progress, "progress", Unit::Rate), (seconds_to_success, "time to success", Unit::Seconds)]
        {
            sheets.extend(graded.iter().flat_map(|graded| sheet::graded(graded, name, unit)));
        }
        sheets.push(sheet::agreements(&self.agreements));
        sheets.retain(|sheet| sheet.len() > 1);
        sheets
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
