//! A client of the launcher's PMIx server, through a `libpmix` that is loaded on demand.

mod abi;

use std::ffi::{CStr, CString};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::{io, ptr};

use libloading::os::unix::{Library as Handle, RTLD_LOCAL, RTLD_NOW};

use rankwire_sys::process::without_signals;

const SONAME: &str = "libpmix.so.2";
const PATIENCE_SECONDS: i32 = 30;

/// The functions of a `libpmix`, which stays loaded for good: it has a thread of its own.
pub struct Library {
    init: abi::Init,
    finalize: abi::Finalize,
    abort: abi::Abort,
    put: abi::Put,
    commit: abi::Commit,
    fence: abi::Fence,
    get: abi::Get,
    error_string: abi::ErrorString,
}

impl Library {
    /// Prefers the one in `directory` to the one that the loader would find.
    pub fn load(directory: Option<&Path>) -> io::Result<Library> {
        // SAFETY: it only reads the auxiliary vector.
        let is_setuid = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
        // The directory comes from the environment, from which the loader takes no paths in that case.
        let directory = directory.filter(|directory| directory.is_absolute() && !is_setuid);
        let preferred = directory.and_then(|directory| Library::open(&directory.join(SONAME)).ok());
        preferred.map_or_else(|| Library::open(Path::new(SONAME)), Ok).map_err(io::Error::other)
    }

    fn open(path: &Path) -> Result<Library, libloading::Error> {
        // SAFETY: a library of this soname has these functions, with the types that `abi` gives them.
        // It is never unloaded, so the pointers stay valid.
        unsafe {
            let handle = ManuallyDrop::new(Handle::open(Some(path), RTLD_NOW | RTLD_LOCAL)?);
            Ok(Library {
                init: *handle.get(b"PMIx_Init\0")?,
                finalize: *handle.get(b"PMIx_Finalize\0")?,
                abort: *handle.get(b"PMIx_Abort\0")?,
                put: *handle.get(b"PMIx_Put\0")?,
                commit: *handle.get(b"PMIx_Commit\0")?,
                fence: *handle.get(b"PMIx_Fence\0")?,
                get: *handle.get(b"PMIx_Get\0")?,
                error_string: *handle.get(b"PMIx_Error_string\0")?,
            })
        }
    }

    fn check(&self, function: &str, status: abi::Status) -> io::Result<()> {
        if status == abi::SUCCESS {
            return Ok(());
        }
        // SAFETY: every status, known or not, gives a static string.
        let reason = unsafe { CStr::from_ptr((self.error_string)(status)) };
        Err(io::Error::other(format!("{function} failed with {}", reason.to_string_lossy())))
    }
}

/// This process as a rank. After `finalize`, the library itself refuses every call.
pub struct Client {
    library: Library,
    me: abi::Proc,
}

/// The kinds of value that we ask for.
enum Value {
    Number(u32),
    Text(String),
}

impl Client {
    /// Connects to the server that the environment names.
    pub fn connect(library: Library) -> io::Result<Client> {
        let mut me = abi::Proc { nspace: [0; abi::MAX_NSLEN + 1], rank: 0 };
        // SAFETY: `me` may be written, and there are no directives.
        let status = without_signals(|| unsafe { (library.init)(&mut me, ptr::null_mut(), 0) });
        library.check("PMIx_Init", status)?;
        Ok(Client { library, me })
    }

    pub fn rank(&self) -> u32 {
        self.me.rank
    }

    pub fn size(&mut self) -> io::Result<Option<u32>> {
        self.number(abi::RANK_WILDCARD, abi::JOB_SIZE)
    }

    pub fn universe_size(&mut self) -> io::Result<Option<u32>> {
        self.number(abi::RANK_WILDCARD, abi::UNIV_SIZE)
    }

    pub fn appnum(&mut self) -> io::Result<Option<u32>> {
        self.number(self.me.rank, abi::APPNUM)
    }

    pub fn put(&mut self, key: &str, text: &str) -> io::Result<()> {
        let (key, text) = (CString::new(key)?, CString::new(text)?);
        // SAFETY: both strings outlive the call, which copies them.
        let status = unsafe { (self.library.put)(abi::GLOBAL, key.as_ptr(), &mut abi::Value::string(&text)) };
        self.library.check("PMIx_Put", status)
    }

    /// Waits for all ranks, and brings what they have put to every host's server.
    pub fn fence(&mut self) -> io::Result<()> {
        // SAFETY: it takes no arguments.
        self.library.check("PMIx_Commit", unsafe { (self.library.commit)() })?;
        let (all, collect) =
            (abi::Proc { rank: abi::RANK_WILDCARD, ..self.me }, abi::Info::flag(abi::COLLECT_DATA));
        // SAFETY: each array has the one element that is stated.
        self.library.check("PMIx_Fence", unsafe { (self.library.fence)(&all, 1, &collect, 1) })
    }

    /// What `rank` put before a fence. For a key that it has not put, the server may wait, and then fail.
    pub fn text(&mut self, rank: u32, key: &str) -> io::Result<Option<String>> {
        // Not `IMMEDIATE`: Open MPI 5's server asks the other host even after a fence that collects.
        match self.get(rank, &CString::new(key)?, abi::Info::integer(abi::TIMEOUT, PATIENCE_SECONDS))? {
            Some(Value::Text(text)) => Ok(Some(text)),
            _ => Ok(None),
        }
    }

    fn number(&mut self, rank: u32, key: &CStr) -> io::Result<Option<u32>> {
        match self.get(rank, key, abi::Info::flag(abi::IMMEDIATE))? {
            Some(Value::Number(number)) => Ok(Some(number)),
            _ => Ok(None),
        }
    }

    fn get(&mut self, rank: u32, key: &CStr, directive: abi::Info) -> io::Result<Option<Value>> {
        let (owner, mut found) = (abi::Proc { rank, ..self.me }, ptr::null_mut());
        // SAFETY: there is one directive, as stated, and `found` may be written.
        match unsafe { (self.library.get)(&owner, key.as_ptr(), &directive, 1, &mut found) } {
            abi::ERR_NOT_FOUND => return Ok(None),
            status => self.library.check("PMIx_Get", status)?,
        }
        // SAFETY: the value is ours, and `type` says which member it has. It and its string come from
        // `malloc`; libraries before version 4 have no function that frees them.
        unsafe {
            let value = found.as_ref().and_then(|value| match value.r#type {
                abi::UINT32 => Some(Value::Number(value.data.uint32)),
                // Slurm's type for the application's number.
                abi::INT => value.data.integer.try_into().ok().map(Value::Number),
                abi::STRING if !value.data.string.is_null() => {
                    let text = CStr::from_ptr(value.data.string).to_string_lossy().into_owned();
                    libc::free(value.data.string.cast_mut().cast());
                    Some(Value::Text(text))
                }
                _ => None,
            });
            libc::free(found.cast());
            Ok(value)
        }
    }

    pub fn finalize(&mut self) -> io::Result<()> {
        // SAFETY: there are no directives.
        self.library.check("PMIx_Finalize", unsafe { (self.library.finalize)(ptr::null(), 0) })
    }

    /// Asks the launcher to end the whole job.
    pub fn abort(&mut self, code: i32) -> io::Result<()> {
        // SAFETY: the message is a string, and no list of processes means all of them.
        let status = unsafe { (self.library.abort)(code, c"MPI_Abort".as_ptr(), ptr::null_mut(), 0) };
        self.library.check("PMIx_Abort", status)
    }
}
