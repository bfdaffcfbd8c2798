//! The kubelet's WebSocket protocols, in which each message begins with the number of its channel.
//!
//! Like a real kubelet, this one does not serve `v5.channel.k8s.io`: the API server translates that protocol to SPDY.

use std::{
    collections::HashMap,
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use axum::{
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{
    FutureExt, SinkExt, StreamExt,
    channel::mpsc,
    stream::{SplitSink, SplitStream},
};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWrite, AsyncWriteExt, DuplexStream, duplex};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{self, Message, handshake::derive_accept_key, protocol::Role},
};

use super::stub;

const BUFFER_BYTES: usize = 32 << 10;
const QUEUED_MESSAGES: usize = 8;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
pub enum Protocol {
    /// The client has named no protocol, and is served the oldest one.
    #[strum(serialize = "")]
    Unnamed,
    #[strum(serialize = "channel.k8s.io")]
    V1,
    #[strum(serialize = "base64.channel.k8s.io")]
    V1Base64,
    #[strum(serialize = "v4.channel.k8s.io")]
    V4,
    #[strum(serialize = "v4.base64.channel.k8s.io")]
    V4Base64,
}

impl Protocol {
    fn name(self) -> &'static str {
        self.into()
    }

    fn is_base64(self) -> bool {
        matches!(self, Self::V1Base64 | Self::V4Base64)
    }

    fn encode(self, channel: u8, data: &[u8]) -> Message {
        if self.is_base64() {
            Message::text(format!("{}{}", char::from(b'0'.wrapping_add(channel)), BASE64_STANDARD.encode(data)))
        } else {
            Message::binary([&[channel], data].concat())
        }
    }

    /// Returns a message's channel and data, or `None` if the message is empty or malformed.
    fn decode(self, message: &[u8]) -> Option<(u8, Vec<u8>)> {
        let (channel, data) = message.split_first()?;
        if self.is_base64() {
            Some((channel.wrapping_sub(b'0'), BASE64_STANDARD.decode(data).ok()?))
        } else {
            Some((*channel, data.to_vec()))
        }
    }
}

/// The channels of one connection. A session opens the channels that it needs, and data for any other channel is
/// discarded.
pub struct Channels {
    pub protocol: Protocol,
    incoming: HashMap<u8, DuplexStream>,
    outgoing: mpsc::Sender<Message>,
}

impl Channels {
    /// Returns a stream of the client's data on a channel. The stream ends only when the whole connection is closed.
    pub fn reader(&mut self, channel: u8) -> DuplexStream {
        let (ours, theirs) = duplex(BUFFER_BYTES);
        self.incoming.insert(channel, ours);
        theirs
    }

    pub fn writer(&self, channel: u8) -> Writer {
        Writer { protocol: self.protocol, channel, outgoing: self.outgoing.clone() }
    }
}

/// Sends each write as one message. All channels share one queue, so that a command's result cannot overtake its
/// output. Clients stop reading once they have the result.
pub struct Writer {
    protocol: Protocol,
    channel: u8,
    outgoing: mpsc::Sender<Message>,
}

impl Writer {
    /// Sends one message, even an empty one.
    pub async fn send(&mut self, data: &[u8]) {
        let message = self.protocol.encode(self.channel, data);
        // Sending fails only if the client has gone. The error can be ignored, since the streams that the session reads
        // from that client end too.
        let _ = self.outgoing.feed(message).await;
    }
}

