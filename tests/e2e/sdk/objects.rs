//! Reading and editing objects of which the plugin sees only a part.

use super::config;
use crate::support::*;

#[tokio::test]
async fn an_edit_keeps_the_fields_of_list_items_that_the_type_lacks() -> Result<()> {
    let cluster = Cluster::shared().await;
    let containers = json!([
        {"name": "old", "image": "shop:1", "args": ["--old"]},
        {"name": "app", "image": "shop:1", "env": [{"name": "MODE", "value": "fast"}]},
    ]);
    let template = |containers| {
        cluster.object("v1", "PodTemplate", "web", json!({"template": {"spec": {"containers": containers}}}))
    };
    let mut app = cluster.apply(&template(containers)).await?["template"]["spec"]["containers"][1].take();
    let _host = Host::run(&cluster, "typed", config(&cluster, json!("retag"))).await;

    app["image"] = "shop:2".into();
    let edited = cluster.expect(&template(json!([{"image": "shop:2"}]))).await;
    assert_eq!(edited["template"]["spec"]["containers"], json!([app]));
    let requests = cluster.requests();
    assert_eq!(requests.count("get", "podtemplates"), 0, "{requests}");
    assert!(requests.count("patch", "podtemplates") <= 1, "{requests}");
    Ok(())
}

#[tokio::test]
async fn an_edit_keeps_the_keys_that_the_watch_hides() -> Result<()> {
    let cluster = Cluster::shared().await;
    let map = |data| cluster.object("v1", "ConfigMap", "locked", json!({"data": data}));
    cluster.apply(&map(json!({"lock": "1", "settings": "precious"}))).await?;
    let _host = Host::run(&cluster, "typed", config(&cluster, json!("unlock"))).await;
    cluster.expect(&map(json!({"lock": null, "settings": "precious"}))).await;
    Ok(())
}

#[tokio::test]
async fn a_query_for_metadata_passes_no_content_and_no_copy_of_it() -> Result<()> {
    let cluster = Cluster::shared().await;
    let text = "x".repeat(200_000);
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": text});
    let large = json!({"metadata": {"annotations": annotations}, "data": {"text": text}});
    for number in 0..6 {
        cluster.apply(&cluster.object("v1", "ConfigMap", &format!("large-{number}"), large.clone())).await?;
    }
    let mut host = Host::new(&cluster);
    host.settings("typed", json!({"config": config(&cluster, json!("census")), "limits": {"replyBytes": "1Mi"}}));
    host.install("typed").start().await;
    host.expect_log(&["counted 6 maps"]).await;
    Ok(())
}
