//! Tests of the product as a user meets it: an installed tree, real compilers and real processes.
//! They form one binary, so that the tree is installed and each program compiled only once.

mod support;

mod binding;
mod calls;
mod command_line;
mod config_file;
mod failures;
mod files;
mod install;
mod lifetime;
mod mpi5;
mod output;
mod processes;
mod redirect;
mod run;
mod settings;
mod windows;
mod wrappers;
