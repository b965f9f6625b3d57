//! Making windows. All of it is collective, and fails on every rank or on none.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rankwire_datatype::Buffer;
use rankwire_sys::handover::{self, Giver};
use rankwire_sys::lock::BiasedLock;
use rankwire_sys::memory::anonymous_file;
use rankwire_sys::region::{Region, Shelf, has_spare_descriptors};

use super::epoch::Epochs;
use super::remote::{Exposed, Remote};
use super::shared::Shared;
use super::span::Span;
use super::{Flavor, Path, Shape, Window};
use crate::checkpoint::gate::{self, Tie};
use crate::coll::{Call, Team};
use crate::{Class, Comm, Info, Result, ensure, error};

/// Parts that need not touch keep off each other's cache lines.
const APART: usize = 128;

/// What a rank asks of a new window.
#[derive(Clone, Copy)]
struct Wish {
    shape: Shape,
    alignment: usize,
    may_stand_apart: bool,
    can_share: bool,
}

impl Wish {
    fn of(shape: Shape) -> Wish {
        Wish { shape, alignment: 1, may_stand_apart: true, can_share: false }
    }

    /// Every rank's wish. The list is not kept, so that a window's memory does not grow with the ranks.
    fn gather(self, comm: &Comm) -> Result<Vec<Wish>> {
        let Wish { shape: Shape { size, unit }, alignment, may_stand_apart, can_share } = self;
        let entry = [size, unit, alignment, may_stand_apart.into(), can_share.into()].map(|word| word as u64);
        let team = Team::new(comm, comm.ticket(Call::Create));
        let entries = comm.lane.block_on(team.allgather_words(entry));
        let decode = |[size, unit, alignment, may_stand_apart, can_share]: [u64; 5]| Wish {
            shape: Shape { size: size as usize, unit: unit as usize },
            alignment: 1 << alignment.max(1).ilog2(),
            may_stand_apart: may_stand_apart != 0,
            can_share: can_share != 0,
        };
        team.result().map(|()| entries.into_iter().map(decode).collect())
    }
}

/// Keeps a result only if all ranks have one. `what` is what they tried.
fn agree<T>(comm: &Comm, result: io::Result<T>, class: Class, what: &str) -> Result<T> {
    let team = Team::new(comm, comm.ticket(Call::Create));
    let failed = comm.lane.block_on(team.greatest(if result.is_ok() { 0 } else { comm.rank() as u64 + 1 }));
    team.result()?;
    match (result, failed.checked_sub(1)) {
        (Err(cause), _) => Err(class.error(format_args!("cannot {what}: {cause}"))),
        (Ok(_), Some(rank)) => Err(class.error(format_args!("rank {rank} cannot {what}"))),
        (Ok(value), None) => Ok(value),
    }
}

/// Rank 0 makes a file of that length, and hands it to the others.
fn share_file(comm: &Comm, len: usize) -> io::Result<OwnedFd> {
    let offer = (comm.rank() == 0).then(|| io::Result::Ok((anonymous_file(len)?, Giver::listen()?)));
    let name = offer.iter().flatten().flat_map(|(_, giver)| giver.name().bytes().map(u64::from)).collect();
    let team = Team::new(comm, comm.ticket(Call::Create));
    let name = comm.lane.block_on(team.bcast_words(name, 0));
    match offer.transpose()? {
        Some((file, giver)) => {
            giver.give_unless(file.as_fd(), comm.size() - 1, || comm.has_closed()).map(|()| file)
        }
        None if name.is_empty() => Err(io::Error::other("rank 0 has none to offer")),
        None => handover::take(&name.into_iter().map(|byte| char::from(byte as u8)).collect::<String>()),
    }
}

/// The offset of this rank's part, and the length of the whole region.
fn lay_out(wishes: &[Wish], rank: usize, alignment: usize, is_contiguous: bool) -> Option<(usize, usize)> {
    let (mut own, mut end) = (0, Shared::header_len(wishes.len()).checked_next_multiple_of(alignment)?);
    for (index, wish) in wishes.iter().enumerate() {
        let start =
            if is_contiguous { end } else { end.checked_next_multiple_of(wish.alignment.max(APART))? };
        if index == rank {
            own = start;
        }
        end = start.checked_add(wish.shape.size)?;
    }
    Some((own, end))
}

fn share(comm: &Arc<Comm>, wishes: &[Wish], tie: Option<Tie>) -> Result<Shared> {
    let _hindrance = gate::hinder("is making a window");
    let alignment = wishes.iter().map(|wish| wish.alignment).fold(APART, usize::max);
    let is_contiguous = !wishes.iter().all(|wish| wish.may_stand_apart);
    let (offset, len) = lay_out(wishes, comm.rank(), alignment, is_contiguous)
        .ok_or_else(|| error!(NoMem, "the sizes of all ranks are more bytes than memory can hold"))?;
    // Programs expect a null pointer for an empty part, unless it marks a place between two others.
    let shape = wishes[comm.rank()].shape;
    let offset = (is_contiguous || shape.size > 0).then_some(offset);
    let region = match comm.size() {
        1 => Region::private(len, alignment),
        _ => share_file(comm, len).and_then(|file| {
            let region = Region::shared(file.as_fd(), len, alignment)?;
            if comm.runtime.engine.may_move() {
                Shelf::lock().put(&region, file);
            }
            Ok(region)
        }),
    };
    let shared = region.map(|region| Shared::new(region, comm.clone(), offset, shape, tie));
    // This is also the barrier after which every rank's part is described.
    agree(comm, shared, Class::NoMem, &format!("map {len} bytes of shared memory"))
}

