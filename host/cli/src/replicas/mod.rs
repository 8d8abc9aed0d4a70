//! Finds running hosts, and asks them. Nothing from the kubeconfig is ever sent to one.

mod port_forward;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use bulkhead_capability::log::cut;
use bulkhead_leader::{Contact, LABEL, Lease};
use bulkhead_runtime::cluster::{Client, Key, Page, Request, Resource, Target, Verb};
use bulkhead_telemetry::explanation::{Explanation, Subject};
use bulkhead_telemetry::logging::one_line;
use futures::future::join_all;
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Replica {
    /// As its Lease has it.
    identity: Option<String>,
    way: Way,
}

enum Way {
    Direct {
        url: String,
        token: Option<String>,
    },
    PortForward {
        client: Client,
        pod: Key,
        port: u16,
    },
    /// For this reason.
    Unreachable(String),
}

/// All replicas that have a Lease, since an object may concern plugins that different ones hold.
pub async fn find(client: &Client, namespace: Option<&str>) -> Result<Vec<Replica>> {
    let leases = Resource::new("coordination.k8s.io/v1", "Lease", "leases", true);
    let request = Request::new(Verb::List, &Target::collection(&leases, namespace)?)?;
    let advice = if namespace.is_none() { "--host-namespace or --address" } else { "--address" };
    let reply = client.send(request.query("labelSelector", &format!("{}={}", LABEL.0, LABEL.1))).await;
    let reply = reply.with_context(|| format!("cannot list the replicas' Leases, so pass {advice}"))?;
    let leases = Page::<Lease>::parse(&reply.body)?;
    let members = leases.items().filter_map(Lease::member);
    let replicas =
        members.map(|(identity, contact)| Replica { identity: Some(identity.into()), way: way(client, contact) });
    let replicas: Vec<_> = replicas.collect();
    // A lone host holds no Lease, and is looked for where `bulkhead status` looks.
    Ok(if replicas.is_empty() { vec![Replica::at(DEFAULT_ADDRESS, None)] } else { replicas })
}

/// Whoever can write a Lease chooses the address, so it leads only to a pod or to this machine.
fn way(client: &Client, contact: Option<Contact>) -> Way {
    let Some(Contact { listen, pod }) = contact else {
        return Way::Unreachable("it runs without --listen, or is of an older version".into());
    };
    let ip = if listen.ip().is_unspecified() { IpAddr::from(Ipv4Addr::LOCALHOST) } else { listen.ip() };
    match pod.as_deref().and_then(Key::parse) {
        Some(pod) => Way::PortForward { client: client.clone(), pod, port: listen.port() },
        None if ip.is_loopback() => {
            Way::Direct { url: format!("http://{}", SocketAddr::new(ip, listen.port())), token: None }
        }
        None => Way::Unreachable(format!("it runs outside a pod, so ask it with --address {listen}")),
    }
}

/// Each replica that answers, with its answer. The others are named on standard error.
pub async fn explain<'a>(replicas: &'a [Replica], subject: &Subject) -> Result<Vec<(&'a Replica, Explanation)>> {
    let mut answers = Vec::new();
    let mut errors = Vec::new();
    for (replica, answer) in replicas.iter().zip(join_all(replicas.iter().map(|it| it.explain(subject))).await) {
        match answer {
            Ok(explanation) => answers.push((replica, explanation)),
            Err(error) => errors.push(error),
        }
    }
    let last = errors.pop_if(|_| answers.is_empty());
    errors.iter().for_each(|error| eprintln!("warning: {}", one_line(&format!("{error:#}"))));
    last.map_or(Ok(answers), Err)
}

impl Replica {
    /// `address` is one that a host listens on, or a URL.
    pub fn at(address: &str, token: Option<String>) -> Self {
        let scheme = if address.contains("://") { "" } else { "http://" };
        Self { identity: None, way: Way::Direct { url: format!("{scheme}{}", address.trim_end_matches('/')), token } }
    }

    pub async fn explain(&self, subject: &Subject) -> Result<Explanation> {
        let explanation: Explanation = self.parse(&self.get(&format!("/explain?{}", subject.to_query())).await?)?;
        let is_expected = self.identity.is_none() || self.identity == explanation.identity;
        ensure!(is_expected, "another host answers in place of {self}: if that runs elsewhere, pass --address");
        Ok(explanation)
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        self.ask(Method::GET, path, String::new()).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.parse(&self.ask(Method::POST, path, serde_json::to_string(body)?).await?)
    }

    pub fn parse<T: DeserializeOwned>(&self, body: &str) -> Result<T> {
        serde_json::from_str(body).with_context(|| format!("{self} does not answer as a Bulkhead host"))
    }

    async fn ask(&self, method: Method, path: &str, body: String) -> Result<String> {
        let request = http::Request::builder().method(method).header(CONTENT_TYPE, "application/json");
        let exchange = async {
            match &self.way {
                Way::Direct { url, token } => {
                    let request = request.uri(format!("{url}{path}")).body(body)?;
                    send(request, token.as_deref()).await.map_err(|error| {
                        anyhow!("{} (is a host running with --listen there?)", anyhow::Error::from(error).root_cause())
                    })
                }
                Way::PortForward { client, pod, port } => {
                    port_forward::send(client, pod, *port, request.uri(path).body(body)?).await
                }
                Way::Unreachable(reason) => bail!("{reason}"),
            }
        };
        let reply =
            tokio::time::timeout(PATIENCE, exchange).await.unwrap_or_else(|_| bail!("{PATIENCE:?} have passed"));
        let (code, body) = reply.with_context(|| format!("no answer from {self}"))?;
        let hint = match code {
            StatusCode::UNAUTHORIZED => " (pass one with --token)",
            StatusCode::NOT_FOUND if body.is_empty() => "it is not a Bulkhead host, or is of an older version",
            _ => "",
        };
        ensure!(code.is_success(), "{self} answers {code}: {}{hint}", cut(body.trim(), 1024));
        Ok(body)
    }
}

impl std::fmt::Display for Replica {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.identity, &self.way) {
            (None, Way::Direct { url, .. }) => f.write_str(url),
            (identity, _) => write!(f, "replica {}", identity.as_deref().unwrap_or_default()),
        }
    }
}

async fn send(request: http::Request<String>, token: Option<&str>) -> reqwest::Result<(StatusCode, String)> {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build()?;
    let request = reqwest::RequestBuilder::from_parts(client, request.try_into()?);
    let reply = token.iter().fold(request, |request, token| request.bearer_auth(token.trim())).send().await?;
    Ok((reply.status(), reply.text().await?))
}
