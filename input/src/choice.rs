//! Settings that are one of a few words.

use serde::Serialize;

/// A word that is less like the typed one than this, from 0 to 1, is not suggested.
const LEAST_LIKENESS: f64 = 0.7;

/// `None` is spelled "auto".
pub fn choice_names<T: Serialize>(options: &[T]) -> Vec<String> {
    options.iter().map(|option| serde_json::json!(option).as_str().unwrap_or("auto").to_owned()).collect()
}

pub fn parse_choice<T: Copy + Serialize>(text: &str, options: &[T]) -> Option<T> {
    let text = text.trim().replace('-', "_");
    choice_names(options).iter().position(|spelling| spelling.eq_ignore_ascii_case(&text)).map(|index| options[index])
}

/// Names the nearest of `valid`, if one is near, and then all of them.
pub fn suggest(typed: &str, valid: &[impl AsRef<str>]) -> String {
    let typed: String = typed.to_lowercase().chars().take(100).collect();
    let valid: Vec<&str> = valid.iter().map(AsRef::as_ref).collect();
    // By its letters "gpu" is nearest to "cpu".
    let typed = if typed == "gpu" { "auto".into() } else { typed };
    let likeness = |word: &str| {
        // Jaro-Winkler underrates one slip in a very short word.
        let is_one_slip = strsim::damerau_levenshtein(&typed, word) == 1;
        let is_part = word.contains(&typed) || typed.contains(word);
        strsim::jaro_winkler(&typed, word) + f64::from(is_one_slip || is_part)
    };
    match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) >= LEAST_LIKENESS => {
            format!("Did you mean `{nearest}`? The choices are: {}", valid.join(", "))
        }
        Some(_) => format!("The choices are: {}", valid.join(", ")),
        None => "There are none to choose from".into(),
    }
}
