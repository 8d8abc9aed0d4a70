//! The operator of `tests/go/differential`, as a process or as a plugin, and the notes that it prints.

use std::fs;
use std::process::Command;

use bulkhead_control_plane::{Process, kubeconfig};
use tokio::sync::OnceCell;

use crate::support::*;

pub const PROBES: &str = "differential.bulkhead.dev/v1";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Process,
    Plugin,
}

/// It has a namespace of its own, and the permissions of its role.
pub struct Operator {
    pub cluster: Cluster,
    pub form: Form,
    /// Its environment.
    env: Value,
    host: Host,
    process: Option<Process>,
    folder: Scratch,
}

pub fn built(name: &str) -> Result<Vec<u8>> {
    fs::read(in_target(&format!("go/{name}"))).with_context(|| format!("{name} is missing: run `make test-go`"))
}

/// `bulkhead check`, with the plugin and this `config`.
pub fn check(folder: &Scratch, config: Value) -> Result<Command> {
    folder.write("differential.wasm", built("differential.wasm")?)?;
    folder.write("differential.yaml", json!({"config": config}).to_string())?;
    let mut command = bulkhead();
    command.args(["check", "--compiler", "winch", "--plugins"]).arg(folder.path());
    Ok(command)
}

/// Fills the compile cache once, since that takes longer than a host may need to get ready.
pub async fn compile() -> Result<()> {
    static COMPILED: OnceCell<String> = OnceCell::const_new();
    COMPILED.get_or_try_init(async || output_of(&mut check(&Scratch::new("go")?, json!({}))?).await).await.map(drop)
}

fn manifest(name: &str) -> Result<Value> {
    Ok(bulkhead_yaml::document(&fs::read_to_string(in_repository(&format!("tests/go/differential/config/{name}")))?)?)
}

impl Operator {
    /// `part` says which of its controllers it sets up.
    pub async fn new(form: Form, part: &str) -> Result<Self> {
        let cluster = Cluster::shared().await;
        cluster.apply(&manifest("crd.yaml")?).await?;
        let mut rules = manifest("role.yaml")?["rules"].as_array().context("rules")?.clone();
        if form == Form::Plugin {
            // `bulkhead rbac` adds this for the role's deletecollection.
            rules.push(json!({"apiGroups": [""], "resources": ["podtemplates"], "verbs": ["delete"]}));
        }
        cluster.grant(&rules).await;
        let env = json!({"NAMESPACE": cluster.namespace(), "PART": part});
        Ok(Self { host: Host::new(&cluster), cluster, form, env, process: None, folder: Scratch::new("go")? })
    }

    /// From its next start it competes for the Lease that this returns. The part `lease` has the process do so.
    pub async fn elect(&mut self) -> Value {
        self.cluster.grant(&[json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]})]).await;
        self.host.args(["--leader-elect", "--leader-elect-namespace", self.cluster.namespace()]);
        self.host.args(["--leader-elect-lease-duration", "6"]);
        self.cluster.named("coordination.k8s.io/v1", "Lease", "bulkhead-differential")
    }

    pub async fn has_lost_its_lease(&self) -> Result<bool> {
        Ok(match self.form {
            Form::Plugin => self.host.metrics().await?.sum("leader_election_master_status", &[])? == 0.0,
            Form::Process => self.log().contains("leader election lost"),
        })
    }

    pub async fn start(&mut self) -> Result<()> {
        if self.form == Form::Plugin {
            compile().await?;
            self.host.write("differential.wasm", built("differential.wasm")?);
            self.host.configure("differential", json!({"env": self.env})).args(["--compiler", "winch"]).start().await;
            return Ok(());
        }
        let plane = self.cluster.plane();
        let config =
            kubeconfig(&plane.url(), &plane.certificate_pem(), &json!({"tokenFile": self.cluster.token_file()}));
        let mut command = Command::new(in_target("go/manager"));
        command.env_clear().env("KUBECONFIG", self.folder.write("kubeconfig", config)?);
        for (name, value) in self.env.as_object().context("variables")? {
            command.env(name, value.as_str().unwrap_or_default());
        }
        self.process = Some(Process::spawn(command, &self.folder.path().join("log"))?);
        Ok(())
    }

    pub fn log(&self) -> String {
        match self.form {
            Form::Plugin => self.host.log(),
            Form::Process => fs::read_to_string(self.folder.path().join("log")).unwrap_or_default(),
        }
    }

    /// Each has the form `topic: text`.
    pub fn notes(&self) -> Vec<String> {
        self.log().lines().filter_map(|line| Some(line.split_once("<<")?.1.rsplit_once(">>")?.0.to_owned())).collect()
    }

    pub fn notes_on(&self, topic: &str) -> Vec<String> {
        let prefix = format!("{topic}: ");
        self.notes().iter().filter_map(|note| note.strip_prefix(&prefix)).map(str::to_owned).collect()
    }

    pub async fn expect(&self, note: &str) {
        eventually("the operator makes a note", async || {
            ensure!(
                self.notes().iter().any(|it| it == note),
                "the {:?} has not noted {note:?}:\n{}",
                self.form,
                self.log()
            );
            Ok(())
        })
        .await;
    }

    pub async fn apply(&self, api_version: &str, kind: &str, name: &str, fields: Value) -> Result<Value> {
        self.cluster.apply(&self.cluster.object(api_version, kind, name, fields)).await
    }

    pub async fn apply_probe(&self, name: &str, fields: Value) -> Result<Value> {
        self.apply(PROBES, "Probe", name, fields).await
    }
}
