//! The `store` import. A value is taken for a secret, since it commonly is a token.

mod entries;
mod shared;

use std::time::Duration;

use serde::Serialize;

pub use self::shared::Store;
pub(crate) use self::shared::StoreUser;
use crate::recording::{Blob, Secrecy};
use crate::{Call, Scope};
use bulkhead_runtime::cluster::Error;

const LONGEST_KEY: usize = 256;

#[derive(Serialize)]
pub struct Get {
    pub key: String,
    /// Whether a miss claims the key.
    pub claim: bool,
}

impl Call for Get {
    const NAME: &'static str = "store.get";
    type Reply = Option<Blob>;

    async fn perform(self, Scope { plugin, store: user, run, .. }: &mut Scope) -> Result<Self::Reply, Error> {
        let key = checked(&self.key)?;
        let store = &plugin.store;
        let value = if self.claim { store.get_or_claim(key, user, run).await } else { store.get(key, user, run) };
        Ok(value.map(Blob))
    }

    fn secrecy(value: &Self::Reply) -> Secrecy<Self::Reply> {
        if value.is_some() { Secrecy::Secret } else { Secrecy::Plain }
    }
}

#[derive(Serialize)]
pub struct Set {
    pub key: String,
    #[serde(skip)]
    pub value: Vec<u8>,
    pub lifetime: Duration,
}

impl Call for Set {
    const NAME: &'static str = "store.set";
    type Reply = ();

    async fn perform(self, scope: &mut Scope) -> Result<(), Error> {
        scope.plugin.store.set(checked(&self.key)?, self.value, self.lifetime, &mut scope.store)
    }
}

#[derive(Serialize)]
pub struct Delete {
    pub key: String,
}

impl Call for Delete {
    const NAME: &'static str = "store.delete";
    type Reply = ();

    async fn perform(self, scope: &mut Scope) -> Result<(), Error> {
        checked(&self.key).map(|key| scope.plugin.store.delete(key, &mut scope.store))
    }
}

fn checked(key: &str) -> Result<&str, Error> {
    let too_long = || Error::bad_request(format_args!("a key of the store may have {LONGEST_KEY} bytes"));
    (key.len() <= LONGEST_KEY).then_some(key).ok_or_else(too_long)
}
