fn main() {
    // A new migration must be compiled in even though no source file changed.
    println!("cargo::rerun-if-changed=../../migrations");
}
