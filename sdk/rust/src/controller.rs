//! Declaring a controller.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cluster::{OWNER_ANNOTATION, OWNER_UID_LABEL};
use crate::departure::Holder;
use crate::finalizer::Guard;
use crate::json::decode;
use crate::wit::manifest;
use crate::{Action, Context, Error, Key, Resource, ResourceType, Result, Rule, Selector, Verb, Watch, departure};

/// It gets the JSON of the key's object, if the controller has a primary kind and there is one.
type Reconcile = dyn Fn(&Context, Option<&[u8]>) -> Result<Action>;

/// The objects that a controller's runs are about.
struct Primary {
    resource: ResourceType,
    watch: String,
}

/// A work queue, the watches that feed it and the function that works it off.
#[must_use]
pub struct Controller {
    pub(crate) name: String,
    reconcile: Box<Reconcile>,
    primary: Option<Primary>,
    guard: Option<Guard>,
    pub(crate) watches: Vec<Watch>,
    pub(crate) remote_watches: Vec<Watch>,
    keys: Vec<Key>,
    rules: Vec<Rule>,
    remote_rules: Vec<Rule>,
    concurrency: Option<u32>,
    every_replica: bool,
    /// Why the plugin is to be refused.
    mistake: Option<Error>,
}

impl Controller {
    /// A controller of the objects of `T`. `reconcile` gets each from the cache, and is not called for one that is
    /// gone: clean up through owner references or [`with_finalizer`](Self::with_finalizer).
    ///
    /// The name, of lower-case letters, digits and `-`, is part of the controller's field manager: keep it stable.
    pub fn of<T>(name: &str, reconcile: impl Fn(&Context, T) -> Result<Action> + 'static) -> Self
    where
        T: Resource + DeserializeOwned,
    {
        Self::of_watch(name, Watch::of::<T>(), reconcile)
    }

    /// Like [`of`](Self::of), with a narrower watch of `T`.
    ///
    /// An object that leaves the watch's selectors counts as gone, and [`with_finalizer`](Self::with_finalizer) cleans up
    /// after it. A finalizer that `reconcile` added stays, and `reconcile` gets the object again once it is being deleted.
    pub fn of_watch<T>(name: &str, watch: Watch, reconcile: impl Fn(&Context, T) -> Result<Action> + 'static) -> Self
    where
        T: Resource + DeserializeOwned,
    {
        let primary = Primary { resource: T::resource_type(), watch: watch.name.clone() };
        let controller = Self::running(name, move |cx, json| match json {
            Some(json) => reconcile(cx, decode(json)?),
            None => Ok(Action::Done),
        });
        Self { primary: Some(primary), ..controller.watch(watch.key_by_object()) }
    }

    /// A controller of bare keys, which come from its [`watch`](Self::watch)es' key sources, from
    /// [`key`](Self::key) and from [`Context::enqueue`].
    pub fn new(name: &str, reconcile: impl Fn(&Context) -> Result<Action> + 'static) -> Self {
        Self::running(name, move |cx, _| reconcile(cx))
    }

    fn running(name: &str, reconcile: impl Fn(&Context, Option<&[u8]>) -> Result<Action> + 'static) -> Self {
        Self {
            name: name.into(),
            reconcile: Box::new(reconcile),
            primary: None,
            guard: None,
            watches: Vec::new(),
            keys: Vec::new(),
            rules: Vec::new(),
            remote_watches: Vec::new(),
            remote_rules: Vec::new(),
            concurrency: None,
            every_replica: false,
            mistake: None,
        }
    }

    /// Adds a watch.
    pub fn watch(mut self, watch: Watch) -> Self {
        self.watches.push(watch);
        self
    }

    /// Watches `Child`, runs the owner that controls a changed one, and requests the permission to create, patch and
    /// delete them. It also requests `update` on the owner's `finalizers`, with which a foreground deletion of the
    /// owner waits for the children that [`ensure`](crate::Api::ensure) makes.
    pub fn owns<Child: Resource>(mut self) -> Self {
        let mut watch = Watch::of::<Child>();
        if let Some(Primary { resource: owner, watch: name }) = &self.primary
            && let Some(owners) = self.watch_named(name)
        {
            let finalizers = Rule::new(owner.kind.group(), [owner.plural.clone()], &[Verb::Update]);
            self.rules.push(owners.narrow(finalizers.subresource("finalizers")));
            watch = watch.key_by_controller_kind(owner.kind.clone());
        }
        self.watch(watch).may::<Child>(&[Verb::Create, Verb::Patch, Verb::Delete])
    }

    /// Guards the controller's objects with a finalizer, and requests the permission to patch them.
    ///
    /// The reconcile function runs only once the finalizer is stored. For an object that is being deleted `cleanup`
    /// runs instead, and the finalizer is removed when it returns [`Action::Done`]. Either may run any number of times.
    /// `cleanup` also runs for an object that leaves the selectors of the controller's watch.
    ///
    /// ```no_run
    /// # use bulkhead_sdk::prelude::*;
    /// # fn archive(_: &Context, _: ConfigMap) -> Result<Action> { Ok(Action::Done) }
    /// // An owner reference cannot reach into another namespace.
    /// fn delete_copy(cx: &Context, original: &mut ConfigMap) -> Result<Action> {
    ///     let copy = ObjectMeta::of(&Key::new("archive", &original.metadata.uid));
    ///     cx.api::<ConfigMap>().delete(&copy)?;
    ///     Ok(Action::Done)
    /// }
    ///
    /// let controller = Controller::of("archive", archive)
    ///     .with_finalizer("example.com/archive", delete_copy)
    ///     .rule(Rule::on::<ConfigMap>(&[Verb::Create, Verb::Patch, Verb::Delete]).namespaces(["archive"]));
    /// ```
    pub fn with_finalizer<T>(
        mut self,
        finalizer: &str,
        cleanup: impl Fn(&Context, &mut T) -> Result<Action> + 'static,
    ) -> Self
    where
        T: Resource + Serialize + DeserializeOwned,
    {
        let resource = T::resource_type();
        let Some(watch) = self.watches.iter().find(|watch| watch.is_primary() && watch.kind == resource.kind) else {
            let kind = resource.kind.kind;
            return self.mistaken(format!("the finalizer {finalizer} is for a {kind}, which is not its primary kind"));
        };
        if self.guard.is_some() {
            return self.mistaken(format!("the finalizer {finalizer} is its second, and it can have only one"));
        }
        let verbs: &[Verb] = if watch.can_be_left() { &[Verb::Get, Verb::Patch] } else { &[Verb::Patch] };
        self.rules.push(watch.narrow(Rule::on::<T>(verbs)));
        self.primary = Some(Primary { resource, watch: watch.name.clone() });
        Self { guard: Some(Guard::new(finalizer, cleanup)), ..self }
    }

    /// Adds a key that always exists and runs at start: a singleton, or a periodic job if it requeues.
    pub fn key(mut self, key: Key) -> Self {
        self.keys.push(key);
        self
    }

    /// Requests verbs on `T` in the whole cluster. Watches request their own.
    pub fn may<T: Resource>(self, verbs: &[Verb]) -> Self {
        self.rule(Rule::on::<T>(verbs))
    }

    /// Requests the permission to patch the status of `T`.
    pub fn may_set_status<T: Resource>(self) -> Self {
        self.rule(Rule::on::<T>(&[Verb::Patch]).subresource("status"))
    }

    /// Requests the permission to record events.
    pub fn may_emit_events(self) -> Self {
        self.rule(Rule::new("", ["events"], &[Verb::Create, Verb::Patch]))
    }

    /// Requests any permission. All of a plugin's controllers share what each requests.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Adds a watch in each [other cluster](crate::Cluster) that the controller opens.
    pub fn watch_remote(mut self, watch: Watch) -> Self {
        self.remote_watches.push(watch);
        self
    }

    /// Like [`owns`](Self::owns), for children in other clusters. No garbage collector can see their owner, so
    /// [delete them](crate::Cluster::delete_children) in a [finalizer](Self::with_finalizer).
    pub fn owns_remote<Child: Resource>(self) -> Self {
        let children = Watch::of::<Child>().labels(Selector::new().has(OWNER_UID_LABEL));
        self.watch_remote(children.key_by_annotation(OWNER_ANNOTATION)).may_remote::<Child>(&[
            Verb::Create,
            Verb::Patch,
            Verb::Delete,
        ])
    }

    /// Requests verbs on `T` in each other cluster that the plugin opens. Watches request their own.
    pub fn may_remote<T: Resource>(self, verbs: &[Verb]) -> Self {
        self.remote_rule(Rule::on::<T>(verbs))
    }

    /// Requests any permission in each other cluster that the plugin opens.
    pub fn remote_rule(mut self, rule: Rule) -> Self {
        self.remote_rules.push(rule);
        self
    }

    /// How many keys may run at once. The default is 4.
    pub fn concurrency(self, keys: u32) -> Self {
        Self { concurrency: Some(keys), ..self }
    }

    /// Runs on standby replicas too, where writes fail with [`NotLeader`](crate::ErrorKind::NotLeader).
    pub fn on_every_replica(self) -> Self {
        Self { every_replica: true, ..self }
    }

    fn mistaken(self, message: String) -> Self {
        Self { mistake: Some(Error::msg(message)), ..self }
    }

    pub(crate) fn watch_named(&self, name: &str) -> Option<&Watch> {
        self.watches.iter().find(|watch| watch.name == name)
    }

    pub(crate) fn run(&self, cx: &Context) -> Result<Action> {
        let Some(primary) = &self.primary else { return (self.reconcile)(cx, None) };
        let object = cx.watch::<()>(&primary.watch).get_json(cx.key())?;
        let clean_up = |json: &[u8]| match &self.guard {
            Some(guard) => guard.clean_up(cx, json),
            None => (self.reconcile)(cx, Some(json)),
        };
        if object.is_none()
            && self.watch_that_could_strand(&cx.plugin.rules).is_some()
            && let Some(holder) = self.holder()
            && let Some(action) = holder.run(cx, clean_up)?
        {
            return Ok(action);
        }
        match (object, &self.guard) {
            (Some(json), Some(guard)) => guard.run(cx, json, |json| (self.reconcile)(cx, Some(json))),
            (object, _) => (self.reconcile)(cx, object.as_deref()),
        }
    }

    /// A controller that looks once, at each start, for the objects that have left this one's watch unseen.
    ///
    /// It is not a key of this controller, because there its lists would be triggers.
    pub(crate) fn finder_of_stranded(&self, rules: &[Rule]) -> Option<Self> {
        self.watch_that_could_strand(rules)?;
        let name = self.name.clone();
        let finder = Self::new(&format!("{name:.39}-unselected"), move |cx| departure::find_all(cx, &name));
        Some(finder.key(Key::named("all")))
    }

    /// The primary watch, if an object could leave it with a finalizer from a plugin that has these rules.
    pub(crate) fn watch_that_could_strand(&self, rules: &[Rule]) -> Option<&Watch> {
        let Primary { resource, watch } = self.primary.as_ref()?;
        let may_patch = rules.iter().any(|rule| rule.allows_some(Verb::Patch, resource));
        self.watch_named(watch).filter(|watch| may_patch && watch.can_be_left())
    }

    pub(crate) fn holder(&self) -> Option<Holder<'_>> {
        let Primary { resource, watch } = self.primary.as_ref()?;
        let guard = self.guard.as_ref().map(|guard| &*guard.finalizer);
        Some(Holder { controller: &self.name, watch: self.watch_named(watch)?, resource, guard })
    }

    /// All that it requests, for its watches too.
    pub(crate) fn rules(&self) -> impl Iterator<Item = Rule> {
        self.watches.iter().filter_map(Watch::rule).chain(self.rules.iter().cloned())
    }

    /// Likewise for other clusters.
    pub(crate) fn remote_rules(&self) -> impl Iterator<Item = Rule> {
        self.remote_watches.iter().filter_map(Watch::rule).chain(self.remote_rules.iter().cloned())
    }

    pub(crate) fn declare(&self, manifest: &manifest::Manifest) -> Result<()> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }
        let controller = manifest::Controller::new(&self.name);
        for watch in &self.watches {
            controller.add_watch(watch.to_wit()?);
        }
        for watch in &self.remote_watches {
            controller.add_remote_watch(watch.to_wit()?);
        }
        for key in &self.keys {
            controller.add_key(&key.to_wit());
        }
        if let Some(keys) = self.concurrency {
            controller.set_concurrency(keys);
        }
        if self.every_replica {
            controller.run_on_every_replica();
        }
        manifest.add_controller(controller);
        for rule in self.rules() {
            manifest.request_rule(&rule.to_wit()?);
        }
        for rule in self.remote_rules() {
            manifest.request_remote_rule(&rule.to_wit()?);
        }
        for watch in self.watches.iter().filter(|watch| watch.is_of_clusters) {
            manifest.request_capability("clusters", watch.namespaces.as_deref().unwrap_or_default());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{ConfigMap, Secret};

    fn maps() -> Controller {
        Controller::of_watch("maps", Watch::of::<ConfigMap>().namespaces(["shop"]), |_, _: ConfigMap| Ok(Action::Done))
    }

    #[test]
    fn a_finalizer_requests_patch_on_what_is_watched_and_no_more() {
        let guarded = maps().with_finalizer("example.com/guard", |_, _: &mut ConfigMap| Ok(Action::Done));
        let may_patch = |namespace| {
            guarded.rules().any(|rule| rule.allows(Verb::Patch, &ConfigMap::resource_type(), &Key::new(namespace, "a")))
        };
        assert!(may_patch("shop") && !may_patch("bank"));
    }

    #[test]
    fn only_a_controller_that_could_strand_a_finalizer_looks_for_one() {
        let looks = |watch: Watch, verb| {
            let controller = Controller::of_watch("maps", watch, |_, _: ConfigMap| Ok(Action::Done));
            controller.finder_of_stranded(&[Rule::on::<ConfigMap>(&[verb])]).is_some()
        };
        let labelled = Watch::of::<ConfigMap>().labels(crate::Selector::new().has("ours"));
        assert!(looks(labelled.clone(), Verb::Patch));
        assert!(!looks(labelled, Verb::Get));
        assert!(!looks(Watch::of::<ConfigMap>().only("one"), Verb::Patch));
    }

    #[test]
    fn a_finalizer_for_another_kind_is_a_mistake() {
        assert!(maps().with_finalizer("example.com/guard", |_, _: &mut Secret| Ok(Action::Done)).mistake.is_some());
    }
}
