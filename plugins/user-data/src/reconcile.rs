//! One pass over one cluster.

use std::time::Duration;

use bulkhead_sdk::types::Secret;
use bulkhead_sdk::{Action, Context, Error, Key, ObjectMeta, Timestamp, host, log};

use crate::cluster::HostedCluster;
use crate::failure::{Failure, Reason, Result};
use crate::generate::{self, Common};
use crate::live::Live;
use crate::names::{TOKEN_PREFIX, USER_DATA_PREFIX};
use crate::pool::Pool;
use crate::retire::{self, Fate};
use crate::secrets::{self, Wanted};
use crate::settings::Settings;
use crate::store::Store;

pub fn run(cx: &Context, settings: &Settings) -> Result<Action, Error> {
    // Only a mistyped annotation on a Secret gives such a key.
    if cx.key().namespace.is_none() {
        return Ok(Action::Done);
    }
    let retry = settings.retry_seconds.duration();
    let cluster = cx.cache::<HostedCluster>().get(cx.key()).map_err(|error| Error::from(error).retry_within(retry))?;
    if let Some(action) = cluster.as_ref().and_then(|cluster| cluster.hands_off(host::now())) {
        return Ok(action);
    }

    let enabled = cluster.as_ref().filter(|cluster| cluster.uses_karpenter());
    let mut pass = Pass { cx, store: Store(cx), settings, next_expiry: None };
    let result = pass.converge(enabled);
    let until_expiry = pass.next_expiry.map(|at| at.duration_since(host::now()).try_into().unwrap_or(Duration::ZERO));
    let Err(failure) = result else {
        let resync = enabled.map(|_| settings.resync_seconds.duration());
        return Ok(resync.into_iter().chain(until_expiry).min().map_or(Action::Done, Action::RequeueAfter));
    };

    let retry = until_expiry.map_or(retry, |until_expiry| until_expiry.min(retry));
    match (&failure, &cluster) {
        // Every new cluster passes through this, so it does not count as an error.
        (Failure::Reported(Reason::WaitingForCluster, message), Some(cluster)) => {
            log::info!("{failure}");
            cx.event(cluster, "WaitingForCluster", message);
            return Ok(Action::RequeueAfter(retry));
        }
        (Failure::Reported(reason, message), Some(cluster)) => cx.warning(cluster, &format!("{reason:?}"), message),
        _ => {}
    }
    Err(Error::msg(failure).retry_within(retry))
}

struct Pass<'a> {
    cx: &'a Context,
    store: Store<'a>,
    settings: &'a Settings,
    /// When the first retired token is due to be deleted.
    next_expiry: Option<Timestamp>,
}

