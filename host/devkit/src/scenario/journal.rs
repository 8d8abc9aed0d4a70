//! The plugins' writes during one run of a scenario, as a proxy sees them, and the fault that is to strike one.

use std::fmt::{self, Display};
use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;

use bulkhead_control_plane::Request;
use bulkhead_control_plane::proxy::{self, Delivery, Proxy};

/// Where a write goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Server {
    Home,
    /// One of the scenario's `clusters`.
    Other(String),
}

impl Server {
    /// What follows the name of an object that is there.
    pub fn suffix(&self) -> String {
        match self {
            Self::Home => String::new(),
            Self::Other(name) => format!(" in {name}"),
        }
    }
}

/// The objects of one kind in one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collection {
    pub server: Server,
    /// Such as `/apis/apps/v1/deployments`.
    pub path: String,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub server: Server,
    /// Such as `patch deployments/status`. It stays the same from run to run, which a name may not.
    pub operation: String,
    pub collection: Option<Collection>,
    pub namespace: String,
    /// Empty if the server is to make one up.
    pub name: String,
    pub plugin: String,
    /// Known only from the default field manager.
    pub controller: Option<String>,
    pub is_accepted: bool,
    pub is_event: bool,
}

impl Write {
    /// None if the request is the host's own, or can change nothing.
    fn of(request: &Request, server: &Server) -> Option<Self> {
        let (_, plugin) = request.user_agent.split_once(" plugin/")?;
        let is_dry_run = request.query("dryRun").is_some() || request.json()["dryRun"][0] == "All";
        let only_asks = request.group == "authentication.k8s.io" || request.resource == "serviceaccounts/token";
        if is_dry_run || only_asks {
            return None;
        }
        let Request { verb, group, version, resource, namespace, name, .. } = request;
        let plural = resource.split('/').next().unwrap_or_default();
        let prefix = if group.is_empty() { "/api".into() } else { format!("/apis/{group}") };
        let is_event = plural == "events" && matches!(group.as_str(), "" | "events.k8s.io");
        let collection = Collection { server: server.clone(), path: format!("{prefix}/{version}/{plural}") };
        let name_in_body = || request.json()["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let manager = request.query("fieldManager").unwrap_or_default();
        Some(Self {
            server: server.clone(),
            operation: format!("{verb} {resource}"),
            collection: (!is_event).then_some(collection),
            namespace: namespace.clone(),
            name: if name.is_empty() { name_in_body() } else { name.clone() },
            plugin: plugin.into(),
            controller: manager.strip_prefix(&format!("bulkhead/{plugin}/")).map(Into::into),
            is_accepted: request.status.is_some_and(|status| status < 300),
            is_event,
        })
    }

    /// Whether it may be the write of this object.
    pub fn addresses(&self, collection: &Collection, namespace: &str, name: &str) -> bool {
        self.collection.as_ref() == Some(collection)
            && self.namespace == namespace
            && (self.name.is_empty() || self.name == name)
    }

    /// Events are no state, so a fault at one is no different from a fault at the write before it.
    fn can_be_struck(&self) -> bool {
        self.is_accepted && !self.is_event
    }

    fn is_like(&self, other: &Self) -> bool {
        self.can_be_struck() && self.server == other.server && self.operation == other.operation
    }
}

impl Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [self.namespace.as_str(), self.name.as_str()];
        let key: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        write!(f, "{}{}", format!("{} {}", self.operation, key.join("/")).trim_end(), self.server.suffix())
    }
}

/// The first few of these writes, a line for each.
pub fn listed(writes: &[Write]) -> String {
    const SHOWN: usize = 10;
    let lines = writes.iter().take(SHOWN).map(|write| format!("\n  {}: {write}", write.plugin));
    let more = (writes.len() > SHOWN).then(|| format!("\n  and {} more", writes.len() - SHOWN));
    lines.chain(more).collect()
}

/// A mishap just after the server has carried out a write.
#[derive(Clone, Debug)]
pub struct Fault {
    mishap: Mishap,
    write: Write,
    /// How many writes like it go through first. Counting all writes would depend on how keys interleave.
    earlier: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Kill,
    LostReply,
}

