//! An image as it is stored.

use chanter_runtime::Image;
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

use crate::Error;

#[derive(Clone, Debug)]
pub struct Jpeg(pub Vec<u8>);

impl Jpeg {
    pub fn encode(image: &Image, quality: u8) -> Result<Self, Error> {
        let mut jpeg = Vec::with_capacity(image.rgb.len() / 8);
        let mut encoder = Encoder::new(&mut jpeg, quality);
        encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
        // No camera is 65,536 pixels wide.
        let encoded = encoder.encode(&image.rgb, image.width as u16, image.height as u16, ColorType::Rgb);
        encoded.map_err(|error| Error::Machine(format!("cannot compress an image: {error}")))?;
        Ok(Self(jpeg))
    }

    pub fn decode(&self) -> Result<Image, Error> {
        let image = image::load_from_memory(&self.0);
        let image = image.map_err(|error| Error::Input(format!("a recorded image is damaged: {error}")))?.into_rgb8();
        Ok(Image { width: image.width(), height: image.height(), rgb: image.into_raw() })
    }
}
