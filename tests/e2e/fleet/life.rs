//! A plugin's whole life as a `Plugin`, as its user would go about it: on three replicas, with only the chart's rights.

use std::fs;

use http::Method;

use super::cosign::Cosign;
use super::stage::{API_VERSION, digest_of, push, seen_by, status_if_ready};
use crate::deploy::helm;
use crate::support::*;

/// So that it differs from the account that the test support makes, which may do anything.
const RELEASE: &str = "ops-bulkhead";

struct Fleet {
    cluster: Cluster,
    folder: Scratch,
    replicas: Vec<Host>,
}

impl Fleet {
    async fn start(signer: &Cosign) -> Result<Self> {
        let cluster = Cluster::own().await;
        let folder = Scratch::new("fleet")?;
        let values = json!({"pluginNamespace": "plugins", "trustedKeys": fs::read_to_string(signer.public_key())?});
        let mut install = helm("install", RELEASE, cluster.namespace(), &values, &folder)?;
        output_of(install.env("KUBECONFIG", cluster.plane().admin_kubeconfig())).await?;

        let path = format!("/api/v1/namespaces/{}/serviceaccounts/{RELEASE}/token", cluster.namespace());
        let issued = cluster.request(Method::POST, &path, Some(&json!({"spec": {}}))).await?.success()?;
        let token = folder.write("token", issued["status"]["token"].as_str().context("no token")?)?;
        let keys = cluster.expect(&cluster.named("v1", "ConfigMap", &format!("{RELEASE}-trusted-keys"))).await;
        let keys = folder.write("keys.pub", keys["data"]["keys.pub"].as_str().context("no keys")?)?;
        let deployment = cluster.expect(&cluster.named("apps/v1", "Deployment", RELEASE)).await;
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let mut replicas: Vec<_> = (0..3).map(|_| Host::new(&cluster)).collect();
        for replica in &mut replicas {
            replica.args(container["args"].as_array().into_iter().flatten().skip(1).flat_map(Value::as_str));
            for variable in container["env"].as_array().into_iter().flatten() {
                if let Some((name, value)) = variable["name"].as_str().zip(variable["value"].as_str()) {
                    replica.env(name, if name == "BULKHEAD_TRUSTED_KEYS" { keys.as_os_str() } else { value.as_ref() });
                }
            }
            replica.with_token(token.clone()).start().await;
        }
        Ok(Self { cluster, folder, replicas })
    }

    async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        output_of(self.cluster.kubectl().args(["--namespace", "plugins"]).args(arguments)).await
    }

    /// Gives kubectl what `bulkhead manifests` prints.
    async fn with_manifests(&self, source: &str, arguments: &[&str]) -> Result<()> {
        let host = format!("{}/{RELEASE}", self.cluster.namespace());
        let printed =
            output_of(bulkhead().args(["manifests", source, "--namespace", "plugins", "--service-account", &host]))
                .await?;
        let file = self.folder.write("manifests.yaml", printed)?;
        self.kubectl(&[arguments, &["--filename", &file.to_string_lossy()]].concat()).await.map(drop)
    }

    async fn apply(&self, source: &str) -> Result<()> {
        self.with_manifests(source, &["apply", "--server-side"]).await
    }

    /// When `kubectl wait` has passed, every replica must be in this state, with this digest.
    async fn wait(&self, states: &[&str], source: &str) -> Result<()> {
        self.kubectl(&["wait", "--for=condition=Ready", "--timeout=180s", "plugin/greeter"]).await?;
        for replica in &self.replicas {
            let seen = seen_by(replica, "greeter").await?;
            matches(&seen, &json!({"source": source, "sourceDigest": digest_of(source), "refusal": null}))?;
            ensure!(states.iter().any(|state| seen["state"] == *state), "{seen}");
        }
        Ok(())
    }

    async fn expect_refused(&self, words: &str) -> Value {
        let plugin = named(API_VERSION, "Plugin", "plugins", "greeter");
        eventually("it is refused", async || status_if_ready(&self.cluster, &plugin, "Refused", &[words]).await).await
    }

    /// `explain` or `retry` of the Greeting, through the admin's kubeconfig.
    async fn ask(&self, verb: &str) -> Result<String> {
        let mut command = bulkhead();
        command.args([verb, "greeting/hello", "-n", self.cluster.namespace()]);
        output_of(command.env("KUBECONFIG", self.cluster.plane().admin_kubeconfig())).await
    }

    async fn expect_greeting(&self, message: &str) {
        self.cluster
            .expect(&self.cluster.object("v1", "ConfigMap", "hello", json!({"data": {"message": message}})))
            .await;
    }

    async fn greet(&self, name: &str) -> Result<()> {
        let spec = json!({"spec": {"name": name}});
        self.cluster.apply(&self.cluster.object("example.bulkhead.dev/v1", "Greeting", "hello", spec)).await.map(drop)
    }
}

