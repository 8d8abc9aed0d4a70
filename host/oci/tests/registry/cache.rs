//! What is downloaded when, and what the disk holds.

use std::{fs, os::unix::fs::PermissionsExt};

use bytesize::ByteSize;
use futures::{FutureExt, future::join_all};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::{mock::*, *};

#[tokio::test]
async fn many_askers_with_several_logins_download_an_image_once() {
    let registry = Registry::start().await;
    let host = Host::new();
    registry.image("app", &[layer("hello")]);
    registry.intercept(|seen| seen.authorization.is_none().then(|| challenge("Basic realm=x")));
    let image = registry.reference("app");
    let askers = (0..200).map(|n| host.file_as(&image, login(&registry.address, &format!("password {}", n % 5))));
    for content in join_all(askers).await {
        assert_eq!(content.unwrap(), "hello");
    }
    assert_eq!(registry.gets(&digest(&layer("hello"))), 1);
}

#[tokio::test]
async fn asking_again_downloads_nothing_also_after_a_restart() {
    let registry = Registry::start().await;
    let mut host = Host::new();
    let pinned = registry.image("app", &[files(&[("file", "1"), ("other", "2")])]);
    let tagged = registry.reference("app");
    host.file(&tagged).await.unwrap();
    host.file(&tagged).await.unwrap();
    assert_eq!(registry.seen().len(), 3);

    host.restart();
    host.file(&tagged).await.unwrap();
    assert_eq!(registry.gets("/"), 3);

    host.restart();
    registry.go_down();
    let image = host.images.open(&pinned, login(&registry.address, "never needed")).await.unwrap();
    assert_eq!(image.labels()["made-by"], "tests");
    assert_eq!(image.read("other", 1).await.unwrap().unwrap(), b"2");
    assert_eq!(image.list("/").await.unwrap().unwrap().len(), 2);
}

#[tokio::test]
async fn lower_layers_are_not_downloaded_once_the_answer_is_certain() {
    let registry = Registry::start().await;
    let host = Host::new();
    let top = files(&[("a/file", "top"), ("a/.wh.gone", ""), ("b/.wh..wh..opq", "")]);
    let image = host.open(&registry.image("app", &[layer("base"), top])).await.unwrap();
    assert_eq!(image.read("a/file", 3).await.unwrap().unwrap(), b"top");
    assert_eq!(image.read("a/gone", 3).await.unwrap(), None);
    assert_eq!(image.list("b").await.unwrap(), Some(vec![]));
    assert_eq!(registry.gets(&digest(&layer("base"))), 0);
}

#[tokio::test]
async fn a_pull_goes_on_when_its_asker_gives_up() {
    let registry = Registry::start().await;
    let host = Host::new();
    let slow = files(&[("other", "")]);
    let reference = registry.image("app", &[layer("base"), slow.clone()]);
    let image = host.open(&reference).await.unwrap();
    let (release, released) = oneshot::channel();
    let (requests, mut requested) = mpsc::unbounded_channel();
    let mut released = Some(released);
    registry.intercept(move |seen| {
        requests.send(seen.uri.clone()).unwrap();
        released.take().map(|released| eventually(released.map(Result::unwrap)))
    });
    tokio::select! {
        outcome = image.read("file", 4) => panic!("ended without its layer: {outcome:?}"),
        _ = requested.recv() => {}
    }
    release.send(slow.clone()).unwrap();
    assert!(requested.recv().await.unwrap().ends_with(&digest(&layer("base"))));
    assert_eq!(host.file(&reference).await.unwrap(), "base");
    assert_eq!((registry.gets(&digest(&slow)), registry.gets(&digest(&layer("base")))), (1, 1));
}

#[tokio::test]
async fn it_can_be_awaited_outside_its_runtime() {
    let registry = Registry::start().await;
    let host = Host::new();
    let image = registry.image("app", &[layer("hello")]);
    let (sender, receiver) = oneshot::channel();
    // With neither timers nor sockets, this runtime could not do the work itself.
    let bare = move || tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(host.file(&image));
    std::thread::spawn(move || sender.send(bare()));
    assert_eq!(receiver.await.unwrap().unwrap(), "hello");
}

