//! Sums that do not depend on the number of ranks.

use crate::support::{Run, compile, mpiexec, passes, scratch, shell};

const RANKS: [usize; 4] = [1, 2, 3, 7];

#[test]
fn c_gets_the_same_bits_on_any_ranks_in_any_rounding_mode() {
    for ranks in RANKS {
        passes(ranks, "exact_sums.c", "same_bits", &[]);
    }
    for variable in [("RANKWIRE_NOLOCAL", "1"), ("RANKWIRE_STRICT", "1")] {
        passes(3, "exact_sums.c", "same_bits", &[variable]);
    }
}

#[test]
fn fortran_gets_those_bits_in_each_binding() {
    for binding in ["-DMPIF_H", "-DMODULE", "-DF08"] {
        let directory = scratch();
        shell(r#"mpifort $1 "$C/../fortran/exact_sums.F90""#).arg(binding).current_dir(&directory).succeeds();
        for ranks in RANKS {
            let outcome = mpiexec(ranks, directory.path().join("a.out")).succeeds();
            assert_eq!(outcome.stdout, "857BD8E3E97779EF\n".repeat(ranks), "{binding}");
        }
    }
}

#[test]
fn each_side_of_an_inter_communicator_gets_the_others_sum() {
    passes(3, "exact_sums.c", "other_side", &[]);
}

#[test]
fn bad_arguments_are_named() {
    passes(2, "exact_sums.c", "bad_arguments", &[]);
}

#[test]
fn a_count_may_pass_31_bits() {
    assert_eq!(mpiexec(1, compile("exact_sums.c")).arg("large_count").succeeds().stdout, "ok\n");
}
