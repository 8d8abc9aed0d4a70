//! What becomes of the Secrets that are no longer current.

use std::time::Duration;

use bulkhead_sdk::{ObjectMeta, Timestamp};

use crate::names;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Delete,
    /// A token gets this expiry, so that nodes that are booting with it can finish.
    Expire(Timestamp),
    /// A token has this expiry already.
    Await(Timestamp),
    Keep,
}

/// The fate of a Secret that has been replaced or is no longer needed.
pub fn of_outdated(secret: &ObjectMeta, now: Timestamp, grace: Duration) -> Fate {
    match of_any(secret, now) {
        Fate::Keep if secret.is_deleting() => Fate::Keep,
        // The karpenter-operator takes the newest or the first user-data of a pool, which could be this one.
        Fate::Keep if secret.name.starts_with(names::USER_DATA_PREFIX) => Fate::Delete,
        Fate::Keep => {
            let expiry = Timestamp::from_second(now.as_second().saturating_add_unsigned(grace.as_secs()));
            Fate::Expire(expiry.unwrap_or(Timestamp::MAX))
        }
        fate => fate,
    }
}

/// The fate of a Secret that may be the last good one: only an expiry that is already set runs its course.
pub fn of_any(secret: &ObjectMeta, now: Timestamp) -> Fate {
    if secret.is_deleting() || !secret.name.starts_with(names::TOKEN_PREFIX) {
        return Fate::Keep;
    }
    match secret.annotation(names::TOKEN_EXPIRY).map(str::parse) {
        None => Fate::Keep,
        Some(Ok(expiry)) if expiry > now => Fate::Await(expiry),
        Some(_) => Fate::Delete,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::now;

    fn secret(name: &str, expiry: Option<&str>) -> ObjectMeta {
        let annotations = expiry.map(|expiry| (names::TOKEN_EXPIRY.into(), expiry.into())).into_iter().collect();
        ObjectMeta { name: name.into(), annotations, ..ObjectMeta::default() }
    }

    /// Its fate if it is outdated, and if that is not known.
    fn fates(secret: &ObjectMeta) -> [Fate; 2] {
        [of_outdated(secret, now(), Duration::from_secs(90)), of_any(secret, now())]
    }

    #[test]
    fn outdated_user_data_goes_at_once() {
        for expiry in [None, Some("2031-01-01T00:00:00Z"), Some("soon")] {
            assert_eq!(fates(&secret("user-data-karpenter-1", expiry)), [Fate::Delete, Fate::Keep]);
        }
    }

    #[test]
    fn an_outdated_token_gets_an_expiry_in_whole_seconds() {
        let expiry = "2030-01-01T00:01:30Z".parse().unwrap();
        assert_eq!(fates(&secret("token-karpenter-1", None)), [Fate::Expire(expiry), Fate::Keep]);
    }

    #[test]
    fn an_expiry_is_never_moved() {
        let expiry = "2035-01-01T00:00:00+01:00";
        assert_eq!(fates(&secret("token-karpenter-1", Some(expiry))), [Fate::Await(expiry.parse().unwrap()); 2]);
    }

    #[test]
    fn a_token_goes_when_its_expiry_has_passed_or_cannot_be_read() {
        for expiry in ["2030-01-01T00:00:00Z", "soon", ""] {
            assert_eq!(fates(&secret("token-karpenter-1", Some(expiry))), [Fate::Delete; 2], "{expiry}");
        }
    }

    #[test]
    fn a_secret_that_waits_for_a_finalizer_is_not_deleted_again() {
        for name in ["token-karpenter-1", "user-data-karpenter-1"] {
            let deleting = ObjectMeta { deletion_timestamp: Some(now()), ..secret(name, Some("soon")) };
            assert_eq!(fates(&deleting), [Fate::Keep; 2]);
        }
    }
}
