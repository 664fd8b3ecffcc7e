//! Video, through the ffmpeg program.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use chanter_runtime::TICK_HZ;
use serde::Serialize;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    Av1,
    H264,
}

/// One mp4 file being encoded, at the tick rate, with exactly one frame for each that it is given.
pub struct Video {
    ffmpeg: Child,
    /// Its errors and its progress.
    log: File,
    path: PathBuf,
    frames: u64,
    /// What to do if encoding fails.
    advice: &'static str,
}

impl Video {
    /// From JPEG images, with LeRobot's settings: a key frame at every second frame makes any one quick to read.
    pub(crate) fn for_training(path: &Path, codec: Codec) -> Result<Self, Error> {
        let (encoder, advice): (&[_], _) = match codec {
            Codec::Av1 => (&["-c:v", "libsvtav1", "-preset", "12"], "Check the disk, or use --codec h264 or --images"),
            Codec::H264 => (&["-c:v", "libx264"], "Check the disk and that ffmpeg has libx264, or use --images"),
        };
        let output = [encoder, &["-g", "2", "-crf", "30"]].concat();
        Self::start(path, &["-f", "image2pipe", "-c:v", "mjpeg"], &output, advice)
    }

    /// From RGB pixels, for any player. The sizes must be even.
    pub fn for_watching(path: &Path, width: u32, height: u32) -> Result<Self, Error> {
        let input = ["-f", "rawvideo", "-pixel_format", "rgb24", "-video_size", &format!("{width}x{height}")];
        let output = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "20", "-movflags", "+faststart"];
        Self::start(path, &input, &output, "Check the disk, and that ffmpeg has libx264")
    }

    fn start(path: &Path, input: &[&str], output: &[&str], advice: &'static str) -> Result<Self, Error> {
        let spawn = || {
            let log = tempfile::tempfile()?;
            let mut command = Command::new("ffmpeg");
            command.args(["-v", "error", "-xerror", "-n", "-progress", "pipe:2"]).env("SVT_LOG", "1");
            command.args(input).args(["-framerate", &TICK_HZ.to_string(), "-i", "pipe:0"]).args(output);
            // JPEG's range is full. Newer ffmpegs would keep that, and readers take video's to be limited.
            command.args(["-vf", "scale=out_range=limited", "-color_range", "tv"]);
            // An absolute path cannot be taken for an option or a protocol.
            command.args(["-pix_fmt", "yuv420p", "-f", "mp4"]).arg(std::path::absolute(path)?);
            io::Result::Ok((command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log.try_clone()?).spawn()?, log))
        };
        let (ffmpeg, log) = spawn().map_err(|error| {
            Error::Machine(format!("cannot run ffmpeg: {error}. Install it (`sudo apt install ffmpeg`); a dataset can also do without, with --images"))
        })?;
        Ok(Self { ffmpeg, log, path: path.into(), frames: 0, advice })
    }

    pub fn push(&mut self, frame: &[u8]) -> Result<(), Error> {
        self.frames += 1;
        let written = self.ffmpeg.stdin.as_mut().expect("it is open until the end").write_all(frame);
        written.or_else(|_| self.finish())
    }

    /// Lets it finish while another does.
    pub(crate) fn end_input(&mut self) {
        self.ffmpeg.stdin = None;
    }

    /// A video that is one frame short would open, and fail only when that frame is read.
    pub fn finish(&mut self) -> Result<(), Error> {
        let (ended, mut log) = (self.ffmpeg.wait(), String::new());
        self.log.rewind().and_then(|()| self.log.read_to_string(&mut log)).ok();
        let encoded = log.lines().rev().find_map(|line| line.strip_prefix("frame=")?.trim().parse().ok());
        if ended.is_ok_and(|status| status.success()) && encoded == Some(self.frames) {
            return Ok(());
        }
        let said: Vec<_> =
            log.lines().filter(|line| line.split('=').next().is_some_and(|key| key.contains(' '))).take(4).collect();
        let evidence = format!(
            "ffmpeg failed on {} after {} of {} frames: {}",
            self.path.file_name().unwrap_or_default().display(),
            encoded.unwrap_or(0),
            self.frames,
            said.join("; ")
        );
        Err(Error::Encoder { evidence, advice: self.advice })
    }
}

impl Drop for Video {
    fn drop(&mut self) {
        self.ffmpeg.kill().and_then(|()| self.ffmpeg.wait()).ok();
    }
}
