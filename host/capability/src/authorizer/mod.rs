//! Authorizes each of a plugin's requests against its grant, and is the only way to send one.

mod list_one;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::grant::Action;
use crate::{Confinement, Grant, HiddenSecrets, Limits, Rate, Rule};
use bulkhead_leader::WriteGate;
use bulkhead_runtime::cluster::{
    Backoff, CacheSpec, Caller, Client, Cluster, Error, ErrorKind, Excluded, Key, Kind, Parts, Reply, Request,
    Resource, Target, Verb,
};
use bulkhead_runtime::controller::Access;
use bulkhead_telemetry::metrics::METRICS;
use bulkhead_telemetry::usage::Usage;

/// How long one request keeps trying while the server answers 429, if the plugin's deadline allows.
const OVERLOAD_PATIENCE: Duration = Duration::from_secs(20);

/// One plugin's rights, and its connection to the cluster.
pub struct Authorizer {
    pub plugin: Arc<str>,
    pub grant: Grant,
    /// The grant has been narrowed by it already.
    pub confinement: Option<Confinement>,
    pub cluster: Arc<Cluster>,
    pub writes: Arc<WriteGate>,
    /// The server is to store none of its writes.
    pub dry_run: bool,
    /// Of the cluster, if that is not the host's own.
    pub cluster_name: Option<String>,
    pub hidden: HiddenSecrets,
    sent: AtomicU64,
    /// For its own requests.
    client: Client,
    caller: Arc<Caller>,
    usage: Arc<Usage>,
    rate: Rate,
    longest_reply: usize,
    overload_patience: Duration,
}

impl Authorizer {
    pub fn new(
        usage: Arc<Usage>,
        grant: Grant,
        caller: Caller,
        limits: &Limits,
        cluster: Arc<Cluster>,
        client: Client,
        writes: Arc<WriteGate>,
    ) -> Self {
        let rate = Rate::new(limits.requests_per_second, Duration::from_secs(1));
        Self {
            plugin: usage.plugin().into(),
            usage,
            hidden: HiddenSecrets::of(&grant),
            grant,
            confinement: None,
            cluster,
            client,
            writes,
            dry_run: false,
            cluster_name: None,
            sent: AtomicU64::new(0),
            caller: Arc::new(caller),
            rate,
            longest_reply: limits.reply_bytes(),
            overload_patience: OVERLOAD_PATIENCE.min(limits.timeout() / 2),
        }
    }

    /// A plugin in dry run takes no Lease, and needs none.
    pub fn in_dry_run(self) -> Self {
        Self { dry_run: true, writes: Arc::default(), ..self }
    }

    pub fn confined(self, confinement: Option<Confinement>) -> Self {
        Self { confinement, ..self }
    }

    /// For the same plugin in another cluster. Its Lease and its dry run hold there too, and its account does not.
    pub(crate) fn in_cluster(&self, name: &str, cluster: Arc<Cluster>, rules: Vec<Rule>, limits: &Limits) -> Self {
        let grant = Grant { rules, ..Grant::default() };
        let caller = self.caller.without_account();
        let client = cluster.client.clone();
        let new = Self::new(self.usage.clone(), grant, caller, limits, cluster, client, self.writes.clone());
        let confinement = self.confinement.as_ref().map(Confinement::in_other_cluster);
        Self { confinement, dry_run: self.dry_run, cluster_name: Some(name.into()), ..new }
    }

    /// How many of the plugin's requests it has sent.
    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    /// ` in cluster fleet/east`, or nothing at home.
    pub(crate) fn whereabouts(&self) -> String {
        self.cluster_name.as_ref().map(|name| format!(" in cluster {name}")).unwrap_or_default()
    }

    /// A kind that is not known costs a request, so one whose CRD was installed a moment ago is found.
    pub async fn discover(&self, kind: &Kind) -> Result<Option<Arc<Resource>>, Error> {
        if let Some(resource) = self.cluster.discovery.known(kind) {
            return Ok(Some(resource));
        }
        self.wait_turn().await;
        Box::pin(self.cluster.discovery.resolve(kind, Duration::ZERO)).await
    }

    pub async fn resolve(&self, kind: &Kind) -> Result<Arc<Resource>, Error> {
        let not_served = || Error::new(ErrorKind::KindNotServed, format_args!("the API server does not serve {kind}"));
        self.discover(kind).await?.ok_or_else(not_served)
    }

