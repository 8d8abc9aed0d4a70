//! `bulkhead push`: publishes a plugin to a registry.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};

use crate::flags::LoadFlags;
use crate::print;
use bulkhead_oci::{self as oci, Reference};
use bulkhead_supervisor::{Loader, read_component};

#[derive(clap::Args)]
pub struct Args {
    /// The plugin
    #[arg(value_name = "FILE.wasm")]
    component: PathBuf,

    /// Where to; the login comes from $DOCKER_CONFIG/config.json or ~/.docker/config.json
    #[arg(value_name = "oci://REGISTRY/REPOSITORY:TAG", value_parser = parse_reference)]
    reference: Reference,

    #[command(flatten)]
    load: LoadFlags,
}

fn parse_reference(text: &str) -> Result<Reference, oci::Error> {
    text.strip_prefix("oci://").unwrap_or(text).parse()
}

/// Prints the `source` that names exactly what was pushed.
pub async fn execute(Args { component, reference, load }: Args) -> Result<()> {
    let Loader { sandbox, sources, .. } = load.loader()?;
    let bytes = read_component(&component).await?;
    // It is not asked to describe itself, which may take settings that only its operators have.
    sandbox.load(bytes.clone()).await.with_context(|| component.display().to_string())?;
    let credentials = sources.logins.for_reference(&reference, None).await?;
    match sources.images.push_wasm(&reference, credentials, bytes).await {
        Ok(digest) => print(&format!("oci://{reference}@{digest}\n")),
        Err(error) if error.kind() == oci::ErrorKind::Denied => {
            bail!("{error}; the login must be in Docker's config.json itself, since no credential helper is asked")
        }
        Err(error) => Err(error.into()),
    }
}
