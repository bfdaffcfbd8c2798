//! Provides the random choices that scenarios are made of.

use std::time::Duration;

use fastrand::Rng;

/// Selects one of the objects that an action could apply to. It counts from the oldest, and wraps around.
#[derive(Clone, Copy, Debug)]
pub struct Nth(pub usize);

pub trait RngExt {
    fn one_of<T, const N: usize>(&mut self, choices: [T; N]) -> T;

    /// Picks an object's index, favouring the oldest few objects, so that several actions often hit the same object.
    fn nth(&mut self) -> Nth;

    /// Picks one of `limits`, which are in milliseconds, and then a duration up to that limit. The two steps make short
    /// and long durations about equally likely.
    fn duration<const N: usize>(&mut self, limits: [u64; N]) -> Duration;
}

impl RngExt for Rng {
    fn one_of<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.choice(choices).unwrap()
    }

    fn nth(&mut self) -> Nth {
        let among = self.one_of([2, 8]);
        Nth(self.usize(..among))
    }

    fn duration<const N: usize>(&mut self, limits: [u64; N]) -> Duration {
        let limit = self.one_of(limits);
        Duration::from_millis(self.u64(0..=limit))
    }
}
