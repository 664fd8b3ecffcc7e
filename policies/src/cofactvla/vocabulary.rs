//! From an instruction and a state to the prompt's tokens, and from those to their embeddings.

use chanter_runtime::PolicyError;
use tokenizers::{EncodeOptions, Tokenizer};

use super::Manifest;
use crate::bundle::OpenFile;
use crate::{Bundle, LoadError, Precision};

const BINS: std::ops::RangeInclusive<i32> = -1..=255;
/// Far more than any prompt has room for. Longer text is refused without being tokenised.
const MAX_INSTRUCTION_BYTES: usize = 10_000;

pub struct Vocabulary {
    tokenizer: Tokenizer,
    /// Half a billion numbers in pi0.5, of which a prompt needs a few rows. They stay on the disk.
    embeddings: OpenFile,
    precision: Precision,
    manifest: Manifest,
}

impl Vocabulary {
    pub(crate) fn load(bundle: &Bundle) -> Result<Self, LoadError> {
        let manifest = super::Manifest::of(bundle)?.clone();
        let broken = |problem: String| bundle.error(format!("tokenizer.json: {problem}. Export it with another"));
        let tokenizer =
            tokenizers::from_bytes(bundle.read("tokenizer.json")?).map_err(|error| broken(error.to_string()))?;
        let (embeddings, precision) = (bundle.open_file("embeddings.bin")?, bundle.manifest().precision);
        let vocabulary = Self { tokenizer, embeddings, precision, manifest };
        let prompt = &vocabulary.manifest.prompt;
        match vocabulary.encode(&prompt.check_text).map_err(|error| broken(error.to_string()))? {
            tokens if tokens == prompt.check_tokens => Ok(vocabulary),
            tokens => Err(broken(format!("it gives {tokens:?} here, and gave {:?} in Python", prompt.check_tokens))),
        }
    }

    fn encode(&self, text: &str) -> Result<Vec<u32>, PolicyError> {
        // An instruction that spells a special token is still only text.
        let mut options = EncodeOptions::default();
        options.encode_special_tokens = true;
        Ok(self.tokenizer.encode(text, &options).wait()?[0].ids().to_vec())
    }

    fn encode_bins(&self, instruction: &str, bins: impl Iterator<Item = i32>) -> Result<Vec<u32>, PolicyError> {
        let padding =
            std::iter::repeat_n(bin(0.0), self.manifest.prompt.states.saturating_sub(self.manifest.state_size()));
        let state: Vec<_> = bins.chain(padding).map(|bin| bin.to_string()).collect();
        self.encode(&format!(
            "Task: {}, State: {};\nAction: ",
            instruction.trim().replace(['_', '\n'], " "),
            state.join(" ")
        ))
    }

    /// `state` is in the checkpoint's units.
    pub(super) fn tokens(&self, instruction: &str, state: &[f32]) -> Result<Vec<u32>, PolicyError> {
        let normalised = state.iter().enumerate().map(|(column, value)| self.manifest.state.normalise(column, *value));
        self.encode_bins(instruction, normalised.map(bin))
    }

    /// The most tokens that the instruction's prompt can have, whatever the state. LeRobot would cut one that is
    /// too long, and the end is where the state is.
    pub(super) fn longest(&self, instruction: &str) -> Result<usize, PolicyError> {
        let (limit, mut longest) = (self.manifest.prompt.max_tokens, 0);
        let too_long = |size: String| {
            format!(
                "the prompt for \"{instruction:.60}\" can take {size}, and the model has room for {limit} tokens. Shorten the instruction"
            )
        };
        if instruction.len() > MAX_INSTRUCTION_BYTES {
            return Err(too_long(format!("over {MAX_INSTRUCTION_BYTES} bytes")).into());
        }
        for bin in BINS {
            longest =
                longest.max(self.encode_bins(instruction, std::iter::repeat_n(bin, self.manifest.state_size()))?.len());
        }
        if longest > limit { Err(too_long(format!("{longest} tokens")).into()) } else { Ok(longest) }
    }

    /// Fills the first rows of `rows`, and clears the others.
    pub(super) fn embed(&self, tokens: &[u32], rows: &mut [f32]) -> Result<(), PolicyError> {
        let (width, is_short) = (self.manifest.sizes.width, self.precision == Precision::Bf16);
        let mut bytes = vec![0; width * if is_short { 2 } else { 4 }];
        rows.fill(0.0);
        for (token, row) in tokens.iter().zip(rows.chunks_mut(width)) {
            let offset = u64::from(*token) * bytes.len() as u64;
            self.embeddings
                .read_at(&mut bytes, offset)
                .map_err(|error| format!("token {token} has no embedding: {error}"))?;
            for (value, stored) in row.iter_mut().zip(bytes.chunks(bytes.len() / width)) {
                // bf16 is the upper half of an f32.
                let mut whole = [0; 4];
                whole[4 - stored.len()..].copy_from_slice(stored);
                *value = f32::from_le_bytes(whole);
            }
        }
        Ok(())
    }
}

/// 256 equal bins from -1 to 1. Anything above joins the last, but anything below gets a bin of its own.
fn bin(normalised: f32) -> i32 {
    (((f64::from(normalised) * 128.0).floor() + 128.0) as i32).clamp(*BINS.start(), *BINS.end())
}

#[cfg(test)]
mod tests {
    #[test]
    fn bins_are_those_of_numpys_digitize() {
        assert_eq!(
            [-2.0, -1.0, -1e-30, 0.0, 0.5, 1.0, 3.0, 1e30].map(super::bin),
            [-1, 0, 127, 128, 192, 255, 255, 255]
        );
    }
}
