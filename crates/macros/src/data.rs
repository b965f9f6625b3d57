//! `#[derive(Data)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Ident, Meta, Result, Token, parse_quote};

const INTEGERS: [&str; 10] = ["u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize"];

pub fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let (shape, repair) = match &input.data {
        Data::Struct(data) => of_struct(&data.fields),
        Data::Enum(data) => of_enum(&input, data)?,
        Data::Union(_) => return Err(Error::new_spanned(&input.ident, "a union cannot be `Data`")),
    };
    input.generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(::rankwire::Data)));
    let (name, (parameters, arguments, conditions)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::rankwire::Data for #name #arguments #conditions {
            const SHAPE: ::rankwire::__private::Shape = #shape;

            #[inline]
            unsafe fn repair(__item: *mut Self) -> ::core::primitive::bool {
                unsafe { #repair }
            }
        }
    })
}

fn of_struct(fields: &Fields) -> (TokenStream, TokenStream) {
    let members: Vec<_> = fields.members().collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let shape = quote! {
        ::rankwire::__private::Shape::Struct {
            size: ::core::mem::size_of::<Self>(),
            fields: &[#((::core::mem::offset_of!(Self, #members), <#types as ::rankwire::Data>::SHAPE)),*],
        }
    };
    (shape, quote!(true #(& <#types as ::rankwire::Data>::repair(&raw mut (*__item).#members))*))
}

fn of_enum(input: &DeriveInput, data: &DataEnum) -> Result<(TokenStream, TokenStream)> {
    if let Some(variant) = data.variants.iter().find(|variant| !matches!(variant.fields, Fields::Unit)) {
        return Err(Error::new_spanned(variant, "an enum can be `Data` only if no variant has fields"));
    }
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    let (Some(integer), Some(first)) = (integer_of(input), variants.first()) else {
        let message = "an enum needs a variant and a size, such as `#[repr(u8)]`, to be `Data`";
        return Err(Error::new_spanned(&input.ident, message));
    };
    let integer = quote!(::core::primitive::#integer);
    let shape = quote!(::rankwire::__private::Shape::restricted::<Self, #integer>());
    let is_valid = quote!(|__bits: #integer| #(__bits == Self::#variants as #integer)||*);
    Ok((shape, quote!(::rankwire::__private::repair(__item, #is_valid, Self::#first))))
}

fn integer_of(input: &DeriveInput) -> Option<Ident> {
    let reprs = input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    reprs
        .filter_map(|repr| repr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).ok())
        .flatten()
        .filter_map(|hint| hint.path().get_ident().cloned())
        .find(|hint| INTEGERS.iter().any(|integer| hint == integer))
}
