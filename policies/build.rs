fn main() {
    // `include_dir` cannot tell Cargo that a bundle was retrained.
    println!("cargo::rerun-if-changed=bundles");
}
