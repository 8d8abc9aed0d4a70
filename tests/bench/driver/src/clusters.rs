//! Many other clusters, each with one small watch. They are one API server, under a token and a CA bundle for each.

use anyhow::{Context, Result, ensure};
use bulkhead_control_plane::{kubeconfig, loopback_certificate, named};
use bulkhead_test_support::RawRequests;
use http::Method;
use serde_json::{Value, json};

use crate::Bench;
use crate::contender::{Contender, Running};
use crate::samples::Metric;
use crate::stage::{Stage, namespace, source_name, sum_of_series};

const WATCHED_OBJECTS: usize = 5;

pub struct Connected {
    idle: Vec<Running>,
    stage: Stage,
}

pub async fn start(bench: &Bench) -> Result<Connected> {
    let stage = Stage::start(&[]).await?;
    let map = |number| {
        let mut map = named("v1", "ConfigMap", &namespace(0), &source_name(number));
        map["data"] = json!({"number": number.to_string()});
        map
    };
    stage.create((0..WATCHED_OBJECTS).map(map)).await?;
    let account = reader(&stage).await?;
    for number in 0..bench.sizes.clusters {
        stage.admin.apply(&secret(&stage, &account, number).await?).await?;
    }

    let mut idle = Vec::new();
    for contender in bench.lineup(&[Contender::Bulkhead, Contender::ControllerRuntime]) {
        idle.push(Running::start(contender, &["clusters".into()], &bench.programs, &stage).await?);
        idle[idle.len() - 1].finish(async || check(&stage, &idle, bench).await).await?;
    }
    Ok(Connected { idle, stage })
}

impl Connected {
    pub async fn finish(self, bench: &Bench) -> Result<()> {
        for running in &self.idle {
            let megabytes = running.usage()?.anonymous / 1e6;
            bench.samples.add(Metric::ClustersAnonymousMb, running.contender, megabytes);
            let descriptors = running.metric("process_open_fds").await?;
            bench.samples.add(Metric::ClustersDescriptors, running.contender, descriptors);
        }
        check(&self.stage, &self.idle, bench).await
    }
}

/// Fails unless the server has a watch of each contender for each cluster.
async fn check(stage: &Stage, contenders: &[Running], bench: &Bench) -> Result<()> {
    let is_ours = |series: &str| {
        [r#"resource="configmaps""#, r#"scope="namespace""#, r#"verb="WATCH""#].iter().all(|it| series.contains(it))
    };
    let watches = sum_of_series(&stage.get("/metrics").await?, "apiserver_longrunning_requests", is_ours)?;
    ensure!(watches >= (contenders.len() * bench.sizes.clusters) as f64, "only {watches} watches are open");
    Ok(())
}

/// An account that may watch ConfigMaps.
async fn reader(stage: &Stage) -> Result<Value> {
    let rbac = "rbac.authorization.k8s.io";
    let mut role = named(&format!("{rbac}/v1"), "ClusterRole", "", "reader");
    role["rules"] = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
    let mut binding = named(&format!("{rbac}/v1"), "ClusterRoleBinding", "", "reader");
    binding["roleRef"] = json!({"apiGroup": rbac, "kind": "ClusterRole", "name": "reader"});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "namespace": "fleet", "name": "reader"}]);
    stage.admin.apply(&role).await?;
    stage.admin.apply(&binding).await?;
    stage.admin.apply(&named("v1", "ServiceAccount", "fleet", "reader")).await
}

async fn secret(stage: &Stage, account: &Value, number: usize) -> Result<Value> {
    let path = format!("{}/token", stage.admin.path(account).await?);
    let issued = stage.admin.request(Method::POST, &path, Some(&json!({"spec": {}}))).await?.success()?;
    let token = issued["status"]["token"].as_str().context("no token was issued")?;
    // Real clusters each have a CA of their own, so no contender may share a TLS setup or a connection among them.
    let bundle = stage.plane.certificate_pem() + &String::from_utf8(loopback_certificate()?.0.to_pem()?)?;
    let mut secret = named("v1", "Secret", "fleet", &format!("cluster-{number}"));
    secret["stringData"] = json!({"value": kubeconfig(&stage.plane.url(), &bundle, &json!({"token": token}))});
    Ok(secret)
}
