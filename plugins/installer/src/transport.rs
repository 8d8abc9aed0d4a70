//! Older providers, which ship their manifests in labelled ConfigMaps instead of their images.

use bulkhead_sdk::types::ConfigMap;
use bulkhead_yaml::MAX_BYTES;
use provider_profile::Metadata;

use crate::component::{Candidate, Component, LEGACY_PREFIX, Renderer, replace_image};
use crate::decompress;
use crate::settings::ImageList;

const NAME_LABEL: &str = "provider.cluster.x-k8s.io/name";
const TYPE_LABEL: &str = "provider.cluster.x-k8s.io/type";
const PLAIN_KEY: &str = "components";
const COMPRESSED_KEY: &str = "components-zstd";
const IMAGE_PLACEHOLDER: &str = "to.be/replaced:v99";
const PROXY_PLACEHOLDER: &str = "registry.ci.openshift.org/openshift:kube-rbac-proxy";
const PROXY_IMAGE_KEY: &str = "kube-rbac-proxy";

struct Provider {
    name: String,
    type_: &'static str,
    install_order: i64,
    image_key: Option<String>,
}

/// The components for `platform` among `maps`, which are ordered by name.
pub fn components(maps: &[ConfigMap], platform: &str, images: &ImageList, renderer: &Renderer) -> Vec<Candidate> {
    let candidate = |provider: Provider| {
        let own: Vec<_> = maps.iter().filter(|map| provider.owns(map)).collect();
        let id = format!("{LEGACY_PREFIX}{}", provider.name);
        (!own.is_empty()).then(|| Candidate { component: provider.render(&id, &own, images, renderer), id })
    };
    providers(platform).into_iter().filter_map(candidate).collect()
}

fn providers(platform: &str) -> [Provider; 4] {
    let lower_case = platform.to_lowercase();
    let (name, image) = match platform {
        "PowerVS" => ("ibmcloud", "ibmcloud"),
        "BareMetal" => ("metal3", "baremetal"),
        _ => (&*lower_case, &*lower_case),
    };
    [
        ("cluster-api".into(), "core", 10, Some("cluster-capi-controllers".into())),
        (name.into(), "infrastructure", 20, Some(format!("{image}-cluster-api-controllers"))),
        ("openshift-cluster-api".into(), "core", 30, None),
        (format!("openshift-cluster-api-{name}"), "infrastructure", 30, None),
    ]
    .map(|(name, type_, install_order, image_key)| Provider { name, type_, install_order, image_key })
}

impl Provider {
    fn owns(&self, map: &ConfigMap) -> bool {
        map.metadata.label(NAME_LABEL) == Some(&self.name) && map.metadata.label(TYPE_LABEL) == Some(self.type_)
    }

    fn render(
        &self,
        id: &str,
        maps: &[&ConfigMap],
        images: &ImageList,
        renderer: &Renderer,
    ) -> Result<Component, String> {
        let metadata = Metadata { name: self.name.clone(), install_order: self.install_order, ..Metadata::default() };
        renderer.render(id.into(), metadata, None, join(maps)?, |text| {
            let text = fill_in(text, PROXY_PLACEHOLDER, Some(PROXY_IMAGE_KEY), images)?;
            fill_in(text, IMAGE_PLACEHOLDER, self.image_key.as_deref(), images)
        })
    }
}

fn join(maps: &[&ConfigMap]) -> Result<Vec<u8>, String> {
    let mut texts = Vec::new();
    let mut room = MAX_BYTES;
    for map in maps {
        let text = text_of(map, room).map_err(|cause| format!("ConfigMap {}: {cause}", map.metadata.name))?;
        room = room.saturating_sub(text.len());
        texts.push(text);
    }
    Ok(texts.join(&b"\n---\n"[..]))
}

