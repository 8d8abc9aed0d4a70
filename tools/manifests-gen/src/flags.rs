//! The command line. Whatever is refused here exits with status 2.

use std::{env, ffi::OsString, path::PathBuf};

use clap::{ArgAction, ArgGroup, Args, CommandFactory, Parser};
use provider_profile::{Metadata, NAME_RULE, is_provider_name};

use crate::go_flags;

const PLATFORMS: [&str; 16] = [
    "AWS",
    "AlibabaCloud",
    "Azure",
    "BareMetal",
    "EquinixMetal",
    "External",
    "GCP",
    "IBMCloud",
    "KubeVirt",
    "Libvirt",
    "None",
    "Nutanix",
    "OpenStack",
    "PowerVS",
    "VSphere",
    "oVirt",
];

#[derive(Parser)]
#[command(version, about, after_help = "One dash does as well as two, and an empty value leaves a flag unset.")]
#[command(group(ArgGroup::new("source").required(true).args(["kustomize_dir", "input"])))]
pub struct Flags {
    /// Where to write; becomes /capi-operator-manifests in the provider's image
    #[arg(long, value_name = "DIR")]
    pub manifests_path: PathBuf,
    /// The subdirectory to write
    #[arg(long, value_name = "NAME", default_value = "default", value_parser = profile_name)]
    pub profile_name: String,
    /// Also write manifests-summary.yaml, a list of the objects
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, value_parser = go_flags::boolean)]
    #[arg(num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true")]
    pub manifests_summary: bool,
    #[command(flatten, next_help_heading = "Input")]
    pub source: Source,
    #[command(flatten, next_help_heading = "Metadata")]
    pub provider: Provider,
    #[command(flatten, next_help_heading = "Adapting")]
    pub target: Target,
}

impl Flags {
    pub fn from_command_line() -> Self {
        Self::parse_from(go_flags::to_clap(Self::command(), env::args_os()))
    }
}

#[derive(Args)]
pub struct Source {
    /// A kustomization to build
    #[arg(long, value_name = "DIR")]
    pub kustomize_dir: Option<PathBuf>,
    /// Rendered YAML to read instead; `-` is standard input
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// The program that builds --kustomize-dir
    #[arg(long, value_name = "PROGRAM", default_value = "kustomize")]
    pub kustomize: PathBuf,
    /// A further argument for `kustomize build`; repeatable
    #[arg(long = "kustomize-arg", value_name = "ARG")]
    pub kustomize_args: Vec<OsString>,
}

#[derive(Args)]
pub struct Provider {
    /// The provider's name, a label value
    #[arg(long, value_parser = provider_name)]
    name: String,
    /// The only platform to install on [default: all]
    #[arg(long, value_parser = PLATFORMS)]
    platform: Option<String>,
    /// Lower orders are installed first
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = go_flags::integer)]
    install_order: i64,
    /// How the manifests spell the provider's own image
    #[arg(long, value_name = "REF")]
    self_image_ref: Option<String>,
    /// A fact to record, such as type=infrastructure; repeatable
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
}

impl Provider {
    pub fn metadata(&self) -> Metadata {
        Metadata {
            name: self.name.clone(),
            ocp_platform: self.platform.clone(),
            install_order: self.install_order,
            self_image_ref: self.self_image_ref.clone(),
            attributes: self.attributes.iter().cloned().collect(),
        }
    }
}

#[derive(Args)]
pub struct Target {
    /// Where the provider will run
    #[arg(long, value_name = "NS", default_value = "openshift-cluster-api", value_parser = namespace)]
    pub namespace: String,
    /// A registry that images may come from, or `*` for no check; repeatable
    #[arg(long = "allowed-registry", value_name = "HOST", default_value = "registry.ci.openshift.org")]
    pub allowed_registries: Vec<String>,
    /// The resource to guard against deletion [default: the infrastructure cluster resources]
    #[arg(long, value_name = "SINGULAR")]
    pub protect_cluster_resource: Option<String>,
}

fn provider_name(text: &str) -> Result<String, String> {
    is_provider_name(text).then(|| text.into()).ok_or_else(|| format!("expected {NAME_RULE}"))
}

fn profile_name(text: &str) -> Result<String, &'static str> {
    let valid = text.starts_with(|c| c != '.') && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    valid.then(|| text.into()).ok_or("expected letters, digits, `.`, `_` and `-`, not starting with `.`")
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = is_provider_name(text) && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    valid.then(|| text.into()).ok_or("expected 1 to 63 lower-case letters, digits or `-`, with no `-` at either end")
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE with a key that is not empty")
}
