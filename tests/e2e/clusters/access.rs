//! Which kubeconfigs a plugin may open, and what it may do with them.

use super::fleet::*;
use crate::support::*;

fn edited(kubeconfig: &str, edit: impl FnOnce(&mut Value)) -> String {
    let mut file: Value = serde_json::from_str(kubeconfig).expect("a kubeconfig in JSON");
    edit(&mut file);
    file.to_string()
}

#[tokio::test]
async fn a_kubeconfig_that_reaches_further_is_refused_unquoted_and_leads_to_no_request() -> Result<()> {
    let east = Member::shared().await;
    let ungranted = Member::shared().await;
    let folder = Scratch::new("marker")?;
    let marker = folder.path().join("hunter2");
    let good = east.kubeconfig();
    let user = |user: Value| edited(&good, |file| file["users"][0]["user"] = user);
    let cluster = |field: &str, value: Value| edited(&good, |file| file["clusters"][0]["cluster"][field] = value);
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [marker]});
    let unverified = json!({"server": east.proxy.url(), "insecure-skip-tls-verify": true});
    let cases = [
        ("exec", user(json!({"exec": exec})), "Invalid", "`exec`"),
        ("file", user(json!({"tokenFile": east.cluster.token_file()})), "Invalid", "`tokenFile`"),
        ("empty", String::new(), "Invalid", "it is empty"),
        ("malformed", "token: [hunter2".into(), "Invalid", "not one YAML document"),
        ("server", ungranted.kubeconfig(), "NotGranted", "`server`"),
        ("proxy", cluster("proxy-url", ungranted.proxy.url().into()), "NotGranted", "`proxy-url`"),
        ("unverified", edited(&good, |it| it["clusters"][0]["cluster"] = unverified), "NotGranted", "insecureSkip"),
    ];
    let mut fleet = Fleet::new(&[&east]).await;
    fleet.start().await;
    fleet.cluster.apply(&fleet.cluster.object("v1", "Secret", "keyless", json!({"stringData": {"a": good}}))).await?;
    for (name, kubeconfig, ..) in &cases {
        fleet.register(name, kubeconfig).await?;
    }

    let expected = cases.iter().map(|(name, _, kind, words)| (*name, *kind, *words));
    for (name, kind, words) in expected.chain([("keyless", "Invalid", "no key \"value\"")]) {
        fleet.set(name, json!({"steps": [in_cluster(name, json!([{"list": {"watch": "ConfigMap"}}]))]})).await?;
        let run = fleet.expect_run(name, json!({"results": [{"kind": kind}]})).await;
        let message = run["results"][0]["message"].as_str().unwrap_or_default();
        assert!(message.contains(&format!("the Secret {}", fleet.name(name))) && message.contains(words), "{message}");
        fleet.expect_status(name, json!({"state": "refused", "problem": message, "server": null})).await;
    }
    assert!(!marker.exists());
    assert!(east.proxy.requests().is_empty() && ungranted.proxy.requests().is_empty());

    fleet.register("exec", &good).await?;
    fleet.expect_results("exec", json!([[]])).await;
    let shown = [fleet.host.log(), fleet.status().await?.to_string(), fleet.host.metrics().await?.0].concat();
    assert!(!shown.contains("hunter2") && !shown.contains(&token(&east.cluster)));
    assert!(!shown.contains(&ungranted.proxy.address().to_string()));
    Ok(())
}

#[tokio::test]
async fn neither_the_rules_nor_the_account_at_home_count_in_another_cluster() -> Result<()> {
    let east = Member::shared().await;
    let mut fleet = Fleet::new(&[&east]).await;
    fleet.settings["serviceAccount"] = fleet.name("bulkhead").into();
    fleet.settings["allow"]["clusters"][0]["secretNames"] = json!(["east"]);
    fleet.start().await;
    fleet.register("east", &east.kubeconfig()).await?;
    fleet.register("other", &east.kubeconfig()).await?;

    let write = |object: Value| json!([{"write": {"method": "apply", "object": object}}]);
    fleet.perform("map", json!([in_cluster("east", write(east.map("made", json!({}))))])).await?;
    east.cluster.expect(&east.map("made", json!({}))).await;
    let refused = json!([{"kind": "NotGranted"}]);
    fleet.expect_in("secret", "east", write(east.cluster.named("v1", "Secret", "a")), refused.clone()).await?;
    fleet.expect_in("elsewhere", "east", write(fleet.map("a", json!({}))), refused.clone()).await?;
    let at_home = fleet.perform("home", write(east.map("a", json!({})))).await?;
    matches(&at_home["results"], &refused)?;
    matches(&fleet.perform("other", json!([{"check": "other"}])).await?["results"], &refused)?;

    let requests = east.proxy.requests();
    assert!(requests.iter().all(|request| request.impersonated.is_empty()), "{requests}");
    assert!(requests.writes().iter().all(|request| request.name == "made"), "{requests}");
    let of_secrets = fleet.proxy.requests().matching(|request| request.resource == "secrets");
    assert!(of_secrets.iter().all(|it| it.query("fieldSelector").is_some_and(|by| by.starts_with("metadata.name="))));
    Ok(())
}

