use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use serde_json::json;

use crate::harness::*;

fn config_map(name: &str) -> String {
    stream(&[core("ConfigMap", name)])
}

fn listing(run: &Run) -> Vec<String> {
    let entries = fs::read_dir(run.path("default")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn manifests_are_sorted_block_yaml_that_keeps_variables_and_the_types_of_strings() {
    let long = "word ".repeat(40) + "${V}";
    let spec = json!({"replicas": "${N:=1}", "role": "${R:=\"\"}", "long": long, "texts": ["true", "on", "0644"]});
    let run = generate(&[object("example.com/v1", "Thing", "a", json!({"spec": spec})), core("Node", "b")], &[]);
    let expected = format!(
        r#"apiVersion: example.com/v1
kind: Thing
metadata:
  name: a
spec:
  long: {long}
  replicas: ${{N:=1}}
  role: ${{R:=""}}
  texts:
  - "true"
  - "on"
  - "0644"
---
apiVersion: v1
kind: Node
metadata:
  name: b
"#
    );
    assert_eq!(run.file("manifests.yaml"), expected);
    assert_eq!(listing(&run), ["manifests.yaml", "metadata.yaml"]);
}

#[test]
fn the_summary_is_sorted_by_kind_api_version_namespace_and_name() {
    let thing = |api_version, name| object(api_version, "Thing", name, json!({}));
    let input = [
        thing("x/v2", "a"),
        thing("x/v1", "n/b"),
        thing("x/v1", "d"),
        thing("x/v1", "c"),
        object("y/v1", "Ant", "z", json!({})),
    ];
    let summary = generate(&input, &["--manifests-summary"]).file("manifests-summary.yaml");
    let expected = json!([
        {"apiVersion": "y/v1", "kind": "Ant", "name": "z"},
        {"apiVersion": "x/v1", "kind": "Thing", "name": "c"},
        {"apiVersion": "x/v1", "kind": "Thing", "name": "d"},
        {"apiVersion": "x/v1", "kind": "Thing", "name": "b", "namespace": NS},
        {"apiVersion": "x/v2", "kind": "Thing", "name": "a"},
    ]);
    assert_eq!(bulkhead_yaml::document(&summary), Ok(expected));
}

#[test]
fn a_file_is_replaced_by_a_new_one_with_mode_0644() {
    let run = Run::new(config_map("old"), &[]);
    let path = run.path("default/manifests.yaml");
    let link = run.path("link");
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    fs::hard_link(&path, &link).unwrap();

    let run = run.again(config_map("new"), &[]);
    assert_eq!(run.names(), ["ConfigMap new"]);
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o644);
    assert!(fs::read_to_string(link).unwrap().contains("name: old"));
}

#[test]
fn other_files_and_profiles_are_left_alone() {
    let run = Run::new(config_map("a"), &["--manifests-summary"]);
    let run = run.again(config_map("b"), &[]).again(config_map("c"), &["--profile-name=tech_preview-1.0"]);
    assert_eq!(run.names(), ["ConfigMap b"]);
    assert!(run.file("manifests-summary.yaml").contains("name: a"));
    assert!(run.file("../tech_preview-1.0/manifests.yaml").contains("name: c"));
}

#[test]
fn a_failed_run_leaves_the_files_as_they_were() {
    let run = Run::new(config_map("old"), &[]);
    let before = run.file("manifests.yaml");
    let run = run.again("{", &[]);
    run.fails(&["in.yaml"]);

    fs::create_dir(run.path("default/manifests-summary.yaml")).unwrap();
    let run = run.again(config_map("new"), &["--manifests-summary"]);
    run.fails(&["manifests-summary.yaml: it is a directory"]);
    assert_eq!(fs::read_to_string(run.path("default/manifests.yaml")).unwrap(), before);
    assert_eq!(listing(&run), ["manifests-summary.yaml", "manifests.yaml", "metadata.yaml"]);
}
