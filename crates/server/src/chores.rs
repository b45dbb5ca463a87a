//! Git, compression and judging wait while a game is being measured on this machine.

use std::time::Duration;

use pacegate_host::Chore;
use tokio::sync::{Mutex, oneshot};

/// So that one thread waits, however many requests do.
static LINE: Mutex<()> = Mutex::const_new(());

/// Hold the result during the work, and never two at once. It is nothing on a machine without the lock
/// files, where no agent can be measuring.
pub(crate) async fn turn() -> Option<Chore> {
    let _first_in_line = LINE.lock().await;
    let (sender, receiver) = oneshot::channel();
    // Not one of the runtime's threads, for which a shutdown would wait.
    std::thread::spawn(move || sender.send(Chore::begin().ok()).ok());
    receiver.await.ok().flatten()
}

/// Gives up the turn if `answer` is slow to come, since waiting must not hold a measurement back.
pub(crate) async fn wait_for<T>(answer: impl Future<Output = T>, chore: &mut Option<Chore>) -> T {
    let mut answer = std::pin::pin!(answer);
    if let Ok(answer) = tokio::time::timeout(Duration::from_secs(2), &mut answer).await {
        return answer;
    }
    *chore = None;
    let answer = answer.await;
    *chore = turn().await;
    answer
}
