//! Making windows. All of it is collective, and fails on every rank or on none.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rankwire_datatype::{Buffer, LongDouble, is_heterogeneous};
use rankwire_sys::handover::{self, Giver};
use rankwire_sys::lock::BiasedLock;
use rankwire_sys::memory::anonymous_file;
use rankwire_sys::pages::page_size;
use rankwire_sys::region::{Region, Shelf, has_spare_descriptors};

use rankwire_tuning::fixed::window::LONGEST_KEPT;

use super::epoch::Epochs;
use super::heap::{self, Pages};
use super::remote::{Exposed, Remote};
use super::shared::{Purpose, Shared, Spare};
use super::span::Span;
use super::{Flavor, Path, Shape, Window};
use crate::checkpoint_gate::{self, Tie};
use crate::coll::{Barrier, Call, Team, agree, agree_in};
use crate::constructors::fragile_dup;
use crate::request::Promise;
use crate::{Comm, Error, Info, Result, ensure, error};

/// Parts that need not touch keep off each other's cache lines.
const APART: usize = 128;

/// What a rank asks of a new window.
#[derive(Clone, Copy)]
struct Wish {
    shape: Shape,
    alignment: usize,
    /// How far the part starts behind an aligned address.
    lead: usize,
    may_stand_apart: bool,
    can_share: bool,
    /// The name of the rank's spare region, or 0.
    spare: u64,
}

impl Wish {
    fn of(shape: Shape) -> Wish {
        Wish { shape, alignment: 1, lead: 0, may_stand_apart: true, can_share: false, spare: 0 }
    }

    fn offering(self, spare: &Option<Spare>) -> Wish {
        Wish { spare: spare.as_ref().map_or(0, |spare| spare.name), ..self }
    }

    /// Every rank's wish. The list is not kept, so that a window's memory does not grow with the ranks.
    fn gather(self, comm: &Comm) -> Result<Vec<Wish>> {
        let Wish { shape: Shape { size, unit }, alignment, lead, may_stand_apart, can_share, spare } = self;
        let entry = [size, unit, alignment, lead, may_stand_apart.into(), can_share.into(), spare as usize]
            .map(|word| word as u64);
        let team = Team::new(comm, comm.next_call(Call::Create));
        let entries = comm.lane.block_on(team.allgather_words(entry));
        let decode = |[size, unit, alignment, lead, may_stand_apart, can_share, spare]: [u64; 7]| Wish {
            shape: Shape { size: size as usize, unit: unit as usize },
            alignment: 1 << alignment.max(1).ilog2(),
            lead: lead as usize,
            may_stand_apart: may_stand_apart != 0,
            can_share: can_share != 0,
            spare,
        };
        team.result().map(|()| entries.into_iter().map(decode).collect())
    }
}

fn gather_formats(comm: &Comm) -> Result<Vec<LongDouble>> {
    let team = Team::new(comm, comm.next_call(Call::Create));
    let all = comm.lane.block_on(team.allgather_words([(LongDouble::NATIVE == LongDouble::X87).into()]));
    let decode = |[is_x87]: [u64; 1]| if is_x87 != 0 { LongDouble::X87 } else { LongDouble::Binary128 };
    team.result().map(|()| all.into_iter().map(decode).collect())
}

/// Rank 0 makes a file of that length, and has yet to give it. The others take it.
fn share_file(comm: &Comm, len: usize) -> Result<(OwnedFd, Option<Giver>)> {
    let offer = (comm.rank() == 0).then(|| io::Result::Ok((anonymous_file(len)?, Giver::listen()?)));
    let name = offer.iter().flatten().flat_map(|(_, giver)| giver.name().bytes().map(u64::from)).collect();
    let team = Team::new(comm, comm.next_call(Call::Create));
    let name = comm.lane.block_on(team.bcast_words(name, 0));
    team.result()?;
    if let Some((file, giver)) = offer.transpose().map_err(|cause| cannot_map(len, cause))? {
        return Ok((file, Some(giver)));
    }
    ensure!(!name.is_empty(), NoMem, "rank 0 cannot make {len} bytes of shared memory");
    let file = handover::take(&name.into_iter().map(|byte| char::from(byte as u8)).collect::<String>());
    file.map(|file| (file, None)).map_err(|cause| {
        error!(
            RmaShared,
            "cannot get the window's memory from rank 0, which may have another network namespace or user: {cause}"
        )
    })
}

fn cannot_map(len: usize, cause: io::Error) -> Error {
    error!(NoMem, "cannot map {len} bytes of shared memory: {cause}")
}

/// Like [`agree`], but rank 0 meanwhile gives the file out. Once all others have an outcome it knows
/// that no more will come for the file, though some may have failed to reach it.
fn agree_while_giving(comm: &Arc<Comm>, outcome: Result, gift: Option<(&OwnedFd, Giver)>) -> Result {
    let (own, seq) = (comm.clone(), comm.next_call(Call::Allreduce));
    let verdict = Promise::spawn(comm.lane, async move { agree_in(&Team::new(&own, seq), outcome).await });
    if let Some((file, giver)) = gift {
        let is_over = || {
            comm.lane.progress();
            verdict.get().is_some() || comm.has_closed()
        };
        // If this fails, so do those who have not got the file.
        let _ = giver.give_unless(file.as_fd(), comm.size() - 1, is_over);
    }
    comm.lane.wait_for(|| verdict.get()).result.clone()
}

