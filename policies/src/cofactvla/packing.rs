//! Both branches as rows of one sequence: the views, the text, and then the views again for the branch without text.
//!
//! A row attends only to its own group. A branch that no setting needs has no rows, and so costs nothing.

use std::iter::repeat_n;

const FACTUAL: f32 = 0.0;
const TEXTLESS: f32 = 1.0;
const PADDING: f32 = 2.0;

#[derive(Clone, Copy, Debug)]
pub struct Packing {
    pub image_tokens: usize,
    /// Room for the longest prompt.
    pub text_tokens: usize,
    pub chunk_rows: usize,
    /// CCR needs the second branch only in the prefix; guidance needs it in the expert too.
    pub prefix_branches: usize,
    pub expert_branches: usize,
}

impl Packing {
    pub fn sizes(&self) -> [(&'static str, usize); 3] {
        let tokens = self.prefix_branches * self.image_tokens + self.text_tokens;
        [("tokens", tokens), ("text", self.text_tokens), ("rows", self.expert_branches * self.chunk_rows)]
    }

    fn repeated(&self) -> usize {
        (self.prefix_branches - 1) * self.image_tokens
    }

    /// Each row's position in its branch, which is also its index among the views' and the text's tokens.
    pub fn positions(&self) -> Vec<f32> {
        (0..self.image_tokens + self.text_tokens).chain(0..self.repeated()).map(|index| index as f32).collect()
    }

    pub fn groups(&self, prompt: usize) -> Vec<f32> {
        let factual = repeat_n(FACTUAL, self.image_tokens + prompt);
        factual.chain(repeat_n(PADDING, self.text_tokens - prompt)).chain(repeat_n(TEXTLESS, self.repeated())).collect()
    }

    /// A branch's actions follow straight on from its own prefix.
    pub fn row_positions(&self, prompt: usize) -> Vec<f32> {
        let starts = [self.image_tokens + prompt, self.image_tokens].into_iter().take(self.expert_branches);
        starts.flat_map(|start| start..start + self.chunk_rows).map(|position| position as f32).collect()
    }

    pub fn row_groups(&self) -> Vec<f32> {
        let branches = [FACTUAL, TEXTLESS].into_iter().take(self.expert_branches);
        branches.flat_map(|group| repeat_n(group, self.chunk_rows)).collect()
    }
}
