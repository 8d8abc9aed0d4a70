//! The first version of a WebApp, whose image is one string.

use bulkhead_sdk::prelude::*;

use crate::v1;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WebApp {
    metadata: ObjectMeta,
    spec: Spec,
    status: Option<v1::Status>,
}
resource!(WebApp, "examples.bulkhead.dev/v1alpha1", "WebApp", "webapps");

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    /// As `repository:tag`.
    image: String,
    /// How many pods run the image. It is 1 if left out.
    replicas: Option<u16>,
    /// The port on which the image serves HTTP. It is 8080 if left out.
    #[schemars(range(min = 1))]
    port: Option<u16>,
}

pub fn to_hub(WebApp { metadata, spec, status }: WebApp) -> Result<v1::WebApp> {
    let spec = v1::Spec { image: v1::Image::parse(&spec.image), replicas: spec.replicas, port: spec.port };
    Ok(v1::WebApp { metadata, spec, status })
}

pub fn from_hub(v1::WebApp { metadata, spec, status }: v1::WebApp) -> Result<WebApp> {
    let spec = Spec { image: spec.image.reference(), replicas: spec.replicas, port: spec.port };
    Ok(WebApp { metadata, spec, status })
}
