//! The figures for a spreadsheet and for a paper.

use std::io;

use indexmap::IndexSet;
use serde_json::json;

use super::{Attempt, Report};
use crate::pooled::Graded;
use crate::{Comparison, Difference, Results};

/// A spreadsheet would run a name that begins like a formula.
fn name(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.into() }
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

const DIFFERENCE_HEADING: &str = "a,b,difference,low,high,p,p_adjusted,test,separated,pairs";

/// `first` has the columns before those of [`DIFFERENCE_HEADING`].
fn difference(first: &[&str], one: &Difference) -> Vec<String> {
    let names = first.iter().copied().chain([&*one.a, &one.b]).map(name);
    let numbers = [one.difference, one.interval[0], one.interval[1], one.p, one.p_adjusted];
    let test = json!(one.test).as_str().unwrap_or_default().to_owned();
    let rest = [test, one.separated.to_string(), one.pairs.unwrap_or(0).to_string()];
    names.chain(numbers.map(|number| json!(number).to_string())).chain(rest).collect()
}

fn comparison(one: &Comparison) -> Vec<String> {
    difference(&[&one.task, one.condition.as_deref().or(one.policy.as_deref()).unwrap_or_default()], &one.result)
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
    /// Every row says whether the study is unfinished, since rows get copied out alone.
    fn csv(&self, heading: &str, rows: impl Iterator<Item = Vec<String>>) -> io::Result<String> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(heading.split(',').chain(["interim"]))?;
        for row in rows {
            writer.write_record(row.into_iter().chain([self.sources.is_interim.to_string()]))?;
        }
        String::from_utf8(writer.into_inner().map_err(|error| error.into_error())?).map_err(io::Error::other)
    }

    pub(super) fn csv_files(&self) -> io::Result<Vec<(String, String)>> {
        let Results { cells, comparisons, drops, .. } = &self.results;
        let cells = cells.iter().map(|cell| {
            let names = [&cell.task, &cell.condition, &cell.policy].map(|text| name(text));
            let numbers = [cell.successes as f64, cell.trials as f64, cell.rate(), cell.interval[0], cell.interval[1]];
            [&names[..], &numbers.map(|number| number.to_string())].concat()
        });
        let heading = |shared| format!("task,{shared},{DIFFERENCE_HEADING}");
        let mut files = vec![
            ("rates.csv".into(), self.csv("task,condition,policy,successes,trials,rate,low,high", cells)?),
            ("comparisons.csv".into(), self.csv(&heading("condition"), comparisons.iter().map(comparison))?),
            ("drops.csv".into(), self.csv(&heading("policy"), drops.iter().map(comparison))?),
            ("pooled.csv".into(), self.pooled_csv()?),
            ("pooled_comparisons.csv".into(), self.pooled_comparisons_csv()?),
        ];
        if !self.is_of_sheet() {
            files.push(("trials.csv".into(), self.trials_csv()?));
        }
        Ok(files)
    }

    fn graded(&self) -> impl Iterator<Item = (&'static str, &Graded)> {
        let measures = [("progress", &self.results.progress), ("seconds_to_success", &self.results.seconds_to_success)];
        measures.into_iter().filter_map(|(measure, graded)| Some((measure, graded.as_ref()?)))
    }

    fn pooled_csv(&self) -> io::Result<String> {
        let rates = self.results.pooled.rates.iter().flat_map(|one| {
            let parts = [
                ("success", Some(&one.overall)),
                ("in_distribution", one.in_distribution.as_ref()),
                ("out_of_distribution", one.out_of_distribution.as_ref()),
                ("drop", one.drop.as_ref()),
            ];
            parts.into_iter().filter_map(|(measure, mean)| Some((measure, &one.policy, mean?)))
        });
        let means = self
            .graded()
            .flat_map(|(measure, graded)| graded.means.iter().map(move |(policy, mean)| (measure, policy, mean)));
        let rows = rates.chain(means).map(|(measure, policy, mean)| {
            let numbers = [mean.mean, mean.interval[0], mean.interval[1], mean.trials as f64, mean.layouts as f64];
            [measure.into(), name(policy)].into_iter().chain(numbers.map(|number| number.to_string())).collect()
        });
        self.csv("measure,policy,mean,low,high,trials,layouts", rows)
    }

    fn pooled_comparisons_csv(&self) -> io::Result<String> {
        let pooled = &self.results.pooled;
        let families = [("success", &pooled.differences), ("drop", &pooled.drop_differences)];
        let families =
            families.into_iter().chain(self.graded().map(|(measure, graded)| (measure, &graded.differences)));
        let rows = families.flat_map(|(measure, family)| family.iter().map(move |one| difference(&[measure], one)));
        self.csv(&format!("measure,{DIFFERENCE_HEADING}"), rows)
    }

    /// The columns are the same for every study, so that one file can be pasted under another.
    fn trials_csv(&self) -> io::Result<String> {
        const HEADING: &str = "task,condition,policy,layout,success,novelty,scene,study,attempt,date,instruction,\
            milestones,mistakes,progress,reason,correction,seconds,seconds_to_success,ticks,missed_ticks,starved_ticks,\
            guard_steps,inference_ms,smoothness,start_distance,final_distance,seed,episode,rule";
        let rows = self.sources.trials.iter().map(|Attempt { entry, study, scene, progress, .. }| {
            let reached = |is_mistake: bool| {
                let reached = entry.milestones.iter().filter(|(_, reached)| **reached).map(|(name, _)| name);
                let own = reached.filter(|name| entry.mistakes.contains(name) == is_mistake);
                name(&Vec::from_iter(own.map(String::as_str)).join("; "))
            };
            vec![
                name(&entry.task),
                name(&entry.condition),
                name(&entry.policy),
                entry.layout.to_string(),
                u8::from(entry.success).to_string(),
                optional(entry.novelty.map(|novelty| novelty.start)),
                optional(*scene),
                optional(study.map(|study| name(&self.sources.studies[study].name))),
                entry.attempt.to_string(),
                optional(entry.time.as_deref().map(name)),
                name(&entry.instruction),
                reached(false),
                reached(true),
                optional(*progress),
                name(&entry.fault.clone().unwrap_or_else(|| optional(entry.failure.as_ref()))),
                optional(entry.reason.as_deref().map(name)),
                optional(entry.seconds),
                optional(entry.seconds_to_done.filter(|_| entry.success)),
                entry.ticks.to_string(),
                entry.missed_ticks.to_string(),
                entry.starved_ticks.to_string(),
                entry.interventions.clamps().to_string(),
                optional(entry.inference_ms.map(|times| times.p50)),
                optional(entry.smoothness),
                optional(entry.start_distance),
                optional(entry.final_distance),
                entry.seed.to_string(),
                optional(entry.episode.as_deref().map(name)),
                optional(json!(self.sources.rule).as_str()),
            ]
        });
        self.csv(HEADING, rows)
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
        text += "\\bottomrule\n";
        if self.sources.is_interim {
            text +=
                &format!("\\multicolumn{{{}}}{{l}}{{Interim: the study is unfinished.}} \\\\\n", policies.len() + 2);
        }
        text + "\\end{tabular}\n"
    }
}
