//! Keeps a message from those who can read the wire: ChaCha20-Poly1305, under a shared secret or an X25519 key.

use chacha20poly1305::aead::{Aead, AeadCore, KeyInit, OsRng};
use chacha20poly1305::{ChaCha20Poly1305, Nonce};
use sha2::{Digest, Sha256};
use x25519_dalek::{PublicKey, ReusableSecret};

/// The length of an empty message once it is sealed: a nonce and a tag.
pub const EMPTY_SEALED: usize = 12 + 16;

/// One side's part in agreeing on a seal.
pub struct Offer(ReusableSecret);

#[derive(Clone)]
pub struct Seal(ChaCha20Poly1305);

impl Default for Offer {
    fn default() -> Self {
        Self(ReusableSecret::random_from_rng(OsRng))
    }
}

impl Offer {
    /// What the other side must be told.
    pub fn public(&self) -> [u8; 32] {
        PublicKey::from(&self.0).to_bytes()
    }

    /// With a `token` that only the two sides know, the seal also holds against one who can replace their keys.
    pub fn agree(self, theirs: &[u8], token: &[u8]) -> Option<Seal> {
        Some(Seal::new(&[&self.token_with(theirs)?, token].concat()))
    }

    /// A secret that only we and the owner of that key have.
    pub fn token_with(&self, theirs: &[u8]) -> Option<[u8; 32]> {
        Some(self.0.diffie_hellman(&<[u8; 32]>::try_from(theirs).ok()?.into()).to_bytes())
    }
}

impl Seal {
    pub fn new(secret: &[u8]) -> Seal {
        Seal(ChaCha20Poly1305::new(&Sha256::digest(secret)))
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_side_with_the_same_token_opens_a_message() {
        for (token, opens) in [(b"token", true), (b"other", false)] {
            let (ours, theirs) = (Offer::default(), Offer::default());
            let (our_key, their_key) = (ours.public(), theirs.public());
            let sealed = ours.agree(&their_key, b"token").unwrap().close(b"secret");
            assert!(!sealed.windows(6).any(|part| part == b"secret"));
            assert_eq!(
                theirs.agree(&our_key, token).unwrap().open(&sealed),
                opens.then(|| b"secret".to_vec())
            );
        }
    }
}
