//! Making and freeing windows, and their memory.

use rankwire_mpi::rma::{Shape, Window};
use rankwire_mpi::{Class, Result, ensure};

use crate::abi;
use crate::objects::window::{WINDOWS, WindowObject};
use crate::roles::*;

impl Out<Win> {
    fn create(&self, core: Window, hints: &Hints) -> Result {
        self.give(WINDOWS.insert(WindowObject::new(core, hints))?)
    }
}

fn checked_size(size: Aint) -> Result<usize> {
    not_negative(Arg { value: size as i64, name: "size" }, Class::Size)
}

fn shape(size: Aint, disp_unit: Displacement) -> Result<Shape> {
    ensure!(disp_unit > 0, Disp, "disp_unit is {disp_unit}, but must be positive");
    Ok(Shape { size: checked_size(size)?, unit: disp_unit as usize })
}

pub fn MPI_Win_create(
    base: Address,
    size: Aint,
    disp_unit: Displacement,
    info: Hints,
    comm: IntraComm,
    win: Out<Win>,
) -> Result {
    let Shape { size, unit } = shape(size, disp_unit)?;
    win.create(Window::create(&comm, &base.doubtful_if(true).bytes(size)?, unit)?, &info)
}

pub fn MPI_Win_create_dynamic(info: Hints, comm: IntraComm, win: Out<Win>) -> Result {
    win.create(Window::create_dynamic(&comm)?, &info)
}

pub fn MPI_Win_allocate(
    size: Aint,
    disp_unit: Displacement,
    info: Hints,
    comm: IntraComm,
    baseptr: OutAddress,
    win: Out<Win>,
) -> Result {
    let core = Window::allocate(&comm, shape(size, disp_unit)?, &info)?;
    baseptr.set(core.own_part().0)?;
    win.create(core, &info)
}

pub fn MPI_Win_allocate_shared(
    size: Aint,
    disp_unit: Displacement,
    info: Hints,
    comm: IntraComm,
    baseptr: OutAddress,
    win: Out<Win>,
) -> Result {
    let core = Window::allocate_shared(&comm, shape(size, disp_unit)?, &info)?;
    baseptr.set(core.own_part().0)?;
    win.create(core, &info)
}

pub fn MPI_Win_shared_query(
    win: Win,
    rank: Target,
    size: Out<Aint>,
    disp_unit: Out<Displacement>,
    baseptr: OutAddress,
) -> Result {
    let (address, shape) = win.shared_part(rank)?;
    size.set(shape.size as isize)?;
    disp_unit.set(shape.unit as isize)?;
    baseptr.set(address)
}

pub fn MPI_Win_attach(win: Win, base: Address, size: Aint) -> Result {
    win.attach(&base.doubtful_if(true).bytes(checked_size(size)?)?)
}

pub fn MPI_Win_detach(win: Win, base: ConstAddress) -> Result {
    win.detach(base.value())
}

pub fn MPI_Win_free(win: InOut<Win>) -> Result {
    let handle = win.value.handle;
    let free = || {
        win.value.close()?;
        // A delete callback may free the window's memory, so no other rank may still be using that.
        win.value.extras.attributes.clear(handle)
    };
    free().map_err(|error| error.with_owner(handle))?;
    WINDOWS.free(handle);
    win.give(abi::MPI_WIN_NULL)
}
