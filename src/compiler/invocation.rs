//! A command line that compiles one source to one output, parsed.

use super::flags::{self, Arg, Dep, Role};
use super::response::ResponseFiles;
use super::{Driver, Family};
use crate::bytes::{concat, split_path};
use crate::config::Config;
use crate::depfile;
use crate::process::Command;
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    CHeader,
    CxxHeader,
    Cuda,
    Hip,
    AssemblerWithCpp,
    /// Assembly, or C or C++ that is preprocessed already.
    Unpreprocessed,
}

/// Each language, its name for `-x`, and its extensions.
#[rustfmt::skip]
const LANGUAGES: &[(Language, &str, &[&str])] = &[
    (Language::C, "c", &["c"]),
    (Language::Cxx, "c++", &["cc", "cp", "cxx", "cpp", "CPP", "c++", "C"]),
    (Language::CHeader, "c-header", &["h"]),
    (Language::CxxHeader, "c++-header", &["hh", "H", "hp", "hxx", "hpp", "HPP", "h++", "tcc"]),
    (Language::Cuda, "cu", &["cu"]),
    (Language::Cuda, "cuda", &[]),
    (Language::Hip, "hip", &["hip"]),
    (Language::AssemblerWithCpp, "assembler-with-cpp", &["S", "sx"]),
    (Language::Unpreprocessed, "assembler", &["s"]),
    (Language::Unpreprocessed, "cpp-output", &["i"]),
    (Language::Unpreprocessed, "c++-cpp-output", &["ii"]),
];

impl Language {
    /// From the value of `-x`.
    pub(super) fn named(value: &[u8]) -> Option<Self> {
        LANGUAGES.iter().find(|(_, name, _)| value == name.as_bytes()).map(|(language, ..)| *language)
    }

    pub(super) fn has_device_passes(self) -> bool {
        matches!(self, Self::Cuda | Self::Hip)
    }
}

/// The depfile that the user asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DepRequest {
    pub path: BString,
    /// Escaped for Make.
    pub targets: Vec<BString>,
    pub phony: bool,
    pub system_headers: bool,
}

#[derive(Clone, Debug)]
pub struct Invocation {
    pub driver: Driver,
    /// What to run: the user's words, response files and all, with our adjustments.
    pub command: Command,
    /// The same, with response files expanded.
    pub args: Vec<Arg>,
    /// Flags that reach a compiler but are not among `args` as such: a wrapper's, or the host
    /// flags inside `-Xcompiler`.
    pub hidden: Vec<Arg>,
    pub response_files: Vec<BString>,
    pub source: BString,
    pub language: Language,
    pub output: BString,
    pub depfile: Option<DepRequest>,
    /// The call of a project's script that runs `command`, which then only describes the compile.
    pub front: Option<Command>,
    /// What else the outputs depend on, that no argument shows.
    pub(super) key_notes: Vec<BString>,
    /// From the toolchain.
    pub(super) parallel_passes: usize,
}

/// Rules out links and queries before anybody asks which compiler this is.
pub fn may_compile(words: &[BString]) -> Result<(), Declined> {
    const ACTIONS: [&str; 16] = [
        "-c",
        "--compile",
        "-S",
        "-dc",
        "--device-c",
        "-dw",
        "--device-w",
        "-ptx",
        "--ptx",
        "-cubin",
        "--cubin",
        "-fatbin",
        "--fatbin",
        "-optix-ir",
        "--optix-ir",
        "--genco",
    ];
    let may_hide_action =
        |word: &BString| ["@", "-optf", "--options-file"].iter().any(|start| word.starts_with_str(start));
    if words.iter().any(|word| ACTIONS.iter().any(|action| word == action) || may_hide_action(word)) {
        return Ok(());
    }
    let args = super::gnu_flags::split(&[], words);
    match flags::refusal(args.iter()) {
        Err(declined) if matches!(declined.reason, Reason::Preprocess | Reason::Query) => Err(declined),
        _ => Err(Reason::Link.into()),
    }
}

impl Invocation {
    pub fn parse(driver: Driver, command: Command) -> Result<Self, Declined> {
        driver.family.rules().parse(driver, command)
    }

    pub(super) fn parse_words(driver: Driver, command: Command) -> Result<Self, Declined> {
        let mut files = ResponseFiles::default();
        let args = driver.family.rules().split(&command.args, &mut files)?;
        let source = only_source(&args)?;
        let language = driver.family.rules().language(&args, &source);
        let language = language.map_or_else(|| language_of(&args, &source, &command.program), Ok)?;
        let mut invocation = Self {
            driver,
            command,
            args,
            hidden: Vec::new(),
            response_files: files.paths,
            source,
            language,
            output: BString::default(),
            depfile: None,
            front: None,
            key_notes: Vec::new(),
            parallel_passes: 1,
        };
        invocation.output = invocation.find_output()?;
        Ok(invocation)
    }

    /// Applies the family's repairs and settings. Afterwards `check` says whether to cache.
    pub fn adjust(&mut self, config: &Config) -> Result<(), Declined> {
        self.driver.family.rules().adjust(self, config)
    }

