//! From `make image` and `helm install` to plugins at work, as far as that goes with no kubelet.

use bulkhead_control_plane::{Port, read_manifests};
use http::Method;

use super::pod::Pod;
use super::*;

/// So that it differs from the account that the test support makes, which may do anything.
const RELEASE: &str = "ops-bulkhead";

#[tokio::test]
async fn the_image_runs_as_the_charts_pod_and_every_plugin_does_its_job() -> Result<()> {
    if !rustix::process::geteuid().is_root() {
        ensure!(std::env::var_os("CI").is_none(), "CI must run this test as root");
        eprintln!("skipped: only root can mount a pod's volumes and become its user");
        return Ok(());
    }
    let registry = Registry::start().await;
    let folder = Scratch::new("release")?;
    let port = Port::reserve()?;
    let (image, cluster) = tokio::join!(publish_image(&registry, &folder), Cluster::own());
    let mut plugins: Value = shipped()?.into_iter().map(|name| (name, json!({"enabled": true}))).collect();
    plugins["greeter"] = publish_greeter(&cluster, &registry).await?;
    plugins["installer"]["config"] = json!({"images": {"sample": publish_provider(&registry).await}});
    let values = json!({
        "image": {"repository": image?},
        "plugins": plugins,
        "listen": {"address": "127.0.0.1", "port": port.address().port()},
        "serviceMonitor": {"enabled": true},
    });

    let accepted = install(&cluster, &values, &folder).await?;
    let mut pod = Pod::start(&cluster, &accepted).await?;
    let client = http_client();
    let probe = &accepted["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"];
    let get = async |path: &str| {
        anyhow::Ok(
            client.get(format!("http://{}{path}", port.address())).send().await?.error_for_status()?.text().await?,
        )
    };
    pod.process.wait_until(|| async { get(probe.as_str().context("no probe")?).await.map(drop) }).await?;
    let status = fs::read_to_string(format!("/proc/{}/status", pod.process.id()))?;
    assert!(status.contains("Uid:\t65532\t65532") && status.contains("CapPrm:\t0000000000000000"), "{status}");

    give_inputs(&cluster, &registry, &folder).await?;
    expect_results(&cluster).await;
    let metrics = Metrics(get("/metrics").await?);
    assert_eq!(metrics.sum("bulkhead_compilations_total", &[])?, 1.0, "only the greeter was not compiled ahead");
    assert_eq!(metrics.sum("bulkhead_log_level", &[("level", "trace")])?, 1.0);
    assert!(!pod.log().contains("lacks"));
    let log = cluster.plane().audit_log().context("no audit log")?;
    let requests = Requests::from_audit_log(&log, &format!("system:serviceaccount:{}:{RELEASE}", cluster.namespace()));
    let forbidden = requests.matching(|request| request.status == Some(403));
    assert!(forbidden.is_empty(), "{forbidden}");
    let as_host = requests.writes().matching(|request| request.impersonated.is_empty());
    assert!(!as_host.is_empty() && as_host.iter().all(|request| request.resource == "leases"), "{as_host}");

    pod.process.signal(Signal::TERM)?;
    assert!(eventually("the pod ends", async || pod.process.exit_status()?.context("it runs")).await.success());
    upgrade_to_no_plugins(&cluster, &folder).await
}

