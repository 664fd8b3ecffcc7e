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
/// A camera that was reset stays listed for a moment, and opening it then can crash its library.
const LEAVING_TIME: Duration = Duration::from_secs(1);
/// librealsense's own tests allow a camera 5 s to return from a reset.
const RETURN_TIME: Duration = Duration::from_secs(8);
/// How long a camera may be unavailable at the start, as when another program is enumerating.
const APPEARING_TIME: Duration = Duration::from_secs(3);
/// Time for three tries, a reset, the camera's return, and another try.
pub const START_LIMIT: Duration = Duration::from_secs(30);
pub(crate) const FRAME_WAIT: Duration = Duration::from_secs(1);
/// The first frame waits for the sensor to power up.
pub(crate) const FIRST_FRAME_WAIT: Duration = Duration::from_secs(3);
/// Automatic exposure takes about a second to settle.
pub(crate) const SETTLING_FRAMES: usize = 30;
/// A camera that is closed cleanly opens more reliably next time, but a hung one is left behind.
const CLOSE_WAIT: Duration = Duration::from_millis(300);

/// Why a camera gives no frames.
#[derive(Debug, thiserror::Error)]
pub enum CameraError {
    /// A wrong mode or setting. Trying again will not help, unless the camera had been working.
    #[error("{0}")]
    Setup(String),
    /// It is missing, or another program has it. That may be over in a moment, or the address may be wrong.
    #[error("{0}")]
    Unavailable(String),
    /// Trying again may help.
    #[error("{0}")]
    Passing(String),
}

/// A camera that can be opened again and again.
pub trait Source {
    fn open(&mut self) -> Result<(Box<dyn Stream>, Description), CameraError>;

    /// The frames to discard after opening, while automatic exposure settles.
    fn settling_frames(&self) -> usize;

    /// Resets the hardware, which then leaves the bus and returns. False if that was not done.
    fn reset(&mut self) -> bool {
        false
    }
}

pub trait Stream {
    /// Waits for the next frame, for about a second at most, and stamps its arrival: a camera's own clocks wrap
    /// and jump.
    fn next(&mut self, clock: &MonotonicClock) -> Result<Frame, String>;
}

