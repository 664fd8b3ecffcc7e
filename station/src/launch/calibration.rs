//! The stored calibration, and the board that makes one.

use std::sync::Arc;

use chanter_calibration::{Board, Calibration};

use chanter_input::{Parsed, Section};

pub(crate) struct StoredCalibration {
    pub calibration: Calibration,
    /// For recordings to carry.
    pub text: Arc<str>,
}

pub(crate) fn stored(root: &Section) -> Parsed<Option<StoredCalibration>> {
    let Some(file) = root.text("calibration")? else { return Ok(None) };
    let path = root.base_of("calibration").join(file);
    let refuse = |problem: String| root.error_at("calibration", &format!("{}: {problem}", path.display()));
    let text = std::fs::read_to_string(&path)
        .map_err(|error| refuse(format!("{error}. Remove this line until `chanter calibrate` has written it")))?;
    Ok(Some(StoredCalibration {
        calibration: Calibration::parse(&text).map_err(|error| refuse(error.to_string()))?,
        text: text.into(),
    }))
}

pub(crate) fn board(root: &Section) -> Parsed<Board> {
    Ok(root
        .section("board", &["square"])?
        .number("square", 0.02..=0.06, "m")?
        .map_or(Board::default(), |square| Board { square }))
}