/// With every optional part of the pod, for the API server to judge.
async fn upgrade_to_no_plugins(cluster: &Cluster, folder: &Scratch) -> Result<()> {
    let optional = json!({
        "imagePullSecrets": [{"name": "login"}],
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"name": "plugins", "persistentVolumeClaim": {"claimName": "plugins"}}],
    });
    let mut values = optional.clone();
    values["volumeMounts"] = json!([{"name": "plugins", "mountPath": "/mnt", "readOnly": true}]);
    values["env"] = json!([{"name": "NO_PROXY", "value": "*"}]);
    values["cache"] = json!({"claimName": "cache"});
    let pod = release("upgrade", cluster, &values, folder).await?;
    let admitted = create_pod(cluster, &pod).await?.success()?;
    matches(&admitted["spec"], &optional)?;
    matches(&admitted["spec"], &json!({"securityContext": {"fsGroup": 65532}}))?;

    cluster.expect_absent(&cluster.named("v1", "ServiceAccount", &format!("{RELEASE}-bundle"))).await;
    let mut crd = named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "clusters.hcp.bulkhead.dev");
    crd["metadata"]["deletionTimestamp"] = Value::Null;
    cluster.expect(&crd).await;
    for kind in ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"] {
        cluster.expect(&named("admissionregistration.k8s.io/v1", kind, "", "read-only-works.hcp.bulkhead.dev")).await;
    }
    Ok(())
}

/// Installs or upgrades the chart, and returns a Pod of its Deployment's template.
async fn release(verb: &str, cluster: &Cluster, values: &Value, folder: &Scratch) -> Result<Value> {
    let mut helm = helm(verb, RELEASE, cluster.namespace(), values, folder)?;
    output_of(helm.env("KUBECONFIG", cluster.plane().admin_kubeconfig())).await?;
    let deployment = cluster.expect(&cluster.named("apps/v1", "Deployment", RELEASE)).await;
    Ok(cluster.object("v1", "Pod", "replica", deployment["spec"]["template"].clone()))
}

/// Pod security is enforced on Pods alone, and a dry run passes through it.
async fn create_pod(cluster: &Cluster, pod: &Value) -> Result<Reply> {
    cluster
        .request(Method::POST, &format!("/api/v1/namespaces/{}/pods?dryRun=All", cluster.namespace()), Some(pod))
        .await
}

/// Returns the image's repository.
async fn publish_image(registry: &Registry, dist: &Scratch) -> Result<String> {
    copy_shipped(dist)?;
    fs::copy(bulkhead().get_program(), dist.path().join("bulkhead"))?;
    output_of(Command::new(in_repository("scripts/image.sh")).arg(dist.path())).await?;
    let name = format!("{}/bulkhead", registry.address());
    let mut crane = Command::new(find_program("crane")?);
    crane.arg("push").arg(dist.path().join("image.tar")).arg(format!("{name}:{}", env!("CARGO_PKG_VERSION")));
    output_of(&mut crane).await.map(|_| name)
}

/// A plugin that is not in the image. Returns its values.
async fn publish_greeter(cluster: &Cluster, registry: &Registry) -> Result<Value> {
    let source = format!("oci://{}/greeter:1", registry.address());
    let folder = Scratch::new("greeter")?;
    output_of(bulkhead().arg("push").arg(component("greeter")).arg(&source)).await?;
    folder.write("greeter.yaml", json!({"source": source}).to_string())?;
    let crd = output_of(bulkhead().args(["crds", "--plugins"]).arg(folder.path())).await?;
    cluster.apply(&bulkhead_yaml::document(&crd)?).await?;
    let shown: Value = serde_json::from_str(&output_of(bulkhead().args(["inspect", "-o", "json", &source])).await?)?;
    Ok(json!({"enabled": true, "source": source, "allow": shown["requests"]}))
}

/// Its role has a right that the installer's account lacks, so installing it takes `escalate`.
async fn publish_provider(registry: &Registry) -> String {
    let mut role = named("rbac.authorization.k8s.io/v1", "ClusterRole", "", "sample-manager");
    role["rules"] = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["update"]}]);
    let profile = Layer::default()
        .file("capi-operator-manifests/default/metadata.yaml", "name: sample\n")
        .file("capi-operator-manifests/default/manifests.yaml", bulkhead_yaml::to_string(&role));
    registry.push("sample", "1", Image::new([profile])).await
}

