//! Keeps a link's messages from those who can only listen. srun authenticates its streams, but sends them in clear.

use chacha20poly1305::aead::{Aead, AeadCore, KeyInit, OsRng};
use chacha20poly1305::{ChaCha20Poly1305, Nonce};
use sha2::{Digest, Sha256};
use x25519_dalek::{EphemeralSecret, PublicKey};

/// One side's part in agreeing on a seal.
pub struct Offer(EphemeralSecret);

#[derive(Clone)]
pub struct Seal(ChaCha20Poly1305);

impl Offer {
    pub fn new() -> Self {
        Self(EphemeralSecret::random_from_rng(OsRng))
    }

    /// What the other side must be told.
    pub fn public(&self) -> [u8; 32] {
        PublicKey::from(&self.0).to_bytes()
    }

    pub fn agree(self, theirs: &[u8]) -> Option<Seal> {
        let shared = self.0.diffie_hellman(&<[u8; 32]>::try_from(theirs).ok()?.into());
        Some(Seal(ChaCha20Poly1305::new(&Sha256::digest(shared.as_bytes()))))
    }
}

impl Seal {
    /// Nonces are random, so that a copy of the seal in a forked process is as good.
    pub fn close(&self, message: &[u8]) -> Vec<u8> {
        let nonce = ChaCha20Poly1305::generate_nonce(OsRng);
        [&nonce[..], &self.0.encrypt(&nonce, message).expect("no message is too long for it")].concat()
    }

    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, message) = sealed.split_first_chunk::<12>()?;
        self.0.decrypt(&Nonce::from(*nonce), message).ok()
    }
}
