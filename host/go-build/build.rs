//! `include_dir!` does not tell cargo of a file that is new.

fn main() {
    println!("cargo::rerun-if-changed=../../sdk/go");
    println!("cargo::rerun-if-changed=../../wit");
}