/// The offset of this rank's part, and the length of the whole region.
fn lay_out(wishes: &[Wish], rank: usize, alignment: usize, is_contiguous: bool) -> Option<(usize, usize)> {
    let (mut own, mut end) = (0, Shared::header_len(wishes.len()).checked_next_multiple_of(alignment)?);
    for (index, wish) in wishes.iter().enumerate() {
        let start = if is_contiguous {
            end
        } else {
            end.checked_next_multiple_of(wish.alignment.max(APART))?.checked_add(wish.lead)?
        };
        if index == rank {
            own = start;
        }
        end = start.checked_add(wish.shape.size)?;
    }
    Some((own, end.checked_next_multiple_of(page_size())?))
}

/// What lies behind the parts of a shared window.
enum Source {
    /// New memory, or the spare region if all ranks have the same and it suits.
    Allocated(Option<Spare>),
    /// The pages around this rank's part, which stays where it is.
    Created(Option<Pages>),
}

fn share(comm: &Arc<Comm>, wishes: &[Wish], tie: Option<Tie>, source: Source) -> Result<Shared> {
    let _hindrance = checkpoint_gate::hinder("is making a window");
    let alignment = wishes.iter().map(|wish| wish.alignment).fold(APART, usize::max);
    let is_contiguous = !wishes.iter().all(|wish| wish.may_stand_apart);
    let (offset, len) = lay_out(wishes, comm.rank(), alignment, is_contiguous)
        .ok_or_else(|| error!(NoMem, "the sizes of all ranks are more bytes than memory can hold"))?;
    // Programs expect a null pointer for an empty part, unless it marks a place between two others.
    let shape = wishes[comm.rank()].shape;
    let offset = (is_contiguous || shape.size > 0).then_some(offset);
    let mut hasher = DefaultHasher::new();
    wishes.iter().for_each(|wish| (wish.shape.size, wish.alignment, is_contiguous).hash(&mut hasher));
    let purpose = Purpose { group: comm.group().clone(), layout: hasher.finish() };
    let is_common =
        |spare: &Spare| spare.purpose == purpose && wishes.iter().all(|wish| wish.spare == spare.name);
    let (pages, is_worth_keeping) = match source {
        Source::Allocated(Some(spare)) if is_common(&spare) => {
            let mut shared = Shared::new(spare.region, comm.clone(), offset, shape, tie);
            shared.part(comm.rank()).0.buffer().fill_with(|bytes| bytes.fill(0));
            shared.reuse = Some((spare.name, purpose));
            return comm.run(&Barrier).map(|()| shared);
        }
        Source::Allocated(_) => (None, shape.size <= LONGEST_KEPT && !comm.runtime.engine.may_move()),
        Source::Created(pages) => (pages, false),
    };
    let (file, giver) = match (comm.size() > 1).then(|| share_file(comm, len)).transpose() {
        Ok(Some((file, giver))) => (Ok(Some(file)), giver),
        other => (other.map(|_| None), None),
    };
    let region = file.as_ref().map_err(Error::clone).and_then(|file| {
        let region = match file {
            Some(file) => Region::shared(file.as_fd(), len, alignment),
            None => Region::private(len, alignment),
        };
        let region = region.map_err(|cause| cannot_map(len, cause))?;
        if let (Some(pages), Some(file), Some(offset)) = (pages, file, offset) {
            let start = offset - wishes[comm.rank()].lead;
            let alias =
                Span::of_region(&region).part(start, pages.len()).expect("the region has whole pages");
            pages.share(comm.runtime.engine, (file.as_fd(), start), alias)?;
        }
        Ok(region)
    });
    let shared = region.map(|region| Shared::new(region, comm.clone(), offset, shape, tie));
    let (outcome, file) = (shared.as_ref().map(drop).map_err(Error::clone), file.ok().flatten());
    // This is also the barrier after which every rank's part is described.
    let mut shared = agree_while_giving(comm, outcome, file.as_ref().zip(giver)).and(shared)?;
    shared.reuse = is_worth_keeping.then_some((comm.route.0 | 1, purpose));
    if let Some(file) = file.filter(|_| comm.runtime.engine.may_move()) {
        Shelf::lock().put(shared.region(), file);
    }
    Ok(shared)
}

impl Window {
    fn new(comm: Arc<Comm>, flavor: Flavor, (memory, unit): (Span, usize), path: Path) -> Window {
        let (epochs, exposure) = (Epochs::new(), BiasedLock::new(None));
        let [last_origins, last_targets] = [(); 2].map(|()| BiasedLock::new(Vec::new()));
        Window {
            ranks: comm.size(),
            comm,
            flavor,
            memory,
            unit,
            path,
            formats: Vec::new(),
            epochs,
            exposure,
            last_origins,
            last_targets,
            spins: 0.into(),
        }
    }

