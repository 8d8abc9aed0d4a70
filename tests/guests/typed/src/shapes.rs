//! A kind with a field for each shape of Rust type. Its controller copies the spec to the status.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::num::NonZeroI8;

use bulkhead_sdk::prelude::*;
use bulkhead_sdk::types::Bytes;
use serde_json::Value;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Sampler {
    metadata: ObjectMeta,
    spec: Shapes,
    status: Option<Status>,
}
resource!(Sampler, "typed.bulkhead.dev/v1", "Sampler", "samplers");

#[derive(Serialize, Deserialize, JsonSchema)]
struct Status {
    copy: Shapes,
    generation: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Shapes {
    external: Option<Source>,
    internal: Option<Store>,
    adjacent: Option<Measure>,
    mixed: Option<Policy>,
    untagged: Option<Password>,
    port: Option<Port>,
    flattened: Option<Volume>,
    open: Option<Driver>,
    set: Option<BTreeSet<String>>,
    pair: Option<(f64, f64)>,
    gaps: Option<Vec<Option<Tier>>>,
    any: Option<Vec<Value>>,
    numbered: Option<BTreeMap<u16, String>>,
    schedule: Option<BTreeMap<u8, Policy>>,
    tiered: Option<BTreeMap<Tier, u8>>,
    count: Option<u32>,
    replicas: Option<i32>,
    offset: Option<i32>,
    step: Option<NonZeroI8>,
    address: Option<IpAddr>,
    bytes: Option<Bytes>,
    template: Option<Template>,
    tuning: Option<Tuning>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Source {
    /// A repository.
    Git {
        url: String,
    },
    Image(String),
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", deny_unknown_fields)]
enum Store {
    Bucket {
        size: String,
    },
    Disk {
        size: u8,
        #[serde(default)]
        fast: bool,
    },
    Memory,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "unit", content = "value")]
enum Measure {
    Flag(bool),
    Names(Vec<String>),
    Range { most: u8 },
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
enum Policy {
    Never,
    After(u8),
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Password {
    Literal(String),
    Reference { secret: String },
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Port {
    Number(u16),
    Name(String),
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Volume {
    name: String,
    #[serde(flatten)]
    source: Source,
    #[serde(flatten)]
    access: Access,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "access")]
enum Access {
    Private,
    Shared { readers: u8 },
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Driver {
    name: String,
    #[serde(flatten)]
    options: BTreeMap<String, Value>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
enum Tier {
    Hot,
    Cold,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Template {
    metadata: ObjectMeta,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self.workers != 13"}]))]
struct Tuning {
    /// Its default is not valid.
    #[serde(default)]
    #[schemars(range(min = 1), example = 4)]
    workers: u8,
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
struct OldSampler {
    metadata: ObjectMeta,
    spec: OldShapes,
}
resource!(OldSampler, "typed.bulkhead.dev/v1beta1", "Sampler", "samplers");

#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
struct OldShapes {
    replicas: Option<i32>,
}

pub fn plugin(namespace: &str) -> Plugin {
    let crd = Crd::of::<Sampler>()
        .scale(".spec.replicas", ".status.copy.replicas")
        .selectable(".spec.count")
        .rule("self.metadata.name != 'forbidden'", "that name is taken")
        .also_serve(Crd::of::<OldSampler>().deprecated("use v1"));
    let samplers = Watch::of::<Sampler>().namespaces([namespace]).keep(["spec"]);
    let copier = Controller::of_watch("copy", samplers, copy).may_set_status::<Sampler>();
    Plugin::new().crd(crd).crd_manifest(include_str!("written.yaml")).controller(copier)
}

fn copy(cx: &Context, mut sampler: Sampler) -> Result<Action> {
    cx.api().edit_status(&mut sampler, |it| {
        it.status = Some(Status { copy: it.spec.clone(), generation: it.metadata.generation });
    })?;
    Ok(Action::Done)
}

#[allow(dead_code, reason = "only the schema is used")]
pub fn recursive() -> Crd {
    #[derive(JsonSchema)]
    struct Tree {
        metadata: ObjectMeta,
        spec: Branch,
    }
    resource!(Tree, "typed.bulkhead.dev/v1", "Tree", "trees");

    #[derive(JsonSchema)]
    struct Branch {
        twigs: Vec<Branch>,
    }
    Crd::of::<Tree>()
}
