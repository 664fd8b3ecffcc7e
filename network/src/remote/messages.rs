//! What a station and a server say to each other. A reply is a `Result` whose error is text.

use std::sync::Arc;
use std::time::Duration;

use chanter_runtime::{Frame, Goal, Image, JointState, MAX_ROWS, Observation, Request, Rows, Time};
use serde::{Deserialize, Serialize};
use zenoh::bytes::ZBytes;

/// The number changes whenever a message does.
pub const KEY: &str = "chanter/policy/1";
/// Ten full-HD frames.
pub const MAX_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// For the text of `bundle.json`.
    Manifest,
    /// For a policy of one's own, and how it runs as JSON. A station names itself by a number that no other can guess.
    Join {
        station: u128,
        bundle_hash: String,
        setup: String,
    },
    /// For an [`Answer`].
    Act {
        station: u128,
        question: Question,
    },
    /// For the [`Work`] on the station's latest request that was begun, if there is one.
    Ping {
        station: u128,
    },
    Leave {
        station: u128,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Work {
    pub request: u64,
    /// The model's time, so far or in all.
    pub took: Duration,
    pub is_done: bool,
}

/// An image's width and height. Its pixels follow the message, so that they need not be copied into it.
pub type Size = [u32; 2];

/// A request. The images come in this order: the frames, then the goal's stages.
#[derive(Serialize, Deserialize)]
pub struct Question {
    pub number: u64,
    epoch: u64,
    seed: u64,
    tick: u64,
    measured: JointState,
    executed: Vec<JointState>,
    committed: Vec<JointState>,
    delay_ticks: usize,
    frames: Vec<Size>,
    /// Only if it is not the last request's: the instruction, and the views of each subgoal and then of the goal.
    goal: Option<(String, Vec<Vec<Option<Size>>>)>,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// With the diagnostics as JSON.
    Rows(Vec<JointState>, Option<String>),
    /// The policy's doing, and not the link's.
    Failed(String),
}

pub fn pack(message: &impl Serialize, images: Vec<Image>) -> Result<ZBytes, String> {
    let head = postcard::to_stdvec(message).map_err(|error| error.to_string())?;
    let mut writer = ZBytes::writer();
    writer.append((head.len() as u32).to_le_bytes().to_vec().into());
    writer.append(head.into());
    images.into_iter().for_each(|image| writer.append(image.rgb.into()));
    Some(writer.finish())
        .filter(|bytes| bytes.len() <= MAX_BYTES)
        .ok_or("a message is over 64 MB. Use smaller or fewer images".into())
}

/// The message, and a way to read each image that follows it.
pub fn unpack<T: for<'a> Deserialize<'a>>(bytes: &ZBytes) -> Result<(T, impl FnMut(Size) -> Option<Image>), String> {
    let mut reader = bytes.reader();
    let mut take = move |count: u64| {
        let mut taken = Vec::with_capacity(Some(count as usize).filter(|count| *count <= reader.remaining())?);
        taken.resize(count as usize, 0);
        std::io::Read::read_exact(&mut reader, &mut taken).ok().map(|()| taken)
    };
    let length = take(4).filter(|_| bytes.len() <= MAX_BYTES).and_then(|length| length.try_into().ok());
    let head = length.and_then(|length| take(u32::from_le_bytes(length).into()));
    let message =
        head.and_then(|head| postcard::from_bytes(&head).ok()).ok_or("a message is damaged, or over 64 MB")?;
    let image = move |[width, height]: Size| {
        let rgb = take((u64::from(width) * u64::from(height)).checked_mul(3).filter(|count| *count > 0)?)?;
        Some(Image { width, height, rgb })
    };
    Ok((message, image))
}

impl Question {
    /// `frames` and `goal` stand in for the request's own.
    pub fn new(number: u64, request: &Request, frames: Vec<Image>, goal: Option<Goal>) -> (Self, Vec<Image>) {
        let size = |image: &Image| [image.width, image.height];
        let (sizes, mut images) = (frames.iter().map(size).collect(), frames);
        let goal = goal.map(|Goal { instruction, images: last, mut subgoals }| {
            subgoals.push(last);
            let sizes =
                subgoals.iter().map(|views| views.iter().map(|view| view.as_ref().map(size)).collect()).collect();
            images.extend(subgoals.into_iter().flatten().flatten());
            (instruction, sizes)
        });
        let (Request { epoch, seed, delay_ticks, .. }, Observation { tick, measured, .. }) =
            (request, &request.observation);
        let (executed, committed) = (request.executed.clone(), request.committed.to_vec());
        let question = Self {
            number,
            epoch: *epoch,
            seed: *seed,
            tick: *tick,
            measured: *measured,
            executed,
            committed,
            delay_ticks: *delay_ticks,
            frames: sizes,
            goal,
        };
        (question, images)
    }

    /// `None` if it is damaged. `last_goal` is replaced if this brings one.
    pub fn into_request(
        self,
        mut image: impl FnMut(Size) -> Option<Image>,
        last_goal: &mut Arc<Goal>,
    ) -> Option<Request> {
        let frames = self.frames.into_iter().map(|size| Some(Arc::new(Frame::new(image(size)?, Time::ZERO))));
        let observation =
            Observation { tick: self.tick, measured: self.measured, frames: frames.collect::<Option<_>>()? };
        if let Some((instruction, stages)) = self.goal {
            let mut view = |size: Option<Size>| size.map_or(Some(None), |size| image(size).map(Some));
            let stages = stages.into_iter().map(|views| views.into_iter().map(&mut view).collect());
            let mut subgoals: Vec<_> = stages.collect::<Option<_>>()?;
            *last_goal = Arc::new(Goal { instruction, images: subgoals.pop()?, subgoals });
        }
        Some(Request {
            epoch: self.epoch,
            seed: self.seed,
            goal: last_goal.clone(),
            observation,
            executed: Some(self.executed).filter(|poses| (1..=MAX_ROWS).contains(&poses.len()))?,
            committed: Rows::try_from(&self.committed[..]).ok()?,
            delay_ticks: self.delay_ticks.min(MAX_ROWS),
            abandoned: Default::default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn receive(bytes: Vec<u8>) -> Option<Request> {
        let bytes = bytes.into();
        let (question, image) = unpack::<Question>(&bytes).ok()?;
        question.into_request(image, &mut Arc::default())
    }

    #[test]
    fn a_request_arrives_as_it_was_sent_and_a_damaged_one_never_panics() {
        let random = &mut rand_pcg::Pcg64::seed_from_u64(0);
        for _ in 0..200 {
            let mut image = || {
                let (width, height) = (random.random_range(1..9), random.random_range(1..9));
                Image { width, height, rgb: (0..3 * width * height).map(|_| random.random()).collect() }
            };
            let (frames, views) = (vec![image(), image()], [image(), image()].map(Some));
            let goal = || Goal {
                instruction: "crème".into(),
                images: vec![None, views[0].clone()],
                subgoals: vec![views.to_vec()],
            };
            let pose = JointState { joints: random.random(), gripper: random.random() };
            let sent = Request {
                epoch: random.random(),
                seed: random.random(),
                goal: Arc::new(goal()),
                observation: Observation {
                    tick: random.random(),
                    measured: pose,
                    frames: frames.iter().map(|image| Arc::new(Frame::new(image.clone(), Time::ZERO))).collect(),
                },
                executed: vec![pose; random.random_range(1..33)],
                committed: std::iter::repeat_n(pose, random.random_range(0..=MAX_ROWS)).collect(),
                delay_ticks: random.random_range(0..50),
                abandoned: Default::default(),
            };
            let (question, images) = Question::new(1, &sent, frames, Some(goal()));
            let mut bytes = pack(&question, images).unwrap().to_bytes().into_owned();
            assert_eq!(format!("{:?}", receive(bytes.clone()).unwrap()), format!("{sent:?}"));
            assert!(receive(bytes[..random.random_range(0..bytes.len())].into()).is_none());
            for _ in 0..20 {
                let at = random.random_range(0..bytes.len());
                bytes[at] = random.random();
                receive(bytes.clone());
            }
        }
    }
}
