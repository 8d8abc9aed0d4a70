//! Broken and oversized input affects only itself.

use super::*;

#[tokio::test]
async fn each_problem_is_named_stops_nothing_else_and_prevents_pruning() -> Result<()> {
    let site = Site::start().await?;
    let [old, sibling] = ["old", "sibling"].map(|name| site.marker(name));
    site.list(json!({"old": site.provider("name: old", &[&old]).await})).await?;
    site.expect_outcome("AsExpected", &[]).await;

    let homeless = named("v1", "ConfigMap", "", "homeless");
    let aliases: String = (0..12).map(|n| format!("- &a{} [{}]\n", n + 1, format!("*a{n}, ").repeat(9))).collect();
    let layer = [
        ("partly", format!("{homeless}\n---\n{}\n---\n{sibling}", site.config_map("bad", json!({"a b": ""})))),
        ("aliases", format!("- &a0 x\n{aliases}")),
        ("dense", format!("[{}]", "{a},".repeat(1_200_000))),
        ("large", site.config_map("large", json!({"a": "a".repeat(9 << 20)})).to_string()),
        ("variables", format!("{}E{}", "${TLS_CIPHER_SUITES//E/".repeat(20), "}".repeat(20))),
    ]
    .iter()
    .fold(Layer::default(), |layer, (name, manifests)| profile(layer, name, "name: new", manifests));
    let image = site.push(layer.file("capi-operator-manifests/half/metadata.yaml", "name: new")).await;
    site.cluster.apply(&transport(&site, std::io::repeat(b' ').take(65 << 20))?).await?;
    let absent = format!("{}/absent:1", site.registry.address());
    site.list(json!({"new": image, "absent": absent, "typo": "no reference"})).await?;

    let causes = [
        "image absent: ",
        "image typo: ",
        "image new, profile half: manifests.yaml is missing",
        "new/partly: cannot apply ConfigMap homeless",
        "new/partly: cannot apply ConfigMap bad",
        "new/aliases: manifests.yaml: bad YAML",
        "new/dense: manifests.yaml: the YAML has more than the limit",
        "new/large: manifests.yaml: ConfigMap large is larger than the API server's limit",
        "new/variables: manifests.yaml: line 1: expanding variables takes more than the limit",
        "legacy:cluster-api: ConfigMap transport: `components-zstd` takes the manifests past the limit",
    ];
    site.expect_outcome("NonRetryableError", &causes).await;
    assert!(site.exists(&sibling).await? && site.exists(&old).await?);
    Ok(())
}
