//! The thread that keeps one camera streaming.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use chanter_runtime::{Camera, Frame, FrameSender, MonotonicClock, Slot, Stop, StreamedCamera, Time};
use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};

use crate::Description;

/// The wait before reconnecting doubles from the first to the last.
const BACK_OFF: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(4)];
/// Every so many failures in a row, the camera's hardware is reset.
const FAILURES_PER_RESET: u32 = 3;
/// Time for three tries, a reset, and another.
const START_LIMIT: Duration = Duration::from_secs(20);
/// A camera that is closed cleanly opens more reliably next time, but a hung one is left behind.
const CLOSE_WAIT: Duration = Duration::from_millis(300);

/// Why a camera gives no frames.
#[derive(Debug, thiserror::Error)]
pub enum CameraError {
    /// A wrong serial or mode. Trying again will not help, unless the camera had been working.
    #[error("{0}")]
    Setup(String),
    /// Trying again may help.
    #[error("{0}")]
    Passing(String),
}

/// A camera that can be opened again and again.
pub trait Source {
    fn open(&mut self) -> Result<(Box<dyn Stream>, Description), CameraError>;

    /// The frames to discard after opening, while automatic exposure settles.
    fn settling_frames(&self) -> usize;

    fn reset(&mut self);
}

pub trait Stream {
    /// Waits for the next frame, for about a second at most, and stamps its arrival: a camera's own clocks wrap
    /// and jump.
    fn next(&mut self, clock: &MonotonicClock) -> Result<Frame, String>;
}

enum CaptureEvent {
    Streaming(Description, Box<Frame>),
    Failed(CameraError),
}

/// Ends the thread when dropped.
struct StopOnDrop {
    end: Stop,
    /// Disconnects when the thread has closed its camera.
    events: Receiver<CaptureEvent>,
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.end.request();
        let deadline = Instant::now() + CLOSE_WAIT;
        while self.events.recv_deadline(deadline).is_ok() {}
    }
}

pub struct Starting {
    name: String,
    frames: Slot<Frame>,
    stopper: StopOnDrop,
}

impl Starting {
    /// `source` is made on the camera's thread.
    pub fn spawn<S: Source>(
        name: &str,
        clock: MonotonicClock,
        sender: FrameSender,
        source: impl FnOnce() -> Result<S, String> + Send + 'static,
    ) -> Self {
        let ((tell, events), frames, end) = (channel::unbounded(), sender.slot(), Stop::default());
        let mut capture = Capture { name: name.into(), clock, frames: sender, end: end.clone(), tell, started: false };
        let body = move || match source() {
            Ok(mut source) => capture.keep_streaming(&mut source),
            Err(problem) => drop(capture.tell.send(CaptureEvent::Failed(CameraError::Setup(problem)))),
        };
        thread::Builder::new().name("camera".into()).spawn(body).expect("a thread can be started");
        Self { name: name.into(), frames, stopper: StopOnDrop { end, events } }
    }

    /// Waits for the first settled frame.
    pub fn wait(self, stop: &Stop) -> Result<(RealSense, Description), CameraError> {
        self.wait_for(START_LIMIT, stop)
    }

    fn wait_for(self, limit: Duration, stop: &Stop) -> Result<(RealSense, Description), CameraError> {
        let (began, mut last) = (Instant::now(), "it did not respond".to_owned());
        while began.elapsed() < limit && !stop.is_requested() {
            match self.stopper.events.recv_timeout(Duration::from_millis(20)) {
                Ok(CaptureEvent::Streaming(description, first)) => {
                    if description.is_on_usb2() {
                        tracing::warn!("camera \"{}\": {}", self.name, Description::USB2_ADVICE);
                    }
                    return Ok((
                        RealSense { frames: StreamedCamera::new(*first, self.frames), _stopper: self.stopper },
                        description,
                    ));
                }
                Ok(CaptureEvent::Failed(trouble @ CameraError::Setup(_))) => return Err(trouble),
                Ok(CaptureEvent::Failed(CameraError::Passing(problem))) => last = problem,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(CameraError::Passing("its driver crashed. Unplug it and plug it in again".into()));
                }
            }
        }
        let seconds = began.elapsed().as_secs();
        Err(CameraError::Passing(format!(
            "no frames after {seconds} s: {last}. Close whatever else uses it, or unplug it and plug it in again"
        )))
    }
}

pub struct RealSense {
    frames: StreamedCamera,
    _stopper: StopOnDrop,
}

impl Camera for RealSense {
    fn newest(&mut self, now: Time) -> Arc<Frame> {
        self.frames.newest(now)
    }
}

struct Capture {
    name: String,
    clock: MonotonicClock,
    frames: FrameSender,
    end: Stop,
    /// Used only until the first frame.
    tell: Sender<CaptureEvent>,
    started: bool,
}

impl Capture {
    fn keep_streaming(&mut self, source: &mut impl Source) {
        let mut failures = 0;
        while let Err(trouble) = self.stream(source, &mut failures) {
            let pause = BACK_OFF[1].min(BACK_OFF[0] * 2u32.pow(failures.min(8)));
            failures += 1;
            let (CameraError::Setup(problem) | CameraError::Passing(problem)) = &trouble;
            if self.started || matches!(trouble, CameraError::Passing(_)) {
                tracing::warn!("camera \"{}\": {problem}; trying again in {pause:?}", self.name);
            }
            if !self.started {
                self.tell.send(CaptureEvent::Failed(trouble)).ok();
            }
            let resume = Instant::now() + pause;
            while Instant::now() < resume && !self.end.is_requested() {
                thread::sleep(Duration::from_millis(10));
            }
            if self.end.is_requested() {
                return;
            } else if failures % FAILURES_PER_RESET == 0 {
                source.reset();
            }
        }
    }

