//! That the checks of `bulkhead test` catch what they should, and nothing else.
//!
//! A scenario in `tests/scenarios` says in comments what is to come of it: `# Passes`, and `# Reports: text`.

use std::fs;
use std::path::Path;

use crate::contract::relic_crd;
use crate::support::*;

/// A folder's scenarios run in one command, so they also show that each gets a clean cluster.
fn assert_verdicts(plugin: &str, folder: &Path, flags: &[&str]) -> Result<()> {
    let output = bulkhead().args(["test", "--plugin"]).arg(component(plugin)).args(flags).arg(folder).output()?;
    let stdout = String::from_utf8(output.stdout)?;
    let errors = String::from_utf8(output.stderr)?;
    let prefix = folder.display().to_string();
    for entry in fs::read_dir(folder)? {
        let file = entry?.path();
        let scenario = fs::read_to_string(&file)?;
        let verdict = if scenario.starts_with("# Passes") { "ok  " } else { "FAIL" };
        let start = format!("{verdict} {}", file.display());
        let (_, report) = stdout.split_once(&start).with_context(|| format!("no {start} in:\n{stdout}{errors}"))?;
        let report = report.split(&prefix).next().unwrap_or_default();
        for part in scenario.lines().filter_map(|line| line.strip_prefix("# Reports: ")) {
            assert!(report.contains(part), "{part} is not in: {start}{report}");
        }
    }
    Ok(())
}

#[test]
fn each_check_fails_when_it_should() -> Result<()> {
    assert_verdicts("puppet", &in_repository("tests/scenarios/checks"), &["--step-timeout", "90"])
}

#[test]
fn faults_find_what_a_crash_or_a_lost_reply_leaves_undone() -> Result<()> {
    assert_verdicts("puppet", &in_repository("tests/scenarios/faults"), &["--faults", "--step-timeout", "15"])
}

#[test]
fn an_upgrade_brings_the_new_builds_crds_with_their_converter_and_garbage_collection() -> Result<()> {
    let folder = Scratch::new("upgrade")?;
    let greeting = named("example.bulkhead.dev/v1", "Greeting", "", "hello");
    let mut wanted = greeting.clone();
    wanted["spec"] = json!({"name": "Ada"});
    let map = named("v1", "ConfigMap", "", "hello");
    let scenario = json!({
        "build": component("puppet"),
        "settings": {"config": {"controllers": [{"keys": ["old-build"]}]}},
        "steps": [
            {"log": "old-build"},
            {"upgrade": null, "settings": {}},
            {"apply": wanted},
            {"expect": map},
            {"delete": greeting},
            {"absent": map},
        ],
    });
    folder.write("upgrade.yaml", format!("# Passes\n{scenario}"))?;
    folder.write("with-converter.yaml", format!("# Passes\n{}", upgrade_to_a_converter()))?;
    assert_verdicts("greeter", folder.path(), &["--step-timeout", "90"])
}

/// The old build has stored a WebApp in its only version, so the new CRD cannot be listed until the new build runs.
fn upgrade_to_a_converter() -> Value {
    let mut crd = relic_crd(json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    crd["metadata"]["name"] = "webapps.examples.bulkhead.dev".into();
    crd["spec"]["group"] = "examples.bulkhead.dev".into();
    crd["spec"]["names"] = json!({"kind": "WebApp", "plural": "webapps"});
    crd["spec"]["versions"][0]["name"] = "v1alpha1".into();
    let app = |version, image| {
        let mut app = named(&format!("examples.bulkhead.dev/{version}"), "WebApp", "", "shop");
        app["spec"] = json!({"image": image});
        app
    };
    json!({
        "build": component("puppet"),
        "settings": {"config": {"controllers": [{"keys": ["old-build"]}]}},
        "given": [crd, app("v1alpha1", json!("shop:1.2"))],
        "steps": [
            {"upgrade": component("webapp"), "settings": {}},
            {"expect": [app("v1", json!({"tag": "1.2"})), named("apps/v1", "Deployment", "", "shop")]},
        ],
        "rest": false,
    })
}
