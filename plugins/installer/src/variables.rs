//! The values of the manifests' variables.

use std::cell::Cell;
use std::collections::BTreeMap;

use crate::expand::expand;
use crate::tls::{API_SERVER, Tls};

pub struct Variables {
    /// From the settings. These win over the built-in ones.
    pub given: BTreeMap<String, String>,
    /// A bad profile harms only the components that use it.
    pub tls: Result<Tls, String>,
}

impl Variables {
    pub fn expand(&self, text: &str) -> Result<String, String> {
        let bad_profile = Cell::new(None);
        let value_of = |name: &str| self.value(name).map_err(|cause| bad_profile.set(Some(cause))).unwrap_or_default();
        let expanded = expand(text, &value_of).map_err(|error| error.to_string())?;
        match bad_profile.get() {
            Some(cause) => Err(format!("it uses `spec.tlsSecurityProfile` of APIServer {API_SERVER}: {cause}")),
            None => Ok(expanded),
        }
    }

    fn value(&self, name: &str) -> Result<&str, &String> {
        if let Some(value) = self.given.get(name) {
            return Ok(value);
        }
        Ok(match name {
            "EXP_BOOTSTRAP_FORMAT_IGNITION" => "true",
            "TLS_MIN_VERSION" => self.tls.as_ref()?.min_version,
            "TLS_CIPHER_SUITES" => &self.tls.as_ref()?.cipher_suites,
            _ => "",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_overrides_a_built_in_even_with_nothing_and_a_bad_profile_fails_only_its_users() {
        let given = [("TLS_MIN_VERSION".into(), String::new())].into();
        let variables = Variables { given, tls: Err("no good".into()) };
        assert_eq!(variables.expand("${TLS_MIN_VERSION}${EXP_BOOTSTRAP_FORMAT_IGNITION}${PATH}").unwrap(), "true");
        assert!(variables.expand("${TLS_CIPHER_SUITES:=a}").unwrap_err().ends_with("APIServer cluster: no good"));
    }
}