    /// `selected` is the name that a list's or a watch's field selector asks for.
    pub fn allows(&self, verb: Verb, target: &Target<'_>, selected: Option<&str>) -> Result<(), Error> {
        let plugin = &self.plugin;
        let verb = verb.as_str();
        let plural = &target.resource().plural;
        if target.subresource().is_some_and(|subresource| leads_elsewhere(plural, subresource)) {
            return Err(Error::new(
                ErrorKind::NotGranted,
                format_args!("plugin {plugin} may not {verb} {target}: no plugin may"),
            ));
        }
        self.check_not_hidden(verb, target, target.name().or(selected).unwrap_or_default())?;
        let with_subresource = target.subresource().map(|subresource| format!("{plural}/{subresource}"));
        let group = target.resource().kind.group();
        let resource = with_subresource.as_ref().unwrap_or(plural);
        let action = Action { verb, group, resource, name: target.name().or(selected), namespace: target.namespace() };
        if let Some(confinement) = &self.confinement {
            let outside = |error| {
                Error::new(ErrorKind::NotGranted, format_args!("plugin {plugin} may not {verb} {target}: {error}"))
            };
            if target.resource().namespaced {
                confinement.require(target.namespace().unwrap_or("all namespaces")).map_err(outside)?;
            } else if confinement.allows_cluster_scoped(&action) {
                return Ok(());
            }
        }
        if self.grant.allows(&action) {
            return Ok(());
        }
        let rule = Rule::from(&action);
        Err(Error::new(
            ErrorKind::NotGranted,
            format_args!("plugin {plugin} may not {verb} {target}: it must request {rule}"),
        ))
    }

    /// `name` is empty for a request that names no object.
    pub(crate) fn check_not_hidden(&self, verb: &str, target: &Target<'_>, name: &str) -> Result<(), Error> {
        if !target.resource().is_secrets() || !self.hidden.contains(&Key::new(target.namespace(), name)) {
            return Ok(());
        }
        let message = format!(
            "plugin {} may not {verb} {target}: it holds a credential of allow.http, or a kubeconfig of \
             allow.clusters, where `secretNames` or `readableSecrets` can change that",
            self.plugin
        );
        Err(Error::new(ErrorKind::NotGranted, message))
    }

    /// Whether this item of a list must not reach the plugin.
    pub(crate) fn hides(&self, resource: &Resource, item: &Parts<'_>) -> bool {
        resource.is_secrets() && item.key().is_ok_and(|key| self.hidden.contains(&key))
    }

    /// Like `allows`, and counts a refusal.
    pub fn require(&self, verb: Verb, target: &Target<'_>, selected: Option<&str>) -> Result<(), Error> {
        self.allows(verb, target, selected).map_err(|refusal| self.refuse(refusal.message))
    }

    /// A request of the plugin's own. There is no other way to make one, so none is unchecked.
    pub fn request(&self, verb: Verb, target: &Target<'_>, selected: Option<&str>) -> Result<Request, Error> {
        self.require(verb, target, selected)?;
        let request = Request::new(verb, target)?.query_if("dryRun", (self.dry_run && verb.writes()).then_some("All"));
        Ok(request.caller(&self.caller).gated(&self.writes).longest_reply(self.longest_reply))
    }

    pub fn require_watch(&self, spec: &CacheSpec) -> Result<(), Error> {
        if self.grant.shows_clusters_in(spec) {
            return Ok(());
        }
        let target = Target::collection(&spec.resource, spec.namespace.as_deref())?;
        [Verb::List, Verb::Watch].into_iter().try_for_each(|verb| self.require(verb, &target, spec.fields.name()))
    }

    /// For a cached read that found nothing. Outside the plugin's namespaces, that does not mean that there is nothing.
    pub fn require_visible(&self, namespace: Option<&str>) -> Result<(), Error> {
        let Some((confinement, namespace)) = self.confinement.as_ref().zip(namespace) else { return Ok(()) };
        confinement
            .require(namespace)
            .map_err(|error| self.refuse(format!("plugin {} may not read there: {error}", self.plugin)))
    }

    pub fn require_registry(&self, registry: &str) -> Result<(), Error> {
        let refusal =
            || format!("plugin {} may not read images from {registry}: it needs oci: [{registry:?}]", self.plugin);
        self.grant.allows_registry(registry).then_some(()).ok_or_else(|| self.refuse(refusal()))
    }

    pub fn require_verbosity(&self) -> Result<(), Error> {
        let refusal =
            || format!("plugin {} may not use the log level: it must request the verbosity capability", self.plugin);
        self.grant.verbosity.then_some(()).ok_or_else(|| self.refuse(refusal()))
    }

    pub(crate) fn refuse(&self, message: String) -> Error {
        METRICS.refusals.with_label_values(&[&self.plugin]).inc();
        Error::new(ErrorKind::NotGranted, message)
    }

    /// Waits until the plugin's request rate allows one more.
    pub async fn wait_turn(&self) {
        self.rate.take().await;
    }

