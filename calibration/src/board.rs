//! The printed target. In OpenCV's terms: `CharucoBoard((7, 5), square, 0.75 * square, DICT_4X4_50)`.
//!
//! Its frame has the origin at the top left corner of the squares, x right, y down, and z into the paper.

use calib_targets_charuco::{CharucoBoardSpec, builtins};
use nalgebra::Point3;
use pdf_writer::{Content, Name, Pdf, Rect, Ref, Str};
use serde::{Deserialize, Serialize};

const COLUMNS: usize = 7;
const ROWS: usize = 5;
/// A marker is six cells wide, its border included, with one white cell around it.
const CELLS_PER_SQUARE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Board {
    /// The side of a square as printed, m.
    pub square: f64,
}

impl Default for Board {
    /// The largest that leaves margins on both A4 and US Letter.
    fn default() -> Self {
        Self { square: 0.036 }
    }
}

impl Board {
    pub const CORNERS: usize = (COLUMNS - 1) * (ROWS - 1);
    /// White cells around the squares in [`Self::cells`].
    pub const MARGIN_CELLS: usize = 3;

    /// Corners count along each row from the top left, as OpenCV's do.
    pub fn corner(&self, id: usize) -> Point3<f64> {
        Point3::new((id % (COLUMNS - 1) + 1) as f64, (id / (COLUMNS - 1) + 1) as f64, 0.0) * self.square
    }

    pub fn centre(&self) -> Point3<f64> {
        Point3::new(COLUMNS as f64, ROWS as f64, 0.0) * self.square / 2.0
    }

    pub fn cell_size(&self) -> f64 {
        self.square / CELLS_PER_SQUARE as f64
    }

    pub(crate) fn spec() -> CharucoBoardSpec {
        CharucoBoardSpec::new(ROWS as u32, COLUMNS as u32, 1.0, 0.75, builtins::DICT_4X4_50)
    }

    /// Rows of cells with a margin; true is black.
    pub fn cells() -> Vec<Vec<bool>> {
        let is_black = |row: usize, column: usize| {
            let square = row / CELLS_PER_SQUARE * COLUMNS + column / CELLS_PER_SQUARE;
            match (row % CELLS_PER_SQUARE, column % CELLS_PER_SQUARE) {
                // There is an odd number of columns, so every other square is black all the way through.
                _ if square.is_multiple_of(2) => true,
                (0 | 7, _) | (_, 0 | 7) => false,
                (1 | 6, _) | (_, 1 | 6) => true,
                (row, column) => builtins::DICT_4X4_50.codes()[square / 2] >> ((row - 2) * 4 + column - 2) & 1 == 1,
            }
        };
        let along = |squares: usize| {
            let cells = squares * CELLS_PER_SQUARE;
            (0..cells + 2 * Self::MARGIN_CELLS)
                .map(move |cell| cell.checked_sub(Self::MARGIN_CELLS).filter(|cell| *cell < cells))
        };
        let row = |row: Option<usize>| {
            along(COLUMNS).map(|column| row.zip(column).is_some_and(|(row, column)| is_black(row, column))).collect()
        };
        along(ROWS).map(row).collect()
    }

    /// One page, A4 unless the board needs more, to be printed at its actual size.
    pub fn pdf(&self) -> Vec<u8> {
        const POINTS_PER_METRE: f32 = 72.0 / 0.0254;
        let (cells, cell) = (Self::cells(), self.cell_size() as f32 * POINTS_PER_METRE);
        let size = [cells[0].len(), cells.len()].map(|count| count as f32 * cell);
        let page = [size[0].max(0.297 * POINTS_PER_METRE), size[1].max(0.210 * POINTS_PER_METRE)];
        let (left, top) = ((page[0] - size[0]) / 2.0, (page[1] + size[1]) / 2.0);

        // One path for all cells, so that no seam shows between them.
        let mut content = Content::new();
        for (row, cells) in cells.iter().enumerate() {
            for (column, _) in cells.iter().enumerate().filter(|(_, black)| **black) {
                content.rect(left + column as f32 * cell, top - (row + 1) as f32 * cell, cell, cell);
            }
        }
        content.fill_nonzero();
        let caption = format!(
            "Print at actual size and glue to something flat. The {COLUMNS} squares across must measure {:.1} mm; \
             if not, set board.square to their length in metres divided by {COLUMNS}.",
            self.square * 1000.0 * COLUMNS as f64
        );
        let baseline = top - size[1] + (Self::MARGIN_CELLS as f32 - 2.0) * cell;
        content.begin_text().set_font(Name(b"F"), 8.0).next_line(left + Self::MARGIN_CELLS as f32 * cell, baseline);
        content.show(Str(caption.as_bytes())).end_text();

        let [catalog, pages, sheet, font, drawing] = [1, 2, 3, 4, 5].map(Ref::new);
        let mut pdf = Pdf::new();
        pdf.catalog(catalog).pages(pages).viewer_preferences().pair(Name(b"PrintScaling"), Name(b"None"));
        pdf.pages(pages).kids([sheet]).count(1);
        let bounds = Rect::new(0.0, 0.0, page[0], page[1]);
        pdf.page(sheet).parent(pages).media_box(bounds).contents(drawing).resources().fonts().pair(Name(b"F"), font);
        pdf.type1_font(font).base_font(Name(b"Helvetica"));
        pdf.stream(drawing, &content.finish());
        pdf.finish()
    }
}