#[tokio::test]
async fn rules_on_secrets_reach_a_kubeconfig_only_if_the_admin_says_so() -> Result<()> {
    let east = Member::shared().await;
    let mut fleet = Fleet::new(&[&east]).await;
    fleet.register("east", &east.kubeconfig()).await?;
    fleet.register("other", "").await?;
    fleet.start().await;
    let secret = fleet.cluster.named("v1", "Secret", "east");
    let uid = fleet.cluster.expect(&secret).await["metadata"]["uid"].take();
    let steps = json!([{"try": [{"get": secret}]}, {"try": [{"listLive": secret}]}]);
    let refused = json!({"kind": "NotGranted"});
    matches(&fleet.perform("a", steps).await?["results"], &json!([refused, refused]))?;

    for (key, value, results) in [
        ("secretNames", json!(["east"]), json!([refused, ["other"]])),
        ("readableSecrets", json!(true), json!([uid, ["east", "other"]])),
    ] {
        fleet.settings["allow"]["clusters"][0][key] = value;
        let settings = fleet.settings.clone();
        fleet.host.settings("puppet", settings);
        fleet.expect_run("a", json!({"results": results})).await;
    }
    Ok(())
}

#[tokio::test]
async fn caches_are_shared_by_credentials_and_never_by_server_or_name() -> Result<()> {
    let east = Member::shared().await;
    let narrow = Cluster::shared().await;
    narrow.grant(&[]).await;
    east.cluster.apply(&east.map("private", json!({}))).await?;
    let mut fleet = Fleet::new(&[&east]).await;
    let mut entry = fleet.settings["allow"]["clusters"][0].clone();
    entry["namespace"] = narrow.namespace().into();
    fleet.settings["allow"]["clusters"] = json!([fleet.settings["allow"]["clusters"][0], entry]);
    fleet.start().await;
    fleet.register("east", &east.kubeconfig()).await?;
    fleet.register("twin", &east.kubeconfig()).await?;
    let namesake = json!({"stringData": {"value": east.kubeconfig_of(&token(&narrow))}});
    narrow.apply(&narrow.object("v1", "Secret", "east", namesake)).await?;

    let list = json!([{"list": {"watch": "ConfigMap"}}]);
    fleet.expect_in("wide", "east", list.clone(), json!([["private"]])).await?;
    fleet.expect_in("twin", "twin", list.clone(), json!([["private"]])).await?;
    fleet.expect_in("narrow", &format!("{}/east", narrow.namespace()), list, json!([{"kind": "Forbidden"}])).await?;
    east.expect_open_watches(1).await;

    // Credentials that may see less do not go on reading what their predecessors have cached.
    fleet.cluster.delete(&fleet.secret("twin", "")).await?;
    fleet.expect_results("twin", json!([])).await;
    fleet.register("east", &east.kubeconfig_of(&another_token(&narrow).await?)).await?;
    fleet.expect_results("wide", json!([{"kind": "Forbidden"}])).await;
    Ok(())
}

#[tokio::test]
async fn any_cluster_tells_its_version_and_its_kinds_with_no_rule() -> Result<()> {
    let east = Member::shared().await;
    let mut fleet = Fleet::new(&[&east]).await;
    fleet.start().await;
    fleet.register("east", &east.kubeconfig()).await?;
    let version = east.cluster.request(http::Method::GET, "/version", None).await?.success()?;
    let minor: u32 = version["minor"].as_str().unwrap_or_default().trim_end_matches('+').parse()?;
    let deployments = json!({"plural": "deployments", "namespaced": true, "subresources": ["scale", "status"]});
    let apps = json!({
        "version": [1, minor, version["gitVersion"]],
        "groups": {"": ["v1"], "apps": ["apps/v1"], "autoscaling": ["autoscaling/v2", "autoscaling/v1"]},
        "kinds": {"Deployment": deployments},
    });
    matches(&fleet.perform("home", json!([{"discover": "apps/v1"}])).await?["results"], &json!([apps]))?;
    fleet.expect_in("east", "east", json!([{"discover": "apps/v1"}]), json!([apps])).await?;
    assert!(east.proxy.requests().iter().any(|request| request.uri == "/apis/apps/v1"));

    let absent = fleet.perform("absent", json!([{"discover": "absent.example/v1"}])).await?;
    assert_eq!(absent["results"][0]["kinds"], json!({}));
    let malformed = fleet.perform("malformed", json!([{"discover": "../metrics"}])).await?;
    matches(&malformed["results"], &json!([{"kind": "BadRequest"}]))
}
