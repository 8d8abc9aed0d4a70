//! Builds a controller-runtime operator as a plugin, for `bulkhead build-go`.
//!
//! The operator's module is only read. The SDK, a `main` package and a copy of `go.mod` are put into a temporary folder,
//! and Go's `-modfile` and `-overlay` bring them into the build.

#[cfg(test)]
mod bindings;
mod component;
mod jumps;
mod manifests;
mod slim;
mod toolchain;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write as _;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use include_dir::{Dir, include_dir};
use serde_json::json;

use self::manifests::Manifests;
use self::slim::Slimming;
use self::toolchain::{Go, Package, Program};

static SDK: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../sdk/go");
const SDK_MODULE: &str = "bulkhead.dev/go";
const MAIN: &str = include_str!("main.go.in");

pub struct Build {
    /// The folder of the Go package that has `Options` and `Setup`.
    pub package: PathBuf,
    /// Files, or folders of them. If there are none, those that kubebuilder generates are taken.
    pub manifests: Vec<PathBuf>,
    /// The origins that the plugin asks to reach, of which `*` is any that it is allowed.
    pub http: Vec<String>,
    pub version: String,
    pub output: PathBuf,
}

impl Build {
    pub fn run(&self) -> Result<()> {
        ensure!(self.package.is_dir(), "{} is not a folder", self.package.display());
        let go = Go::in_folder(&self.package)?;
        let work = tempfile::tempdir()?;
        let root = go.module_root()?;
        let manifests = Manifests::read(&self.manifests, &root)?;
        for webhook in manifests.fail_closed_on_others() {
            eprintln!(
                "The webhook {webhook} reviews kinds that are not the operator's. The host ignores its failures, \
                 unless its entry in allow.webhooks has `failurePolicy: Fail`."
            );
        }
        let go = go.with_copy_of_module(&root, work.path())?;
        let package = go.package()?;
        let tag = go.controller_runtime_tag()?;
        let sdk = work.path().join("sdk");
        add_sdk(&go, &sdk)?;

        let folder = package.dir.join("bulkhead_plugin");
        let program = Program { overlay: self.write_main(&package, &manifests, &folder, work.path())?, folder, tag };
        let packages = go.packages_of(&program)?;
        match slim::plan(&packages, SDK_MODULE) {
            Slimming::Possible(groups) => {
                let copy = work.path().join("client-go");
                slim::copy_client_go(&packages, &copy)?;
                go.replace(slim::CLIENT_GO, &copy)?;
                register_groups(&sdk, &groups)?;
            }
            Slimming::Impossible(importer, import) => {
                eprintln!("{importer} imports {import}, so the plugin has all built-in API groups and is larger.");
            }
        }
        let module = work.path().join("plugin.wasm");
        eprintln!("Building {}. The first build takes minutes.", package.import_path);
        go.build(&program, &module)?;
        let module = jumps::make_direct(&fs::read(module)?).context("cannot read what Go has built")?;
        replace(&self.output, &component::from_module(module)?)
            .with_context(|| format!("cannot write {}", self.output.display()))
    }

    /// Writes the `main` package into `work`, and returns an overlay that shows it in `main`.
    fn write_main(&self, package: &Package, manifests: &Manifests, main: &Path, work: &Path) -> Result<PathBuf> {
        let build = json!({"version": self.version, "http": self.http, "manifests": manifests.summaries});
        let files = [
            ("main.go", MAIN.replace("\"OPERATOR\"", &json!(package.import_path).to_string())),
            ("build.json", build.to_string()),
            ("crds.jsonl", manifests.crds.join("\n")),
        ];
        let mut shown = BTreeMap::new();
        for (name, text) in files {
            fs::write(work.join(name), text)?;
            shown.insert(main.join(name), work.join(name));
        }
        let overlay = work.join("overlay.json");
        fs::write(&overlay, json!({"Replace": shown}).to_string())?;
        Ok(overlay)
    }
}

fn add_sdk(go: &Go, sdk: &Path) -> Result<()> {
    fs::create_dir_all(sdk.join("groups"))?;
    SDK.extract(sdk)?;
    // It requires nothing, so that the operator's own versions are the ones that are built.
    fs::write(sdk.join("go.mod"), format!("module {SDK_MODULE}\n\ngo 1.26\n"))?;
    register_groups(sdk, &[])?;
    go.replace(SDK_MODULE, sdk)?;
    go.require(SDK_MODULE)
}

fn register_groups(sdk: &Path, groups: &[&str]) -> Result<()> {
    Ok(fs::write(sdk.join("groups/groups.go"), slim::registration(groups))?)
}

/// In one step, so that a host which follows the folder never sees half a plugin.
fn replace(file: &Path, content: &[u8]) -> Result<()> {
    let file = std::path::absolute(file)?;
    let folder = file.parent().context("it is not a file")?;
    fs::create_dir_all(folder)?;
    let mut staged = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o644)).tempfile_in(folder)?;
    staged.write_all(content)?;
    staged.persist(&file)?;
    Ok(())
}
