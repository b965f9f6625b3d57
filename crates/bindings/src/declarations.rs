//! Reading the declarations, and listing the functions that they stand for.

use std::path::Path;

use syn::{FnArg, GenericArgument, Item, ItemFn, LitStr, Pat, PathArguments, ReturnType, Type};

use crate::Abi;
use crate::roles::{self, CParameter, Parameter};

/// What happens to the value that a declaration returns.
#[derive(Clone)]
pub enum Ending {
    /// A `Result`, for the error handler.
    Status,
    /// A plan, for this function of `collective_forms`. The last so many parameters are that function's.
    Plan(&'static str, usize),
    /// A value of this C type.
    Value(&'static str),
}

/// One function in C.
#[derive(Clone)]
pub struct Function {
    pub name: String,
    /// The declaration's path in Rust.
    pub body: String,
    pub parameters: Vec<Parameter>,
    pub ending: Ending,
    /// Whether a few instructions matter. Its declaration says so with `#[inline]`, for the plain form only.
    pub is_hot: bool,
}

impl Function {
    pub fn c_parameters(&self) -> impl Iterator<Item = &CParameter> {
        self.parameters.iter().flat_map(|parameter| &parameter.c)
    }

    pub fn c_return_type(&self) -> &'static str {
        if let Ending::Value(c_type) = self.ending { c_type } else { "int" }
    }
}

pub fn read(folder: &Path, abi: Abi) -> Result<Vec<Function>, String> {
    let mut functions = Vec::new();
    read_folder(folder, "api", &mut functions)?;
    if abi == Abi::OpenMpi {
        // Open MPI 4.1 has the persistent collectives as extensions.
        let is_one =
            |it: &&Function| matches!(it.ending, Ending::Plan("persistent", _)) && it.name.ends_with("_init");
        let extension = |it: &Function| Function { name: it.name.replace("MPI_", "MPIX_"), ..it.clone() };
        functions.extend(functions.iter().filter(is_one).map(extension).collect::<Vec<_>>());
    } else {
        functions.retain(|function| !function.body.contains("::openmpi::"));
    }
    Ok(functions)
}

fn read_folder(folder: &Path, module: &str, functions: &mut Vec<Function>) -> Result<(), String> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<std::path::PathBuf> =
        entries.map_err(|cause| format!("{}: {cause}", folder.display()))?;
    paths.sort();
    for path in paths {
        let module = match path.file_stem().unwrap_or_default().to_string_lossy() {
            stem if stem == "mod" => module.to_string(),
            stem => format!("{module}::{stem}"),
        };
        if path.is_dir() {
            read_folder(&path, &module, functions)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            read_file(&path, &module, functions).map_err(|cause| format!("{}: {cause}", path.display()))?;
        }
    }
    Ok(())
}

fn read_file(
    file: &Path,
    module: &str,
    functions: &mut Vec<Function>,
) -> Result<(), Box<dyn std::error::Error>> {
    for item in syn::parse_file(&std::fs::read_to_string(file)?)?.items {
        if let Item::Fn(declaration) = item
            && declaration.sig.ident.to_string().starts_with("MPI")
        {
            let forms = forms(module, &declaration);
            functions.extend(forms.map_err(|cause| format!("{}: {cause}", declaration.sig.ident))?);
        }
    }
    Ok(())
}

fn forms(module: &str, declaration: &ItemFn) -> Result<Vec<Function>, String> {
    let (ordinary, large) = (function(module, declaration, false)?, function(module, declaration, true)?);
    let alias = |name: String| {
        let form = if name.ends_with("_x") { &large } else { &ordinary };
        Function { name, is_hot: false, ..form.clone() }
    };
    let mut forms = with_collective_forms(ordinary.clone());
    // A large-count form whose parameters differ in number is declared by hand, beside the other.
    if !ordinary.c_parameters().eq(large.c_parameters()) {
        let suffixed = |form: Function| Function { name: format!("{}_c", form.name), ..form };
        forms.extend(with_collective_forms(large.clone()).into_iter().map(suffixed));
    }
    forms.extend(aliases(declaration).into_iter().map(alias));
    Ok(forms)
}

fn with_collective_forms(blocking: Function) -> Vec<Function> {
    let Ending::Plan(..) = blocking.ending else { return vec![blocking] };
    let known = |name, role, inner| roles::parameter(name, role, inner, false).expect("a listed role");
    let (info, request) = (known("info", "Hints", None), known("request", "Out", Some("Request")));
    let form = |name: String, runner, more: &[Parameter]| Function {
        name,
        body: blocking.body.clone(),
        parameters: [&blocking.parameters, more].concat(),
        ending: Ending::Plan(runner, more.len()),
        is_hot: false,
    };
    let stem = blocking.name.trim_start_matches("MPI_").to_lowercase();
    let nonblocking = form(format!("MPI_I{stem}"), "nonblocking", std::slice::from_ref(&request));
    let persistent = form(format!("{}_init", blocking.name), "persistent", &[info, request]);
    vec![blocking, nonblocking, persistent]
}

fn function(module: &str, declaration: &ItemFn, large: bool) -> Result<Function, String> {
    let parameter = |input: &FnArg| {
        let FnArg::Typed(input) = input else { return Err("it takes self".to_string()) };
        let Pat::Ident(pattern) = &*input.pat else { return Err("a parameter has no name".to_string()) };
        let name = pattern.ident.to_string();
        let known = split_type(&input.ty).and_then(|(role, inner)| {
            let inner = inner.and_then(split_type).map(|(inner, _)| inner);
            roles::parameter(name.trim_start_matches('_'), &role, inner.as_deref(), large)
        });
        known.ok_or_else(|| format!("the type of {name} is not a role"))
    };
    let name = declaration.sig.ident.to_string();
    Ok(Function {
        body: format!("{module}::{name}"),
        name,
        parameters: declaration.sig.inputs.iter().map(parameter).collect::<Result<_, _>>()?,
        ending: ending(&declaration.sig.output).ok_or("its return type has no meaning in C")?,
        is_hot: !large && declaration.attrs.iter().any(|attribute| attribute.path().is_ident("inline")),
    })
}

fn ending(output: &ReturnType) -> Option<Ending> {
    let ReturnType::Type(_, returned) = output else { return None };
    let (name, inner) = split_type(returned)?;
    match (name.as_str(), inner) {
        ("Result", None) => Some(Ending::Status),
        ("Result", Some(Type::ImplTrait(_))) => Some(Ending::Plan("blocking", 0)),
        ("f64", None) => Some(Ending::Value("double")),
        (role, _) => roles::scalar_c_type(role).map(Ending::Value),
    }
}

/// The name of a type, and its generic argument if it has one.
fn split_type(whole: &Type) -> Option<(String, Option<&Type>)> {
    let Type::Path(path) = whole else { return None };
    let last = path.path.segments.last()?;
    let inner = match &last.arguments {
        PathArguments::AngleBracketed(arguments) => arguments.args.first(),
        _ => None,
    };
    let inner = inner
        .and_then(|argument| if let GenericArgument::Type(inner) = argument { Some(inner) } else { None });
    Some((last.ident.to_string(), inner))
}

fn aliases(declaration: &ItemFn) -> Vec<String> {
    let mut aliases = Vec::new();
    for attribute in declaration.attrs.iter().filter(|attribute| attribute.path().is_ident("doc")) {
        // A doc comment is not a list, and fails to parse as one.
        let _ = attribute.parse_nested_meta(|alias| {
            aliases.push(alias.value()?.parse::<LitStr>()?.value());
            Ok(())
        });
    }
    aliases
}
