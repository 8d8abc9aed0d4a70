//! What tells the host to run a plugin.

use std::sync::Arc;

use crate::Files;
use crate::objects::spec::Spec;

#[derive(Clone, PartialEq)]
pub(crate) enum Declaration {
    Files(Files),
    Object(Arc<Spec>),
}

impl Declaration {
    pub fn object(&self) -> Option<&Arc<Spec>> {
        if let Self::Object(spec) = self { Some(spec) } else { None }
    }

    /// Otherwise the two share only a name, and the later one inherits nothing.
    pub fn is_same_plugin(&self, other: &Self) -> bool {
        self.object().map(|spec| &spec.uid) == other.object().map(|spec| &spec.uid)
    }
}
