//! Estimates with their intervals, one to a row, as SVG that stands by itself.

use indexmap::IndexSet;

use super::Report;
use super::html::escape;
use crate::Comparison;

/// Okabe and Ito's, which most eyes can tell apart.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"];
const ROW: f64 = 19.0;
const GROUP_GAP: f64 = 8.0;
const AXIS: f64 = 400.0;
/// About the width of a letter.
const LETTER: f64 = 7.2;

struct Row {
    group: String,
    label: String,
    /// Per cent: the estimate, and its interval.
    values: [f64; 3],
    is_filled: bool,
}

fn draw(rows: &[Row], least: f64, caption: &str) -> String {
    let widest = |text: fn(&Row) -> &String| {
        rows.iter().map(|row| text(row).chars().count().min(60)).max().unwrap_or(0) as f64 * LETTER + 16.0
    };
    let (left, labels) = (
        widest(|row| &row.group) + widest(|row| &row.label),
        IndexSet::<_>::from_iter(rows.iter().map(|row| &row.label)),
    );
    let x = |value: f64| left + AXIS * (value - least) / (100.0 - least);
    let (mut marks, mut y) = (String::new(), 4.0);
    for group in rows.chunk_by(|a, b| a.group == b.group) {
        marks += &format!(
            "<text x='0' y='{:.1}' font-weight='600'>{}</text>\n",
            y + ROW / 2.0 + 4.0,
            escape(&format!("{:.60}", group[0].group))
        );
        for row in group {
            let ([value, low, high], middle) = (row.values.map(x), y + ROW / 2.0);
            let colour = COLOURS[labels.get_index_of(&row.label).unwrap_or(0) % COLOURS.len()];
            marks += &format!(
                "<text x='{:.1}' y='{:.1}' text-anchor='end'>{}</text><path d='M{low:.1} {middle:.1}H{high:.1}' stroke='{colour}' stroke-width='2'/>\
                 <circle cx='{value:.1}' cy='{middle:.1}' r='4' fill='{}' stroke='{colour}' stroke-width='2'/>\n",
                left - 12.0,
                middle + 4.0,
                escape(&format!("{:.60}", row.label)),
                if row.is_filled { colour } else { "white" },
            );
            y += ROW;
        }
        y += GROUP_GAP;
    }
    let grid = (0..=4).map(|step| least + (100.0 - least) * f64::from(step) / 4.0).map(|value| {
        let shade = if value == 0.0 { "#888" } else { "#ddd" };
        format!("<path d='M{0:.1} 0V{y:.1}' stroke='{shade}'/><text x='{0:.1}' y='{1:.1}' text-anchor='middle'>{value}</text>\n", x(value), y + 15.0)
    });
    let (width, height) = ((left + AXIS + 20.0).ceil(), y + 42.0);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' height='{height}' role='img' \
         font-family='Helvetica, Arial, sans-serif' font-size='12.5' fill='#222'><title>{caption}</title>\n{}{marks}\
         <text x='{:.1}' y='{:.1}' text-anchor='middle'>{caption}</text></svg>\n",
        grid.collect::<String>(),
        left + AXIS / 2.0,
        y + 35.0
    )
}

impl Report {
    /// Each with a name for its file.
    pub(super) fn plots(&self) -> Vec<(&'static str, String)> {
        let cells = &self.results.cells;
        let has_one_task = cells.iter().all(|cell| cell.task == cells[0].task);
        let group = |task: &str, rest: &str| if has_one_task { rest.into() } else { format!("{task}, {rest}") };
        let percent = |value: f64, [low, high]: [f64; 2]| [value, low, high].map(|share| 100.0 * share);
        let rates = cells.iter().map(|cell| Row {
            group: group(&cell.task, &cell.condition),
            label: cell.policy.clone(),
            values: percent(cell.rate(), cell.interval),
            is_filled: true,
        });
        let difference = |one: &Comparison, shared: &str, label: String| Row {
            group: group(&one.task, shared),
            label,
            values: percent(one.result.difference, one.result.interval),
            is_filled: one.result.separated,
        };
        let between = self.results.comparisons.iter().map(|one| {
            difference(
                one,
                one.condition.as_deref().unwrap_or_default(),
                format!("{} less {}", one.result.a, one.result.b),
            )
        });
        let drops =
            self.results.drops.iter().map(|one| difference(one, &one.result.b, one.policy.clone().unwrap_or_default()));
        let interim = if self.sources.is_interim { "INTERIM. " } else { "" };
        let plots = [
            ("rates", Vec::from_iter(rates), 0.0, "Success rate, % (95% interval)"),
            ("comparisons", between.collect(), -100.0, "Difference, points (95% interval; open if not separated)"),
            ("drops", drops.collect(), -100.0, "Drop from standard, points (95% interval; open if not separated)"),
        ];
        plots
            .into_iter()
            .filter(|(_, rows, ..)| !rows.is_empty())
            .map(|(name, rows, least, caption)| (name, draw(&rows, least, &format!("{interim}{caption}"))))
            .collect()
    }
}
