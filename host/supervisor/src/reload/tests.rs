//! A real folder on a paused clock. A component here is a word, which says how its load goes.

use std::{fs, io};

use anyhow::bail;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::folder::Scanner;

const SECRETS: &str = "allow: {rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]}\n";

#[derive(Default)]
struct Seen {
    /// Each version that was started, with its settings.
    starts: Vec<(String, Settings)>,
    is_running: bool,
    loads: usize,
    refusal: Option<Refusal>,
    disk_is_full: bool,
    is_withdrawn: bool,
}

#[derive(Clone, Default)]
struct Fake(Arc<Mutex<Seen>>);

/// Every version requests one rule.
fn check_request(settings: &Settings) -> Result<()> {
    ensure!(settings.allow.as_ref().is_none_or(|allow| !allow.rules.is_empty()), "it requests more");
    Ok(())
}

impl Runner for Fake {
    type Loaded = String;

    async fn load(&self, declaration: &Declaration, settings: Settings) -> Result<String> {
        let Declaration::Files(files) = declaration else { bail!("it is no file") };
        self.0.lock().loads += 1;
        let word = fs::read_to_string(files.component()?.context("no component")?)?;
        match word.as_str() {
            "damaged" => bail!("it is damaged"),
            "slow" => sleep(Duration::from_secs(60)).await,
            _ if self.0.lock().disk_is_full => bail!(io::Error::from(io::ErrorKind::StorageFull)),
            _ => {}
        }
        check_request(&settings).map(|()| word)
    }

    fn is_same(one: &String, other: &String) -> bool {
        one == other
    }

    async fn outdated(&self) {
        std::future::pending().await
    }

    async fn withdrawn(&self) -> anyhow::Error {
        while !std::mem::take(&mut self.0.lock().is_withdrawn) {
            pass(1).await;
        }
        anyhow!("it is withdrawn")
    }

    fn run(&self, loaded: &String, settings: &Settings) -> Result<()> {
        check_request(settings)?;
        let mut seen = self.0.lock();
        seen.starts.push((loaded.clone(), settings.clone()));
        seen.is_running = true;
        Ok(())
    }

    fn stop(&self, _: &anyhow::Error) {
        self.0.lock().is_running = false;
    }

    fn report(&self, _: &Declaration, refusal: Option<Refusal>) {
        self.0.lock().refusal = refusal;
    }
}

struct Plugin {
    folder: TempDir,
    seen: Arc<Mutex<Seen>>,
    reloader: AbortOnDropHandle<()>,
    _scanner: AbortOnDropHandle<()>,
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

impl Plugin {
    /// Runs the version `one` with these settings.
    async fn start(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("p.wasm"), "one").unwrap();
        fs::write(folder.path().join("p.yaml"), settings).unwrap();
        let (sender, changes) = watch::channel(crate::scan(folder.path()).unwrap().remove("p").map(Declaration::Files));
        let mut scanner = Scanner::new(folder.path().into());
        let scanning = async move {
            loop {
                let files = match scanner.next().await.unwrap().remove("p") {
                    Some(None) => continue,
                    settled => settled.flatten().map(Declaration::Files),
                };
                sender.send_if_modified(|current| std::mem::replace(current, files.clone()) != files);
            }
        };
        let fake = Fake::default();
        let seen = fake.0.clone();
        let reloader = AbortOnDropHandle::new(tokio::spawn(Reloader::new(fake).follow(changes)));
        let plugin = Self { folder, seen, reloader, _scanner: AbortOnDropHandle::new(tokio::spawn(scanning)) };
        pass(2).await;
        plugin
    }

