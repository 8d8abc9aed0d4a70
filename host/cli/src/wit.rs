//! `bulkhead wit`: the contract, for any toolchain that builds components.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::print;
use bulkhead_devkit::scaffold;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the files; those of another version of the contract are replaced
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn execute(Args { folder }: Args) -> Result<()> {
    let files = scaffold::contract();
    for path in files.keys().map(|name| folder.join(name)) {
        let foreign = fs::read(&path).is_ok_and(|old| !old.starts_with(scaffold::CONTRACT_HEADER.as_bytes()));
        ensure!(!foreign, "{} is not part of Bulkhead's contract: move it, or choose another folder", path.display());
    }
    scaffold::write(&folder, &files)?;
    print(&format!("Wrote the contract to {}. Build against its world `plugin`.\n", folder.display()))
}
