//! The macros of the `rankwire` crate, which documents them.

mod data;
mod test;

use proc_macro::TokenStream;
use syn::{Error, parse_macro_input};

#[proc_macro_derive(Data)]
pub fn derive_data(item: TokenStream) -> TokenStream {
    data::expand(parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}

#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    test::expand(arguments.into(), parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}
