//! Compiles this crate a second time, with its hooks, into the shared library that `LIBRARY` holds.
//! Cargo cannot yet make one package depend on another's shared library.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src");
    let library = Path::new(&var("OUT_DIR")?).join("libpacegate_inject.so");
    let target = var("TARGET")?;
    if target != "x86_64-unknown-linux-gnu" {
        return Ok(std::fs::write(library, [])?);
    }
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args(["src/lib.rs", "--crate-name=pacegate_inject", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["--cfg=preload", "--target", &target, "-o"]).arg(library);
    rustc.args(["-Copt-level=3", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=debuginfo"]);
    // Profilers must be able to walk through our frames.
    rustc.arg("-Cforce-unwind-tables");
    // With no libc to link against, the imports carry no version, and so bind to any glibc.
    // Before 2.34 some of them lie in these two libraries.
    rustc.arg("-Clink-args=-nostartfiles -Wl,--no-as-needed -l:libdl.so.2 -l:librt.so.1");
    // Vulkan unloads its layers, and our handlers for `exit` and `fork` must outlast that.
    rustc.arg("-Clink-arg=-Wl,-z,nodelete");
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if rustc.status()?.success() { Ok(()) } else { Err("the injected library did not compile".into()) }
}
