//! A job's secret, which its ranks prove that they know without showing it.

use hmac::{Hmac, Mac};
use rankwire_sys::host;
use sha2::Sha256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Secret(pub [u64; 2]);

impl Secret {
    pub fn random() -> Secret {
        Secret([host::random(), host::random()])
    }

    fn mac(self, purpose: &str, text: &[u8]) -> Hmac<Sha256> {
        let key = self.0.map(u64::to_le_bytes);
        let mac = Hmac::<Sha256>::new_from_slice(key.as_flattened()).expect("a key may have any length");
        mac.chain_update(purpose).chain_update([0]).chain_update(text)
    }

    /// What only a holder of the secret can say about the text. It is of no use for another purpose.
    pub fn sign(self, purpose: &str, text: &[u8]) -> [u8; 32] {
        self.mac(purpose, text).finalize().into_bytes().into()
    }

    pub fn has_signed(self, purpose: &str, text: &[u8], signature: &[u8]) -> bool {
        self.mac(purpose, text).verify_slice(signature).is_ok()
    }
}
