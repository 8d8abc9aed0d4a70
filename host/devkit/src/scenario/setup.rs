//! All that the runs of one scenario share, and one such run.

use std::time::Duration;

use anyhow::{Context as _, Result};

use super::cluster::Cluster;
use super::failure::Failure;
use super::file::Scenario;
use super::host::Host;
use super::ignore::Ignored;
use super::journal::{Fault, Journal};
use super::plugins::{Plugin, Plugins};
use super::rest;
use super::server::Servers;
use super::stage::{Purpose, Stage};
use super::variables::Variables;
use bulkhead_control_plane::Manifest;

pub struct Setup<'a> {
    pub scenario: &'a Scenario,
    pub cluster: &'a mut Cluster,
    pub journal: &'a Journal,
    pub plugins: &'a Plugins,
    /// The build that the scenario begins with.
    pub plugin: Plugin,
    pub servers: Servers,
    /// The addresses of the scenario's servers, which stay the same so that end states can be compared.
    pub variables: Variables,
    pub patience: Duration,
    pub ignored: Vec<Ignored>,
}

impl Setup<'_> {
    /// Comes before the first run.
    pub async fn prepare(&mut self) -> Result<()> {
        let own = |crd: &serde_json::Value| Manifest { file: "the plugin's CRDs".into(), object: crd.clone() };
        let mut crds: Vec<_> = self.plugin.crds.iter().map(own).collect();
        crds.extend(self.given()?.into_iter().filter(is_crd));
        self.cluster.prepare(&crds).await
    }

    /// Takes the steps on a clean cluster, and then has `finish` look at the result.
    pub async fn play<T>(
        &mut self,
        purpose: Purpose,
        fault: Option<Fault>,
        finish: impl AsyncFnOnce(&mut Stage<'_>) -> Result<T>,
    ) -> Result<T, Failure> {
        let scenario = self.scenario;
        let mut stage = self.set_stage(purpose, fault).await?;
        let played = async {
            take_steps(&mut stage, scenario).await?;
            finish(&mut stage).await
        };
        played.await.map_err(|cause| Failure { cause, log: stage.host.log() })
    }

    async fn set_stage(&mut self, purpose: Purpose, fault: Option<Fault>) -> Result<Stage<'_>> {
        self.cluster.reset().await?;
        let mut given = self.given()?;
        given.retain(|manifest| !is_crd(manifest));
        self.cluster.admin.apply_manifests(&given).await.context("given")?;
        self.servers.reset(&self.scenario.servers, &self.variables)?;
        self.journal.begin(fault);
        let host = Host::new(&self.cluster.host_kubeconfig(), &self.plugins.host_environment)?;
        host.put(&self.plugin)?;
        Ok(Stage {
            host,
            admin: self.cluster.admin.clone(),
            cluster: self.cluster,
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

    fn given(&self) -> Result<Vec<Manifest>> {
        let mut given = self.scenario.given.clone();
        for manifest in &mut given {
            manifest.object = self.variables.expand(&manifest.object).context("given")?;
        }
        Ok(given)
    }
}

async fn take_steps(stage: &mut Stage<'_>, scenario: &Scenario) -> Result<()> {
    stage.host.start().await?;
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
