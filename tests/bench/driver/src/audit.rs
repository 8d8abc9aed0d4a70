//! When the API server received and answered a contender's writes, by its own log.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};

use anyhow::{Context, Result};
use bulkhead_control_plane::ControlPlane;
use jiff::Timestamp;
use serde::Deserialize;

pub struct AuditLog(File);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    stage: String,
    verb: String,
    #[serde(default)]
    object_ref: Subject,
    #[serde(rename = "requestReceivedTimestamp")]
    pub received: Timestamp,
    #[serde(rename = "stageTimestamp")]
    pub answered: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subject {
    resource: String,
    name: String,
}

impl AuditLog {
    pub fn from_now(plane: &ControlPlane) -> Result<Self> {
        let mut file = File::open(plane.audit_log().context("the control plane keeps no audit log")?)?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self(file))
    }

    /// By the name of the object that each changes.
    pub fn first_writes(self, resource: &str) -> Result<HashMap<String, Request>> {
        let mut writes = HashMap::new();
        for request in serde_json::Deserializer::from_reader(BufReader::new(self.0)).into_iter::<Request>() {
            let request = request?;
            let is_write = matches!(&*request.verb, "update" | "patch") && request.object_ref.resource == resource;
            if is_write && request.stage == "ResponseComplete" {
                writes.entry(request.object_ref.name.clone()).or_insert(request);
            }
        }
        Ok(writes)
    }
}
