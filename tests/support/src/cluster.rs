//! One test's view of a control plane.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use bulkhead_control_plane::{Admin, ControlPlane, Options, find_program, named};
use http::Method;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{RawRequests, Requests, eventually, matches};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ACCOUNT: &str = "bulkhead";
const AUDITED: Options =
    Options { audit_log: true, garbage_collector: false, client_ca: None, without_watch_cache: false };

/// Never dropped: its processes and files go when the test binary ends.
static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();

enum Plane {
    Shared(&'static ControlPlane),
    Own(Box<ControlPlane>),
}

impl Deref for Plane {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        match self {
            Self::Shared(plane) => plane,
            Self::Own(plane) => plane,
        }
    }
}

/// A control plane, a fresh namespace in it, and a service account there that this test's hosts run as.
///
/// It is also an [`Admin`]: `cluster.apply(..)`, `cluster.get(..)`.
pub struct Cluster {
    plane: Plane,
    admin: Admin,
    namespace: String,
}

impl Cluster {
    /// Joins the control plane that tests share, which costs next to nothing.
    ///
    /// Other tests' objects and hosts are there too, and nothing is cleaned up or garbage collected. So share only if
    /// the plugin is confined to this test's namespace, or to kinds that no other test uses.
    pub async fn shared() -> Self {
        let plane = SHARED.get_or_try_init(|| ControlPlane::start(AUDITED)).await.expect("a control plane");
        Self::join(Plane::Shared(plane)).await
    }

    /// Starts a control plane for this test alone, which costs a few seconds.
    pub async fn own() -> Self {
        Self::own_with(AUDITED).await
    }

    /// Like [`Self::own`], with the garbage collector or without the audit log.
    pub async fn own_with(options: Options) -> Self {
        Self::join(Plane::Own(Box::new(ControlPlane::start(options).await.expect("a control plane")))).await
    }

    async fn join(plane: Plane) -> Self {
        let cluster = Self { admin: plane.admin().expect("a client"), plane, namespace: unique("test") };
        cluster.create_account().await.expect("a service account");
        let mut binding = named(RBAC, "ClusterRoleBinding", "", &cluster.namespace);
        binding["roleRef"] =
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": cluster.namespace});
        binding["subjects"] = json!([{"kind": "ServiceAccount", "namespace": cluster.namespace, "name": ACCOUNT}]);
        cluster.apply(&binding).await.expect("a role binding");
        cluster.grant(&[json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]})]).await;
        cluster
    }

    /// This test's namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// An object in this test's namespace, with only what names it.
    pub fn named(&self, api_version: &str, kind: &str, name: &str) -> Value {
        named(api_version, kind, &self.namespace, name)
    }

    /// An object in this test's namespace with further `fields`, which may add to its `metadata`.
    pub fn object(&self, api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
        fields["apiVersion"] = api_version.into();
        fields["kind"] = kind.into();
        fields["metadata"]["namespace"] = self.namespace().into();
        fields["metadata"]["name"] = name.into();
        fields
    }

    /// Waits until the object that a pattern names [`matches`] it, and returns the object.
    #[track_caller]
    pub fn expect(&self, pattern: &Value) -> impl Future<Output = Value> {
        eventually("an object is as expected", async move || {
            let found = async {
                let object = self.get(pattern).await?.context("it does not exist")?;
                matches(&object, pattern).map(|()| object)
            };
            found.await.with_context(|| format!("{} {}", pattern["kind"], pattern["metadata"]["name"]))
        })
    }

    /// Waits until an object is gone.
    #[track_caller]
    pub fn expect_absent(&self, object: &Value) -> impl Future<Output = ()> {
        eventually("an object is gone", async move || {
            let found = self.get(object).await?.unwrap_or_default();
            ensure!(found.is_null(), "it is {found}");
            Ok(())
        })
    }

    /// What this test's hosts have asked of the API server so far, from its audit log.
    pub fn requests(&self) -> Requests {
        Requests::from_audit_log(&self.plane.audit_log().expect("the audit log is on"), &self.user())
    }

    /// Replaces the RBAC rules of this test's hosts, which at first may do anything, and waits until they are in force.
    pub async fn grant(&self, rules: &[Value]) {
        // The authorizer has the new role once it allows a path that only the new role lists.
        let marker = unique("/granted");
        let mut role = named(RBAC, "ClusterRole", "", &self.namespace);
        role["rules"] = [rules, &[json!({"nonResourceURLs": [marker], "verbs": ["get"]})]].concat().into();
        self.apply(&role).await.expect("valid rules");
        let review = json!({"spec": {"user": self.user(), "nonResourceAttributes": {"path": marker, "verb": "get"}}});
        eventually("the rules are in force", async || {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            let answer = self.request(Method::POST, path, Some(&review)).await?.success()?;
            matches(&answer, &json!({"status": {"allowed": true}}))
        })
        .await;
    }

    /// Replaces the hosts' token file and revokes the old token, which the server remembers for up to ten seconds.
    pub async fn rotate_token(&self) {
        self.delete(&self.named("v1", "ServiceAccount", ACCOUNT)).await.expect("the old account");
        self.create_account().await.expect("a new account");
    }

    /// The file from which this test's hosts read their token.
    pub fn token_file(&self) -> PathBuf {
        self.plane.folder().join(format!("{}.token", self.namespace))
    }

    /// The user that this test's hosts are to the API server.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{ACCOUNT}", self.namespace)
    }

    /// `kubectl`, as the administrator and in this test's namespace.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(find_program("kubectl").expect("kubectl"));
        command.env("KUBECONFIG", self.plane.admin_kubeconfig());
        command.env("KUBECACHEDIR", self.plane.folder().join("kubectl-cache")).args(["--namespace", &self.namespace]);
        command
    }

    /// The control plane.
    pub fn plane(&self) -> &ControlPlane {
        &self.plane
    }

    /// The control plane, to restart or restore it. It must be this test's own.
    pub fn plane_mut(&mut self) -> &mut ControlPlane {
        match &mut self.plane {
            Plane::Own(plane) => plane,
            Plane::Shared(_) => panic!("other tests use this control plane: take `Cluster::own()`"),
        }
    }

    async fn create_account(&self) -> Result<()> {
        let account = self.named("v1", "ServiceAccount", ACCOUNT);
        self.apply(&account).await?;
        let path = format!("{}/token", self.path(&account).await?);
        let wish = json!({"spec": {"expirationSeconds": 86_400}});
        let issued = self.request(Method::POST, &path, Some(&wish)).await?.success()?;
        let staged = self.token_file().with_extension("new");
        std::fs::write(&staged, issued["status"]["token"].as_str().context("no token was issued")?)?;
        Ok(std::fs::rename(staged, self.token_file())?)
    }
}

impl Deref for Cluster {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.admin
    }
}

fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}
