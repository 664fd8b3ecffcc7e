//! The page. It asks for nothing outside itself.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{Attempt, Report, Sheet, Source, Unit, sheet};
use crate::Event;

pub fn escape(text: &str) -> String {
    let replacements = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    replacements
        .iter()
        .fold(text.replace(char::is_control, " "), |text, (letter, entity)| text.replace(*letter, entity))
}

/// A sheet with only its heading gives nothing.
fn table(sheet: &Sheet) -> String {
    const FINDINGS: [&str; 3] = [" is higher", " drops less", " is quicker"];
    if sheet.len() < 2 {
        return String::new();
    }
    let row = |cells: &Vec<String>, tag: &str| {
        let cell = |text: &String| {
            format!(
                "<{tag}{}>{}</{tag}>",
                if FINDINGS.iter().any(|finding| text.ends_with(finding)) { " class=found" } else { "" },
                escape(text.trim())
            )
        };
        format!("<tr>{}</tr>\n", cells.iter().map(cell).collect::<String>())
    };
    let body: String = sheet[1..].iter().map(|cells| row(cells, "td")).collect();
    format!("<div class=wide><table><thead>{}</thead><tbody>\n{body}</tbody></table></div>\n", row(&sheet[0], "th"))
}

impl Report {
    pub(super) fn html(&self, plots: &[(&str, String)]) -> String {
        let results = &self.results;
        let is_of_studies = !self.is_of_sheet();
        let plot = |name| {
            plots
                .iter()
                .find(|(own, _)| *own == name)
                .map(|(_, svg)| format!("<figure>{svg}</figure>\n"))
                .unwrap_or_default()
        };
        let between = |results: &crate::Results| sheet::comparisons(&results.comparisons, "condition", "policies");
        let (mut body, mut links) = (String::new(), String::new());
        let mut section = |is_wanted: bool, heading: &str, contents: &dyn Fn() -> String| {
            if is_wanted {
                let id = heading.replace(' ', "-").to_lowercase();
                links += &format!("<a href='#{id}'>{heading}</a>");
                body += &format!("<section id='{id}'><h2>{heading}</h2>\n{}</section>\n", contents());
            }
        };

        section(self.pools_cells() && !results.pooled.rates.is_empty(), "Pooled", &|| {
            let pooled = &results.pooled;
            "<p>Over all tasks and conditions, with 95% intervals that are clustered by layout.</p>".to_owned()
                + &table(&sheet::pooled_rates(&pooled.rates))
                + &table(&sheet::differences(&pooled.differences, "pooled success", Unit::Rate))
                + &table(&sheet::differences(&pooled.drop_differences, "drop from standard", Unit::Drop))
        });
        section(true, "Success rates", &|| plot("rates") + &table(&sheet::rates(results)));
        section(!results.comparisons.is_empty(), "Between policies", &|| {
            "<p>“Not separated” does not mean equal: the interval shows what is still possible.</p>".to_owned()
                + &plot("comparisons")
                + &table(&between(results))
        });
        section(!results.drops.is_empty(), "Drop from standard", &|| {
            plot("drops") + &table(&sheet::comparisons(&results.drops, "policy", "conditions"))
        });
        for (graded, heading, unit) in [
            (&results.progress, "Progress", Unit::Rate),
            (&results.seconds_to_success, "Time to success", Unit::Seconds),
        ] {
            section(graded.is_some(), heading, &|| {
                let sheets = graded.iter().flat_map(|graded| sheet::graded(graded, &heading.to_lowercase(), unit));
                let note = if unit == Unit::Seconds { "<p>A failure counts as the time limit.</p>" } else { "" };
                note.to_owned() + &sheets.map(|sheet| table(&sheet)).collect::<String>()
            });
        }
        section(!self.novelty.conditions.is_empty(), "Novelty", &|| {
            "<p>The distance of each trial's first frames from the training data, where 1 is the bank's threshold. \
             An AUROC of 0.5 is chance.</p>"
                .to_owned()
                + &table(&sheet::distances(&self.novelty))
                + "<h3>Does it foretell failure?</h3>"
                + &table(&sheet::predictions(&self.novelty))
        });
        section(!self.milestones.is_empty(), "Milestones", &|| table(&sheet::milestones(&self.milestones)));
        section(is_of_studies, "Voided attempts", &|| match &self.pessimistic {
            None => "<p>None.</p>".into(),
            Some(worst) => {
                let pooled = if self.pools_cells() { &worst.pooled.differences[..] } else { &[] };
                let comparisons =
                    table(&sheet::differences(pooled, "pooled success", Unit::Rate)) + &table(&between(worst));
                let heading = "<h3>If each had counted as a failure, in place of its rerun</h3>";
                table(&sheet::voids(self.sources.voids.iter().map(|void| &void.entry)))
                    + heading
                    + &table(&sheet::rates(worst))
                    + &comparisons
            }
        });
        let corrections = self.histories().flat_map(|history| &history.corrections);
        let rescoring = table(&sheet::corrections(corrections)) + &table(&sheet::agreements(&self.agreements));
        section(!rescoring.is_empty(), "Corrections and reviews", &|| rescoring.clone());
        section(is_of_studies, "Latency and motion", &|| table(&sheet::running(&self.policies)));
        section(true, "Methods", &|| {
            format!("<p class=methods>{}</p>{}", escape(&self.methods()), self.frozen_plans())
        });
        section(is_of_studies, "Every trial", &|| self.gallery());

        let page = include_str!("page.html");
        let notices = self.notices().iter().map(|notice| format!("<p class=notice>{}</p>\n", escape(notice))).collect();
        let title = format!("{}{}", escape(&self.title), if self.sources.is_interim { " (interim)" } else { "" });
        let parts = [
            ("title", title),
            ("headline", escape(&self.finding())),
            ("notices", notices),
            ("links", links),
            ("body", body),
        ];
        // In one pass, so that no name is taken for a place to fill.
        let pieces =
            page.split("@@").map(|piece| parts.iter().find(|(name, _)| *name == piece).map_or(piece, |(_, text)| text));
        pieces.collect()
    }

