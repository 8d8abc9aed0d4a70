//! Takes one plugin through the changes of its files or its object. What it cannot load leaves the last good version in
//! place.
//!
//! Two rules hold throughout. The admin's bounds apply to whichever version runs, however the load of a newer one ends
//! and however long it takes. And a file that is gone, blank or half written never gives the plugin more than it had.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::declaration::Declaration;
use crate::objects::spec::Spec;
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
pub(crate) const RETRY_FACTOR: u32 = 4;

/// Loads and runs the versions of one plugin.
pub(crate) trait Runner {
    type Loaded;

    async fn load(&self, declaration: &Declaration, settings: Settings) -> Result<Self::Loaded>;

    /// Whether running one in place of the other would change nothing.
    fn is_same(one: &Self::Loaded, other: &Self::Loaded) -> bool;

    /// Completes when the last load would end differently: its `source` holds something new, for example.
    async fn outdated(&self);

    /// Completes when the version that runs may no longer, whatever its settings say.
    async fn withdrawn(&self) -> anyhow::Error;

    /// Puts a version in the place of the one that runs. The bounds may be newer than those that it was loaded with,
    /// and if it does not fit them nothing changes.
    fn run(&self, loaded: &Self::Loaded, settings: &Settings) -> Result<()>;

    /// Leaves no version running.
    fn stop(&self, cause: &anyhow::Error);

    /// Says how an attempt ended.
    fn report(&self, declaration: &Declaration, refusal: Option<Refusal>);
}

pub(crate) struct Reloader<R: Runner> {
    runner: Arc<R>,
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
    state: State,
}

#[derive(PartialEq)]
enum State {
    Running,
    /// It does not fit the bounds, and runs again when it does.
    Stopped,
    /// Only a new load brings it back.
    Withdrawn,
}

impl<R: Runner> Reloader<R> {
    pub fn new(runner: R) -> Self {
        Self { runner: Arc::new(runner), version: None, had_settings: false }
    }

    /// Returns once the plugin's declaration is gone.
    pub async fn follow(mut self, mut changes: watch::Receiver<Option<Declaration>>) {
        let runner = self.runner.clone();
        // It outlives changes of the declaration, so that a row of them cannot put it off.
        let mut withdrawn = std::pin::pin!(runner.withdrawn());
        loop {
            let Some(declaration) = changes.borrow_and_update().clone() else { return };
            // Settings that are left behind do not keep a plugin alive. They come back as a plugin that is refused.
            let has_no_file =
                matches!(&declaration, Declaration::Files(files) if matches!(files.component(), Ok(None)));
            if has_no_file && self.version.as_ref().is_some_and(|it| it.is_from_folder) {
                return;
            }
            tokio::select! {
                changed = changes.changed() => if changed.is_err() { return },
                cause = &mut withdrawn => {
                    withdrawn.set(runner.withdrawn());
                    runner.stop(&cause);
                    self.version.iter_mut().for_each(|it| it.state = State::Withdrawn);
                }
                () = self.keep_loaded(&declaration) => {}
            }
        }
    }

    /// Loads what is declared, and again whenever that may end differently. Never returns.
    async fn keep_loaded(&mut self, declaration: &Declaration) {
        let mut backoff = Backoff::default();
        loop {
            let (outcome, required) = match declaration {
                Declaration::Object(spec) => (self.attempt_object(declaration, spec).await, false),
                Declaration::Files(files) => {
                    let read = read_settled(files).await;
                    let required = read.as_ref().is_ok_and(SettingsFile::is_required);
                    (self.attempt_files(declaration, read).await, required)
                }
            };
            let refusal = outcome.err().map(|error| self.refusal(&error, required));
            let is_transient = refusal.as_ref().is_some_and(|refusal| refusal.transient);
            self.runner.report(declaration, refusal);
            if is_transient {
                _ = timeout(backoff.next(None) * RETRY_FACTOR, self.runner.outdated()).await;
            } else {
                backoff.reset();
                self.runner.outdated().await;
            }
        }
    }

