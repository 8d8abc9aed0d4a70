//! What the soak's host does besides keeping children: it mutates each Puppet, reports it over HTTP, and keeps a copy of
//! its child in a second cluster.

use std::collections::BTreeMap;

use bulkhead_control_plane::Port;

use crate::clusters::fleet::{Member, in_cluster};
use crate::faults::stage::{PUPPETS, Stage, child, map};
use crate::faults::workload::Workload;
use crate::http::server::Server;
use crate::support::*;

const KUBECONFIG_SECRET: &str = "east";

pub struct Outside {
    pub east: Member,
    server: Server,
    _webhook_port: Port,
}

impl Outside {
    /// Gives the host, which does not run yet, a second plugin with the mutator.
    pub async fn around(stage: &mut Stage) -> Result<Self> {
        let east = Member::of(Cluster::own_with(Options::default()).await).await;
        let kubeconfig = json!({"stringData": {"value": east.kubeconfig()}});
        stage.cluster.apply(&stage.cluster.object("v1", "Secret", KUBECONFIG_SECRET, kubeconfig)).await?;

        let mutator = json!({"name": "label", "mutates": true, "resources": [["test.bulkhead.dev", "puppets"]]});
        let allowed = json!({
            "apiGroups": ["test.bulkhead.dev"], "resources": ["puppets"], "operations": ["CREATE", "UPDATE"],
            "mutate": true, "failurePolicy": "Fail",
        });
        let config = json!({"group": "soak.example.com", "webhooks": [mutator]});
        stage.host.settings("doorman", json!({"config": config, "allow": {"webhooks": [allowed]}})).install("doorman");
        let port = Port::reserve()?;
        let address = port.address().to_string();
        stage.host.args(["--webhook-listen", &address, "--webhook-url", &format!("https://{address}")]);
        Ok(Self { east, server: Server::plain(), _webhook_port: port })
    }

    /// Those of `puppet`. Another revision makes it reload.
    pub fn settings(&self, stage: &Stage, revision: usize) -> Value {
        let there = |mut object: Value| {
            object["metadata"]["namespace"] = self.east.cluster.namespace().into();
            object
        };
        let report = json!({"http": {"method": "PUT", "url": self.server.url("/$name"), "body": "$value"}});
        let copy = in_cluster(KUBECONFIG_SECRET, json!([{"keep": {"object": there(child())}}]));
        let delete_copy = in_cluster(KUBECONFIG_SECRET, json!([{"read": there(map("$name"))}, "deleteFound"]));
        let mut controller = Workload::controller();
        controller["steps"] = json!([controller["steps"][0], report, copy]);
        // The child goes last, since it is what names the key after a reload.
        controller["whenGone"] = json!([delete_copy, controller["whenGone"][0], controller["whenGone"][1]]);
        controller["remoteWatches"] = json!([{"kind": "ConfigMap"}]);

        let mut settings = stage.settings([controller]);
        settings["config"]["revision"] = revision.into();
        settings["config"]["http"] = true.into();
        settings["config"]["remote"] = json!({"namespace": self.east.cluster.namespace(), "resources": ["configmaps"]});
        // Each reload sends a request for every Puppet.
        settings["limits"]["requestsPerSecond"] = 2000.into();
        let anything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        let east =
            json!({"namespace": stage.cluster.namespace(), "origins": [self.east.proxy.url()], "rules": anything});
        settings["allow"] = json!({"rules": anything, "http": [{"origin": self.server.origin}], "clusters": [east]});
        settings
    }

    /// Only a watch of the second cluster that still works can have this repaired.
    pub async fn tamper_with_a_copy(&self) -> Result<()> {
        let copies = self.east.cluster.list(&self.east.map("", json!({}))).await?;
        let name = copies.first().and_then(|copy| copy["metadata"]["name"].as_str()).context("there is no copy")?;
        self.east.cluster.patch(&self.east.map(name, json!({"data": {"value": "tampered"}}))).await.map(drop)
    }

    /// Fails unless each Puppet was mutated, its last report and its copy have its value, and no other copy is left.
    pub async fn check(&self, stage: &Stage) -> Result<()> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let copies = self.east.cluster.list(&self.east.map("", json!({}))).await?;
        let mut copies: BTreeMap<_, _> =
            copies.iter().map(|copy| (text(&copy["metadata"]["name"]), text(&copy["data"]["value"]))).collect();
        let mut reports = BTreeMap::new();
        reports.extend(self.server.seen().into_iter().map(|seen| (seen.target()[1..].to_owned(), seen.body)));
        for puppet in stage.cluster.list(&stage.cluster.named(PUPPETS, "Puppet", "")).await? {
            let name = text(&puppet["metadata"]["name"]);
            let value = Some(text(&puppet["spec"]["value"]));
            ensure!(puppet["metadata"]["labels"]["changed"] == "yes", "{name} has passed the mutator by");
            ensure!(reports.remove(&name) == value, "the last report of {name} is not {value:?}");
            ensure!(copies.remove(&name) == value, "the copy of {name} is not {value:?}");
        }
        ensure!(copies.is_empty(), "these copies are left over: {copies:?}");
        Ok(())
    }
}
