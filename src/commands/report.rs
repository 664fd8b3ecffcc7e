//! `chanter report`

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use chanter_input::BadInput;
use chanter_station::study::{Unblinding, read_history, title_of};
use chanter_trials::spreadsheet::{self, ColumnName, SheetError};
use chanter_trials::{LEDGER_FILE, Report, Source};
use serde_json::json;

use crate::output::{Output, table};

/// About three million rows.
const MAX_CSV_BYTES: u64 = 100 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// A study's folder, several to be joined, or a CSV file with the columns policy and success
    #[arg(value_name = "DIR_OR_CSV", required = true)]
    sources: Vec<PathBuf>,

    /// Where to write; an earlier report there is replaced [default: DIR/report, <CSV>-report, or joined-report]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// A CSV file's own headers for task, condition, policy, success or layout, as in policy=model,layout=seed+episode
    #[arg(long, value_name = "ROLE=HEADER", value_delimiter = ',')]
    columns: Vec<ColumnName>,

    /// Show a blind study's results. Its ledger records this
    #[arg(long)]
    unblind: bool,
}

/// The tables, and then the finding and what qualifies it.
pub fn summary(report: &Report) -> String {
    let tables = report.summary().into_iter().map(|sheet| table(&sheet));
    let sentences = [report.finding()].into_iter().chain(report.notices());
    tables.chain(sentences.map(|text| text.replace(char::is_control, " "))).map(|part| part + "\n").collect()
}

pub fn write(report: &Report, folder: &Path) -> Result<PathBuf> {
    report.write(folder).with_context(|| format!("cannot write the report in {}", folder.display()))
}

fn read_spreadsheet(path: &Path, columns: &[ColumnName]) -> Result<Report, BadInput> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_CSV_BYTES + 1).read_to_end(&mut bytes));
    let refuse = |problem: &str| BadInput(format!("{}: {problem}", path.display()));
    if read.map_err(|error| refuse(&format!("{error}. Name a study's folder, or a CSV file")))? as u64 > MAX_CSV_BYTES {
        return Err(refuse("it is over 100 MB. Check the path"));
    }
    if bytes.starts_with(b"PK\x03\x04") {
        return Err(refuse("it is a workbook. Save its sheet as \"CSV UTF-8\""));
    }
    let located = |error: &SheetError| {
        let line = error.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {error}", path.display())
    };
    let sheet = spreadsheet::read(&bytes, columns).map_err(|error| BadInput(located(&error)))?;
    for warning in &sheet.warnings {
        tracing::warn!("{}", located(warning));
    }
    Ok(Report::of_spreadsheet(&title_of(path), sheet))
}

fn read_studies<'a>(folders: &'a [PathBuf], arguments: &Arguments) -> Result<(Report, Vec<Unblinding<'a>>)> {
    if let Some(other) = folders.iter().find(|folder| !folder.join(LEDGER_FILE).exists()) {
        bail!(BadInput(format!(
            "{} has no {LEDGER_FILE}. Name folders that `chanter trials` wrote, or one CSV file",
            other.display()
        )));
    }
    if !arguments.columns.is_empty() {
        bail!(BadInput("--columns is for a CSV file. Leave it out".into()));
    }
    let are_titles_distinct =
        folders.iter().map(|folder| title_of(folder)).collect::<HashSet<_>>().len() == folders.len();
    let mut studies = Vec::new();
    let mut unblindings = Vec::new();
    for folder in folders {
        let name = if are_titles_distinct { title_of(folder) } else { folder.display().to_string() };
        let (history, unblinding) = read_history(folder, arguments.unblind)?;
        unblindings.extend(unblinding);
        studies.push(Source { name, folder: folder.clone(), history });
    }
    Ok((Report::of_studies(studies).map_err(|error| BadInput(error.to_string()))?, unblindings))
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let folder_of = |path: &PathBuf| if path.ends_with(LEDGER_FILE) { path.with_file_name(".") } else { path.clone() };
    let sources = Vec::from_iter(arguments.sources.iter().map(folder_of));
    let ((report, unblindings), beside) = match &sources[..] {
        [sheet] if !sheet.is_dir() => (
            (read_spreadsheet(sheet, &arguments.columns)?, Vec::new()),
            sheet.with_file_name(title_of(sheet) + "-report"),
        ),
        [study] => (read_studies(&sources, arguments)?, study.join("report")),
        _ => (read_studies(&sources, arguments)?, "joined-report".into()),
    };
    let folder = arguments.out.clone().unwrap_or(beside);
    // The report has files with such names as rates.csv, which may be the user's own.
    if !folder.join("report.json").exists() && folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        bail!(BadInput(format!(
            "{} has other files, and nothing is overwritten. Give --out a new folder",
            folder.display()
        )));
    }
    for unblinding in unblindings {
        unblinding.record("chanter report")?;
    }
    let page = write(&report, &folder)?;
    let mut result = report.to_json();
    result["report"] = json!(page);
    output.print(&result, format_args!("{}the report is {}", summary(&report), page.display()))
}
