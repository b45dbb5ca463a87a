//! The store for builds: what is sent and fetched, who may, and what happens when it loses things or fills up.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail, ensure};
use insta::assert_snapshot;
use pacegate_builds::chunk::{self, Chunk, PackWriter};
use pacegate_builds::{Lost, Progress, Remote};
use pacegate_testkit::build_store::{Attempt, Minio};
use pacegate_testkit::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const MB: usize = 1_000_000;

/// Project `game`, whose builder has the folder `out` and whose rig has `rig`.
struct Site {
    lab: Lab,
    attempt: Attempt,
}

impl Site {
    fn new(lab: Lab) -> Self {
        lab.repo().game(SMOOTH).commit("One");
        lab.add_project();
        fs::create_dir(lab.path("out")).unwrap();
        Self { attempt: Attempt::open(&lab, "game"), lab }
    }

    fn write(&self, name: &str, content: &[u8]) {
        fs::write(self.lab.path("out").join(name), content).unwrap();
    }

    fn sh(&self, script: &str) -> String {
        Ran::succeeded(Command::new("bash").args(["-ec", script]).current_dir(self.lab.path("")))
    }

    /// Gives the listing, which the job then has, and the bytes that it took.
    fn send(&self) -> (String, usize) {
        let (stored, bytes) =
            counting(|progress| self.attempt.remote().send(&self.lab.path("out"), &[], progress));
        let listing = stored.unwrap().listing;
        self.attempt.take(&self.lab, &listing);
        (listing, bytes)
    }

    fn try_fetch(&self, listing: &str, progress: pacegate_builds::OnProgress) -> Result<()> {
        self.attempt.remote().fetch(listing, &self.lab.path("rig"), &self.lab.path("state"), progress)
    }

    /// Checks that the rig then has exactly what the builder has, and gives the bytes that it took.
    #[track_caller]
    fn fetch(&self, listing: &str) -> usize {
        let (fetched, bytes) = counting(|progress| self.try_fetch(listing, progress));
        fetched.unwrap();
        assert_eq!(self.describe("rig"), self.describe("out"));
        bytes
    }

    fn describe(&self, folder: &str) -> String {
        self.sh(&format!(
            "cd {folder}; (find . -mindepth 1 -printf '%p %M %l\\n'; find . -type f -exec md5sum {{}} +) | cat -v | sort"
        ))
    }

    fn objects(&self) -> Vec<PathBuf> {
        let files = walkdir::WalkDir::new(self.lab.path("data/builds")).into_iter().flatten();
        files.filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect()
    }

    fn stored_megabytes(&self) -> usize {
        self.objects().iter().map(|it| size(it)).sum::<usize>() / MB
    }

    fn pass(&self, time: &str) {
        self.lab.sql(&format!(
            "UPDATE listings SET offered_at = offered_at - interval '{time}';
             UPDATE builds SET used_at = used_at - interval '{time}';
             UPDATE packs SET wanted_at = wanted_at - interval '{time}'"
        ));
    }

    /// Whether each build still has its files.
    fn kept(&self) -> String {
        self.lab.sql("SELECT string_agg((listing IS NOT NULL)::text, ' ' ORDER BY id) FROM builds")
    }
}

fn counting<T>(transfer: impl FnOnce(pacegate_builds::OnProgress) -> T) -> (T, usize) {
    let most = Mutex::new(0);
    let result = transfer(&|progress| {
        let mut most = most.lock().unwrap();
        *most = progress.transferred_bytes.max(*most);
        Ok(())
    });
    (result, most.into_inner().unwrap() as usize)
}

fn quiet(_: Progress) -> Result<()> {
    Ok(())
}

fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    StdRng::seed_from_u64(seed).fill(&mut noise[..]);
    noise
}

fn size(file: &Path) -> usize {
    file.metadata().unwrap().len() as usize
}

