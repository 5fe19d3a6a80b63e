//! A command line that compiles one source to one output, parsed.

use super::family::{Fails, Quirks};
use super::flags::{self, Arg, Role};
use super::language::language_of;
use super::response::ResponseFiles;
use super::{DepRequest, Family, Language};
use crate::allocator::Allocator;
use crate::bytes::{AnyOf, concat, split_path};
use crate::config::Config;
use crate::process::Command;
use crate::reason::{Declined, Reason};
use crate::trace::Tracer;
use bstr::{BString, ByteSlice};
use std::sync::OnceLock;

#[derive(Clone, Debug)]
pub struct Invocation {
    pub family: Family,
    /// What to run: the user's words, response files and all, with our adjustments.
    pub command: Command,
    /// The command's arguments, with response files expanded.
    pub args: Vec<Arg>,
    /// Flags that reach a compiler but are not among `args` as such: a configuration file's, or the host
    /// flags inside `-Xcompiler`.
    pub hidden: Vec<Arg>,
    pub response_files: Vec<BString>,
    pub source: BString,
    pub language: Language,
    pub output: BString,
    pub depfile: Option<DepRequest>,
    /// What else the outputs depend on, that no argument shows.
    pub(super) key_notes: Vec<BString>,
    pub probes_with_all_flags: bool,
    pub(super) is_old_clang: bool,
    /// It is set for a miss that is audited. It then follows every step, with or without a PCH.
    pub tracer: OnceLock<Tracer>,
    /// It is set for a miss that is not, and is then preloaded into every step.
    pub allocator: OnceLock<Allocator>,
}

/// Rules out links and queries before anybody asks which compiler this is.
pub fn may_compile(words: &[BString]) -> Result<(), Declined> {
    #[rustfmt::skip]
    const ACTIONS: [&str; 16] = [
        "-c", "--compile", "-S", "-dc", "--device-c", "-dw", "--device-w", "-ptx", "--ptx", "-cubin", "--cubin",
        "-fatbin", "--fatbin", "-optix-ir", "--optix-ir", "--genco",
    ];
    // A file of further flags may hold the action.
    if words.iter().any(|word| word.is_one_of(&ACTIONS) || word.starts_with_any(&["@", "-optf", "--options-file"])) {
        return Ok(());
    }
    let args = super::gnu_flags::split(&[], words);
    match flags::refusal(args.iter()) {
        Err(declined) if matches!(declined.reason, Reason::Preprocess | Reason::Query) => Err(declined),
        _ => Err(Reason::Link.into()),
    }
}

impl Invocation {
    pub fn parse(family: Family, command: Command) -> Result<Self, Declined> {
        let mut files = ResponseFiles::default();
        let args = family.rules().split(&command.args, &mut files)?;
        super::check_streams(args.iter())?;
        let source = only_source(&args)?;
        let language = family.rules().language(&command, &args, &source);
        let language = language.map_or_else(|| language_of(&args, &source, &command.program), Ok)?;
        let mut invocation = Self {
            family,
            command,
            args,
            hidden: Vec::new(),
            response_files: files.paths,
            source,
            language,
            output: BString::default(),
            depfile: None,
            key_notes: Vec::new(),
            probes_with_all_flags: family.rules().quirks().adds_flags,
            is_old_clang: false,
            tracer: OnceLock::new(),
            allocator: OnceLock::new(),
        };
        invocation.output = invocation.find_output()?;
        Ok(invocation)
    }

    /// Applies the family's repairs and settings. The toolchain is probed only after this.
    pub fn adjust(&mut self, config: &Config, fails: Fails) -> Result<(), Declined> {
        self.family.rules().adjust(self, config, fails)
    }

    /// Works out the depfile, and refuses what the cache cannot follow. No flag may be added after this.
    pub fn finish(&mut self) -> Result<(), Declined> {
        // First, as a compile that is not cached may still need its depfile repaired.
        let found = self.find_depfile().map(|request| self.depfile = request);
        flags::refusal(self.all_args())?;
        super::check_variables(&self.command.environment)?;
        if self.language.has_device_passes() && !self.quirks().compiles_device_code {
            return Err(Reason::Language.with(&self.source));
        }
        found
    }

    /// GPU compilers hash the source's real path into symbol names.
    pub(super) fn note_real_source(&mut self) {
        let source = crate::bytes::as_path(&self.source);
        let real = source.canonicalize().ok().filter(|real| std::path::absolute(source).is_ok_and(|it| it != *real));
        self.key_notes.extend(real.map(|real| crate::bytes::as_bytes(&real).to_owned()));
    }

