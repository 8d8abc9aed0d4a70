//! What the chart renders, held against what the plugins themselves say.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

async fn render(values: &Value) -> Result<Vec<Value>> {
    let folder = Scratch::new("helm")?;
    Ok(bulkhead_yaml::documents(&output_of(&mut helm("template", "bulkhead", "ops", values, &folder)?).await?)?)
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn only<'a>(objects: &'a [Value], kind: &'a str) -> Result<&'a Value> {
    of_kind(objects, kind).next().with_context(|| format!("there is no {kind}"))
}

/// What a command prints for the plugin folder that the chart has rendered.
async fn print(arguments: &[&str], rendered: &[Value]) -> Result<Vec<Value>> {
    let image = Scratch::new("image")?;
    let folder = Scratch::new("settings")?;
    let moved = format!("file://{}/", copy_shipped(&image)?.display());
    for (file, text) in only(rendered, "ConfigMap")?["data"].as_object().into_iter().flatten() {
        folder.write(file, text.as_str().unwrap_or_default().replace("file:///plugins/", &moved))?;
    }
    let printed =
        output_of(bulkhead().args(arguments).args(["--require-grants", "--plugins"]).arg(folder.path())).await;
    Ok(bulkhead_yaml::documents(&printed?)?)
}

/// A verb, API group, resource, name and namespace. `*` stands for any.
type Right = [String; 5];

fn spelled_out(rule: &Value, namespace: &Value) -> Vec<Right> {
    let mut rights = vec![Right::default()];
    let lists = [&rule["verbs"], &rule["apiGroups"], &rule["resources"], &rule["resourceNames"], &json!([namespace])];
    for (position, list) in lists.into_iter().enumerate() {
        let words = list.as_array().cloned().unwrap_or_else(|| vec![Value::Null]);
        rights = rights.iter().flat_map(|right| std::iter::repeat_n(right.clone(), words.len())).collect();
        for (right, word) in rights.iter_mut().zip(words.iter().cycle()) {
            right[position] = word.as_str().unwrap_or("*").into();
        }
    }
    rights
}

/// The rights that no right in `others` covers.
fn beyond<'a>(rights: &'a [Right], others: &[Right]) -> Vec<&'a Right> {
    let covers = |other: &Right, right: &Right| other.iter().zip(right).all(|(wide, word)| wide == "*" || wide == word);
    rights.iter().filter(|right| !others.iter().any(|other| covers(other, right))).collect()
}

/// What the bindings among these objects allow each account.
fn rights(objects: &[Value]) -> Result<BTreeMap<String, Vec<Right>>> {
    let account = |it: &Value| format!("{}/{}", it["namespace"], it["name"]);
    let mut rights: BTreeMap<_, _> =
        of_kind(objects, "ServiceAccount").map(|it| (account(&it["metadata"]), Vec::new())).collect();
    for binding in objects.iter().filter(|object| object["roleRef"].is_object()) {
        let role = &binding["roleRef"];
        let namespace = &binding["metadata"]["namespace"];
        let role = json!({"kind": role["kind"], "metadata": {"name": role["name"], "namespace": namespace}});
        let role = objects.iter().find(|object| matches(object, &role).is_ok()).context("a binding has no role")?;
        let grant = rights.get_mut(&account(&binding["subjects"][0])).context("a binding has no account")?;
        grant.extend(role["rules"].as_array().into_iter().flatten().flat_map(|rule| spelled_out(rule, namespace)));
    }
    Ok(rights)
}

async fn assert_rights_are_the_printed_ones(plugins: Value) -> Result<()> {
    let rendered = render(&json!({"plugins": plugins})).await?;
    let mut flags = vec!["rbac", "--service-account", "ops/bulkhead", "--leader-elect"];
    if only(&rendered, "ValidatingWebhookConfiguration").is_ok() {
        flags.extend(["--webhook-service", "ops/bulkhead-webhooks"]);
    }
    let printed = print(&flags, &rendered).await?;
    let given = rights(&rendered)?;
    let needed = rights(&printed)?;
    assert_eq!(Vec::from_iter(given.keys()), Vec::from_iter(needed.keys()));
    for (account, needs) in &needed {
        let lacking = beyond(needs, &given[account]);
        assert!(lacking.is_empty(), "with {plugins}, the chart does not give {account} {lacking:?}");
        let excess = beyond(&given[account], needs);
        assert!(excess.is_empty(), "with {plugins}, the chart also gives {account} {excess:?}");
    }
    Ok(())
}

