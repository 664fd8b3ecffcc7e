//! Results that were kept outside Chanter, as a CSV file with a row for each trial or for each layout.

mod cells;
mod columns;
mod table;

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use crate::{Rule, STANDARD, is_standard};
pub use columns::ColumnName;
use columns::{Columns, Scores};
use table::{Row, Table};

/// As in a launch file. The comparisons grow with its square.
const MAX_POLICIES: usize = 100;
const MAX_COMPARISONS: usize = 50_000;
/// The task of a sheet that names none.
const ONLY_TASK: &str = "all";
/// The `trials.csv` of a release that did not name its scenes.
const COLUMNS_WITHOUT_SCENES: [&str; 6] = ["task", "condition", "policy", "layout", "success", "novelty"];

pub struct SheetTrial {
    pub task: String,
    pub condition: String,
    pub policy: String,
    pub layout: Option<usize>,
    /// See [`crate::Outcome::setting`].
    pub setting: u64,
    /// From 0 to 1. Only 1 is a success.
    pub score: f64,
    line: u64,
}

pub struct Spreadsheet {
    pub trials: Vec<SheetTrial>,
    /// These two are known only from Chanter's own `trials.csv`.
    pub rule: Rule,
    pub is_interim: bool,
    /// What the user should know about how it was read.
    pub warnings: Vec<SheetError>,
}

/// Why a sheet cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct SheetError {
    /// Counted from 1. `None` if the problem is with the sheet as a whole.
    pub line: Option<u64>,
    problem: String,
}

impl SheetError {
    fn at(line: u64, problem: impl Into<String>) -> Self {
        Self { line: Some(line), problem: problem.into() }
    }

    fn overall(problem: impl Into<String>) -> Self {
        Self { line: None, problem: problem.into() }
    }
}

