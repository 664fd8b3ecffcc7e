//! Big-endian fields, and the layouts that travel in both directions.

/// Eight bytes from fields in order, padded with zeros.
pub fn pack(fields: &[&[u8]]) -> [u8; 8] {
    let mut bytes = fields.iter().copied().flatten().copied();
    std::array::from_fn(|_| bytes.next().unwrap_or(0))
}

pub fn field<const N: usize>(data: &[u8; 8], start: usize) -> [u8; N] {
    std::array::from_fn(|offset| data[start + offset])
}

pub fn pack_pair(pair: [i32; 2]) -> [u8; 8] {
    pack(&[&pair[0].to_be_bytes(), &pair[1].to_be_bytes()])
}

pub fn unpack_pair(data: &[u8; 8]) -> [i32; 2] {
    [0, 4].map(|start| i32::from_be_bytes(field(data, start)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JointLimits {
    /// From 1.
    pub joint: u8,
    /// 0.1 degree.
    pub max: i16,
    pub min: i16,
    /// 0.01 rad/s, although the vendor's first SDK says 0.001.
    pub speed: u16,
}

impl JointLimits {
    /// The least and the most.
    pub(super) fn degrees(&self) -> [f64; 2] {
        [self.min, self.max].map(|tenths| f64::from(tenths) / 10.0)
    }

    pub(super) fn pack(&self) -> [u8; 8] {
        pack(&[&[self.joint], &self.max.to_be_bytes(), &self.min.to_be_bytes(), &self.speed.to_be_bytes()])
    }

    pub(super) fn unpack(data: &[u8; 8]) -> Self {
        Self {
            joint: data[0],
            max: i16::from_be_bytes(field(data, 1)),
            min: i16::from_be_bytes(field(data, 3)),
            speed: u16::from_be_bytes(field(data, 5)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GripperParameters {
    pub leader_stroke_percent: u8,
    /// 70 or 100. The gripper is inert until this has been set.
    pub range_mm: u8,
    pub leader_friction: u8,
}

impl GripperParameters {
    pub(super) fn pack(&self) -> [u8; 8] {
        pack(&[&[self.leader_stroke_percent, self.range_mm, self.leader_friction]])
    }

    pub(super) fn unpack(data: &[u8; 8]) -> Self {
        Self { leader_stroke_percent: data[0], range_mm: data[1], leader_friction: data[2] }
    }
}
