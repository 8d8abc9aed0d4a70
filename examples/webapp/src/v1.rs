//! The version of a WebApp that is stored, and that the rest of the plugin works with.

use bulkhead_sdk::prelude::*;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WebApp {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Option<Status>,
}
resource!(WebApp, "examples.bulkhead.dev/v1", "WebApp", "webapps");

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Spec {
    pub image: Image,
    /// How many pods run the image. It is 1 if left out.
    pub replicas: Option<u16>,
    /// The port on which the image serves HTTP. It is 8080 if left out.
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    /// Such as `registry.example/shop`.
    pub repository: String,
    /// Such as `1.2`. It must not be `latest`.
    pub tag: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// How many of the pods are ready.
    pub ready_replicas: u32,
}

impl Image {
    /// Splits `repository:tag`. A colon may also come before a registry's port, and within a digest after the tag.
    pub fn parse(reference: &str) -> Self {
        let name = reference.split_once('@').map_or(reference, |(name, _)| name);
        let colon = name.rfind(':').filter(|&colon| !name[colon..].contains('/') && colon + 1 < reference.len());
        match colon {
            Some(colon) => Self { repository: reference[..colon].into(), tag: reference[colon + 1..].into() },
            None => Self { repository: reference.into(), tag: String::new() },
        }
    }

    pub fn reference(&self) -> String {
        if self.tag.is_empty() { self.repository.clone() } else { format!("{}:{}", self.repository, self.tag) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_reference_is_split_at_its_tag_and_comes_back_whole() {
        for (reference, tag) in [
            ("shop:1.2", "1.2"),
            ("registry.example:5000/shop:1.2", "1.2"),
            ("registry.example:5000/shop", ""),
            ("shop:1.2@sha256:0a", "1.2@sha256:0a"),
            ("shop@sha256:0a", ""),
            ("shop:", ""),
            ("", ""),
        ] {
            let image = Image::parse(reference);
            assert_eq!([image.tag.as_str(), &image.reference()], [tag, reference]);
        }
    }
}
