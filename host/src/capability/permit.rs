//! The one check between a plugin and the cluster, and the one way past it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::grant::Action;
use super::{Grant, Limits, Rate, Rule};
use crate::cluster::lease::WriteGate;
use crate::cluster::{
    Backoff, Caller, Client, Cluster, Error, ErrorKind, Kind, Reply, Request, Resource, Source, Target, Verb,
};
use crate::controller::Access;
use crate::observe::metrics::METRICS;

/// How long one request keeps trying while the server answers 429, if the plugin's deadline allows.
const OVERLOAD_PATIENCE: Duration = Duration::from_secs(20);

/// One plugin's standing with the cluster.
pub struct Permit {
    pub plugin: Arc<str>,
    pub grant: Grant,
    pub cluster: Arc<Cluster>,
    pub writes: Arc<WriteGate>,
    /// The server is to store none of its writes.
    pub dry_run: bool,
    /// For its own requests.
    client: Client,
    caller: Arc<Caller>,
    rate: Rate,
    longest_reply: usize,
    overload_patience: Duration,
}

impl Permit {
    pub fn new(
        plugin: Arc<str>,
        grant: Grant,
        caller: Caller,
        limits: &Limits,
        cluster: Arc<Cluster>,
        client: Client,
        writes: Arc<WriteGate>,
    ) -> Self {
        let rate = Rate::new(limits.requests_per_second, Duration::from_secs(1));
        Self {
            plugin,
            grant,
            cluster,
            client,
            writes,
            dry_run: false,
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

    /// A kind that is not known costs a request, so one whose CRD was installed a moment ago is found.
    pub async fn discover(&self, kind: &Kind) -> Result<Option<Arc<Resource>>, Error> {
        if self.cluster.discovery.known(kind).is_none() {
            self.wait_turn().await;
        }
        self.cluster.discovery.resolve(kind, Duration::ZERO).await
    }

    pub async fn resolve(&self, kind: &Kind) -> Result<Arc<Resource>, Error> {
        let not_served = || Error::new(ErrorKind::KindNotServed, format_args!("the API server does not serve {kind}"));
        self.discover(kind).await?.ok_or_else(not_served)
    }

    /// `selected` is the name that a list's or a watch's field selector asks for.
    pub fn allows(&self, verb: Verb, target: &Target<'_>, selected: Option<&str>) -> Result<(), Error> {
        let (plugin, verb, plural) = (&self.plugin, verb.as_str(), &target.resource().plural);
        if target.subresource().is_some_and(|subresource| leads_elsewhere(plural, subresource)) {
            return Err(Error::new(
                ErrorKind::NotGranted,
                format_args!("plugin {plugin} may not {verb} {target}: no plugin may"),
            ));
        }
        let with_subresource = target.subresource().map(|subresource| format!("{plural}/{subresource}"));
        let (group, resource) = (target.resource().kind.group(), with_subresource.as_ref().unwrap_or(plural));
        let action = Action { verb, group, resource, name: target.name().or(selected), namespace: target.namespace() };
        if self.grant.allows(&action) {
            return Ok(());
        }
        let rule = Rule::from(&action);
        Err(Error::new(
            ErrorKind::NotGranted,
            format_args!("plugin {plugin} may not {verb} {target}: it must request {rule}"),
        ))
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

    pub fn require_watch(&self, source: &Source) -> Result<(), Error> {
        let target = Target::collection(&source.resource, source.namespace.as_deref())?;
        [Verb::List, Verb::Watch].into_iter().try_for_each(|verb| self.require(verb, &target, source.fields.name()))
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

    fn refuse(&self, message: String) -> Error {
        METRICS.refusals.with_label_values(&[&self.plugin]).inc();
        Error::new(ErrorKind::NotGranted, message)
    }

    /// Waits until the plugin's request rate allows one more.
    pub async fn wait_turn(&self) {
        self.rate.take().await;
    }

    /// Sends a request when its turn comes. Only a 429 is repeated: the server has then done nothing.
    pub async fn send(&self, request: Request, target: &Target<'_>) -> Result<Reply, Error> {
        let (began, mut backoff) = (Instant::now(), Backoff::default());
        let error = loop {
            self.wait_turn().await;
            METRICS.plugin_requests.with_label_values(&[&*self.plugin, request.verb().as_str()]).inc();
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
        Err(self.explain(error, request.verb(), target).await)
    }

    async fn explain(&self, error: Error, verb: Verb, target: &Target<'_>) -> Error {
        let (discovery, resource) = (&self.cluster.discovery, target.resource());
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
    async fn review_account(&self, user: &str, verb: Verb, source: &Source) -> Result<(), Error> {
        let reviews =
            Resource::new("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", false);
        let (group, resource) = (source.resource.kind.group(), &source.resource.plural);
        let (namespace, name, verb) = (source.namespace.as_deref(), source.fields.name(), verb.as_str());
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
        let message = format!("{user} may not {verb} {source}: bind it to a role with {rule}");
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
impl Access for Permit {
    fn review<'a>(&'a self, source: &'a Source) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            self.require_watch(source)?;
            if let Some(user) = self.caller.user() {
                self.review_account(user, Verb::List, source).await?;
                self.review_account(user, Verb::Watch, source).await?;
            }
            Ok(())
        })
    }
}