    fn frozen_plans(&self) -> String {
        let plan = |Source { name, history, .. }: &Source| {
            let settings = history.design()?.settings.iter();
            let lines: String = settings.map(|(key, value)| escape(&format!("{key} = {value}")) + "\n").collect();
            Some(format!("<details><summary>The frozen plan of {}</summary><pre>{lines}</pre></details>", escape(name)))
        };
        self.sources.studies.iter().filter_map(plan).collect()
    }

    /// A cell's pictures are data until it is opened, which keeps a large study's page quick.
    fn gallery(&self) -> String {
        let mut attempts: HashMap<_, Vec<&Attempt>> = HashMap::new();
        for attempt @ Attempt { entry, .. } in self.sources.trials.iter().chain(&self.sources.voids) {
            attempts.entry([&entry.task, &entry.condition, &entry.policy]).or_default().push(attempt);
        }
        let picture = |Attempt { entry, study, .. }: &Attempt| {
            // A ledger from elsewhere must not draw this machine's other files into the page.
            let name = Path::new(entry.frames.as_ref()?);
            let is_inside =
                name.starts_with("frames") && name.components().all(|part| matches!(part, Component::Normal(_)));
            fs::read(self.sources.studies[study.filter(|_| is_inside)?].folder.join(name))
                .ok()
                .map(|jpeg| BASE64_STANDARD.encode(jpeg))
        };
        let cells = self.results.cells.iter().map(|cell| {
            let trials = attempts[&[&cell.task, &cell.condition, &cell.policy]].iter().map(|attempt| {
                let entry = &attempt.entry;
                let outcome = if entry.event == Event::Void { "void" } else if entry.success { "success" } else { "failure" };
                json!([entry.layout, outcome, entry.reason.clone().or(entry.failure.as_ref().map(ToString::to_string)), picture(attempt)])
            });
            let (name, data) = (escape(&format!("{}, {}, {}", cell.task, cell.condition, cell.policy)), json!(Vec::from_iter(trials)).to_string());
            format!(
                "<details class=cell><summary>{name} <small>{}/{}</small></summary><script type=application/json>{}</script></details>\n",
                cell.successes,
                cell.trials,
                data.replace('<', "\\u003c")
            )
        });
        "<p>The first and the last frame of each attempt.</p>\n".to_owned() + &cells.collect::<String>()
    }
}
