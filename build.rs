//! The patterns are built into the compiler, so a new or changed one must rebuild it.

fn main() {
    println!("cargo::rerun-if-changed=patterns");
}
