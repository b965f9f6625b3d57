//! `#[rankwire::test]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::{Error, Expr, ItemFn, Result, ReturnType};

const USAGE: &str = "expected the number of ranks, as in `#[rankwire::test(ranks = 4)]`";

pub fn expand(arguments: TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    let mut ranks: Option<Expr> = None;
    let parser = syn::meta::parser(|argument| {
        if !argument.path.is_ident("ranks") {
            return Err(argument.error(USAGE));
        }
        ranks = Some(argument.value()?.parse()?);
        Ok(())
    });
    parser.parse2(arguments)?;
    let (attributes, name) = (std::mem::take(&mut function.attrs), &function.sig.ident);
    let ranks = ranks.ok_or_else(|| Error::new_spanned(name, USAGE))?;
    let call = match function.sig.output {
        ReturnType::Default => quote!(#name(world)),
        ReturnType::Type(..) => quote!(#name(world)?),
    };
    Ok(quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        fn #name() {
            #function
            let path = ::core::concat!(::core::module_path!(), "::", ::core::stringify!(#name));
            ::rankwire::__private::test(path, #ranks, |world| {
                #call;
                ::core::result::Result::Ok(())
            });
        }
    })
}
