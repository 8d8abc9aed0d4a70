//! A release drops a version of a CRD.

use super::*;

const NOTE: &str = "installer.bulkhead.dev/migration";
const CRDS: &str = "customresourcedefinitions";

impl Site {
    fn group(&self) -> String {
        format!("{}.example.com", self.cluster.namespace())
    }

    /// The first version is the storage version.
    fn crd(&self, versions: &[&str]) -> Value {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version =
            |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": schema});
        let mut crd =
            named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &format!("widgets.{}", self.group()));
        crd["spec"] = json!({
            "group": self.group(),
            "scope": "Namespaced",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": Vec::from_iter(versions.iter().map(version)),
        });
        crd
    }

    fn widget(&self, version: &str, name: &str, spec: Value) -> Value {
        self.cluster.object(&format!("{}/{version}", self.group()), "Widget", name, json!({"spec": spec}))
    }

    async fn release(&self, versions: &[&str]) -> Result<()> {
        self.list(json!({"a": self.provider("name: a", &[&self.crd(versions)]).await})).await
    }

    async fn add_widget(&self, version: &str, name: &str) -> Value {
        let widget = self.widget(version, name, json!({"size": 1, "colour": "red"}));
        eventually("the kind is served", async || self.cluster.apply(&widget).await).await
    }

    async fn is_migrated(&self) -> Result<()> {
        let crd = self.cluster.get(&self.crd(&["v1"])).await?.unwrap_or_default();
        matches(&crd["spec"]["versions"], &json!([{"name": "v1"}]))?;
        ensure!(crd["spec"]["versions"][1].is_null() && crd["metadata"]["annotations"][NOTE].is_null(), "it is {crd}");
        Ok(())
    }

    /// It is the same object, and its owner can still apply it and drop a field.
    async fn assert_is_whole(&self, before: &Value) -> Result<()> {
        let name = before["metadata"]["name"].as_str().unwrap_or_default();
        let after = self.cluster.expect(&self.widget("v1", name, before["spec"].clone())).await;
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
        assert_ne!(after["metadata"]["resourceVersion"], before["metadata"]["resourceVersion"]);
        let applied = self.cluster.apply(&self.widget("v1", name, json!({"size": 2}))).await?;
        assert_eq!(applied["spec"], json!({"size": 2}));
        Ok(())
    }
}

#[tokio::test]
async fn killing_the_host_at_each_write_of_a_migration_loses_no_object() -> Result<()> {
    let mut site = Site::start().await?;
    site.release(&["v1alpha1", "v1"]).await?;
    site.expect_outcome("AsExpected", &[]).await;
    // Both are stored in the old version, and one has `managedFields` that name it.
    let widgets = [site.add_widget("v1alpha1", "a").await, site.add_widget("v1", "b").await];

    site.host.kill();
    site.release(&["v1"]).await?;
    let is_of_migration = |request: &Request| request.resource == "widgets" || request.resource.starts_with(CRDS);
    let killed = site.kill_at_each_write(is_of_migration, Site::is_migrated).await;

    let first = |resource: &str| killed.iter().position(|it| it.resource == resource).context("no such write");
    let rewrite = first("widgets")?;
    assert!(killed[rewrite].at.duration_since(killed[0].at).as_secs() >= 5, "{killed}");
    assert!(killed.matching(|it| it.resource == "widgets" && it.name == "b").len() == 1, "{killed}");
    assert!(rewrite < first("customresourcedefinitions/status")? && killed.len() >= 8, "{killed}");
    assert_eq!(site.cluster.expect(&site.crd(&["v1"])).await["status"]["storedVersions"], json!(["v1"]));
    for widget in &widgets {
        site.assert_is_whole(widget).await?;
    }
    assert_eq!(site.proxy.requests().count("delete", "*") + site.proxy.requests().count("create", "widgets"), 0);
    Ok(())
}

#[tokio::test]
async fn a_migration_stops_at_what_it_cannot_move_and_goes_on_from_there() -> Result<()> {
    let site = Site::start().await?;
    site.release(&["v1alpha1", "v1"]).await?;
    site.expect_outcome("AsExpected", &[]).await;
    let widgets = [site.add_widget("v1alpha1", "a").await, site.add_widget("v1alpha1", "b").await];

    let untouched = site.cluster.expect(&site.crd(&["v1alpha1", "v1"])).await;
    site.release(&["v2"]).await?;
    site.expect_outcome("EphemeralError", &["does not have the new storage version v2"]).await;
    assert_eq!(site.cluster.expect(&site.crd(&["v1alpha1", "v1"])).await["spec"], untouched["spec"]);

    let refusal = site.proxy.inject(|it| it.is("patch", "widgets") && it.name == "b", Fault::refuse(403, "Forbidden"));
    site.release(&["v1"]).await?;
    site.expect_outcome("EphemeralError", &["cannot write Widget", "/b again"]).await;
    let stored = &site.cluster.expect(&site.crd(&["v1", "v1alpha1"])).await["status"]["storedVersions"];
    assert_eq!(*stored, json!(["v1alpha1", "v1"]));

    // The old controller writes in its version until the very moment when that goes.
    let last_moment = site.proxy.inject(|it| it.is("patch", CRDS) && it.query("force").is_some(), Fault::Stall);
    refusal.clear();
    site.cluster.apply(&site.marker("nudge")).await?;
    last_moment.expect_hits(1).await;
    let late = site.add_widget("v1alpha1", "late").await;
    last_moment.clear();

    eventually("the CRD is migrated", async || site.is_migrated().await).await;
    site.expect_outcome("AsExpected", &[]).await;
    assert_eq!(site.proxy.requests().matching(|it| it.is("patch", "widgets") && it.name == "a").len(), 1);
    for widget in widgets.iter().chain([&late]) {
        site.assert_is_whole(widget).await?;
    }
    Ok(())
}

#[tokio::test]
async fn no_crd_drops_a_version_while_another_cannot_be_migrated() -> Result<()> {
    let site = Site::start().await?;
    let release = async |widgets: &[&str], gadgets: &[&str]| {
        let mut other = site.crd(gadgets);
        other["metadata"]["name"] = json!(format!("gadgets.{}", site.group()));
        other["spec"]["names"] = json!({"plural": "gadgets", "kind": "Gadget"});
        site.list(json!({"a": site.provider("name: a", &[&site.crd(widgets), &other]).await})).await
    };
    release(&["v1", "v1alpha1"], &["v1"]).await?;
    site.expect_outcome("AsExpected", &[]).await;
    let untouched = site.cluster.expect(&site.crd(&["v1", "v1alpha1"])).await;

    release(&["v1"], &["v2"]).await?;
    site.expect_outcome("EphemeralError", &["does not have the new storage version v2"]).await;
    assert_eq!(site.cluster.expect(&site.crd(&["v1"])).await["spec"], untouched["spec"]);

    release(&["v1"], &["v2", "v1"]).await?;
    eventually("the CRD is migrated", async || site.is_migrated().await).await;
    Ok(())
}
