//! PMI-1's lines: cutting them from a stream, parsing and writing them.

use std::fmt::Display;
use std::str::{self, FromStr};

/// The longest line accepted, with its newline.
const MAX_LINE: usize = 4096;

/// Traffic that breaks the protocol.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("a line is longer than {MAX_LINE} bytes")]
    TooLong,
    #[error("{0:?} is not a PMI-1 message")]
    Malformed(String),
    #[error("`{command}` has no valid `{key}`")]
    BadField { command: String, key: &'static str },
    #[error("`{0}` is out of turn")]
    OutOfTurn(String),
    #[error(
        "a second `init`; a rank can run only one MPI program at a time, and only one at all in a job with \
        checkpoints, a profile or -disable-auto-cleanup"
    )]
    SecondInit,
    #[error("`{0}` is not supported")]
    Unsupported(String),
}

/// A request or a response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    command: String,
    fields: Vec<(String, String)>,
}

impl Message {
    pub fn new(command: &str) -> Self {
        Self { command: command.to_owned(), fields: Vec::new() }
    }

    /// Appends a field. Only the last may have spaces in its value.
    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        self.fields.push((key.to_owned(), value.to_string()));
        self
    }

    pub fn command(&self) -> &str {
        &self.command
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.fields.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// The value of a field that has to be there.
    pub fn require<T: FromStr>(&self, key: &'static str) -> Result<T, ProtocolError> {
        let value = self.get(key).and_then(|value| value.parse().ok());
        value.ok_or_else(|| ProtocolError::BadField { command: self.command.clone(), key })
    }

    /// The line on the wire, with its newline.
    pub fn encode(&self) -> String {
        let mut line = format!("cmd={}", self.command);
        for (key, value) in &self.fields {
            line.extend([" ", key, "=", value]);
        }
        line + "\n"
    }

    /// Fields may come in any order. A word without `=` continues the value before it.
    fn parse(line: &str) -> Option<Self> {
        let mut fields: Vec<(String, String)> = Vec::new();
        for word in line.trim_ascii_start().split_inclusive([' ', '\t']) {
            match word.split_once('=') {
                // `mcmd` opens a request of several lines. It is read as a command, to be refused by name.
                Some(("mcmd", value)) => fields.push(("cmd".to_owned(), value.to_owned())),
                Some((key, value)) if !key.is_empty() => fields.push((key.to_owned(), value.to_owned())),
                _ => fields.last_mut()?.1.push_str(word),
            }
        }
        for (_, value) in &mut fields {
            value.truncate(value.trim_ascii_end().len());
        }
        let (_, command) = fields.remove(fields.iter().position(|(key, _)| key == "cmd")?);
        Some(Self { command, fields })
    }
}

/// Turns a byte stream into messages.
#[derive(Debug, Default)]
pub struct Decoder {
    pending: Vec<u8>,
}

impl Decoder {
    /// Adds bytes from the stream. Take every message after each call, and memory stays bounded.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
    }

    /// The next message, if all of it has arrived.
    pub fn take(&mut self) -> Result<Option<Message>, ProtocolError> {
        let Some(end) = self.pending.iter().take(MAX_LINE).position(|&byte| byte == b'\n') else {
            return if self.pending.len() < MAX_LINE { Ok(None) } else { Err(ProtocolError::TooLong) };
        };
        let line = &self.pending[..end];
        let message = str::from_utf8(line).ok().and_then(Message::parse);
        let malformed = || ProtocolError::Malformed(String::from_utf8_lossy(line).chars().take(80).collect());
        let message = message.ok_or_else(malformed)?;
        self.pending.drain(..=end);
        Ok(Some(message))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn decode(bytes: &[u8]) -> Result<Option<Message>, ProtocolError> {
        let mut decoder = Decoder::default();
        decoder.feed(bytes);
        decoder.take()
    }

    #[test]
    fn fields_may_be_reordered_and_padded() {
        let wanted = Message::new("get_result").with("rc", 0).with("value", "two  words");
        assert_eq!(decode(b"  rc=0 \t cmd=get_result   value=two  words \n"), Ok(Some(wanted)));
    }

    #[test]
    fn a_line_needs_a_command() {
        for line in ["\n", "hello\n", "key=value\n", "GET / cmd=init\n"] {
            assert!(matches!(decode(line.as_bytes()), Err(ProtocolError::Malformed(_))), "{line:?}");
        }
    }

    #[test]
    fn a_long_line_is_refused_before_it_ends() {
        assert_eq!(decode(&[b'x'; MAX_LINE - 1]), Ok(None));
        assert_eq!(decode(&[b'x'; MAX_LINE]), Err(ProtocolError::TooLong));
    }

    fn message() -> impl Strategy<Value = Message> {
        ("[a-z_]{1,12}", vec(("[n-z_]{1,8}", "[!-~]{0,40}"), 0..5))
            .prop_map(|(command, fields)| Message { command, fields })
    }

    proptest! {
        #[test]
        fn messages_survive_any_cutting(sent in vec(message(), 0..8), piece in 1..100usize) {
            let stream: String = sent.iter().map(Message::encode).collect();
            let (mut decoder, mut received) = (Decoder::default(), Vec::new());
            for bytes in stream.as_bytes().chunks(piece) {
                decoder.feed(bytes);
                while let Some(message) = decoder.take()? {
                    received.push(message);
                }
            }
            prop_assert_eq!(received, sent);
        }

        #[test]
        fn a_whole_line_is_a_message_or_an_error(noise in vec(any::<u8>(), 0..200), words in "(cmd|[ =a\té]){0,20}") {
            prop_assert_ne!(decode(&[words.as_bytes(), &noise, b"\n"].concat()), Ok(None));
            prop_assert_ne!(decode(&[words.as_bytes(), b"\n"].concat()), Ok(None));
        }
    }
}