impl Fault {
    /// Each mishap at each of the writes of a run.
    pub fn all(writes: &[Write]) -> Vec<Self> {
        let mut faults = Vec::new();
        for (position, write) in writes.iter().enumerate().filter(|(_, write)| write.can_be_struck()) {
            let earlier = writes[..position].iter().filter(|other| other.is_like(write)).count();
            faults.extend([Mishap::Kill, Mishap::LostReply].map(|mishap| Self {
                mishap,
                write: write.clone(),
                earlier,
            }));
        }
        faults
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mishap {
            Mishap::Kill => write!(f, "the host killed after `{}`", self.write)?,
            Mishap::LostReply => write!(f, "the reply to `{}` lost", self.write)?,
        }
        if self.earlier > 0 { write!(f, " (write {} of its kind)", self.earlier + 1) } else { Ok(()) }
    }
}

#[derive(Default)]
pub struct Journal(Mutex<State>);

#[derive(Default)]
struct State {
    writes: Vec<Write>,
    pending: Option<Fault>,
    struck: Option<Fault>,
    is_kill_due: bool,
}

impl Journal {
    /// Notes the writes that go through a proxy, from now on.
    pub fn attach(self: &Arc<Self>, proxy: &Proxy, server: Server) {
        let journal = self.clone();
        let decide = move |request: &Request| Write::of(request, &server).map_or(Delivery::Pass, |it| journal.note(it));
        proxy.inject(Request::is_write, proxy::Fault::Intercept(Box::new(decide)));
    }

    /// Starts afresh, for another run.
    pub fn begin(&self, fault: Option<Fault>) {
        *self.0.lock() = State { pending: fault, ..State::default() };
    }

    /// A position for `writes_since`.
    pub fn position(&self) -> usize {
        self.0.lock().writes.len()
    }

    /// In the order of their answers.
    pub fn writes_since(&self, position: usize) -> Vec<Write> {
        self.0.lock().writes[position..].to_vec()
    }

    /// The fault, with the write that it has struck in this run.
    pub fn struck(&self) -> Option<Fault> {
        self.0.lock().struck.clone()
    }

    /// Whether the host is to be killed now. Until it is, it waits for the reply.
    pub fn take_kill(&self) -> bool {
        mem::take(&mut self.0.lock().is_kill_due)
    }

    fn note(&self, write: Write) -> Delivery {
        let State { writes, pending, struck, is_kill_due } = &mut *self.0.lock();
        let earlier = || writes.iter().filter(|other| other.is_like(&write)).count();
        let fault = pending.take_if(|fault| write.is_like(&fault.write) && earlier() == fault.earlier);
        writes.push(write.clone());
        let Some(fault) = fault else { return Delivery::Pass };
        *is_kill_due = fault.mishap == Mishap::Kill;
        *struck = Some(Fault { write, ..fault });
        if *is_kill_due { Delivery::Withhold } else { Delivery::Drop }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn request(resource: &str, name: &str, status: u16) -> Request {
        Request {
            verb: "patch".into(),
            version: "v1".into(),
            resource: resource.into(),
            namespace: "shop".into(),
            name: name.into(),
            user_agent: "bulkhead/1 plugin/greeter".into(),
            status: Some(status),
            ..Request::default()
        }
    }

    pub fn write(resource: &str, name: &str, status: u16) -> Write {
        Write::of(&request(resource, name, status), &Server::Home).unwrap()
    }

    #[test]
    fn only_a_plugins_request_that_can_change_something_is_a_write() {
        let patch = || request("secrets", "a", 200);
        for other in [
            Request { user_agent: "bulkhead/1".into(), ..patch() },
            Request { uri: "/api/v1/namespaces/shop/secrets/a?dryRun=All".into(), ..patch() },
            Request { body: r#"{"dryRun": ["All"]}"#.into(), ..patch() },
            request("serviceaccounts/token", "a", 201),
        ] {
            assert!(Write::of(&other, &Server::Home).is_none(), "{other:?}");
        }
    }

    #[test]
    fn a_fault_strikes_its_write_whatever_comes_between_and_only_once() {
        let clean = [write("secrets", "a", 200), write("events", "e", 201), write("secrets", "b", 200)];
        let faults = Fault::all(&clean);
        assert_eq!(faults.len(), 4);

        let journal = Journal::default();
        journal.begin(Some(faults[2].clone()));
        for harmless in [write("configmaps", "c", 200), write("secrets", "a", 200), write("secrets", "x", 409)] {
            assert_eq!(journal.note(harmless), Delivery::Pass);
        }
        assert_eq!(journal.note(write("secrets", "x", 200)), Delivery::Withhold);
        assert_eq!(journal.note(write("secrets", "x", 200)), Delivery::Pass);
        assert!(journal.take_kill() && !journal.take_kill());
        let struck = journal.struck().unwrap().to_string();
        assert_eq!(struck, "the host killed after `patch secrets shop/x` (write 2 of its kind)");
    }
}
