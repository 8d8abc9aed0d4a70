//! Stands in for a kubelet: runs a Pod's one container from an image's unpacked root. It takes root.

use std::os::unix::fs::{PermissionsExt, symlink};

use bulkhead_control_plane::Process;
use http::Method;

use super::*;

const ACCOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Pod {
    pub process: Process,
    folder: Scratch,
}

impl Pod {
    pub async fn start(cluster: &Cluster, pod: &Value) -> Result<Self> {
        let folder = Scratch::new("pod")?;
        let container = &pod["spec"]["containers"][0];
        matches(container, &json!({"command": null, "securityContext": {"readOnlyRootFilesystem": true}}))?;
        let image = text(&container["image"]);
        let archive = folder.path().join("tar");
        let root = new_folder(&folder, "root")?;
        let config = output_of(Command::new(find_program("crane")?).args(["config", image])).await?;
        let config = &serde_json::from_str::<Value>(&config)?["config"];
        output_of(Command::new(find_program("crane")?).args(["export", image]).arg(&archive)).await?;
        output_of(Command::new("tar").args(["--numeric-owner", "-xf"]).arg(&archive).arg("-C").arg(&root)).await?;

        let mut command = Command::new("unshare");
        command.arg("--mount").arg(in_repository("tests/e2e/deploy/pod.sh")).arg(root).arg(text(&config["User"]));
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&pod["spec"]["volumes"]).find(|it| it["name"] == mount["name"]).context("no volume")?;
            let mode = if mount["readOnly"] == true { "ro" } else { "rw" };
            let content = fill_volume(cluster, volume, &folder).await?;
            command.arg(format!("{}:{}:{mode}", content.display(), text(&mount["mountPath"])));
        }
        let account = fill_account(cluster, text(&pod["spec"]["serviceAccountName"]), &folder).await?;
        command.arg(format!("{}:{ACCOUNT_PATH}:ro", account.display())).arg("--");

        let server: http::Uri = cluster.plane().url().parse()?;
        command.arg(format!("KUBERNETES_SERVICE_HOST={}", server.host().context("no host")?));
        command.arg(format!("KUBERNETES_SERVICE_PORT={}", server.port().context("no port")?));
        command.args(items(&config["Env"]).map(text));
        for variable in items(&container["env"]) {
            let is_limit = variable["valueFrom"]["resourceFieldRef"]["resource"] == "limits.memory";
            let value = if is_limit { &container["resources"]["limits"]["memory"] } else { &variable["value"] };
            command.arg(format!("{}={}", text(&variable["name"]), text(value)));
        }
        command.args(items(&config["Entrypoint"]).chain(items(&container["args"])).map(text));
        Ok(Self { process: Process::spawn(command, &folder.path().join("log"))?, folder })
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Pod {
    /// The test runner shows this only for a test that fails.
    fn drop(&mut self) {
        eprintln!("--- the pod's log:\n{}", self.log());
    }
}

/// An emptyDir is anyone's to write, and a ConfigMap's files are links into a hidden folder.
async fn fill_volume(cluster: &Cluster, volume: &Value, parent: &Scratch) -> Result<PathBuf> {
    let folder = new_folder(parent, text(&volume["name"]))?;
    if volume["emptyDir"].is_object() {
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777))?;
        return Ok(folder);
    }
    let source = cluster.expect(&cluster.named("v1", "ConfigMap", text(&volume["configMap"]["name"]))).await;
    fs::create_dir(folder.join("..data"))?;
    for (name, content) in source["data"].as_object().into_iter().flatten() {
        fs::write(folder.join("..data").join(name), text(content))?;
        symlink(format!("..data/{name}"), folder.join(name))?;
    }
    Ok(folder)
}

async fn fill_account(cluster: &Cluster, name: &str, parent: &Scratch) -> Result<PathBuf> {
    let folder = new_folder(parent, "account")?;
    let path = format!("{}/token", cluster.path(&cluster.named("v1", "ServiceAccount", name)).await?);
    let issued = cluster.request(Method::POST, &path, Some(&json!({"spec": {}}))).await?.success()?;
    fs::write(folder.join("token"), text(&issued["status"]["token"]))?;
    fs::write(folder.join("ca.crt"), cluster.plane().certificate_pem())?;
    fs::write(folder.join("namespace"), cluster.namespace())?;
    Ok(folder)
}

fn new_folder(parent: &Scratch, name: &str) -> Result<PathBuf> {
    let folder = parent.path().join(name);
    fs::create_dir(&folder)?;
    Ok(folder)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