impl AsyncWrite for Writer {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        let is_ready = ready!(self.outgoing.poll_ready(context));
        let message = self.protocol.encode(self.channel, data);
        let sent = is_ready.and_then(|()| self.outgoing.start_send(message));
        Poll::Ready(sent.map(|()| data.len()).map_err(|_| io::ErrorKind::BrokenPipe.into()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// This does nothing, since the kubelet's WebSocket protocols have no way to close one channel, such as stdout,
    /// without closing the whole connection.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

pub fn is_asked_for(request: &Request) -> bool {
    request.headers().get(header::UPGRADE).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Upgrades a request to the client's first choice among `supported`, and runs the session that `open` returns.
///
/// The connection is closed once the session has dropped its writers. If the client closes the connection first, the
/// session runs on, since closing is a client's only way to signal the end of a command's input. If the connection
/// breaks, the session is dropped.
pub fn upgrade<F: Future<Output = ()> + Send + 'static>(
    request: Request,
    supported: &[Protocol],
    open: impl FnOnce(&mut Channels) -> F,
) -> Response {
    let offers = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL).iter();
    let offered = Vec::from_iter(offers.filter_map(|value| value.to_str().ok())).join(",");
    let Some(protocol) = offered.split(',').find_map(|offer| supported.iter().find(|it| it.name() == offer.trim()))
    else {
        let supported = Vec::from_iter(supported.iter().map(|it| it.name())).join(" ");
        return stub::refuse(format!("requested protocol(s) are not supported: [{offered}]; supports [{supported}]"));
    };
    let Some(key) = request.headers().get(header::SEC_WEBSOCKET_KEY) else {
        return stub::refuse("the request for a WebSocket has no Sec-WebSocket-Key");
    };
    let accept = derive_accept_key(key.as_bytes());
    let headers =
        [(header::CONNECTION, "Upgrade"), (header::UPGRADE, "websocket"), (header::SEC_WEBSOCKET_ACCEPT, &*accept)];
    let mut response = (StatusCode::SWITCHING_PROTOCOLS, headers).into_response();
    if *protocol != Protocol::Unnamed {
        response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(protocol.name()));
    }

    let (outgoing, queue) = mpsc::channel(QUEUED_MESSAGES);
    let mut channels = Channels { protocol: *protocol, incoming: HashMap::new(), outgoing };
    let session = open(&mut channels);
    let Channels { protocol, incoming, .. } = channels;
    tokio::spawn(async move {
        let Ok(connection) = hyper::upgrade::on(request).await else { return };
        let socket = WebSocketStream::from_raw_socket(TokioIo::new(connection), Role::Server, None).await;
        let _ = tokio::try_join!(session.map(tungstenite::Result::Ok), exchange(socket, protocol, queue, incoming));
    });
    response
}

/// Carries messages in both directions. It succeeds once either side has closed the connection properly.
async fn exchange(
    socket: Socket,
    protocol: Protocol,
    queue: mpsc::Receiver<Message>,
    incoming: HashMap<u8, DuplexStream>,
) -> tungstenite::Result<()> {
    let (mut sink, mut stream) = socket.split();
    // If sending fails, `receive` goes on, so that data which the client has already sent is not lost.
    tokio::select! {
        result = receive(protocol, &mut stream, incoming) => return result,
        Ok(()) = send(queue, &mut sink) => {}
    }
    if let Ok(mut socket) = sink.reunite(stream) {
        // Python's client may notice the last messages only when the connection ends, so we shut down our side without
        // waiting for the client's Close frame. We still read to the end, since the API server would drop our output if
        // one of its writes to us failed.
        socket.get_mut().shutdown().await?;
        tokio::io::copy(socket.get_mut(), &mut tokio::io::sink()).await?;
    }
    Ok(())
}

async fn send(mut queue: mpsc::Receiver<Message>, sink: &mut SplitSink<Socket, Message>) -> tungstenite::Result<()> {
    while let Some(message) = queue.next().await {
        sink.send(message).await?;
    }
    sink.close().await
}

/// Passes the client's data to its channels. It succeeds once the client has closed the connection properly.
async fn receive(
    protocol: Protocol,
    messages: &mut SplitStream<Socket>,
    mut channels: HashMap<u8, DuplexStream>,
) -> tungstenite::Result<()> {
    while let Some(message) = messages.next().await {
        let message = message?;
        if message.is_close() {
            // Reading once more makes tungstenite send the Close frame that the client waits for.
            messages.next().await;
            break;
        }
        if (message.is_binary() || message.is_text())
            && let Some((channel, data)) = protocol.decode(&message.into_data())
            && let Some(reader) = channels.get_mut(&channel)
        {
            // Data for a reader that the session has dropped is discarded.
            let _ = reader.write_all(&data).await;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_begins_with_its_channel_as_a_byte_or_as_a_digit() {
        assert_eq!(Protocol::V4.encode(1, b"hi"), Message::binary(&b"\x01hi"[..]));
        assert_eq!(Protocol::V4Base64.encode(1, b"hi"), Message::text("1aGk="));
        assert_eq!(Protocol::Unnamed.decode(b"\x04hi"), Some((4, b"hi".to_vec())));
        assert_eq!(Protocol::V1Base64.decode(b"0aGk="), Some((0, b"hi".to_vec())));
        assert_eq!([Protocol::V4.decode(b""), Protocol::V4Base64.decode(b"0!")], [None, None]);
    }
}
