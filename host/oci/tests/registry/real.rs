//! Against `crane`, as the registry and as the other client.

use std::process::Stdio;

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::{mock::*, *};

async fn crane(arguments: &[&str]) -> Vec<u8> {
    let output = Command::new("crane").args(arguments).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[tokio::test]
async fn images_and_components_pass_through_a_real_registry() {
    let mut server = Command::new("crane")
        .args(["registry", "serve", "--address", "127.0.0.1:0"])
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("crane is on PATH");
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let greeting = log.next_line().await.unwrap().unwrap();
    let address = format!("127.0.0.1:{}", greeting.split_once("serving on port ").expect(&greeting).1);
    let mut host = Host::new();

    let image = format!("{address}/team/app:v1");
    let archive = host.dir.path().join("layer.tar");
    std::fs::write(&archive, files(&[("file", "hello")])).unwrap();
    crane(&["append", "--new_layer", archive.to_str().unwrap(), "--new_tag", &image]).await;
    crane(&["mutate", "--label", "team=blue", &image]).await;
    let opened = host.open(&image.parse().unwrap()).await.unwrap();
    assert_eq!(opened.digest().as_bytes(), crane(&["digest", &image]).await.trim_ascii());
    assert_eq!(opened.labels()["team"], "blue");
    assert_eq!(opened.read("/file", 5).await.unwrap().unwrap(), b"hello");

    // One section, which imports a function named "log".
    let component = [COMPONENT, b"\x0a\x08\x01\x00\x03log\x01\x00"].concat();
    let tagged: Reference = format!("{address}/plugin:v1").parse().unwrap();
    let push = async |bytes: &[u8]| host.images.push_wasm(&tagged, Credentials::anonymous(), bytes.into()).await;
    assert_fails(push(b"\0asm\x01\0\0\0").await, ErrorKind::Invalid, "not a WebAssembly component");
    let pushed = push(&component).await.unwrap();
    assert_eq!(push(&component).await.unwrap(), pushed);
    assert_eq!(crane(&["digest", &tagged.to_string()]).await.trim_ascii(), pushed.as_bytes());
    let config: Value = serde_json::from_slice(&crane(&["config", &tagged.to_string()]).await).unwrap();
    assert_eq!(config["component"], json!({"imports": ["log"], "exports": []}));
    assert_eq!(host.images.pull_wasm(&tagged, Credentials::anonymous(), 100).await.unwrap(), component);

    server.kill().await.unwrap();
    host.restart();
    let pinned = format!("{address}/plugin@{pushed}").parse().unwrap();
    assert_eq!(host.images.pull_wasm(&pinned, Credentials::anonymous(), 100).await.unwrap(), component);
}
