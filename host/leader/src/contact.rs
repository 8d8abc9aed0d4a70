//! Where a replica serves its status. Its member Lease says so, for `bulkhead explain` to find it.

use std::net::SocketAddr;

use crate::lease::Lease;
use crate::observed::MEMBER_PREFIX;

const LISTEN: &str = "bulkhead.dev/listen";
const POD: &str = "bulkhead.dev/pod";

#[derive(Clone, Debug, PartialEq)]
pub struct Contact {
    pub listen: SocketAddr,
    /// The `namespace/name` of its pod, if it runs in one.
    pub pod: Option<String>,
}

impl Contact {
    pub(crate) fn annotate(&self, lease: Lease) -> Lease {
        let lease = lease.annotated(LISTEN, &self.listen.to_string());
        self.pod.iter().fold(lease, |lease, pod| lease.annotated(POD, pod))
    }
}

impl Lease {
    /// If it is a member Lease: its replica's identity, and how to reach that if it serves a status.
    pub fn member(&self) -> Option<(&str, Option<Contact>)> {
        let identity = self.holder().filter(|_| self.name().starts_with(MEMBER_PREFIX))?;
        let listen = self.annotation(LISTEN).and_then(|address| address.parse().ok());
        Some((identity, listen.map(|listen| Contact { listen, pod: self.annotation(POD).map(Into::into) })))
    }
}