    /// Gives the file a new inode, since no real time passes that its times could show.
    fn put(&self, file: &str, text: &str) {
        let draft = self.folder.path().join(".draft");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, self.folder.path().join(file)).unwrap();
    }

    async fn save(&self, file: &str, text: &str) {
        self.put(file, text);
        pass(2).await;
    }

    async fn delete(&self, file: &str) {
        fs::remove_file(self.folder.path().join(file)).unwrap();
        pass(2).await;
    }

    fn running(&self) -> Option<(String, Settings)> {
        let seen = self.seen.lock();
        seen.starts.last().filter(|_| seen.is_running).cloned()
    }

    #[track_caller]
    fn assert_runs(&self, version: &str, settings: &str) {
        let settings = Settings::from_document(bulkhead_yaml::document(settings).unwrap()).unwrap();
        assert_eq!(self.running(), Some((version.into(), settings)));
    }

    fn starts(&self) -> usize {
        self.seen.lock().starts.len()
    }

    fn refusal(&self) -> String {
        self.seen.lock().refusal.as_ref().map(ToString::to_string).unwrap_or_default()
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_starts_one_new_version_and_saving_the_same_starts_none() {
    let plugin = Plugin::start("config: {a: 1}").await;
    plugin.save("p.yaml", "{config: {a: 2}, dryRun: true}").await;
    plugin.save("p.wasm", "two").await;
    plugin.save("p.wasm", "two").await;
    plugin.assert_runs("two", "{config: {a: 2}, dryRun: true}");
    assert_eq!(plugin.starts(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_file_is_not_loaded_while_it_is_still_growing() {
    let plugin = Plugin::start("{}").await;
    for length in 1..30 {
        plugin.put("p.wasm", &"x".repeat(length));
        sleep(Duration::from_millis(200)).await;
    }
    assert_eq!(plugin.seen.lock().loads, 1);
    pass(1).await;
    plugin.assert_runs(&"x".repeat(29), "{}");
}

#[tokio::test(start_paused = true)]
async fn while_a_new_version_is_refused_the_old_one_takes_its_bounds_and_not_its_config() {
    let plugin = Plugin::start("config: {a: 1}").await;
    plugin.save("p.wasm", "damaged").await;
    assert_eq!(plugin.starts(), 1);
    let bounds = format!("paused: true\ndryRun: true\nserviceAccount: a/b\nlimits: {{watches: 1}}\n{SECRETS}");
    plugin.save("p.yaml", &format!("config: {{a: 2}}\n{bounds}")).await;
    plugin.assert_runs("one", &format!("config: {{a: 1}}\n{bounds}"));
    assert!(plugin.refusal().starts_with("it is damaged"));
}

#[tokio::test(start_paused = true)]
async fn a_refused_component_config_or_source_ends_no_pause_and_no_dry_run() {
    let plugin = Plugin::start("config: {a: 1}").await;
    plugin.save("p.wasm", "damaged").await;
    plugin.save("p.yaml", "{config: {a: 1}, paused: true, dryRun: true}").await;
    for version in ["config: {a: 1}", "config: {a: 2}", "config: {a: 1}, source: 'oci://example.com/a:2'"] {
        plugin.save("p.yaml", &format!("{{{version}, paused: false, dryRun: false}}")).await;
        plugin.assert_runs("one", "{config: {a: 1}, paused: true, dryRun: true}");
        assert_eq!(plugin.refusal(), "it is damaged (the old version stays paused until a version loads)");
    }
    plugin.save("p.yaml", "{config: {a: 1}, paused: false, dryRun: false}").await;
    plugin.save("p.wasm", "one").await;
    plugin.assert_runs("one", "config: {a: 1}");
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_version_stops_during_a_slow_load_and_no_change_of_bounds_brings_it_back() {
    let plugin = Plugin::start("{}").await;
    plugin.save("p.wasm", "slow").await;
    plugin.seen.lock().is_withdrawn = true;
    pass(2).await;
    assert_eq!(plugin.running(), None);
    plugin.save("p.yaml", SECRETS).await;
    assert_eq!(plugin.running(), None);
    pass(60).await;
    plugin.assert_runs("slow", SECRETS);
}

#[tokio::test(start_paused = true)]
async fn a_bound_that_came_with_a_refused_version_does_not_lapse() {
    let cache_bytes = ("limits: {cacheBytes: 1Mi}", "limits: {cacheBytes: }");
    for (bound, without) in [(SECRETS, "{}"), ("serviceAccount: a/b", "{}"), ("namespaces: [a]", "{}"), cache_bytes] {
        let plugin = Plugin::start("{}").await;
        plugin.save("p.wasm", "damaged").await;
        plugin.save("p.yaml", bound).await;
        plugin.save("p.yaml", without).await;
        pass(10).await;
        plugin.assert_runs("one", bound);
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_that_no_longer_fits_allow_is_stopped_until_it_fits_again() {
    let plugin = Plugin::start(SECRETS).await;
    plugin.save("p.yaml", "allow: {rules: []}").await;
    assert_eq!(plugin.running(), None);
    plugin.save("p.wasm", "damaged").await;
    plugin.save("p.yaml", SECRETS).await;
    plugin.assert_runs("one", SECRETS);
}

#[tokio::test(start_paused = true)]
async fn a_slow_load_delays_no_pause_and_the_old_version_is_not_resumed_for_it() {
    let plugin = Plugin::start("{}").await;
    plugin.save("p.wasm", "slow").await;
    plugin.save("p.yaml", "paused: true").await;
    plugin.assert_runs("one", "paused: true");
    plugin.save("p.yaml", "paused: false").await;
    plugin.assert_runs("one", "paused: true");
    pass(60).await;
    plugin.assert_runs("slow", "{}");
}

#[tokio::test(start_paused = true)]
async fn a_file_with_a_mistake_still_pauses_and_does_not_end_a_dry_run() {
    let plugin = Plugin::start("dryRun: true").await;
    plugin.save("p.yaml", "{paused: true, dryRun: false, serviceAcount: a/b}").await;
    plugin.assert_runs("one", "{paused: true, dryRun: true}");
    assert!(plugin.refusal().contains("did you mean"));
}

#[tokio::test(start_paused = true)]
async fn settings_that_are_blank_gone_or_cut_short_change_nothing() {
    let whole = format!("serviceAccount: a/b\n{SECRETS}dryRun: true");
    let plugin = Plugin::start(&whole).await;
    let blank_dry_run = format!("serviceAccount: a/b\n{SECRETS}dryRun:");
    for text in ["", "\n", "# generated\n", "---\n", "{}", "serviceAccount: a/b", SECRETS, &blank_dry_run] {
        plugin.save("p.yaml", text).await;
        pass(10).await;
        assert!(plugin.refusal().contains("p.yaml: "), "{text:?} was accepted");
    }
    plugin.delete("p.yaml").await;
    pass(10).await;
    assert!(plugin.refusal().contains("p.yaml: its settings are gone"));
    plugin.save("p.yaml", &whole).await;
    assert_eq!(plugin.refusal(), "");
    assert_eq!(plugin.starts(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_plugin_that_never_ran_does_not_start_because_its_settings_go() {
    let plugin = Plugin::start("{dryRun: true, limits: {memroy: 1}}").await;
    plugin.delete("p.yaml").await;
    assert_eq!(plugin.running(), None);
    plugin.save("p.yaml", "{}").await;
    plugin.assert_runs("one", "{}");
}

#[tokio::test(start_paused = true)]
async fn a_line_that_is_left_out_counts_only_once_the_file_has_stayed_so() {
    let plugin = Plugin::start("config: {a: 1}\ndryRun: true").await;
    plugin.save("p.yaml", "config: {a: 1}\n").await;
    pass(2).await;
    plugin.save("p.yaml", "config: {a: 1}\ndryRun: true").await;
    pass(10).await;
    assert_eq!(plugin.starts(), 1);

    plugin.save("p.yaml", "config: {a: 1}\n").await;
    pass(5).await;
    plugin.assert_runs("one", "config: {a: 1}");
}

#[tokio::test(start_paused = true)]
async fn a_load_is_tried_again_only_if_its_cause_may_pass() {
    let plugin = Plugin::start("{}").await;
    plugin.save("p.wasm", "damaged").await;
    pass(100).await;
    assert_eq!(plugin.seen.lock().loads, 2);

    plugin.seen.lock().disk_is_full = true;
    plugin.save("p.wasm", "two").await;
    pass(100).await;
    assert!((6..=12).contains(&plugin.seen.lock().loads), "it backs off");
    plugin.seen.lock().disk_is_full = false;
    pass(61).await;
    plugin.assert_runs("two", "{}");
}

#[tokio::test(start_paused = true)]
async fn a_plugin_ends_with_its_component_though_its_settings_stay() {
    let plugin = Plugin::start("paused: true").await;
    assert!(!plugin.reloader.is_finished());
    plugin.delete("p.wasm").await;
    assert!(plugin.reloader.is_finished());
}
