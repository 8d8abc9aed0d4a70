//! Lists the files of the contract and of the SDKs for `src/scaffold/carried.rs`, which has them in the binary.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const EXTENSIONS: [&str; 8] = ["js", "json", "py", "rs", "toml", "ts", "typed", "wit"];

fn main() -> io::Result<()> {
    list("contract.rs", "../../wit", &[""])?;
    list("rust.rs", "../../sdk/rust", &[""])?;
    list("python.rs", "../../sdk/python", &["bulkhead", "bulkhead_build"])?;
    list("js.rs", "../../sdk/js", &["build", "src", "package.json"])
}

/// Writes an expression that has the name and the text of each file in these parts of `folder`.
fn list(output: &str, folder: &str, parts: &[&str]) -> io::Result<()> {
    let mut entries = Vec::new();
    for part in parts.iter().map(|part| Path::new(folder).join(part)) {
        println!("cargo::rerun-if-changed={}", part.display());
        for file in sources_at(&part)? {
            let name = file.strip_prefix(folder).map_err(io::Error::other)?;
            entries.push(format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), '/', {file:?})))"));
        }
    }
    entries.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join(output), format!("&[{}]", entries.join(",\n")))
}

fn sources_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            files.extend(sources_at(&entry?.path())?);
        }
    } else if path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known)) {
        files.push(path.into());
    }
    Ok(files)
}
