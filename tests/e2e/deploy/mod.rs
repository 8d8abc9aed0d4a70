//! The Helm chart and the image.

mod chart;
#[cfg(target_os = "linux")]
mod pod;
#[cfg(target_os = "linux")]
mod release;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

/// The crates in `plugins/`, so that a new one cannot be forgotten in the chart.
fn shipped() -> Result<Vec<String>> {
    let names = fs::read_dir(in_repository("plugins"))?.map(|entry| Ok(entry?.file_name().display().to_string()));
    Ok(names.collect::<Result<Vec<_>>>()?.into_iter().filter(|name| name != "sdk").collect())
}

/// `helm VERB RELEASE deploy/chart`, with these values and with its own files in `folder`.
pub fn helm(verb: &str, release: &str, namespace: &str, values: &Value, folder: &Scratch) -> Result<Command> {
    let mut helm = Command::new(find_program("helm")?);
    helm.args([verb, release]).arg(in_repository("deploy/chart")).args(["--namespace", namespace, "--values"]);
    helm.arg(folder.write("values.json", values.to_string())?).env("KUBECONFIG", folder.path().join("no-kubeconfig"));
    helm.env("HOME", folder.path());
    Ok(helm)
}

/// Copies the shipped plugins into a new `plugins` in `folder`, as `make dist` does.
fn copy_shipped(folder: &Scratch) -> Result<PathBuf> {
    let plugins = folder.path().join("plugins");
    fs::create_dir(&plugins)?;
    for name in shipped()? {
        fs::copy(component(&name), plugins.join(format!("{name}.wasm")))?;
    }
    Ok(plugins)
}
