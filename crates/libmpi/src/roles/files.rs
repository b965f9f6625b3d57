//! Roles of the calls on files.
