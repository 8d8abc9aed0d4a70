//! The `go` command, and the versions that the SDK is written for.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;

pub const CONTROLLER_RUNTIME: &str = "sigs.k8s.io/controller-runtime";

/// Runs Go in one folder, for WebAssembly.
pub struct Go {
    folder: PathBuf,
    /// It stands in for the module's `go.mod`.
    modfile: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Package {
    pub dir: PathBuf,
    pub import_path: String,
    name: String,
    /// The standard library is in none.
    pub module: Option<Module>,
    #[serde(default)]
    pub imports: Vec<String>,
    #[serde(default)]
    pub go_files: Vec<String>,
    #[serde(default)]
    pub embed_files: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Module {
    pub path: String,
    pub dir: PathBuf,
}

/// The `main` package that is to be built.
pub struct Program {
    pub folder: PathBuf,
    /// It shows the package's files in that folder.
    pub overlay: PathBuf,
    pub tag: &'static str,
}

impl Program {
    fn add_to(&self, command: &mut Command) {
        // A plugin has no files, so it carries the time zones.
        command.arg(format!("-tags=timetzdata,{}", self.tag));
        command.args(["-buildvcs=false", "-overlay"]).arg(&self.overlay).arg(&self.folder);
    }
}

impl Go {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let go = Self { folder: folder.into(), modfile: None };
        check_go(&go.run(["env", "GOVERSION"])?)?;
        Ok(go)
    }

    pub fn module_root(&self) -> Result<PathBuf> {
        let file = PathBuf::from(self.run(["env", "GOMOD"])?);
        let root = file.parent().filter(|_| file.ends_with("go.mod"));
        Ok(root.with_context(|| format!("{} is not in a Go module", self.folder.display()))?.into())
    }

    /// From here on, Go reads and changes copies of `go.mod` and `go.sum` in `work`.
    pub fn with_copy_of_module(self, root: &Path, work: &Path) -> Result<Self> {
        for name in ["go.mod", "go.sum"] {
            let file = root.join(name);
            let text = fs::read(&file).with_context(|| format!("cannot read {}: run `go mod tidy`", file.display()))?;
            fs::write(work.join(name), text)?;
        }
        Ok(Self { modfile: Some(work.join("go.mod")), ..self })
    }

    pub fn package(&self) -> Result<Package> {
        let package: Package = serde_json::from_str(&self.list(&["-find", "-json=Dir,ImportPath,Name", "."])?)?;
        ensure!(
            package.name != "main",
            "{} is a main package, which Go cannot import: put Options and Setup into a package of their own",
            package.import_path
        );
        Ok(package)
    }

    /// The build tag by which the SDK tells the versions of controller-runtime apart.
    pub fn controller_runtime_tag(&self) -> Result<&'static str> {
        // A `replace` may pin another version. A fork has numbers of its own, which say nothing.
        let version = "{{if and .Replace (eq .Replace.Path .Path)}}{{.Replace.Version}}{{else}}{{.Version}}{{end}}";
        tag_of(&self.list(&["-m", "-f", version, CONTROLLER_RUNTIME])?)
    }

    pub fn replace(&self, module: &str, folder: &Path) -> Result<()> {
        self.edit(&format!("-replace={module}={}", folder.display()))
    }

    pub fn require(&self, module: &str) -> Result<()> {
        self.edit(&format!("-require={module}@v0.0.0"))
    }

    /// All packages of a program, each after those that it imports.
    pub fn packages_of(&self, program: &Program) -> Result<Vec<Package>> {
        let mut command = self.in_module("list");
        program.add_to(command.args(["-deps", "-json=Dir,ImportPath,Name,Module,Imports,GoFiles,EmbedFiles"]));
        Ok(serde_json::Deserializer::from_str(&output_of(&mut command)?).into_iter().collect::<Result<_, _>>()?)
    }

    pub fn build(&self, program: &Program, output: &Path) -> Result<()> {
        let mut command = self.in_module("build");
        // The SDK uses private parts of Go's runtime. Go prints a panic's stack without the symbols.
        command.args(["-trimpath", "-buildmode=c-shared", "-ldflags=-checklinkname=0 -s -w"]);
        // Inlines more in the decoder of built-in kinds, which else makes a call for each byte of a string with an escape.
        // Go does not vouch for this level, so `make lint-go` tests that decoder with it.
        command.arg("-gcflags=github.com/json-iterator/go=-l=4");
        program.add_to(command.arg("-o").arg(output));
        output_of(&mut command).map(drop)
    }

    fn list(&self, arguments: &[&str]) -> Result<String> {
        output_of(self.in_module("list").args(arguments))
    }

    fn edit(&self, change: &str) -> Result<()> {
        output_of(self.command().args(["mod", "edit", change]).args(&self.modfile)).map(drop)
    }

    fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        output_of(self.command().args(arguments))
    }

    fn in_module(&self, verb: &str) -> Command {
        let mut command = self.command();
        command.args([verb, "-mod=mod", "-modfile"]).args(&self.modfile);
        command
    }

    fn command(&self) -> Command {
        let mut command = Command::new("go");
        command.current_dir(&self.folder).envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
        command
    }
}

/// Go's own messages go straight to the user.
fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().context("cannot run `go`: install Go 1.26")?;
    let verb = command.get_args().next().unwrap_or_default();
    ensure!(output.status.success(), "`go {}` failed, for the reason above", verb.display());
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn check_go(version: &str) -> Result<()> {
    ensure!(
        version.starts_with("go1.26."),
        "a plugin needs Go 1.26, and this is {version}: install it, or set GOTOOLCHAIN=go1.26.8"
    );
    Ok(())
}

fn tag_of(version: &str) -> Result<&'static str> {
    match version.split('.').collect::<Vec<_>>()[..] {
        ["v0", "24", ..] => Ok("controllerruntime24"),
        ["v0", "25", ..] => Ok("controllerruntime25"),
        _ => bail!(
            "a plugin needs controller-runtime 0.24 or 0.25, and this module has {version}: \
             run `go get {CONTROLLER_RUNTIME}@v0.25`"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_the_sdk_was_not_written_for_is_refused() {
        assert!(check_go("go1.26.0").is_ok() && tag_of("v0.24.1").is_ok() && tag_of("v0.25.3").is_ok());
        for version in ["go1.25.9", "go1.27.0", "go1.260.0", "go1.26rc1", "devel"] {
            assert!(check_go(version).unwrap_err().to_string().contains(version));
        }
        for version in ["v0.23.3", "v0.26.0", "v0.2.4", "v1.24.0"] {
            assert!(tag_of(version).unwrap_err().to_string().contains(version));
        }
    }
}
