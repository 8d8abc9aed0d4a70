//! What a project has a copy of, and `bulkhead update` refreshes: the contract, the SDK and the script for its tools.

use anyhow::{Result, ensure};
use toml_edit::{DocumentMut, Item, Table};

use super::files::{Embedded, Files, text, within};

const CONTRACT: Embedded = include!(concat!(env!("OUT_DIR"), "/contract.rs"));
const RUST: Embedded = include!(concat!(env!("OUT_DIR"), "/rust.rs"));
const PYTHON: Embedded = include!(concat!(env!("OUT_DIR"), "/python.rs"));
const JS: Embedded = include!(concat!(env!("OUT_DIR"), "/js.rs"));
const WORKSPACE: &str = text!("Cargo.toml");

/// As deep as `sdk/rust`, so that it finds the contract by the same path.
pub(super) const SDK_FOLDER: &str = "vendor/bulkhead-sdk";
pub(super) const TOOLS_SCRIPT: &str = "scripts/tools.sh";
/// How each file of the contract begins. Its version follows.
pub const CONTRACT_HEADER: &str = "package bulkhead:controller@";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Rust,
    Python,
    Js,
    Ts,
    Go,
}

pub fn contract() -> Files {
    within("", CONTRACT)
}

/// With no language, for a project that uses the bare bindings, it has no SDK.
pub(super) fn carried(language: Option<Language>) -> Result<Files> {
    let sdk = match language {
        Some(Language::Rust) => RUST,
        Some(Language::Python) => PYTHON,
        Some(Language::Js | Language::Ts) => JS,
        // `bulkhead build-go` brings both the SDK and the contract.
        Some(Language::Go) => return Ok(tools_script()),
        None => &[],
    };
    let mut files = within(&format!("{SDK_FOLDER}/"), sdk);
    for (_, manifest) in files.iter_mut().filter(|(name, _)| name.ends_with("/Cargo.toml")) {
        *manifest = standalone(manifest)?.to_string();
    }
    files.extend(within("wit/", CONTRACT));
    files.extend(tools_script());
    Ok(files)
}

fn tools_script() -> Files {
    within("", &[(TOOLS_SCRIPT, text!("scripts/tools.sh"))])
}

/// A member's manifest with what it inherits from the workspace written out, and without the workspace's lints.
pub(super) fn standalone(manifest: &str) -> Result<DocumentMut> {
    let root: DocumentMut = WORKSPACE.parse()?;
    let mut manifest: DocumentMut = manifest.parse()?;
    manifest.remove("lints");
    for (table, source) in
        [("package", "package"), ("dependencies", "dependencies"), ("dev-dependencies", "dependencies")]
    {
        for (mut key, item) in
            manifest.get_mut(table).and_then(Item::as_table_mut).into_iter().flat_map(Table::iter_mut)
        {
            if item.get("workspace").is_some() {
                ensure!(item.as_table_like().is_some_and(|it| it.len() == 1), "{} adds to what it inherits", key.get());
                *item = root["workspace"][source][key.get()].clone();
                key.fmt();
            }
        }
    }
    Ok(manifest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_comment_of_the_contract_ends_the_one_that_jco_copies_it_into() {
        for (name, text) in contract() {
            assert!(!text.contains("*/"), "{name}");
        }
    }

    #[test]
    fn the_js_sdk_imports_this_version_of_the_contract() {
        let world = &contract()["world.wit"];
        let version = world[CONTRACT_HEADER.len()..].split(';').next().unwrap();
        let imports = &within("", JS)["src/imports.ts"];
        assert_eq!(imports.matches("bulkhead:controller/").count(), imports.matches(&format!("@{version}\"")).count());
    }
}
