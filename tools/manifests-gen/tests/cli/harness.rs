use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const NS: &str = "openshift-cluster-api";
pub const ADMISSION: &str = "admissionregistration.k8s.io/v1";
pub const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// An object with the given further `fields`. `name` may be `namespace/name`.
pub fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = api_version.into();
    fields["kind"] = kind.into();
    fields["metadata"]["name"] = name.into();
    if let Some((namespace, name)) = name.split_once('/') {
        fields["metadata"]["namespace"] = namespace.into();
        fields["metadata"]["name"] = name.into();
    }
    fields
}

pub fn core(kind: &str, name: &str) -> Value {
    object("v1", kind, name, json!({}))
}

pub fn crd(name: &str, spec: Value) -> Value {
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, json!({"spec": spec}))
}

pub fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

pub fn generate(objects: &[Value], flags: &[&str]) -> Run {
    Run::new(stream(objects), flags)
}

/// A finished run, with the directory that it ran in.
pub struct Run {
    dir: TempDir,
    pub status: Option<i32>,
    pub stderr: String,
}

impl Run {
    /// Reads `input` from `in.yaml`, and writes the provider `p` to `out`.
    pub fn new(input: impl AsRef<[u8]>, flags: &[&str]) -> Self {
        Self::bare(input, &[&["--manifests-path", "out", "--name", "p", "--input", "in.yaml"], flags].concat())
    }

    /// Passes only `flags`. `input` is both the file `in.yaml` and standard input.
    pub fn bare(input: impl AsRef<[u8]>, flags: &[&str]) -> Self {
        Self::start(TempDir::new().unwrap(), input.as_ref(), flags)
    }

    /// Runs once more in the same directory.
    pub fn again(self, input: impl AsRef<[u8]>, flags: &[&str]) -> Self {
        let flags = [&["--manifests-path=out", "--name=p", "--input=in.yaml"], flags].concat();
        Self::start(self.dir, input.as_ref(), &flags)
    }

    fn start(dir: TempDir, input: &[u8], flags: &[&str]) -> Self {
        let file = dir.path().join("in.yaml");
        fs::write(&file, input).unwrap();
        let output = Command::new(env!("CARGO_BIN_EXE_manifests-gen"))
            .args(flags)
            .current_dir(&dir)
            .stdin(Stdio::from(fs::File::open(file).unwrap()))
            .output()
            .unwrap();
        assert!(output.stdout.is_empty());
        Self { dir, status: output.status.code(), stderr: String::from_utf8(output.stderr).unwrap() }
    }

    /// A path under the output root.
    pub fn path(&self, path: &str) -> PathBuf {
        self.dir.path().join("out").join(path)
    }

    #[track_caller]
    pub fn file(&self, name: &str) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        fs::read_to_string(self.path("default").join(name)).unwrap()
    }

    #[track_caller]
    pub fn objects(&self) -> Vec<Value> {
        bulkhead_yaml::documents(&self.file("manifests.yaml")).unwrap()
    }

    /// `<kind> <name>` of each object written.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        self.objects().iter().map(|object| provider_profile::ObjectId::of(object).unwrap().to_string()).collect()
    }

    #[track_caller]
    pub fn fails(&self, mentions: &[&str]) {
        self.ends(1, "error: ", mentions);
    }

    #[track_caller]
    pub fn warns(&self, mentions: &[&str]) {
        self.ends(0, "warning: ", mentions);
    }

    #[track_caller]
    pub fn ends(&self, status: i32, level: &str, mentions: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        for mention in mentions.iter().chain([&level]) {
            assert!(self.stderr.contains(mention), "no {mention:?} in: {}", self.stderr);
        }
    }
}
