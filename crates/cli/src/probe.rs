//! Finding out what a Fortran compiler needs and can do, by giving it small programs.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::compiler::{Compiler, cannot_run};
use crate::dialect::{AnyType, Dialect};
use crate::tree::{Abi, Tree};

pub type Options = &'static [&'static str];

// Each of these lists has the spellings of one option. A probe takes the first that has the effect.

/// With `mpif.h`, one procedure gets buffers of many types.
const FOR_MISMATCHES: &[Options] = &[&[], &["-fallow-argument-mismatch"], &["-mismatch"]];
/// Intel's and NVIDIA's compilers have -1 for true and look at one bit. The library, like C, gives 1 and looks at all.
const FOR_LOGICALS: &[Options] =
    &[&[], &["-fpscomp=logicals"], &["-fpscomp", "logicals"], &["-Munixlogical"]];
const FOR_SHARED_LIBRARIES: &[Options] = &[&["-fPIC"], &["-PIC"]];
const FOR_MODULE_DIRECTORY: [&str; 3] = ["-J", "-module", "-mdir"];

const DIRECTIVES: [&str; 3] =
    [AnyType::GFORTRAN.directive, "!DIR$ IGNORE_TKR", "!DEC$ ATTRIBUTES NO_ARG_CHECK ::"];

const WRONG_LOGICALS: &str = "its .TRUE. is not 1. If it has an option for that, add it to RANKWIRE_FC";

const PLAIN: &str = "program plain\nprint '(a)', 'ok'\nend\n";
const MISMATCH: &str = "subroutine s\nreal x(2)\nexternal t\ncall t(x)\ncall t(1)\nend\n";

pub struct Findings {
    pub dialect: Dialect,
    /// What every compilation needs.
    pub options: Vec<&'static str>,
    /// What makes an object fit for a shared library.
    pub position_independent: Options,
    /// The option that says where module files go.
    pub module_option: Option<&'static str>,
}

impl Findings {
    pub fn gfortran(abi: Abi) -> Findings {
        Findings {
            dialect: Dialect::gfortran(abi),
            options: FOR_MISMATCHES[1].into(),
            position_independent: &[],
            module_option: Some("-J"),
        }
    }
}

/// A compiler in a directory that it may fill. There it finds no modules of the user's.
pub struct Workshop<'a> {
    pub compiler: &'a Compiler,
    pub directory: &'a Path,
}

