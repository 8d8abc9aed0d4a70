//! `bulkhead reload`, and the side of `bulkhead dev` that answers it.
//!
//! The two meet at a socket in the plugin folder. Connecting is the request, and the reply lists the refusals as JSON.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use crate::print;
use bulkhead_supervisor::Supervisor;

/// A project's Makefile knows this name too.
const SOCKET: &str = ".dev.sock";

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `bulkhead dev` runs
    #[arg(long, env = "BULKHEAD_PLUGINS", value_name = "DIR")]
    plugins: PathBuf,
}

pub async fn execute(Args { plugins }: Args) -> Result<()> {
    let Some(mut stream) = connect(&plugins.join(SOCKET)).await? else {
        bail!("no `bulkhead dev` is running on the folder {}", plugins.display())
    };
    let mut reply = Vec::new();
    // It is reset if `dev` ends before it has come to this request.
    _ = stream.read_to_end(&mut reply).await;
    let refusals: Vec<String> = serde_json::from_slice(&reply).ok().context("`bulkhead dev` has stopped")?;
    ensure!(refusals.is_empty(), "the host has refused {}", refusals.join("; and "));
    print("The new version is running.\n")
}

/// None if nothing listens there. It then removes the socket that a `dev` has left behind.
async fn connect(path: &Path) -> Result<Option<UnixStream>> {
    match UnixStream::connect(path).await {
        Ok(stream) => Ok(Some(stream)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(fs::remove_file(path).map(|()| None)?),
        Err(error) => Err(error).with_context(|| format!("cannot connect to {}", path.display())),
    }
}

/// The socket is there for as long as this is.
pub struct Listener {
    listener: UnixListener,
    path: PathBuf,
}

impl Listener {
    pub async fn bind(folder: &Path) -> Result<Self> {
        let path = folder.join(SOCKET);
        ensure!(connect(&path).await?.is_none(), "another `bulkhead dev` is running on this folder");
        let listener = UnixListener::bind(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self { listener, path })
    }

    pub async fn serve(self, supervisor: Arc<Supervisor>) {
        while let Ok((mut stream, _)) = self.listener.accept().await {
            let refusals = supervisor.refresh().await.unwrap_or_else(|error| vec![format!("{error:#}")]);
            _ = stream.write_all(serde_json::Value::from(refusals).to_string().as_bytes()).await;
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