impl Pass<'_> {
    fn converge(&mut self, enabled: Option<&HostedCluster>) -> Result<()> {
        let ours = self.store.ours()?;
        let Some(cluster) = enabled else { return self.retire(&ours) };
        if let Some(foreign) = self.store.foreign(cluster)? {
            log_secondary(self.retire(&ours));
            return Err(Reason::ForeignUserData.because(format!(
                "Secret {foreign} shows that another controller writes Karpenter's user-data; \
                 to hand over, stop that controller and delete its user-data Secrets"
            )));
        }
        let sources = Live::new(self.cx, cluster);
        match Common::read(cluster, &sources) {
            Ok(common) => self.converge_pools(&common, &sources, ours),
            Err(failure) => self.keep_usable(&ours, failure),
        }
    }

    /// One pool's failure holds up no other. The Secrets of pools that are no longer wanted go once all are right.
    fn converge_pools(&mut self, common: &Common, sources: &Live, mut ours: Vec<ObjectMeta>) -> Result<()> {
        let mut outcome = Ok(());
        for pool in self.settings.pools() {
            let mut secrets: Vec<_> = ours.extract_if(.., |secret| pool.has(secret)).collect();
            let result = match self.write_current(common, &pool, sources, &secrets) {
                Ok(current) => {
                    secrets.retain(|secret| !current.contains(&secret.key()));
                    self.retire(&secrets)
                }
                Err(failure) => self.keep_usable(&secrets, failure),
            };
            if outcome.is_ok() {
                outcome = result;
            } else {
                log_secondary(result);
            }
        }
        match outcome {
            Ok(()) => self.retire(&ours),
            Err(failure) => self.keep_usable(&ours, failure),
        }
    }

    fn write_current(&self, common: &Common, pool: &Pool, sources: &Live, secrets: &[ObjectMeta]) -> Result<[Key; 2]> {
        let cluster = common.cluster;
        let boot = common.boot(pool, sources)?;
        let (wanted, existing) =
            self.choose_pair(Wanted { cluster, pool, boot: &boot, hash: boot.hash.clone() }, secrets)?;
        let token_key = wanted.token_key();
        let user_data_key = wanted.user_data_key();

        if existing.is_none() {
            generate::check_propagated(cluster, sources)?;
        }
        let fill = |secret: &mut _| wanted.fill_token(secret, host::now(), host::random_uuid);
        let stored = self.store.put(&token_key, existing, fill)?;
        let token = secrets::token(&stored)
            .ok_or_else(|| Reason::WriteFailed.because(format!("Secret {token_key} was stored without its token")))?;

        let existing = self.store.get(&user_data_key)?;
        self.store.put(&user_data_key, existing, |secret| wanted.fill_user_data(secret, token))?;
        Ok([token_key, user_data_key])
    }

    /// Returns `first` or its successor, with that pair's token Secret if it exists.
    ///
    /// A successor stays in use after `first` has expired, since going back would replace the nodes once more.
    fn choose_pair<'w>(&self, first: Wanted<'w>, secrets: &[ObjectMeta]) -> Result<(Wanted<'w>, Option<Secret>)> {
        let successor = Wanted { hash: first.boot.successor_hash(), ..first };
        let keys = [successor.token_key(), successor.user_data_key()];
        if !secrets.iter().any(|secret| keys.contains(&secret.key())) {
            let token_secret = self.store.get(&first.token_key())?;
            if !token_secret.as_ref().is_some_and(|secret| first.is_rendered_from_other_inputs(secret)) {
                return Ok((first, token_secret));
            }
        }
        let token_secret = self.store.get(&successor.token_key())?;
        Ok((successor, token_secret))
    }

    fn retire(&mut self, outdated: &[ObjectMeta]) -> Result<()> {
        let now = host::now();
        let grace = self.settings.outdated_token_seconds.duration();
        self.carry_out(outdated, |secret| retire::of_outdated(secret, now, grace))
    }

    /// What goes on while the current Secrets are out of reach, so that nodes still boot from the last good ones.
    /// Returns the failure that it is given.
    fn keep_usable(&mut self, ours: &[ObjectMeta], failure: Failure) -> Result<()> {
        if !matches!(failure, Failure::Race(_)) {
            ours.iter().for_each(|secret| log_secondary(self.follow_rotation(secret)));
            let now = host::now();
            log_secondary(self.carry_out(ours, |secret| retire::of_any(secret, now)));
        }
        Err(failure)
    }

    fn follow_rotation(&self, secret: &ObjectMeta) -> Result<()> {
        let Some(pool_and_hash) = secret.name.strip_prefix(USER_DATA_PREFIX) else { return Ok(()) };
        let key = secret.key();
        let token_secret = self.store.get(&key.sibling(format!("{TOKEN_PREFIX}{pool_and_hash}")))?;
        if let Some(token) = token_secret.as_ref().and_then(secrets::token)
            && let Some(user_data) = self.store.get(&key)?
        {
            self.store.put(&key, Some(user_data), |user_data| secrets::follow_token(user_data, token))?;
        }
        Ok(())
    }

    /// Returns the first failure, which does not stop the other Secrets from meeting their fate.
    fn carry_out(&mut self, secrets: &[ObjectMeta], fate: impl Fn(&ObjectMeta) -> Fate) -> Result<()> {
        // The karpenter-operator ignores deletions. When a token's expiry wakes it, the old user-data must be gone.
        let mut secrets = Vec::from_iter(secrets);
        secrets.sort_by_key(|secret| secret.name.starts_with(TOKEN_PREFIX));

        let mut result = Ok(());
        for secret in secrets {
            let fate = fate(secret);
            if let Fate::Expire(expiry) | Fate::Await(expiry) = fate {
                self.next_expiry = Some(self.next_expiry.map_or(expiry, |next| next.min(expiry)));
            }
            result = result.and(match fate {
                Fate::Delete => self.store.delete(secret),
                Fate::Expire(expiry) => self.store.expire(secret, expiry),
                Fate::Await(_) | Fate::Keep => Ok(()),
            });
        }
        result
    }
}

/// A pass reports one failure. A second is only logged, and is met again by the retry.
fn log_secondary(result: Result<()>) {
    if let Err(failure) = result {
        log::warn!("{failure}");
    }
}