fn text_of(map: &ConfigMap, limit: usize) -> Result<Vec<u8>, String> {
    match (map.data.get(PLAIN_KEY), map.binary_data.get(COMPRESSED_KEY)) {
        (Some(text), _) => Ok(text.clone().into()),
        (None, Some(data)) => decompress::zstd(&data.0, limit).map_err(|error| format!("`{COMPRESSED_KEY}` {error}")),
        (None, None) => Err(format!("it has neither `data.{PLAIN_KEY}` nor `binaryData.{COMPRESSED_KEY}`")),
    }
}

fn fill_in(text: String, placeholder: &str, key: Option<&str>, images: &ImageList) -> Result<String, String> {
    if !text.contains(placeholder) {
        return Ok(text);
    }
    let key = key.ok_or_else(|| format!("the manifests use {placeholder}, but this provider has no image"))?;
    let reference = images.get(key).ok_or_else(|| format!("the manifests use {placeholder}; list the image {key}"))?;
    replace_image(text, placeholder, reference)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::tests::renderer;
    use crate::decompress::tests::compress;

    fn map(provider: &str, type_: &str, text: Option<&str>) -> ConfigMap {
        let mut map = ConfigMap::default();
        map.metadata.name = "transport".into();
        map.metadata.labels = [(NAME_LABEL.into(), provider.into()), (TYPE_LABEL.into(), type_.into())].into();
        map.data.extend(text.map(|text| (PLAIN_KEY.into(), text.into())));
        map
    }

    fn object(name: &str) -> String {
        format!("{{apiVersion: v1, kind: K, metadata: {{name: '{name}'}}}}")
    }

    /// Each component as its ID and then its objects' names or its error.
    fn read(maps: &[ConfigMap], platform: &str) -> Vec<String> {
        let images = [("baremetal-cluster-api-controllers", "metal:1"), (PROXY_IMAGE_KEY, "proxy:1")];
        let images = images.map(|(key, reference)| (key.into(), reference.into())).into();
        let names =
            |component: Component| Vec::from_iter(component.manifests.into_iter().map(|it| it.id.name)).join(" ");
        let describe = |it: Candidate| format!("{} {}", it.id, it.component.map_or_else(|cause| cause, names));
        components(maps, platform, &images, &renderer()).into_iter().map(describe).collect()
    }

    #[test]
    fn both_labels_and_the_platform_select() {
        let maps = ["ibmcloud", "powervs", "gcp", "openshift-cluster-api-ibmcloud", "cluster-api"]
            .map(|name| map(name, "infrastructure", Some(&object("a"))));
        assert_eq!(read(&maps, "PowerVS"), ["legacy:ibmcloud a", "legacy:openshift-cluster-api-ibmcloud a"]);
        assert_eq!(read(&maps, "GCP"), ["legacy:gcp a"]);
    }

    #[test]
    fn texts_are_joined_and_plain_wins_over_compressed() {
        let mut maps = [Some(&*object("plain")), None].map(|text| map("cluster-api", "core", text));
        for map in &mut maps {
            map.binary_data.insert(COMPRESSED_KEY.into(), compress(&object("compressed")).into());
        }
        assert_eq!(read(&maps, "AWS"), ["legacy:cluster-api plain compressed"]);
    }

    #[test]
    fn placeholders_become_listed_images() {
        let maps = [IMAGE_PLACEHOLDER, PROXY_PLACEHOLDER].map(|it| map("metal3", "infrastructure", Some(&object(it))));
        assert_eq!(read(&maps, "BareMetal"), ["legacy:metal3 metal:1 proxy:1"]);
    }

    #[test]
    fn a_missing_image_or_text_is_named() {
        let text = object(IMAGE_PLACEHOLDER);
        for (map, cause) in [
            (map("cluster-api", "core", Some(&text)), "list the image cluster-capi-controllers"),
            (map("openshift-cluster-api", "core", Some(&text)), "has no image"),
            (map("cluster-api", "core", None), "ConfigMap transport: it has neither"),
        ] {
            assert!(read(&[map], "AWS")[0].contains(cause), "{cause}");
        }
    }
}
