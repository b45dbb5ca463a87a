//! A small HTTP server on loopback, for tools that look at a live game. It answers one request at a time.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use serde_json::json;

use crate::collector::{Command, Format};

const MAX_HEAD_BYTES: u64 = 8192;
const CLIENT_PATIENCE: Duration = Duration::from_secs(2);
const COLLECTOR_PATIENCE: Duration = Duration::from_secs(10);

/// Stops listening when it is dropped.
pub(crate) struct Endpoint {
    pub address: SocketAddr,
    is_stopped: Arc<AtomicBool>,
}

impl Endpoint {
    pub(crate) fn start(port: u16, commands: Sender<Command>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let endpoint = Self { address: listener.local_addr()?, is_stopped: Arc::default() };
        let is_stopped = endpoint.is_stopped.clone();
        std::thread::Builder::new().name("pacegate endpoint".to_owned()).spawn(move || {
            for client in listener.incoming().take_while(|_| !is_stopped.load(Ordering::Acquire)) {
                let _span = crate::span!("pacegate: serve a request");
                // The pause is for an error that would come again at once, such as a lack of descriptors.
                client
                    .and_then(|client| serve(&client, &commands))
                    .unwrap_or_else(|_| std::thread::sleep(Duration::from_millis(20)));
            }
        })?;
        Ok(endpoint)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Release);
        // Only a connection wakes its thread.
        TcpStream::connect_timeout(&self.address, Duration::from_millis(100)).ok();
    }
}

fn serve(mut client: &TcpStream, commands: &Sender<Command>) -> io::Result<()> {
    client.set_read_timeout(Some(CLIENT_PATIENCE)).and(client.set_write_timeout(Some(CLIENT_PATIENCE)))?;
    let lines = BufReader::new(client.take(MAX_HEAD_BYTES)).lines();
    let head: Vec<String> =
        lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect::<io::Result<_>>()?;
    let (status, body) = answer(&head, commands)
        .unwrap_or_else(|(status, error)| (status, json!({ "error": error }).to_string().into()));
    write!(
        client,
        "HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    )?;
    client.write_all(&body)
}

fn answer(
    head: &[String],
    commands: &Sender<Command>,
) -> Result<(&'static str, Vec<u8>), (&'static str, String)> {
    let header = |wanted: &str| {
        let mut headers = head.iter().skip(1).filter_map(|line| line.split_once(':'));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
    };
    // A web page can reach loopback too, but only with an `Origin`, or under a name of its own.
    let is_own_name = |host: &str| matches!(host.split(':').next(), Some("127.0.0.1" | "localhost"));
    if header("origin").is_some() || !header("host").is_none_or(is_own_name) {
        return Err(("403 Forbidden", "this endpoint does not serve web pages".to_owned()));
    }
    let (reply, replied) = mpsc::channel();
    let command = match head.first().map_or(Vec::new(), |line| line.split(' ').take(2).collect())[..] {
        ["GET", "/trace"] => Command::Render(Format::Native, reply),
        ["GET", "/chrome-trace"] => Command::Render(Format::Chrome, reply),
        ["GET", "/status"] => Command::Describe(reply),
        ["POST", "/capture"] => Command::Capture(Some(reply)),
        _ => {
            return Err((
                "404 Not Found",
                "use GET /trace, GET /chrome-trace, GET /status or POST /capture".to_owned(),
            ));
        }
    };
    commands.send(command).ok();
    let body = replied
        .recv_timeout(COLLECTOR_PATIENCE)
        .unwrap_or_else(|_| Err("the recorder does not answer".to_owned()));
    body.map(|body| ("200 OK", body)).map_err(|problem| ("503 Service Unavailable", problem))
}