/// `asked` names the columns that are not called by their roles.
pub fn read(bytes: &[u8], asked: &[ColumnName]) -> Result<Spreadsheet, SheetError> {
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    if is_garbled {
        return Err(SheetError::overall("it is not UTF-8 text. Save it as \"CSV UTF-8\""));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut table = Table::open(&text, asked)?;
    let mut reading = Reading::default();
    while let Some(row) = table.next_row()? {
        if !table.is_header(&row) {
            reading.add_row(&row, &table.columns)?;
        } else if table.columns.names == COLUMNS_WITHOUT_SCENES {
            let problem = "another study's trials.csv begins here, and its layouts may be other scenes with the same \
                           numbers. Name both studies' folders: chanter report A B";
            return Err(SheetError::at(row.line, problem));
        }
    }
    reading.finish(&table.columns)
}

/// Each name as it was first spelled, by its plain form.
#[derive(Default)]
struct Spellings(IndexMap<String, String>);

impl Spellings {
    fn of(&mut self, role: &str, cell: &str, line: u64) -> Result<String, SheetError> {
        let plain = cells::plain(cell);
        if plain.is_empty() {
            return Err(lacks(role, line));
        }
        // The report finds this condition by its name.
        let spelling = if plain == STANDARD { STANDARD } else { cell };
        Ok(self.0.entry(plain).or_insert_with(|| spelling.into()).clone())
    }
}

fn lacks(role: &str, line: u64) -> SheetError {
    SheetError::at(line, format!("it has no {role}. Fill the cell in, or delete the row if it is no trial"))
}

#[derive(Default)]
struct Reading {
    tasks: Spellings,
    conditions: Spellings,
    policies: Spellings,
    layouts: IndexSet<Vec<String>>,
    has_scenes: bool,
    rule: Rule,
    is_interim: bool,
    /// The studies that each policy's trials are from, in Chanter's own files.
    studies: IndexMap<String, IndexSet<String>>,
    trials: Vec<SheetTrial>,
}

impl Reading {
    fn add_row(&mut self, row: &Row, columns: &Columns) -> Result<(), SheetError> {
        let line = row.line;
        let mut scores = match &columns.scores {
            Scores::Long { policy, success } => vec![(row.cell(*policy), row.cell(*success))],
            Scores::Wide(policies) => policies.iter().map(|(policy, place)| (&**policy, row.cell(*place))).collect(),
        };
        if matches!(columns.scores, Scores::Wide(_)) {
            scores.retain(|(_, score)| !cells::is_nothing(&cells::plain(score)));
        }
        let [task, condition] = [columns.task, columns.condition].map(|place| place.map(|place| row.cell(place)));
        let cells_read = scores.iter().flat_map(|(policy, score)| [*policy, *score]).chain(task).chain(condition);
        // Such a row has only a note.
        if scores.is_empty() || cells_read.map(cells::plain).all(|cell| cell.is_empty()) {
            return Ok(());
        }
        let is_policy_first = matches!(columns.scores, Scores::Long { policy: 0, .. });
        let has_fraction = scores.iter().any(|(_, score)| cells::score(score).is_none_or(|score| score.fract() != 0.0));
        if has_fraction && !is_policy_first && cells::is_summary(row.cell(0)) {
            return Err(SheetError::at(line, format!("it is a row for the {}, and no trial. Delete it", row.cell(0))));
        }
        let task = self.tasks.of("task", task.unwrap_or(ONLY_TASK), line)?;
        let condition = self.conditions.of("condition", condition.unwrap_or(STANDARD), line)?;
        let (layout, setting) = self.layout(row, columns)?;
        for (policy, score) in scores {
            let policy = self.policies.of("policy", policy, line)?;
            if self.policies.0.len() > MAX_POLICIES {
                return Err(SheetError::at(
                    line,
                    format!(
                        "it makes over {MAX_POLICIES} policies. If that column names runs, pass --columns policy=HEADER"
                    ),
                ));
            }
            if self.has_scenes {
                self.note_origin(&policy, row, columns);
            }
            let score = read_score(score, line)?;
            let (task, condition) = (task.clone(), condition.clone());
            self.trials.push(SheetTrial { task, condition, policy, layout, setting, score, line });
        }
        Ok(())
    }

    /// A study's rows must get the tests that the study itself would.
    fn note_origin(&mut self, policy: &str, row: &Row, columns: &Columns) {
        let cell = |name| columns.place(name).map_or("", |place| row.cell(place));
        self.is_interim |= cells::score(cell("interim")) == Some(1.0);
        let stated = serde_json::from_value(cells::plain(cell("rule")).into()).unwrap_or_default();
        self.rule = self.rule.max(if self.is_interim { Rule::Unplanned } else { stated });
        self.studies.entry(policy.into()).or_default().insert(cell("study").into());
    }

    /// The layout's number, and the setting.
    fn layout(&mut self, row: &Row, columns: &Columns) -> Result<(Option<usize>, u64), SheetError> {
        // A lab's own column of that name may mean anything.
        let scene = columns.scene.and_then(|place| cells::scene(row.cell(place)));
        self.has_scenes |= scene.is_some() && self.trials.is_empty();
        let parts = match scene {
            Some((layout, _)) if self.has_scenes => vec![layout.to_lowercase()],
            None if self.has_scenes => return Err(lacks("scene as Chanter writes them", row.line)),
            _ if columns.layout.is_empty() && matches!(columns.scores, Scores::Wide(_)) => vec![row.line.to_string()],
            _ => columns.layout.iter().map(|place| cells::plain(row.cell(*place))).collect(),
        };
        let is_named = !parts.is_empty() && !parts.iter().any(|part| cells::is_nothing(part));
        Ok((is_named.then(|| self.layouts.insert_full(parts).0), scene.map_or(0, |(_, setting)| setting)))
    }

    fn finish(self, columns: &Columns) -> Result<Spreadsheet, SheetError> {
        let trials = &self.trials;
        let mut cells: HashMap<_, HashSet<_>> = HashMap::new();
        for trial in trials {
            cells.entry([&trial.task, &trial.condition]).or_default().insert(&trial.policy);
        }
        let comparisons: usize = cells.values().map(|policies| policies.len() * (policies.len() - 1) / 2).sum();
        let is_one_row_each = cells.values().map(HashSet::len).sum::<usize>() == trials.len();
        if trials.is_empty() {
            return Err(SheetError::overall("it has a header and no trials"));
        } else if comparisons > MAX_COMPARISONS {
            return Err(SheetError::overall(format!(
                "it makes {comparisons} comparisons between policies, and the limit is {MAX_COMPARISONS}. Split it by task"
            )));
        } else if let Some(trial) = trials.iter().find(|trial| is_one_row_each && trial.score.fract() != 0.0) {
            let problem =
                "its success looks like a rate, since each policy has only one row. Give a row for each trial";
            return Err(SheetError::at(trial.line, problem));
        }

        let is_wide = matches!(columns.scores, Scores::Wide(_));
        let mut warnings = Vec::new();
        if !self.layouts.is_empty() {
            check_layouts(trials)?;
        }
        // Chanter's own scenes cannot be mistyped, and studies in different scenes are compared unpaired.
        if !self.layouts.is_empty() && !self.has_scenes && !is_wide {
            warnings = unpaired(trials, &cells)?;
        }
        if !columns.layout_candidates.is_empty() && !self.has_scenes {
            let candidates = columns.layout_candidates.join("+");
            warnings.push(SheetError::overall(format!(
                "its rows are taken to be independent. If those with the same {candidates} share a layout, pass --columns layout={candidates}"
            )));
        }
        if let Scores::Wide(policies) = &columns.scores {
            let empty = policies.iter().filter(|(name, _)| !self.policies.0.contains_key(&cells::plain(name)));
            warnings.extend(empty.map(|(name, _)| SheetError::overall(format!("the column of {name} is empty"))));
        }
        for (policy, _) in self.studies.iter().filter(|(_, studies)| studies.len() > 1) {
            warnings.push(SheetError::overall(format!(
                "{policy} is in several studies, and is taken to be one policy. To check that, name their folders: chanter report A B"
            )));
        }
        if self.conditions.0.len() > 1 && !self.conditions.0.keys().any(|name| is_standard(name)) {
            warnings.push(SheetError::overall(
                "no drop is reported, since no condition is called standard. Give that name to the one in distribution",
            ));
        }
        Ok(Spreadsheet { trials: self.trials, rule: self.rule, is_interim: self.is_interim, warnings })
    }
}

fn read_score(cell: &str, line: u64) -> Result<f64, SheetError> {
    if cell.is_empty() {
        return Err(lacks("success", line));
    }
    let advice = "Use 1 or 0, yes or no, TRUE or FALSE, or a score from 0 to 1, with one row for each trial";
    cells::score(cell).ok_or_else(|| SheetError::at(line, format!("success is \"{cell:.40}\". {advice}")))
}

/// Every trial needs a layout if any has one, and no policy may repeat one.
fn check_layouts(trials: &[SheetTrial]) -> Result<(), SheetError> {
    let mut lines = HashMap::new();
    for SheetTrial { task, condition, policy, layout, line, .. } in trials {
        if layout.is_none() {
            let problem = "it has no layout, and other rows have. Fill them all in, or pass --columns layout=none";
            return Err(SheetError::at(*line, problem));
        }
        if let Some(earlier) = lines.insert((task, condition, policy, layout), line) {
            return Err(SheetError::at(
                *line,
                format!(
                    "line {earlier} has {policy} in this layout too, on the same task and condition. Repeats of a layout \
                     are not independent: keep one. If a column tells them apart, name it with --columns; layout=none ignores the layouts"
                ),
            ));
        }
    }
    Ok(())
}

/// Warns of a few trials that no other policy has a partner for, and refuses many. `policies` has those of each task and
/// condition.
fn unpaired(
    trials: &[SheetTrial],
    policies: &HashMap<[&String; 2], HashSet<&String>>,
) -> Result<Vec<SheetError>, SheetError> {
    let compared = trials.iter().filter(|trial| policies[&[&trial.task, &trial.condition]].len() > 1);
    let mut sharing: IndexMap<_, Vec<u64>> = IndexMap::new();
    for trial in compared.clone() {
        sharing.entry((&trial.task, &trial.condition, trial.layout)).or_default().push(trial.line);
    }
    let alone = Vec::from_iter(sharing.values().filter(|lines| lines.len() == 1).map(|lines| lines[0]));
    let rows = compared.count();
    // If no layout is shared at all, the policies were simply not paired.
    if alone.len() == rows {
        return Ok(Vec::new());
    }
    if alone.len() > 1 && alone.len() * 5 > rows {
        return Err(SheetError::at(
            alone[0],
            format!(
                "no other policy has its layout, as with {} of {rows} rows, and paired comparisons would leave those out. \
                 Check the layouts, or pass --columns layout=none",
                alone.len()
            ),
        ));
    }
    let warning = |line| SheetError::at(line, "no other policy has its layout, so it is in no paired comparison");
    Ok(alone.into_iter().take(10).map(warning).collect())
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn however_it_is_saved_a_table_reads_the_same_and_no_damage_to_it_panics() {
        let mut random = Pcg64::seed_from_u64(6);
        for _ in 0..300 {
            let (separator, end) = (
                *[",", ";", "\t", ", "].choose(&mut random).unwrap(),
                *["\n", "\r\n", "\r"].choose(&mut random).unwrap(),
            );
            let [yes, no] =
                *[["1", "0"], ["TRUE", "FALSE"], ["Yes", "no "], ["1.0", "0.00"]].choose(&mut random).unwrap();
            let mut text = ["", "\u{feff}", "Week 3, arm B\n\n", "sep=;\n"].choose(&mut random).unwrap().to_string();
            text += &(["Policy", "notes", "SUCCESS ", "task", "layout", "condition"].join(separator) + end);
            let outcomes: Vec<bool> = (0..8).map(|_| random.random()).collect();
            for (index, won) in outcomes.iter().enumerate() {
                let layout = if index % 2 == 0 { format!("{}", index / 2) } else { format!("0{}.0", index / 2) };
                text += &[
                    ["Pi0", "ours", "pi0", "OURS"][index % 4],
                    "",
                    if *won { yes } else { no },
                    "stack",
                    &layout,
                    "standard",
                ]
                .join(separator);
                text += &format!(
                    "{end}{}",
                    [String::new(), end.into(), separator.repeat(5) + end].choose(&mut random).unwrap()
                );
            }
            let sheet = read(text.as_bytes(), &[]).unwrap_or_else(|problem| panic!("{problem} in {text:?}"));
            let found = sheet.trials.iter().map(|trial| (&*trial.policy, trial.layout.unwrap(), trial.score == 1.0));
            assert!(
                found.eq(outcomes.iter().enumerate().map(|(index, won)| (["Pi0", "ours"][index % 2], index / 2, *won))),
                "{text:?}"
            );

            let mut bytes = text.into_bytes();
            let place = random.random_range(0..bytes.len());
            bytes[place] = random.random();
            assert!(
                read(&bytes, &[])
                    .map_or_else(|problem| problem.to_string().len() > 10, |sheet| sheet.trials.len() <= 8)
            );
        }
    }
}
