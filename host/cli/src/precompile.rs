//! `bulkhead precompile`: compiles plugins ahead, as for a container image.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use bulkhead_sandbox::precompile;
use bulkhead_supervisor::read_component;

#[derive(clap::Args)]
pub struct Args {
    /// The plugins
    #[arg(value_name = "FILE.wasm", required = true)]
    components: Vec<PathBuf>,

    /// Where to put the code, for the flag of this name on other commands
    #[arg(long, env = "BULKHEAD_PRECOMPILED", value_name = "DIR")]
    precompiled: PathBuf,
}

pub async fn execute(args: Args) -> Result<()> {
    for path in &args.components {
        // A large one takes tens of seconds.
        eprintln!("Compiling {}.", path.display());
        precompile(&read_component(path).await?, &args.precompiled).with_context(|| path.display().to_string())?;
    }
    Ok(())
}
