//! One structural node for the variants of an enum.
//!
//! The node gets the fields of all variants, so that none is dropped. What each variant demands beyond that goes into
//! `oneOf` or `anyOf`, where Kubernetes allows limits but neither types nor new fields.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::node::{INT_OR_STRING, JUNCTORS, LIMITS, PRESERVE, Place, RULES};
use super::node::{anything, fields, keywords, limit, list, requires, take};
use crate::Result;

/// Takes two or more structural nodes, and `oneOf` or `anyOf`.
pub(super) fn of(junctor: &str, variants: &[Value], place: &Place) -> Result<Value> {
    let mut node = widest(&variants.iter().collect::<Vec<_>>());
    let demands = variants.iter().map(|variant| demands(variant, &node, place)).collect::<Result<Vec<_>>>()?;
    let is_plain_enum = demands.iter().all(|demand| keywords(demand).map(|(keyword, _)| keyword).eq(["enum"]));
    let admits_all = junctor == "anyOf" && demands.iter().any(is_empty);
    if !is_plain_enum && !admits_all {
        limit(&mut node, junctor, demands.into());
    }
    Ok(node)
}

/// A node that admits and keeps whatever one of these does.
fn widest(variants: &[&Value]) -> Value {
    let first = variants[0];
    if variants.iter().all(|variant| *variant == first) {
        return first.clone();
    }
    let agreed = keywords(first).filter(|(keyword, value)| variants.iter().all(|other| other[keyword] == **value));
    let mut node: Value = agreed.map(|(keyword, value)| (keyword, value.clone())).collect();
    if let Some(description) = variants.iter().find_map(|variant| variant.get("description")) {
        node["description"] = description.clone();
    }
    if variants.iter().any(|variant| variant["nullable"] == true) {
        node["nullable"] = true.into();
    }
    if variants.iter().all(|variant| variant.get("enum").is_some()) {
        let mut values = Vec::new();
        for value in variants.iter().flat_map(|variant| list(variant, "enum")) {
            if !values.contains(value) {
                values.push(value.clone());
            }
        }
        node["enum"] = values.into();
    }

    let all_types: BTreeSet<_> = variants.iter().flat_map(|variant| types(variant)).copied().collect();
    match Vec::from_iter(all_types)[..] {
        [only] => node["type"] = only.into(),
        ["integer", "number"] => node["type"] = "number".into(),
        ["integer", "string"] => node[INT_OR_STRING] = true.into(),
        _ => node[PRESERVE] = true.into(),
    }

    let of_type = |type_| variants.iter().copied().filter(move |variant| types(variant).contains(&type_));
    let any = anything();
    if variants.iter().any(|variant| variant.get("items").is_some()) {
        node["items"] = widest(&of_type("array").map(|array| array.get("items").unwrap_or(&any)).collect::<Vec<_>>());
    }
    gather_fields(&mut node, &of_type("object").collect::<Vec<_>>());
    node
}

fn gather_fields(node: &mut Value, objects: &[&Value]) {
    let any = anything();
    // What each holds under a key that it does not name.
    let unnamed = objects.iter().map(|object| match &object["additionalProperties"] {
        values @ Value::Object(_) => Some(values),
        _ => (object[PRESERVE] == true).then_some(&any),
    });
    let unnamed: Vec<_> = unnamed.collect();
    let names: BTreeSet<_> = objects.iter().flat_map(|object| fields(object)).map(|(name, _)| name).collect();
    for name in &names {
        let forms =
            objects.iter().zip(&unnamed).filter_map(|(object, other)| object["properties"].get(name).or(*other));
        let forms: Vec<_> = forms.collect();
        let mut field = widest(&forms);
        // The API server would fill it in for the other variants too.
        if forms.len() < objects.len() {
            take(&mut field, "default");
        }
        node["properties"][name] = field;
    }
    let values: Vec<_> = unnamed.into_iter().flatten().collect();
    if values.is_empty() {
        return;
    }
    if names.is_empty() && objects.iter().all(|object| object[PRESERVE] != true) {
        node["additionalProperties"] = widest(&values);
    } else {
        node[PRESERVE] = true.into();
    }
}

/// What `variant` demands and the wider node `outer` does not.
fn demands(variant: &Value, outer: &Value, place: &Place) -> Result<Value> {
    let mut rest = json!({});
    if variant.get("enum").is_none() && types(variant) != types(outer) {
        demand_type(&mut rest, types(variant));
    }
    for (keyword, value) in keywords(variant).filter(|(keyword, value)| outer[keyword] != **value) {
        match keyword {
            "properties" => {
                for (name, field) in fields(variant) {
                    let demanded = demands(field, &outer["properties"][name], &place.field(name))?;
                    if is_empty(&demanded) {
                        continue;
                    }
                    if name == "metadata" {
                        return Err(place.cannot_describe("has variants that differ in a field named metadata"));
                    }
                    rest["properties"][name] = demanded;
                }
            }
            "items" => {
                let demanded = demands(value, &outer["items"], &place.each())?;
                if !is_empty(&demanded) {
                    rest["items"] = demanded;
                }
            }
            "additionalProperties" if value.is_object() => {
                if !is_empty(&demands(value, &outer[keyword], &place.each())?) {
                    return Err(
                        place.cannot_describe("is a map in one variant, and another map or a struct in another")
                    );
                }
            }
            RULES => return Err(place.cannot_describe("has a rule that holds in only some of its variants")),
            "format" if variant["type"] != "string" => {}
            _ if LIMITS.contains(&keyword) || JUNCTORS.contains(&keyword) => limit(&mut rest, keyword, value.clone()),
            _ => {}
        }
    }
    if variant["additionalProperties"] == false {
        deny_other_fields(&mut rest, variant, outer);
    }
    Ok(rest)
}

fn deny_other_fields(rest: &mut Value, variant: &Value, outer: &Value) {
    let others = fields(outer).filter(|(name, _)| variant["properties"].get(name).is_none());
    let others: Vec<_> = others.map(|(name, _)| json!({"required": [name]})).collect();
    let keeps_more = !others.is_empty() || outer[PRESERVE] == true || outer["additionalProperties"].is_object();
    if keeps_more && fields(variant).all(|(name, _)| requires(variant, name)) {
        limit(rest, "maxProperties", fields(variant).count().into());
    } else if !others.is_empty() {
        limit(rest, "not", json!({"anyOf": others}));
    }
}

/// Says `type` without that keyword. A pair of limits that contradict each other fails every value of their type and
/// ignores all other values, so its negation admits exactly that type.
fn demand_type(rest: &mut Value, types: &[&str]) {
    if types == ["boolean"] {
        return limit(rest, "enum", json!([true, false]));
    }
    let mut contradiction = json!({});
    for type_ in types {
        let (least, most) = match *type_ {
            "array" => ("minItems", "maxItems"),
            "object" => ("minProperties", "maxProperties"),
            "string" => ("minLength", "maxLength"),
            _ => ("minimum", "maximum"),
        };
        contradiction[least] = 1.into();
        contradiction[most] = 0.into();
    }
    limit(rest, "not", contradiction);
    if types.contains(&"integer") {
        limit(rest, "multipleOf", 1.into());
    }
}

fn types(node: &Value) -> &'static [&'static str] {
    static ALL: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
    match ALL.iter().find(|type_| node["type"] == **type_) {
        Some(only) => std::slice::from_ref(only),
        None if node[INT_OR_STRING] == true => &["integer", "string"],
        None => &ALL,
    }
}

fn is_empty(node: &Value) -> bool {
    keywords(node).next().is_none()
}