    /// Returns `Ok` only when told to end.
    fn stream(&mut self, source: &mut impl Source, failures: &mut u32) -> Result<(), CameraError> {
        let (mut stream, description) = source.open()?;
        let mut settling = source.settling_frames();
        while !self.end.is_requested() {
            let frame = stream.next(&self.clock).map_err(CameraError::Passing)?;
            if settling > 0 {
                settling -= 1;
                continue;
            }
            *failures = 0;
            if std::mem::replace(&mut self.started, true) {
                self.frames.send(frame);
            } else {
                self.tell.send(CaptureEvent::Streaming(description.clone(), frame.into())).ok();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use chanter_runtime::{Clock, Image, Pinhole};

    use super::*;

    /// Each opening gives the next count of frames, numbered through, and then fails. After the last it hangs.
    struct Scripted {
        openings: std::vec::IntoIter<u8>,
        numbered: u8,
        log: Arc<Mutex<Vec<&'static str>>>,
    }

    impl Source for Scripted {
        fn open(&mut self) -> Result<(Box<dyn Stream>, Description), CameraError> {
            self.log.lock().unwrap().push("open");
            let count = self.openings.next().unwrap_or_else(|| {
                loop {
                    thread::park()
                }
            });
            self.numbered += count;
            let pinhole = Pinhole { width: 1, height: 1, fx: 1.0, fy: 1.0, cx: 0.0, cy: 0.0 };
            let [product, serial, firmware] = Default::default();
            let description = Description { product, serial, firmware, usb: None, pinhole, distortion: [0.0; 5] };
            Ok((Box::new(self.numbered - count..self.numbered), description))
        }

        fn settling_frames(&self) -> usize {
            2
        }

        fn reset(&mut self) {
            self.log.lock().unwrap().push("reset");
        }
    }

    impl Stream for std::ops::Range<u8> {
        fn next(&mut self, clock: &MonotonicClock) -> Result<Frame, String> {
            let number = Iterator::next(self).ok_or("no frame")?;
            Ok(Frame::new(Image { width: 1, height: 1, rgb: vec![number; 3] }, clock.now()))
        }
    }

    fn start(openings: &[u8]) -> (Starting, Arc<Mutex<Vec<&'static str>>>) {
        let log = Arc::<Mutex<_>>::default();
        let source = Scripted { openings: Vec::from(openings).into_iter(), numbered: 0, log: log.clone() };
        (Starting::spawn("test", MonotonicClock::start(), FrameSender::default(), || Ok(source)), log)
    }

    #[test]
    fn frames_that_never_start_get_retries_and_then_a_reset() {
        let (starting, log) = start(&[0, 0, 0, 3]);
        let (mut camera, _) = starting.wait(&Stop::default()).unwrap();
        assert_eq!(log.lock().unwrap()[..5], ["open", "open", "open", "reset", "open"]);
        assert_eq!(camera.newest(Time::ZERO).image.rgb[0], 2);
    }

    #[test]
    fn a_dropout_is_reconnected_and_a_hung_camera_is_left_behind() {
        let (starting, log) = start(&[3, 2, 3]);
        let (mut camera, _) = starting.wait(&Stop::default()).unwrap();
        let mut seen = Vec::new();
        while log.lock().unwrap().len() < 4 {
            seen.push(camera.newest(Time::ZERO).image.rgb[0]);
            thread::sleep(Duration::from_millis(5));
        }
        seen.push(camera.newest(Time::ZERO).image.rgb[0]);
        // The first two frames after each opening never show.
        assert!(seen.ends_with(&[7]) && seen.iter().all(|number| [2, 7].contains(number)), "{seen:?}");
        drop(camera);
    }

    #[test]
    fn a_camera_that_never_starts_is_given_up() {
        let (starting, _) = start(&[0; 100]);
        let error = starting.wait_for(Duration::from_millis(100), &Stop::default()).err().unwrap();
        assert!(error.to_string().starts_with("no frames after"), "{error}");
    }

    #[test]
    fn a_library_that_hangs_while_closing_is_left_behind() {
        struct Unclosable(Sender<()>);

        impl Source for Unclosable {
            fn open(&mut self) -> Result<(Box<dyn Stream>, Description), CameraError> {
                Err(CameraError::Passing("it is busy".into()))
            }

            fn settling_frames(&self) -> usize {
                0
            }

            fn reset(&mut self) {}
        }

        impl Drop for Unclosable {
            fn drop(&mut self) {
                self.0.send(()).unwrap();
                loop {
                    thread::park();
                }
            }
        }

        let (closing, has_begun_closing) = channel::unbounded();
        drop(Starting::spawn("test", MonotonicClock::start(), FrameSender::default(), || Ok(Unclosable(closing))));
        assert_eq!(has_begun_closing.recv(), Ok(()));
    }

    #[test]
    fn a_stop_does_not_wait_for_a_camera_that_hangs_while_starting() {
        let stop = Stop::default();
        stop.request();
        assert!(start(&[]).0.wait(&stop).is_err());
    }
}