enum CaptureEvent {
    Streaming(Description, Box<Frame>),
    /// It will be tried again.
    Failed(CameraError),
    GaveUp(CameraError),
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
        let mut capture = Capture {
            name: name.into(),
            clock,
            frames: sender,
            end: end.clone(),
            tell,
            started: false,
            failures: 0,
            expected_until: None,
        };
        let body = move || match source() {
            Ok(mut source) => capture.keep_streaming(&mut source),
            Err(problem) => drop(capture.tell.send(CaptureEvent::GaveUp(CameraError::Setup(problem)))),
        };
        thread::Builder::new().name("camera".into()).spawn(body).expect("a thread can be started");
        Self { name: name.into(), frames, stopper: StopOnDrop { end, events } }
    }

    /// Waits for the first settled frame.
    pub fn wait(self, stop: &Stop) -> Result<(CapturedCamera, Description), CameraError> {
        self.wait_for(START_LIMIT, true, stop)
    }

    /// The same, but it gives up at the first failure. So it never resets a camera that another program is using.
    pub fn wait_once(self, stop: &Stop) -> Result<(CapturedCamera, Description), CameraError> {
        self.wait_for(START_LIMIT, false, stop)
    }

    fn wait_for(
        self,
        limit: Duration,
        retries: bool,
        stop: &Stop,
    ) -> Result<(CapturedCamera, Description), CameraError> {
        let (began, mut last) = (Instant::now(), "it did not respond".to_owned());
        while began.elapsed() < limit && !stop.is_requested() {
            match self.stopper.events.recv_timeout(Duration::from_millis(20)) {
                Ok(CaptureEvent::Streaming(description, first)) => {
                    if description.is_on_usb2() {
                        tracing::warn!("camera \"{}\": {}", self.name, Description::USB2_ADVICE);
                    }
                    let size = [first.image.width, first.image.height];
                    let frames = StreamedCamera::new(*first, self.frames);
                    return Ok((CapturedCamera { frames, size, _stopper: self.stopper }, description));
                }
                Ok(CaptureEvent::Failed(trouble)) if retries => last = trouble.to_string(),
                Ok(CaptureEvent::Failed(trouble) | CaptureEvent::GaveUp(trouble)) => return Err(trouble),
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

pub struct CapturedCamera {
    frames: StreamedCamera,
    size: [u32; 2],
    _stopper: StopOnDrop,
}

impl CapturedCamera {
    /// The width and the height of its images.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }
}

impl Camera for CapturedCamera {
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
    /// Since the last good frame.
    failures: u32,
    /// Until then it is on its way back from a reset, and failing to open is no failure.
    expected_until: Option<Instant>,
}

impl Capture {
    fn keep_streaming(&mut self, source: &mut impl Source) {
        let began = Instant::now();
        while let Err(trouble) = self.stream(source) {
            // Once a camera has answered, its address is known to be right.
            let has_answered = self.started || self.failures > 0;
            let is_unknown = !has_answered && matches!(trouble, CameraError::Unavailable(_));
            let is_appearing = is_unknown && began.elapsed() < APPEARING_TIME;
            let is_returning = self.expected_until.is_some_and(|limit| Instant::now() < limit);
            if is_appearing || is_returning {
                self.pause(BACK_OFF[0]);
            } else if is_unknown || (!self.started && matches!(trouble, CameraError::Setup(_))) {
                self.tell.send(CaptureEvent::GaveUp(trouble)).ok();
                return;
            } else {
                self.recover(source, trouble);
            }
            if self.end.is_requested() {
                return;
            }
        }
    }

    /// Counts a failure, backs off, and every so often resets the camera.
    fn recover(&mut self, source: &mut impl Source, trouble: CameraError) {
        let pause = BACK_OFF[1].min(BACK_OFF[0] * 2u32.pow(self.failures.min(8)));
        self.failures += 1;
        tracing::warn!("camera \"{}\": {trouble}; trying again in {pause:?}", self.name);
        if !self.started {
            self.tell.send(CaptureEvent::Failed(trouble)).ok();
        }
        self.pause(pause);
        if self.failures.is_multiple_of(FAILURES_PER_RESET) && !self.end.is_requested() && source.reset() {
            tracing::warn!("camera \"{}\" was reset, and has {RETURN_TIME:?} to return", self.name);
            self.expected_until = Some(Instant::now() + RETURN_TIME);
            self.pause(LEAVING_TIME);
        }
    }

    /// Is cut short by the request to end.
    fn pause(&self, length: Duration) {
        let resume = Instant::now() + length;
        while Instant::now() < resume && !self.end.is_requested() {
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Returns `Ok` only when told to end.
    fn stream(&mut self, source: &mut impl Source) -> Result<(), CameraError> {
        let (mut stream, description) = source.open()?;
        self.expected_until = None;
        let mut settling = source.settling_frames();
        while !self.end.is_requested() {
            let frame = stream.next(&self.clock).map_err(CameraError::Passing)?;
            if settling > 0 {
                settling -= 1;
                continue;
            }
            self.failures = 0;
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

    use chanter_runtime::{Clock, Image};

    use super::*;

    /// In the place of a count of frames, for an opening that does not find the camera.
    const MISSING: u8 = u8::MAX;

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
            if count == MISSING {
                return Err(CameraError::Unavailable("it is missing".into()));
            }
            self.numbered += count;
            Ok((Box::new(self.numbered - count..self.numbered), Description::default()))
        }

        fn settling_frames(&self) -> usize {
            2
        }

        fn reset(&mut self) -> bool {
            self.log.lock().unwrap().push("reset");
            true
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
    fn a_camera_that_is_missing_for_a_moment_starts_without_a_reset() {
        let (starting, log) = start(&[MISSING, MISSING, MISSING, 3]);
        assert!(starting.wait(&Stop::default()).is_ok());
        assert_eq!(log.lock().unwrap()[..4], ["open"; 4]);
    }

    #[test]
    fn a_camera_that_stays_missing_is_given_up_with_the_reason() {
        let (starting, _) = start(&[MISSING; 1000]);
        assert_eq!(starting.wait(&Stop::default()).err().unwrap().to_string(), "it is missing");
    }

    #[test]
    fn a_camera_that_is_returning_from_a_reset_is_not_reset_again() {
        let (starting, log) = start(&[0, 0, 0, MISSING, MISSING, MISSING, MISSING, 3]);
        assert!(starting.wait(&Stop::default()).is_ok());
        assert_eq!(log.lock().unwrap()[3..9], ["reset", "open", "open", "open", "open", "open"]);
    }

    #[test]
    fn a_single_try_ends_at_the_first_failure() {
        assert_eq!(start(&[0, 0, 0, 3]).0.wait_once(&Stop::default()).err().unwrap().to_string(), "no frame");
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
        let error = starting.wait_for(Duration::from_millis(100), true, &Stop::default()).err().unwrap();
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
