//! What a station and a server say to each other. A reply is a `Result` whose error is text.

use std::sync::Arc;
use std::time::Duration;

use chanter_runtime::{Frame, Goal, Image, JointState, MAX_ROWS, Observation, ReducedImage, Request, Rows, Time};
use serde::{Deserialize, Serialize};
use zenoh::bytes::ZBytes;

/// The number changes whenever a message does.
pub const KEY: &str = "chanter/policy/2";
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

/// A frame travels reduced to what the model takes. Its bytes follow the message too.
#[derive(Serialize, Deserialize)]
struct FrameHeader {
    recipe: String,
    size: Size,
    bytes: u64,
}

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
    frames: Vec<FrameHeader>,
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

pub fn pack(message: &impl Serialize, attachments: Vec<Vec<u8>>) -> Result<ZBytes, String> {
    let head = postcard::to_vec(message).map_err(|error| error.to_string())?;
    let mut writer = ZBytes::writer();
    writer.append((head.len() as u32).to_le_bytes().to_vec().into());
    writer.append(head.into());
    attachments.into_iter().for_each(|bytes| writer.append(bytes.into()));
    Some(writer.finish())
        .filter(|bytes| bytes.len() <= MAX_BYTES)
        .ok_or("a message is over 64 MB. Use smaller or fewer images".into())
}

/// Reads the next so many of the bytes that follow a message, if there are as many.
pub trait Attachments: FnMut(u64) -> Option<Vec<u8>> {}

impl<F: FnMut(u64) -> Option<Vec<u8>>> Attachments for F {}

pub fn unpack<T: for<'a> Deserialize<'a>>(bytes: &ZBytes) -> Result<(T, impl Attachments), String> {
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
    Ok((message, take))
}

impl Question {
    /// `frames` and `goal` stand in for the request's own.
    pub fn new(number: u64, request: &Request, frames: Vec<ReducedImage>, goal: Option<Goal>) -> (Self, Vec<Vec<u8>>) {
        let size = |image: &Image| [image.width, image.height];
        let split = |ReducedImage { recipe, width, height, bytes }| {
            (FrameHeader { recipe, size: [width, height], bytes: bytes.len() as u64 }, bytes)
        };
        let (frames, mut attachments): (_, Vec<_>) = frames.into_iter().map(split).unzip();
        let goal = goal.map(|Goal { instruction, images: last, mut subgoals }| {
            subgoals.push(last);
            let sizes =
                subgoals.iter().map(|views| views.iter().map(|view| view.as_ref().map(size)).collect()).collect();
            attachments.extend(subgoals.into_iter().flatten().flatten().map(|image| image.rgb));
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
            frames,
            goal,
        };
        (question, attachments)
    }

    /// `None` if it is damaged. `last_goal` is replaced if this brings one.
    pub fn into_request(self, mut take: impl Attachments, last_goal: &mut Arc<Goal>) -> Option<Request> {
        let frames = self.frames.into_iter().map(|FrameHeader { recipe, size: [width, height], bytes }| {
            Some(without_pixels(ReducedImage { recipe, width, height, bytes: take(bytes)? }))
        });
        let observation =
            Observation { tick: self.tick, measured: self.measured, frames: frames.collect::<Option<_>>()? };
        if let Some((instruction, stages)) = self.goal {
            let mut image = |[width, height]: Size| {
                let rgb = take((u64::from(width) * u64::from(height)).checked_mul(3).filter(|count| *count > 0)?)?;
                Some(Image { width, height, rgb })
            };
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

fn without_pixels(reduced: ReducedImage) -> Arc<Frame> {
    Arc::new(Frame { reduced: vec![reduced], ..Frame::new(Image::grey(0, 0), Time::ZERO) })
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
            let reduce =
                |Image { width, height, rgb }| ReducedImage { recipe: "any".into(), width, height, bytes: rgb };
            let (frames, views) = (vec![reduce(image()), reduce(image())], [image(), image()].map(Some));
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
                    frames: frames.iter().cloned().map(without_pixels).collect(),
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
