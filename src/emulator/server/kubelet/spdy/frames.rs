//! The server's side of SPDY/3.1, as far as the API server uses it to reach a kubelet. It has no flow control.
//!
//! It imports nothing of this crate, so that the fuzzer can include it.

use std::{collections::HashMap, io, sync::LazyLock};

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf, duplex, split},
    sync::mpsc,
};

const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const RST_STREAM: u32 = CONTROL | 3;
const PING: u32 = CONTROL | 6;
const FIN: u8 = 1;
const BUFFER_BYTES: usize = 32 << 10;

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

/// A stream that the client has opened. Dropping it tells the client that the server will send no more.
pub struct Stream {
    headers: HashMap<String, String>,
    pub io: DuplexStream,
}

impl Stream {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// Serves one connection until it ends, and passes on each stream that the client opens.
pub async fn run(connection: impl AsyncRead + AsyncWrite, opened: mpsc::UnboundedSender<Stream>) -> io::Result<()> {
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
        // The first four bytes are the stream's ID in a data frame, and the frame's type in a control frame.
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
                    // Data for a stream that the server has dropped is discarded.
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

/// Compresses and decompresses headers. It keeps state, since all header blocks in one direction are one zlib stream.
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
        // The block holds a count, and then the names and values, each after its length.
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
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_dictionary_has_the_checksum_that_the_protocol_gives() {
        assert_eq!(Compress::new(Compression::fast(), true).set_dictionary(&DICTIONARY).unwrap(), 0xe3c6_a7c2);
    }

    /// Builds the frame that opens a stream, from a header block that is not compressed yet.
    fn opening(codec: &mut HeaderCodec, id: u32, block: &[u8]) -> Vec<u8> {
        let mut compressed = Vec::with_capacity(1024);
        codec.outgoing.compress_vec(block, &mut compressed, FlushCompress::Sync).unwrap();
        frame(SYN_STREAM, 0, &[&id.to_be_bytes()[..], &[0; 6], &compressed].concat())
    }

    /// Serves these bytes until they end, and returns the streams that they have opened.
    async fn streams_of(input: &[u8]) -> Vec<Stream> {
        let (opened, mut streams) = mpsc::unbounded_channel();
        run(tokio::io::join(input, tokio::io::sink()), opened).await.unwrap_err();
        std::iter::from_fn(|| streams.try_recv().ok()).collect()
    }

    #[tokio::test]
    async fn a_stream_has_its_headers_and_its_data() {
        let block = b"\0\0\0\x01\0\0\0\x0astreamtype\0\0\0\x05stdin";
        let input = [opening(&mut HeaderCodec::new().unwrap(), 1, block), frame(1, FIN, b"typed")].concat();
        let (mut stream, mut data) = (streams_of(&input).await.remove(0), String::new());
        stream.io.read_to_string(&mut data).await.unwrap();
        assert_eq!((stream.header("streamtype"), data.as_str()), ("stdin", "typed"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn any_header_block_opens_its_stream_whatever_follows(
            blocks in vec(vec(0_u8..4, 1..64), 1..4),
            rest in vec(any::<u8>(), 0..64),
        ) {
            let mut codec = HeaderCodec::new().unwrap();
            let frames = blocks.iter().zip(1..).flat_map(|(block, id)| opening(&mut codec, id, block));
            let input: Vec<_> = frames.chain(rest).collect();
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            prop_assert_eq!(runtime.block_on(streams_of(&input)).len(), blocks.len());
        }
    }
}
