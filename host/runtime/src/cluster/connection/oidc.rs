//! The `oidc` auth-provider: uses its ID token, and gets a new one with its refresh token.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bulkhead_net::{Certificates, Client, Connector, Proxies, Tls, TlsOptions, Trust};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use kube::config::{AuthInfo, Kubeconfig};
use serde_json::{Value, json};

use super::credential::{Credential, basic, bearer};
use super::kubeconfig::{Context, data_or_file, unreadable};

/// A token counts as expired this many seconds early, in case the clocks differ.
const MARGIN: i64 = 10;
const LONGEST_REPLY: usize = 1 << 20;

type Settings = HashMap<String, String>;

pub(super) async fn id_token(context: &mut Context) -> Result<Credential> {
    // kubectl may have used up the refresh token, and saved the next one.
    context.read_again();
    let settings = settings_of(&mut context.user)?;
    if let Some(token) = setting(settings, "id-token")
        && expiry(token).is_none_or(|expiry| Timestamp::now() < expiry)
    {
        return credential(token);
    }
    let tokens = refresh(settings).await.context("cannot refresh the OIDC id-token")?;
    settings.extend(tokens.clone());
    let settings = settings.clone();
    if let Err(error) = save(context, &settings, &tokens) {
        tracing::warn!(
            error = format!("{error:#}"),
            "cannot save the new OIDC tokens, so kubectl may need a new login"
        );
    }
    credential(&tokens["id-token"])
}

fn settings_of(user: &mut AuthInfo) -> Result<&mut Settings> {
    let provider = user.auth_provider.as_mut().context("its user has no auth-provider any more")?;
    let name = &provider.name;
    ensure!(name == "oidc", "the auth-provider {name:?} is gone from kubectl too: use its vendor's exec plugin");
    Ok(&mut provider.config)
}

fn setting<'a>(settings: &'a Settings, name: &str) -> Option<&'a str> {
    settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
}

fn credential(token: &str) -> Result<Credential> {
    Ok(Credential { authorization: Some(bearer(token)?), identity: None, expires: expiry(token) })
}

fn expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_second((seconds as i64).saturating_sub(MARGIN)).ok()
}

/// Returns the new `id-token`, and the new `refresh-token` if there is one.
async fn refresh(settings: &Settings) -> Result<Settings> {
    let required = |name: &str| setting(settings, name).with_context(|| format!("there is no {name}: log in again"));
    let refresh_token = required("refresh-token")?;
    let client_id = required("client-id")?;
    let secret = setting(settings, "client-secret").unwrap_or_default();
    let discovery = format!("{}/.well-known/openid-configuration", required("idp-issuer-url")?.trim_end_matches('/'));

    let client = client(settings)?;
    let (status, provider) = ask(&client, Request::get(discovery).body(Bytes::new())?).await?;
    let endpoint = provider["token_endpoint"].as_str();
    let endpoint = endpoint.with_context(|| format!("the provider answered {status}, and named no token_endpoint"))?;

    let escape = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let post = || Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let form = format!("grant_type=refresh_token&refresh_token={}", escape(refresh_token));
    // Some providers want the client in a header and others in the form, so Go tries both.
    let in_header = post().header(AUTHORIZATION, basic(&escape(client_id), &escape(secret))?);
    let (mut status, mut reply) = ask(&client, in_header.body(form.clone().into())?).await?;
    if !status.is_success() {
        let secret = if secret.is_empty() { String::new() } else { format!("&client_secret={}", escape(secret)) };
        let form = format!("{form}&client_id={}{secret}", escape(client_id));
        (status, reply) = ask(&client, post().body(form.into())?).await?;
    }
    ensure!(status.is_success(), "the provider answered {status}: log in again");

    let token = |name: &str| reply[name].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
    let mut tokens = Settings::from([("id-token".into(), token("id_token").context("the provider sent no id_token")?)]);
    tokens.extend(token("refresh_token").map(|token| ("refresh-token".into(), token)));
    Ok(tokens)
}

fn client(settings: &Settings) -> Result<Client> {
    let field = "idp-certificate-authority";
    let pem = data_or_file(field, setting(settings, "idp-certificate-authority-data"), setting(settings, field))?;
    let certificates = pem.map(|pem| Certificates::from_pem(&pem)).transpose().context(field)?;
    let options = TlsOptions { trust: certificates.map(Trust::Only).unwrap_or_default(), ..TlsOptions::default() };
    Ok(Client::new(Connector::new(Tls::new(&options)?, Proxies::from_env())))
}

/// A reply that is not JSON is null.
async fn ask(client: &Client, request: Request<Bytes>) -> Result<(StatusCode, Value)> {
    let (head, body) = client.send(request).await.context("no answer from the provider")?.into_parts();
    let body = Limited::new(body, LONGEST_REPLY).collect().await.map_err(|cause| anyhow!("{cause}"))?;
    Ok((head.status, serde_json::from_slice(&body.to_bytes()).unwrap_or_default()))
}

/// Writes the tokens to the file that has the user, as kubectl does. Many providers accept a refresh token only once.
fn save(context: &Context, used: &Settings, tokens: &Settings) -> Result<()> {
    for file in context.files.iter().filter(|file| file.is_file()) {
        // Read from text, its relative paths stay as they are.
        let text = fs::read_to_string(file).with_context(|| file.display().to_string())?;
        let kubeconfig = Kubeconfig::from_yaml(text.trim_start_matches('\u{feff}'));
        let mut kubeconfig = kubeconfig.map_err(|error| unreadable(file, error))?;
        if let Some(entry) = kubeconfig.auth_infos.iter_mut().find(|entry| entry.name == context.user_name) {
            let stored = settings_of(entry.auth_info.get_or_insert_default())?;
            let is_same_login = ["idp-issuer-url", "client-id"].iter().all(|name| stored.get(*name) == used.get(*name));
            ensure!(is_same_login, "its user is now for another provider or client");
            stored.extend(tokens.clone());
            let text = bulkhead_yaml::to_string(&json!(kubeconfig));
            return replace(file, &text).with_context(|| file.display().to_string());
        }
    }
    Err(anyhow!("no file has the user"))
}

/// In one step, so that a crash cannot leave half a kubeconfig.
fn replace(file: &Path, text: &str) -> Result<()> {
    let file = file.canonicalize()?;
    let before = file.metadata()?;
    ensure!(!before.permissions().readonly(), "it is read-only");
    let mut staged = tempfile::NamedTempFile::new_in(file.parent().context("it is in no folder")?)?;
    std::os::unix::fs::fchown(&staged, Some(before.uid()), Some(before.gid()))?;
    staged.as_file().set_permissions(before.permissions())?;
    staged.write_all(text.as_bytes())?;
    staged.as_file().sync_all()?;
    staged.persist(file)?;
    Ok(())
}
