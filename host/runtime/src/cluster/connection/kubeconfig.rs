//! Finds the context to use, in kubeconfig files or in the pod.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_net::{Certificates, Endpoint, Proxies, Trust};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use kube::config::{AuthInfo, Cluster, Config, Kubeconfig, KubeconfigError};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const HEADER_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const PATH_FIELDS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

/// A cluster and a user. A field that the file leaves empty is None.
#[derive(Default)]
pub(super) struct Context {
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub user_name: String,
    pub namespace: String,
    /// None in a pod.
    pub files: Vec<PathBuf>,
    name: String,
    /// The cluster and the user as they were read, to tell whether the files have changed.
    as_read: Value,
}

impl Context {
    /// None if nothing names a kubeconfig that exists.
    pub fn find(file: Option<&Path>, name: Option<&str>) -> Result<Option<Self>> {
        let files = file.map_or_else(default_files, |file| vec![file.into()]);
        let kubeconfig = merge(&files)?;
        if file.is_none() && name.is_none() && kubeconfig.clusters.is_empty() && kubeconfig.current_context.is_none() {
            return Ok(None);
        }
        let name = name.or(kubeconfig.current_context.as_deref());
        Self::select(&kubeconfig, name.context("it has no current-context: set one, or pass --context")?, files)
            .map(Some)
    }

    pub fn of_pod() -> Result<Self> {
        let advice =
            "no cluster is configured: pass --kubeconfig, set KUBECONFIG to a file that exists, or run in a pod";
        let config = Config::incluster().context(advice)?;
        let cluster = Cluster {
            server: Some(config.cluster_url.to_string()),
            certificate_authority: config.root_cert_file.map(|file| file.display().to_string()),
            ..Cluster::default()
        };
        Ok(Self { cluster, user: config.auth_info, namespace: config.default_namespace, ..Self::default() })
    }

    /// For entries that name no file.
    pub fn inline(cluster: Cluster, user: AuthInfo) -> Self {
        Self { cluster, user, ..Self::default() }
    }

    fn select(kubeconfig: &Kubeconfig, name: &str, files: Vec<PathBuf>) -> Result<Self> {
        let context = kubeconfig.contexts.iter().find(|it| it.name == name).and_then(|it| it.context.as_ref());
        let context = context.with_context(|| format!("it has no context {name:?}"))?;
        let cluster = kubeconfig.clusters.iter().find(|it| it.name == context.cluster);
        let cluster = cluster.and_then(|it| it.cluster.as_ref());
        let cluster = tidy(cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?)?;
        let user_name = context.user.clone().unwrap_or_default();
        let user = kubeconfig.auth_infos.iter().find(|it| it.name == user_name).and_then(|it| it.auth_info.as_ref());
        let user = user.map(tidy).transpose()?.unwrap_or_default();
        let namespace = context.namespace.clone().filter(|it| !it.is_empty()).unwrap_or("default".into());
        Ok(Self { as_read: json!([cluster, user]), cluster, user, user_name, namespace, files, name: name.into() })
    }

    /// Takes up what a new login has written to the files. The host stays with its context and its server, so that
    /// `kubectl config use-context` never moves it, and with whom it impersonates. It passes over a logout, since an
    /// anonymous host would get no further 401 to make it look again.
    pub fn read_again(&mut self) {
        // A pipe can be read only once.
        if self.files.iter().all(|file| file.is_file())
            && let Ok(fresh) = merge(&self.files).and_then(|it| Self::select(&it, &self.name, self.files.clone()))
            && fresh.cluster.server == self.cluster.server
            && fresh.impersonation().ok() == self.impersonation().ok()
            && fresh.as_read[1] != json!({})
            && fresh.as_read != self.as_read
        {
            *self = fresh;
        }
    }

    pub fn url(&self) -> Result<Uri> {
        let Self { cluster, user, .. } = self;
        let server = cluster.server.as_deref().context("its cluster has no server")?;
        let certificates = [
            &cluster.certificate_authority,
            &cluster.certificate_authority_data,
            &user.client_certificate,
            &user.client_certificate_data,
        ];
        let has_tls = certificates.iter().any(|it| it.is_some()) || cluster.insecure_skip_tls_verify == Some(true);
        let scheme = match has_tls {
            _ if server.contains("://") => "",
            true => "https://",
            false => "http://",
        };
        let url = format!("{scheme}{server}").parse().ok().filter(|url| Endpoint::of(url).is_ok());
        url.context("its server is not a URL such as https://api.example:6443")
    }

