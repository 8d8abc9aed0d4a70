//! Refreshes a project's copy of the SDK and the contract. Whatever that replaces or removes is kept beside it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::carried::{CONTRACT_HEADER, Language, SDK_FOLDER, TOOLS_SCRIPT, carried};
use super::files::{Files, write};

/// Each update that changes something has a numbered folder in here.
const BACKUP_FOLDER: &str = ".before-update";
const WORLD: &str = "wit/world.wit";
/// These have none of a project's own sources.
const NOT_SOURCES: [&str; 5] = ["__pycache__", "bindings", "node_modules", "target", "vendor"];

/// Paths are relative to the project.
#[derive(Debug)]
pub struct Update {
    pub written: Vec<String>,
    pub removed: Vec<String>,
    /// Where the earlier files are, if there were any.
    pub backup: Option<PathBuf>,
}

pub fn update(project: &Path) -> Result<Update> {
    if is_go(project) {
        return update_go(project);
    }
    let world = fs::read_to_string(project.join(WORLD)).unwrap_or_default();
    let old_version = version_of(&world).with_context(|| {
        format!("{} is not a plugin's project: it has no contract of Bulkhead's in {WORLD}", project.display())
    })?;
    let mut wanted = carried(language_of(project))?;
    let version = version_of(&wanted[WORLD]).unwrap_or_default().to_owned();
    ensure!(
        numbers(old_version) <= numbers(&version),
        "the project has version {old_version} of the contract, and this bulkhead only {version}: use a newer one"
    );
    if !project.join(TOOLS_SCRIPT).exists() {
        wanted.remove(TOOLS_SCRIPT);
    }
    ensure_none_is_foreign(project, &wanted)?;

    let has_sdk = wanted.keys().any(|name| name.starts_with(SDK_FOLDER));
    let mut removed = if has_sdk { sources_in(project, SDK_FOLDER)? } else { Vec::new() };
    removed.retain(|name| !wanted.contains_key(name));
    if old_version != version {
        wanted.extend(with_imports_of(&version, old_version, project)?);
    }
    wanted.retain(|name, text| !fs::read(project.join(name)).is_ok_and(|old| old == text.as_bytes()));

    let backup = back_up(project, wanted.keys().chain(&removed))?;
    for name in &removed {
        fs::remove_file(project.join(name)).with_context(|| format!("cannot remove {name}"))?;
    }
    // Its version says whether the imports are still to be changed, should this be interrupted.
    let world = Files::from_iter(wanted.remove_entry(WORLD));
    write(project, &wanted)?;
    write(project, &world)?;
    Ok(Update { written: wanted.into_keys().chain(world.into_keys()).collect(), removed, backup })
}

fn is_go(project: &Path) -> bool {
    !project.join(WORLD).exists()
        && project.join("go.mod").exists()
        && fs::read_to_string(project.join("Makefile")).is_ok_and(|text| text.contains("$(BULKHEAD) build-go"))
}

/// Such a project has a copy of neither the SDK nor the contract.
fn update_go(project: &Path) -> Result<Update> {
    let mut wanted = carried(Some(Language::Go))?;
    wanted.retain(|name, text| fs::read(project.join(name)).is_ok_and(|old| old != text.as_bytes()));
    let backup = back_up(project, wanted.keys())?;
    write(project, &wanted)?;
    Ok(Update { written: wanted.into_keys().collect(), removed: Vec::new(), backup })
}

fn version_of(wit: &str) -> Option<&str> {
    Some(wit.trim_start_matches('\u{feff}').strip_prefix(CONTRACT_HEADER)?.split_once(';')?.0)
}

fn numbers(version: &str) -> Vec<u64> {
    version.split('.').map(|number| number.parse().unwrap_or_default()).collect()
}

