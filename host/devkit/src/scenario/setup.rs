//! All that the runs of one scenario share, and one such run.

use std::time::Duration;

use anyhow::{Context as _, Result};
use serde_json::Value;

use super::clusters::Clusters;
use super::failure::Failure;
use super::file::Scenario;
use super::host::Host;
use super::ignore::Ignored;
use super::journal::{Fault, Journal, Server};
use super::plugins::{Plugin, Plugins};
use super::rest;
use super::server::Servers;
use super::stage::{Purpose, Stage};
use super::variables::Variables;
use super::webhooks::apply_given;
use bulkhead_control_plane::Manifest;

pub struct Setup<'a> {
    pub scenario: &'a Scenario,
    pub clusters: &'a mut Clusters,
    pub journal: &'a Journal,
    pub plugins: &'a Plugins,
    /// The build that the scenario begins with.
    pub plugin: Plugin,
    pub servers: Servers,
    /// The addresses of the scenario's servers and clusters, which stay the same so that end states can be compared.
    pub variables: Variables,
    pub patience: Duration,
    pub ignored: Vec<Ignored>,
}

impl Setup<'_> {
    /// Comes before the first run.
    pub async fn prepare(&mut self) -> Result<()> {
        let own = |crd: &Value| Manifest { file: "the plugin's CRDs".into(), object: crd.clone() };
        for (server, given) in &self.scenario.given {
            let mut crds: Vec<_> = self.crds_in(server).iter().map(own).collect();
            crds.extend(self.expand(given)?.into_iter().filter(is_crd));
            self.clusters.get_mut(server)?.prepare(&crds).await?;
        }
        Ok(())
    }

    /// Takes the steps on a clean cluster, and then has `finish` look at the result.
    pub async fn play<T>(
        &mut self,
        purpose: Purpose,
        fault: Option<Fault>,
        finish: impl AsyncFnOnce(&mut Stage<'_>) -> Result<T>,
    ) -> Result<T, Failure> {
        let scenario = self.scenario;
        let to_convert = self.reset_clusters().await?;
        let mut stage = self.set_stage(purpose, fault)?;
        let played = async {
            stage.host.start().await?;
            apply_given(&stage.admin, &to_convert).await.context("given")?;
            take_steps(&mut stage, scenario).await?;
            finish(&mut stage).await
        };
        played.await.map_err(|cause| Failure { cause, log: stage.host.log() })
    }

    /// Leaves each with only what is `given`, but for the objects that it returns, which need the plugin's converter.
    async fn reset_clusters(&self) -> Result<Vec<Manifest>> {
        let mut to_convert = Vec::new();
        for (server, given) in &self.scenario.given {
            let cluster = self.clusters.get(server)?;
            cluster.reset().await?;
            let mut given = self.expand(given)?;
            given.retain(|manifest| !is_crd(manifest));
            to_convert.extend(given.extract_if(.., |manifest| manifest.needs_converter(self.crds_in(server))));
            apply_given(&cluster.admin, &given).await.with_context(|| format!("given{}", server.suffix()))?;
        }
        Ok(to_convert)
    }

    fn set_stage(&mut self, purpose: Purpose, fault: Option<Fault>) -> Result<Stage<'_>> {
        self.servers.reset(&self.scenario.servers, &self.variables)?;
        self.journal.begin(fault);
        let home = self.clusters.get(&Server::Home)?;
        let host = Host::new(&home.host_kubeconfig(), &self.plugins.host_environment)?;
        host.put(&self.plugin)?;
        Ok(Stage {
            host,
            admin: home.admin.clone(),
            server: Server::Home,
            clusters: self.clusters,
            journal: self.journal,
            plugins: self.plugins,
            deployed: vec![self.plugin.clone()],
            servers: &self.servers,
            variables: self.variables.clone(),
            patience: self.patience,
            purpose,
            ignored: &self.ignored,
            periodic: Vec::new(),
            has_recovered: false,
        })
    }

    /// The plugin's own CRDs are installed only where its host is.
    fn crds_in(&self, server: &Server) -> &[Value] {
        if *server == Server::Home { &self.plugin.crds } else { &[] }
    }

    fn expand(&self, given: &[Manifest]) -> Result<Vec<Manifest>> {
        let mut given = given.to_vec();
        for manifest in &mut given {
            manifest.object = self.variables.expand(&manifest.object).context("given")?;
        }
        Ok(given)
    }
}

async fn take_steps(stage: &mut Stage<'_>, scenario: &Scenario) -> Result<()> {
    for (step, number) in scenario.steps.iter().zip(1..) {
        step.take(stage).await.with_context(|| format!("step {number}"))?;
    }
    if scenario.ends_with_rest {
        rest::check(stage).await.context("at the end")?;
    } else if !stage.is_checking() {
        stage.pause().await?;
    }
    stage.host.check()
}

fn is_crd(manifest: &Manifest) -> bool {
    manifest.object["kind"] == "CustomResourceDefinition"
}
