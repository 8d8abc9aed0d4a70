//! Runs a Deployment and a Service for each WebApp, which it defaults, validates and converts.

mod v1;
mod v1alpha1;
mod workload;

use bulkhead_sdk::prelude::*;

use crate::v1::{Image, WebApp};
use crate::workload::{Deployment, Service, reconcile};

bulkhead_sdk::plugin!(describe);

fn describe(_: NoSettings) -> Result<Plugin> {
    let apps = Controller::of("webapp", reconcile).owns::<Deployment>().owns::<Service>().may_set_status::<WebApp>();
    let [stored, older] = [Crd::of::<WebApp>(), Crd::of::<v1alpha1::WebApp>()].map(named_like_a_service);
    Ok(Plugin::new()
        .crd(stored.also_serve(older))
        .converter(Converter::with_hub::<WebApp>().version(v1alpha1::to_hub, v1alpha1::from_hub))
        .webhook(Webhook::mutator("defaults", set_defaults))
        .webhook(Webhook::validator("image", check_image))
        .controller(apps))
}

/// What a schema can check needs no webhook.
fn named_like_a_service(crd: Crd) -> Crd {
    let message = "its name is also its Service's, so it must begin with a letter and have no dot";
    crd.max_name_length(63).rule("self.metadata.name.matches('^[a-z][-a-z0-9]*$')", message)
}

fn set_defaults(_: &Admission, app: &mut WebApp) -> Result<Verdict> {
    app.spec.replicas.get_or_insert(1);
    Ok(Verdict::allow())
}

fn check_image(_: &Admission, app: &WebApp) -> Result<Verdict> {
    let image = &app.spec.image;
    // An image with no tag is pulled as `latest`, unless it has a digest.
    let is_latest = image.tag == "latest" || (image.tag.is_empty() && !image.repository.contains('@'));
    if is_latest {
        return Ok(Verdict::invalid("spec.image.tag", "latest can change at any time, so name a version"));
    }
    if Image::parse(&image.reference()) != *image {
        return Ok(Verdict::invalid("spec.image", "its repository and tag do not make up repository:tag"));
    }
    Ok(Verdict::allow())
}
