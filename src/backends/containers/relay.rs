//! Copies bytes between two streams without losing any.
//!
//! Tokio's `copy` loses the bytes that it has read ahead when a later read fails, which happens at the end of a
//! terminal's output. Tokio's `copy_bidirectional` also loses the bytes on their way in one direction when the other
//! direction fails.

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy_buf, split};

/// Copies until either side ends or fails, and then shuts `to` down so that its reader sees the end.
pub async fn one_way(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    // Errors are ignored: either side may hang up at any time, and the other learns of that from the end of its own
    // stream.
    let _ = copy_buf(&mut BufReader::new(from), &mut to).await;
    let _ = to.shutdown().await;
}

/// Copies in both directions, and returns once both have ended.
pub async fn both_ways(one: impl AsyncRead + AsyncWrite, other: impl AsyncRead + AsyncWrite) {
    let ((from_one, to_one), (from_other, to_other)) = (split(one), split(other));
    tokio::join!(one_way(from_one, to_other), one_way(from_other, to_one));
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, duplex};

    use super::*;

    #[tokio::test]
    async fn an_answer_arrives_whole_although_the_server_has_stopped_reading() {
        let ((mut client, near), (far, mut server)) = (duplex(16), duplex(1 << 16));
        let answer = vec![7; 1 << 16];
        server.write_all(&answer).await.unwrap();
        drop(server);
        client.write_all(b"too late").await.unwrap();

        let mut received = Vec::new();
        tokio::join!(both_ways(near, far), client.read_to_end(&mut received)).1.unwrap();
        assert!(received == answer);
    }
}
