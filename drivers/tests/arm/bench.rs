//! An emulated arm on a bus that tests can watch and tamper with.

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use chanter_drivers::can::{Bus, CanFrame, Wire};
use chanter_drivers::piper::{ConnectError, Connection, Emulator, EmulatorSettings, HostFrame, Piper, Request};
use chanter_runtime::kinematics::Model;
use chanter_runtime::{
    Approach, Camera, Clock, Controller, Envelope, JointState, Limits, Motion, Policy, PolicyError, Rows, Stop,
    Summary, TickRecord, Time, lockstep,
};

pub const OVER_TABLE: JointState = JointState { joints: [0.0, 1.5, -1.1, 0.0, 1.0, 0.0], gripper: 0.03 };

type Tamper = Box<dyn FnMut(CanFrame) -> Option<CanFrame>>;

/// The host's adapter. Each call fails with its errno, unless that is zero.
struct Adapter {
    wire: Wire,
    errnos: Arc<[AtomicI32; 2]>,
}

impl Adapter {
    fn check(&self, call: usize) -> io::Result<()> {
        Some(self.errnos[call].load(Ordering::Relaxed))
            .filter(|errno| *errno != 0)
            .map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))
    }
}

impl Bus for Adapter {
    fn send(&mut self, frames: &[CanFrame]) -> io::Result<()> {
        self.check(0).and_then(|()| self.wire.send(frames))
    }

    fn receive(&mut self) -> io::Result<Option<CanFrame>> {
        self.check(1).and_then(|()| self.wire.receive())
    }
}

pub struct Bench {
    errnos: Arc<[AtomicI32; 2]>,
    pub arm: RefCell<Emulator>,
    pub stop: Stop,
    pub model: Model,
    pub limits: Limits,
    now: Cell<Time>,
    next_step: Cell<Time>,
    /// The middle of the bus: one end towards the arm, one towards the host.
    ends: RefCell<(Wire, Wire, Wire)>,
    host: Cell<Option<Wire>>,
    tamper: RefCell<Tamper>,
    sent: RefCell<Vec<(Time, Request)>>,
}

impl Bench {
    pub fn new(arm: Emulator) -> Self {
        let ((arm_end, to_arm), (to_host, host)) = (Wire::pair(), Wire::pair());
        Self {
            errnos: Arc::default(),
            arm: arm.into(),
            stop: Stop::default(),
            model: Model::Piper,
            limits: Limits::default(),
            now: Cell::default(),
            next_step: Cell::default(),
            ends: (arm_end, to_arm, to_host).into(),
            host: Some(host).into(),
            tamper: RefCell::new(Box::new(Some)),
            sent: RefCell::default(),
        }
    }

    pub fn folded() -> Self {
        Self::new(Emulator::new(&EmulatorSettings::default()))
    }

    pub fn over_table() -> Self {
        Self::new(Emulator::holding(&EmulatorSettings::default(), &OVER_TABLE))
    }

    /// Changes or drops frames on their way from the arm.
    pub fn tamper(&self, change: impl FnMut(CanFrame) -> Option<CanFrame> + 'static) {
        *self.tamper.borrow_mut() = Box::new(change);
    }

    /// Changes the bytes of every frame with one ID.
    pub fn rewrite(&self, id: u16, change: impl Fn(&mut [u8; 8]) + 'static) {
        self.tamper(move |mut frame| {
            if frame.id == id {
                change(&mut frame.data);
            }
            Some(frame)
        });
    }

    /// As another node on the bus would: both the arm and the host hear it.
    pub fn interject(&self, request: Request) {
        self.interject_frame(request.encode());
    }

    pub fn interject_frame(&self, frame: CanFrame) {
        let (_, to_arm, to_host) = &mut *self.ends.borrow_mut();
        to_arm.send(&[frame]).unwrap();
        to_host.send(&[frame]).ok();
    }

    /// Makes the host's sending and receiving fail, or work again with zero.
    pub fn break_adapter(&self, errnos: [i32; 2]) {
        self.errnos.iter().zip(errnos).for_each(|(slot, errno)| slot.store(errno, Ordering::Relaxed));
    }

    /// Nothing that drops the arm or passes a limit was ever sent, and it stays up, enabled, with its grip.
    pub fn assert_holding(&self) {
        let stopped = self.pose();
        self.sleep(Duration::from_secs(5));
        assert!(self.pose().distance(&stopped) < Limits::default().lead(), "it went on to {:?}", self.pose());
        assert!((self.pose().joints[1] - OVER_TABLE.joints[1]).abs() < 0.01);
        assert_eq!(self.pose().gripper, OVER_TABLE.gripper);
        // A target beyond a limit would have latched a fault.
        assert_eq!(self.arm.borrow().condition(), "enabled, following joint targets");
        let drops =
            |request: &Request| matches!(request, Request::Reset | Request::Disable { .. } | Request::EmergencyStop);
        assert!(!self.sent_since(Time::ZERO).iter().any(drops));
    }

    pub fn pose(&self) -> JointState {
        self.arm.borrow().state()
    }