#[test]
fn a_rig_gets_the_exact_build_and_only_what_changed_moves() {
    let site = Site::new(Lab::without_hosts());
    let mut pack = noise(1, 5 * MB);
    site.write("game.pak", &pack);
    site.write("bundle-1", &noise(2, MB));
    site.write("zeros", &vec![0; MB]);
    site.sh(r"mkdir outside; echo safe > outside/file; cd out; mkdir -p bin/empty data; echo run > bin/game; chmod 750 bin/game
              echo odd > $'caf\xe9'; touch data.txt; echo level > data/level; chmod 444 data/level; ln -s ../outside saves");
    let (first, sent) = site.send();
    assert!((6 * MB..7 * MB).contains(&sent) && site.fetch(&first) > 6 * MB, "{sent}");
    assert!(site.send().1 < 1000 && site.fetch(&first) < 1000);

    // The next build shifts most of its pack, renames a bundle, and has a folder where the last had a link.
    pack.splice(MB..MB, noise(3, 777));
    pack.drain(3 * MB..3 * MB + 5000);
    site.write("game.pak", &pack);
    site.sh("cd out; mv bundle-1 bundle-2; rm saves; mkdir saves; echo new > saves/file; rmdir bin/empty; chmod 755 bin/game");
    let (second, sent) = site.send();
    let fetched = site.fetch(&second);
    assert!(sent < MB && fetched < MB, "{sent} {fetched}");

    // A game keeps a file's size and time, lays links, and leaves things behind.
    site.sh("cd rig; touch -r game.pak ../then; printf X | dd of=game.pak bs=1 seek=99 conv=notrunc status=none
             touch -r ../then game.pak; rm -r saves bin/game; ln -s ../outside saves; ln ../outside/file bin/game
             mkdir -p logs/old; mkfifo logs/old/pipe; chmod 0 logs/old data; chmod u+s zeros");
    assert!(site.fetch(&second) < MB / 2);
    assert_eq!(site.sh("ls outside; cat outside/file"), "file\nsafe\n");
    for damage in
        ["printf X | dd of=state/fetched bs=1 seek=70 conv=notrunc", "rm state/fetched; mkfifo state/fetched"]
    {
        site.sh(damage);
        assert!(site.fetch(&second) < MB / 10);
    }

    site.sh("chmod 6755 out/bin/game; ln -s ../outside out/linked; mkfifo out/data/pipe");
    let send = |paths: &[&str]| {
        let paths = Vec::from_iter(paths.iter().map(PathBuf::from));
        site.attempt.remote().send(&site.lab.path("out"), &paths, &quiet)
    };
    let refusals =
        ["data", "linked/file", "../outside", "nothing"].map(|path| send(&[path]).unwrap_err().to_string());
    assert_snapshot!(lines(refusals), @"
    [folder]/out/data/pipe is a device, a socket or a FIFO, which a build cannot have
    `linked/file` lies below a link; name the folder that the link leads to
    `../outside` leads outside the build
    there is no `nothing` in the build
    ");
    let part = send(&["bin", "./bin/game", "data/level", "linked"]).unwrap();
    site.attempt.take(&site.lab, &part.listing);
    site.try_fetch(&part.listing, &quiet).unwrap();
    assert_eq!((part.files, part.bytes), (3, 10));
    assert_snapshot!(site.sh("cd rig; find . ! -type d -printf '%p %M\\n' | sort"), @"
    ./bin/game -rwxr-xr-x
    ./data/level -r--r--r--
    ./linked lrwxrwxrwx
    ");
}

#[test]
fn a_transfer_that_is_cut_goes_on_where_it_stopped() {
    let mut site = Site::new(Lab::without_hosts());
    (0..5).for_each(|part| site.write(&format!("{part}.pak"), &noise(part, 4 * MB)));
    // Four packs travel at once, so the fifth never starts.
    let cut = |progress: Progress| {
        ensure!(progress.transferred_bytes < MB as u64, "killed");
        Ok(())
    };
    assert!(site.attempt.remote().send(&site.lab.path("out"), &[], &cut).is_err());
    let (listing, sent) = site.send();
    assert!(sent < 17 * MB, "{sent}");
    let cut = |progress: Progress| {
        ensure!(progress.done_bytes == 0, "killed");
        Ok(())
    };
    assert!(site.try_fetch(&listing, &cut).is_err());

    // The server comes back only once the rig has waited for it.
    assert!(site.lab.stop());
    let (rig, state, waits) = (site.lab.path("rig"), site.lab.path("state"), AtomicU32::new(0));
    let (fetched, bytes) = std::thread::scope(|scope| {
        let fetching = scope.spawn(|| {
            counting(|count| {
                site.attempt.remote().fetch(&listing, &rig, &state, &|progress| {
                    waits.fetch_add(1, Ordering::Relaxed);
                    count(progress)
                })
            })
        });
        eventually("the rig to wait", || (waits.load(Ordering::Relaxed) > 2).then_some(()));
        site.lab.serve();
        fetching.join().unwrap()
    });
    assert!(fetched.is_ok() && bytes < 17 * MB, "{fetched:?} {bytes}");
    assert_eq!(site.describe("rig"), site.describe("out"));

    // While this machine measures, nothing moves, and a transfer can still be cancelled.
    let lock = pacegate_lock::MeasurementLock::at(site.lab.path("machine.lock"));
    let (measurement, waits) = (lock.reserve().unwrap(), AtomicU32::new(0));
    let cancelled = site.try_fetch(&listing, &|progress| {
        ensure!(progress.transferred_bytes == 0, "it overlapped");
        ensure!(waits.fetch_add(1, Ordering::Relaxed) < 5, "cancelled");
        Ok(())
    });
    assert_eq!(cancelled.unwrap_err().to_string(), "cancelled");
    drop(measurement);
}

#[test]
fn a_lost_or_damaged_chunk_costs_one_rebuild() {
    let site = Site::new(Lab::without_hosts());
    site.write("small", b"a build that shares nothing");
    site.send();
    site.sh("rm out/small");
    site.write("game.pak", &noise(1, 7 * MB));
    let (listing, _) = site.send();
    for object in site.objects().iter().filter(|it| size(it) > MB) {
        let mut content = fs::read(object).unwrap();
        content[MB] ^= 1;
        fs::write(object, content).unwrap();
    }
    for _ in 0..2 {
        assert!(site.try_fetch(&listing, &quiet).unwrap_err().is::<Lost>());
    }
    eventually("the search's end", || {
        (read(site.lab.path("daemon.log")).matches("damaged chunks").count() == 2).then_some(())
    });
    assert_eq!(site.kept(), "true false");
    assert!(site.send().1 < MB);
    site.fetch(&listing);

    // As after a restore beside an emptied store.
    site.sh("rm -r data/builds/packs rig state");
    assert!(site.try_fetch(&listing, &quiet).unwrap_err().is::<Lost>());
    assert_eq!(site.kept(), "false false false");
    assert!(site.send().1 > 7 * MB);
    site.fetch(&listing);
}

#[test]
fn the_server_checks_what_it_is_sent_and_keeps_projects_and_jobs_apart() {
    let site = Site::new(Lab::without_hosts());
    site.write("secret", b"of another build");
    let (earlier, _) = site.send();
    site.sh("rm out/secret");
    site.write("game.pak", &noise(1, MB));
    let (listing, _) = site.send();
    let post = |route: &str, body: &[u8]| {
        let Remote { client, scope } = site.attempt.remote();
        let answer = client.post_bytes(&format!("{scope}/{route}"), body.to_vec(), MB);
        answer.map_or_else(|refusal| refusal.to_string(), |_| "accepted".to_owned())
    };
    let pack = |hash, content: &[u8]| {
        let mut pack = PackWriter::new().unwrap();
        pack.add(&hash, content).map(|()| pack.bytes).unwrap()
    };
    let (secret, escape) = (Chunk::of(b"of another build").hash, b"D\0\0\0\0\x02\0..");
    let root = [&b"pacegate-listing/1\n"[..], &Chunk::of(escape).hash].concat();
    let mut answers = vec![
        post("chunks", &pack([0; 32], b"something else")),
        post("chunks", &[&escape[..], &root].map(|it| pack(Chunk::of(it).hash, it)).concat()),
        post(&format!("listings?listing={}", chunk::to_hex(&Chunk::of(&root).hash)), b""),
        post(&format!("chunk-reads?listing={earlier}"), &secret),
        post(&format!("chunk-reads?listing={listing}"), &secret),
        post(&format!("chunk-reads?listing={listing}"), &[0; 32]),
    ];
    site.lab.sql("UPDATE leases SET is_build = false");
    answers.push(post("chunks", b""));
    site.lab.sql("UPDATE leases SET ended_at = now(), ending = 'completed'");
    answers.push(post(&format!("chunk-reads?listing={listing}"), &secret));
    assert_snapshot!(lines(answers), @"
    chunk 0000000000000000000000000000000000000000000000000000000000000000 does not match its hash
    accepted
    the listing is not valid: a build cannot have `..`: that is not a name of up to 255 bytes
    that is not a build of this lease's job
    the build does not have all of these chunks
    the build does not have all of these chunks
    only an attempt that builds may send a build
    lease 1 has ended
    ");

    // Another project has to send the same bytes, and so cannot tell that they were there.
    site.lab.json("project add other --repo game");
    let client = pacegate_api::Client::new(&site.lab.url, Some(site.lab.token())).unwrap();
    let other = Remote { client: &client, scope: "projects/other".to_owned() };
    let (stored, sent) = counting(|progress| other.send(&site.lab.path("out"), &[], progress));
    assert!(stored.unwrap().listing == listing && sent > MB);
    assert_eq!(site.lab.sql("SELECT count(*) FROM audit_log WHERE action LIKE '%/chunks'"), "0");
    assert_eq!(
        each(&site.lab.json("storage show")["builds"]["projects"], "builds"),
        serde_json::json!([2, 1])
    );
    assert_has(&site.lab.page("/storage"), "Unused builds are kept: 30 days.");
    site.lab.json("project delete other --yes");
    eventually("its objects to go", || site.sh("find data/builds/packs/2 -type f").is_empty().then_some(()));
    assert_eq!(site.stored_megabytes(), 1);
}

#[test]
fn the_cap_and_the_period_remove_only_builds_that_nothing_needs() {
    let site = Site::new(Lab::start("--max-builds 11MB --keep-builds 7d"));
    let prune = || site.lab.json("storage prune")["builds"].clone();
    site.write("shared", &noise(0, MB));
    let build = |seed, megabytes| {
        site.write("game.pak", &noise(seed, megabytes * MB));
        site.attempt.remote().send(&site.lab.path("out"), &[], &quiet).map(|stored| {
            site.attempt.take(&site.lab, &stored.listing);
            stored.listing
        })
    };
    build(1, 4).unwrap();
    build(2, 4).unwrap();
    assert_snapshot!(build(3, 3).unwrap_err(), @"the store is full of builds that are new or still needed; raise the server's --max-builds");

    // The oldest makes way, and its pack is rewritten around the chunks that the others share.
    site.pass("2 hours");
    let third = build(3, 3).unwrap();
    assert_eq!((site.kept(), site.stored_megabytes()), ("false true true".to_owned(), 8));
    site.fetch(&third);

    // The second build's commit lies within a regression's range, and the third is an open job's.
    site.lab.sql(
        "INSERT INTO commits (project_id, sha, parents, subject, author, committed_at)
         SELECT 1, repeat(n::text, 40), ARRAY[repeat((n - 1)::text, 40)], '', '', now() FROM generate_series(1, 4) n;
         UPDATE builds SET sha = repeat('2', 40) WHERE id = 2;
         SET session_replication_role = replica;
         INSERT INTO regressions (project_id, state) VALUES (1, 'acknowledged');
         INSERT INTO moved_series SELECT 1, 1, 1, 2, 0, good, bad, good, bad, false, NULL, false
         FROM repeat('1', 40) good, repeat('4', 40) bad",
    );
    site.pass("8 days");
    assert_eq!(prune(), 0);
    site.lab.sql("DELETE FROM moved_series");
    assert_eq!((prune(), site.kept(), site.stored_megabytes()), (1.into(), "false false true".to_owned(), 4));

    // An upload that never ends is spared for a day. A killed server's objects go once they are old.
    site.write("game.pak", &noise(4, 2 * MB));
    let abandon =
        |progress: Progress| if progress.transferred_bytes > MB as u64 { bail!("killed") } else { Ok(()) };
    assert!(site.attempt.remote().send(&site.lab.path("out"), &[], &abandon).is_err());
    site.sh("cd data/builds/packs/1; touch -d '2 hours ago' old.pack 'old.pack#1' notes; touch new.pack");
    assert_eq!((prune(), site.stored_megabytes()), (0.into(), 6));
    assert_eq!(site.sh("cd data/builds/packs/1; ls -d [no]*"), "new.pack\nnotes\n");
    site.pass("25 hours");
    assert_eq!((prune(), site.stored_megabytes()), (0.into(), 4));
    site.write("game.pak", &noise(3, 3 * MB));
    site.sh("rm -r rig");
    site.fetch(&third);
}

#[test]
#[ignore = "needs MinIO"]
fn a_bucket_holds_builds_and_its_outage_loses_none() {
    let mut lab = Lab::stopped();
    let mut minio = Minio::start(&lab);
    lab.prepare_first_start();
    let mut up = lab.command("up --profile software --name rig --build-store s3://studio/lab");
    up.envs(minio.variables());
    lab.launch(up);
    let site = Site::new(lab);
    site.write("game.pak", &noise(1, 7 * MB));
    let (listing, _) = site.send();
    site.fetch(&listing);
    assert_eq!(site.sh("ls minio/studio/lab/packs/1 | wc -l").trim(), "4");

    // Neither a server that is away nor a bucket that is missing is taken for a loss.
    let log = || read(site.lab.path("daemon.log"));
    let waits_for = |trouble: &str| {
        let gave_up = site.try_fetch(&listing, &|_| {
            ensure!(log().matches(trouble).count() < 2, "it tried again");
            Ok(())
        });
        assert_eq!(gave_up.unwrap_err().to_string(), "it tried again");
        assert_eq!(site.kept(), "true");
    };
    minio.process = None;
    site.sh("rm -r rig; mv minio/studio elsewhere");
    waits_for("the store for builds is unavailable");
    minio.serve(&site.lab);
    waits_for("NoSuchBucket");
    minio.process = None;
    site.sh("mv elsewhere minio/studio");
    minio.serve(&site.lab);
    site.fetch(&listing);

    minio.process = None;
    site.sh("rm -r rig minio/studio/lab/packs");
    minio.serve(&site.lab);
    assert!(site.try_fetch(&listing, &quiet).unwrap_err().is::<Lost>());
    assert!(site.send().1 > 7 * MB);
    site.fetch(&listing);

    site.lab.wait_until("rig", "qualified");
    let daemon = site.lab.daemon.as_ref().unwrap().0.id();
    let of_children = site.sh(&format!("for pid in $(grep -slx 'PPid:.{daemon}' /proc/[0-9]*/status | cut -d/ -f3); do cat -v /proc/$pid/environ; done"));
    assert!(of_children.contains("MALLOC_MMAP_THRESHOLD_") && !of_children.contains(Minio::SECRET));
    assert!(!log().contains(Minio::SECRET) && !log().contains(Minio::KEY));
    site.lab.json("project delete game --yes");
    eventually("its objects to go", || site.sh("find minio/studio -type f").is_empty().then_some(()));
}
