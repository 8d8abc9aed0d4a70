//! Hands webhook certificates over from cert-manager to OpenShift's service CA.
//!
//! cert-manager is told about the Secret by a Certificate. The service CA is told by an annotation on the Service,
//! and writes the same Secret, so the provider's pods need no change.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use provider_profile::{INJECT_CA_BUNDLE, ObjectId};
use serde_json::Value;

use crate::object::Object;

const INJECT_CA_FROM: &str = "cert-manager.io/inject-ca-from";
const SERVING_CERT_SECRET: &str = "service.beta.openshift.io/serving-cert-secret-name";

pub struct Certificate {
    id: ObjectId,
    secret: String,
}

/// The Certificates among `objects` that name a Secret.
pub fn certificates(objects: &[Object]) -> Vec<Certificate> {
    objects
        .iter()
        .filter(|object| object.id.is("cert-manager.io", "Certificate"))
        .filter_map(|object| {
            let secret = object.manifest["spec"]["secretName"].as_str().filter(|secret| !secret.is_empty())?;
            Some(Certificate { id: object.id.clone(), secret: secret.into() })
        })
        .collect()
}

/// The Secret that a Service must serve with, and the first object that said so.
struct Claim<'a> {
    secret: &'a str,
    caller: ObjectId,
}

pub fn replace_cert_manager(
    objects: &mut [Object],
    certificates: &[Certificate],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut claims = BTreeMap::new();
    for object in objects.iter_mut().filter(|object| object.is_crd() || object.is_webhook_configuration()) {
        let Some(reference) = object.annotation(INJECT_CA_FROM) else { continue };
        let secret = secret_of(reference, certificates).with_context(|| format!("{}: {INJECT_CA_FROM}", object.id))?;
        for service in services_of(object)? {
            let first = claims.entry(service.clone()).or_insert_with(|| Claim { secret, caller: object.id.clone() });
            ensure!(
                first.secret == secret,
                "{service} can have only one serving certificate, but {} expects the Secret {} and {} expects {secret}",
                first.caller,
                first.secret,
                object.id,
            );
        }
        let mut annotations = object.edit()?.make(&["metadata", "annotations"])?;
        annotations.remove(INJECT_CA_FROM);
        annotations.set(INJECT_CA_BUNDLE, "true");
    }

    for (id, Claim { secret, caller }) in claims {
        let Some(service) = objects.iter_mut().find(|object| object.id == id) else {
            warnings.push(format!(
                "{caller} calls {id} in the namespace {:?}, which is not in the input; annotate it yourself with \
                 {SERVING_CERT_SECRET}: {secret}",
                id.namespace
            ));
            continue;
        };
        if let Some(old) = service.annotation(SERVING_CERT_SECRET).filter(|old| *old != secret) {
            warnings.push(format!("{id}: {SERVING_CERT_SECRET} changes from {old} to {secret:?}, as {caller} expects"));
        }
        service.edit()?.make(&["metadata", "annotations"])?.set(SERVING_CERT_SECRET, secret);
    }
    Ok(())
}

fn secret_of<'a>(reference: &Value, certificates: &'a [Certificate]) -> Result<&'a str> {
    let (namespace, name) = reference
        .as_str()
        .and_then(|text| text.split_once('/'))
        .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty() && !name.contains('/'))
        .with_context(|| format!("expected <namespace>/<certificate>, found {reference}"))?;

    // kustomize moves Certificates without updating this annotation, so its namespace only breaks a tie.
    let named = certificates.iter().filter(|certificate| certificate.id.name == name);
    if let Some(exact) = named.clone().find(|certificate| certificate.id.namespace == namespace) {
        return Ok(&exact.secret);
    }
    let mut secrets: BTreeSet<_> = named.map(|certificate| certificate.secret.as_str()).collect();
    ensure!(
        secrets.len() < 2,
        "several Certificates are named {name} and none is in {namespace}; give the right namespace"
    );
    secrets.pop_first().with_context(|| format!("the input has no Certificate {name} with a spec.secretName"))
}

fn services_of(object: &mut Object) -> Result<Vec<ObjectId>> {
    if object.is_webhook_configuration() {
        let id = object.id.clone();
        let webhooks = object.edit()?.list("webhooks")?;
        ensure!(
            !webhooks.is_empty(),
            "{id}: has {INJECT_CA_FROM} but no webhooks; remove the annotation or the object"
        );
        for webhook in webhooks {
            let field = webhook.describe("clientConfig.service");
            if webhook.find(&["clientConfig", "service"])?.is_none() {
                bail!(
                    "{field} is missing, and the service CA certifies only Services; add one or remove {INJECT_CA_FROM}"
                );
            }
        }
    }
    let services = object.called_services()?.into_iter().map(|service| {
        let name = service.text("name")?;
        ensure!(!name.is_empty(), "{} is missing", service.describe("name"));
        Ok(ObjectId::new("v1", "Service", service.text("namespace")?, name))
    });
    services.collect()
}
