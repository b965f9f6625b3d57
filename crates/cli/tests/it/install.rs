//! `rankwire install`.

use crate::support::{Run, compile, scratch, shell};

#[test]
fn a_tree_works_after_it_is_moved() {
    let scratch = scratch();
    let script = r#"rankwire install --prefix first; mv first 'moved, tree'; ln -s 'moved, tree/bin/mpicc' mpicc
        ./mpicc "$C/which_library.c" -ldl -o which; 'moved, tree/bin/mpiexec' sh -c ./which; ./which"#;
    let library = format!("{}/moved, tree/lib/libmpi.so.12", scratch.path().display());
    assert_eq!(shell(script).current_dir(&scratch).succeeds().sorted_lines(), [&library; 2]);
}

#[test]
fn pkg_config_follows_a_moved_tree() {
    let script = r#"rankwire install --prefix first; mv first moved; export PKG_CONFIG_PATH="$PWD/moved/lib/pkgconfig"
        cc "$C/hello.c" $(pkg-config --cflags --libs mpich); ./a.out"#;
    assert_eq!(shell(script).current_dir(scratch().path()).succeeds().stdout, "rank 0 of 1\n");
}

#[test]
fn every_link_name_works() {
    let script =
        r#"cc "$C/hello.c" "-I$TREE/include" "-L$TREE/lib" -lmpicxx -lmpichcxx -lmpich; mpiexec ./a.out"#;
    assert_eq!(shell(script).current_dir(scratch().path()).succeeds().stdout, "rank 0 of 1\n");
}

#[test]
fn a_tree_in_use_can_be_reinstalled_even_from_itself() {
    let scratch = scratch();
    let install = |script| shell(script).current_dir(&scratch).succeeds().stdout;
    let before = install("rankwire install --prefix tree; find tree | sort");
    let script = r#"tree/bin/mpiexec sh -c 'echo ready; read line; exec "$0"' "$1""#;
    let mut job = shell(script).arg(compile("hello.c")).current_dir(&scratch).start();
    job.await_output(|text| text == "ready\n");
    assert_eq!(install("tree/bin/rankwire install --prefix tree; find tree | sort"), before);
    job.send("go\n");
    assert_eq!(job.finish().stdout, "ready\nrank 0 of 1\n");
}

#[test]
fn a_prefix_that_cannot_work_is_refused() {
    let scratch = scratch();
    shell("touch file; rankwire install --prefix file")
        .current_dir(&scratch)
        .fails(1, "file/include: Not a directory");
    shell("rankwire install --prefix a:b").current_dir(&scratch).fails(1, "a path with a colon");
}

/// A compiler that vectorises a reduction across its blocks makes it several times slower.
#[test]
fn the_library_has_no_gather_instructions() {
    let script =
        r#"objdump -d "$TREE/lib/libmpi.so.12" | grep -Eo '\b(vp?(gather|scatter)[dq]|ret\b)' | sort -u"#;
    assert_eq!(crate::support::shell(script).succeeds().stdout, "ret\n");
}
