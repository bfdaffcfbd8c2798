//! The server's side of SPDY/3.1, as far as the API server uses it to reach a kubelet. It has no flow control.

use std::{collections::HashMap, io, sync::LazyLock};

use axum::{
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf, duplex, split},
    sync::mpsc,
};

use super::stub;
use crate::runtime::beside;

const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const RST_STREAM: u32 = CONTROL | 3;
const PING: u32 = CONTROL | 6;
const FIN: u8 = 1;
const BUFFER_BYTES: usize = 32 << 10;
const PROTOCOL_HEADER: &str = "x-stream-protocol-version";

/// The protocol compresses headers with this dictionary: some words, each after its length, and then some text.
static DICTIONARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    const WORDS: &str = "options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-\
        ranges,age,allow,authorization,cache-control,connection,content-base,content-encoding,content-\
        language,content-length,content-location,content-md5,content-range,content-\
        type,date,etag,expect,expires,from,host,if-match,if-modified-since,if-none-match,if-range,if-\
        unmodified-since,last-modified,location,max-forwards,pragma,proxy-authenticate,proxy-\
        authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,user-\
        agent,vary,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-\
        cookie,keep-alive,origin";
    const TEXT: &str = "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 Non-Au\
        thoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidd\
        en404 Not Found500 Internal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr Ma\
        y Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,imag\
        e/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,text/javascript,publicpri\
        vatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.";
    let words = WORDS.split(',').flat_map(|word| (word.len() as u32).to_be_bytes().into_iter().chain(word.bytes()));
    words.chain(TEXT.bytes()).collect()
});

/// A stream that the client has opened. Dropping it ends the server's half.
pub struct Stream {
    headers: HashMap<String, String>,
    pub io: DuplexStream,
}

impl Stream {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// Agrees to a request for SPDY, and has `serve` take its streams. That is dropped when the client goes.
pub fn upgrade<F: Future<Output = ()> + Send + 'static>(
    request: Request,
    protocol: &'static str,
    serve: impl FnOnce(mpsc::UnboundedReceiver<Stream>) -> F + Send + 'static,
) -> Response {
    let offered = request.headers().get_all(PROTOCOL_HEADER).iter().filter_map(|value| value.to_str().ok());
    if !offered.flat_map(|list| list.split(',')).any(|offer| offer.trim() == protocol) {
        return stub::refuse(format!(
            "fauxmetal speaks only what kubectl does: {protocol} over SPDY, or its WebSocket successor"
        ));
    }
    tokio::spawn(async move {
        let Ok(connection) = hyper::upgrade::on(request).await else { return };
        let (opened, streams) = mpsc::unbounded_channel();
        // The client closes the connection once it has read everything.
        let _ = beside(serve(streams), run(TokioIo::new(connection), opened)).await;
    });
    let headers =
        [(header::CONNECTION.as_str(), "Upgrade"), (header::UPGRADE.as_str(), "SPDY/3.1"), (PROTOCOL_HEADER, protocol)];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

async fn run(connection: impl AsyncRead + AsyncWrite, opened: mpsc::UnboundedSender<Stream>) -> io::Result<()> {
    let ((reader, mut writer), (frames, mut outgoing)) = (split(connection), mpsc::channel::<Vec<u8>>(8));
    let write = async {
        while let Some(frame) = outgoing.recv().await {
            writer.write_all(&frame).await?;
            writer.flush().await?;
        }
        Ok(())
    };
    tokio::try_join!(write, read(reader, frames, opened)).map(drop)
}

async fn read(
    mut reader: impl AsyncRead + Unpin,
    frames: mpsc::Sender<Vec<u8>>,
    opened: mpsc::UnboundedSender<Stream>,
) -> io::Result<()> {
    let (mut headers, mut inputs) = (HeaderCodec::new()?, HashMap::<u32, WriteHalf<DuplexStream>>::new());
    loop {
        // A data frame begins with its stream's ID, where a control frame has its type.
        let (kind, flags_and_length) = (reader.read_u32().await?, reader.read_u32().await?);
        let mut body = vec![0; flags_and_length as usize & 0xff_ffff];
        reader.read_exact(&mut body).await?;
        let id =
            if kind & CONTROL == CONTROL { body.first_chunk().map_or(0, |id| u32::from_be_bytes(*id)) } else { kind };
        match kind {
            SYN_STREAM => {
                let (ours, theirs) = duplex(BUFFER_BYTES);
                let stream = Stream { headers: headers.decode(body.get(10..).unwrap_or_default())?, io: theirs };
                let _ =
                    frames.send(frame(SYN_REPLY, 0, &[&id.to_be_bytes()[..], &headers.encode_none()?].concat())).await;
                let (output, input) = split(ours);
                inputs.insert(id, input);
                tokio::spawn(send_output(id, output, frames.clone()));
                let _ = opened.send(stream);
            }
            PING => _ = frames.send(frame(PING, 0, &body)).await,
            _ if kind == id => {
                if let Some(input) = inputs.get_mut(&id) {
                    // What comes for a stream that the server has dropped is of no use.
                    let _ = input.write_all(&body).await;
                }
            }
            _ => {}
        }
        let has_ended =
            kind == RST_STREAM || ((kind == id || kind == SYN_STREAM) && (flags_and_length >> 24) as u8 & FIN != 0);
        if let Some(mut input) = has_ended.then(|| inputs.remove(&id)).flatten() {
            let _ = input.shutdown().await;
        }
    }
}

async fn send_output(id: u32, mut output: ReadHalf<DuplexStream>, frames: mpsc::Sender<Vec<u8>>) {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = output.read(&mut buffer).await.unwrap_or_default();
        if frames.send(frame(id, if length == 0 { FIN } else { 0 }, &buffer[..length])).await.is_err() || length == 0 {
            return;
        }
    }
}

