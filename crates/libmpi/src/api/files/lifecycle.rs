//! Opening and closing files, their properties, and their error handlers.

use rankwire_mpi::file::{self, Mode};
use rankwire_mpi::{Result, ensure};

use crate::abi;
use crate::api::errors::call_handler;
use crate::objects::Kind;
use crate::objects::errhandler::{Handler, UserHandler};
use crate::objects::file::{FILES, FileObject};
use crate::objects::memory_kinds;
use crate::roles::{self, *};
use crate::table::lock;

const MODES: [(i32, Mode); 9] = [
    (abi::MPI_MODE_RDONLY, Mode::READ_ONLY),
    (abi::MPI_MODE_WRONLY, Mode::WRITE_ONLY),
    (abi::MPI_MODE_RDWR, Mode::READ_WRITE),
    (abi::MPI_MODE_CREATE, Mode::CREATE),
    (abi::MPI_MODE_EXCL, Mode::EXCLUSIVE),
    (abi::MPI_MODE_DELETE_ON_CLOSE, Mode::DELETE_ON_CLOSE),
    (abi::MPI_MODE_UNIQUE_OPEN, Mode::UNIQUE_OPEN),
    (abi::MPI_MODE_SEQUENTIAL, Mode::SEQUENTIAL),
    (abi::MPI_MODE_APPEND, Mode::APPEND),
];

fn amode_of(mode: Mode) -> Int {
    MODES.iter().filter(|(_, flag)| mode.has(*flag)).map(|(bit, _)| bit).sum()
}

fn mode_of(amode: Int) -> Result<Mode> {
    let mode = MODES
        .iter()
        .filter(|(bit, _)| amode & bit != 0)
        .fold(Mode::default(), |mode, (_, flag)| mode | *flag);
    ensure!(amode_of(mode) == amode, Amode, "amode is {amode:#x}, which has bits that are no access modes");
    Ok(mode)
}

/// The communicator is raw because the errors are not its handler's, but that of `MPI_FILE_NULL`.
pub fn MPI_File_open(comm: RawComm, filename: Text, amode: Int, info: Hints, fh: Out<File>) -> Result {
    fh.give(abi::MPI_FILE_NULL)?;
    let core = file::File::open(&roles::intra_comm(comm)?.core, filename, mode_of(amode), &info)?;
    let mut fixed_hints = Hints::default();
    memory_kinds::update(&mut fixed_hints, &info);
    if filename.len() < abi::MPI_MAX_INFO_VAL as usize {
        fixed_hints.set("filename", filename);
    }
    fh.give(FILES.insert(FileObject::new(core, fixed_hints))?)
}

pub fn MPI_File_close(fh: InOut<File>) -> Result {
    let file = &fh.value;
    super::forms::ensure_no_split(file)
        .and_then(|()| file.close())
        .map_err(|error| error.with_owner(file.handle))?;
    FILES.free(file.handle);
    fh.give(abi::MPI_FILE_NULL)
}

pub fn MPI_File_delete(filename: Text, _info: Hints) -> Result {
    file::delete(filename)
}

pub fn MPI_File_set_size(fh: File, size: Offset) -> Result {
    fh.set_size(size)
}

pub fn MPI_File_preallocate(fh: File, size: Offset) -> Result {
    fh.preallocate(size)
}

pub fn MPI_File_get_size(fh: File, size: Out<Offset>) -> Result {
    size.set(fh.size()? as i64)
}

pub fn MPI_File_sync(fh: File) -> Result {
    super::forms::ensure_no_split(&fh)?;
    fh.sync()
}

pub fn MPI_File_get_group(fh: File, group: Out<Group>) -> Result {
    group.create(fh.comm().group().clone())
}

pub fn MPI_File_get_amode(fh: File, amode: Out<Int>) -> Result {
    amode.set(amode_of(fh.mode()))
}

pub fn MPI_File_set_info(fh: File, info: Hints) -> Result {
    fh.set_hints(&info);
    Ok(())
}

pub fn MPI_File_get_info(fh: File, info_used: Out<Info>) -> Result {
    let used = fh.hints().iter().chain(lock(&fh.extras.hints).iter()).collect();
    info_used.create(memory_kinds::added_to(used))
}

pub fn MPI_File_set_atomicity(fh: File, flag: Flag) -> Result {
    fh.set_atomic(flag)
}

pub fn MPI_File_get_atomicity(fh: File, flag: Out<Flag>) -> Result {
    flag.set(fh.is_atomic())
}

pub fn MPI_File_create_errhandler(file_errhandler_fn: FileErrorFn, errhandler: Out<Errhandler>) -> Result {
    errhandler.give(UserHandler::create(Kind::File, file_errhandler_fn)?)
}

pub fn MPI_File_set_errhandler(file: FileOrNull, errhandler: Errhandler) -> Result {
    errhandler.suited_to(Kind::File).map(|handler| file.set_handler(handler))
}

pub fn MPI_File_get_errhandler(file: FileOrNull, errhandler: Out<Errhandler>) -> Result {
    errhandler.give(file.handler().unwrap_or(Handler::Return).lend())
}

pub fn MPI_File_call_errhandler(fh: FileOrNull, errorcode: Int) -> Result {
    call_handler(fh.handle, errorcode, "MPI_File_call_errhandler")
}