fn noise(seed: u64, length: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| rng.alphanumeric()).collect()
}

#[tokio::test]
async fn the_cache_is_private_and_bounded_and_what_it_evicts_is_fetched_again() {
    let registry = Registry::start().await;
    let host = Host::with(Options { image_cache_size: ByteSize::kb(500), ..Options::default() });
    let images = Vec::from_iter((0..5).map(|n| registry.image("app", &[layer(&noise(n, 200_000))])));
    for image in &images {
        host.file(image).await.unwrap();
        let files = Vec::from_iter(host.cached_files().iter().map(|file| file.metadata().unwrap()));
        assert!(files.iter().map(fs::Metadata::len).sum::<u64>() <= 500_000);
        assert!(files.iter().all(|file| file.permissions().mode() & 0o077 == 0));
    }
    assert_eq!(host.dir.path().join("images").metadata().unwrap().permissions().mode() & 0o077, 0);

    let downloads = |n| registry.gets(&digest(&layer(&noise(n, 200_000))));
    host.open(&images[0]).await.unwrap().list("/").await.unwrap();
    host.file(&images[4]).await.unwrap();
    assert_eq!((downloads(0), downloads(4)), (1, 1));
    assert_eq!(host.file(&images[0]).await.unwrap(), noise(0, 200_000));
    assert_eq!(downloads(0), 2);

    let too_large = registry.image("app", &[layer(&noise(9, 900_000))]);
    assert_fails(host.file(&too_large).await, ErrorKind::TooLarge, "--image-cache-size");
}

#[tokio::test]
async fn a_damaged_or_deleted_cache_heals() {
    let registry = Registry::start().await;
    let mut host = Host::new();
    let image = registry.image("app", &[layer("hello")]);
    for (extension, cut) in [("document", true), ("index", true), ("pack", true), ("document", false), ("pack", false)]
    {
        host.file(&image).await.unwrap();
        for file in host.cached_files().iter().filter(|file| file.extension().unwrap() == extension) {
            let mut bytes = fs::read(file).unwrap();
            let middle = bytes.len() / 2;
            if cut {
                bytes.truncate(middle)
            } else {
                bytes[middle] ^= 1
            }
            fs::write(file, bytes).unwrap();
        }
        let before = registry.gets("/");
        assert_eq!(host.file(&image).await.unwrap(), "hello");
        assert!(registry.gets("/") > before, "{extension}");
    }
    fs::remove_dir_all(host.dir.path().join("images")).unwrap();
    assert_eq!(host.file(&image).await.unwrap(), "hello");

    let draft = |name| {
        let file = fs::File::create(host.dir.path().join("images").join(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        file
    };
    let _crashed = draft("draft-crashed");
    let living = draft("draft-living");
    living.lock().unwrap();
    host.restart();
    host.file(&registry.image("app", &[layer("other")])).await.unwrap();
    let is_left = |name| host.cached_files().iter().any(|file| file.ends_with(name));
    assert!(!is_left("draft-crashed") && is_left("draft-living"));
}

#[tokio::test]
async fn two_hosts_can_share_a_cache_that_is_too_small_for_them() {
    let registry = Registry::start().await;
    let mut host = Host::with(Options { image_cache_size: ByteSize::kb(50), ..Options::default() });
    let hosts = [host.restart(), host.images.clone()];
    join_all((0..24).map(async |n| {
        let content = noise(n / 2 % 4, 20_000);
        let image = registry.image("app", &[layer(&content), files(&[("other", "")])]);
        let image = hosts[n as usize % 2].open(&image, secret(json!({}))).await.unwrap();
        assert_eq!(image.read("file", u64::MAX).await.unwrap().unwrap(), content.as_bytes());
    }))
    .await;
}