    async fn attempt_files(&mut self, declaration: &Declaration, read: Result<SettingsFile>) -> Result<()> {
        let file = read.inspect_err(|_| self.had_settings = true)?;
        ensure!(
            file.exists_with_content() || !self.had_settings,
            "{file}: its settings are gone: put them back, or write {{}} there to run the plugin with none"
        );
        let document = file.document();
        self.had_settings = document.as_object().is_none_or(|keys| !keys.is_empty());

        let settings = file.parse().and_then(|settings| {
            let kept = self.version.iter().try_for_each(|it| it.in_force.check_successor(&settings));
            kept.map(|()| settings).with_context(|| file.to_string())
        });
        let settings = settings.inspect_err(|_| self.restrain(&document))?;
        if self.version.as_ref().is_some_and(|it| it.in_force.has_bound_missing_from(&document)) {
            self.restrain(&document);
            sleep(OMISSION_DELAY).await;
        }
        self.switch(declaration, settings, &document).await
    }

    /// An object is never half written, so what it leaves out counts at once.
    async fn attempt_object(&mut self, declaration: &Declaration, spec: &Spec) -> Result<()> {
        let outcome = match &spec.settings {
            Ok(settings) => self.switch(declaration, settings.clone(), &spec.bounds).await,
            Err(mistake) => {
                self.restrain(&spec.bounds);
                Err(anyhow!("{mistake}"))
            }
        };
        // A replica that has just started goes on with what the others, or its forerunner, ran.
        if self.version.is_none()
            && let Some(last_good) = spec.last_good.as_ref().filter(|it| spec.settings.as_ref() != Ok(it))
            && let Err(error) = self.switch(declaration, last_good.clone(), &spec.bounds).await
        {
            tracing::warn!(plugin = spec.name, error = format!("{error:#}"), "cannot run the last good version");
        }
        outcome
    }

    /// Loads a version and runs it. The old one takes the bounds in `document` meanwhile, if the load is slow.
    async fn switch(&mut self, declaration: &Declaration, settings: Settings, document: &Value) -> Result<()> {
        let runner = self.runner.clone();
        // A load's state is large, and the task would keep room for it while the plugin runs.
        let mut load = Box::pin(runner.load(declaration, settings.clone()));
        let loaded = match timeout(QUICK_LOAD, &mut load).await {
            Ok(loaded) => loaded,
            Err(_) => {
                self.restrain(document);
                load.await
            }
        };
        let started = loaded.and_then(|loaded| {
            if !self.version.as_ref().is_some_and(|it| it.runs_as::<R>(&loaded, &settings)) {
                runner.run(&loaded, &settings)?;
            }
            Ok(loaded)
        });
        match started {
            Ok(loaded) => {
                let is_from_folder = settings.source.is_none();
                self.version = Some(Version { loaded, is_from_folder, in_force: settings, state: State::Running });
                Ok(())
            }
            Err(error) => {
                self.version.iter_mut().for_each(|it| it.enforce(&*runner, it.in_force.with_bounds_of(&settings)));
                Err(error)
            }
        }
    }

    fn restrain(&mut self, document: &Value) {
        self.version.iter_mut().for_each(|it| it.enforce(&*self.runner, it.in_force.with_bounds_in(document)));
    }

    /// Says so if the refusal also keeps a pause or a dry run from ending.
    fn refusal(&self, error: &anyhow::Error, required: bool) -> Refusal {
        let mut refusal = Refusal::new(error, required);
        let held = match self.version.as_ref().filter(|it| it.state == State::Running).map(|it| &it.in_force) {
            Some(Settings { paused: true, .. }) => "paused",
            Some(Settings { dry_run: true, .. }) => "in dry run",
            _ => return refusal,
        };
        refusal.cause += &format!(" (the old version stays {held} until a version loads)");
        refusal
    }
}

/// Waits for as long as the file is other than the scan saw it.
async fn read_settled(files: &Files) -> Result<SettingsFile> {
    loop {
        let read = SettingsFile::read_from(files).await;
        if !files.settings_have_changed().await {
            return read;
        }
        sleep(REREAD_DELAY).await;
    }
}

impl<L> Version<L> {
    fn runs_as<R: Runner<Loaded = L>>(&self, loaded: &L, settings: &Settings) -> bool {
        self.state == State::Running && R::is_same(&self.loaded, loaded) && self.in_force == *settings
    }

    /// Runs it under these settings, or not at all.
    fn enforce(&mut self, runner: &impl Runner<Loaded = L>, settings: Settings) {
        if settings != self.in_force && self.state != State::Withdrawn {
            let started = runner.run(&self.loaded, &settings).inspect_err(|cause| runner.stop(cause));
            self.state = if started.is_ok() { State::Running } else { State::Stopped };
        }
        self.in_force = settings;
    }
}