#[tokio::test]
async fn each_account_gets_what_bulkhead_rbac_prints_and_no_more() -> Result<()> {
    // One at a time, since the installer's wildcard would hide what the host is given for any other.
    for name in shipped()? {
        assert_rights_are_the_printed_ones(json!({name: {"enabled": true}})).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_plugin_that_opens_clusters_gets_no_right_to_their_secrets_and_the_host_does() -> Result<()> {
    let rule = |verbs: &[&str]| json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]);
    let there = rule(&["list", "watch", "create", "patch", "delete"]);
    let clusters = json!([{"namespace": "fleet", "origins": ["https://*.example:6443"], "rules": there}]);
    let allow = json!({"rules": rule(&["list", "watch"]), "clusters": clusters});
    let source = format!("file://{}", component("replicator").display());
    assert_rights_are_the_printed_ones(json!({"replicator": {"enabled": true, "source": source, "allow": allow}})).await
}

#[tokio::test]
async fn the_rules_follow_the_settings() -> Result<()> {
    let on = |config: Value| json!({"enabled": true, "config": config});
    let elsewhere = json!({"namespace": "b", "name": "c"});
    let installer =
        json!({"namespace": "a", "clusterOperator": "d", "pullSecret": elsewhere, "imagesConfigMap": elsewhere});
    let second = json!({"enabled": true, "source": "file:///plugins/addon-watcher.wasm", "config": {"addonName": "b"}});
    for plugins in [
        json!({"addon-watcher": on(json!({"addonName": "a"})), "second": second}),
        json!({"cvo-config": on(json!({"releaseVersion": "4.21.3"})), "bundle": on(json!({"maxContentBytes": 20_000_000}))}),
        json!({"cvo-config": on(json!({"hypershift": true})), "installer": on(installer)}),
    ] {
        assert_rights_are_the_printed_ones(plugins).await?;
    }
    Ok(())
}

#[tokio::test]
async fn namespaces_turn_the_rules_into_roles() -> Result<()> {
    let cluster_scoped = ["managedclusters.cluster.open-cluster-management.io"];
    let confined = json!({"enabled": true, "namespaces": ["a", "b"], "clusterScoped": cluster_scoped});
    assert_rights_are_the_printed_ones(json!({"bundle": confined})).await
}