impl Workshop<'_> {
    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.directory.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Gives the compiler's complaint, if it fails. The object is `mpi.o`.
    pub fn complaint(&self, source: &str, options: &[impl AsRef<OsStr>]) -> Result<Option<String>> {
        self.write("mpi.f90", source)?;
        let mut command = self.compiler.command();
        command.arg("mpi.f90").args(options).current_dir(self.directory);
        let Output { status, stdout, stderr } = command.output().with_context(|| cannot_run(&command))?;
        let printed = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
        Ok((!status.success()).then(|| format!("{:.2000}", printed.trim_end())))
    }

    fn compiles(&self, source: &str, options: &[&str]) -> bool {
        matches!(self.complaint(source, &[options, &["-c"]].concat()), Ok(None))
    }

    /// Whether a constant expression is true. Nothing runs, so a cross compiler can say too.
    fn holds(&self, condition: &str, options: &[&str]) -> bool {
        let declarations = "integer, parameter :: k = selected_int_kind(9)\ninteger(k) :: four";
        self.compiles(
            &format!("subroutine s\n{declarations}\ninteger(merge(k, -1, {condition})) :: x\nend\n"),
            options,
        )
    }

    /// `is_familiar` says that it calls itself gfortran or flang, which counts only where its programs cannot run.
    pub fn probe(&self, tree: &Tree, abi: Abi, is_familiar: bool) -> Result<Findings> {
        let name = self.compiler.name();
        if let Some(complaint) = self.complaint(PLAIN, &["-o", "trial"])? {
            bail!("{name} cannot build a Fortran program (RANKWIRE_FC chooses the compiler):\n{complaint}");
        }
        ensure!(
            !self.holds("bit_size(four) /= 32", &[]),
            "with these options {name} has no INTEGER of 4 bytes, which MPI's arguments are"
        );
        let first = |spellings: &[Options], works: &dyn Fn(Options) -> bool| {
            spellings.iter().copied().find(|options| works(options)).unwrap_or_default()
        };
        let is_one = |options: Options| self.holds("transfer(.true._k, 0_k) == 1", options);
        let options = [
            first(FOR_MISMATCHES, &|options| self.compiles(MISMATCH, options)),
            first(FOR_LOGICALS, &is_one),
        ];
        let mut dialect = Dialect {
            abi,
            any_type: self.any_type(),
            has_descriptors: false,
            has_wide_integers: self.holds("bit_size(0) /= 32", &[]),
            has_short_reals: self.holds(
                "selected_real_kind(3, 4) /= selected_real_kind(6) .and. &\n\
                 selected_real_kind(2, 37) /= selected_real_kind(6)",
                &[],
            ),
        };
        let options = options.concat();
        self.write("mpif.h", &dialect.header())?;
        self.check_conventions(tree, abi, &options)?;
        let descriptors = self.trial(include_str!("../embedded/descriptors.f90"), tree, abi, &options)?;
        dialect.has_descriptors = match descriptors {
            Trial::Printed(verdict) => verdict == "ok",
            Trial::NotBuilt(_) => false,
            Trial::NotRun => is_familiar,
        };
        Ok(Findings {
            dialect,
            options,
            position_independent: first(FOR_SHARED_LIBRARIES, &|options| self.compiles(PLAIN, options)),
            module_option: self.module_option(),
        })
    }

    /// To a compiler that does not know it, a directive is a comment, and then it refuses these calls.
    fn any_type(&self) -> Option<AnyType> {
        let mut ways = DIRECTIVES.into_iter().flat_map(|directive| {
            ["TYPE(*)", "INTEGER"].map(|declared_type| AnyType { directive, declared_type })
        });
        let source = |AnyType { directive, declared_type }| {
            format!(
                "subroutine s\ninterface g\nsubroutine t(x)\n{directive} x\n{declared_type} :: x(*)\nend subroutine\n\
                 end interface\nreal :: y(2, 2)\ncall g(y)\ncall g(1d0)\ncall g(.true.)\nend\n"
            )
        };
        ways.find(|&way| self.compiles(&source(way), &[]))
    }

    fn module_option(&self) -> Option<&'static str> {
        let place = self.directory.join("place");
        fs::create_dir(&place).ok()?;
        FOR_MODULE_DIRECTORY.into_iter().find(|option| {
            self.compiles("module m\nend module\n", &[option, "place"])
                && place.read_dir().is_ok_and(|mut files| files.next().is_some())
        })
    }

    /// Refuses a compiler whose calls the library would misread.
    fn check_conventions(&self, tree: &Tree, abi: Abi, options: &[&str]) -> Result<()> {
        let name = self.compiler.name();
        let fault = match self.trial(include_str!("../embedded/conventions.f90"), tree, abi, options)? {
            Trial::NotBuilt(complaint) if complaint.to_lowercase().contains("undefined") => bail!(
                "with these options {name} cannot link a program with MPI. libmpifort's names are in lower case \
                 and end in one underscore, so leave out any option that changes names, such as -fno-underscoring \
                 or -fsecond-underscore:\n{complaint}"
            ),
            Trial::NotBuilt(complaint) => bail!("{name} cannot build a program with mpif.h:\n{complaint}"),
            Trial::NotRun if self.holds("transfer(.true._k, 0_k) /= 1", options) => WRONG_LOGICALS,
            Trial::NotRun => return Ok(()),
            Trial::Printed(verdict) => match verdict.as_str() {
                "ok" => return Ok(()),
                "logicals" => WRONG_LOGICALS,
                "doubles" => "with these options it has no REAL of 8 bytes",
                "common" => "it does not name a COMMON block in lower case with one underscore",
                _ => "it does not pass a string as its address, with its length after all other arguments",
            },
        };
        bail!("{name} cannot call libmpifort: {fault}")
    }

    /// Links a program with the library, and runs it. It starts no job.
    fn trial(&self, source: &str, tree: &Tree, abi: Abi, options: &[&str]) -> Result<Trial> {
        let mut arguments: Vec<OsString> =
            options.iter().chain(&["-I.", "-o", "trial", "-L"]).map(Into::into).collect();
        arguments.push(tree.lib().into());
        arguments.extend(abi.libraries(true).iter().map(Into::into));
        if let Some(complaint) = self.complaint(source, &arguments)? {
            return Ok(Trial::NotBuilt(complaint));
        }
        let path = [tree.lib().into()].into_iter().chain(env::var_os("LD_LIBRARY_PATH"));
        let mut program = Command::new(self.directory.join("trial"));
        program
            .env("LD_LIBRARY_PATH", path.collect::<Vec<_>>().join(OsStr::new(":")))
            .current_dir(self.directory);
        // Each program says first that it has started.
        let printed = program.output().map(|output| output.stdout).unwrap_or_default();
        Ok(match String::from_utf8_lossy(&printed).strip_prefix("started") {
            Some(verdict) => Trial::Printed(verdict.trim().into()),
            None => Trial::NotRun,
        })
    }
}

enum Trial {
    NotBuilt(String),
    /// It is for another machine, say.
    NotRun,
    Printed(String),
}
