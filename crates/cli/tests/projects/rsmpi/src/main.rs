use mpi::collective::SystemOperation;
use mpi::point_to_point::send_receive;
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    let (rank, size) = (world.rank(), world.size());
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let (heard, _): (i32, _) = send_receive(&rank, &world.process_at_rank(next), &world.process_at_rank(previous));
    let mut sum = 0;
    world.all_reduce_into(&rank, &mut sum, SystemOperation::sum());
    let is_ours = mpi::environment::library_version().unwrap().contains("Rankwire");
    println!("{rank} heard {heard}, sum {sum}, {is_ours}");
}
