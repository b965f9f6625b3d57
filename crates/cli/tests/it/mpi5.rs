//! Processes, sessions, tools and the newer calls.
