//! Webcams, through the kernel's Video4Linux interface.

mod controls;
mod decode;
mod devices;
mod modes;

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use chanter_runtime::{Clock, Frame, MonotonicClock};
use linuxvideo::Device;
use linuxvideo::format::PixFormat;
use linuxvideo::stream::ReadStream;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::capture::{FIRST_FRAME_WAIT, FRAME_WAIT, SETTLING_FRAMES};
use crate::settings::list_sizes;
use crate::{CameraError, Description, LEAST_RATE, Settings, Source, Stream};
use decode::Layout;
pub(crate) use devices::connected;

const LIST_ADVICE: &str = "`chanter cameras` lists those that are plugged in";

pub(crate) struct Webcam {
    /// Is followed afresh at each opening, since a camera that returns may get another number.
    pub path: PathBuf,
    pub settings: Settings,
}

impl Source for Webcam {
    fn open(&mut self) -> Result<(Box<dyn Stream>, Description), CameraError> {
        let Settings { width, height, .. } = self.settings;
        let mut device = open_device(&self.path)?;
        let Some(mode) = modes::choose(&device, [width, height]) else {
            let sizes = modes::sizes(&device);
            let wanted = format!("MJPG or YUYV at {LEAST_RATE} fps or more");
            return Err(CameraError::Setup(if sizes.is_empty() {
                format!("{} gives no {wanted}. {LIST_ADVICE}", self.path.display())
            } else {
                let sizes = list_sizes(&sizes);
                format!("it has no {width}x{height} {wanted}, only [{sizes}]. Set width and height to one of those")
            }));
        };

        let wanted = PixFormat::new(width, height, mode.encoding.pixel_format());
        let capture = open_device(&self.path)?.video_capture(wanted).map_err(refusal)?;
        let format = capture.format();
        if (format.width(), format.height(), format.pixel_format()) != (width, height, mode.encoding.pixel_format()) {
            return Err(CameraError::Setup(format!(
                "it offered {width}x{height} {}, and then chose {}x{} {}. Set another width and height",
                mode.encoding.name(),
                format.width(),
                format.height(),
                format.pixel_format()
            )));
        }
        let layout = Layout { encoding: mode.encoding, width, height, stride: format.bytes_per_line() as usize };
        let interval = capture.set_frame_interval(mode.interval).map_err(refusal)?;
        let stream = capture.into_stream().map_err(refusal)?;
        // Only now is the camera known to be ours, and not another program's.
        crate::controls::apply(&mut device, &self.settings).map_err(CameraError::Setup)?;

        let description = Description {
            format: Some(mode.encoding.name()),
            rate: modes::rate(&interval),
            ..devices::describe(&self.path)
        };
        Ok((Box::new(Streaming { stream, layout, wait: FIRST_FRAME_WAIT }), description))
    }

    fn settling_frames(&self) -> usize {
        SETTLING_FRAMES
    }
}

fn open_device(path: &Path) -> Result<Device, CameraError> {
    // Opening another kind of device can act on it, as it does on a serial adapter.
    if path.exists() && devices::kernel_folder(path).is_none() {
        return Err(CameraError::Setup(format!("{} is not a camera. {LIST_ADVICE}", path.display())));
    }
    Device::open(path).map_err(|error| {
        let advice = if error.kind() == io::ErrorKind::PermissionDenied {
            "Run `sudo usermod -aG video $USER`, and log in again".into()
        } else {
            format!("Check its cable. {LIST_ADVICE}")
        };
        CameraError::Unavailable(format!("cannot open {}: {error}. {advice}", path.display()))
    })
}

/// Explains why an open camera did not start.
fn refusal(error: io::Error) -> CameraError {
    match Errno::from_io_error(&error) {
        Some(Errno::BUSY) => CameraError::Unavailable("it is in use. Close whatever else uses it".into()),
        Some(Errno::NOSPC) => CameraError::Setup(
            "its USB link has no bandwidth left. Lower its size, or move it to a port on another bus (`lsusb -t` shows them)".into(),
        ),
        _ => CameraError::Passing(format!("it did not start ({error})")),
    }
}

struct Streaming {
    stream: ReadStream,
    layout: Layout,
    wait: Duration,
}

impl Streaming {
    /// Whether a frame, or an error, is there to be taken within `wait`.
    fn is_ready(&self, wait: Duration) -> io::Result<bool> {
        let wait = Timespec::try_from(wait).map_err(io::Error::other)?;
        let ready = rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&self.stream, PollFlags::IN)], Some(&wait)))?;
        Ok(ready > 0)
    }

    /// The bytes of the newest frame, or `None` if the kernel marked it as damaged. They are copied so that the kernel
    /// has its buffer back while they are decoded.
    fn take_newest(&mut self, wait: Duration) -> io::Result<Option<Vec<u8>>> {
        if !self.is_ready(wait)? {
            return Err(io::ErrorKind::TimedOut.into());
        }
        loop {
            let bytes = self.stream.dequeue(|buffer| Ok((!buffer.is_error()).then(|| buffer.to_vec())))?;
            if !self.is_ready(Duration::ZERO)? {
                return Ok(bytes);
            }
        }
    }
}

impl Stream for Streaming {
    fn next(&mut self, clock: &MonotonicClock) -> Result<Frame, String> {
        let wait = std::mem::replace(&mut self.wait, FRAME_WAIT);
        let began = Instant::now();
        // USB loses a part of a frame now and then. Such a frame is skipped, so the last whole one ages.
        while began.elapsed() < wait {
            let bytes = self.take_newest(wait).map_err(|error| format!("its frames stopped ({error})"))?;
            let captured = clock.now();
            if let Some(image) = bytes.and_then(|bytes| self.layout.decode(&bytes)) {
                return Ok(Frame::new(image, captured));
            }
        }
        Err("its frames arrive damaged".into())
    }
}
