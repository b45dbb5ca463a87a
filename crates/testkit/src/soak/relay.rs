//! A network between two parts of the lab, which can be cut.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

#[derive(Clone)]
pub(super) enum Peer {
    /// The addresses of the servers that have started, taken in turn as by a load balancer.
    Servers(Arc<Mutex<Vec<Option<String>>>>),
    Postgres(PathBuf),
}

pub(super) struct Relay {
    pub address: String,
    cut: Arc<Mutex<CancellationToken>>,
    _runtime: Runtime,
}

impl Relay {
    pub(super) fn to(peer: Peer) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, cut) =
            (listener.local_addr().unwrap().to_string(), Arc::<Mutex<CancellationToken>>::default());
        let current = cut.clone();
        runtime.spawn(async move {
            for turn in 0.. {
                let (mut near, _) = listener.accept().await.unwrap();
                let (peer, cut) = (peer.clone(), current.lock().unwrap().clone());
                near.set_nodelay(true).ok();
                tokio::spawn(cut.run_until_cancelled_owned(async move {
                    copy_bidirectional(&mut near, &mut peer.connect(turn).await?).await.ok()
                }));
            }
        });
        Self { address, cut, _runtime: runtime }
    }

    /// Ends every connection, and each new one until it is mended.
    pub(super) fn cut(&self) {
        self.cut.lock().unwrap().cancel();
    }

    pub(super) fn mend(&self) {
        let mut cut = self.cut.lock().unwrap();
        if cut.is_cancelled() {
            *cut = CancellationToken::new();
        }
    }
}

impl Peer {
    async fn connect(&self, turn: usize) -> Option<Box<dyn Stream>> {
        match self {
            Self::Postgres(socket) => Some(Box::new(UnixStream::connect(socket).await.ok()?)),
            Self::Servers(addresses) => {
                let live: Vec<String> = addresses.lock().unwrap().iter().flatten().cloned().collect();
                let stream = TcpStream::connect(&live[turn.checked_rem(live.len())?]).await.ok()?;
                stream.set_nodelay(true).ok();
                Some(Box::new(stream))
            }
        }
    }
}
