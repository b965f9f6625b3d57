//! Tests of the product as a user meets it: an installed tree, real compilers and real processes.
//! They form one binary, so that the tree is installed and each program compiled only once.

mod ssh_hosts;
mod support;

mod algorithms;
mod binding;
mod build_systems;
mod calls;
mod cargo_and_pip;
mod checkpoints;
mod command_line;
mod config_file;
mod deadlocks;
mod examples;
mod fabric;
mod failures;
mod faults;
mod files;
mod fortran;
mod gpu;
mod host_failures;
mod host_files;
mod hosts;
mod install;
mod instructions;
mod launchers;
mod lifetime;
mod limits;
mod manual;
mod mismatches;
mod mpi5;
mod network;
mod output;
mod own_checkpoints;
mod pool;
mod processes;
mod profile;
mod progress;
mod redirect;
mod routes;
mod run;
mod sanitizers;
mod settings;
mod soak;
mod windows;
mod wrappers;
