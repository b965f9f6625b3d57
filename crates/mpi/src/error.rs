//! Errors, and the standard's classes of them.

use std::fmt;

use rankwire_datatype::{External32Error, TypeError};

macro_rules! classes {
    ($($variant:ident $($extension:ident)? $name:literal $text:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Class {
            $(#[doc = $text] $variant,)*
        }

        impl Class {
            pub const ALL: &[Class] = &[$(Class::$variant),*];

            /// The name in C.
            pub const fn name(self) -> &'static str {
                match self { $(Class::$variant => concat!("MPI", $(stringify!($extension),)? "_ERR_", $name),)* }
            }

            pub const fn text(self) -> &'static str {
                match self { $(Class::$variant => $text,)* }
            }
        }
    };
}

classes! {
    Buffer "BUFFER" "Invalid buffer",
    Count "COUNT" "Invalid count",
    Type "TYPE" "Invalid datatype",
    Tag "TAG" "Invalid tag",
    Comm "COMM" "Invalid communicator",
    Rank "RANK" "Invalid rank",
    Root "ROOT" "Invalid root",
    Group "GROUP" "Invalid group",
    Op "OP" "Invalid reduction operation",
    Topology "TOPOLOGY" "Invalid topology",
    Dims "DIMS" "Invalid dimensions",
    Arg "ARG" "Invalid argument",
    Unknown "UNKNOWN" "Unknown error",
    Truncate "TRUNCATE" "Message truncated",
    Other "OTHER" "Error of no other class",
    Intern "INTERN" "Internal error",
    InStatus "IN_STATUS" "The error is in the statuses",
    Pending "PENDING" "Request still pending",
    Request "REQUEST" "Invalid request",
    Access "ACCESS" "Permission denied",
    Amode "AMODE" "Invalid access mode",
    BadFile "BAD_FILE" "Invalid file name",
    Conversion "CONVERSION" "Data conversion failed",
    DupDatarep "DUP_DATAREP" "Data representation already defined",
    FileExists "FILE_EXISTS" "File exists",
    FileInUse "FILE_IN_USE" "File in use",
    File "FILE" "Invalid file handle",
    Info "INFO" "Invalid info object",
    InfoKey "INFO_KEY" "Invalid info key",
    InfoValue "INFO_VALUE" "Invalid info value",
    InfoNokey "INFO_NOKEY" "No such info key",
    Io "IO" "Input or output failed",
    Name "NAME" "No such service name",
    NoMem "NO_MEM" "Out of memory",
    NotSame "NOT_SAME" "Ranks disagree on a collective call",
    NoSpace "NO_SPACE" "No space left",
    NoSuchFile "NO_SUCH_FILE" "No such file",
    Port "PORT" "Invalid port",
    Quota "QUOTA" "Quota exceeded",
    ReadOnly "READ_ONLY" "Read-only file or file system",
    Service "SERVICE" "Invalid service name",
    Spawn "SPAWN" "Could not spawn processes",
    UnsupportedDatarep "UNSUPPORTED_DATAREP" "Unsupported data representation",
    UnsupportedOperation "UNSUPPORTED_OPERATION" "Unsupported operation",
    Win "WIN" "Invalid window",
    Base "BASE" "Invalid base address",
    Locktype "LOCKTYPE" "Invalid lock type",
    Keyval "KEYVAL" "Invalid attribute key",
    RmaConflict "RMA_CONFLICT" "Conflicting accesses to a window",
    RmaSync "RMA_SYNC" "Wrong synchronisation of a window",
    Size "SIZE" "Invalid size",
    Disp "DISP" "Invalid displacement",
    Assert "ASSERT" "Invalid assertion",
    RmaRange "RMA_RANGE" "Access outside the window",
    RmaAttach "RMA_ATTACH" "Cannot attach that memory",
    RmaShared "RMA_SHARED" "Cannot share that memory",
    RmaFlavor "RMA_FLAVOR" "Wrong kind of window",
    Session "SESSION" "Invalid session",
    ProcAborted "PROC_ABORTED" "A process has aborted",
    ValueTooLarge "VALUE_TOO_LARGE" "Value too large for its argument",
    Errhandler "ERRHANDLER" "Invalid error handler",
    Abi "ABI" "Misuse of the ABI",
    ProcFailed X "PROC_FAILED" "A process has failed",
    ProcFailedPending X "PROC_FAILED_PENDING" "A process has failed, and the request is still pending",
    Revoked X "REVOKED" "The communicator has been revoked",
}

impl Class {
    #[cold]
    #[inline(never)]
    pub fn error(self, message: fmt::Arguments) -> Error {
        Error(Box::new(Details { class: self, message: message.to_string(), code: None, owner: None }))
    }
}

/// Makes an [`Error`] of the named [`Class`] with a formatted message.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)*) => { $crate::Class::$class.error(format_args!($($message)*)) };
}

/// Returns such an error unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        if !$condition {
            return Err($crate::error!($($error)*));
        }
    };
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// One pointer wide, so that success costs nothing to return.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
pub struct Details {
    pub class: Class,
    pub message: String,
    /// The code that a user's callback returned, which must reach the user unchanged.
    pub code: Option<i32>,
    /// The binding's name for the object whose error handler applies, if the call does not name it.
    pub owner: Option<u32>,
}

impl Error {
    pub fn with_code(mut self, code: i32) -> Error {
        self.0.code = Some(code);
        self
    }

    pub fn with_owner(mut self, owner: u32) -> Error {
        self.0.owner = Some(owner);
        self
    }
}

impl std::ops::Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.class.name())
    }
}

impl std::error::Error for Error {}

impl From<TypeError> for Error {
    fn from(cause: TypeError) -> Error {
        if cause.is_count() { error!(Count, "{cause}") } else { error!(Arg, "{cause}") }
    }
}

impl From<rankwire_gpu::Failure> for Error {
    fn from(cause: rankwire_gpu::Failure) -> Error {
        error!(Other, "{cause}")
    }
}

impl From<External32Error> for Error {
    fn from(cause: External32Error) -> Error {
        error!(Conversion, "{cause}")
    }
}
