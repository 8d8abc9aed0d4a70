//! Kubernetes objects from files and folders.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::required;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// What `kubectl get -o yaml` leaves in `metadata`, and another cluster would refuse.
const ASSIGNED_BY_SERVER: [&str; 3] = ["uid", "resourceVersion", "managedFields"];

/// An object and where it came from.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// The file that holds the object.
    pub file: PathBuf,
    /// The object, which has an `apiVersion`, a `kind` and a `metadata.name`.
    pub object: Value,
}

impl Manifest {
    /// Whether it cannot be stored until the conversion webhook of one of these CRDs answers.
    pub fn needs_converter(&self, crds: &[Value]) -> bool {
        let Some((group, version)) = self.object["apiVersion"].as_str().and_then(|it| it.split_once('/')) else {
            return false;
        };
        let mut specs = crds.iter().map(|crd| &crd["spec"]).filter(|spec| spec["conversion"]["strategy"] == "Webhook");
        let spec = specs.find(|spec| spec["group"] == group && spec["names"]["kind"] == self.object["kind"]);
        let mut versions = spec.and_then(|spec| spec["versions"].as_array()).into_iter().flatten();
        versions.any(|it| it["name"] == version && it["storage"] != true)
    }
}

/// Reads the objects in the given files and folders, with each `List` replaced by its items.
///
/// A folder stands for the `.yaml`, `.yml` and `.json` files in and below it, ordered by name, without hidden ones.
pub fn read_manifests(paths: &[impl AsRef<Path>]) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let files = if path.is_dir() { files_in(path)? } else { vec![path.to_owned()] };
        ensure!(!files.is_empty(), "{} holds no .yaml, .yml or .json file", path.display());
        for file in files {
            let objects = read_file(&file).with_context(|| file.display().to_string())?;
            manifests.extend(objects.into_iter().map(|object| Manifest { file: file.clone(), object }));
        }
    }
    Ok(manifests)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect);
    let mut entries: Vec<fs::DirEntry> = entries.with_context(|| folder.display().to_string())?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut files = Vec::new();
    for path in entries.iter().map(fs::DirEntry::path) {
        if path.is_dir() {
            files.extend(files_in(&path)?);
        } else if path.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known))) {
            files.push(path);
        }
    }
    Ok(files)
}

fn read_file(file: &Path) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    let documents = bulkhead_yaml::documents(&fs::read_to_string(file)?)?;
    for (document, number) in documents.into_iter().filter(|document| !document.is_null()).zip(1..) {
        collect(document, &mut objects).with_context(|| format!("document {number}"))?;
    }
    Ok(objects)
}

fn collect(mut document: Value, objects: &mut Vec<Value>) -> Result<()> {
    ensure!(!document.as_str().is_some_and(|text| text.starts_with("//")), "`//` starts no comment here; use `#`");
    ensure!(document.is_object(), "expected an object with `apiVersion`, `kind` and `metadata`");
    required(&document, "kind")?;
    // Lists go by many kinds, and none has a name.
    if document["metadata"]["name"].is_null()
        && let Some(Value::Array(items)) = document.get_mut("items")
    {
        let mut items = items.drain(..).zip(1..);
        return items.try_for_each(|(item, number)| collect(item, objects).with_context(|| format!("item {number}")));
    }
    required(&document, "apiVersion")?;
    required(&document, "metadata.name")?;
    if let Some(metadata) = document["metadata"].as_object_mut() {
        metadata.retain(|field, _| !ASSIGNED_BY_SERVER.contains(&field.as_str()));
    }
    objects.push(document);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(files: &[(&str, &str)]) -> Result<Vec<Value>> {
        let folder = tempfile::tempdir()?;
        for (name, content) in files {
            let file = folder.path().join(name);
            fs::create_dir_all(file.parent().unwrap())?;
            fs::write(file, content)?;
        }
        Ok(read_manifests(&[&folder])?.into_iter().map(|manifest| manifest.object["metadata"].clone()).collect())
    }

    fn secret(name: &str) -> String {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}).to_string()
    }

    #[test]
    fn a_folder_yields_its_visible_manifests_in_the_order_of_their_names() {
        let found = read(&[
            ("c.JSON", &secret("c")),
            ("b/inner.yml", &secret("b")),
            ("a.yaml", &secret("a")),
            (".hidden.yaml", &secret("hidden")),
            ("README.md", "# Samples"),
        ]);
        assert_eq!(found.unwrap(), ["a", "b", "c"].map(|name| json!({"name": name})));
    }

    #[test]
    fn a_file_as_an_editor_saves_it_reads_like_a_clean_one() {
        let text =
            "\u{feff}# Samples\r\n---\r\n---\r\napiVersion: v1\r\nkind: Secret\r\nmetadata:\r\n  name: a\r\n---\r\n";
        assert_eq!(read(&[("a.yaml", text)]).unwrap(), [json!({"name": "a"})]);
    }

    #[test]
    fn a_list_from_another_cluster_yields_items_that_can_be_applied() {
        let text =
            "{kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: a, uid: b, resourceVersion: '7'}}]}";
        assert_eq!(read(&[("a.yaml", text)]).unwrap(), [json!({"name": "a"})]);
    }

    #[test]
    fn an_error_names_the_file_and_the_cause() {
        let nameless = format!("{}\n---\n{{kind: List, items: [{{apiVersion: v1, kind: Secret}}]}}", secret("a"));
        for (text, cause) in [
            (nameless.as_str(), "bad.yaml: document 2: item 1: `metadata.name` is missing"),
            ("- a\n", "bad.yaml: document 1: expected an object"),
            ("// Samples\n{\"kind\":\"List\"}", "bad.yaml: document 1: `//` starts no comment"),
            ("a: [\n", "bad.yaml: "),
        ] {
            let error = format!("{:#}", read(&[("bad.yaml", text)]).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_folder_without_manifests_is_an_error() {
        assert!(read(&[("notes.txt", "")]).unwrap_err().to_string().contains("holds no .yaml"));
    }
}
