//! Limits the fraction of one thread's time that the dashboard uses, however many pages are open.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, sleep_until},
};

/// After working on a request, the dashboard pauses for this many times as long as that work took.
const PAUSE_FACTOR: u32 = 19;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// The pause is capped, because work also seems to take long if the computer was suspended in the middle of it.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Lets requests work one at a time, with a pause after each. It stores the time at which the next request may begin.
pub struct Throttle(Arc<Mutex<Instant>>);

/// One request's turn to work. Dropping the turn starts the pause, so even an abandoned request is followed by a pause.
pub struct Turn {
    next: OwnedMutexGuard<Instant>,
    began: Instant,
}

impl Throttle {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    /// Whether a request for a turn would have to wait.
    pub fn is_pausing(&self) -> bool {
        !self.0.try_lock().is_ok_and(|next| *next <= Instant::now())
    }

    pub async fn turn(&self) -> Turn {
        let next = self.0.clone().lock_owned().await;
        sleep_until(*next).await;
        Turn { next, began: Instant::now() }
    }
}

impl Turn {
    pub fn end_after<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *self.next = Instant::now() + (self.began.elapsed() * PAUSE_FACTOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_next_turn_waits_in_proportion_to_the_work() {
        let (throttle, work, start) = (Throttle::new(), Duration::from_millis(5), Instant::now());
        throttle.turn().await.end_after(|| std::thread::sleep(work));
        assert!(*throttle.0.lock().await >= start + work * (1 + PAUSE_FACTOR));
    }
}
