//! Every setting, declared once.
//!
//! The declarations in `table.rs` yield both [`Settings`], whose fields the code reads, and
//! [`TABLE`], which describes those fields to the environment reader, the tools and the docs.

mod environment;
mod lists;
mod reach;
mod table;
mod topology;
mod value;

pub use environment::{SettingError, is_setting, own_variables, warnings, warnings_from_env};
pub use table::{Scope, Setting, Settings, TABLE};
pub use value::{Errhandler, Kind, Progress, Value};
