//! Which CAs the API server is to trust, and which certificate this replica serves. It is told the time.
//!
//! A new certificate takes the same way whether it follows a renewal, a deleted Secret or new files: its CA is added to
//! every bundle, it is served a little later, and the old CA goes once no replica has used it for a while.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use tokio::time::Instant;

use crate::certificate::Certificate;
use crate::endpoint::digest;

/// Each API server takes a moment to see a new bundle.
const SETTLE: Duration = Duration::from_secs(3);
const PEM_END: &str = "-----END CERTIFICATE-----\n";

pub struct Trust {
    pub served: Option<Arc<Certificate>>,
    pub newest: Option<Arc<Certificate>>,
    /// Since then, every bundle has had the CA of the newest.
    trusted_since: Option<Instant>,
    /// How long a CA stays after its last use. It covers a replica whose Lease cannot be read.
    overlap: Duration,
    /// By their digests: the CAs in any bundle, and those of this replica.
    authorities: BTreeMap<String, Authority>,
    /// The digests of those that some replica serves under, or is about to.
    in_use: BTreeSet<String>,
}

struct Authority {
    pem: String,
    last_used: Instant,
    is_stale: bool,
}

impl Trust {
    pub fn new(overlap: Duration) -> Self {
        let authorities = BTreeMap::new();
        Self { served: None, newest: None, trusted_since: None, overlap, authorities, in_use: BTreeSet::new() }
    }

    pub fn offer(&mut self, newest: Arc<Certificate>) {
        if self.newest.as_ref().is_none_or(|known| known.authorities != newest.authorities) {
            self.trusted_since = None;
        }
        let is_worth_keeping = |it: &Certificate| !it.remaining().is_zero() && it.authorities != newest.authorities;
        if !self.served.as_deref().is_some_and(is_worth_keeping) {
            self.served = Some(newest.clone());
        }
        self.newest = Some(newest);
    }

    /// The digests of the CAs that this replica needs in every bundle.
    pub fn needed(&self) -> BTreeSet<String> {
        self.own().map(|pem| digest(pem)).collect()
    }

    fn own(&self) -> impl Iterator<Item = &String> {
        self.served.iter().chain(&self.newest).flat_map(|certificate| &certificate.authorities)
    }

    /// Takes in every `caBundle` as it is stored, and what the other replicas need.
    pub fn observe(&mut self, bundles: &[&Value], needed_by_others: BTreeSet<String>, now: Instant) {
        self.in_use = &needed_by_others | &self.needed();
        let pems: BTreeSet<_> = bundles.iter().flat_map(|bundle| pems_in(bundle)).chain(self.own().cloned()).collect();
        let mut known = std::mem::take(&mut self.authorities);
        for pem in pems {
            let digest = digest(&pem);
            let last_used =
                known.remove(&digest).filter(|_| !self.in_use.contains(&digest)).map_or(now, |it| it.last_used);
            let is_stale = self.served.is_some() && now - last_used > self.overlap;
            self.authorities.insert(digest, Authority { pem, last_used, is_stale });
        }
    }

    /// Whether a new bundle would do for every replica. Another's CA is known only from a bundle or from the Secret.
    pub fn knows_all_in_use(&self) -> bool {
        self.in_use.iter().all(|digest| self.authorities.contains_key(digest))
    }

    /// What a stored `caBundle` is to become. Only a CA in use is added, so no replica puts back what another took out.
    pub fn bundle_for(&self, stored: &Value) -> Value {
        let stored = pems_in(stored);
        let is_wanted = |(digest, it): &(&String, &Authority)| {
            self.in_use.contains(*digest) || (!it.is_stale && stored.contains(&it.pem))
        };
        let bundle: String = self.authorities.iter().filter(is_wanted).map(|(_, it)| it.pem.as_str()).collect();
        if bundle.is_empty() { Value::Null } else { STANDARD.encode(bundle).into() }
    }

