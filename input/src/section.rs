//! Reads one table of settings. Every refusal names the line, the key and what would do instead.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{BadInput, Parsed, Source, choice_names, parse_choice, suggest};

type Value<'a> = Spanned<DeValue<'a>>;

/// Tables of one kind, such as conditions.
const MAX_ENTRIES: usize = 100;
/// Four names and two numbers have to fit in a file name.
const MAX_NAME_BYTES: usize = 48;

pub struct Section<'a> {
    source: &'a Source,
    /// Dotted, and empty at the top of the file.
    path: String,
    /// `None` for a table that the file leaves out.
    table: Option<&'a DeTable<'a>>,
    position: usize,
    keys: &'static [&'static str],
}

impl<'a> Section<'a> {
    pub fn root(source: &'a Source, table: &'a DeTable<'a>, keys: &'static [&'static str]) -> Parsed<Self> {
        Self { source, path: String::new(), table: Some(table), position: 0, keys }.checked()
    }

    /// The table under `key`, which may hold only `keys`.
    pub fn section(&self, key: &str, keys: &'static [&'static str]) -> Parsed<Self> {
        self.child(key, self.get(key), keys)?.checked()
    }

    /// The tables under `key`, whose names the user chooses, in the file's order.
    pub fn named(&self, key: &str, keys: &'static [&'static str]) -> Parsed<Vec<(String, Self)>> {
        let group = self.child(key, self.get(key), &[])?;
        if group.entries().count() > MAX_ENTRIES {
            return Err(group.error(&format!("there are more than {MAX_ENTRIES} {key}. Split the study")));
        }
        let entries = group.entries().map(|(name, position, value)| {
            if value.get_ref().as_table().is_none() {
                let problem = format!("`{name}` is outside any of the {key}. Put it under a name, as in [{key}.NAME]");
                return Err(self.source.error(position, &problem));
            }
            self.check_name(name, position)?;
            // An override of `policies.intcat.delay_ms` is a slip, not a new policy.
            let mut in_file = group.entries().filter(|(_, position, _)| !self.source.is_override(*position));
            let twin = in_file.find(|(other, ..)| {
                name.len() > 3 && strsim::damerau_levenshtein(name, other) == 1 && !name.ends_with(char::is_numeric)
            });
            if let Some((other, ..)) = twin.filter(|_| self.source.is_override(position)) {
                return Err(self
                    .source
                    .error(position, &format!("the file has no {key}.{name}. Did you mean `{other}`?")));
            }
            Ok((name.to_owned(), group.child(name, Some(value), keys)?.checked()?))
        });
        entries.collect()
    }

    /// A table from any keys to text, with each entry's position.
    pub fn text_pairs(&self, key: &str) -> Parsed<Vec<(&'a str, &'a str, usize)>> {
        let group = self.child(key, self.get(key), &[])?;
        let pairs = group.entries().map(|(name, position, value)| {
            Ok((name, value.get_ref().as_str().ok_or_else(|| group.mistyped(name, value, "text in quotes"))?, position))
        });
        pairs.collect()
    }

    pub fn is_present(&self) -> bool {
        self.table.is_some()
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn text(&self, key: &str) -> Parsed<Option<&'a str>> {
        // A shell has taken the quotes off `--set name="123"`.
        self.read(key, "text in quotes", |value| value.as_str().or(value.as_integer().map(|digits| digits.as_str())))
    }

    /// Text that is safe in a zenoh key and a file name.
    pub fn name(&self, key: &str) -> Parsed<Option<&'a str>> {
        let name = self.text(key)?;
        name.map_or(Ok(()), |name| self.check_name(name, self.position_of(key)))?;
        Ok(name)
    }

    pub fn flag(&self, key: &str) -> Parsed<Option<bool>> {
        self.read(key, "true or false", DeValue::as_bool)
    }

    pub fn number(&self, key: &str, range: RangeInclusive<f64>, unit: &str) -> Parsed<Option<f64>> {
        let expected = format!("a number from {} to {} {unit}", range.start(), range.end());
        self.read(key, expected.trim_end(), |value| as_number(value).filter(|number| range.contains(number)))
    }

    pub fn whole(&self, key: &str, range: RangeInclusive<u64>) -> Parsed<Option<u64>> {
        self.read(key, &format!("a whole number from {} to {}", range.start(), range.end()), |value| {
            let digits = value.as_integer()?;
            u64::from_str_radix(digits.as_str(), digits.radix()).ok().filter(|number| range.contains(number))
        })
    }

    pub fn milliseconds(&self, key: &str, range: RangeInclusive<f64>) -> Parsed<Option<Duration>> {
        Ok(self.number(key, range, "ms")?.map(|count| Duration::from_secs_f64(count / 1000.0)))
    }

    pub fn numbers(&self, key: &str) -> Parsed<Option<Vec<f64>>> {
        self.read(key, "a list of numbers", |value| as_list(value, as_number))
    }

    pub fn array<const N: usize>(&self, key: &str, range: RangeInclusive<f64>) -> Parsed<Option<[f64; N]>> {
        self.read(key, &format!("a list of {N} numbers from {} to {}", range.start(), range.end()), |value| {
            as_list(value, |item| as_number(item).filter(|number| range.contains(number)))?.try_into().ok()
        })
    }

    pub fn texts(&self, key: &str) -> Parsed<Option<Vec<String>>> {
        self.read(key, "a list of texts in quotes", |value| as_list(value, |item| item.as_str().map(String::from)))
    }

    /// One of `options`, spelled as they are in JSON, in any letter case.
    pub fn choice<T: Copy + Serialize>(&self, key: &str, options: &[T]) -> Parsed<Option<T>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let problem =
            || format!("{} cannot be \"{text}\". {}", self.dotted(key), suggest(text, &choice_names(options)));
        parse_choice(text, options).map(Some).ok_or_else(|| self.error_at(key, &problem()))
    }

    pub fn require<T>(&self, key: &str, value: Option<T>, example: &str) -> Parsed<T> {
        value.ok_or_else(|| self.error(&format!("{} is missing. Add it, as in {key} = {example}", self.dotted(key))))
    }

    /// Refuses any of `keys`, which have no meaning for `what`.
    pub fn forbid(&self, keys: &[&str], what: &str) -> Parsed<()> {
        let present = keys.iter().find(|key| self.has(key));
        present.map_or(Ok(()), |key| Err(self.error_at(key, &format!("{key} does not apply to {what}. Remove it"))))
    }

    pub fn base_at(&self, position: usize) -> &Path {
        self.source.base_at(position)
    }

    /// What a relative path under `key` is relative to.
    pub fn base_of(&self, key: &str) -> &Path {
        self.source.base_at(self.position_of(key))
    }

    pub fn error(&self, problem: &str) -> BadInput {
        if self.is_present() { self.error_on(self.position, problem) } else { self.source.error_overall(problem) }
    }

    pub fn error_at(&self, key: &str, problem: &str) -> BadInput {
        self.error_on(self.position_of(key), problem)
    }

    pub fn error_on(&self, position: usize, problem: &str) -> BadInput {
        self.source.error(position, problem)
    }

    fn entries(&self) -> impl Iterator<Item = (&'a str, usize, &'a Value<'a>)> + use<'a> {
        self.table.into_iter().flatten().map(|(key, value)| (&**key.get_ref(), key.span().start, value))
    }

    fn get(&self, key: &str) -> Option<&'a Value<'a>> {
        assert!(self.keys.contains(&key), "{} is read but not declared", self.dotted(key));
        self.table?.get(key)
    }

    fn position_of(&self, key: &str) -> usize {
        self.get(key).map_or(self.position, |value| value.span().start)
    }

    fn dotted(&self, key: &str) -> String {
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }

    fn child(&self, key: &str, value: Option<&'a Value<'a>>, keys: &'static [&'static str]) -> Parsed<Self> {
        let path = self.dotted(key);
        let table = value.map(|value| {
            value.get_ref().as_table().ok_or_else(|| self.mistyped(key, value, &format!("a table, written [{path}]")))
        });
        let position = value.map_or(self.position, |value| value.span().start);
        Ok(Self { source: self.source, table: table.transpose()?, path, position, keys })
    }

    fn checked(self) -> Parsed<Self> {
        match self.entries().find(|(key, ..)| !self.keys.contains(key)) {
            None => Ok(self),
            Some((key, position, _)) => Err(self
                .error_on(position, &format!("there is no key `{}`. {}", self.dotted(key), suggest(key, self.keys)))),
        }
    }

    fn check_name(&self, name: &str, position: usize) -> Parsed<()> {
        let plain = |character: char| character.is_alphanumeric() || "_-".contains(character);
        if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(plain) {
            return Ok(());
        }
        let problem = format!(
            "the name {name:?} goes into keys and file names. Use up to {MAX_NAME_BYTES} letters, digits, _ and -"
        );
        Err(self.error_on(position, &problem))
    }

    fn read<T>(&self, key: &str, expected: &str, convert: impl Fn(&'a DeValue<'a>) -> Option<T>) -> Parsed<Option<T>> {
        self.get(key)
            .map(|value| convert(value.get_ref()).ok_or_else(|| self.mistyped(key, value, expected)))
            .transpose()
    }

    fn mistyped(&self, key: &str, value: &Value, expected: &str) -> BadInput {
        let quoted = if value.get_ref().is_str() && !expected.contains("text") { ", not text" } else { "" };
        self.error_on(value.span().start, &format!("{} must be {expected}{quoted}", self.dotted(key)))
    }
}

pub fn as_number(value: &DeValue) -> Option<f64> {
    match value {
        DeValue::Integer(digits) => i64::from_str_radix(digits.as_str(), digits.radix()).ok().map(|whole| whole as f64),
        DeValue::Float(digits) => digits.as_str().parse().ok(),
        _ => None,
    }
}

fn as_list<T>(value: &DeValue, item: impl Fn(&DeValue) -> Option<T>) -> Option<Vec<T>> {
    value.as_array()?.iter().map(|entry| item(entry.get_ref())).collect()
}
