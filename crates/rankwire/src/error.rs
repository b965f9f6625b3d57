//! Errors.

use std::fmt;

use rankwire_mpi::Class;

/// The result of a call.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a call has failed. It displays the cause, and the standard's name for its class.
///
/// ```
/// # rankwire::launch(1, |world| {
/// let error = world.send(&[1], 5, 0).unwrap_err();
/// assert!(error.to_string().contains("the destination is 5"));
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Error(pub(crate) rankwire_mpi::Error);

/// The errors that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A rank, tag, length, offset or the like is out of range.
    InvalidArgument,
    /// What has arrived is no whole number of items, or holds a value that their type does not have.
    InvalidData,
    /// More has arrived than the buffer holds.
    Truncated,
    /// The ranks are in different collective calls, or disagree on an argument.
    Mismatch,
    /// There is not enough memory.
    OutOfMemory,
    /// The file does not exist.
    NotFound,
    /// The file exists already.
    AlreadyExists,
    /// The file's permissions, or the way it was opened, forbid the call.
    PermissionDenied,
    /// A file has failed in another way.
    Io,
    /// A rank that the call needs has died, in a job that goes on without it.
    RankFailed,
    /// The communicator has been [revoked](crate::Communicator::revoke).
    Revoked,
    /// None of these. Later releases may give such an error a kind of its own.
    Other,
}

impl Error {
    /// What kind of error it is.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let error = world.send(&[1], world.size(), 0).unwrap_err();
    /// assert_eq!(error.kind(), rankwire::ErrorKind::InvalidArgument);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn kind(&self) -> ErrorKind {
        use Class::*;
        match self.0.class {
            Arg | Count | Tag | Rank | Root | Dims | Topology | Size | Disp | RmaRange | RmaSync | Op
            | Amode | BadFile | Buffer | Comm | Group | Base | RmaFlavor => ErrorKind::InvalidArgument,
            Type => ErrorKind::InvalidData,
            Truncate => ErrorKind::Truncated,
            NotSame => ErrorKind::Mismatch,
            NoMem => ErrorKind::OutOfMemory,
            NoSuchFile => ErrorKind::NotFound,
            FileExists => ErrorKind::AlreadyExists,
            Access | ReadOnly => ErrorKind::PermissionDenied,
            Io | NoSpace | Quota | FileInUse => ErrorKind::Io,
            ProcFailed | ProcFailedPending => ErrorKind::RankFailed,
            Revoked => ErrorKind::Revoked,
            _ => ErrorKind::Other,
        }
    }

    pub(crate) fn is_about_counts(&self) -> bool {
        self.0.class == Class::Count
    }
}

#[doc(hidden)]
impl From<rankwire_mpi::Error> for Error {
    fn from(error: rankwire_mpi::Error) -> Error {
        Error(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The same words, for `main` and `unwrap` show an error this way.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] of the named class with a formatted message.
macro_rules! error {
    ($($error:tt)*) => { $crate::Error::from(rankwire_mpi::error!($($error)*)) };
}

/// Returns such an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        if !$condition {
            return Err($crate::error::error!($($error)*));
        }
    };
}

pub(crate) use {ensure, error};

/// A number as the narrower or signed type that the core takes.
pub(crate) fn narrow<T: TryFrom<N>, N: Copy + fmt::Display>(name: &str, number: N) -> Result<T> {
    T::try_from(number).map_err(|_| error!(Arg, "{name} is {number}, which is too large"))
}

/// Ranks as the core's groups take them.
pub(crate) fn signed(ranks: &[usize]) -> Result<Vec<i32>> {
    ranks.iter().map(|&rank| narrow("a rank", rank)).collect()
}
