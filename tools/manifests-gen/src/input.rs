//! Reads the stock objects from a file, standard input or kustomize.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_yaml::MAX_BYTES;
use serde_json::Value;

use crate::{flags::Source, object::Object};

/// What openshift/cluster-capi-operator's tool allows: functions in containers, which its transformers are, but not
/// `exec` functions or a network. Rootless podman inside a container cannot run them as kustomize's default user.
const FUNCTION_FLAGS: [&str; 2] = ["--enable-alpha-plugins", "--as-current-user"];

pub fn read(source: &Source) -> Result<Vec<Object>> {
    match (&source.kustomize_dir, &source.input) {
        (Some(dir), _) => {
            let built = kustomize(source, dir)?;
            parse(built.as_slice()).with_context(|| format!("the build of {}", dir.display()))
        }
        (None, Some(path)) if path != "-" => {
            File::open(path).map_err(Into::into).and_then(parse).with_context(|| path.display().to_string())
        }
        (None, _) => parse(io::stdin()).context("standard input"),
    }
}

fn kustomize(source: &Source, dir: &Path) -> Result<Vec<u8>> {
    let program = source.kustomize.display();
    let output = Command::new(&source.kustomize)
        .arg("build")
        .args(FUNCTION_FLAGS)
        .args(&source.kustomize_args)
        .arg(dir)
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run `{program}` (install it, or give its path with --kustomize)"))?;
    ensure!(output.status.success(), "`{program} build {}` failed with {}", dir.display(), output.status);
    Ok(output.stdout)
}

fn parse(stream: impl Read) -> Result<Vec<Object>> {
    let mut bytes = Vec::new();
    stream.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, "larger than the limit of {} MiB", MAX_BYTES >> 20);
    let text = String::from_utf8(bytes).context("save the file as UTF-8")?;

    let mut objects = Vec::new();
    for (index, document) in bulkhead_yaml::documents(&text)?.into_iter().enumerate() {
        flatten(document, &mut objects).with_context(|| format!("document {}", index + 1))?;
    }
    Ok(objects)
}

fn flatten(mut document: Value, objects: &mut Vec<Object>) -> Result<()> {
    if document["apiVersion"] != "v1" || document["kind"] != "List" {
        objects.push(Object::new(document)?);
        return Ok(());
    }
    match document["items"].take() {
        Value::Null => Ok(()),
        Value::Array(items) => items
            .into_iter()
            .enumerate()
            .try_for_each(|(index, item)| flatten(item, objects).with_context(|| format!("items[{index}]"))),
        _ => bail!("the `items` of a List must be a list"),
    }
}
