//! The flags that name an object or a key, and the host to ask about it.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use bulkhead_runtime::cluster::{Client, ConnectOptions};
use bulkhead_telemetry::explanation::Subject;

use crate::replicas::{self, Replica};

#[derive(clap::Args)]
pub struct SubjectFlags {
    /// The object, such as greeting/hello, cm/settings or deployments.apps/web
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required_unless_present = "key")]
    object: Vec<String>,

    /// The object's namespace [default: the kubeconfig's, or `default` with --address]
    #[arg(long, short)]
    namespace: Option<String>,

    /// A key in place of an object, as the status shows it
    #[arg(long, conflicts_with = "object")]
    key: Option<String>,

    /// Leave out the keys of other plugins
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,

    /// Ask only the host that listens here [default: all replicas, found through their Leases]
    #[arg(long, env = "BULKHEAD_LISTEN", help_heading = "Host")]
    address: Option<String>,

    /// For --address: a bearer token that may get the non-resource URL /status; not needed on localhost
    #[arg(long, env = "BULKHEAD_TOKEN", hide_env_values = true, help_heading = "Host")]
    token: Option<String>,

    /// Where the replicas' Leases are [default: any namespace]
    #[arg(long, env = "BULKHEAD_LEADER_ELECT_NAMESPACE", value_name = "NAMESPACE", help_heading = "Host")]
    host_namespace: Option<String>,

    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, env = "BULKHEAD_KUBECONFIG", value_name = "FILE", help_heading = "Host")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, env = "BULKHEAD_CONTEXT", value_name = "NAME", help_heading = "Host")]
    context: Option<String>,
}

impl SubjectFlags {
    /// What to ask about, and whom. With an address it needs no kubeconfig.
    pub async fn resolve(&self) -> Result<(Subject, Vec<Replica>)> {
        let mut subject = self.subject()?;
        let (replicas, namespace) = match &self.address {
            Some(address) => (vec![Replica::at(address, self.token.clone())], "default".into()),
            None => {
                let client = self.client().await.context("cannot look for a host, so pass --address")?;
                (replicas::find(&client, self.host_namespace.as_deref()).await?, client.default_namespace().to_owned())
            }
        };
        if subject.kind.is_some() {
            subject.namespace = Some(self.namespace.clone().unwrap_or(namespace));
        }
        Ok((subject, replicas))
    }

    pub async fn client(&self) -> Result<Client> {
        let Self { kubeconfig, context, .. } = self;
        Client::new(&ConnectOptions { kubeconfig: kubeconfig.clone(), context: context.clone(), ..Default::default() })
            .await
    }

    fn subject(&self) -> Result<Subject> {
        let plugin = self.plugin.clone();
        if let Some(key) = &self.key {
            let namespace = self.namespace.as_ref().filter(|_| !key.contains('/'));
            let name = namespace.map_or(key.clone(), |namespace| format!("{namespace}/{key}"));
            return Ok(Subject { name, plugin, ..Subject::default() });
        }
        let object = self.object.join("/");
        match object.split('/').collect::<Vec<_>>()[..] {
            [kind, name] if !kind.is_empty() && !name.is_empty() => {
                Ok(Subject { plugin, ..Subject::object(kind, None, name) })
            }
            _ => bail!(
                "{object:?} is not KIND/NAME, such as configmap/settings: a namespace goes after -n, and a key after --key"
            ),
        }
    }
}
