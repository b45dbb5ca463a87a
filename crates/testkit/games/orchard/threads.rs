//! Threads that live as long as the game.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::Builder;
use std::time::Duration;

pub struct Pool(Sender<Box<dyn FnOnce() + Send>>);

pub struct Task<T>(Receiver<T>);

impl Pool {
    pub fn new(name: &str, threads: usize) -> Self {
        let (sender, jobs) = channel::<Box<dyn FnOnce() + Send>>();
        let jobs = Arc::new(Mutex::new(jobs));
        for index in 0..threads {
            let jobs = jobs.clone();
            let next = move || jobs.lock().unwrap().recv().ok();
            let work = move || std::iter::from_fn(next).for_each(|job| job());
            Builder::new().name(format!("{name}-{index}")).spawn(work).unwrap();
        }
        Self(sender)
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        let (sender, result) = channel();
        self.0.send(Box::new(move || drop(sender.send(work())))).unwrap();
        Task(result)
    }
}

impl<T> Task<T> {
    pub fn join(self) -> T {
        self.0.recv().unwrap()
    }
}

pub fn repeat_in_background(name: &str, pause_ms: u64, work: fn()) {
    let repeat = move || {
        loop {
            work();
            std::thread::sleep(Duration::from_millis(pause_ms));
        }
    };
    Builder::new().name(name.to_owned()).spawn(repeat).unwrap();
}
