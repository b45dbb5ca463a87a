//! Git, compression and judging wait while a game is being measured on this machine.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, oneshot};

/// While it lives, no measurement starts. It is nothing on a machine without the lock files, where no agent can be
/// measuring.
pub(crate) type BackgroundPermit = Option<pacegate_lock::BackgroundPermit>;

/// The machine's lock, for async code.
#[derive(Clone)]
pub(crate) struct MeasurementLock {
    files: pacegate_lock::MeasurementLock,
    /// So that one thread waits, however many requests do.
    line: Arc<Mutex<()>>,
}

impl MeasurementLock {
    pub(crate) fn new(files: pacegate_lock::MeasurementLock) -> Self {
        Self { files, line: Arc::default() }
    }

    /// Hold the result during the work, and never two at once.
    pub(crate) async fn background_permit(&self) -> BackgroundPermit {
        let _first_in_line = self.line.lock().await;
        let (files, (sender, receiver)) = (self.files.clone(), oneshot::channel());
        // Not one of the runtime's threads, for which a shutdown would wait.
        std::thread::spawn(move || sender.send(files.background_permit().ok()).ok());
        receiver.await.ok().flatten()
    }

    /// Lets a measurement that is waiting go first.
    pub(crate) async fn give_way(&self, permit: &mut BackgroundPermit) {
        *permit = None;
        *permit = self.background_permit().await;
    }

    /// Gives up the permit while `answer` is slow to come, since waiting must not hold a measurement back.
    pub(crate) async fn wait_for<T>(
        &self,
        answer: impl Future<Output = T>,
        permit: &mut BackgroundPermit,
    ) -> T {
        let mut answer = std::pin::pin!(answer);
        if let Ok(answer) = tokio::time::timeout(Duration::from_secs(2), &mut answer).await {
            return answer;
        }
        *permit = None;
        let answer = answer.await;
        *permit = self.background_permit().await;
        answer
    }
}
