//! The `replicator` example, as its page has a new user try it.

use bulkhead_control_plane::kubeconfig;

use super::fleet::token;
use crate::support::*;

fn remote_rule() -> Value {
    json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch", "create", "patch", "delete"]})
}

fn settings(origin: &str) -> Value {
    let at_home = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]});
    let clusters = json!([{"namespace": "fleet", "origins": [origin], "rules": [remote_rule()]}]);
    json!({"allow": {"rules": [at_home], "clusters": clusters}})
}

#[tokio::test]
async fn it_keeps_its_copies_under_exactly_the_rights_that_rbac_prints() -> Result<()> {
    let home = Cluster::shared().await;
    let east = Cluster::own().await;
    east.grant(&[remote_rule()]).await;
    let mut host = Host::new(&home);
    let mut settings = settings(&east.plane().url());
    settings["serviceAccount"] = format!("{}/replicator", home.namespace()).into();
    host.install("replicator").settings("replicator", settings).args(["--log-level", "debug"]);
    let account = format!("{}/bulkhead", home.namespace());
    let mut rbac = bulkhead();
    rbac.args(["rbac", "--service-account", &account, "--plugins"]).arg(host.plugins());
    for object in bulkhead_yaml::documents(&output_of(&mut rbac).await?)? {
        let is_plugins = object["metadata"]["name"].as_str().is_some_and(|name| name.ends_with(":replicator"));
        assert!(!is_plugins || !object.to_string().contains("secrets"), "the plugin could read a kubeconfig");
        home.apply(&object).await?;
    }
    home.grant(&[]).await;
    host.start().await;

    let map = |name: &str, fields| home.object("v1", "ConfigMap", name, fields);
    let original = |name: &str, data: Value| {
        map(name, json!({"metadata": {"labels": {"examples.bulkhead.dev/replicate": "true"}}, "data": data}))
    };
    let copy = |name: &str, data: Value| map(name, json!({"data": data}));
    home.apply(&original("colours", json!({"sky": "blue", "grass": "green"}))).await?;
    home.apply(&original("taken", json!({"by": "home"}))).await?;
    home.apply(&copy("private", json!({}))).await?;
    east.apply(&copy("taken", json!({"by": "east"}))).await?;
    let mut secret = named("v1", "Secret", "fleet", "east");
    secret["metadata"]["labels"] = json!({"examples.bulkhead.dev/cluster": "true"});
    let user = json!({"token": token(&east)});
    secret["stringData"] = json!({"value": kubeconfig(&east.plane().url(), &east.plane().certificate_pem(), &user)});
    home.apply(&secret).await?;
    east.expect(&copy("colours", json!({"sky": "blue", "grass": "green"}))).await;

    // Someone else's ConfigMap of the same name is reported, and neither taken nor deleted.
    host.expect_log(&["reconcile failed", "taken", "it is not this plugin's"]).await;
    home.delete(&original("taken", json!({}))).await?;
    home.apply(&original("colours", json!({"sky": "grey"}))).await?;
    east.expect(&copy("colours", json!({"sky": "grey", "grass": null}))).await;
    east.patch(&copy("colours", json!({"sky": "red", "sea": "black"}))).await?;
    east.expect(&copy("colours", json!({"sky": "grey", "sea": null}))).await;
    east.delete(&copy("colours", json!({}))).await?;
    east.expect(&copy("colours", json!({"sky": "grey"}))).await;

    home.apply(&original("doomed", json!({"a": "b"}))).await?;
    east.expect(&copy("doomed", json!({"a": "b"}))).await;
    home.delete(&original("colours", json!({}))).await?;
    east.expect_absent(&copy("colours", json!({}))).await;
    host.stop().await;
    home.delete(&original("doomed", json!({}))).await?;
    host.start().await;
    east.expect_absent(&copy("doomed", json!({}))).await;

    east.expect(&copy("taken", json!({"by": "east"}))).await;
    assert_eq!(east.get(&copy("private", json!({}))).await?, None);
    assert!(east.requests().iter().all(|request| request.status != Some(403)), "{}", east.requests());
    assert!(!host.log().contains(&token(&east)));
    Ok(())
}

#[tokio::test]
async fn it_is_refused_without_an_allow_and_inspect_shows_what_to_write() -> Result<()> {
    let folder = Scratch::new("plugins")?;
    let plugin = folder.path().join("replicator.wasm");
    std::fs::copy(component("replicator"), &plugin)?;
    let command = |name: &str| {
        let mut command = bulkhead();
        command.args([name, "--plugins"]).arg(folder.path());
        command
    };
    let (report, _) = failure_of(&mut command("check")).await?;
    assert!(report.contains("clusters: [{namespace: fleet, origins:"), "{report}");

    let shown = output_of(bulkhead().arg("inspect").arg(&plugin)).await?;
    assert!(shown.contains("watch ConfigMap in each other cluster"), "{shown}");
    let allow = shown.lines().skip_while(|line| *line != "  allow:").take_while(|line| !line.is_empty());
    let allow = allow.collect::<Vec<_>>().join("\n").replace("HOST:PORT", "*.example:6443");
    folder.write("replicator.yaml", &allow)?;
    output_of(&mut command("check")).await?;

    folder.write("replicator.yaml", allow.replace("\"delete\", ", ""))?;
    let (report, _) = failure_of(&mut command("check")).await?;
    assert!(report.contains(r#"clusters[0].rules: {apiGroups: [""], resources: ["configmaps"], verbs: ["delete"]}"#));
    Ok(())
}
