//! The launch file's text with the `--set` overrides laid over it, and the way back from a value to its line.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::BadInput;

/// Hundreds of times any real launch file.
const MAX_BYTES: u64 = 1 << 20;

pub struct Source {
    pub path: PathBuf,
    pub text: String,
    overrides: Vec<Override>,
}

struct Override {
    as_typed: String,
    /// Padded in front, so that every position in the file and the overrides is a different number.
    toml: String,
}

impl Source {
    pub fn read(path: &Path, overrides: &[String]) -> Result<Self, BadInput> {
        let mut text = String::new();
        File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)).map_err(|error| {
            BadInput(format!(
                "cannot read {}: {error}. Name a TOML file saved as UTF-8; `chanter init` writes examples",
                path.display()
            ))
        })?;
        if text.len() as u64 > MAX_BYTES {
            return Err(BadInput(format!("{} is over 1 MB, which no launch file is. Check the path", path.display())));
        }
        Self::new(path, text, overrides)
    }

    pub fn new(path: &Path, text: String, overrides: &[String]) -> Result<Self, BadInput> {
        let mut source = Self { path: path.into(), text, overrides: Vec::new() };
        for as_typed in overrides {
            let (key, value) = as_typed.split_once('=').ok_or_else(|| {
                BadInput(format!("--set {as_typed}: there is no \"=\". Write it as --set trials.layouts=100"))
            })?;
            // The shell has eaten the quotes, so whatever is not a TOML value is text.
            let value = value.trim();
            let value = if DeValue::parse(value).is_ok() { value.into() } else { toml::Value::from(value).to_string() };
            let start = source.overrides.last().map_or(source.text.len(), |last| last.toml.len()) + 1;
            source
                .overrides
                .push(Override { as_typed: as_typed.clone(), toml: format!("{}{key} = {value}", " ".repeat(start)) });
        }
        Ok(source)
    }

    pub fn overrides(&self) -> impl Iterator<Item = &str> {
        self.overrides.iter().map(|entry| entry.as_typed.as_str())
    }

    pub fn parse(&self) -> Result<DeTable<'_>, BadInput> {
        let parse = |text| {
            DeTable::parse(text).map(Spanned::into_inner).map_err(|error| {
                let position = error.span().map_or(text.len(), |span| span.start);
                self.error(position, &format!("this is not valid TOML: {}", error.message()))
            })
        };
        let mut table = parse(&self.text)?;
        for entry in &self.overrides {
            merge(&mut table, parse(&entry.toml)?);
        }
        Ok(table)
    }

    fn override_at(&self, position: usize) -> Option<&Override> {
        self.overrides.iter().find(|entry| position > self.text.len() && position <= entry.toml.len())
    }

    pub fn is_override(&self, position: usize) -> bool {
        self.override_at(position).is_some()
    }

    /// What a relative path at `position` is relative to: the file, or for `--set` the working folder.
    pub fn base_at(&self, position: usize) -> &Path {
        self.path.parent().filter(|_| !self.is_override(position)).unwrap_or(Path::new(""))
    }

    pub fn error(&self, position: usize, problem: &str) -> BadInput {
        if let Some(entry) = self.override_at(position) {
            return BadInput(format!("--set {}: {problem}", entry.as_typed));
        }
        let number = self.text.bytes().take(position).filter(|byte| *byte == b'\n').count() + 1;
        let line = self.text.lines().nth(number - 1).unwrap_or_default();
        let line: String = line.chars().filter(|character| !character.is_control()).take(120).collect();
        BadInput(format!("{}:{number}: {problem}\n{number:5} | {line}", self.path.display()))
    }

    /// For what is wrong with the file as a whole.
    pub fn error_overall(&self, problem: &str) -> BadInput {
        BadInput(format!("{}: {problem}", self.path.display()))
    }
}

fn merge<'a>(table: &mut DeTable<'a>, overrides: DeTable<'a>) {
    for (key, value) in overrides {
        let span = value.span();
        match (table.get_mut(&key).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(inner)), DeValue::Table(overrides)) => merge(inner, overrides),
            (_, value) => drop(table.insert(key, Spanned::new(span, value))),
        }
    }
}
