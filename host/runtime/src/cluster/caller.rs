//! On whose behalf a request is sent.

use std::sync::Arc;

use http::HeaderValue;

use super::warnings::WarningLog;

pub(super) const HOST_AGENT: &str = concat!("bulkhead/", env!("CARGO_PKG_VERSION"));

/// Who a request is for, if not the host itself.
#[derive(Debug)]
pub struct Caller {
    pub(super) user_agent: HeaderValue,
    pub(super) impersonate: Option<HeaderValue>,
    pub(super) warnings: Arc<WarningLog>,
}

impl Caller {
    pub fn new(name: &str, impersonate: Option<&str>) -> anyhow::Result<Self> {
        let user_agent = format!("{HOST_AGENT} plugin/{name}").try_into()?;
        let impersonate = impersonate.map(HeaderValue::try_from).transpose()?;
        Ok(Self { user_agent, impersonate, warnings: Arc::new(WarningLog::of(name)) })
    }

    /// The same plugin, as whoever the connection's credentials say.
    pub fn without_account(&self) -> Self {
        Self { user_agent: self.user_agent.clone(), impersonate: None, warnings: self.warnings.clone() }
    }

    /// The user that the API server takes it for, if that is not the host's.
    pub fn user(&self) -> Option<&str> {
        self.impersonate.as_ref()?.to_str().ok()
    }
}