    fn over_messages(comm: Arc<Comm>, flavor: Flavor, exposed: Exposed, wishes: &[Wish]) -> Result<Window> {
        let formats = if is_heterogeneous() { gather_formats(&comm)? } else { Vec::new() };
        let shape = wishes.first().map(|wish| wish.shape);
        let common_shape = shape.filter(|&shape| wishes.iter().all(|wish| wish.shape == shape));
        let own_part = exposed.fixed_part();
        let path = Path::Remote(Remote::start(comm.clone(), exposed, common_shape));
        Ok(Window { formats, ..Window::new(comm, flavor, own_part, path) })
    }

    /// The memory must stay until the window is closed.
    pub fn create(comm: &Comm, memory: &Buffer, unit: usize) -> Result<Window> {
        let (span, comm) = (Span::of_buffer(memory)?, fragile_dup(comm)?);
        let (pages, engine) = (heap::expose(span), comm.runtime.engine);
        // A checkpoint knows nothing of a part that is mapped twice.
        let may_share = engine.settings().shm_windows && comm.size() > 1 && !engine.may_move();
        let can_share = may_share && (pages.is_some() || span.len() == 0) && can_share_memory(&comm);
        let (shape, lead) = (Shape { size: span.len(), unit }, span.address() % page_size());
        let wishes = Wish { alignment: page_size(), lead, can_share, ..Wish::of(shape) }.gather(&comm)?;
        if wishes.iter().all(|wish| wish.can_share)
            && wishes.iter().any(|wish| wish.shape.size > 0)
            && let Ok(shared) = share(&comm, &wishes, None, Source::Created(pages))
        {
            return Ok(Window::new(comm, Flavor::Create, (span, unit), Path::Shared(shared)));
        }
        Window::over_messages(comm, Flavor::Create, Exposed::Fixed { span, unit, _owner: None }, &wishes)
    }

    pub fn create_dynamic(comm: &Comm) -> Result<Window> {
        Window::over_messages(fragile_dup(comm)?, Flavor::Dynamic, Exposed::Dynamic(Default::default()), &[])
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
        let comm = fragile_dup(comm)?;
        let tie = tie(&comm);
        let can_share = may_share && comm.runtime.engine.settings().shm_windows && can_share_memory(&comm);
        let spare = Spare::take();
        let wishes = Wish { alignment, can_share, ..Wish::of(shape) }.offering(&spare).gather(&comm)?;
        // Where a limit of the system or a sandbox rules shared memory out, messages still work.
        if wishes.iter().all(|wish| wish.can_share)
            && let Ok(shared) = share(&comm, &wishes, tie, Source::Allocated(spare))
        {
            let own_part = shared.part(comm.rank());
            return Ok(Window::new(comm, Flavor::Allocate, own_part, Path::Shared(shared)));
        }
        let region = Region::private(shape.size, alignment);
        let region = agree(
            &comm,
            region.map_err(|cause| error!(NoMem, "cannot allocate a part of the window: {cause}")),
        )?;
        let span = Span::of_region(&region).part(0, shape.size).expect("the region has that size");
        let exposed = Exposed::Fixed { span, unit: shape.unit, _owner: Some(region) };
        Window::over_messages(comm, Flavor::Allocate, exposed, &wishes)
    }

    /// Each part follows that of the rank before, unless all ranks hint that it need not.
    pub fn allocate_shared(comm: &Comm, shape: Shape, hints: &Info) -> Result<Window> {
        let comm = fragile_dup(comm)?;
        let may_stand_apart = hints.get("alloc_shared_noncontig").is_some_and(|value| value == "true");
        let tie = tie(&comm);
        let wish = Wish {
            alignment: hints.alignment(),
            may_stand_apart,
            can_share: can_share_memory(&comm),
            ..Wish::of(shape)
        };
        let spare = Spare::take();
        let wishes = wish.offering(&spare).gather(&comm)?;
        let unable = wishes.iter().position(|wish| !wish.can_share);
        ensure!(
            unable.is_none(),
            RmaShared,
            "rank {} of comm shares no memory with some of the others, or has too many open files",
            unable.unwrap_or_default()
        );
        let shared = share(&comm, &wishes, tie, Source::Allocated(spare))?;
        let own_part = shared.part(comm.rank());
        Ok(Window::new(comm, Flavor::Shared, own_part, Path::Shared(shared)))
    }
}

/// It must come first, or a restart could make the answer of `can_share_memory` untrue.
fn tie(comm: &Comm) -> Option<Tie> {
    (comm.size() > 1).then(checkpoint_gate::tie)
}

fn can_share_memory(comm: &Comm) -> bool {
    let is_near = |peer| comm.runtime.engine.can_share_memory_with(peer) && comm.runtime.is_like(peer);
    comm.size() == 1 || comm.group().peers().all(is_near) && has_spare_descriptors()
}
