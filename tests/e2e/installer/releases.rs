//! Installing and upgrading.

use super::*;

/// Publishes a kustomization as its author would, and returns the image.
async fn publish(site: &Site, kustomization: &str) -> Result<String> {
    let folder = Scratch::new("profile")?;
    let mut command = manifests_gen();
    command.arg("--kustomize").arg(find_program("kustomize")?).arg("--kustomize-dir").arg(in_repository(kustomization));
    command.arg("--manifests-path").arg(folder.path()).args(["--name", "sample", "--platform", "External"]);
    command.args(["--self-image-ref", "registry.ci.openshift.org/openshift:sample-cluster-api-controllers"]);
    let output = command.args(["--namespace", site.cluster.namespace()]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let read = |file| fs::read(folder.path().join("default").join(file));
    Ok(site.push(profile(Layer::default(), "default", read("metadata.yaml")?, read("manifests.yaml")?)).await)
}

/// The resource versions of the ClusterOperator, the inventory and each object in it.
async fn resource_versions(site: &Site) -> Result<Vec<String>> {
    let mut objects = vec![site.operator(), site.inventory()];
    for entry in site.records().await?["sample/default"]["objects"].as_array().context("no objects")? {
        let field = |name: &str| entry[name].as_str().unwrap_or_default();
        objects.push(named(field("apiVersion"), field("kind"), field("namespace"), field("name")));
    }
    let mut versions = Vec::new();
    for object in objects {
        let stored = site.cluster.expect(&object).await;
        versions.push(format!("{} {}", stored["kind"], stored["metadata"]["resourceVersion"]));
    }
    Ok(versions)
}

#[tokio::test]
async fn a_kustomization_is_installed_from_its_image_left_alone_and_pruned_by_its_upgrade() -> Result<()> {
    let site = Site::start().await?;
    let cluster = &site.cluster;
    let running = |image: &str| {
        let container = json!({"image": image, "args": ["--v=0", "--tls-min-version=VersionTLS12"]});
        let fields = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        cluster.object("apps/v1", "Deployment", "sample-manager", fields)
    };
    let settings = labelled(&site.config_map("sample-settings", json!({"region": "south", "role": ""})), "sample");
    let webhook = named("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "sample-validation");

    let first = publish(&site, "tools/manifests-gen/tests/provider").await?;
    site.list(json!({"sample": first})).await?;
    cluster.expect(&running(&first)).await;
    cluster.expect(&settings).await;
    site.expect_outcome("Progressing", &["sample/default: Deployment sample-manager"]).await;
    site.roll_out("sample-manager").await?;
    site.expect_outcome("AsExpected", &[]).await;
    assert_eq!(site.ready_gauge("sample/default").await?, 1.0);

    let mut operator = site.operator();
    operator["status"]["conditions"] = json!([{"type": "Available", "status": "True"}]);
    cluster.expect(&operator).await;

    site.run_a_pass().await?;
    let versions = resource_versions(&site).await?;
    let requests = site.proxy.requests();
    site.run_a_pass().await?;
    let writes = site.proxy.requests().since(&requests).writes();
    assert!(writes.is_empty(), "a pass with nothing to do wrote: {writes}");
    assert_eq!(resource_versions(&site).await?, versions);

    cluster.delete(&settings).await?;
    cluster.expect(&settings).await;

    let second = publish(&site, "demo/installer/upgrade").await?;
    site.list(json!({"sample": second})).await?;
    cluster.expect(&running(&second)).await;
    site.expect_outcome("Progressing", &["Deployment sample-manager"]).await;
    assert!(site.exists(&settings).await? && site.exists(&webhook).await?, "pruned before the rollout");
    site.roll_out("sample-manager").await?;
    site.expect_outcome("AsExpected", &[]).await;

    let deleted = site.proxy.requests().matching(|request| request.verb == "delete");
    assert_eq!(Vec::from_iter(deleted.iter().map(|it| &it.name)), ["sample-validation", "sample-settings"]);
    assert!(!site.exists(&settings).await? && !site.exists(&webhook).await?);
    assert_eq!(resource_versions(&site).await?.len(), versions.len() - 2);
    assert_eq!(site.records().await?["sample/default"]["image"], second);
    eventually("the events are recorded", async || {
        let events = cluster.list(&named("v1", "Event", "default", "")).await?;
        let event = |reason| json!({"reason": reason, "involvedObject": {"name": cluster.namespace()}});
        matches(&events.into(), &json!([event("Installed"), event("Pruned")]))
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_component_waits_for_lower_orders_also_from_transport_config_maps() -> Result<()> {
    let site = Site::start().await?;
    let cluster = &site.cluster;
    let later = site.marker("later");
    let pod = json!({"containers": [{"name": "core", "image": "to.be/replaced:v99"}]});
    let template = json!({"metadata": {"labels": {"app": "core"}}, "spec": pod});
    let spec = json!({"spec": {"selector": {"matchLabels": {"app": "core"}}, "template": template}});
    let components = cluster.object("apps/v1", "Deployment", "core", spec).to_string();
    cluster.apply(&transport(&site, components.as_bytes())?).await?;

    let image = site.provider("{name: later, installOrder: 11}", &[&later]).await;
    site.list(json!({"cluster-capi-controllers": image})).await?;
    site.expect_outcome("Progressing", &["later/default: waits for legacy:cluster-api"]).await;
    assert!(!site.exists(&later).await?);
    assert_eq!(site.ready_gauge("later/default").await?, 0.0);

    site.roll_out("core").await?;
    site.expect_outcome("AsExpected", &[]).await;
    assert!(site.exists(&later).await?);
    let core = cluster.expect(&labelled(&cluster.named("apps/v1", "Deployment", "core"), "cluster-api")).await;
    assert_eq!(core["spec"]["template"]["spec"]["containers"][0]["image"], image);
    Ok(())
}
