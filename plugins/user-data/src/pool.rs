//! The node pools that Karpenter's nodes claim to be in. No such objects exist, but each has a pair of Secrets.

use bulkhead_sdk::ObjectMeta;

use crate::names::{TOKEN_PREFIX, USER_DATA_PREFIX};

pub const KARPENTER: &str = "karpenter";

pub enum Pool<'a> {
    /// All of a cluster's Karpenter nodes, up to HyperShift 4.21.
    Cluster,
    /// The nodes of one `OpenshiftEC2NodeClass`, from HyperShift 4.22.
    NodeClass(&'a str),
}

impl Pool<'_> {
    pub fn name(&self) -> String {
        match self {
            Self::Cluster => KARPENTER.into(),
            Self::NodeClass(class) => format!("{class}-{KARPENTER}"),
        }
    }

    /// Whether one of the plugin's Secrets is this pool's, with whatever hash.
    pub fn has(&self, secret: &ObjectMeta) -> bool {
        let Some((stem, _hash)) = secret.name.rsplit_once('-') else { return false };
        [TOKEN_PREFIX, USER_DATA_PREFIX].iter().any(|prefix| stem.strip_prefix(prefix) == Some(&self.name()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_belongs_to_one_pool_however_the_classes_are_named() {
        let pools = [Pool::Cluster, Pool::NodeClass("karpenter"), Pool::NodeClass("a"), Pool::NodeClass("a-karpenter")];
        for owner in &pools {
            for prefix in [TOKEN_PREFIX, USER_DATA_PREFIX] {
                let secret = ObjectMeta { name: format!("{prefix}{}-1a2b3c4d", owner.name()), ..ObjectMeta::default() };
                let found: Vec<_> = pools.iter().filter(|pool| pool.has(&secret)).map(Pool::name).collect();
                assert_eq!(found, [owner.name()]);
            }
        }
    }
}
