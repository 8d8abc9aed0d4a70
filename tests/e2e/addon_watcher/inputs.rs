//! Which objects count for which cluster.

use super::hub::*;
use crate::support::*;

const CLUSTER_LABEL: &str = "open-cluster-management.io/addon-namespace";

#[tokio::test]
async fn an_original_is_followed_for_as_long_as_any_work_of_the_cluster_refers_to_it() -> Result<()> {
    let hub = Hub::shared().await?;
    hub.apply(&hub.addon("a")).await?;
    let _host = Host::run(&hub, PLUGIN, hub.config()).await;
    hub.expect_inputs("a", &[]).await;

    let malformed = [json!("text"), json!({"apiVersion": "v1", "kind": "Secret", "metadata": 7}), hub.copy_of("../x")];
    let first = hub.work("a", "first", &[&malformed[..], &[hub.copy_of("login")]].concat());
    let mut second = hub.work("a", "second", &[hub.copy_of("login"), named("v1", "ConfigMap", "agent", "ca")]);
    hub.apply(&first).await?;
    hub.set_config_map("login", "not the Secret").await?;
    let login = hub.set_secret("login", "first").await?;
    hub.expect_inputs("a", &[&login]).await;

    let ca = hub.set_config_map("ca", "found by its name").await?;
    hub.apply(&second).await?;
    hub.delete(&first).await?;
    let login = hub.set_secret("login", "second").await?;
    hub.expect_inputs("a", &[&login, &ca]).await;

    second["metadata"]["labels"][ADDON_LABEL] = "another".into();
    hub.apply(&second).await?;
    hub.expect_inputs("a", &[]).await;
    Ok(())
}

#[tokio::test]
async fn a_hosted_work_counts_for_the_cluster_in_its_label_and_not_for_its_host() -> Result<()> {
    let hub = Hub::shared().await?;
    let login = hub.set_secret("login", "first").await?;
    for cluster in ["host", "guest"] {
        hub.apply(&hub.addon(cluster)).await?;
    }
    let _host = Host::run(&hub, PLUGIN, hub.config()).await;

    let mut work = hub.work("host", "agent", &[hub.copy_of("login")]);
    let guest = Value::from(hub.namespace_of("guest"));
    for (label, owner, other) in [(&guest, "guest", "host"), (&json!(""), "host", "guest"), (&guest, "guest", "host")] {
        work["metadata"]["labels"][CLUSTER_LABEL] = label.clone();
        hub.apply(&work).await?;
        hub.expect_inputs(owner, &[&login]).await;
        hub.expect_inputs(other, &[]).await;
    }
    Ok(())
}

#[tokio::test]
async fn configured_and_neighbouring_objects_reach_only_their_clusters() -> Result<()> {
    let hub = Hub::own().await?;
    for cluster in ["hub", "a"] {
        hub.apply(&hub.addon(cluster)).await?;
    }
    let _host = Host::run(&hub, PLUGIN, hub.config()).await;
    let global = hub.set_config_map("global", "1").await?;
    let rules = hub.set_config_map("rules", "1").await?;
    let own = line(&hub.apply(&named("v1", "Secret", &hub.namespace_of("a"), "override")).await?);
    hub.expect_inputs("a", &[&global, &own]).await;
    hub.expect_inputs("hub", &[&global, &rules]).await;

    // These kinds are installed while the host runs.
    hub.install(&["multiclusterhubs", "hostedclusters", "servicemonitors"]).await?;
    let policies = json!({"spec": {"networkPolicies": {"enabled": true}}});
    hub.apply(&hub.object("operator.open-cluster-management.io/v1", "MultiClusterHub", "main", policies)).await?;
    let id = json!({"spec": {"clusterID": "42"}});
    hub.apply(&hub.object("hypershift.openshift.io/v1beta1", "HostedCluster", "guest", id)).await?;
    let monitor = |name, owner: &str, interval: &str| {
        let owners = json!([{"apiVersion": owner, "kind": "Owner", "name": "guest", "uid": "1"}]);
        let fields = json!({"metadata": {"ownerReferences": owners}, "spec": {"interval": interval}});
        hub.object("monitoring.coreos.com/v1", "ServiceMonitor", name, fields)
    };
    hub.apply(&monitor("scheduler", "hypershift.openshift.io/v1beta1", "1m")).await?;
    hub.apply(&monitor("kube-apiserver", "apps/v1", "1m")).await?;

    let namespace = hub.namespace();
    let main = format!("MultiClusterHub/{namespace}/main=true");
    let guest = format!("HostedCluster/{namespace}/guest=42");
    for (generation, interval) in [(1, "1m"), (2, "2m")] {
        let stored = hub.apply(&monitor("etcd", "hypershift.openshift.io/v1alpha1", interval)).await?;
        let uid = stored["metadata"]["uid"].as_str().context("no UID")?;
        let etcd = format!("ServiceMonitor/{namespace}/etcd={uid}:{generation}");
        hub.expect_inputs("hub", &[&global, &rules, &main, &guest, &etcd]).await;
    }
    hub.expect_inputs("a", &[&global, &own, &main]).await;

    let crd = "multiclusterhubs.operator.open-cluster-management.io";
    hub.delete(&named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", crd)).await?;
    hub.expect_inputs("a", &[&global, &own]).await;
    Ok(())
}
