//! The page. It asks for nothing outside itself.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{Report, Sheet, sheet};
use crate::{Entry, Event, Stopping};

pub fn escape(text: &str) -> String {
    let replacements = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    replacements
        .iter()
        .fold(text.replace(char::is_control, " "), |text, (letter, entity)| text.replace(*letter, entity))
}

fn table(sheet: &Sheet) -> String {
    let row = |cells: &Vec<String>, tag: &str| {
        let cell = |text: &String| {
            format!(
                "<{tag}{}>{}</{tag}>",
                if text.ends_with(" is higher") { " class=found" } else { "" },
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
        let (results, history) = (&self.results, &self.history);
        let plot = |name| {
            plots
                .iter()
                .find(|(own, _)| *own == name)
                .map(|(_, svg)| format!("<figure>{svg}</figure>\n"))
                .unwrap_or_default()
        };
        let between = |results: &crate::Results| sheet::differences(&results.comparisons, "condition", "policies");
        let (mut body, mut links) = (String::new(), String::new());
        let mut section = |is_wanted: bool, heading: &str, contents: &dyn Fn() -> String| {
            if is_wanted {
                let id = heading.replace(' ', "-").to_lowercase();
                links += &format!("<a href='#{id}'>{heading}</a>");
                body += &format!("<section id='{id}'><h2>{heading}</h2>\n{}</section>\n", contents());
            }
        };

        section(true, "Success rates", &|| plot("rates") + &table(&sheet::rates(results)));
        section(!results.comparisons.is_empty(), "Between policies", &|| {
            "<p>“Not separated” does not mean equal: the interval shows what is still possible.</p>".to_owned()
                + &plot("comparisons")
                + &table(&between(results))
        });
        section(!results.drops.is_empty(), "Drop from standard", &|| {
            plot("drops") + &table(&sheet::differences(&results.drops, "policy", "conditions"))
        });
        section(!self.novelty.conditions.is_empty(), "Novelty", &|| {
            "<p>The distance of each trial's first frames from the training data, where 1 is the bank's threshold. \
             An AUROC of 0.5 is chance.</p>"
                .to_owned()
                + &table(&sheet::distances(&self.novelty))
                + "<h3>Does it foretell failure?</h3>"
                + &table(&sheet::predictions(&self.novelty))
        });
        section(!self.milestones.is_empty(), "Milestones", &|| table(&sheet::milestones(&self.milestones)));
        section(self.folder.is_some(), "Voided attempts", &|| match &self.pessimistic {
            None => "<p>None.</p>".into(),
            Some(worst) => {
                let comparisons = if worst.comparisons.is_empty() { String::new() } else { table(&between(worst)) };
                let heading = "<h3>If each had counted as a failure, in place of its rerun</h3>";
                table(&sheet::voids(&history.voids)) + heading + &table(&sheet::rates(worst)) + &comparisons
            }
        });
        section(self.folder.is_some(), "Latency and motion", &|| table(&sheet::running(&self.policies)));
        section(true, "Methods", &|| format!("<p class=methods>{}</p>{}", escape(&self.methods()), self.frozen_plan()));
        section(self.folder.is_some(), "Every trial", &|| self.gallery());

        let page = include_str!("page.html");
        let parts =
            [("title", escape(&self.title)), ("headline", escape(&self.headline())), ("links", links), ("body", body)];
        // In one pass, so that no name is taken for a place to fill.
        let pieces =
            page.split("@@").map(|piece| parts.iter().find(|(name, _)| *name == piece).map_or(piece, |(_, text)| text));
        pieces.collect()
    }

    fn headline(&self) -> String {
        let (trials, comparisons) = (self.history.trials.len(), &self.results.comparisons);
        let planned = self.history.design().iter().map(|design| design.plan().count()).sum();
        let count = match self.stopping {
            _ if trials >= planned => format!("{trials} trials."),
            Stopping::Anytime => format!("{trials} trials, of at most {planned}."),
            Stopping::Fixed => {
                format!("UNFINISHED: {trials} of {planned} trials. The tests are valid only once all have been run.")
            }
        };
        let place = self.history.design().filter(|design| !design.is_real).map_or("", |_| " In simulation.");
        match comparisons.iter().filter(|one| one.separated).count() {
            _ if comparisons.is_empty() => format!("{count}{place}"),
            0 => format!("{count}{place} The policies are not separated in any comparison."),
            found => {
                format!("{count}{place} The policies are separated in {found} of {} comparisons.", comparisons.len())
            }
        }
    }

    fn frozen_plan(&self) -> String {
        let Some(design) = self.history.design() else { return String::new() };
        let lines: String =
            design.settings.iter().map(|(key, value)| escape(&format!("{key} = {value}")) + "\n").collect();
        format!("<details><summary>The frozen plan</summary><pre>{lines}</pre></details>")
    }

    /// A cell's pictures are data until it is opened, which keeps a large study's page quick.
    fn gallery(&self) -> String {
        let mut attempts: HashMap<_, Vec<&Entry>> = HashMap::new();
        for entry in self.history.trials.iter().chain(&self.history.voids) {
            attempts.entry([&entry.task, &entry.condition, &entry.policy]).or_default().push(entry);
        }
        let picture = |entry: &Entry| {
            // A ledger from elsewhere must not draw this machine's other files into the page.
            let name = Path::new(entry.frames.as_ref()?);
            let is_inside =
                name.starts_with("frames") && name.components().all(|part| matches!(part, Component::Normal(_)));
            fs::read(self.folder.as_ref().filter(|_| is_inside)?.join(name))
                .ok()
                .map(|jpeg| BASE64_STANDARD.encode(jpeg))
        };
        let cells = self.results.cells.iter().map(|cell| {
            let trials = attempts[&[&cell.task, &cell.condition, &cell.policy]].iter().map(|entry| {
                let outcome = if entry.event == Event::Void { "void" } else if entry.success { "success" } else { "failure" };
                json!([entry.layout, outcome, entry.reason.clone().or(entry.failure.as_ref().map(ToString::to_string)), picture(entry)])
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
