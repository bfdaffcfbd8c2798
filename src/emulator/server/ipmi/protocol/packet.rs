//! The framing of IPMI over LAN: RMCP, the session header, and the message inside. All numbers are little-endian.

const RMCP: [u8; 4] = [0x06, 0x00, 0xff, 0x07];
/// The authentication types that mark a packet as IPMI 1.5 without a session, or as IPMI 2.0.
const LEGACY: u8 = 0x00;
const RMCP_PLUS: u8 = 0x06;
/// The two bits of the payload type that say that a payload is encrypted and signed.
pub const PROTECTED: u8 = 0xc0;
pub const MESSAGE: u8 = 0x00;

/// Takes fields off the front of a payload. Each method returns `None` if too few bytes are left.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn number(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    /// The payload type, or `None` for an IPMI 1.5 packet. Clients use that older framing to ask if 2.0 is supported.
    pub payload_type: Option<u8>,
    pub session: u32,
    pub sequence: u32,
    pub payload: &'a [u8],
}

impl<'a> Packet<'a> {
    /// Parses the header and the payload. The signature that follows is left for the session to check.
    pub fn parse(datagram: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(datagram.strip_prefix(&RMCP)?);
        match reader.array()? {
            [LEGACY] => {
                let (sequence, session, [length]) = (reader.number()?, reader.number()?, reader.array()?);
                Some(Self { payload_type: None, session, sequence, payload: reader.bytes(length.into())? })
            }
            [RMCP_PLUS] => {
                let ([payload_type], session, sequence) = (reader.array()?, reader.number()?, reader.number()?);
                let length = u16::from_le_bytes(reader.array()?);
                Some(Self {
                    payload_type: Some(payload_type),
                    session,
                    sequence,
                    payload: reader.bytes(length.into())?,
                })
            }
            _ => None,
        }
    }

    /// Frames the packet. Returns `None` if the payload is too long for the framing.
    pub fn to_bytes(&self) -> Option<Vec<u8>> {
        let (session, sequence, length) = (self.session.to_le_bytes(), self.sequence.to_le_bytes(), self.payload.len());
        let header = match self.payload_type {
            None => [&[LEGACY][..], &sequence, &session, &[length.try_into().ok()?]].concat(),
            Some(type_) => {
                [&[RMCP_PLUS, type_][..], &session, &sequence, &u16::try_from(length).ok()?.to_le_bytes()].concat()
            }
        };
        Some([&RMCP[..], &header, self.payload].concat())
    }

    /// Returns the datagram without its RMCP header, since signatures do not cover that header.
    pub fn without_rmcp(datagram: &[u8]) -> &[u8] {
        datagram.get(RMCP.len()..).unwrap_or_default()
    }
}

/// A command that a client has sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub function: u8,
    pub command: u8,
    pub data: Vec<u8>,
    /// The header bytes that the response repeats: both addresses, the network function and the sequence number.
    header: [u8; 4],
}

/// The answer to a command: its data, or a completion code other than zero.
pub type Completion = Result<Vec<u8>, u8>;

impl Request {
    pub fn parse(message: &[u8]) -> Option<Self> {
        let &[responder, function, _, requester, sequence, command, ref data @ .., _] = message else { return None };
        let is_intact = checksum(&message[..3]) == 0 && checksum(&message[3..]) == 0;
        let header = [responder, function, requester, sequence];
        is_intact.then(|| Self { function: function >> 2, command, data: data.to_vec(), header })
    }

    pub fn response(&self, completion: Completion) -> Vec<u8> {
        const UNIT: u8 = 0b11;
        let [responder, function, requester, sequence] = self.header;
        let (code, data) = completion.map_or_else(|code| (code, Vec::new()), |data| (0, data));
        let head = [requester, ((self.function | 1) << 2) | (sequence & UNIT)];
        let body = [&[responder, (sequence & !UNIT) | (function & UNIT), self.command, code], &data[..]].concat();
        [&head[..], &[checksum(&head)], &body, &[checksum(&body)]].concat()
    }
}

/// The byte that makes these bytes add up to zero.
pub fn checksum(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum: u8, byte| sum.wrapping_sub(*byte))
}
