//! The two cipher suites, and the keys with which a session signs and encrypts its packets.

use aes::{
    Aes128,
    cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit, block_padding::NoPadding},
};
use ring::hmac;
use subtle::ConstantTimeEq;

use super::packet::{MESSAGE, PROTECTED, Packet};

const BLOCK: usize = 16;
/// The Next Header field of a packet's trailer, which is the last byte before the signature.
const NEXT_HEADER: u8 = 0x07;

#[derive(Clone, Copy, Debug)]
pub struct Suite {
    pub id: u8,
    /// The numbers of the algorithms for authentication, integrity and confidentiality.
    pub algorithms: [u8; 3],
    hash: hmac::Algorithm,
    signature_length: usize,
}

pub static SUITES: [Suite; 2] = [
    Suite { id: 3, algorithms: [1, 1, 1], hash: hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, signature_length: 12 },
    Suite { id: 17, algorithms: [3, 4, 1], hash: hmac::HMAC_SHA256, signature_length: 16 },
];

impl Suite {
    pub fn code(&self, key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.hash, key), &parts.concat()).as_ref().to_vec()
    }

    pub fn signature(&self, key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
        self.code(key, parts)[..self.signature_length].to_vec()
    }
}

#[derive(Clone)]
pub struct Keys {
    suite: Suite,
    signing: Vec<u8>,
    encrypting: [u8; BLOCK],
}

impl Keys {
    pub fn derive(suite: Suite, session_key: &[u8]) -> Self {
        let [signing, second] = [1, 2].map(|number| suite.code(session_key, &[&[number; 20]]));
        Self { suite, signing, encrypting: std::array::from_fn(|index| second[index]) }
    }

    /// Verifies and decrypts a datagram. Returns its message, or `None` if it was not protected with these keys.
    pub fn open(&self, datagram: &[u8]) -> Option<Vec<u8>> {
        let signed = Packet::without_rmcp(datagram);
        let (signed, signature) = signed.split_at(signed.len().checked_sub(self.suite.signature_length)?);
        bool::from(self.suite.signature(&self.signing, &[signed]).ct_eq(signature)).then_some(())?;

        let (vector, text) = Packet::parse(datagram)?.payload.split_first_chunk::<BLOCK>()?;
        let mut text = text.to_vec();
        let decryptor = cbc::Decryptor::<Aes128>::new(&self.encrypting.into(), &(*vector).into());
        let (padding, padded) = decryptor.decrypt_padded::<NoPadding>(&mut text).ok()?.split_last()?;
        Some(padded[..padded.len().checked_sub((*padding).into())?].to_vec())
    }

    pub fn seal(&self, session: u32, sequence: u32, message: &[u8], vector: [u8; BLOCK]) -> Option<Vec<u8>> {
        let padding = u8::try_from(BLOCK - 1 - message.len() % BLOCK).ok()?;
        let mut text: Vec<_> = message.iter().copied().chain(1..=padding).chain([padding]).collect();
        let (encryptor, length) = (cbc::Encryptor::<Aes128>::new(&self.encrypting.into(), &vector.into()), text.len());
        let payload = &[&vector[..], encryptor.encrypt_padded::<NoPadding>(&mut text, length).ok()?].concat();

        // The signed part must be a multiple of four bytes long. The header and the payload already are, so the trailer
        // has four bytes: two of padding, the padding's length, and `NEXT_HEADER`.
        let mut datagram = Packet { payload_type: Some(MESSAGE | PROTECTED), session, sequence, payload }.to_bytes()?;
        datagram.extend([0xff, 0xff, 2, NEXT_HEADER]);
        datagram.extend(self.suite.signature(&self.signing, &[Packet::without_rmcp(&datagram)]));
        Some(datagram)
    }
}
