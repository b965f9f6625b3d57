//! Every kind of handle goes to a C library and back. `scripts/test-hdf5` links it with `handles.c` on each ABI.

use std::ffi::{c_int, c_void};

use rankwire::op::{DynamicOp, Sum};
use rankwire::{Communicator, Datatype, Result, View};
use rankwire_c::{C, Raw};

unsafe extern "C" {
    fn lib_others(group: &mut Raw) -> c_int;
    fn lib_world() -> Raw;
    fn lib_all_reduce(data: *mut c_void, count: c_int, datatype: Raw, op: Raw, comm: Raw);
    fn lib_spread(datatype: Raw) -> Raw;
    fn lib_op(is_own: c_int) -> Raw;
    fn lib_free(group: Raw, datatype: Raw, op: Raw);
    fn lib_start_receive(buffer: *mut c_int, count: c_int, tag: c_int) -> Raw;
    fn lib_wait(request: Raw) -> *const c_void;
    fn lib_receive(message: Raw) -> c_int;
}

fn objects(c: &C, world: &Communicator) -> Result {
    let (rank, pair) = (world.rank(), world.duplicate()?);
    let record = Datatype::structure(&[(0, 1, &Datatype::of::<u8>()), (2, 1, &Datatype::of::<u16>())])?;
    let (own, comm) = (c.group_handle(&world.group().include(&[rank])?)?, c.handle(&pair)?);
    let (of_record, of_number) = (c.datatype_handle(&record)?, c.datatype_handle(&Datatype::of::<i32>())?);
    let xor =
        DynamicOp::new(|_, left, right| right.iter_mut().zip(left).for_each(|(right, left)| *right ^= left));
    // SAFETY: the calls are as `handles.c` declares them, and one thread makes them.
    unsafe {
        let (mut others, spread, append) = (own.raw(), lib_spread(of_record.raw()), lib_op(1));
        assert_eq!(lib_others(&mut others), 0);
        let (group, datatype, op) = (c.group(others)?, c.datatype(spread)?, c.op(append)?);
        lib_free(others, spread, append);
        assert!(c.group(others).is_err() && c.datatype(spread).is_err() && c.op(append).is_err());

        assert_eq!(group, world.group().exclude(&[rank])?);
        assert_eq!(View::dynamic(&Vec::from_iter(0..12u8), 1, &datatype).pack()?, [0, 2, 3, 8, 10, 11]);
        assert_eq!(world.start_all_reduce(vec![rank as i32 + 1], op)?.wait()?, [12]);
        assert_eq!(c.communicator(lib_world())?.all_reduce_value(rank as f64, c.op(lib_op(0))?)?, 1.0);

        let (mut number, mut bytes) = (rank as i32 + 1, [rank as u8 + 1; 4]);
        lib_all_reduce((&raw mut number).cast(), 1, of_number.raw(), c.op_handle(Sum)?.raw(), comm.raw());
        lib_all_reduce(bytes.as_mut_ptr().cast(), 1, of_record.raw(), c.op_handle(xor)?.raw(), comm.raw());
        assert_eq!((number, bytes), (3, [3, rank as u8 + 1, 3, 3]));
    }
    Ok(())
}

fn requests(c: &C, world: &Communicator) -> Result {
    let other = 1 - world.rank();
    // SAFETY: as above, and the requests own the vectors that C receives into.
    unsafe {
        let start = |tag| {
            let mut buffer = vec![0; 3];
            c.request(lib_start_receive(buffer.as_mut_ptr(), 3, tag), buffer)
        };
        let (theirs, futile, ours) = (start(1)?, start(9)?, world.start_receive(vec![0; 3], other, 2)?);
        let handle = c.request_handle(&ours)?;
        world.barrier()?;
        (1..=3).try_for_each(|tag| world.send_buffered(&vec![7; 1 + tag as usize % 3], other, tag))?;
        let (buffer, status) = theirs.wait()?;
        assert_eq!((buffer, status.source, status.count), (vec![7, 7, 0], other, 8));
        assert!(futile.cancel());
        let status = c.status::<i32>(lib_wait(handle))?;
        assert_eq!((status.tag, status.count), (2, 3));
        assert_eq!(ours.wait()?, (vec![7; 3], status));
        assert_eq!(lib_receive(c.message_handle(world.claim(other, 3)?)?), 7);

        let mut number = [2];
        world.scope(|scope| c.request_handle(&scope.all_reduce(&mut number, Sum)?).map(|it| lib_wait(it)))?;
        assert_eq!(number, [4]);
    }
    Ok(())
}

fn main() -> Result {
    rankwire::launch(2, |world| {
        rankwire_c::share(world, |c| Ok(objects(c, world).and_then(|()| requests(c, world))?))?;
        if world.rank() == 0 {
            println!("the handles work");
        }
        Ok(())
    })
}
