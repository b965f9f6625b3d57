//! The trace: a JSON array that grows while the job runs.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use super::arrows::Arrows;
use super::events;
use super::note::End;

const CLOSING: &str = "\n]\n";

pub struct TraceFile {
    file: File,
    /// A regular file is closed after every write, so it is whole even if we are killed.
    is_regular: bool,
    /// Without the closing.
    len: u64,
    pub arrows: Arrows,
    drawn: u64,
    /// After the first, nothing more is written.
    error: Option<io::Error>,
}

impl TraceFile {
    pub fn new(file: File) -> io::Result<Self> {
        let is_regular = file.metadata()?.is_file();
        let mut trace = Self { file, is_regular, len: 0, arrows: Arrows::default(), drawn: 0, error: None };
        trace.append("[".into())?;
        Ok(trace)
    }

    pub fn add(&mut self, mut text: String, ends: Vec<End>) {
        if self.error.is_some() {
            return;
        }
        for end in ends {
            self.arrows.add(end, |send, receive| {
                self.drawn += 1;
                events::arrow(&mut text, self.drawn, send, receive);
            });
        }
        if self.len == 1 && text.starts_with(',') {
            text.remove(0);
        }
        self.error = self.append(text).err();
    }

    fn append(&mut self, mut text: String) -> io::Result<()> {
        let len = self.len + text.len() as u64;
        if !self.is_regular {
            self.file.write_all(text.as_bytes())?;
        } else {
            text += CLOSING;
            self.file.write_all_at(text.as_bytes(), self.len).inspect_err(|_| {
                // On a full disk, what was whole before still fits.
                _ = self.file.set_len(self.len + CLOSING.len() as u64);
                _ = self.file.write_all_at(CLOSING.as_bytes(), self.len);
            })?;
        }
        self.len = len;
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        match self.error {
            Some(error) => Err(error),
            None if self.is_regular => Ok(()),
            None => self.file.write_all(CLOSING.as_bytes()),
        }
    }
}
