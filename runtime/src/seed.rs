//! Independent seeds from one, the same on every machine and in every release.

/// The seed of the `index`th thing of the kind `purpose` under `seed`.
pub fn derive(seed: u64, purpose: &str, index: u64) -> u64 {
    purpose.bytes().map(u64::from).chain([index]).fold(mix(seed), |state, word| mix(state ^ word))
}

/// SplitMix64's output function.
fn mix(state: u64) -> u64 {
    let mut bits = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn neighbouring_seeds_share_no_derived_seed() {
        let seeds: HashSet<_> = (0..100)
            .flat_map(|seed| (0..100).flat_map(move |index| ["a", "b"].map(|kind| super::derive(seed, kind, index))))
            .collect();
        assert_eq!(seeds.len(), 20_000);
    }
}
