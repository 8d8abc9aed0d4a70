//! Wraps the core module that Go links as a component.

use anyhow::{Context as _, Result};
use include_dir::{Dir, include_dir};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::{PackageId, Resolve, SourceMap};

static CONTRACT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../wit");
const WORLD: &str = "plugin-with-webhooks";

pub fn contract() -> Result<(Resolve, PackageId)> {
    let mut sources = SourceMap::new();
    for file in CONTRACT.files() {
        sources.push(file.path(), String::from_utf8_lossy(file.contents()));
    }
    let mut resolve = Resolve::new();
    let package = resolve.push_group(sources.parse().map_err(|(_, error)| error)?)?;
    Ok((resolve, package))
}

pub fn from_module(mut module: Vec<u8>) -> Result<Vec<u8>> {
    let (resolve, package) = contract()?;
    let world = resolve.select_world(&[package], Some(WORLD))?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default()
        .module(&module)
        .and_then(|it| it.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER))
        .and_then(|mut encoder| encoder.encode())
        .context("cannot make a component of what Go has built")
}
