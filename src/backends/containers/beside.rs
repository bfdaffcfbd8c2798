//! Runs a background future for as long as a main one lasts.

/// Drives `side` until `main` is done, and returns the result of `main`. `side` is polled first, so it can handle any
/// input that is ready before `main` returns.
pub async fn beside<T>(side: impl Future, main: impl Future<Output = T>) -> T {
    let side = async {
        side.await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = side => never,
        result = main => result,
    }
}
