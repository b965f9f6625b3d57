//! Roles of the calls on windows.