    /// What the host has sent since `start`.
    pub fn sent_since(&self, start: Time) -> Vec<Request> {
        self.sent.borrow().iter().filter(|(time, _)| *time > start).map(|(_, request)| *request).collect()
    }

    /// The host's end of the bus.
    pub fn bus(&self) -> impl Bus + use<> {
        Adapter { wire: self.host.take().expect("connect only once"), errnos: self.errnos.clone() }
    }

    pub fn listen(&self) -> Result<Connection, ConnectError> {
        Connection::listen(Box::new(self.bus()), self)
    }

    pub fn connect(&self) -> Result<Piper, ConnectError> {
        Piper::identify(self.listen()?, self)
    }

    /// Connects, and checks the arm against `model` and `limits`.
    pub fn fit(&self) -> Result<(Piper, Envelope), ConnectError> {
        let mut arm = self.connect()?;
        let geometry = arm.geometry(self.model, self)?;
        let envelope = arm.fit(geometry, &self.limits)?;
        Ok((arm, envelope))
    }

    /// The words with which enabling is refused. Nothing but queries may have been sent.
    pub fn refusal(&self) -> String {
        let error = self.enable().err().expect("the arm was enabled");
        self.sleep(Duration::from_millis(10));
        assert!(self.sent_since(Time::ZERO).iter().all(is_query), "{:?}", self.sent_since(Time::ZERO));
        error.to_string()
    }

    /// Folds the arm and turns its motors off, as `chanter arm park` does.
    pub fn park(&self, mut controller: Controller) {
        let folded = JointState { joints: [0.0; 6], ..controller.held() };
        let mut approach = Approach::plan(controller.envelope(), controller.held(), folded).unwrap();
        let (summary, _) =
            self.run(&mut controller, &motion(approach.ticks(), 0), |request| approach.act(request), |_| ());
        assert_eq!(summary.fault, None);
        assert!(self.pose().distance(&folded) < 0.01, "{:?}", self.pose());
        controller.release(self).unwrap();
        self.sleep(Duration::from_secs(3));
        assert!(self.arm.borrow().condition().starts_with("no torque") && self.pose().is_folded());
    }

    pub fn enable_with(&self, cameras: Vec<(Arc<str>, Box<dyn Camera>)>) -> Result<Controller, ConnectError> {
        let (arm, envelope) = self.fit()?;
        Ok(Controller::enable(Box::new(arm), envelope, cameras, self.stop.clone(), self)?)
    }

    pub fn enable(&self) -> Result<Controller, ConnectError> {
        self.enable_with(Vec::new())
    }

    /// Runs `policy`, calling `at_tick` after each tick.
    pub fn run(
        &self,
        controller: &mut Controller,
        motion: &Motion,
        policy: impl FnMut(&chanter_runtime::Request) -> Result<Rows, PolicyError>,
        mut at_tick: impl FnMut(u64),
    ) -> (Summary, Vec<TickRecord>) {
        let mut records = Vec::new();
        let summary = lockstep::run(controller, self, &mut Scripted(policy), motion, None, |record| {
            at_tick(record.observation.tick);
            records.push(record);
            ControlFlow::Continue(())
        });
        (summary, records)
    }
}

impl Clock for Bench {
    fn now(&self) -> Time {
        self.now.get()
    }

    fn sleep_until(&self, deadline: Time) {
        let (arm_end, to_arm, to_host) = &mut *self.ends.borrow_mut();
        while let Some(frame) = to_host.receive().unwrap() {
            let Some(HostFrame::Request(request)) = HostFrame::decode(&frame) else {
                panic!("the host sent {frame:?}")
            };
            self.sent.borrow_mut().push((self.now(), request));
            to_arm.send(&[frame]).unwrap();
        }
        while self.next_step.get() <= deadline {
            self.arm.borrow_mut().step(arm_end, None).unwrap();
            while let Some(frame) = to_arm.receive().unwrap() {
                to_host.send(self.tamper.borrow_mut()(frame).as_slice()).ok();
            }
            self.next_step.set(self.next_step.get() + Emulator::STEP);
        }
        self.now.set(self.now().max(deadline));
    }
}

struct Scripted<F>(F);

impl<F: FnMut(&chanter_runtime::Request) -> Result<Rows, PolicyError>> Policy for Scripted<F> {
    fn act(&mut self, request: &chanter_runtime::Request) -> Result<Rows, PolicyError> {
        self.0(request)
    }
}

pub fn is_query(request: &Request) -> bool {
    use Request::*;
    matches!(request, QueryFirmware | QueryLimits { .. } | QueryCollisionLevels | QueryGripperParameters)
}

pub fn motion(ticks: u64, delay_ms: u64) -> Motion {
    Motion { delay: Duration::from_millis(delay_ms), ..Motion::lasting(ticks) }
}

/// Where `sweep` wants the arm at a tick: joint 1 turns at 0.3 rad/s.
pub fn swept(tick: u64) -> JointState {
    let mut pose = OVER_TABLE;
    pose.joints[0] = 0.03 * tick as f64;
    pose
}

pub fn sweep(request: &chanter_runtime::Request) -> Result<Rows, PolicyError> {
    Ok((1..=20).map(|ahead| swept(request.observation.tick + ahead)).collect())
}