    pub fn proxies(&self) -> Proxies {
        match &self.cluster.proxy_url {
            Some(url) => Proxies::always(url),
            // A pod's variables are there for registries. Its own cluster's address means nothing to a proxy.
            None if self.files.is_empty() => Proxies::default(),
            None => Proxies::from_env(),
        }
    }

    /// This reads the CA's file, if it has one.
    pub fn trust(&self) -> Result<Trust> {
        let Cluster { certificate_authority: file, certificate_authority_data: data, .. } = &self.cluster;
        let pem = data_or_file("certificate-authority", data.as_deref(), file.as_deref())?;
        if self.cluster.insecure_skip_tls_verify == Some(true) {
            ensure!(pem.is_none(), "it has both a certificate-authority and insecure-skip-tls-verify: remove one");
            return Ok(Trust::Anyone);
        }
        let certificates = pem.map(|pem| Certificates::from_pem(&pem)).transpose().context("certificate-authority")?;
        Ok(certificates.map(Trust::Only).unwrap_or_default())
    }

    /// The headers for `as`, `as-uid`, `as-groups` and `as-user-extra`.
    pub fn impersonation(&self) -> Result<HeaderMap> {
        let user = &self.user;
        let mut headers = HeaderMap::new();
        let mut add = |name: &str, value: &String| -> Result<()> {
            let value = HeaderValue::try_from(value).context("whom it impersonates does not fit into a header")?;
            headers.append(HeaderName::try_from(format!("impersonate-{name}"))?, value);
            Ok(())
        };
        user.impersonate.iter().try_for_each(|name| add("user", name))?;
        user.impersonate_uid.iter().try_for_each(|uid| add("uid", uid))?;
        user.impersonate_groups.iter().flatten().try_for_each(|group| add("group", group))?;
        for (key, values) in user.impersonate_user_extra.iter().flatten() {
            let name = format!("extra-{}", utf8_percent_encode(key, HEADER_NAME));
            values.iter().try_for_each(|value| add(&name, value))?;
        }
        Ok(headers)
    }
}

/// The content of `<field>-data`, or else of the file that `<field>` names.
pub(super) fn data_or_file(field: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>> {
    match (data, file) {
        (Some(data), _) => {
            let unwrapped: String = data.split_whitespace().collect();
            BASE64_STANDARD.decode(unwrapped).map(Some).map_err(|_| anyhow!("{field}-data is not base64"))
        }
        (None, Some(file)) => fs::read(file).map(Some).with_context(|| format!("cannot read the {field} {file}")),
        (None, None) => Ok(None),
    }
}

fn default_files() -> Vec<PathBuf> {
    let mut files = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    // One that may exist, in a folder that cannot be read, is kept and then reported.
    files.retain(|file| file.try_exists().unwrap_or(true));
    files
}

/// The first file that sets something wins.
fn merge(files: &[PathBuf]) -> Result<Kubeconfig> {
    files.iter().try_fold(Kubeconfig::default(), |merged, file| {
        ensure!(!has_half_a_character(file), "{} is UTF-16 with a stray byte: save it as UTF-8", file.display());
        let next = Kubeconfig::read_from(file).map_err(|error| unreadable(file, error))?;
        let current_context = next.current_context.filter(|name| !name.is_empty());
        Ok(merged.merge(Kubeconfig { current_context, kind: None, api_version: None, ..next })?)
    })
}

/// kube panics on such a file.
fn has_half_a_character(file: &Path) -> bool {
    let is_cut = |bytes: Vec<u8>| bytes.len() % 2 == 1 && matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    file.is_file() && fs::read(file).is_ok_and(is_cut)
}

pub(super) fn unreadable(file: &Path, error: KubeconfigError) -> anyhow::Error {
    let file = file.display();
    match error {
        // The parser's own text quotes the file, which holds credentials.
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
            anyhow!("{file} is malformed{line}")
        }
        KubeconfigError::ReadConfig(cause, _) => anyhow!("cannot read {file}: {cause}"),
        other => anyhow!("{file}: {other}"),
    }
}

/// Go takes an empty string for none.
fn tidy<T: Serialize + DeserializeOwned>(entry: &T) -> Result<T> {
    let mut fields = json!(entry);
    fields.as_object_mut().into_iter().for_each(|fields| {
        // kube has by now joined an empty path to the kubeconfig's folder.
        let is_blank = |name: &str, text: &str| text.is_empty() || PATH_FIELDS.contains(&name) && text.ends_with('/');
        fields.retain(|name, value| !value.as_str().is_some_and(|text| is_blank(name, text)));
    });
    Ok(serde_json::from_value(fields)?)
}
