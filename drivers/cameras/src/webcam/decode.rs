//! From a webcam's bytes to an image.

use std::io::Cursor;

use chanter_runtime::Image;
use image::codecs::jpeg::JpegDecoder;
use image::{DynamicImage, ImageDecoder};
use linuxvideo::format::PixelFormat;

const START_OF_IMAGE: [u8; 2] = [0xFF, 0xD8];
const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];
/// Many webcams leave out the Huffman tables. This segment tells the decoder to supply the standard ones.
const MOTION_JPEG_SEGMENT: &[u8] = b"\xFF\xE0\x00\x08AVI1\0\0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Mjpeg,
    Yuyv,
}

impl Encoding {
    pub fn pixel_format(self) -> PixelFormat {
        if self == Self::Mjpeg { PixelFormat::MJPG } else { PixelFormat::YUYV }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Mjpeg { "MJPG" } else { "YUYV" }
    }
}

/// What a camera agreed to send.
pub(super) struct Layout {
    pub encoding: Encoding,
    pub width: u32,
    pub height: u32,
    /// The bytes from one uncompressed row to the next.
    pub stride: usize,
}

impl Layout {
    /// `None` if the frame is cut short, or is not what was agreed.
    pub fn decode(&self, bytes: &[u8]) -> Option<Image> {
        let rgb = match self.encoding {
            Encoding::Mjpeg => self.decode_mjpeg(bytes),
            Encoding::Yuyv => self.decode_yuyv(bytes),
        };
        let whole = 3 * self.width as usize * self.height as usize;
        rgb.filter(|rgb| rgb.len() == whole).map(|rgb| Image { width: self.width, height: self.height, rgb })
    }

    fn decode_mjpeg(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let segments = bytes.strip_prefix(&START_OF_IMAGE)?;
        // The decoder would fill the missing part of a frame with grey.
        segments.windows(2).rposition(|pair| pair == END_OF_IMAGE)?;
        let decoder = JpegDecoder::new(Cursor::new([&START_OF_IMAGE, MOTION_JPEG_SEGMENT, segments].concat())).ok()?;
        if decoder.dimensions() != (self.width, self.height) {
            return None;
        }
        Some(DynamicImage::from_decoder(decoder).ok()?.into_rgb8().into_raw())
    }

    fn decode_yuyv(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let row_bytes = 2 * self.width as usize;
        let mut rgb = Vec::with_capacity(3 * self.width as usize * self.height as usize);
        for row in bytes.chunks(self.stride.max(row_bytes)).take(self.height as usize) {
            for [first, blue, second, red] in row.get(..row_bytes)?.as_chunks().0 {
                rgb.extend(to_rgb(*first, *blue, *red));
                rgb.extend(to_rgb(*second, *blue, *red));
            }
        }
        Some(rgb)
    }
}

/// By ITU-R BT.601 with limited range, which is the USB video class's default. The factors are in 256ths.
fn to_rgb(luma: u8, blue: u8, red: u8) -> [u8; 3] {
    let grey = 298 * (i32::from(luma) - 16) + 128;
    let [blue, red] = [blue, red].map(|difference| i32::from(difference) - 128);
    [grey + 409 * red, grey - 100 * blue - 208 * red, grey + 516 * blue].map(|level| (level >> 8).clamp(0, 255) as u8)
}

#[cfg(test)]
mod tests {
    use image::codecs::jpeg::JpegEncoder;
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    const MJPEG: Layout = Layout { encoding: Encoding::Mjpeg, width: 64, height: 48, stride: 0 };

    fn gradient() -> image::RgbImage {
        image::RgbImage::from_fn(64, 48, |x, y| [4 * x as u8, 5 * y as u8, 90].into())
    }

    /// As many webcams send it: with no JFIF segment, and no Huffman tables.
    fn webcam_jpeg() -> Vec<u8> {
        let mut whole = Vec::new();
        JpegEncoder::new_with_quality(&mut whole, 95).encode_image(&gradient()).unwrap();
        let (mut bare, mut rest) = (START_OF_IMAGE.to_vec(), &whole[2..]);
        while rest[1] != 0xDA {
            let (segment, after) = rest.split_at(2 + usize::from(u16::from_be_bytes([rest[2], rest[3]])));
            if ![0xE0, 0xC4].contains(&segment[1]) {
                bare.extend(segment);
            }
            rest = after;
        }
        [&bare, rest].concat()
    }

    #[test]
    fn a_jpeg_without_huffman_tables_and_with_padding_is_decoded() {
        let image = MJPEG.decode(&[webcam_jpeg(), vec![0; 100]].concat()).unwrap();
        assert!(image.rgb.iter().zip(gradient().into_raw()).all(|(decoded, drawn)| decoded.abs_diff(drawn) < 6));
    }

    #[test]
    fn a_frame_that_is_cut_short_or_of_another_size_is_refused() {
        let jpeg = webcam_jpeg();
        assert!((0..jpeg.len()).all(|length| MJPEG.decode(&jpeg[..length]).is_none()));
        assert!(Layout { width: 48, height: 64, ..MJPEG }.decode(&jpeg).is_none());

        let padded = Layout { encoding: Encoding::Yuyv, width: 2, height: 2, stride: 6 };
        let white_then_black = [235, 128, 235, 128, 7, 7, 16, 128, 16, 128];
        assert_eq!(padded.decode(&white_then_black).unwrap().rgb, [[255; 6], [0; 6]].concat());
        assert!((0..10).all(|length| padded.decode(&white_then_black[..length]).is_none()));
    }

    #[test]
    fn no_damage_to_a_jpeg_panics() {
        let (jpeg, mut random) = (webcam_jpeg(), Pcg64::seed_from_u64(1));
        for _ in 0..2000 {
            let mut damaged = jpeg.clone();
            for _ in 0..random.random_range(1..5) {
                damaged[random.random_range(0..jpeg.len())] = random.random();
            }
            assert!(MJPEG.decode(&damaged).is_none_or(|image| image.rgb.len() == 3 * 64 * 48));
        }
    }
}
