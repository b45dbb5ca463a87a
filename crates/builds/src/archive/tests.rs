use std::fs;
use std::io::{Cursor, Write};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tar::{EntryType, Header};
use zip::write::SimpleFileOptions;

use super::*;

const ROOMY: Limits = Limits { entries: 100, bytes: 1 << 20 };

/// Each entry is a kind, a name, and a content or a target. The names are written unchecked.
fn tar_of(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let (mut header, is_link) = (Header::new_gnu(), kind.is_symlink() || kind.is_hard_link());
        let (content, target) = if is_link { ("", text) } else { (text, "") };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o6751);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

/// Each entry is a name, a mode and a content. The mode 0 makes a link.
fn zip_of(entries: &[(&str, u32, &str)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for &(name, mode, text) in entries {
        if mode == 0 {
            writer.add_symlink(name, text, options).unwrap();
        } else {
            writer.start_file(name, options.unix_permissions(mode)).unwrap();
            writer.write_all(text.as_bytes()).unwrap();
        }
    }
    writer.finish().unwrap().into_inner()
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn replaced(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    while let Some(at) = bytes.windows(old.len()).position(|it| it == old) {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
    bytes
}

/// What came of the archive, or why it was refused.
fn outcome(bytes: &[u8], limits: Limits) -> String {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
    unpack_within(&file, limits, &|_| Ok(()))
        .map_or_else(|error| format!("{error:#}"), |it| listed(&it.folder()))
}

fn listed(folder: &Path) -> String {
    let describe = |entry: walkdir::DirEntry| {
        let (name, found) = (entry.path().strip_prefix(folder).unwrap().display(), entry.metadata().unwrap());
        match fs::read_link(entry.path()) {
            Ok(target) => format!("{name} -> {}", target.display()),
            _ if found.is_dir() => format!("{name}/ {:o}", found.mode() & 0o7777),
            _ => format!("{name} {:o} {}B x{}", found.mode() & 0o7777, found.len(), found.nlink()),
        }
    };
    let entries = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    entries.map(|entry| describe(entry.unwrap())).collect::<Vec<_>>().join(", ")
}

#[test]
fn what_tar_itself_packs_comes_out_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let script = "mkdir -p build/bin build/empty && cd build && echo game > bin/game && chmod 750 bin/game \
                  && ln bin/game again && ln -s bin/game start && ln -s /usr/lib/nowhere lib && echo a > 'a\\b é' \
                  && echo long > $(printf %0150d 0) && truncate -s 70000 holes && chmod 444 holes \
                  && tar -cSf ../gnu --format=gnu . && tar -cf ../pax --format=pax . && tar -cSf ../sparse --format=pax .";
    assert!(Command::new("sh").args(["-c", script]).current_dir(&folder).status().unwrap().success());
    let [gnu, pax, sparse] = ["gnu", "pax", "sparse"].map(|name| fs::read(folder.path().join(name)).unwrap());
    let (first, second) = gnu.split_at(2000);
    let in_two_members = [gzipped(first), gzipped(second)].concat();
    for archive in [&gnu, &pax, &gzipped(&pax), &in_two_members, &zstd::encode_all(&gnu[..], 1).unwrap()] {
        assert_eq!(outcome(archive, ROOMY), listed(&folder.path().join("build")));
    }
    assert!(outcome(&sparse, ROOMY).contains("it is a sparse file in the pax format"));
}

#[test]
fn a_tar_may_name_its_folders_at_any_time_and_keeps_no_special_bits() {
    use EntryType::*;
    let entries = [
        (XGlobalHeader, "pax_global_header", "13 comment=a\n"),
        (Regular, "./a//b/game", "x"),
        (Directory, "a/", ""),
        (Directory, "a/", ""),
        (Symlink, "start", "a/b/game"),
        (Link, "begin", "./start"),
    ];
    assert_eq!(
        outcome(&tar_of(&entries), ROOMY),
        "a/ 751, a/b/ 755, a/b/game 751 1B x1, begin -> a/b/game, start -> a/b/game"
    );
}

#[test]
fn a_zip_keeps_its_modes_and_one_without_any_gets_executable_programs() {
    let entries = [("bin/game", 0o750, "x"), ("notes", 0o600, "#!"), ("start", 0, "bin/game")];
    assert_eq!(
        outcome(&zip_of(&entries), ROOMY),
        "bin/ 755, bin/game 750 1B x1, notes 600 2B x1, start -> bin/game"
    );
    let entries = [
        ("bin\\", 0o644, ""),
        ("bin\\game", 0o644, "\x7fELF"),
        ("map", 0o644, "x"),
        ("run", 0o644, "#!/bin/sh"),
    ];
    assert_eq!(
        outcome(&zip_of(&entries), ROOMY),
        "bin/ 755, bin/game 755 4B x1, map 644 1B x1, run 755 9B x1"
    );
}

#[test]
fn nothing_lands_outside_the_folder_and_no_entry_is_skipped() {
    use EntryType::*;
    let outside = tempfile::tempdir().unwrap();
    fs::write(outside.path().join("secret"), "kept").unwrap();
    let before = listed(outside.path());
    let there = outside.path().to_str().unwrap();
    let (secret, up) = (&*format!("{there}/secret"), &*format!("../../../..{there}/secret"));
    for (archive, problem) in [
        (tar_of(&[(Regular, up, "x")]), "has a `..`"),
        (tar_of(&[(Regular, secret, "x")]), "its name is absolute"),
        (tar_of(&[(Symlink, "a", there), (Regular, "a/secret", "x")]), "it lies below a link"),
        (tar_of(&[(Symlink, "a", there), (Symlink, "a/b", "x")]), "it lies below a link"),
        (tar_of(&[(Symlink, "a", there), (Directory, "a/", "")]), "has the same name"),
        (tar_of(&[(Symlink, "a", secret), (Regular, "./a", "x")]), "has the same name"),
        (tar_of(&[(Regular, "a/b", "x"), (Symlink, "a", there)]), "has the same name"),
        (tar_of(&[(Regular, "a", "x"), (Regular, "a", "y")]), "has the same name"),
        (tar_of(&[(Regular, "a", "x"), (Regular, "a/b", "y")]), "it lies below a file"),
        (tar_of(&[(Link, "a", secret)]), "not an earlier file"),
        (tar_of(&[(Link, "a", up)]), "not an earlier file"),
        (tar_of(&[(Symlink, "a", there), (Link, "b", "a/secret")]), "not an earlier file"),
        (tar_of(&[(Symlink, ".", there)]), "it has no name"),
        (tar_of(&[(Symlink, "a", "")]), "target is empty"),
        (tar_of(&[(Fifo, "a", "")]), "neither a file, a folder nor a link"),
        (zip_of(&[(up, 0o644, "x")]), "has a `..`"),
        (zip_of(&[("a\\..\\..\\b", 0o644, "x")]), "has a `..`"),
        (zip_of(&[("C:\\game", 0o644, "x")]), "its name is absolute"),
        (zip_of(&[("a", 0, there), ("a/secret", 0o644, "x")]), "it lies below a link"),
        (zip_of(&[("a/b", 0o644, "x"), ("a\\b", 0o644, "y")]), "has the same name"),
        (replaced(zip_of(&[("one", 0o644, "x"), ("two", 0o644, "y")]), b"two", b"one"), "have the same name"),
    ] {
        let said = outcome(&archive, ROOMY);
        assert!(said.contains(problem), "expected {problem:?}: {said}");
    }
    assert_eq!(listed(outside.path()), before);
}

#[test]
fn a_damaged_or_foreign_file_is_refused() {
    let tar = tar_of(&[(EntryType::Regular, "a", "content"), (EntryType::Regular, "b", "more")]);
    let (zip, mut wrong_sum) = (zip_of(&[("a", 0o644, "content")]), gzipped(&tar));
    *wrong_sum.iter_mut().nth_back(5).unwrap() ^= 1;
    for (archive, problem) in [
        (&tar[..515], "entry \"a\": it is cut short"),
        (&tar[..1024], "it is cut short"),
        (&[&tar[..], &tar[..]].concat(), "it goes on after its end"),
        (&wrong_sum, "it is damaged"),
        (&zip[..zip.len() - 30], "it is damaged or cut short"),
        (&replaced(zip.clone(), b"content", b"CONTENT"), "entry \"a\": it is damaged"),
        (&gzipped(b"\x7fELF"), "it is neither a zip nor a tar"),
        (b"\xfd7zXZ\0", "it is neither a zip nor a tar"),
        (b"", "it is neither a zip nor a tar"),
    ] {
        let said = outcome(archive, ROOMY);
        assert!(said.starts_with(problem), "expected {problem:?}: {said}");
    }
}

#[test]
fn a_bomb_is_refused_at_its_limit() {
    use EntryType::*;
    let (limits, six) = (Limits { entries: 4, bytes: 10 }, "123456");
    assert_eq!(outcome(&tar_of(&[(Regular, "a", "1234567890")]), limits), "a 751 10B x1");
    for (archive, problem) in [
        (tar_of(&[(Regular, "a", six), (Regular, "b", six)]), "unpacks to more than 10 B"),
        (tar_of(&[(Regular, "a", six), (Link, "b", "a")]), "unpacks to more than 10 B"),
        (zip_of(&[("a", 0o644, six), ("b", 0o644, six)]), "unpacks to more than 10 B"),
        (tar_of(&[(Regular, "a/b/c/d/e", "")]), "more than 4 files and folders"),
        (tar_of(&[(GNULongName, "a", &"a".repeat(17 << 20)), (Regular, "a", "")]), "is too long"),
    ] {
        let said = outcome(&archive, limits);
        assert!(said.contains(problem), "expected {problem:?}: {said}");
    }
}
