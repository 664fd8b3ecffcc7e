//! Results that were kept by hand, as a CSV file with a row for each trial.

use std::collections::HashMap;

use indexmap::IndexMap;
use unicode_normalization::UnicodeNormalization;

use crate::Entry;

const COLUMNS: [&str; 5] = ["task", "condition", "policy", "success", "layout"];
const REQUIRED: usize = 4;
/// A title, a date and some blank rows may come before the header.
const HEADER_WITHIN: usize = 30;
const YES: [&str; 8] = ["1", "yes", "y", "true", "success", "pass", "✓", "✔"];
const NO: [&str; 9] = ["0", "no", "n", "false", "failure", "fail", "failed", "✗", "✘"];

/// What stands in a cell for no value.
const NOTHING: [&str; 7] = ["", "-", "?", "na", "n/a", "nan", "null"];

pub struct Spreadsheet {
    /// The lines whose layout no other row of their task has, though others are paired.
    pub unpaired: Vec<u64>,
    pub trials: Vec<Entry>,
    pub has_layouts: bool,
}

/// The same for cells that differ only in how they were typed or formatted.
fn plain(cell: &str) -> String {
    let cell = String::from_iter(cell.nfkc().filter(|letter| *letter != '\0'));
    let words = Vec::from_iter(cell.split_whitespace()).join(" ").trim_end_matches('.').to_lowercase();
    let whole = words
        .split_once(['.', ','])
        .filter(|(_, decimals)| decimals.len() < 3 && decimals.bytes().all(|digit| digit == b'0'));
    whole.map_or(&*words, |(whole, _)| whole).parse::<u64>().map_or(words.clone(), |number| number.to_string())
}

type Rows<'a> = csv::StringRecordsIntoIter<&'a [u8]>;

/// The rows after the header, and where each column is in them.
fn after_header(text: &str, delimiter: u8) -> Option<(Rows<'_>, Vec<String>)> {
    let mut rows = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
        .into_records();
    let mut headers = rows
        .by_ref()
        .take(HEADER_WITHIN)
        .flatten()
        .map(|row| Vec::from_iter(row.iter().map(|cell| plain(&cell.replace('"', "")))));
    let header =
        headers.find(|names| COLUMNS[..REQUIRED].iter().all(|column| names.iter().any(|name| name == column)))?;
    Some((rows, header))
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
    fn at(line: u64, problem: String) -> Self {
        Self { line: Some(line), problem }
    }

    fn overall(problem: String) -> Self {
        Self { line: None, problem }
    }
}

