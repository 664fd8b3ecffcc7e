//! Where each token goes. The prefix has both branches as one sequence: the views, the text, and then the views again
//! for the branch without text. Attention has them as a batch, each padded to the same span.
//!
//! A branch that no setting needs has no rows, and so costs nothing.

use std::iter::repeat_n;

use crate::engine::Workspace;

#[derive(Clone, Copy, Debug)]
pub struct Packing {
    pub image_tokens: usize,
    /// Room for the longest prompt.
    pub text_tokens: usize,
    pub chunk_rows: usize,
    pub branches: usize,
}

impl Packing {
    fn span(&self) -> usize {
        self.image_tokens + self.text_tokens
    }

    fn tokens(&self) -> usize {
        self.branches * self.image_tokens + self.text_tokens
    }

    /// The graphs' free sizes.
    pub fn sizes(&self) -> [(&'static str, usize); 5] {
        [
            ("branches", self.branches),
            ("text", self.text_tokens),
            ("span", self.span()),
            ("tokens", self.tokens()),
            ("rows", self.branches * self.chunk_rows),
        ]
    }

    /// Writes the inputs that describe the packing, for a prompt of so many tokens, as far as the graphs have them.
    pub fn write(&self, prompt: usize, workspace: &mut Workspace) -> ort::Result<()> {
        let Self { image_tokens, text_tokens, chunk_rows, branches } = *self;
        let (span, tokens) = (self.span(), self.tokens());
        let lengths = || [image_tokens + prompt, image_tokens].into_iter().take(branches);
        // A token's position in its branch is also its index among the views' and the text's tokens.
        let positions = || (0..tokens).map(move |token| token % span);
        // Bundles of format 1 have no batch. A row attends to those of its own group, and padding is group 2.
        let groups = repeat_n(0, image_tokens + prompt).chain(repeat_n(2, text_tokens - prompt));
        let tables = [
            ("order", positions().collect()),
            ("positions", positions().collect()),
            // The sequence is the batch without the second branch's padding, which may hold any token.
            ("slot_tokens", (0..branches * span).map(|slot| slot.min(tokens - 1)).collect()),
            ("token_slots", (0..tokens).collect()),
            ("prefix_keys", lengths().collect()),
            ("expert_keys", lengths().map(|length| chunk_rows + length).collect()),
            // A branch's actions follow straight on from its own prefix.
            ("row_positions", lengths().flat_map(|length| length..length + chunk_rows).collect()),
            ("groups", groups.chain(repeat_n(1, tokens - span)).collect()),
            ("row_groups", (0..branches).flat_map(|branch| repeat_n(branch, chunk_rows)).collect::<Vec<_>>()),
        ];
        for (name, table) in tables {
            if workspace.has(name) {
                workspace.write(name, &Vec::from_iter(table.into_iter().map(|entry| entry as f32)))?;
            }
        }
        Ok(())
    }
}
