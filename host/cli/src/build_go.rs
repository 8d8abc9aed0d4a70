//! `bulkhead build-go`: a controller-runtime operator as a plugin.

use std::path::PathBuf;

use anyhow::Result;

use crate::print;
use bulkhead_go_build::Build;

#[derive(clap::Args)]
pub struct Args {
    /// The folder of the Go package that has the functions Options and Setup
    #[arg(value_name = "DIR")]
    package: PathBuf,

    /// Where to write the plugin
    #[arg(short, long, value_name = "FILE.wasm")]
    output: PathBuf,

    /// A file or folder with roles, CRDs or webhook configurations; repeat it for more [default: what kubebuilder
    /// generates under config/]
    #[arg(long, value_name = "PATH")]
    manifests: Vec<PathBuf>,

    /// An origin that the plugin needs to reach with net/http, or * for any that it is allowed; repeat it for more
    #[arg(long, value_name = "ORIGIN")]
    http: Vec<String>,

    /// The version that the plugin reports
    #[arg(long, value_name = "VERSION", default_value = "", hide_default_value = true)]
    plugin_version: String,
}

pub fn execute(Args { package, output, manifests, http, plugin_version }: Args) -> Result<()> {
    let build = Build { package, manifests, http, version: plugin_version, output };
    build.run()?;
    print(&format!("Wrote {}.\n", build.output.display()))
}
