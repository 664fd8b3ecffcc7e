//! Times a novelty bank of 50,000 entries: `cargo run --release --workspace --example bank`.

use std::time::Instant;

use chanter_policies::novelty::{Bank, BankInfo};
use chanter_runtime::Latencies;
use rand::{RngExt, SeedableRng};

fn main() {
    let random = &mut rand_pcg::Pcg64::seed_from_u64(0);
    for (encoder, width) in [("a small CNN", 128), ("the paper's ViT", 384), ("DINOv2-small", 768)] {
        let mut frames =
            |count| Vec::from_iter((0..count).map(|_| Vec::from_iter((0..width).map(|_| random.random()))));
        let bank = Bank::build(&frames(50_000), &[frames(1)], BankInfo::default()).expect("the frames differ");
        let mut times = Latencies::default();
        for frame in frames(300) {
            let began = Instant::now();
            std::hint::black_box(bank.novelty(&frame));
            times.record(began.elapsed());
        }
        println!("two views through {encoder}, {width} numbers: {:?} ms", times.percentiles());
    }
}
