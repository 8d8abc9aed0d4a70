//! Runs scenarios, one after another on the same control plane.

use std::fmt::{self, Display};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::clusters::Clusters;
use super::failure::Failure;
use super::faults::{self, Tally};
use super::file::Scenario;
use super::ignore::Ignored;
use super::journal::{Journal, Server};
use super::plugins::Plugins;
use super::registry::Registry;
use super::server::Servers;
use super::setup::Setup;
use super::stage::Purpose;
use super::variables::Variables;

pub struct Runner {
    plugins: Plugins,
    patience: Duration,
    with_faults: bool,
    journal: Arc<Journal>,
    clusters: Clusters,
}

/// What there is to say of a scenario that has passed. It prints as indented lines.
pub struct Passed {
    periodic: Vec<Ignored>,
    faults: Option<Tally>,
}

impl Display for Passed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for field in &self.periodic {
            writeln!(f, "     {field} keeps changing, which a timer shows to be by design")?;
        }
        match self.faults {
            None => Ok(()),
            Some(Tally { struck: 0, missed: 0 }) => writeln!(f, "     no fault was tried, since nothing was written"),
            Some(Tally { struck, missed: 0 }) => writeln!(f, "     the same end state after each of {struck} faults"),
            Some(Tally { struck, missed }) => writeln!(
                f,
                "     the same end state after each of {struck} faults; {missed} more were for writes that did not recur"
            ),
        }
    }
}

impl Runner {
    /// `patience` is how long a step waits for what it expects.
    pub fn new(plugins: Plugins, patience: Duration, with_faults: bool) -> Self {
        Self { plugins, patience, with_faults, journal: Arc::default(), clusters: Clusters::default() }
    }

    /// The outer error is one of this machine, such as a missing program, which no other scenario would escape.
    pub async fn run(&mut self, scenario: &Scenario) -> Result<Result<Passed, Failure>> {
        let mut variables = Variables::default();
        let _registry = Registry::serve(&scenario.images, &mut variables).await?;
        let servers = Servers::serve(&scenario.servers, &mut variables).await?;
        self.clusters.provide(&scenario.other_clusters(), &self.journal, &mut variables).await?;
        let settings = variables.expand(&scenario.settings).context("settings")?;

        let plugins = &self.plugins;
        let journal = &self.journal;
        let clusters = &mut self.clusters;
        let plugin = async { Ok(plugins.load(&plugins.name, scenario.build.as_deref(), settings).await) };
        let ((), plugin) = tokio::try_join!(clusters.start(&Server::Home, journal), plugin)?;
        let plugin = match plugin {
            Ok(plugin) => plugin,
            Err(refusal) => return Ok(Err(refusal.into())),
        };
        let ignored = scenario.ignored.clone();
        let patience = self.patience;
        let setup = Setup { scenario, clusters, journal, plugins, plugin, servers, variables, patience, ignored };
        Ok(test(setup, self.with_faults).await)
    }
}

async fn test(mut setup: Setup<'_>, with_faults: bool) -> Result<Passed, Failure> {
    setup.prepare().await?;
    let periodic = setup.play(Purpose::Checking, None, async |stage| Ok(mem::take(&mut stage.periodic))).await?;
    setup.ignored.extend(periodic.clone());
    let faults = if with_faults { Some(faults::try_each(&mut setup).await?) } else { None };
    Ok(Passed { periodic, faults })
}