fn frame(kind: u32, flags: u8, body: &[u8]) -> Vec<u8> {
    [&kind.to_be_bytes(), &(u32::from(flags) << 24 | body.len() as u32).to_be_bytes(), body].concat()
}

/// All header blocks of one direction are a single zlib stream.
struct HeaderCodec {
    incoming: Decompress,
    outgoing: Compress,
}

impl HeaderCodec {
    fn new() -> io::Result<Self> {
        let mut outgoing = Compress::new(Compression::fast(), true);
        outgoing.set_dictionary(&DICTIONARY)?;
        Ok(Self { incoming: Decompress::new(true), outgoing })
    }

    fn encode_none(&mut self) -> io::Result<Vec<u8>> {
        let mut block = Vec::with_capacity(64);
        self.outgoing.compress_vec(&0_u32.to_be_bytes(), &mut block, FlushCompress::Sync)?;
        Ok(block)
    }

    fn decode(&mut self, compressed: &[u8]) -> io::Result<HashMap<String, String>> {
        let (mut block, start) = (Vec::with_capacity(BUFFER_BYTES), self.incoming.total_in());
        if let Err(error) = self.incoming.decompress_vec(compressed, &mut block, FlushDecompress::Sync) {
            error.needs_dictionary().ok_or(error)?;
            self.incoming.set_dictionary(&DICTIONARY)?;
            let rest = &compressed[(self.incoming.total_in() - start) as usize..];
            self.incoming.decompress_vec(rest, &mut block, FlushDecompress::Sync)?;
        }
        // After their number come the names and values, each after its length.
        let mut rest = block.get(4..).unwrap_or_default();
        let mut next = || {
            let (length, after) = rest.split_first_chunk()?;
            let (text, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            rest = after;
            Some(String::from_utf8_lossy(text).into_owned())
        };
        Ok(std::iter::from_fn(|| Some((next()?, next()?))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dictionary_has_the_checksum_that_the_protocol_gives() {
        assert_eq!(Compress::new(Compression::fast(), true).set_dictionary(&DICTIONARY).unwrap(), 0xe3c6_a7c2);
    }
}