/// None for a project that has no copy of an SDK, such as one that uses the bare bindings.
fn language_of(project: &Path) -> Option<Language> {
    let names_sdk = |file: &str| fs::read_to_string(project.join(file)).is_ok_and(|text| text.contains(SDK_FOLDER));
    [("Cargo.toml", Language::Rust), ("pyproject.toml", Language::Python), ("tsconfig.json", Language::Js)]
        .into_iter()
        .find_map(|(file, language)| names_sdk(file).then_some(language))
}

fn ensure_none_is_foreign(project: &Path, wanted: &Files) -> Result<()> {
    // Through a link, the files of some other project or checkout would be replaced.
    for folder in ["wit", "vendor", SDK_FOLDER] {
        ensure!(!project.join(folder).is_symlink(), "{folder} is a link: update what it leads to, or remove it");
    }
    for name in wanted.keys().filter(|name| name.starts_with("wit/")) {
        let is_foreign = fs::read_to_string(project.join(name)).is_ok_and(|text| version_of(&text).is_none());
        ensure!(!is_foreign, "{name} is not part of Bulkhead's contract, which needs that name: rename it");
    }
    Ok(())
}

/// JavaScript names the contract's version in each import of the bare bindings.
fn with_imports_of(version: &str, old_version: &str, project: &Path) -> Result<Files> {
    const PACKAGE: &str = "bulkhead:controller/";
    let with_version = |rest: &str| match rest.split_once('@') {
        Some((interface, rest)) if interface.chars().all(|c| c.is_ascii_lowercase() || c == '-') => {
            rest.strip_prefix(old_version).map(|rest| format!("{interface}@{version}{rest}"))
        }
        _ => None,
    };
    let mut changed = Files::new();
    for name in sources_in(project, "")? {
        let is_script = [".js", ".mjs", ".ts", ".mts"].iter().any(|extension| name.ends_with(extension));
        if is_script && let Ok(text) = fs::read_to_string(project.join(&name)) {
            let parts = text.split(PACKAGE).map(|part| with_version(part).unwrap_or_else(|| part.into()));
            changed.insert(name, parts.collect::<Vec<_>>().join(PACKAGE));
        }
    }
    Ok(changed)
}

/// The plain files at or below `folder`, but for those that are hidden or generated.
fn sources_in(project: &Path, folder: &str) -> Result<Vec<String>> {
    let entries = match fs::read_dir(project.join(folder)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot read {}", project.join(folder).display()))?,
    };
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name();
        let Some(name) = name.to_str().filter(|name| !name.starts_with('.') && !NOT_SOURCES.contains(name)) else {
            continue;
        };
        let path = if folder.is_empty() { name.into() } else { format!("{folder}/{name}") };
        if entry.file_type()?.is_dir() {
            files.extend(sources_in(project, &path)?);
        } else if entry.file_type()?.is_file() {
            files.push(path);
        }
    }
    Ok(files)
}

