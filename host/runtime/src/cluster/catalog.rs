//! What a cluster says that it serves, as plugins ask for it. [`Discovery`](super::Discovery) keeps only what the host
//! needs to address a kind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Client, Error, Request};

/// How long a document is kept, so that asking in each reconcile is cheap.
const LIFETIME: Duration = Duration::from_secs(5);
/// Of one document, and of all that are kept.
const MOST_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerVersion {
    pub major: u32,
    pub minor: u32,
    pub git_version: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiGroup {
    pub name: String,
    /// The preferred one comes first.
    pub api_versions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServedKind {
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub verbs: Vec<String>,
    pub subresources: Vec<String>,
}

pub struct Catalog {
    client: Client,
    /// By path. None for one that is not served.
    documents: Arc<Mutex<HashMap<String, Option<Arc<str>>>>>,
}

impl Catalog {
    pub(super) fn new(client: Client) -> Self {
        Self { client, documents: Arc::default() }
    }

    /// Here and below, `turn` is awaited if the answer takes a request.
    pub async fn version(&self, turn: impl Future<Output = ()>) -> Result<ServerVersion, Error> {
        let info: VersionInfo = self.read(Request::get("/version".into()), turn).await?.ok_or_else(unreadable)?;
        // Some distributions write `33+`.
        let number = |text: &str| text.trim_end_matches(|c: char| !c.is_ascii_digit()).parse().ok();
        let mut of_git = info.git_version.trim_start_matches('v').split('.').map(number);
        let numbers = number(&info.major).zip(number(&info.minor)).or_else(|| of_git.next()?.zip(of_git.next()?));
        let (major, minor) = numbers.ok_or_else(unreadable)?;
        Ok(ServerVersion { major, minor, git_version: info.git_version })
    }

    pub async fn groups(&self, turn: impl Future<Output = ()>) -> Result<Vec<ApiGroup>, Error> {
        let list: GroupList = self.read(Request::get("/apis".into()), turn).await?.ok_or_else(unreadable)?;
        let named = list.groups.into_iter().map(|Group { name, mut versions, preferred_version }| {
            versions.sort_by_key(|version| Some(version) != preferred_version.as_ref());
            ApiGroup { name, api_versions: versions.into_iter().map(|it| it.group_version).collect() }
        });
        Ok([ApiGroup { name: String::new(), api_versions: vec!["v1".into()] }].into_iter().chain(named).collect())
    }

    pub async fn kinds(&self, api_version: &str, turn: impl Future<Output = ()>) -> Result<Vec<ServedKind>, Error> {
        let list: Option<ResourceList> = self.read(Request::discovery(api_version)?, turn).await?;
        let mut kinds = Vec::new();
        let mut subresources = HashMap::<String, Vec<String>>::new();
        for Served { name, kind, namespaced, verbs, .. } in list.and_then(|list| list.resources).unwrap_or_default() {
            let verbs = verbs.unwrap_or_default();
            match name.split_once('/') {
                Some((plural, subresource)) => subresources.entry(plural.into()).or_default().push(subresource.into()),
                None => kinds.push(ServedKind { kind, plural: name, namespaced, verbs, subresources: Vec::new() }),
            }
        }
        kinds.iter_mut().for_each(|kind| kind.subresources = subresources.remove(&kind.plural).unwrap_or_default());
        kinds.sort_by(|one, other| one.kind.cmp(&other.kind));
        Ok(kinds)
    }

    async fn read<T: DeserializeOwned>(
        &self,
        request: Request,
        turn: impl Future<Output = ()>,
    ) -> Result<Option<T>, Error> {
        let path = request.uri.clone();
        let kept = self.documents.lock().get(&path).cloned();
        let document = match kept {
            Some(document) => document,
            None => {
                turn.await;
                let document = match self.client.send(request.longest_reply(MOST_BYTES)).await {
                    Ok(reply) => Some(reply.body.into()),
                    Err(error) if error.code == 404 => None,
                    Err(error) => return Err(error),
                };
                self.keep(path, document.clone());
                document
            }
        };
        document.map(|json| serde_json::from_str(&json).map_err(|_| unreadable())).transpose()
    }

    fn keep(&self, path: String, document: Option<Arc<str>>) {
        let mut documents = self.documents.lock();
        if documents.values().chain([&document]).flatten().map(|json| json.len()).sum::<usize>() > MOST_BYTES {
            return;
        }
        documents.insert(path.clone(), document);
        let documents = self.documents.clone();
        self.client.runtime().spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            documents.lock().remove(&path);
        });
    }
}

fn unreadable() -> Error {
    Error::unreadable("a discovery document")
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VersionInfo {
    major: String,
    minor: String,
    git_version: String,
}

#[derive(Deserialize)]
struct GroupList {
    groups: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Group {
    #[serde(default)]
    name: String,
    pub versions: Vec<Version>,
    preferred_version: Option<Version>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Version {
    pub group_version: String,
}

#[derive(Default, Deserialize)]
pub(super) struct ResourceList {
    pub resources: Option<Vec<Served>>,
}

#[derive(Deserialize)]
pub(super) struct Served {
    pub name: String,
    pub kind: String,
    pub namespaced: bool,
    pub verbs: Option<Vec<String>>,
    #[serde(rename = "shortNames")]
    pub short_names: Option<Vec<String>>,
}

#[cfg(test)]
mod tests {
    use std::future::ready;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use http_body_util::{BodyExt, Full};
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::ErrorKind;

    fn catalog(code: u16, body: Value) -> (Catalog, Arc<AtomicUsize>) {
        let requests = Arc::new(AtomicUsize::new(0));
        let counted = requests.clone();
        let client = Client::with_handler(move |_| {
            counted.fetch_add(1, Relaxed);
            let body = Full::from(body.to_string()).map_err(|never| match never {}).boxed();
            Box::pin(ready(http::Response::builder().status(code).body(body).unwrap()))
        });
        (Catalog::new(client), requests)
    }

    #[tokio::test(start_paused = true)]
    async fn a_version_is_read_as_distributions_write_it_and_kept_for_a_few_seconds() {
        for (major, minor) in [("1", "33+"), ("", "")] {
            let (catalog, requests) = catalog(200, json!({"major": major, "minor": minor, "gitVersion": "v1.33.2-x"}));
            let wanted = ServerVersion { major: 1, minor: 33, git_version: "v1.33.2-x".into() };
            for (pause, count) in [(0, 1), (4, 1), (2, 2)] {
                tokio::time::sleep(Duration::from_secs(pause)).await;
                assert_eq!(catalog.version(ready(())).await.as_ref(), Ok(&wanted));
                assert_eq!(requests.load(Relaxed), count);
            }
        }
    }

    #[tokio::test]
    async fn a_version_that_is_not_served_has_no_kinds_and_one_that_is_down_fails() {
        assert_eq!(catalog(404, json!({})).0.kinds("a.test/v1", ready(())).await, Ok(Vec::new()));
        let down = catalog(503, json!({})).0.kinds("a.test/v1", ready(())).await;
        assert_eq!(down.unwrap_err().kind, ErrorKind::Unavailable);
    }
}
