//! What needs no API server. That one takes these CRDs, and the right values, is tested end to end.
#![allow(dead_code, reason = "only the schemas of these types are used")]

use std::collections::BTreeMap;

use super::*;

#[derive(JsonSchema)]
struct Disk<Spec, const STABLE: bool = true> {
    metadata: ObjectMeta,
    spec: Spec,
    status: Option<Value>,
}

impl<Spec, const STABLE: bool> Resource for Disk<Spec, STABLE> {
    fn resource_type() -> ResourceType {
        let api_version = if STABLE { "example.com/v1" } else { "example.com/v1beta1" };
        ResourceType { kind: crate::Kind::new(api_version, "Disk"), plural: "disks".into() }
    }

    fn meta(&self) -> std::borrow::Cow<'_, ObjectMeta> {
        std::borrow::Cow::Borrowed(&self.metadata)
    }
}

#[cfg(feature = "kube")]
impl<Spec, const STABLE: bool> CrdSource for Disk<Spec, STABLE> {}

#[derive(JsonSchema)]
struct Spec {
    size: Option<u16>,
    tier: Option<Tier>,
}

#[derive(JsonSchema)]
enum Tier {
    /// Fast.
    Hot,
    /// Cheap.
    Cold,
}

fn spec_of<Spec: JsonSchema>() -> Value {
    schema(version(&mut Crd::of::<Disk<Spec>>().to_json()))["properties"]["spec"].take()
}

fn refusal(crd: Crd) -> String {
    crd.try_to_json().unwrap_err().to_string()
}

#[test]
fn a_plain_type_has_a_plain_schema() {
    let mut crd = Crd::of::<Disk<Spec>>().to_json();
    assert_eq!(crd["metadata"]["name"], "disks.example.com");
    assert_eq!(version(&mut crd)["subresources"], json!({"status": {}}));
    let root = schema(version(&mut crd));
    assert_eq!(root["required"], json!(["spec"]));
    assert_eq!(root["properties"]["metadata"], json!({"type": "object"}));
    assert_eq!(root["properties"]["status"], json!({PRESERVE: true}));
    let size = json!({"type": "integer", "minimum": 0, "maximum": 65535});
    let tier = json!({"type": "string", "enum": ["Hot", "Cold"]});
    assert_eq!(root["properties"]["spec"], json!({"type": "object", "properties": {"size": size, "tier": tier}}));
}

#[test]
fn a_default_has_no_null_and_is_valid() {
    #[derive(Default, serde::Serialize, JsonSchema)]
    struct Limits {
        low: u8,
        high: Option<u8>,
    }
    #[derive(JsonSchema)]
    struct Defaults {
        #[serde(default)]
        limits: Limits,
        #[serde(default)]
        #[schemars(range(min = 1))]
        count: u8,
    }
    let spec = spec_of::<Defaults>();
    assert_eq!(spec["properties"]["limits"]["default"], json!({"low": 0}));
    assert_eq!(spec["properties"]["count"].get("default"), None);
}

#[test]
fn what_no_crd_can_describe_is_refused_by_its_field() {
    #[derive(JsonSchema)]
    struct Route {
        children: Vec<Route>,
    }
    #[derive(JsonSchema)]
    struct Flat {
        size: u8,
        #[serde(flatten)]
        others: BTreeMap<String, String>,
    }
    #[derive(JsonSchema)]
    #[serde(untagged)]
    enum Maps {
        Texts(BTreeMap<String, String>),
        Flags(BTreeMap<String, bool>),
    }
    for (crd, start) in [
        (Crd::of::<Disk<Route>>(), "spec.children[*] has a type that contains itself"),
        (Crd::of::<Disk<Vec<(String, u16)>>>(), "spec[*] is a tuple of different types"),
        (Crd::of::<Disk<Flat>>(), "spec has a flattened map beside fields of other types"),
        (Crd::of::<Disk<Maps>>(), "spec is a map in one variant"),
        (
            Crd::of::<Disk<Spec>>().scale(".spec.size", ".status.size").selectable(".spec.tyer"),
            "it has no field .spec.tyer",
        ),
    ] {
        let refusal = refusal(crd);
        assert!(refusal.starts_with(&format!("the CRD disks.example.com: {start}")), "{refusal}");
    }
}

#[test]
fn a_required_status_is_refused_since_no_object_could_be_created() {
    #[derive(JsonSchema)]
    struct Eager {
        metadata: ObjectMeta,
        status: Spec,
    }
    crate::resource!(Eager, "example.com/v1", "Eager", "eagers");
    assert!(refusal(Crd::of::<Eager>()).contains("a new object has no status"));
}

#[test]
fn another_version_must_fit_into_the_stored_one() {
    #[derive(JsonSchema)]
    struct Older<Size> {
        size: Size,
    }
    let mut both = Crd::of::<Disk<Spec>>().also_serve(Crd::of::<Disk<Older<u8>, false>>()).to_json();
    let versions = both["spec"]["versions"].take();
    assert_eq!([&versions[0]["storage"], &versions[1]["storage"]], [true, false]);

    let retyped = Crd::of::<Disk<Spec>>().also_serve(Crd::of::<Disk<Older<String>, false>>());
    assert!(refusal(retyped).contains(r#"the field .spec.size of the version "v1beta1""#));
    let lacking = Crd::of::<Disk<Older<u16>>>().also_serve(Crd::of::<Disk<Spec, false>>());
    assert!(refusal(lacking).contains("the field .spec.tier"));
}

#[test]
fn a_crd_that_is_too_large_to_store_loses_its_deepest_descriptions() {
    let deep = json!({"description": "long ".repeat(MOST_BYTES / 4)});
    let root = (0..7).fold(deep, |field, _| json!({"description": "short", "properties": {"description": field}}));
    let mut crd = json!({"spec": {"versions": [{"schema": {"openAPIV3Schema": root}}]}});
    shorten(&mut crd);
    assert!(crd.to_string().len() < 1000);
    assert_eq!(crd.to_string().matches("short").count(), 6);
}
