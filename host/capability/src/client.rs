//! The `client` import: its options and its reads.

use serde::{Deserialize, Serialize};

use crate::{Call, Scope};
use bulkhead_runtime::cluster::{
    Content, Error, ErrorKind, FieldSelector, Key, Kind, LabelSelector, Object, Page, Parts, Resource, Shape, Target,
    Verb,
};
use bulkhead_runtime::controller::{Answer, Notes, Run, Step};

/// The contract's `request`. A call holds it in a box, since each layer of its future has a copy of the call.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    #[serde(flatten)]
    pub kind: Kind,
    pub subresource: Option<String>,
    pub managed_fields: bool,
    pub metadata_only: bool,
    pub namespace: Option<String>,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub page_size: u32,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    pub field_manager: Option<String>,
    pub dry_run: bool,
    pub force: bool,
    pub propagation: Option<Propagation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strict: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replace: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

impl Options {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            subresource: None,
            managed_fields: false,
            metadata_only: false,
            namespace: None,
            labels: LabelSelector::default(),
            fields: FieldSelector::default(),
            page_size: 500,
            uid: None,
            resource_version: None,
            field_manager: None,
            dry_run: false,
            force: false,
            propagation: Some(Propagation::Background),
            grace_period: None,
            strict: false,
            adopt: false,
            replace: false,
        }
    }

    pub(crate) fn field_manager(&self, Scope { authorizer, run, .. }: &Scope) -> String {
        let default = || format!("bulkhead/{}/{}", authorizer.plugin, run.controller.spec.name);
        self.field_manager.clone().unwrap_or_else(default)
    }

    pub(crate) fn step(&self, run: &Run, verb: &'static str, key: &Key) -> Step {
        run.step(verb, &self.kind.kind, key).subresource(self.subresource.as_deref())
    }

    /// Other subresources, such as `scale`, have kinds of their own.
    pub(crate) fn addresses_object(&self) -> bool {
        matches!(self.subresource.as_deref(), None | Some("status"))
    }

    /// An object from the server, as the plugin is to see it.
    pub(crate) fn present(
        &self,
        object: &Parts<'_>,
        resource: &Resource,
        metadata_only: bool,
    ) -> Result<String, Error> {
        object.key()?;
        let content = if metadata_only { Content::Metadata } else { Content::Whole };
        Ok(Object::cut_to_json(object, &Shape { content, managed_fields: self.managed_fields }, &resource.kind))
    }
}

#[derive(Serialize)]
pub struct Get {
    pub options: Box<Options>,
    pub key: Key,
}

impl Call for Get {
    const NAME: &'static str = "client.get";
    type Reply = Option<String>;

    async fn perform(self, Scope { authorizer, run, .. }: &mut Scope) -> Result<Self::Reply, Error> {
        let Self { options, key } = self;
        let resource = authorizer.resolve(&options.kind).await?;
        let key = resource.scoped(&key);
        let target = Target::object(&resource, &key, options.subresource.as_deref())?;
        let request = authorizer.request(Verb::Get, &target, None)?.metadata_only(options.metadata_only);
        run.will_get(&resource, &key);
        match authorizer.send(request, &target).await {
            Ok(reply) if options.addresses_object() => {
                options.present(&Parts::parse(&reply.body)?, &resource, options.metadata_only).map(Some)
            }
            Ok(reply) => Ok(Some(reply.body)),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn step(&self, run: &Run) -> Option<Step> {
        Some(self.options.step(run, "get", &self.key))
    }

    fn note(object: &Self::Reply, notes: &Notes) {
        notes.found(object);
    }
}

#[derive(Serialize)]
pub struct ListPage {
    pub options: Box<Options>,
    pub token: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub items: Vec<String>,
    pub next: Option<String>,
}

impl Call for ListPage {
    const NAME: &'static str = "client.list-page";
    type Reply = Listed;

    async fn perform(self, Scope { authorizer, run, .. }: &mut Scope) -> Result<Listed, Error> {
        let Self { options, token } = self;
        let resource = authorizer.resolve(&options.kind).await?;
        let is_for_all = resource.namespaced && options.namespace.is_none();
        let confinement = authorizer.confinement.as_ref().filter(|_| is_for_all);
        let (namespace, token) = match confinement.map(|confinement| confinement.page_at(token.as_deref())) {
            Some((namespace, token)) => (Some(namespace), token),
            None => (options.namespace.as_deref(), token.as_deref()),
        };
        let target = Target::collection(&resource, namespace)?;
        let request = authorizer.request(Verb::List, &target, options.fields.name())?;
        let request = request.metadata_only(options.metadata_only).select(&options.labels, &options.fields)?;
        // The server takes a limit of 0 for none.
        let request = request.query("limit", &options.page_size.max(1).to_string()).query_if("continue", token);
        let request = request.counted_in(run.replies.as_ref());
        run.will_list(&resource, target.namespace(), &options.labels);
        let reply = authorizer.send(request, &target).await?;
        let page = Page::parse(&reply.body)?;
        let items = page.items().filter(|item| !authorizer.hides(&resource, item));
        let items = items.map(|item| options.present(item, &resource, options.metadata_only));
        let next = match confinement.zip(namespace) {
            Some((confinement, namespace)) => confinement.next_page(namespace, page.next()),
            None => page.next().map(Into::into),
        };
        Ok(Listed { items: items.collect::<Result<_, _>>()?, next })
    }

    fn step(&self, run: &Run) -> Option<Step> {
        let Options { namespace, labels, .. } = &*self.options;
        let step = self.options.step(run, "list", &Key::new(namespace.as_deref(), ""));
        Some(step.detail((!labels.is_empty()).then(|| labels.to_string())))
    }

    fn note(Listed { items, .. }: &Listed, notes: &Notes) {
        notes.end_with(Answer::Listed(items.len()), items);
    }
}
