//! The roles, CRDs and webhook configurations of an operator.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::Value;

/// Where kubebuilder puts them, from the root of the module.
const GENERATED: [&str; 3] = ["config/rbac/role.yaml", "config/crd/bases", "config/webhook/manifests.yaml"];
const CRD: &str = "CustomResourceDefinition";
const KINDS: [&str; 5] = ["ClusterRole", "Role", CRD, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

#[derive(Debug, Default)]
pub struct Manifests {
    /// Each CRD as one line of JSON, which the plugin hands to the host unread.
    pub crds: Vec<String>,
    /// All objects, without the CRDs' schemas: each instance of the plugin reads these.
    pub summaries: Vec<Value>,
}

impl Manifests {
    pub fn read(given: &[PathBuf], module_root: &Path) -> Result<Self> {
        let generated: Vec<_> = GENERATED.iter().map(|path| module_root.join(path)).filter(|it| it.exists()).collect();
        let paths = if given.is_empty() { &generated } else { given };
        ensure!(
            !paths.is_empty(),
            "{} has no {}: run `make manifests`, or name the operator's role and CRDs with --manifests",
            module_root.display(),
            GENERATED[0]
        );
        if given.is_empty() {
            ensure_webhooks_are_unpatched(module_root)?;
        }
        let mut manifests = Self::default();
        for path in paths {
            for file in files_at(path).with_context(|| format!("cannot read {}", path.display()))? {
                manifests.add_file(&file).with_context(|| file.display().to_string())?;
            }
        }
        Ok(manifests)
    }

    /// The names of the webhooks that are to fail closed on groups that are not the operator's. The host lets only
    /// the plugin's settings decide that.
    pub fn fail_closed_on_others(&self) -> Vec<&str> {
        let own: Vec<_> = self.summaries.iter().filter(|it| it["kind"] == CRD).map(|it| &it["spec"]["group"]).collect();
        let is_on_others = |webhook: &Value| {
            items(&webhook["rules"]).flat_map(|rule| items(&rule["apiGroups"])).any(|group| !own.contains(&group))
        };
        let webhooks = self.summaries.iter().flat_map(|it| items(&it["webhooks"]));
        let found = webhooks.filter(|it| it["failurePolicy"] != "Ignore" && is_on_others(it));
        found.filter_map(|webhook| webhook["name"].as_str()).collect()
    }

    fn add_file(&mut self, file: &Path) -> Result<()> {
        let objects = bulkhead_yaml::documents(&fs::read_to_string(file)?)?;
        objects.into_iter().filter(|object| !object.is_null()).try_for_each(|object| self.add(object))
    }

    fn add(&mut self, mut object: Value) -> Result<()> {
        match object["kind"].as_str() {
            Some(CRD) => {
                self.crds.push(object.to_string());
                let versions = object.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
                for version in versions.into_iter().flatten().filter_map(Value::as_object_mut) {
                    version.remove("schema");
                }
            }
            // It comes with the webhooks' kustomization, and the host has its own.
            Some("Service") => return Ok(()),
            Some(kind) if KINDS.contains(&kind) => {}
            Some(kind) => bail!("it has a {kind}, and a plugin takes only these kinds: {}", KINDS.join(", ")),
            None => bail!("it has a document with no kind"),
        }
        self.summaries.push(object);
        Ok(())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Markers cannot give a webhook selectors, so projects patch them in. Without them it would review too much.
fn ensure_webhooks_are_unpatched(module_root: &Path) -> Result<()> {
    let file = module_root.join("config/webhook/kustomization.yaml");
    let Ok(text) = fs::read_to_string(&file) else { return Ok(()) };
    let kustomization: Value = bulkhead_yaml::document(&text).with_context(|| file.display().to_string())?;
    let patches = ["patches", "patchesJson6902", "patchesStrategicMerge"];
    ensure!(
        patches.iter().all(|key| kustomization[key].as_array().is_none_or(Vec::is_empty)),
        "{} patches the webhooks: run `kubectl kustomize config/webhook >webhooks.yaml`, and pass \
         `--manifests webhooks.yaml --manifests {} --manifests {}`",
        file.display(),
        GENERATED[0],
        GENERATED[1]
    );
    Ok(())
}

/// A file itself, or the manifests in a folder, in order.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if fs::metadata(path)?.is_file() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let file = entry?.path();
        let is_manifest = file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json");
        if is_manifest && file.file_stem().is_some_and(|stem| stem != "kustomization") {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn module_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let file = root.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        root
    }

    #[test]
    fn only_what_kubebuilder_generates_is_taken() {
        let root = module_with(&[
            ("config/rbac/role.yaml", "---\nkind: ClusterRole\n---\nkind: Role\n"),
            ("config/rbac/editor_role.yaml", "kind: ClusterRole"),
            ("config/crd/bases/a.yaml", "kind: CustomResourceDefinition\nspec: {versions: [{name: v1, schema: {}}]}"),
            ("config/crd/bases/kustomization.yaml", "resources: [a.yaml]"),
        ]);
        let Manifests { crds, summaries } = Manifests::read(&[], root.path()).unwrap();
        let kinds: Vec<_> = summaries.iter().map(|it| &it["kind"]).collect();
        assert_eq!(kinds, ["ClusterRole", "Role", CRD]);
        assert!(crds[0].contains("schema") && !summaries[2].to_string().contains("schema"));
    }

    #[test]
    fn a_kind_that_would_be_dropped_is_refused_with_its_file() {
        let root = module_with(&[("all.yaml", "kind: Deployment")]);
        let error = format!("{:#}", Manifests::read(&[root.path().into()], root.path()).unwrap_err());
        assert!(error.contains("all.yaml: it has a Deployment"), "{error}");
    }

    #[test]
    fn webhooks_that_kustomize_would_patch_are_taken_only_from_its_output() {
        let root = module_with(&[
            ("config/webhook/manifests.yaml", "kind: MutatingWebhookConfiguration"),
            ("config/webhook/kustomization.yaml", "patches: [{path: selector.yaml}]"),
            ("webhooks.yaml", "kind: Service\n---\nkind: MutatingWebhookConfiguration"),
        ]);
        assert!(Manifests::read(&[], root.path()).unwrap_err().to_string().contains("kubectl kustomize"));
        assert_eq!(Manifests::read(&[root.path().join("webhooks.yaml")], root.path()).unwrap().summaries.len(), 1);
    }

    #[test]
    fn a_failure_policy_that_the_host_would_not_follow_is_found() {
        let on =
            |name, group, policy| json!({"name": name, "rules": [{"apiGroups": [group]}], "failurePolicy": policy});
        let webhooks = [on("own", "shop.example", "Fail"), on("open", "", "Ignore"), on("pods", "", "Fail")];
        let summaries = vec![json!({"kind": CRD, "spec": {"group": "shop.example"}}), json!({"webhooks": webhooks})];
        assert_eq!(Manifests { crds: Vec::new(), summaries }.fail_closed_on_others(), ["pods"]);
    }

    #[test]
    fn a_module_with_no_manifests_is_refused() {
        let error = Manifests::read(&[], module_with(&[]).path()).unwrap_err();
        assert!(error.to_string().contains("--manifests"));
    }
}
