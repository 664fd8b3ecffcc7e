//! What a cell means, however it was typed or formatted.

use unicode_normalization::UnicodeNormalization;

const YES: [&str; 7] = ["yes", "y", "true", "success", "pass", "✓", "✔"];
const NO: [&str; 8] = ["no", "n", "false", "failure", "fail", "failed", "✗", "✘"];
const NOTHING: [&str; 7] = ["", "-", "?", "na", "n/a", "nan", "null"];

/// The same for cells that differ only in how they were typed or formatted.
pub fn plain(cell: &str) -> String {
    let cell = String::from_iter(cell.nfkc().filter(|letter| *letter != '\0'));
    let words = Vec::from_iter(cell.split_whitespace()).join(" ").trim_end_matches('.').to_lowercase();
    let whole = words
        .split_once(['.', ','])
        .filter(|(_, decimals)| decimals.len() < 3 && decimals.bytes().all(|digit| digit == b'0'));
    whole.map_or(&*words, |(whole, _)| whole).parse::<u64>().map_or(words.clone(), |number| number.to_string())
}

/// Whether a plain cell stands for no value, or is a spreadsheet's error such as #N/A.
pub fn is_nothing(plain: &str) -> bool {
    NOTHING.contains(&plain) || (plain.starts_with('#') && plain.ends_with(['!', '?', 'a']))
}

/// Whether a cell labels its row as a summary of the others.
pub fn is_summary(cell: &str) -> bool {
    ["mean", "average", "avg", "median", "total", "sum", "std", "overall"].contains(&plain(cell).trim_end_matches(':'))
}

/// From 0 for a failure to 1 for a success.
pub fn score(cell: &str) -> Option<f64> {
    let cell = plain(cell);
    if YES.contains(&&*cell) || NO.contains(&&*cell) {
        return Some(YES.contains(&&*cell).into());
    }
    let (digits, whole) = cell.strip_suffix('%').map_or((&*cell, 1.0), |digits| (digits.trim(), 100.0));
    let number = digits.replace(',', ".").parse::<f64>().ok()? / whole;
    (0.0..=1.0).contains(&number).then_some(number)
}

/// The layout and the setting in a scene as Chanter's `trials.csv` has it.
pub fn scene(cell: &str) -> Option<(&str, u64)> {
    let (layout, setting) = cell.split_once('/')?;
    let (origin, number) = layout.split_once('-')?;
    let hash = |text: &str| u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 8);
    hash(origin).and(number.parse::<u64>().ok())?;
    Some((layout, hash(setting)?))
}
