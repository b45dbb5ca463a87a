//! `pacegate completions` and `man`.

use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

use crate::output::print;

pub(crate) fn completions(mut cli: Command, shell: Shell) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "pacegate", &mut script);
    print(&String::from_utf8(script)?).map(|()| 0)
}

pub(crate) fn man(cli: Command, folder: &Path) -> Result<u8> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(cli, folder));
    written.with_context(|| format!("cannot write to {}", folder.display())).map(|()| 0)
}