    pub(super) fn quirks(&self) -> &'static Quirks {
        self.family.rules().quirks()
    }

    pub fn all_args(&self) -> impl Iterator<Item = &Arg> + Clone {
        self.args.iter().chain(&self.hidden)
    }

    pub fn values(&self, role: Role) -> impl Iterator<Item = &BString> {
        self.all_args().filter(move |arg| arg.role == role).map(|arg| &arg.value)
    }

    pub fn has(&self, role: Role) -> bool {
        self.values(role).next().is_some()
    }

    /// The compiler with only some of the arguments.
    pub fn command_with(&self, keep: impl Fn(&Arg) -> bool) -> Command {
        self.command.without_args().args(self.args.iter().filter(|arg| keep(arg)).flat_map(|arg| &arg.words))
    }

    pub fn makes_pch(&self) -> bool {
        matches!(self.language, Language::CHeader | Language::CxxHeader)
    }

    /// Whether this is a build system trying the compiler out, and not part of the project.
    pub fn is_build_system_probe(&self, absolute_source: &[u8]) -> bool {
        const FOLDERS: [&str; 5] = ["/CMakeScratch/", "/CMakeTmp/", "/CompilerId", "/meson-private/", "/.sconf_temp/"];
        const NAMES: [&str; 3] = ["conftest.", "CMakeCXXCompiler", "cmTC_"];
        let name = split_path(absolute_source).1;
        absolute_source.contains_any(&FOLDERS) || name.starts_with_any(&NAMES) || self.output.contains_str("/cmTC_")
    }

    /// Whether autoconf or Meson is trying the compiler out.
    pub fn is_configure_probe(&self, absolute_source: &[u8]) -> bool {
        split_path(absolute_source).1.starts_with(b"conftest") || absolute_source.contains_str("/meson-private/")
    }

    /// The output's path with another extension.
    pub fn beside_output(&self, extension: &str) -> BString {
        with_extension(&self.output, extension)
    }

    pub(super) fn default_output(&self, extension: &str) -> BString {
        with_extension(split_path(&self.source).1, extension)
    }

    fn find_output(&self) -> Result<BString, Declined> {
        let mut extensions = self
            .args
            .iter()
            .filter_map(|arg| if let Role::Action(extension) = arg.role { Some(extension) } else { None });
        let extension = extensions.next().ok_or(Reason::Link)?;
        let outputs: Vec<_> = self.values(Role::Output).collect();
        match outputs[..] {
            _ if extensions.any(|other| other != extension) => Err(Reason::Flag.with("several kinds of output")),
            [output] if output == "-" || output.is_empty() => Err(Reason::Output.with(output)),
            [output] => Ok(output.clone()),
            [] if self.makes_pch() || self.args.iter().any(|arg| arg.name == "-emit-llvm") => {
                Err(Reason::Flag.with("no -o"))
            }
            // Compilers disagree on whether a leading dot starts an extension.
            [] if split_path(&self.source).1.rfind_byte(b'.') == Some(0) => Err(Reason::Flag.with("no -o")),
            [] => Ok(self.default_output(extension)),
            _ => Err(Reason::Flag.with("several -o")),
        }
    }
}

fn only_source(args: &[Arg]) -> Result<BString, Declined> {
    let sources: Vec<_> = args.iter().filter(|arg| arg.role == Role::Source).map(|arg| &arg.value).collect();
    let refusal = flags::refusal(args.iter());
    match (&sources[..], refusal) {
        (_, Err(declined)) if matches!(declined.reason, Reason::Link | Reason::Preprocess | Reason::Query) => {
            Err(declined)
        }
        _ if !args.iter().any(|arg| matches!(arg.role, Role::Action(_))) => Err(Reason::Link.into()),
        ([source], _) if *source == "-" => Err(Reason::Stdin.into()),
        ([source], _) => Ok((*source).clone()),
        // The extra words may be the values of a flag that we do not know.
        (_, Err(declined)) => Err(declined),
        ([], _) => Err(Reason::NoSource.into()),
        (several, _) => Err(Reason::SeveralSources.with(bstr::join(" ", several.iter().take(3)).as_bstr())),
    }
}

fn with_extension(path: &[u8], extension: &str) -> BString {
    let name_start = path.len() - split_path(path).1.len();
    let stem = path.rfind_byte(b'.').filter(|&dot| dot >= name_start).map_or(path, |dot| &path[..dot]);
    concat(&[stem, b".", extension.as_bytes()])
}