#[tokio::test]
async fn one_value_gives_the_plugin_resource_as_the_commands_print_it() -> Result<()> {
    let rendered = render(&json!({"pluginNamespace": "plugins"})).await?;
    let mut printed = print(&["crds", "--plugin-namespace", "plugins"], &rendered).await?;
    printed[0]["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
    let advice =
        "write what `bulkhead crds --plugin-namespace plugins` prints to deploy/chart/plugin-resource-crd.yaml";
    assert!(printed.iter().eq(of_kind(&rendered, "CustomResourceDefinition")), "{advice}");

    let flags = ["rbac", "--service-account", "ops/bulkhead", "--leader-elect", "--plugin-namespace", "plugins"];
    let needed: Vec<_> = rights(&print(&flags, &rendered).await?)?.into_values().flatten().collect();
    let given: Vec<_> = rights(&rendered)?.into_values().flatten().collect();
    assert_eq!((beyond(&needed, &given), beyond(&given, &needed)), (Vec::new(), Vec::new()));
    assert!(!json!(rendered).to_string().contains("aggregate-to"), "edit and admin must not come to create Plugins");
    Ok(())
}

#[tokio::test]
async fn trusted_keys_that_come_out_empty_do_not_turn_the_check_off() -> Result<()> {
    for (keys, is_checked) in [(json!("a key"), true), (json!(""), true), (Value::Null, false)] {
        let objects = render(&json!({"trustedKeys": keys})).await?;
        assert_eq!(only(&objects, "Deployment")?.to_string().contains("BULKHEAD_TRUSTED_KEYS"), is_checked);
    }
    Ok(())
}

#[tokio::test]
async fn a_plugin_from_a_registry_gets_the_rules_in_its_allow() -> Result<()> {
    let registry = Registry::start().await;
    let source = format!("oci://{}/greeter:1", registry.address());
    output_of(bulkhead().arg("push").arg(component("greeter")).arg(&source)).await?;
    let shown: Value = serde_json::from_str(&output_of(bulkhead().args(["inspect", "-o", "json", &source])).await?)?;
    let greeter = json!({"enabled": true, "source": source, "pullSecret": "login", "allow": shown["requests"]});
    assert_rights_are_the_printed_ones(json!({"greeter": greeter})).await
}

#[tokio::test]
async fn the_host_alone_gets_the_rights_to_credentials() -> Result<()> {
    let plugin = component("secret-sync");
    let shown = output_of(bulkhead().args(["inspect", "-o", "json"]).arg(&plugin)).await?;
    let mut allow = serde_json::from_str::<Value>(&shown)?["requests"].take();
    let token = json!({"name": "vault-token", "serviceAccount": "a/reader", "audience": "vault", "header": "A"});
    let secret = json!({"name": "other", "secret": "b/token", "key": "token", "header": "A"});
    let origin = json!({"origin": "https://a.test", "ca": {"secret": "c/ca"}, "credentials": [token, secret]});
    allow["http"] = json!([origin, {"origin": "https://b.test"}]);
    let plugins = json!({"sync": {"enabled": true, "source": format!("file://{}", plugin.display()), "allow": allow}});
    assert_rights_are_the_printed_ones(plugins.clone()).await?;

    // The host's rule for watching all Secrets hides those for some from that comparison.
    let given = rights(&render(&json!({"plugins": plugins})).await?)?;
    for right in [["watch", "", "secrets", "token", "b"], ["list", "", "secrets", "ca", "c"]] {
        let holders = given.iter().filter(|(_, rights)| rights.contains(&right.map(Into::into)));
        assert_eq!(Vec::from_iter(holders.map(|(account, _)| account)), [r#""ops"/"bulkhead""#]);
    }
    Ok(())
}

#[tokio::test]
async fn a_plugin_with_webhooks_brings_their_service_and_their_rights() -> Result<()> {
    let shown = output_of(bulkhead().args(["inspect", "-o", "json"]).arg(component("webapp"))).await?;
    let source = format!("file://{}", component("webapp").display());
    let plugins = json!({"webapp": {"enabled": true, "source": source, "allow": serde_json::from_str::<Value>(&shown)?["requests"]}});
    assert_rights_are_the_printed_ones(plugins.clone()).await?;

    let peer = json!({"ipBlock": {"cidr": "192.0.2.0/28"}});
    let rendered =
        render(&json!({"plugins": plugins, "webhooks": {"certificateSecret": "issued", "allowFrom": [peer]}})).await?;
    let service = of_kind(&rendered, "Service").find(|it| it["metadata"]["name"] == "bulkhead-webhooks");
    assert_eq!(
        service.context("no Service")?["spec"]["ports"],
        json!([{"name": "webhooks", "port": 443, "targetPort": "webhooks"}])
    );
    assert_eq!(
        only(&rendered, "MutatingWebhookConfiguration")?["metadata"]["name"],
        "bulkhead-webhooks.ops.bulkhead.dev"
    );
    assert_eq!(only(&rendered, "NetworkPolicy")?["spec"]["ingress"][1]["from"], json!([peer]));
    let pod = only(&rendered, "Deployment")?.to_string();
    for part in ["0.0.0.0:9443", "ops/bulkhead-webhooks", "BULKHEAD_WEBHOOK_CERT_DIR", r#""secretName":"issued""#] {
        assert!(pod.contains(part), "{part} is not in {pod}");
    }
    assert!(rights(&rendered)?.values().flatten().all(|[_, _, resource, ..]| resource != "secrets"));
    Ok(())
}

#[tokio::test]
async fn the_crds_are_those_of_the_plugins_and_outlive_the_release() -> Result<()> {
    let plugins: Value = shipped()?.into_iter().map(|name| (name, json!({"enabled": true}))).collect();
    let rendered = render(&json!({"plugins": plugins})).await?;
    let mut carried = print(&["crds"], &rendered).await?;
    carried.iter_mut().for_each(|crd| crd["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into());
    let given: BTreeSet<_> = of_kind(&rendered, "CustomResourceDefinition").map(Value::to_string).collect();
    let advice = "write what `bulkhead crds` prints for the plugin into deploy/chart/plugin-crds/";
    assert!(!given.is_empty() && given == carried.iter().map(Value::to_string).collect(), "{advice}");
    Ok(())
}

#[tokio::test]
async fn a_policy_comes_with_its_plugin_unless_it_is_turned_off_and_outlives_the_release() -> Result<()> {
    let policies = async |plugin: &str, install: Value| {
        let mut rendered = render(&json!({"plugins": {plugin: {"enabled": true}}, "installPolicies": install})).await?;
        rendered.retain(|object| object["apiVersion"] == "admissionregistration.k8s.io/v1");
        anyhow::Ok(rendered)
    };
    let mut expected = bulkhead_yaml::documents(include_str!("../../../deploy/chart/plugin-policies/bundle.yaml"))?;
    expected.iter_mut().for_each(|it| it["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into());
    assert_eq!(policies("bundle", Value::Null).await?, expected);
    assert!(policies("bundle", false.into()).await?.is_empty());
    assert!(policies("user-data", true.into()).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn the_memory_limit_is_the_budget_if_there_is_one() -> Result<()> {
    for (resources, is_passed) in [(json!({}), true), (json!({"limits": null}), false), (Value::Null, false)] {
        let objects = render(&json!({"resources": resources})).await?;
        assert_eq!(only(&objects, "Deployment")?.to_string().contains("BULKHEAD_MEMORY_BUDGET"), is_passed);
    }
    Ok(())
}

#[tokio::test]
async fn no_plugin_is_on_by_default() -> Result<()> {
    let rendered = render(&json!({})).await?;
    assert_eq!(only(&rendered, "ConfigMap")?["data"], json!({}));
    assert_eq!(of_kind(&rendered, "CustomResourceDefinition").count(), 0);
    let given = rights(&rendered)?;
    let resources: BTreeSet<_> = given.values().flatten().map(|[_, _, resource, ..]| resource.as_str()).collect();
    assert_eq!(resources, ["events", "leases", "subjectaccessreviews", "tokenreviews"].into());
    Ok(())
}

#[tokio::test]
async fn pausing_a_plugin_restarts_no_pod_and_configuring_it_does() -> Result<()> {
    let deployment = async |bundle: Value| {
        anyhow::Ok(only(&render(&json!({"plugins": {"bundle": bundle}})).await?, "Deployment")?.clone())
    };
    let plain = deployment(json!({"enabled": true})).await?;
    assert_eq!(deployment(json!({"enabled": true, "paused": true, "logLevel": "debug"})).await?, plain);
    assert_ne!(deployment(json!({"enabled": true, "config": {"pageSize": 10}})).await?, plain);
    Ok(())
}

#[tokio::test]
async fn a_slip_in_the_values_is_named() -> Result<()> {
    let narrowed = |key: &str, names: Value| {
        let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], key: names});
        json!({"mine": {"enabled": true, "allow": {"rules": [rule]}}})
    };
    for (plugins, named) in [
        (narrowed("resourceNames", json!([])), "resourceNames"),
        (narrowed("namespaces", json!([""])), "namespaces"),
        (json!({"bundel": {"enabled": true}}), "plugins.bundel needs an `allow`"),
        (json!({"bundle": {"enable": true}}), "'enable'"),
        (json!({"mine": {"source": "oci://example.com/mine:1", "allow": {}}}), "'enabled'"),
    ] {
        let error = render(&json!({"plugins": plugins})).await.unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
    Ok(())
}
