//! The CustomResourceDefinitions that a plugin carries.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

const COLUMN_TYPES: [&str; 5] = ["boolean", "date", "integer", "number", "string"];

/// One CRD as JSON, or one or more as YAML.
pub(crate) fn parse(text: &[u8]) -> Result<Vec<Value>> {
    let crds = match serde_json::from_slice(text) {
        Ok(crd) => vec![crd],
        Err(_) => {
            let text = str::from_utf8(text).context("one of its CRDs is not UTF-8")?;
            bulkhead_yaml::documents(text).context("one of its CRDs is neither JSON nor YAML")?
        }
    };
    ensure!(!crds.is_empty(), "one of its CRDs is empty");
    for crd in &crds {
        let is_crd = crd["apiVersion"] == "apiextensions.k8s.io/v1" && crd["kind"] == "CustomResourceDefinition";
        let name = crd["metadata"]["name"].as_str().filter(|_| is_crd);
        let name = name.context("one of its CRDs is no named CustomResourceDefinition of apiextensions.k8s.io/v1")?;
        check(name, &crd["spec"]).with_context(|| format!("the CRD {name:.253}"))?;
    }
    Ok(crds)
}

/// Finds the commonest mistakes with no cluster. The API server has the last word.
fn check(name: &str, spec: &Value) -> Result<()> {
    let group = spec["group"].as_str().unwrap_or_default();
    let plural = spec["names"]["plural"].as_str().unwrap_or_default();
    ensure!(group.contains('.'), "its group must be a domain with a dot, such as example.com");
    ensure!(name == format!("{plural}.{group}"), "its name must be its plural, a dot and its group");
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
    ensure!(name.chars().all(is_plain), "its plural and group must be lower-case letters, digits, hyphens and dots");

    let versions = spec["versions"].as_array().map_or(&[][..], Vec::as_slice);
    let stored = versions.iter().filter(|version| version["storage"] == true).count();
    ensure!(stored == 1, "it must have one version with `storage: true`, and has {stored}");
    let mut names = BTreeSet::new();
    for version in versions {
        let name = version["name"].as_str().unwrap_or_default();
        ensure!(names.insert(name), "it has the version {name:.63} twice");
        ensure!(version["schema"]["openAPIV3Schema"].is_object(), "its version {name:.63} has no schema");
        for column in version["additionalPrinterColumns"].as_array().into_iter().flatten() {
            let title = column["name"].as_str().unwrap_or_default();
            let is_typed = COLUMN_TYPES.iter().any(|type_| column["type"] == *type_);
            ensure!(is_typed, "the type of its column {title:.63} must be one of {}", COLUMN_TYPES.join(", "));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DISKS: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: disks.example.com}
spec:
  group: example.com
  names: {kind: Disk, plural: disks}
  versions:
    - name: v1
      storage: true
      schema: {openAPIV3Schema: {type: object}}
      additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
";

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let disks = parse(DISKS.as_bytes()).unwrap();
        let json = format!("{:#}", disks[0]);
        let windows = format!("\u{feff}{}", DISKS.replace('\n', "\r\n"));
        for text in [format!("\u{feff}{json}"), json, windows, format!("# Generated.\n---\n{DISKS}---\n")] {
            assert_eq!(parse(text.as_bytes()).unwrap(), disks, "{text}");
        }
        assert_eq!(parse(format!("{DISKS}---\n{}", DISKS.replace("disks", "tapes")).as_bytes()).unwrap().len(), 2);
    }

    #[test]
    fn a_crd_that_no_server_would_take_is_refused() {
        for (right, wrong, reason) in [
            (DISKS, "# Nothing.", "is empty"),
            ("{type: object}}", "{type: object}", "neither JSON nor YAML"),
            ("k8s.io/v1", "k8s.io/v1beta1", "no named CustomResourceDefinition"),
            ("example.com", "example", "the CRD disks.example: its group"),
            ("plural: disks", "plural: discs", "its name must be"),
            ("disks", "Disks", "lower-case"),
            ("storage: true", "storage: false", "and has 0"),
            ("openAPIV3Schema", "openApiV3Schema", "v1 has no schema"),
            ("type: integer", "type: int", "column Size"),
        ] {
            let refusal = format!("{:#}", parse(DISKS.replace(right, wrong).as_bytes()).unwrap_err());
            assert!(refusal.contains(reason), "{refusal}");
        }
    }
}