impl Window {
    fn new(comm: Arc<Comm>, flavor: Flavor, (memory, unit): (Span, usize), path: Path) -> Window {
        let (epochs, exposure) = (Epochs::new(), BiasedLock::new(None));
        Window { ranks: comm.size(), comm, flavor, memory, unit, path, epochs, exposure, spins: 0.into() }
    }

    fn over_messages(comm: Arc<Comm>, flavor: Flavor, exposed: Exposed, wishes: &[Wish]) -> Window {
        let shape = wishes.first().map(|wish| wish.shape);
        let common_shape = shape.filter(|&shape| wishes.iter().all(|wish| wish.shape == shape));
        let own_part = exposed.fixed_part();
        let path = Path::Remote(Remote::start(comm.clone(), exposed, common_shape));
        Window::new(comm, flavor, own_part, path)
    }

    /// The memory must stay until the window is closed.
    pub fn create(comm: &Comm, memory: &Buffer, unit: usize) -> Result<Window> {
        let (span, comm) = (Span::of_buffer(memory)?, comm.fragile_dup()?);
        let wishes = Wish::of(Shape { size: span.len(), unit }).gather(&comm)?;
        Ok(Window::over_messages(comm, Flavor::Create, Exposed::Fixed { span, unit, _owner: None }, &wishes))
    }

    pub fn create_dynamic(comm: &Comm) -> Result<Window> {
        Ok(Window::over_messages(
            comm.fragile_dup()?,
            Flavor::Dynamic,
            Exposed::Dynamic(Default::default()),
            &[],
        ))
    }

    /// The memory starts as zeroes.
    pub fn allocate(comm: &Comm, shape: Shape, hints: &Info) -> Result<Window> {
        Window::allocate_aligned(comm, shape, hints.alignment(), true)
    }

    pub(super) fn allocate_aligned(
        comm: &Comm,
        shape: Shape,
        alignment: usize,
        may_share: bool,
    ) -> Result<Window> {
        let comm = comm.fragile_dup()?;
        let tie = comm.tie();
        let can_share = may_share && comm.runtime.engine.settings().shm_windows && comm.can_share_memory();
        let wishes = Wish { alignment, can_share, ..Wish::of(shape) }.gather(&comm)?;
        // Where a limit of the system rules shared memory out, messages still work.
        if wishes.iter().all(|wish| wish.can_share)
            && let Ok(shared) = share(&comm, &wishes, tie)
        {
            let own_part = shared.part(comm.rank());
            return Ok(Window::new(comm, Flavor::Allocate, own_part, Path::Shared(shared)));
        }
        let region = Region::private(shape.size, alignment);
        let region = agree(&comm, region, Class::NoMem, "allocate its part of the window")?;
        let span = Span::of_region(&region).part(0, shape.size).expect("the region has that size");
        let exposed = Exposed::Fixed { span, unit: shape.unit, _owner: Some(region) };
        Ok(Window::over_messages(comm, Flavor::Allocate, exposed, &wishes))
    }

    /// Each part follows that of the rank before, unless all ranks hint that it need not.
    pub fn allocate_shared(comm: &Comm, shape: Shape, hints: &Info) -> Result<Window> {
        let comm = comm.fragile_dup()?;
        let may_stand_apart = hints.get("alloc_shared_noncontig").is_some_and(|value| value == "true");
        let tie = comm.tie();
        let wish =
            Wish { shape, alignment: hints.alignment(), may_stand_apart, can_share: comm.can_share_memory() };
        let wishes = wish.gather(&comm)?;
        let unable = wishes.iter().position(|wish| !wish.can_share);
        ensure!(
            unable.is_none(),
            RmaShared,
            "rank {} of comm shares no memory with some of the others, or has too many open files",
            unable.unwrap_or_default()
        );
        let shared = share(&comm, &wishes, tie)?;
        let own_part = shared.part(comm.rank());
        Ok(Window::new(comm, Flavor::Shared, own_part, Path::Shared(shared)))
    }
}

impl Comm {
    /// It must come first, or a restart could make the answer of `can_share_memory` untrue.
    fn tie(&self) -> Option<Tie> {
        (self.size() > 1).then(gate::tie)
    }

    fn can_share_memory(&self) -> bool {
        let is_near = |peer| self.runtime.engine.can_share_memory_with(peer);
        self.size() == 1 || self.group().peers().all(is_near) && has_spare_descriptors()
    }
}
