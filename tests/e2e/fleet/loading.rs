//! The files of plugins count against the memory budget while they are loaded.

use wasm_encoder::{Component, CustomSection};

use crate::support::*;

fn padded(name: &str, bytes: usize) -> Vec<u8> {
    let mut component = Component::new();
    component.section(&CustomSection { name: name.into(), data: vec![0; bytes].into() });
    component.finish()
}

async fn check(folder: &Scratch, budget: &str) -> Result<String> {
    let mut check = bulkhead();
    check.args(["check", "--memory-budget", budget, "--plugins"]).arg(folder.path());
    Ok(failure_of(check.env("BULKHEAD_CACHE_DIR", folder.path().join("cache"))).await?.0)
}

#[tokio::test]
async fn a_component_that_the_budget_has_no_room_for_is_not_read() -> Result<()> {
    let registry = Registry::start().await;
    let proxy = Proxy::to_registry(&registry).await;
    let folder = Scratch::new("plugins")?;
    folder.write("file.wasm", padded("large", 30 << 20))?;
    let mut layer = registry.push_blob("large", "application/wasm", "").await;
    layer["size"] = (30 << 20).into();
    let config = registry.push_blob("large", "application/vnd.wasm.config.v0+json", "{}").await;
    let media_type = "application/vnd.oci.image.manifest.v1+json";
    let manifest = json!({"schemaVersion": 2, "mediaType": media_type, "config": config, "layers": [layer]});
    registry.push_manifest("large", "1", &manifest).await;
    folder.write("pulled.yaml", json!({"source": format!("oci://{}/large:1", proxy.address())}).to_string())?;

    let report = check(&folder, "64Mi").await?;
    assert_eq!(report.matches("that the host has room for (--memory-budget)").count(), 2, "{report}");
    assert!(proxy.requests().iter().all(|request| !request.uri.contains("/blobs/")), "{}", proxy.requests());
    Ok(())
}

#[tokio::test]
async fn components_that_do_not_fit_together_take_turns_with_each_other_and_the_compiler() -> Result<()> {
    let folder = Scratch::new("plugins")?;
    for number in 0..10 {
        folder.write(&format!("{number}.wasm"), padded(&number.to_string(), 9 << 20))?;
    }
    let report = check(&folder, "128Mi").await?;
    // Only compiled code is asked for its exports.
    assert_eq!(report.matches("it is not a Bulkhead plugin").count(), 10, "{report}");
    Ok(())
}