#[tokio::test]
async fn a_signed_plugin_is_installed_upgraded_rolled_back_paused_and_deleted_with_no_restart() -> Result<()> {
    const AT_WORK: &[&str] = &["running", "standby"];
    let registry = Registry::start().await;
    let signer = Cosign::new().await?;
    let fleet = Fleet::start(&signer).await?;
    let first = push(&component("greeter"), registry.address(), "greeter:1").await?;
    let tag = |source: &str| source.split('@').next().unwrap_or_default().to_owned();

    fleet.apply(&tag(&first)).await?;
    matches(&fleet.expect_refused("it is not signed").await, &json!({"digest": null}))?;
    signer.sign(&first).await?;
    fleet.wait(AT_WORK, &first).await?;
    fleet.greet("fleet").await?;
    fleet.expect_greeting("Hello, fleet!").await;
    eventually("the holder runs the key again", async || {
        let (retried, explained) = (fleet.ask("retry").await?, fleet.ask("explain").await?);
        ensure!(retried.ends_with("/hello: done\n") && explained.contains("`bulkhead retry`"), "{retried}{explained}");
        Ok(())
    })
    .await;
    let table = fleet.kubectl(&["get", "plugins"]).await?;
    let words: Vec<_> = table.split_whitespace().collect();
    assert_eq!(words[..6], ["NAME", "READY", "STATE", "VERSION", "DIGEST", "AGE"]);
    assert_eq!(words[6..11], ["greeter", "True", "Running", env!("CARGO_PKG_VERSION"), digest_of(&first)]);

    let mut bytes = fs::read(component("greeter"))?;
    let word = memchr::memmem::find(&bytes, b"Hello, ").context("the greeter says something else")?;
    bytes[word..word + 5].copy_from_slice(b"Howdy");
    let second = push(&fleet.folder.write("greeter.wasm", bytes)?, registry.address(), "greeter:2").await?;
    Cosign::new().await?.sign(&second).await?;
    fleet.apply(&tag(&second)).await?;
    let status = fleet.expect_refused("it is signed, but by none of the trusted keys").await;
    matches(&status, &json!({"digest": digest_of(&first), "wanted": {"digest": digest_of(&second)}}))?;
    fleet.greet("again").await?;
    fleet.expect_greeting("Hello, again!").await;
    signer.sign(&second).await?;
    fleet.wait(AT_WORK, &second).await?;
    fleet.expect_greeting("Howdy, again!").await;

    fleet.apply(&tag(&first)).await?;
    fleet.wait(AT_WORK, &first).await?;
    fleet.expect_greeting("Hello, again!").await;

    for (paused, states) in [(true, &["paused"][..]), (false, AT_WORK)] {
        let patch = json!({"spec": {"paused": paused}}).to_string();
        fleet.kubectl(&["patch", "plugin/greeter", "--type=merge", "--patch", &patch]).await?;
        fleet.wait(states, &first).await?;
    }
    fleet.greet("last").await?;
    fleet.expect_greeting("Hello, last!").await;

    fleet.with_manifests(&first, &["delete", "--selector", "bulkhead.dev/plugin=greeter"]).await?;
    for replica in &fleet.replicas {
        replica.expect_log(&["plugin removed", "greeter"]).await;
        assert!(!replica.log().contains("cannot write the status"));
    }
    fleet.expect_greeting("Hello, last!").await;
    let crd = named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "greetings.example.bulkhead.dev");
    matches(
        &fleet.cluster.expect(&crd).await,
        &json!({"metadata": {"ownerReferences": null, "deletionTimestamp": null}}),
    )?;

    let log = fleet.cluster.plane().audit_log().context("no audit log")?;
    let requests =
        Requests::from_audit_log(&log, &format!("system:serviceaccount:{}:{RELEASE}", fleet.cluster.namespace()));
    let as_host = requests.writes().matching(|request| request.impersonated.is_empty());
    let is_expected =
        |request: &Request| ["leases", "plugins/status", "selfsubjectreviews"].contains(&&*request.resource);
    assert!(as_host.count("patch", "plugins/status") > 0 && as_host.iter().all(is_expected), "{as_host}");
    Ok(())
}
