//! Room through which data with holes passes. It is not on the stack, of which a thread may have only 16 KiB.

use std::cell::Cell;
use std::mem::MaybeUninit;

use rankwire_tuning::fixed::copy::MOST_STAGED;

type Room = Box<MaybeUninit<[u8; MOST_STAGED]>>;

thread_local! {
    static SPARE: Cell<Option<Room>> = const { Cell::new(None) };
}

/// The thread keeps it for its next use.
pub struct Staging(Option<Room>);

impl Staging {
    pub fn take() -> Staging {
        // An exit handler may call MPI after the thread's variables are gone.
        Staging(SPARE.try_with(Cell::take).ok().flatten())
    }

    pub fn start(&mut self) -> *mut u8 {
        self.0.get_or_insert_with(Box::new_uninit).as_mut_ptr().cast()
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| spare.set(self.0.take()));
    }
}
