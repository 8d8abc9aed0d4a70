//! What images take of the memory budget.

use std::io::Write;

use bulkhead_budget::{Account, Budget};

use crate::{mock::*, *};

/// A frame that does not state its size, and so needs its whole window.
fn frame(content: &[u8], window_log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn the_window_of_every_zstd_frame_must_fit_the_budget() {
    let registry = Registry::start().await;
    let account = Account::new(&Budget::new(Budget::SMALLEST), "reader");
    let mut host = Host::new();
    host.images = host.images.charged_to(&account);
    let archive = files(&[("file", "1")]);
    let skippable = [0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 0].to_vec();
    let layer = |log| [skippable.clone(), frame(&archive[..100], 10), frame(&archive[100..], log)].concat();

    assert_eq!(host.file(&registry.image("usual", &[layer(23)])).await.unwrap(), "1");
    assert_fails(host.file(&registry.image("long", &[layer(25)])).await, ErrorKind::TooLarge, "--memory-budget");
    let whole = frame(&archive, 20);
    let cut = whole[..whole.len() - 5].to_vec();
    assert_fails(host.file(&registry.image("cut", &[cut])).await, ErrorKind::Invalid, "cut short");
    assert_eq!(account.reserved(), 0);
}

#[tokio::test]
async fn an_open_image_counts_its_labels() {
    let registry = Registry::start().await;
    let config = json!({"config": {"Labels": {"large": "x".repeat(1 << 20)}}}).to_string();
    let mut manifest = registry.manifest("app", &[]);
    manifest["config"] = registry.store("app", "application/vnd.oci.image.config.v1+json", config.as_bytes());
    let image = Host::new().open(&registry.publish("app", &manifest)).await.unwrap();
    assert!((1 << 20..2 << 20).contains(&image.memory()));
}