    /// Refuses what the cache cannot follow, and works out the depfile.
    pub fn check(&mut self) -> Result<(), Declined> {
        // First, as a compile that is not cached may still need its depfile repaired.
        let found = self.find_depfile().map(|request| self.depfile = request);
        flags::refusal(self.all_args())?;
        self.check_variables()?;
        if self.language.has_device_passes() && self.driver.family == Family::Gcc {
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

    /// Appends flags, as if the user had given them.
    pub fn add(&mut self, words: &[BString]) -> Result<(), Declined> {
        self.args.extend(self.driver.family.rules().split(words, &mut ResponseFiles::default())?);
        self.command.args.extend_from_slice(words);
        Ok(())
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
        let words = self.args.iter().filter(|arg| keep(arg)).flat_map(|arg| &arg.words);
        Command { args: words.cloned().collect(), ..self.command.clone() }
    }

    /// The name for `-x`.
    pub fn language_name(&self) -> &'static str {
        LANGUAGES.iter().find(|(language, ..)| *language == self.language).map_or("c", |(_, name, _)| name)
    }

    pub fn makes_pch(&self) -> bool {
        matches!(self.language, Language::CHeader | Language::CxxHeader)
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
            [] => Ok(self.default_output(extension)),
            _ => Err(Reason::Flag.with("several -o")),
        }
    }

    fn find_depfile(&self) -> Result<Option<DepRequest>, Declined> {
        let flags: Vec<&Arg> = self.args.iter().filter(|arg| matches!(arg.role, Role::Dep(_))).collect();
        let with = |kinds: &'static [Dep]| {
            flags.iter().copied().filter(|arg| kinds.iter().any(|&kind| arg.role == Role::Dep(kind)))
        };
        let refuse = || Reason::Flag.with(bstr::join(" ", flags.iter().map(|arg| arg.text())).as_bstr());
        let Some(request) = with(&[Dep::All, Dep::UserHeaders]).next() else {
            return if flags.is_empty() { Ok(None) } else { Err(refuse()) };
        };
        let through_wp = request.name.starts_with("-Wp");
        // Compilers disagree on which of several requests wins.
        let conflicts =
            with(&[Dep::All, Dep::UserHeaders]).any(|other| other != request) || through_wp && flags.len() > 1;
        let path = with(&[Dep::File]).next_back().or(through_wp.then_some(request));
        let path = path.map_or_else(|| self.beside_output("d"), |arg| arg.value.clone());
        if conflicts || path == "-" || self.language == Language::Unpreprocessed {
            return Err(refuse());
        }
        let spell = |arg: &Arg| {
            if arg.role == Role::Dep(Dep::Target) { arg.value.clone() } else { depfile::escape(&arg.value) }
        };
        let mut targets: Vec<BString> = with(&[Dep::Target, Dep::QuotedTarget]).map(spell).collect();
        if targets.is_empty() {
            // The preprocessor is not told the output's name when gcc passes it -Wp flags.
            let target = if through_wp && self.driver.family == Family::Gcc {
                self.default_output("o")
            } else {
                self.output.clone()
            };
            targets.push(depfile::escape(&target));
        }
        if self.driver.family == Family::Gcc {
            targets.iter_mut().for_each(|target| *target = without_leading_dots(target).into());
        }
        Ok(Some(DepRequest {
            path,
            targets,
            phony: self.has(Role::Dep(Dep::Phony)),
            system_headers: request.role == Role::Dep(Dep::All),
        }))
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

fn language_of(args: &[Arg], source: &[u8], program: &[u8]) -> Result<Language, Declined> {
    let before_source = args.iter().take_while(|arg| arg.role != Role::Source);
    let named = before_source.filter(|arg| arg.role == Role::Language).last();
    if let Some(Arg { value, .. }) = named.filter(|arg| arg.value != "none") {
        return Language::named(value).ok_or_else(|| Reason::Language.with(value));
    }
    let extension = split_path(source).1.rsplit_once_str(".").map(|(_, extension)| extension).unwrap_or_default();
    let known = LANGUAGES.iter().find(|(.., extensions)| extensions.iter().any(|known| known.as_bytes() == extension));
    let compiles_c_as_cxx = split_path(program).1.contains_str("++");
    match known.ok_or_else(|| Reason::Language.with(source.as_bstr()))?.0 {
        Language::C if compiles_c_as_cxx => Ok(Language::Cxx),
        Language::CHeader if compiles_c_as_cxx => Ok(Language::CxxHeader),
        language => Ok(language),
    }
}

fn with_extension(path: &[u8], extension: &str) -> BString {
    let name_start = path.len() - split_path(path).1.len();
    let stem = path.rfind_byte(b'.').filter(|&dot| dot >= name_start).map_or(path, |dot| &path[..dot]);
    concat(&[stem, b".", extension.as_bytes()])
}

/// As compilers write paths into depfiles.
pub fn without_leading_dots(mut path: &[u8]) -> &[u8] {
    while let Some(rest) = path.strip_prefix(b"./") {
        path = rest.trim_start_with(|c| c == '/');
    }
    path
}
