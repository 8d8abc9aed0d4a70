//! The two files of a release image that name its components and its boot images.

use std::fmt::Display;

use serde::Deserialize;
use serde_json::Value;

use crate::cluster::Named;
use crate::failure::{Failure, Reason, Result};

pub const REFERENCES: &str = "release-manifests/image-references";
pub const BOOT_IMAGES: &str = "release-manifests/0000_50_installer_coreos-bootimages.yaml";

/// A release's version and the images that it is made of.
pub struct Components<'a> {
    release: &'a str,
    stream: ImageStream,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ImageStream {
    metadata: Named,
    spec: Tags,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tags {
    tags: Vec<Tag>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tag {
    name: String,
    from: Option<Named>,
}

impl<'a> Components<'a> {
    pub fn parse(release: &'a str, file: Option<Vec<u8>>) -> Result<Self> {
        let file = file.ok_or_else(|| invalid(release, REFERENCES, "is missing"))?;
        let stream = serde_json::from_slice(&file)
            .map_err(|error| invalid(release, REFERENCES, format!("cannot be read: {error}")))?;
        Ok(Self { release, stream })
    }

    pub fn version(&self) -> Result<&str> {
        Some(&*self.stream.metadata.name)
            .filter(|version| !version.is_empty())
            .ok_or_else(|| invalid(self.release, REFERENCES, "has no version in metadata.name"))
    }

    pub fn image(&self, component: &str) -> Result<&str> {
        let tag = self.stream.spec.tags.iter().find(|tag| tag.name == component);
        tag.and_then(|tag| Some(&*tag.from.as_ref()?.name))
            .filter(|image| !image.is_empty())
            .ok_or_else(|| invalid(self.release, REFERENCES, format!("has no component {component}")))
    }
}

/// The machine images of one region.
#[derive(Clone)]
pub struct Amis {
    pub x86_64: String,
    pub aarch64: Option<String>,
}

impl Amis {
    pub fn find(release: &str, file: Option<Vec<u8>>, region: &str) -> Result<Self> {
        let stream = stream(file).map_err(|problem| invalid(release, BOOT_IMAGES, problem))?;
        let ami = |architecture: &str| {
            let image = &stream["architectures"][architecture]["images"]["aws"]["regions"][region]["image"];
            image.as_str().filter(|image| !image.is_empty()).map(String::from)
        };
        let missing = || Reason::AMINotFound.because(format!("release {release} has no x86_64 AMI in region {region}"));
        Ok(Self { x86_64: ami("x86_64").ok_or_else(missing)?, aarch64: ami("aarch64") })
    }
}

fn stream(file: Option<Vec<u8>>) -> Result<Value, String> {
    let text = String::from_utf8(file.ok_or("is missing")?).map_err(|_| "is not UTF-8")?;
    let config = bulkhead_yaml::document(&text).map_err(|error| format!("is not valid YAML: {error}"))?;
    let stream = config["data"]["stream"].as_str().ok_or("has no data.stream")?;
    serde_json::from_str(stream).map_err(|error| format!("has a data.stream that is not valid JSON: {error}"))
}

fn invalid(release: &str, file: &str, problem: impl Display) -> Failure {
    Reason::InvalidRelease.because(format!("{file} in release {release} {problem}"))
}
