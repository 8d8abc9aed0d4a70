//! What proves who the host is: a header, a client certificate, or both.

use std::fs;

use anyhow::{Context as _, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_net::Identity;
use http::HeaderValue;
use jiff::Timestamp;
use kube::config::AuthInfo;
use secrecy::ExposeSecret;

use super::kubeconfig::data_or_file;

#[derive(Clone, Default)]
pub(super) struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    pub expires: Option<Timestamp>,
}

impl Credential {
    /// What the user's entry holds itself, or in the files that it names.
    pub fn read(user: &AuthInfo) -> Result<Self> {
        let password = user.password.as_ref().map_or("", |password| password.expose_secret());
        let authorization = match token(user)? {
            Some(token) => Some(bearer(&token)?),
            None => user.username.as_ref().map(|name| basic(name, password)).transpose()?,
        };
        Ok(Self { authorization, identity: identity(user)?, expires: None })
    }
}

/// The file goes first, since it is the one that can be rotated.
fn token(user: &AuthInfo) -> Result<Option<String>> {
    let inline = user.token.as_ref().map(|token| token.expose_secret().to_owned());
    let Some(file) = &user.token_file else { return Ok(inline) };
    match fs::read_to_string(file) {
        Ok(token) if !token.trim().is_empty() => Ok(Some(token)),
        _ if inline.is_some() => Ok(inline),
        Ok(_) => bail!("the tokenFile {file} is empty"),
        Err(cause) => bail!("cannot read the tokenFile {file}: {cause}"),
    }
}

fn identity(user: &AuthInfo) -> Result<Option<Identity>> {
    let data = user.client_certificate_data.as_deref();
    let Some(chain) = data_or_file("client-certificate", data, user.client_certificate.as_deref())? else {
        return Ok(None);
    };
    let data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let key = data_or_file("client-key", data, user.client_key.as_deref())?;
    Identity::from_pem(&chain, &key.context("its user has a client-certificate but no client-key")?).map(Some)
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue> {
    sensitive(format!("Bearer {}", token.trim_start_matches('\u{feff}').trim()))
}

pub(super) fn basic(name: &str, password: &str) -> Result<HeaderValue> {
    sensitive(format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}"))))
}

fn sensitive(text: String) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text).map_err(|_| anyhow!("the token has a line break or its like in it"))?;
    value.set_sensitive(true);
    Ok(value)
}