    /// Serves the newest certificate once these, which are all the bundles, have had its CA for long enough.
    pub fn advance(&mut self, bundles: &[&Value], now: Instant) {
        let Some(newest) = &self.newest else { return };
        let trusts = |bundle: &&Value| {
            let pems = pems_in(bundle);
            newest.authorities.iter().all(|pem| pems.contains(pem))
        };
        self.trusted_since = bundles.iter().all(trusts).then(|| self.trusted_since.unwrap_or(now));
        if self.trusted_since.is_some_and(|since| now - since >= SETTLE) {
            self.served = Some(newest.clone());
        }
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted_since.is_some()
    }

    pub fn is_rotating(&self) -> bool {
        self.served.as_ref().map(Arc::as_ptr) != self.newest.as_ref().map(Arc::as_ptr)
    }
}

fn pems_in(bundle: &Value) -> Vec<String> {
    let text = STANDARD.decode(bundle.as_str().unwrap_or_default()).unwrap_or_default();
    String::from_utf8_lossy(&text).split_inclusive(PEM_END).filter(|it| it.ends_with(PEM_END)).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::certificate::Pems;

    const OVERLAP: Duration = Duration::from_secs(60);

    fn certificate() -> Arc<Certificate> {
        let pems = Pems::issue("a.example", Duration::from_secs(3600)).unwrap();
        Arc::new(Certificate::new(pems, "a.example", &[]).unwrap())
    }

    /// Replicas look in a random order, and one may sleep through a whole rotation.
    #[test]
    fn no_replica_ever_serves_a_certificate_that_the_bundle_lacks() {
        let certificates = [(); 4].map(|()| certificate());
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut replicas = [(); 3].map(|()| Trust::new(OVERLAP));
            let mut bundle = Value::Null;
            let mut now = Instant::now();
            let mut look = |replicas: &mut [Trust; 3], turn: usize, newest: &Arc<Certificate>, seconds| {
                now += Duration::from_secs(seconds);
                let needed = replicas.iter().enumerate().filter(|(it, _)| *it != turn).flat_map(|(_, it)| it.needed());
                let needed = needed.collect();
                let replica = &mut replicas[turn];
                let served_before = replica.served.clone();
                replica.offer(newest.clone());
                assert!(served_before.is_none_or(|it| it.pems == replica.served.as_ref().unwrap().pems));
                replica.observe(&[&bundle], needed, now);
                bundle = replica.bundle_for(&bundle);
                replica.advance(&[&bundle], now);
                let trusted = pems_in(&bundle);
                let mut served = replicas.iter().flat_map(|it| &it.served);
                assert!(served.all(|it| trusted.contains(&it.authorities[0])), "seed {seed}");
                trusted
            };
            for newest in &certificates {
                (0..random.u8(1..8))
                    .for_each(|_| drop(look(&mut replicas, random.usize(..3), newest, random.u64(..90))));
            }
            let at_rest = (0..12).map(|turn| look(&mut replicas, turn % 3, &certificates[3], 30)).last().unwrap();
            assert_eq!(at_rest, certificates[3].authorities, "seed {seed}");
        }
    }

    #[test]
    fn a_new_certificate_waits_for_the_last_bundle() {
        let mut trust = Trust::new(OVERLAP);
        let now = Instant::now();
        trust.offer(certificate());
        trust.observe(&[], BTreeSet::new(), now);
        let old = trust.bundle_for(&Value::Null);
        trust.offer(certificate());
        trust.observe(&[&old], BTreeSet::new(), now);
        let new = trust.bundle_for(&old);
        for (bundles, seconds, is_rotating) in
            [([&new, &old], 0, true), ([&new, &old], 99, true), ([&new, &new], 100, true), ([&new, &new], 103, false)]
        {
            trust.advance(&bundles, now + Duration::from_secs(seconds));
            assert_eq!(trust.is_rotating(), is_rotating, "after {seconds} s");
        }
    }
}
