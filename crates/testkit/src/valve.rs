//! A way to a lab's server that shuts after so many bytes, to catch a transfer half done.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;

use crate::checks::eventually;

pub struct Valve {
    pub url: String,
    bytes_left: Arc<AtomicI64>,
}

impl Valve {
    pub fn to(server_url: &str) -> Self {
        let (listener, server) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), server_url.replace("http://", ""));
        let valve = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            bytes_left: Arc::new(i64::MAX.into()),
        };
        let bytes_left = valve.bytes_left.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&server) else { continue };
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let bytes_left = bytes_left.clone();
                    thread::spawn(move || pump(from, to, &bytes_left));
                }
            }
        });
        valve
    }

    pub fn shut_after(&self, bytes: i64) {
        self.bytes_left.store(bytes, Ordering::SeqCst);
    }

    #[track_caller]
    pub fn wait_until_shut(&self) {
        eventually("a transfer", || (self.bytes_left.load(Ordering::SeqCst) < 0).then_some(()));
    }

    pub fn open(&self) {
        self.shut_after(i64::MAX);
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, bytes_left: &AtomicI64) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        bytes_left.fetch_sub(length as i64, Ordering::SeqCst);
        eventually("an open valve", || (bytes_left.load(Ordering::SeqCst) >= 0).then_some(()));
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
}
