//! The peer: rsync with its defaults, to a daemon on loopback that keeps the folder `mirror`.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use pacegate_testkit::{Lab, Process, Ran, eventually, is_root};

pub(crate) struct Rsync {
    address: SocketAddr,
    _daemon: Process,
}

impl Rsync {
    pub(crate) fn start(lab: &Lab) -> Self {
        let (mirror, settings) = (lab.path("mirror"), lab.path("rsyncd.conf"));
        fs::create_dir(&mirror).unwrap();
        let user = if is_root() { "uid = 0\ngid = 0\n" } else { "" };
        let module = format!("[mirror]\npath = {}\nread only = no\n", mirror.display());
        fs::write(&settings, format!("use chroot = no\nreverse lookup = no\n{user}{module}")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut daemon = Command::new("rsync");
        daemon.args([
            "--daemon",
            "--no-detach",
            "--address=127.0.0.1",
            &format!("--port={}", address.port()),
        ]);
        daemon
            .arg("--config")
            .arg(settings)
            .arg("--log-file")
            .arg(lab.path("rsync.log"))
            .stdin(Stdio::null());
        let daemon = lab.spawn(daemon);
        eventually("rsync's daemon", || TcpStream::connect(address).ok());
        Self { address, _daemon: daemon }
    }

    /// Gives the bytes on the wire, in both directions.
    pub(crate) fn send(&self, folder: &Path) -> f64 {
        let mut rsync = Command::new("rsync");
        rsync.args(["--archive", "--delete", "--stats", "--no-human-readable"]).arg(folder.join(""));
        let stats = Ran::succeeded(rsync.arg(format!("rsync://{}/mirror/", self.address)));
        let totals = stats.lines().filter_map(|line| line.strip_prefix("Total bytes ")?.split_once(": "));
        totals.map(|(_, bytes)| bytes.parse::<f64>().unwrap()).sum()
    }
}
