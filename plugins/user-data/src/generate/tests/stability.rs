//! The hash follows what the inputs mean, and nothing else.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

fn hash(spec: Value, world: &World) -> String {
    boot(&cluster(json!({"spec": spec})), world).unwrap().hash
}

/// Writes a value as some person or tool might, to follow `key:` or `-` on a line.
fn restyle(rng: &mut Rng, value: &Value, indent: usize) -> String {
    let entries: Vec<_> = match value {
        Value::Object(fields) if rng.u8(..4) > 0 => {
            shuffled(rng, fields).into_iter().map(|(key, value)| (format!("{}:", quote(rng, key)), value)).collect()
        }
        Value::Array(items) if rng.bool() => items.iter().map(|item| ("-".into(), item)).collect(),
        Value::String(text) if text.ends_with('\n') && rng.bool() => {
            return text.lines().fold(" |\n".into(), |block, line| format!("{block}{:indent$}{line}\n", ""));
        }
        _ => return format!(" {}{}", flow(rng, value), line_end(rng)),
    };
    let mut text = line_end(rng).to_owned();
    for (head, value) in entries {
        let deeper = indent + rng.usize(1..5);
        text += &format!("{:indent$}{head}{}", "", restyle(rng, value, deeper));
    }
    text
}

fn flow(rng: &mut Rng, value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let fields = shuffled(rng, fields).into_iter();
            let fields: Vec<_> =
                fields.map(|(key, value)| format!("{}: {}", quote(rng, key), flow(rng, value))).collect();
            format!("{{ {} }}", fields.join(" , "))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(|item| flow(rng, item)).collect::<Vec<_>>().join(", ")),
        Value::String(text) => quote(rng, text),
        Value::Bool(false) => rng.choice(["false", "False", "no", "off"]).unwrap().into(),
        Value::Number(number) => {
            let number = number.as_u64().unwrap();
            rng.choice([format!("{number}"), format!("0{number:o}"), format!("{number:#x}")]).unwrap()
        }
        other => other.to_string(),
    }
}

fn quote(rng: &mut Rng, text: &str) -> String {
    match rng.u8(..3) {
        0 if text.len() > 3 && text.chars().all(char::is_alphabetic) => text.into(),
        1 if !text.contains(['\n', '\'']) => format!("'{text}'"),
        _ => json!(text).to_string(),
    }
}

fn line_end(rng: &mut Rng) -> &'static str {
    rng.choice(["\n", "\n", "  \n\n", " # note: [a\n", "\n# ---\n"]).unwrap()
}

fn shuffled<T>(rng: &mut Rng, items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    rng.shuffle(&mut items);
    items
}

/// Deals the documents out over freshly named ConfigMaps, each saved in its own way.
fn reshuffled_world(rng: &mut Rng, documents: &[Value]) -> World {
    let mut texts = [const { String::new() }; 3];
    for document in shuffled(rng, documents) {
        let start = rng.choice(["---", "---\n# empty\n---"]).unwrap();
        let indent = rng.usize(..3);
        texts[rng.usize(..3)] += &format!("{start}{}", restyle(rng, document, indent));
    }
    let mut world = World::healthy().without("fleet-shop/first").without("fleet-shop/second");
    for (text, labels) in texts.into_iter().zip([CORE, CORE, TUNING]) {
        let text = rng.choice([text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text]).unwrap();
        world = world.with_config(&format!("fleet-shop/{}", rng.u64(..)), labels, "config", &text);
    }
    world
}

/// The same settings, in any order and with the empty fields that some clients write.
fn padded(rng: &mut Rng, settings: &Value) -> Value {
    let Value::Object(fields) = settings else { return settings.clone() };
    let mut fields: Vec<_> = fields.iter().map(|(key, value)| (key.clone(), padded(rng, value))).collect();
    for _ in 0..rng.u8(..3) {
        let empty = rng.choice([json!(""), json!([]), json!({}), json!({"name": "", "more": {"list": []}})]).unwrap();
        fields.push((format!("unset{}", rng.u8(..)), empty));
    }
    shuffled(rng, fields).into_iter().collect()
}

#[test]
fn order_comments_and_formatting_never_change_the_hash() {
    let configuration = json!({
        "image": {"registrySources": {"blockedRegistries": ["b.example"], "insecureRegistries": ["i.example"]}},
        "proxy": {"httpProxy": "http://gate", "noProxy": "intranet.example"},
    });
    let expected = hash(json!({"configuration": configuration}), &World::healthy());
    let documents = bulkhead_yaml::documents(NODE_CONFIGS).unwrap();
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let spec = json!({"configuration": padded(rng, &configuration)});
        assert_eq!(hash(spec, &reshuffled_world(rng, &documents)), expected, "seed {seed}");
    }
}

#[test]
fn what_a_node_does_not_keep_never_changes_the_hash() {
    let healthy = World::healthy;
    let rebuilt = references("4.20.1", &[("hypershift", OPERATOR), ("haproxy-router", "images.example/router:1")]);
    let other_pool = [TUNING[0], (names::NODE_POOL, "workers")];
    for (spec, world) in [
        (json!({}), healthy().with_secret("fleet/pull", ".dockerconfigjson", "renewed")),
        (json!({}), healthy().with_secret("fleet-shop/ignition-server-ca-cert", "tls.crt", "renewed")),
        (json!({}), healthy().with_config("fleet-shop/tuned", &other_pool, "config", NODE_CONFIGS)),
        (json!({}), healthy().with_config("fleet-shop/first", &[CORE, TUNING].concat(), "config", NODE_CONFIGS)),
        (
            json!({"release": {"image": "rebuilt"}}),
            healthy().with_release("rebuilt", Some(rebuilt), Some(boot_images())),
        ),
        (json!({"configuration": {"oauth": {"a": 1}, "proxy": {"trustedCA": {"name": ""}}}}), healthy()),
        (json!({"platform": {"aws": {"region": "sa-east-1", "endpointAccess": "Public"}}}), healthy()),
    ] {
        assert_eq!(hash(spec.clone(), &world), hash(json!({}), &healthy()), "{spec}");
    }
}

#[test]
fn each_change_that_needs_new_nodes_gives_a_new_hash() {
    let healthy = World::healthy;
    let next = references("4.20.2", &[("hypershift", OPERATOR), ("haproxy-router", "images.example/router:1")]);
    let cases = [
        (json!({}), healthy()),
        (json!({}), healthy().with_release(RELEASE, Some(next), Some(boot_images()))),
        (json!({}), healthy().with_config("fleet-shop/first", CORE, "config", &NODE_CONFIGS.replace("400", "401"))),
        (json!({}), healthy().with_config("fleet-shop/tuned", TUNING, "config", NODE_CONFIGS)),
        (json!({"pullSecret": {"name": "new"}}), healthy().with_secret("fleet/new", ".dockerconfigjson", "{}")),
        (
            json!({"additionalTrustBundle": {"name": "cas"}}),
            healthy().with_config("fleet/cas", &[], "ca-bundle.crt", ""),
        ),
        (json!({"configuration": {"proxy": {"trustedCA": {"name": "cas"}}}}), healthy()),
        (json!({"configuration": {"image": {"externalRegistryHostnames": ["a.example"]}}}), healthy()),
        (json!({"platform": {"aws": {"endpointAccess": "Private"}}}), healthy()),
    ];
    let hashes: BTreeSet<_> = cases.iter().map(|(spec, world)| hash(spec.clone(), world)).collect();
    assert_eq!(hashes.len(), cases.len());
}
