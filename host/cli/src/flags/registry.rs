//! The flags for registries and the image cache.

use std::path::PathBuf;

use bulkhead_oci::{Mirror, Options, parse_registry};
use bytesize::ByteSize;

#[derive(Clone, clap::Args)]
pub struct RegistryFlags {
    /// Try MIRROR before SOURCE; each is host[:port][/path]
    #[arg(long = "registry-mirror", env = "BULKHEAD_REGISTRY_MIRROR", value_name = "SOURCE=MIRROR")]
    #[arg(value_delimiter = ',')]
    mirrors: Vec<Mirror>,

    /// PEM file of CAs to trust for registries, besides the system's
    #[arg(long = "registry-ca", env = "BULKHEAD_REGISTRY_CA", value_name = "FILE", value_delimiter = ',')]
    ca_files: Vec<PathBuf>,

    /// Registry to reach without TLS; loopback always may be
    #[arg(long = "registry-plain-http", env = "BULKHEAD_REGISTRY_PLAIN_HTTP", value_name = "HOST[:PORT]")]
    #[arg(value_delimiter = ',', value_parser = parse_registry)]
    plain_http: Vec<String>,

    /// Disk space for cached images
    #[arg(long = "image-cache-size", env = "BULKHEAD_IMAGE_CACHE_SIZE", value_name = "SIZE")]
    #[arg(default_value_t = Options::default().image_cache_size)]
    image_cache_size: ByteSize,
}

impl Default for RegistryFlags {
    fn default() -> Self {
        let Options { mirrors, ca_files, plain_http, image_cache_size } = Options::default();
        Self { mirrors, ca_files, plain_http, image_cache_size }
    }
}

impl From<RegistryFlags> for Options {
    fn from(RegistryFlags { mirrors, ca_files, plain_http, image_cache_size }: RegistryFlags) -> Self {
        Self { mirrors, ca_files, plain_http, image_cache_size }
    }
}
