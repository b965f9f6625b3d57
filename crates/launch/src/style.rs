//! What the ranks' lines start with, and which files they go to.

use serde::{Deserialize, Serialize};

pub const PATTERN: &str = "text in which % starts %r, %h, %g, %% or, outside a file's name, %t";
pub const MANNERS: &str = "a list from tag, timestamp, merge-stderr-to-stdout, file=NAME and dir=DIRECTORY";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Style {
    pub label: Pattern,
    pub has_stamps: bool,
    /// For standard output and standard error.
    pub files: [Option<Pattern>; 2],
    /// Whether the second goes where the first does.
    pub merges: bool,
}

impl Style {
    pub fn label_ranks(&mut self) {
        self.label = Pattern(vec![Piece::text("["), Piece::Rank, Piece::text("] ")]);
    }

    /// Takes the value of Open MPI's `--output`.
    pub fn adopt(&mut self, manners: &str) -> Option<()> {
        for manner in manners.split(',') {
            let (name, value) = manner.split_once('=').unwrap_or((manner, ""));
            let (mut path, mut job) = (value, "/1");
            while let Some((rest, qualifier)) = path.rsplit_once(':') {
                match qualifier.to_ascii_lowercase().as_str() {
                    // Output that goes to files is never copied to the terminal.
                    "nocopy" => {}
                    "nojobid" => job = "",
                    _ => break,
                }
                path = rest;
            }
            let file = |middle: &str, end| {
                Some(Pattern(vec![Piece::text(path), Piece::text(middle), Piece::Rank, Piece::text(end)]))
            };
            match (name.trim().to_ascii_lowercase().as_str(), path.is_empty()) {
                ("tag" | "tag-detailed" | "tag-fullname" | "rank", true) => self.label_ranks(),
                ("timestamp", true) => self.has_stamps = true,
                ("merge-stderr-to-stdout" | "merge", true) => self.merges = true,
                ("file" | "filename", false) => self.files = [file(".", ".out"), file(".", ".err")],
                ("dir" | "directory", false) => {
                    self.files = ["/stdout", "/stderr"].map(|end| file(&format!("{job}/rank."), end))
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// The start of a rank's lines, cut wherever the time goes.
    pub fn label(&self, rank: usize, host: &str) -> Vec<String> {
        let stamp = if self.has_stamps { vec![Piece::Time, Piece::text(" ")] } else { Vec::new() };
        let pieces = [stamp, self.label.0.clone()].concat();
        pieces
            .split(|piece| *piece == Piece::Time)
            .map(|pieces| Pattern(pieces.into()).fill(rank, host))
            .collect()
    }
}

/// Text with Hydra's placeholders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pattern(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Piece {
    Text(String),
    Rank,
    Host,
    Time,
}

impl Piece {
    fn text(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl Pattern {
    pub fn new(mut text: &str) -> Option<Self> {
        let mut pieces = Vec::new();
        while let Some((before, after)) = text.split_once('%') {
            let placeholder = match after.bytes().next()? {
                b'r' => Piece::Rank,
                b'h' => Piece::Host,
                b't' => Piece::Time,
                // Hydra numbers the jobs that this one spawns, which here have an mpiexec of their own.
                b'g' => Piece::text("0"),
                b'%' => Piece::text("%"),
                _ => return None,
            };
            pieces.extend([Piece::text(before), placeholder]);
            text = &after[1..];
        }
        pieces.push(Piece::text(text));
        Some(Self(pieces))
    }

    pub fn of_file(text: &str) -> Option<Self> {
        Self::new(text).filter(|pattern| !text.is_empty() && !pattern.0.contains(&Piece::Time))
    }

    /// Whether it is the same for all ranks of the job.
    pub fn is_constant(&self) -> bool {
        self.0.iter().all(|piece| matches!(piece, Piece::Text(_)))
    }

    /// Leaves out the time.
    pub fn fill(&self, rank: usize, host: &str) -> String {
        let texts = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Rank => rank.to_string(),
            Piece::Host => host.into(),
            Piece::Time => String::new(),
        });
        texts.collect()
    }
}
