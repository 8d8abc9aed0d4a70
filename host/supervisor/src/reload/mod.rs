//! Takes one plugin through the changes of its files. What it cannot load leaves the last good version in place.
//!
//! Two rules hold throughout. The admin's bounds apply to whichever version runs, however the load of a newer one ends
//! and however long it takes. And a file that is gone, blank or half written never gives the plugin more than it had.

#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::settings::SettingsFile;
use crate::{Files, Refusal, Settings};
use bulkhead_runtime::cluster::Backoff;

/// A load that ends within this time spares the old version a restart under the new bounds.
const QUICK_LOAD: Duration = Duration::from_millis(500);
/// How long a file must stay as it is before a bound that it leaves out counts as lifted, and not as still to be written.
const OMISSION_DELAY: Duration = Duration::from_secs(5);
/// How soon to look again at a file that changed while it was read.
const REREAD_DELAY: Duration = Duration::from_secs(1);
/// Registries ration requests, so the delays are this many times those for the API server: up to a minute.
const RETRY_FACTOR: u32 = 4;

/// Loads and runs the versions of one plugin.
pub(crate) trait Runner {
    type Loaded;

    async fn load(&self, files: &Files, settings: Settings) -> Result<Self::Loaded>;

    fn digest(loaded: &Self::Loaded) -> &str;

    /// Completes when the `source` of the last load holds something new.
    async fn source_changed(&self);

    /// Puts a version in the place of the one that runs. The bounds may be newer than those that it was loaded with,
    /// and if it does not fit them nothing changes.
    fn run(&self, loaded: &Self::Loaded, settings: &Settings) -> Result<()>;

    /// Leaves no version running.
    fn stop(&self, cause: &anyhow::Error);

    /// Says how an attempt ended.
    fn report(&self, refusal: Option<Refusal>);
}

pub(crate) struct Reloader<R: Runner> {
    runner: R,
    version: Option<Version<R::Loaded>>,
    /// The last settings file had something in it, whether or not that was accepted.
    had_settings: bool,
}

/// The last version that was accepted.
struct Version<L> {
    loaded: L,
    /// Its component is in the folder, and not at a `source`.
    is_from_folder: bool,
    /// What it was loaded with, but with the admin's latest bounds.
    in_force: Settings,
    /// It does not fit those bounds.
    stopped: bool,
}

impl<R: Runner> Reloader<R> {
    pub fn new(runner: R) -> Self {
        Self { runner, version: None, had_settings: false }
    }

    /// Returns once the plugin's files are gone.
    pub async fn follow(mut self, mut changes: watch::Receiver<Option<Files>>) {
        loop {
            let Some(files) = changes.borrow_and_update().clone() else { return };
            // Settings that are left behind do not keep a plugin alive. The next scan reports them.
            if matches!(files.component(), Ok(None)) && self.version.as_ref().is_some_and(|it| it.is_from_folder) {
                return;
            }
            tokio::select! {
                changed = changes.changed() => if changed.is_err() { return },
                () = self.keep_loaded(&files) => {}
            }
        }
    }

    /// Loads these files, and again whenever that may end differently. Never returns.
    async fn keep_loaded(&mut self, files: &Files) {
        let mut backoff = Backoff::default();
        loop {
            let read = SettingsFile::read_from(files).await;
            if files.settings_have_changed().await {
                sleep(REREAD_DELAY).await;
                continue;
            }
            let required = read.as_ref().is_ok_and(SettingsFile::is_required);
            let refusal = self.attempt(files, read).await.err().map(|error| Refusal::new(&error, required));
            let is_transient = refusal.as_ref().is_some_and(|refusal| refusal.transient);
            self.runner.report(refusal);
            if is_transient {
                sleep(backoff.next(None) * RETRY_FACTOR).await;
            } else {
                backoff.reset();
                self.runner.source_changed().await;
            }
        }
    }

    async fn attempt(&mut self, files: &Files, read: Result<SettingsFile>) -> Result<()> {
        let file = read.inspect_err(|_| self.had_settings = true)?;
        ensure!(
            file.exists_with_content() || !self.had_settings,
            "{file}: its settings are gone: put them back, or write {{}} there to run the plugin with none"
        );
        let document = file.document();
        self.had_settings = document.as_object().is_none_or(|keys| !keys.is_empty());
        let Self { runner, version, .. } = self;
        let restrain = |version: &mut Option<Version<_>>| {
            version.iter_mut().for_each(|it| it.enforce(runner, it.in_force.with_bounds_in(&document)));
        };

        let settings = file.parse().and_then(|settings| {
            let kept = version.iter().try_for_each(|it| it.in_force.check_successor(&settings));
            kept.map(|()| settings).with_context(|| file.to_string())
        });
        let settings = settings.inspect_err(|_| restrain(version))?;
        if version.as_ref().is_some_and(|it| it.in_force.has_bound_missing_from(&document)) {
            restrain(version);
            sleep(OMISSION_DELAY).await;
        }

        let mut load = std::pin::pin!(runner.load(files, settings.clone()));
        let loaded = match timeout(QUICK_LOAD, &mut load).await {
            Ok(loaded) => loaded,
            Err(_) => {
                restrain(version);
                load.await
            }
        };
        let started = loaded.and_then(|loaded| {
            if !version.as_ref().is_some_and(|it| it.runs_as::<R>(&loaded, &settings)) {
                runner.run(&loaded, &settings)?;
            }
            Ok(loaded)
        });
        match started {
            Ok(loaded) => {
                let is_from_folder = settings.source.is_none();
                *version = Some(Version { loaded, is_from_folder, in_force: settings, stopped: false });
                Ok(())
            }
            Err(error) => {
                version.iter_mut().for_each(|it| it.enforce(runner, it.in_force.with_bounds_of(&settings)));
                Err(error)
            }
        }
    }
}

impl<L> Version<L> {
    fn runs_as<R: Runner<Loaded = L>>(&self, loaded: &L, settings: &Settings) -> bool {
        !self.stopped && R::digest(&self.loaded) == R::digest(loaded) && self.in_force == *settings
    }

    /// Runs it under these settings, or not at all.
    fn enforce(&mut self, runner: &impl Runner<Loaded = L>, settings: Settings) {
        if settings == self.in_force {
            return;
        }
        self.stopped = runner.run(&self.loaded, &settings).inspect_err(|cause| runner.stop(cause)).is_err();
        self.in_force = settings;
    }
}
