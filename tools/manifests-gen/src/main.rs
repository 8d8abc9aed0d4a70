//! Turns a Cluster API provider's stock manifests into a profile for the installer, adapted to OpenShift.
//!
//! [`input`] reads objects, [`adapt`] changes them without any I/O, and [`output`] writes the files.

mod adapt;
mod flags;
mod go_flags;
mod input;
mod object;
mod output;
mod reference;

use std::{io::Write, process::ExitCode};

use anyhow::Result;
use provider_profile::{MANIFESTS_FILE, METADATA_FILE, SUMMARY_FILE};

use crate::flags::Flags;

fn main() -> ExitCode {
    let mut warnings = Vec::new();
    let result = run(&Flags::from_command_line(), &mut warnings);

    // With standard error closed there is nobody to tell, and the exit status still holds.
    let mut stderr = std::io::stderr();
    for warning in warnings {
        let _ = writeln!(stderr, "warning: {warning}");
    }
    let Err(error) = result else { return ExitCode::SUCCESS };
    let _ = writeln!(stderr, "error: {error:#}");
    ExitCode::FAILURE
}

fn run(flags: &Flags, warnings: &mut Vec<String>) -> Result<()> {
    let objects = adapt::to_openshift(input::read(&flags.source)?, &flags.target, warnings)?;
    let manifests = output::manifests(&objects);
    let metadata = flags.provider.metadata();
    if let Some(image) = metadata.self_image_ref.as_ref().filter(|image| !manifests.contains(*image)) {
        warnings
            .push(format!("--self-image-ref {image} is not in the manifests, so the installer will not replace it"));
    }

    let mut files = vec![(MANIFESTS_FILE, manifests), (METADATA_FILE, metadata.to_yaml())];
    if flags.manifests_summary {
        files.push((SUMMARY_FILE, output::summary(&objects)));
    }
    output::write(&flags.manifests_path.join(&flags.profile_name), &files)
}