/// Installs the chart into a `restricted` namespace, and returns the Pod that the API server makes of its template.
async fn install(cluster: &Cluster, values: &Value, folder: &Scratch) -> Result<Value> {
    cluster.apply_manifests(&read_manifests(&[in_repository("demo/crds")])?).await?;
    cluster.apply(&named("v1", "Namespace", "", "openshift-cluster-api")).await?;
    let mut namespace = named("v1", "Namespace", "", cluster.namespace());
    namespace["metadata"]["labels"] = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    cluster.apply(&namespace).await?;
    let pod = release("install", cluster, values, folder).await?;
    let mut lax = pod.clone();
    lax["spec"]["securityContext"] = json!({});
    eventually("the namespace refuses a pod that is not restricted", async || {
        matches(&create_pod(cluster, &lax).await?.body, &json!({"reason": "Forbidden"}))
    })
    .await;
    create_pod(cluster, &pod).await?.success()
}

async fn give_inputs(cluster: &Cluster, registry: &Registry, folder: &Scratch) -> Result<()> {
    let demo = in_repository("demo");
    let crane = find_program("crane")?;
    let hosted_cluster = folder.write("cluster.yaml", fs::read(demo.join("user-data/cluster.yaml"))?)?;
    let path = format!("{}:{}", crane.parent().context("no folder")?.display(), std::env::var("PATH")?);
    let mut prepare = Command::new(demo.join("user-data/prepare"));
    output_of(prepare.current_dir(folder.path()).env("PATH", path).env("REGISTRY", registry.address().to_string()))
        .await?;

    let others =
        ["addon-watcher/hub.yaml", "bundle/owners.yaml", "cvo-config/cluster.yaml"].map(|file| demo.join(file));
    let mut manifests = read_manifests(&[&others[..], &[hosted_cluster]].concat())?;
    for manifest in manifests.iter_mut().filter(|it| it.object["kind"] == "ClusterVersionOperator") {
        manifest.object["spec"]["operatorLogLevel"] = "Trace".into();
    }
    cluster.apply_manifests(&manifests).await?;
    let mut infrastructure = named("config.openshift.io/v1", "Infrastructure", "", "cluster");
    infrastructure["status"] = json!({"platformStatus": {"type": "External"}});
    cluster.apply(&infrastructure).await?;
    let greeting = cluster.object("example.bulkhead.dev/v1", "Greeting", "hello", json!({"spec": {"name": "pod"}}));
    cluster.apply(&greeting).await.map(drop)
}

async fn expect_results(cluster: &Cluster) {
    let with_status = |mut object: Value, status: Value| {
        object["status"] = status;
        object
    };
    let holds = |condition: &str| json!({"conditions": [{"type": condition, "status": "True"}]});
    for result in [
        with_status(named("hcp.bulkhead.dev/v1alpha1", "NodePool", "retail", "spot"), holds("BundleReady")),
        with_status(
            named("operator.openshift.io/v1alpha1", "ClusterVersionOperator", "", "cluster"),
            json!({"observedGeneration": 1}),
        ),
        with_status(
            named("config.openshift.io/v1", "ClusterOperator", "", "cluster-api"),
            holds("InstallerControllerAvailable"),
        ),
        named("rbac.authorization.k8s.io/v1", "ClusterRole", "", "sample-manager"),
        cluster.object("v1", "ConfigMap", "hello", json!({"data": {"message": "Hello, pod!"}})),
    ] {
        cluster.expect(&result).await;
    }
    eventually("addon-watcher has annotated the add-on", async || {
        let add_ons = named("addon.open-cluster-management.io/v1alpha1", "ManagedClusterAddOn", "lisbon", "");
        let add_on = cluster.list(&add_ons).await?.pop().unwrap_or_default();
        add_on["metadata"]["annotations"].get("addon-watcher.bulkhead.dev/inputs").map(drop).context("it has not")
    })
    .await;
    eventually("user-data has written its two Secrets", async || {
        let mut like = named("v1", "Secret", "fleet-shop", "");
        like["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "bulkhead"});
        ensure!(cluster.list(&like).await?.len() == 2, "it has not");
        Ok(())
    })
    .await;
}