pub fn read(bytes: &[u8]) -> Result<Spreadsheet, SheetError> {
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    if is_garbled {
        return Err(SheetError::overall("it is not UTF-8 text. Save it as \"CSV UTF-8\"".into()));
    }
    let (rows, header) = b",;\t|".iter().find_map(|delimiter| after_header(&text, *delimiter)).ok_or_else(|| {
        let first = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        SheetError::overall(format!("no row names the columns task, condition, policy and success; the first is \"{first:.80}\". Add such a header"))
    })?;
    if let Some(column) = COLUMNS.iter().find(|column| header.iter().filter(|name| name == column).count() > 1) {
        return Err(SheetError::overall(format!("two columns are called {column}. Rename one")));
    }
    let places = COLUMNS.map(|column| header.iter().position(|name| name == column));
    if let Some(name) = header.iter().find(|name| places[4].is_none() && name.contains("layout")) {
        return Err(SheetError::overall(format!(
            "a column is called {name:.40}. To pair the trials by it, call it layout; if not, rename it"
        )));
    }

    // Each name as it was first spelled.
    let mut names: [IndexMap<String, String>; COLUMNS.len()] = Default::default();
    let (mut trials, mut seen, mut without_layout) = (Vec::new(), HashMap::new(), None);
    for row in rows {
        let row = row.map_err(|error| SheetError::overall(error.to_string()))?;
        let line = row.position().map_or(0, csv::Position::line);
        let cells = places.map(|place| place.and_then(|place| row.get(place)).unwrap_or_default().trim());
        let keys = cells.map(plain);
        if keys.iter().all(String::is_empty) || keys[..REQUIRED] == COLUMNS[..REQUIRED] {
            continue;
        } else if row.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
            return Err(SheetError::at(
                line,
                format!(
                    "it has {} cells, and the header {}. Put quotes around a cell with a separator in it",
                    row.len(),
                    header.len()
                ),
            ));
        } else if let Some(column) = (0..REQUIRED).find(|column| keys[*column].is_empty()) {
            return Err(SheetError::at(
                line,
                format!("it has no {}. Fill the cell in, or delete the row if it is no trial", COLUMNS[column]),
            ));
        } else if !YES.contains(&&*keys[3]) && !NO.contains(&&*keys[3]) {
            return Err(SheetError::at(
                line,
                format!(
                    "success is \"{:.40}\". Use 1 or 0, yes or no, or TRUE or FALSE, with one row for each trial",
                    cells[3]
                ),
            ));
        }
        let indices: [usize; COLUMNS.len()] = std::array::from_fn(|column| {
            let entry = names[column].entry(keys[column].clone());
            let index = entry.index();
            // The report finds this condition by its name.
            entry.or_insert_with(|| {
                if keys[column] == crate::STANDARD { crate::STANDARD } else { cells[column] }.into()
            });
            index
        });
        let [task, condition, policy] = [0, 1, 2].map(|column| names[column][indices[column]].clone());
        if NOTHING.contains(&&*keys[4]) || keys[4].starts_with('#') && keys[4].ends_with(['!', '?', 'a']) {
            without_layout.get_or_insert(line);
        } else if let Some(earlier) = seen.insert([0, 1, 2, 4].map(|column| indices[column]), line) {
            return Err(SheetError::at(
                line,
                format!(
                    "line {earlier} has {policy} in layout {} too, on the same task and condition. Repeats of a layout are not independent: keep one",
                    cells[4]
                ),
            ));
        }
        let success = YES.contains(&&*keys[3]);
        trials.push(Entry {
            attempt: trials.len(),
            task,
            condition,
            policy,
            layout: indices[4],
            success,
            ..Entry::default()
        });
    }
    let mut sharing: HashMap<_, Vec<u64>> = HashMap::new();
    seen.iter().for_each(|([task, .., layout], line)| sharing.entry((task, layout)).or_default().push(*line));
    let mut unpaired = Vec::from_iter(sharing.values().filter(|lines| lines.len() == 1).map(|lines| lines[0]));
    unpaired.sort();
    if unpaired.len() == seen.len() {
        unpaired.clear();
    }
    match without_layout {
        None if unpaired.len() > 1 && unpaired.len() * 5 > trials.len() => Err(SheetError::at(
            unpaired[0],
            format!(
                "no other row has its layout, as with {} of the {} rows, and comparisons would leave those out. \
             Check the layouts, or delete the column",
                unpaired.len(),
                trials.len()
            ),
        )),
        _ if trials.is_empty() => Err(SheetError::overall("it has a header and no trials".into())),
        Some(line) if !seen.is_empty() => Err(SheetError::at(
            line,
            "it has no layout, and other rows have. Fill them all in, or delete the column".into(),
        )),
        _ => Ok(Spreadsheet { unpaired, trials, has_layouts: !seen.is_empty() }),
    }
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
            let sheet = read(text.as_bytes()).unwrap_or_else(|problem| panic!("{problem} in {text:?}"));
            let found = sheet.trials.iter().map(|trial| (&*trial.policy, trial.layout, trial.success));
            assert!(
                found.eq(outcomes.iter().enumerate().map(|(index, won)| (["Pi0", "ours"][index % 2], index / 2, *won))),
                "{text:?}"
            );

            let mut bytes = text.into_bytes();
            let place = random.random_range(0..bytes.len());
            bytes[place] = random.random();
            assert!(
                read(&bytes).map_or_else(|problem| problem.to_string().len() > 10, |sheet| sheet.trials.len() <= 8)
            );
        }
    }
}
