//! `chanter report`

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use chanter_input::BadInput;
use chanter_station::study::{read_history, title_of};
use chanter_trials::{LEDGER_FILE, Report, is_standard, spreadsheet};
use serde_json::json;

use crate::output::{Output, table};

/// About three million rows.
const MAX_CSV_BYTES: u64 = 100 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// A study's folder, or a CSV file with the columns task, condition, policy, success and perhaps layout
    #[arg(value_name = "DIR_OR_CSV")]
    source: PathBuf,

    /// Where to write; an earlier report there is replaced [default: DIR/report, or <CSV>-report]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Show a blind study's results. Its ledger records this
    #[arg(long)]
    unblind: bool,
}

/// The rates, and the comparisons if there are any.
pub fn summary(report: &Report) -> String {
    Vec::from_iter(report.summary().iter().filter(|sheet| sheet.len() > 1).map(|sheet| table(sheet) + "\n")).concat()
}

pub fn write(report: &Report, folder: &Path) -> Result<PathBuf> {
    report.write(folder).with_context(|| format!("cannot write the report in {}", folder.display()))
}

fn read_spreadsheet(path: &Path) -> Result<Report, BadInput> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_CSV_BYTES + 1).read_to_end(&mut bytes));
    let refuse = |problem: &str| BadInput(format!("{}: {problem}", path.display()));
    if read.map_err(|error| refuse(&format!("{error}. Name a study's folder, or a CSV file")))? as u64 > MAX_CSV_BYTES {
        return Err(refuse("it is over 100 MB. Check the path"));
    }
    if bytes.starts_with(b"PK\x03\x04") {
        return Err(refuse("it is a workbook. Save its sheet as \"CSV UTF-8\""));
    }
    let sheet = spreadsheet::read(&bytes).map_err(|error| {
        let line = error.line.map(|line| format!(":{line}")).unwrap_or_default();
        BadInput(format!("{}{line}: {error}", path.display()))
    })?;
    for line in sheet.unpaired.iter().take(10) {
        tracing::warn!(
            "{}:{line}: no other row has its layout, so it is in the rates but in no comparison",
            path.display()
        );
    }
    let mut conditions = sheet.trials.iter().map(|trial| &trial.condition);
    if conditions.clone().any(|name| *name != sheet.trials[0].condition) && !conditions.any(|name| is_standard(name)) {
        tracing::warn!("no condition is called standard, so no drop from it is reported");
    }
    Ok(Report::of_spreadsheet(&title_of(path), sheet))
}

pub fn run(arguments: &Arguments, output: Output) -> Result<()> {
    let source = match &arguments.source {
        ledger if ledger.ends_with(LEDGER_FILE) => ledger.with_file_name("."),
        source => source.clone(),
    };
    let (report, beside) = if source.is_dir() {
        if !source.join(LEDGER_FILE).exists() {
            bail!(BadInput(format!(
                "{} has no {LEDGER_FILE}. Name a folder that `chanter trials` wrote, or a CSV file",
                source.display()
            )));
        }
        let history = read_history(&source, arguments.unblind, "chanter report")?;
        (Report::of_study(&title_of(&source), &source, history), source.join("report"))
    } else {
        (read_spreadsheet(&source)?, source.with_file_name(title_of(&source) + "-report"))
    };
    let folder = arguments.out.clone().unwrap_or(beside);
    // The report has files with such names as rates.csv, which may be the user's own.
    if !folder.join("report.json").exists() && folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        bail!(BadInput(format!(
            "{} has other files, and nothing is overwritten. Give --out a new folder",
            folder.display()
        )));
    }
    let page = write(&report, &folder)?;
    let mut result = report.to_json();
    result["report"] = json!(page);
    output.print(&result, format_args!("{}the report is {}", summary(&report), page.display()))
}
