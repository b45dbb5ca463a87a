//! One migrated cluster for each test program, of which every story gets a copy or a database.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use pacegate_store::postgres::cluster::PrivateCluster;

use crate::process::{Process, Ran};

/// A crash of Postgres still loses nothing with these. Only one of the machine would.
const SETTINGS: &str = "fsync = off\nfull_page_writes = off\nwal_init_zero = off\nmax_connections = 400\n";

/// It runs once the test program's end, however that comes, has closed its input.
const CLEAN_UP: &str = r#"cat
pid=$(head -n 1 "$0/shared/data/postmaster.pid") && kill -QUIT "$pid" &&
    while [ -e "$0/shared/data/postmaster.pid" ] && kill -0 "$pid"; do sleep 0.1; done
rm -rf "$0""#;

static CLUSTERS: LazyLock<Clusters> = LazyLock::new(Clusters::create);

struct Clusters {
    /// It is stopped, so that it can be copied.
    template: PathBuf,
    shared: PrivateCluster,
    _cleaner: Process,
}

/// A migrated database in the shared cluster. It is dropped with this value.
pub struct Database {
    name: String,
}

/// Spares `pacegate up` the making of its private cluster.
pub(super) fn copy_template_to(folder: &Path) {
    copy(&CLUSTERS.template, folder);
}

#[track_caller]
pub(super) fn psql(url: &str, statements: &str) -> String {
    // The `psql` on Debian's PATH is a Perl script, which takes longer than most queries.
    static PSQL: LazyLock<PathBuf> = LazyLock::new(|| {
        pacegate_store::postgres::programs::installed("psql").pop().expect("psql").1.join("psql")
    });
    Ran::succeeded(Command::new(&*PSQL).env_clear().args(["-XAtq", url, "-c", statements])).trim().to_owned()
}

impl Database {
    pub fn create() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("lab_{}", COUNT.fetch_add(1, Ordering::Relaxed));
        psql(&url_of("template1"), &format!("CREATE DATABASE {name} TEMPLATE postgres"));
        Self { name }
    }

    pub fn url(&self) -> String {
        url_of(&self.name)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        psql(&url_of("template1"), &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

impl Clusters {
    fn create() -> Self {
        let folder = tempfile::tempdir().unwrap().keep();
        // In a group of its own, it outlasts a Ctrl-C.
        let mut cleaner = Command::new("sh");
        cleaner.args(["-c", CLEAN_UP]).arg(&folder).process_group(0);
        let cleaner = cleaner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();

        let (template, shared) = (folder.join("template"), folder.join("shared"));
        let cluster = PrivateCluster::start(&shared).unwrap();
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(async { pacegate_store::connect(&cluster.url()).await.unwrap().close().await });
        cluster.stop().unwrap();
        let mut settings =
            fs::File::options().append(true).open(shared.join("data/postgresql.conf")).unwrap();
        settings.write_all(SETTINGS.as_bytes()).unwrap();
        copy(&shared, &template);
        cluster.ensure_running().unwrap();
        Self { template, shared: cluster, _cleaner: Process(cleaner.unwrap()) }
    }
}

fn url_of(database: &str) -> String {
    CLUSTERS.shared.url().replace("///postgres?", &format!("///{database}?"))
}

fn copy(from: &Path, to: &Path) {
    Ran::succeeded(Command::new("cp").args(["--archive", "--sparse=always"]).args([from, to]));
}
