//! One-sided communication.

pub mod access;
pub mod creation;
pub mod epochs;
pub mod extras;
