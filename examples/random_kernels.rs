//! Writes random kernels with their launch files, for `warpsim verify` to hold against a real GPU.
//!
//! `cargo run --example random_kernels -- FOLDER COUNT [FIRST_SEED]`

#[path = "../tests/suite/generator/mod.rs"]
mod generator;

use std::{error::Error, fs, path::PathBuf};

use clap::Parser;

#[derive(Parser)]
struct Arguments {
    folder: PathBuf,
    count: u64,
    #[arg(default_value_t = 0)]
    first_seed: u64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let Arguments { folder, count, first_seed } = Arguments::parse();
    fs::create_dir_all(&folder)?;
    for seed in first_seed..first_seed.saturating_add(count) {
        let source = format!("random{seed}.ptx");
        fs::write(folder.join(&source), generator::kernel(seed))?;
        fs::write(folder.join(format!("random{seed}.toml")), generator::launch_file(&source, seed))?;
    }
    Ok(())
}
