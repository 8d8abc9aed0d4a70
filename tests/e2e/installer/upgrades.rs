//! Upgrades, of a provider or of the installer, that a plain apply would not carry out.

use kube::api::{Patch, PatchParams};

use super::*;

const RBAC: &str = "rbac.authorization.k8s.io";

fn deployment(site: &Site, app: &str, env: Value) -> Value {
    let pod = json!({"containers": [{"name": "manager", "image": "example.com/manager", "env": env}]});
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": {"app": app}}, "template": template});
    site.cluster.object("apps/v1", "Deployment", "manager", json!({"spec": spec}))
}

fn binding(site: &Site, role: &str) -> Value {
    let fields = json!({"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}});
    site.cluster.object(&format!("{RBAC}/v1"), "RoleBinding", "manager", fields)
}

fn secret(site: &Site, fields: Value) -> Value {
    site.cluster.object("v1", "Secret", "state", fields)
}

#[tokio::test]
async fn killing_the_host_at_each_write_of_a_replacement_loses_no_object() -> Result<()> {
    let mut site = Site::start().await?;
    let state = secret(&site, json!({"type": "Opaque", "data": {"key": "a2VwdA=="}}));
    let old = [&state, &binding(&site, "view"), &deployment(&site, "old", json!([]))];
    site.list(json!({"a": site.provider("name: a", &old).await})).await?;
    site.expect_outcome("Progressing", &["Deployment manager"]).await;
    let state = site.cluster.expect(&state).await;

    site.host.kill();
    let retyped = secret(&site, json!({"type": "example.com/state"}));
    let replaced = [binding(&site, "edit"), deployment(&site, "new", json!(null))];
    site.list(json!({"a": site.provider("name: a", &[&retyped, &replaced[0], &replaced[1]]).await})).await?;
    let are_replaced = async |site: &Site| {
        for object in &replaced {
            matches(&site.cluster.get(object).await?.unwrap_or_default(), object)?;
        }
        Ok(())
    };
    let is_of_replacement = |it: &Request| ["rolebindings", "deployments"].contains(&&*it.resource);
    let killed = site.kill_at_each_write(is_of_replacement, are_replaced).await;
    assert_eq!(killed.count("delete", "*"), 2, "{killed}");

    site.expect_outcome("EphemeralError", &["cannot apply Secret state", "type: "]).await;
    assert_eq!(site.cluster.get(&state).await?, Some(state));

    // A manifest that is no good as a new object either costs nothing.
    let before = site.cluster.expect(&replaced[1]).await;
    let mut invalid = deployment(&site, "newer", json!([]));
    invalid["spec"]["replicas"] = json!(-1);
    site.list(json!({"a": site.provider("name: a", &[&invalid]).await})).await?;
    site.expect_outcome("EphemeralError", &["cannot apply Deployment manager"]).await;
    assert_eq!(site.cluster.expect(&replaced[1]).await["metadata"]["uid"], before["metadata"]["uid"]);
    Ok(())
}

#[tokio::test]
async fn what_the_first_release_installed_is_taken_over_in_place_and_then_upgraded() -> Result<()> {
    let site = Site::start().await?;
    let cluster = &site.cluster;
    let env = |value: &str| json!({"name": "LEVEL", "value": value});
    let old = [
        deployment(&site, "a", json!([env("info")])),
        binding(&site, "view"),
        secret(&site, json!({"stringData": {"kept": "a", "retired": "b"}})),
        site.marker("dropped"),
    ];
    // This is all that version 0.1.0 wrote.
    let mut installed = Vec::new();
    let mut entries = Vec::new();
    for object in &old {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let options = PatchParams::apply("bulkhead/installer/providers").force();
        installed.push(cluster.api(object).await?.patch(name, &options, &Patch::Apply(labelled(object, "a"))).await?);
        entries.push(json!({
            "apiVersion": object["apiVersion"], "kind": object["kind"], "namespace": cluster.namespace(), "name": name,
        }));
    }
    let image = site.provider("name: a", &old.each_ref()).await;
    let text = Vec::from_iter(old.iter().map(ToString::to_string)).join("\n---\n");
    let content_id = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(text));
    let record =
        json!({"contentID": content_id, "installOrder": 0, "image": image, "attributes": {}, "objects": entries});
    let inventory = json!({"components": {"a/default": record}}).to_string();
    let inventory =
        cluster.apply(&site.config_map("installer-inventory", json!({"inventory.json": inventory}))).await?;

    site.list(json!({"a": image})).await?;
    site.expect_outcome("Progressing", &["Deployment manager"]).await;
    site.roll_out("manager").await?;
    site.expect_outcome("AsExpected", &[]).await;
    assert_eq!(cluster.get(&inventory).await?, Some(inventory));
    assert_eq!(site.proxy.requests().count("delete", "*"), 0);
    for (object, before) in old.iter().zip(&installed) {
        let after = cluster.get(object).await?.unwrap_or_default();
        assert_eq!(after["metadata"]["uid"], json!(before.metadata.uid));
        assert_eq!((&after["spec"], &after["data"]), (&before.data["spec"], &before.data["data"]));
    }

    let mut recreating = deployment(&site, "a", json!([env("info"), env("debug")]));
    recreating["spec"]["strategy"] = json!({"type": "Recreate"});
    let list = json!({"kind": "List", "items": [recreating, secret(&site, json!({"stringData": {"kept": "a"}}))]});
    site.list(json!({"a": site.provider("name: a", &[&list]).await})).await?;
    let mut upgraded = deployment(&site, "a", json!([env("debug")]));
    upgraded["metadata"]["uid"] = json!(installed[0].metadata.uid);
    upgraded["spec"]["strategy"] = json!({"type": "Recreate", "rollingUpdate": null});
    cluster.expect(&upgraded).await;
    cluster.expect(&secret(&site, json!({"data": {"kept": "YQ==", "retired": null}}))).await;
    site.expect_outcome("Progressing", &["Deployment manager"]).await;
    site.roll_out("manager").await?;
    cluster.expect_absent(&old[3]).await;
    Ok(())
}

#[tokio::test]
async fn providers_follow_the_clusters_tls_profile() -> Result<()> {
    let site = Site::start().await?;
    let suites = |suites: &str| site.config_map("flags", json!({"suites": suites}));
    site.list(json!({"a": site.provider("name: a", &[&suites("${TLS_CIPHER_SUITES:0:15}")]).await})).await?;
    site.cluster.expect(&suites("TLS_ECDHE_ECDSA")).await;

    // Other tests share this object, and rely on the default version.
    let crd = fs::read_to_string(in_repository("demo/crds/infrastructures.yaml"))?;
    let crd = crd.replace("Infrastructure", "APIServer").replace("infrastructures", "apiservers");
    site.cluster.apply(&bulkhead_yaml::document(&crd)?).await?;
    let mut server = named("config.openshift.io/v1", "APIServer", "", "cluster");
    let custom = json!({"minTLSVersion": "VersionTLS12", "ciphers": ["ECDHE-RSA-AES256-GCM-SHA384"]});
    let profile = json!({"type": "Custom", "custom": custom});
    server["spec"] = json!({"tlsAdherence": "StrictAllComponents", "tlsSecurityProfile": profile});
    site.cluster.apply(&server).await?;
    site.cluster.expect(&suites("TLS_ECDHE_RSA_W")).await;
    Ok(())
}