    /// Sends a request when its turn comes. Only a 429 is repeated: the server has then done nothing.
    pub async fn send(&self, request: Request, target: &Target<'_>) -> Result<Reply, Error> {
        let request = Arc::new(request);
        let began = Instant::now();
        let mut backoff = Backoff::default();
        let error = loop {
            self.wait_turn().await;
            self.sent.fetch_add(1, Relaxed);
            self.usage.add_request(request.verb().as_str());
            let error = match self.client.send(request.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let delay = backoff.next(error.retry_after);
            if error.code != 429 || began.elapsed() + delay > self.overload_patience {
                break error;
            }
            tokio::time::sleep(delay).await;
        };
        Err(Box::pin(self.explain(error, request.verb(), target)).await)
    }

    async fn explain(&self, error: Error, verb: Verb, target: &Target<'_>) -> Error {
        let discovery = &self.cluster.discovery;
        let resource = target.resource();
        match (error.kind, target.subresource()) {
            // The server answers as if the object were missing, which a plugin would take for its deletion.
            (ErrorKind::NotFound | ErrorKind::KindNotServed, Some(subresource))
                if discovery.has_subresource(resource, subresource).await == Ok(false)
                    && discovery.known(&resource.kind).is_some() =>
            {
                Error::bad_request(format_args!("{resource} have no {subresource} subresource"))
            }
            (ErrorKind::KindNotServed, _) => {
                discovery.forget(&resource.kind);
                Error { message: format!("the API server does not serve {}", resource.kind), ..error }
            }
            // Only an accepted request's reply is read whole, and a refusal would tell the plugin that nothing changed.
            (ErrorKind::LimitExceeded, _) if verb.writes() => {
                Error::new(ErrorKind::OutcomeUnknown, format_args!("{error} (limits.replyBytes)"))
            }
            (ErrorKind::LimitExceeded, _) => Error { message: format!("{error} (limits.replyBytes)"), ..error },
            _ => error,
        }
    }

    /// Asks the API server whether the plugin's service account could do this itself.
    async fn review_account(&self, user: &str, verb: Verb, spec: &CacheSpec) -> Result<(), Error> {
        let reviews =
            Resource::new("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", false);
        let group = spec.resource.kind.group();
        let resource = &spec.resource.plural;
        let namespace = spec.namespace.as_deref();
        let name = spec.fields.name();
        let verb = verb.as_str();
        let attributes =
            json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        let request = Request::new(Verb::Create, &Target::collection(&reviews, None)?)?.caller(&self.caller);
        let reply = self
            .cluster
            .client
            .send(request.json(json!({"spec": {"resourceAttributes": attributes}}).to_string()))
            .await?;
        let review: Value = serde_json::from_str(&reply.body).map_err(|_| Error::unreadable("an access review"))?;
        if review["status"]["allowed"] == true {
            return Ok(());
        }
        let rule = Rule::from(&Action { verb, group, resource, name, namespace });
        let message = format!("{user} may not {verb} {spec}: bind it to a role with {rule}");
        Err(Error { code: 403, ..Error::new(ErrorKind::Forbidden, message) })
    }
}

/// Whether a request for this subresource would reach more than its object, whatever the grant says.
fn leads_elsewhere(plural: &str, subresource: &str) -> bool {
    match plural {
        // The server reads `namespaces/a/secrets` as all the Secrets in `a`.
        "namespaces" => !matches!(subresource, "status" | "finalize"),
        // These open a connection to a pod, a node or a service.
        _ => matches!(subresource, "attach" | "exec" | "portforward" | "proxy"),
    }
}

/// Watches are the host's and shared, so the API server never sees who reads them. This stands in for its check.
impl Access for Authorizer {
    fn review<'a>(&'a self, spec: &'a CacheSpec) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            self.require_watch(spec)?;
            if let Some(user) = self.caller.user().filter(|_| !self.grant.shows_clusters_in(spec)) {
                self.review_account(user, Verb::List, spec).await?;
                self.review_account(user, Verb::Watch, spec).await?;
            }
            self.cluster.client.share_warnings(&spec.resource.kind, &self.caller);
            Ok(())
        })
    }

    fn excluded_from(&self, spec: &CacheSpec) -> Excluded {
        if !spec.resource.is_secrets() || self.grant.shows_clusters_in(spec) {
            return Excluded::default();
        }
        self.hidden.within(spec.namespace.as_deref())
    }

    fn watchable_in(&self, group: &str) -> Vec<String> {
        let is_watchable = |rule: &Rule, resource: &str| {
            let name = rule.resource_names.first().map(String::as_str);
            let namespace = rule.namespaces.first().map(String::as_str);
            !resource.contains(['*', '/'])
                && self.grant.allows(&Action { verb: "watch", group, resource, name, namespace })
        };
        let named =
            self.grant.rules.iter().flat_map(|rule| rule.resources.iter().map(move |resource| (rule, resource)));
        named.filter(|(rule, resource)| is_watchable(rule, resource)).map(|(_, resource)| resource.clone()).collect()
    }
}
