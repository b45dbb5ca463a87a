//! Makes the unoptimised binary quick to start, since the tests start it many thousands of times.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name, value| std::env::var(name).is_ok_and(|own| own == value);
    // At a fixed address, the loader has none of its 300,000 pointers to relocate. A release keeps its random address.
    if is("PROFILE", "debug") && is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
