//! The requests of leader election.

use bulkhead_leader::{LABEL, Lease, LeaseApi, LeaseError};
use futures::future::BoxFuture;
use serde_json::json;

use super::{Client, Error, ErrorKind, Key, Page, Request, Resource, Target, Verb};

/// The Leases of one namespace.
pub struct Leases {
    client: Client,
    resource: Resource,
    namespace: String,
}

impl Leases {
    pub fn new(client: Client, namespace: String) -> Self {
        Self { client, resource: Resource::new("coordination.k8s.io/v1", "Lease", "leases", true), namespace }
    }

    fn for_all(&self, verb: Verb) -> Result<Request, Error> {
        Request::new(verb, &Target::collection(&self.resource, Some(&self.namespace))?)
    }

    fn for_one(&self, verb: Verb, name: &str) -> Result<Request, Error> {
        Request::new(verb, &Target::object(&self.resource, &Key::new(Some(&self.namespace), name), None)?)
    }

    async fn read(&self, request: Request) -> Result<Lease, Error> {
        let lease = serde_json::from_str::<Lease>(&self.client.send(request).await?.body).ok();
        lease.filter(|lease| lease.version().is_some()).ok_or_else(|| Error::unreadable("a Lease"))
    }
}

impl LeaseApi for Leases {
    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn list(&self) -> BoxFuture<'_, Result<Vec<Lease>, LeaseError>> {
        Box::pin(async {
            let request = self.for_all(Verb::List)?.query("labelSelector", &format!("{}={}", LABEL.0, LABEL.1));
            let reply = self.client.send(request).await?;
            Ok(Page::<Lease>::parse(&reply.body)?.items().cloned().collect())
        })
    }

    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Lease>, LeaseError>> {
        Box::pin(async {
            match self.read(self.for_one(Verb::Get, name)?).await {
                Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
                lease => Ok(Some(lease?)),
            }
        })
    }

    fn store<'a>(&'a self, lease: &'a Lease) -> BoxFuture<'a, Result<Lease, LeaseError>> {
        Box::pin(async move {
            let request = match lease.version() {
                Some(_) => self.for_one(Verb::Update, lease.name())?,
                None => self.for_all(Verb::Create)?,
            };
            Ok(self.read(request.json(json!(lease).to_string())).await?)
        })
    }

    fn delete<'a>(&'a self, name: &'a str, version: Option<&'a str>) -> BoxFuture<'a, Result<(), LeaseError>> {
        Box::pin(async move {
            let options = json!({"preconditions": {"resourceVersion": version}});
            self.client.send(self.for_one(Verb::Delete, name)?.json(options.to_string())).await?;
            Ok(())
        })
    }
}

impl From<Error> for LeaseError {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Conflict => Self::Conflict,
            ErrorKind::AlreadyExists => Self::AlreadyExists,
            _ => Self::Other(error.message),
        }
    }
}
