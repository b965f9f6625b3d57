//! The cases that go through the Rust API, timed and reported as by `cases/main.c`.
//!
//!     wide NAME:SIZE...    prints "NAME:SIZE FIGURE" for each, on rank 0

mod cases;
mod run;

fn main() -> rankwire::Result {
    rankwire::run(|world| {
        for word in std::env::args().skip(1) {
            let (name, size) = word.split_once(':').ok_or("a case is given as NAME:SIZE")?;
            let figure = match cases::find(name) {
                Some(case) => case(run::Run::new(world, size.parse()?))?,
                None => "absent".into(),
            };
            if world.rank() == 0 {
                println!("{word} {figure}");
            }
        }
        Ok(())
    })
}
