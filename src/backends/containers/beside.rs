//! Running one future for the sake of another.

/// Drives `side` for as long as `main` takes, and no longer. Whatever `side` has ready is taken first.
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
