//! Files and flags that are wrong: each is reported with its cause, and the rest goes on.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::guests::handmade::Handmade;
use crate::guests::stage::*;
use crate::support::*;

/// Puts bad plugins into a folder, and returns for each the file at fault and its cause.
fn bad_plugins(folder: &Path) -> Result<Vec<(&'static str, &'static str)>> {
    let plain = Handmade::default();
    let greeter = fs::read(component("greeter"))?;
    let future = Handmade { export: "bulkhead:controller/reconciler@0.2.0", ..Handmade::default() };
    let importing = Handmade { import: Some("launch"), ..Handmade::default() };
    let files = [
        ("empty.wasm", Vec::new(), "the file is empty"),
        ("text.wasm", b"<html>404</html>".into(), "it is not a WebAssembly component"),
        ("module.wasm", plain.module().finish(), "it is a core module, not a component"),
        ("half.wasm", greeter[..greeter.len() / 2].into(), "it is not a whole and valid component"),
        ("huge.wasm", Vec::new(), "it is larger than 128 MiB"),
        ("future.wasm", future.component(), "built for version 0.2.0 of the contract, and this host has 0.1"),
        ("importing.wasm", importing.component(), "`launch`"),
        ("mistyped.wasm", plain.component(), "its exports do not match the contract"),
        ("typo.yaml", b"limits: {memroy: 1Gi}".into(), r#"unknown key "limits.memroy": did you mean "memory"?"#),
        ("type.yaml", b"limits: {concurrency: many}".into(), "limits.concurrency: invalid type"),
        ("own.yaml", b"config: {colour: red}".into(), r#"unknown key "config.colour""#),
        ("orphan.yaml", b"paused: true".into(), "these settings have no plugin: put orphan.wasm beside them"),
    ];
    for (file, content, _) in &files {
        fs::write(folder.join(file), content)?;
    }
    fs::File::create(folder.join("huge.wasm"))?.set_len(129 * MIB)?;
    for name in ["typo.wasm", "type.wasm", "own.wasm"] {
        fs::write(folder.join(name), &greeter)?;
    }
    Ok(files.into_iter().map(|(file, _, cause)| (file, cause)).collect())
}

/// The error of a command that must fail, print nothing and end on one line.
fn error_of(command: &mut Command) -> Result<String> {
    let output = command.args(["--log-level", "error"]).output()?;
    let error = String::from_utf8(output.stderr)?;
    ensure!(output.status.code() == Some(1) && output.stdout.is_empty(), "it ended with {}: {error}", output.status);
    ensure!(error.starts_with("error: ") && error.lines().count() == 1, "it said {error}");
    Ok(error)
}

#[tokio::test]
async fn each_bad_file_is_reported_and_the_other_plugins_run() -> Result<()> {
    let mut stage = Stage::new().await;
    let bad = bad_plugins(&stage.host.plugins())?;
    stage.install("good", json!({})).host.write("README.md", "notes").write(".hidden.wasm", "").start().await;
    stage.expect_working("good").await;
    for (file, cause) in &bad {
        stage.host.expect_log(&["plugin refused", file, &cause.replace('"', "\\\"")]).await;
        assert_eq!(stage.metric("bulkhead_plugin_up", &file[..file.len() - 5]).await?, 0.0);
    }
    assert_eq!(stage.host.metrics().await?.sum("bulkhead_plugin_load_errors_total", &[])?, bad.len() as f64);
    Ok(())
}

#[tokio::test]
async fn a_refused_plugin_that_is_required_keeps_the_host_unready_until_it_is_mended() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.configure("rogue", json!({"required": true})).host.write("rogue.wasm", "broken").spawn();
    eventually("the probe says why", async || {
        let (status, reason) = stage.host.get("/readyz").await?;
        ensure!(status == 503 && reason.contains("plugin rogue is required, and was refused"), "{status}: {reason}");
        Ok(())
    })
    .await;
    stage.host.install("rogue").wait_until_ready().await;
    Ok(())
}

#[test]
fn inspect_and_crds_name_the_bad_file_and_print_nothing() -> Result<()> {
    let folder = Scratch::new("plugins")?;
    for (file, cause) in bad_plugins(folder.path())?.into_iter().filter(|(file, _)| *file != "orphan.yaml") {
        let plugin = folder.path().join(file).with_extension("wasm");
        assert_has(&error_of(bulkhead().arg("inspect").arg(plugin))?, &[file, cause]);
    }
    assert_has(&error_of(bulkhead().args(["inspect", "absent.wasm"]))?, &["absent.wasm", "No such file"]);

    let folder = Scratch::new("plugins")?;
    folder.write("greeter.wasm", fs::read(component("greeter"))?)?;
    let mut crds = bulkhead();
    crds.args(["crds", "--plugins"]).arg(folder.path());
    assert_has(&String::from_utf8(crds.output()?.stdout)?, &["name: greetings."]);
    folder.write("other.wasm", "text")?;
    assert_has(&error_of(&mut crds)?, &["other.wasm", "it is not a WebAssembly component"]);
    Ok(())
}

#[test]
fn a_missing_folder_or_an_unusable_kubeconfig_is_a_one_line_error() -> Result<()> {
    let folder = Scratch::new("plugins")?;
    let absent = folder.path().join("absent");
    for command in ["run", "crds"] {
        let error = error_of(bulkhead().args([command, "--plugins"]).arg(&absent))?;
        assert_has(&error, &["cannot read the plugin folder", "absent"]);
    }
    let garbled = folder.write("garbled", "users:\n- user: {token: hunter2\n")?;
    for kubeconfig in [absent, garbled, folder.write("empty", "")?] {
        let error =
            error_of(bulkhead().args(["run", "--plugins"]).arg(folder.path()).arg("--kubeconfig").arg(kubeconfig))?;
        assert!(error.contains("cannot use the kubeconfig") && !error.contains("hunter2"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn an_api_server_that_is_not_up_yet_is_waited_for() -> Result<()> {
    let mut stage = Stage::new().await;
    let proxy = Proxy::start(&stage.cluster).await;
    let down = proxy.inject(|_| true, Fault::Disconnect);
    stage.install("rogue", json!({})).host.through(&proxy).spawn();
    stage.host.expect_log(&["no answer from the API server"]).await;
    assert_eq!(stage.host.get("/readyz").await?.0, 503);
    assert_eq!(stage.host.get("/healthz").await?.0, 200);
    down.clear();
    stage.host.wait_until_ready().await;
    stage.expect_working("rogue").await;
    Ok(())
}
