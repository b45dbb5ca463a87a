fn main() {
    // A new migration or column type must be compiled in even though no source file changed.
    println!("cargo::rerun-if-changed=sqlx.toml");
    println!("cargo::rerun-if-changed=../../migrations");
}
