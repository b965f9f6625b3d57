//! Tests of the product as a user meets it: an installed tree, real compilers and real processes.
//! They form one binary, so that the tree is installed and each program compiled only once.

mod support;

mod binding;
mod command_line;
mod config_file;
mod failures;
mod install;
mod lifetime;
mod output;
mod redirect;
mod run;
mod settings;
mod wrappers;
