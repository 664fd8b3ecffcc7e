//! The figures for a spreadsheet and for a paper.

use std::io;

use indexmap::IndexSet;
use serde_json::json;

use super::Report;
use crate::Comparison;

/// A spreadsheet would run a name that begins like a formula.
fn name(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.into() }
}

fn csv(heading: &str, rows: impl Iterator<Item = Vec<String>>) -> io::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(heading.split(','))?;
    rows.into_iter().try_for_each(|row| writer.write_record(row))?;
    String::from_utf8(writer.into_inner().map_err(|error| error.into_error())?).map_err(io::Error::other)
}

fn differences(shared: &str, comparisons: &[Comparison]) -> io::Result<String> {
    let rows = comparisons.iter().map(|one| {
        let names = [&one.task, one.condition.as_ref().or(one.policy.as_ref()).unwrap_or(&one.task), &one.a, &one.b]
            .map(|text| name(text));
        let numbers = [one.difference, one.interval[0], one.interval[1], one.p, one.p_adjusted]
            .map(|number| json!(number).to_string());
        let test = json!(one.test).as_str().unwrap_or_default().to_owned();
        [&names[..], &numbers, &[test, one.separated.to_string(), one.pairs.unwrap_or(0).to_string()]].concat()
    });
    csv(&format!("task,{shared},a,b,difference,low,high,p,p_adjusted,test,separated,pairs"), rows)
}

fn tex(text: &str) -> String {
    let escape = |letter: char| match letter {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{letter}"),
        '\\' => "\\textbackslash{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '<' | '>' | '|' => format!("${letter}$"),
        // After the end of a row, these would be read as its options.
        '[' | ']' | '*' => format!("{{{letter}}}"),
        letter if letter.is_control() => " ".into(),
        letter => letter.into(),
    };
    text.chars().map(escape).collect()
}

impl Report {
    pub(super) fn csv_files(&self) -> io::Result<Vec<(String, String)>> {
        let cells = self.results.cells.iter().map(|cell| {
            let names = [&cell.task, &cell.condition, &cell.policy].map(|text| name(text));
            let numbers = [cell.successes as f64, cell.trials as f64, cell.rate(), cell.interval[0], cell.interval[1]];
            [&names[..], &numbers.map(|number| number.to_string())].concat()
        });
        let mut files = vec![
            ("rates.csv".into(), csv("task,condition,policy,successes,trials,rate,low,high", cells)?),
            ("comparisons.csv".into(), differences("condition", &self.results.comparisons)?),
            ("drops.csv".into(), differences("policy", &self.results.drops)?),
        ];
        if self.folder.is_some() {
            let trials = self.history.trials.iter().map(|entry| {
                let names = [&entry.task, &entry.condition, &entry.policy].map(|text| name(text));
                let novelty = entry.novelty.map(|novelty| novelty.start.to_string()).unwrap_or_default();
                [&names[..], &[entry.layout.to_string(), u8::from(entry.success).to_string(), novelty]].concat()
            });
            files.push(("trials.csv".into(), csv("task,condition,policy,layout,success,novelty", trials)?));
        }
        Ok(files)
    }

    /// A column for each policy. It needs the booktabs package.
    pub(super) fn latex(&self) -> String {
        let policies: IndexSet<_> = self.policies.iter().map(|policy| &policy.name).collect();
        let heading: String = policies.iter().map(|policy| format!(" & {}", tex(policy))).collect();
        let mut text = format!(
            "% Successes, and the rate with its 95% Wilson interval. Needs \\usepackage{{booktabs}}.\n\
             \\begin{{tabular}}{{ll{}}}\n\\toprule\nTask & Condition{heading} \\\\\n\\midrule\n",
            "r".repeat(policies.len())
        );
        for row in self.results.cells.chunk_by(|a, b| (&a.task, &a.condition) == (&b.task, &b.condition)) {
            text += &format!("{} & {}", tex(&row[0].task), tex(&row[0].condition));
            for cell in policies.iter().map(|policy| row.iter().find(|cell| cell.policy == **policy)) {
                text += &cell.map_or(" & --".into(), |cell| {
                    let [rate, low, high] =
                        [cell.rate(), cell.interval[0], cell.interval[1]].map(|share| share * 100.0);
                    format!(" & {}/{}, {rate:.0}\\% [{low:.0}, {high:.0}]", cell.successes, cell.trials)
                });
            }
            text += " \\\\\n";
        }
        text + "\\bottomrule\n\\end{tabular}\n"
    }
}
