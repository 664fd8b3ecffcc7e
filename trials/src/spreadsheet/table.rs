//! The header of a CSV file, and the rows after it.

use csv::StringRecord;

use super::columns::{ColumnName, Columns, NoHeader};
use super::{SheetError, cells};

/// A title, a date and some blank rows may come before the header.
const HEADER_WITHIN: usize = 30;
const DELIMITERS: &[u8] = b",;\t|";

pub struct Table<'a> {
    text: &'a str,
    delimiter: u8,
    records: csv::StringRecordsIntoIter<&'a [u8]>,
    pub columns: Columns,
}

pub struct Row {
    /// Counted from 1, as an editor does.
    pub line: u64,
    record: StringRecord,
}

impl Row {
    pub fn cell(&self, place: usize) -> &str {
        self.record.get(place).unwrap_or_default().trim()
    }
}

impl<'a> Table<'a> {
    /// The lines of `text` must end in line feeds, which are all that the CSV reader counts.
    pub fn open(text: &'a str, asked: &[ColumnName]) -> Result<Self, SheetError> {
        // If no row will do, the one with most cells is likeliest to be meant as the header.
        let mut likeliest = (0, "it is empty".to_owned());
        for &delimiter in DELIMITERS {
            let mut reader = csv::ReaderBuilder::new();
            reader.delimiter(delimiter).has_headers(false).flexible(true);
            let mut records = reader.from_reader(text.as_bytes()).into_records();
            for _ in 0..HEADER_WITHIN {
                let Some(Ok(record)) = records.next() else { break };
                let typed = Vec::from_iter(record.iter().map(|cell| cell.replace('"', "").trim().to_owned()));
                let width = typed.iter().filter(|cell| !cell.is_empty()).count();
                match Columns::find(&typed, asked) {
                    Ok(columns) => return Ok(Self { text, delimiter, records, columns }),
                    Err(NoHeader::Ambiguous(problem)) => return Err(SheetError::overall(problem)),
                    Err(NoHeader::Unrecognized(problem)) if width > likeliest.0 => likeliest = (width, problem),
                    Err(NoHeader::Unrecognized(_)) => {}
                }
            }
        }
        Err(SheetError::overall(likeliest.1))
    }

    /// Leaves out empty rows.
    pub fn next_row(&mut self) -> Result<Option<Row>, SheetError> {
        for record in &mut self.records {
            let record = record.map_err(|error| SheetError::overall(error.to_string()))?;
            if record.iter().any(|cell| !cell.trim().is_empty()) {
                let row = Row { line: line_of(&record, self.text), record };
                return self.check(&row).map(|()| Some(row));
            }
        }
        Ok(None)
    }

    fn check(&self, Row { line, record }: &Row) -> Result<(), SheetError> {
        let is_trial = |text: &str| {
            let cell = text.split(char::from(self.delimiter)).nth(self.columns.scoring_places()[0]);
            text.contains(char::from(self.delimiter)) && cell.and_then(cells::score).is_some()
        };
        let width = self.columns.names.len();
        let problem = if let Some(cell) = record.iter().find(|cell| cell.lines().skip(1).any(is_trial)) {
            let opening = cell.lines().next().unwrap_or_default();
            format!(
                "the quote before \"{opening:.40}\" is not closed, so it takes in the rows after it. Close it or delete it"
            )
        } else if record.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            format!(
                "it has {} cells, and the header {width}. Put quotes around a cell with a separator in it",
                record.len()
            )
        } else {
            return Ok(());
        };
        Err(SheetError::at(*line, problem))
    }

    /// As when one sheet has been pasted under another.
    pub fn is_header(&self, row: &Row) -> bool {
        // A trial's score may be the word "success" too, so one cell does not tell.
        self.columns.scoring_places().iter().all(|place| cells::plain(row.cell(*place)) == self.columns.names[*place])
    }
}

/// The reader gives the place at which it began to look, before any blank lines.
fn line_of(record: &StringRecord, text: &str) -> u64 {
    let Some(position) = record.position() else { return 0 };
    let rest = text.as_bytes().get(position.byte() as usize..).unwrap_or_default();
    position.line() + rest.iter().take_while(|byte| **byte == b'\n').count() as u64
}
