//! Renders and writes the profile's files.

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::object::Object;

pub fn manifests(objects: &[Object]) -> String {
    objects.iter().map(|object| bulkhead_yaml::to_string(&object.manifest)).collect::<Vec<_>>().join("---\n")
}

pub fn summary(objects: &[Object]) -> String {
    let mut rows: Vec<_> = objects
        .iter()
        .map(|Object { id, manifest }| (&id.kind, manifest["apiVersion"].as_str(), &id.namespace, &id.name))
        .collect();
    rows.sort_unstable();
    let entries = rows.into_iter().map(|(kind, api_version, namespace, name)| {
        let mut entry = json!({"apiVersion": api_version, "kind": kind, "name": name});
        if !namespace.is_empty() {
            entry["namespace"] = json!(namespace);
        }
        entry
    });
    bulkhead_yaml::to_string(&entries.collect())
}

/// Writes every file under a temporary name before it renames any, so that a full disk leaves the old profile whole.
pub fn write(dir: &Path, files: &[(&str, String)]) -> Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let failure = |path: &Path| format!("cannot write {}", path.display());
    let mut staged = Vec::new();
    for (name, text) in files {
        let path = dir.join(name);
        ensure!(!path.is_dir(), "{}: it is a directory", failure(&path));
        staged.push((stage(dir, text).with_context(|| failure(&path))?, path));
    }
    for (file, path) in staged {
        file.persist(&path).with_context(|| failure(&path))?;
    }
    Ok(())
}

fn stage(dir: &Path, text: &str) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(dir)?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.as_file().sync_all()?;
    Ok(file)
}
