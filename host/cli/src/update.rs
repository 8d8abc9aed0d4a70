//! `bulkhead update`: a project's copy of the SDK and the contract, from this program.

use std::path::PathBuf;

use anyhow::Result;

use crate::print;
use bulkhead_devkit::scaffold::{self, Update};

#[derive(clap::Args)]
pub struct Args {
    /// The project, as `bulkhead new` made it
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn execute(Args { folder }: Args) -> Result<()> {
    let Update { written, removed, backup } = scaffold::update(&folder)?;
    if written.is_empty() && removed.is_empty() {
        return print("The project is up to date.\n");
    }
    for (verb, names) in [("wrote", written), ("removed", removed)] {
        names.iter().try_for_each(|name| print(&format!("{verb:8}{name}\n")))?;
    }
    if let Some(backup) = backup {
        print(&format!("The earlier files are in {}.\n", folder.join(backup).display()))?;
    }
    print("Run `make test`. Bulkhead's changelog says what else an upgrade may need.\n")
}