/// The user may have changed any of them.
fn back_up<'a>(project: &Path, names: impl Iterator<Item = &'a String>) -> Result<Option<PathBuf>> {
    let existing: Vec<_> = names.filter(|name| project.join(name).exists()).collect();
    if existing.is_empty() {
        return Ok(None);
    }
    let mut folders = (1..u32::MAX).map(|number| Path::new(BACKUP_FOLDER).join(number.to_string()));
    let backup = folders.find(|folder| !project.join(folder).exists()).context("there are too many backups")?;
    write(&project.join(BACKUP_FOLDER), &Files::from([(".gitignore".into(), "*\n".into())]))?;
    for name in existing {
        // Under its own name, a type checker or a linter could take it for a source.
        let copy = project.join(&backup).join(format!("{name}.old"));
        let keep =
            || fs::create_dir_all(copy.parent().unwrap_or(project)).and_then(|()| fs::copy(project.join(name), &copy));
        keep().with_context(|| format!("cannot keep a copy of {name} in {}", backup.display()))?;
    }
    Ok(Some(backup))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scaffold::{Names, project};

    const OLD_WORLD: &str = "package bulkhead:controller@0.1.0;\n";

    fn files(files: &[(&str, &str)]) -> Files {
        files.iter().map(|(name, text)| ((*name).into(), (*text).into())).collect()
    }

    #[test]
    fn the_sdk_becomes_that_of_a_new_project_and_nothing_is_lost() -> Result<()> {
        for language in [Language::Rust, Language::Python, Language::Ts] {
            let folder = tempfile::tempdir()?;
            let folder = folder.path();
            let new = project(&Names::new("mine", None, None)?, language)?;
            write(folder, &new)?;
            assert!(update(folder)?.backup.is_none() && !folder.join(BACKUP_FOLDER).exists());

            let edited = new.keys().find(|name| name.starts_with(SDK_FOLDER)).unwrap();
            let stale = format!("{SDK_FOLDER}/src/stale.rs");
            write(folder, &files(&[(WORLD, OLD_WORLD), (edited, "edited"), (&stale, "stale"), ("README.md", "mine")]))?;
            let Update { written, removed, backup } = update(folder)?;

            assert_eq!(written, [edited.as_str(), WORLD]);
            assert_eq!(removed, [stale.as_str()]);
            assert_eq!(fs::read_to_string(folder.join(edited))?, new[edited]);
            assert_eq!(fs::read_to_string(folder.join("README.md"))?, "mine");
            assert!(!folder.join(&stale).exists());
            let kept =
                |name: &str| fs::read_to_string(folder.join(backup.as_ref().unwrap()).join(format!("{name}.old")));
            assert_eq!([kept(edited)?, kept(&stale)?], ["edited", "stale"]);
        }
        Ok(())
    }

    #[test]
    fn a_go_project_gets_only_the_script_for_its_tools() -> Result<()> {
        let folder = tempfile::tempdir()?;
        write(folder.path(), &project(&Names::new("mine", None, None)?, Language::Go)?)?;
        assert!(update(folder.path())?.written.is_empty());
        write(folder.path(), &files(&[(TOOLS_SCRIPT, "old")]))?;
        assert_eq!(update(folder.path())?.written, [TOOLS_SCRIPT]);
        // Go would take this folder for one of modules.
        assert!(!folder.path().join("vendor").exists());
        Ok(())
    }

    #[test]
    fn a_project_with_the_bare_bindings_gets_the_contract_and_imports_that_fit_it() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let imports = |version| format!("import 'bulkhead:controller/log@{version}';\r\nimport 'other@0.1.0';\r\n");
        let old = imports("0.1.0");
        write(folder.path(), &files(&[(WORLD, OLD_WORLD), ("lib/a.js", &old), ("node_modules/b.js", &old)]))?;
        update(folder.path())?;

        let read = |name: &str| fs::read_to_string(folder.path().join(name));
        let world = read(WORLD)?;
        assert_eq!(read("lib/a.js")?, imports(version_of(&world).unwrap()));
        assert_ne!(read("lib/a.js")?, old);
        assert_eq!(read("node_modules/b.js")?, old);
        assert!(!folder.path().join("vendor").exists() && !folder.path().join("scripts").exists());
        Ok(())
    }

    #[test]
    fn what_is_no_project_or_a_newer_one_or_has_a_file_in_the_way_is_left_alone() -> Result<()> {
        for (content, cause) in [
            (files(&[("README.md", "")]), "not a plugin's project"),
            (files(&[("Makefile", "build-go:"), ("go.mod", "")]), "not a plugin's project"),
            (files(&[("Makefile", "$(BULKHEAD) build-go")]), "not a plugin's project"),
            (files(&[(WORLD, "package bulkhead:controller@0.10.0;")]), "use a newer one"),
            (files(&[(WORLD, OLD_WORLD), ("wit/types.wit", "package my:own;")]), "wit/types.wit is not part"),
        ] {
            let folder = tempfile::tempdir()?;
            write(folder.path(), &content)?;
            assert!(update(folder.path()).unwrap_err().to_string().contains(cause), "{cause}");
            assert_eq!(sources_in(folder.path(), "")?.len(), content.len());
        }
        Ok(())
    }
}
