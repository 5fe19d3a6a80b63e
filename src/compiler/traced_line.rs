//! A command line that is no plain compile: a link, an archive, a build system's probe, or a compile with
//! modules, in Fortran, or with flags that no table knows. A trace shows what it reads, so only its purpose
//! and the places where it may write are worked out here.

use super::flags::{Arg, Dep, Role};
use super::response::ResponseFiles;
use super::{Family, check_streams};
use crate::bytes::{AnyOf, as_path, join, split_path, tidy, variable};
use crate::inputs::text::is_word;
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use foldhash::HashSet;
use std::cell::OnceCell;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Compile,
    Link,
    /// A build system tries the compiler out, and a failure is an answer too.
    Probe,
}

#[derive(Debug)]
pub struct TracedLine {
    pub purpose: Purpose,
    /// Its arguments, with response files expanded.
    pub args: Vec<Arg>,
    /// The files that it names to be compiled or linked.
    pub sources: Vec<BString>,
    /// Where the result goes, whether or not the line says so.
    pub output: BString,
    /// The output is there beforehand, and is an input too.
    pub reads_output: bool,
    pub is_fortran: bool,
    pub uses_modules: bool,
    destinations: OnceCell<Destinations>,
}

/// What `may_write` needs of the line, gathered once because a link may have thousands of inputs and outputs.
#[derive(Debug)]
struct Destinations {
    sources: HashSet<PathBuf>,
    /// The output, and the files that flags and the module mapper name.
    named: HashSet<PathBuf>,
    /// Side files are named after these.
    stems: HashSet<BString>,
    /// Where LTO puts split debug information, and its cache.
    lto_folders: [Option<PathBuf>; 2],
}

#[rustfmt::skip]
const FORTRAN: &[&str] = &[
    "f", "for", "ftn", "fpp", "fi", "fii", "f77", "f90", "f95", "f03", "f08", "f18", "cuf",
    "F", "FOR", "FTN", "FPP", "F77", "F90", "F95", "F03", "F08", "F18", "CUF",
];

/// The endings of files that compilers write beside their output, or name after their source.
#[rustfmt::skip]
const SIDE_ENDINGS: [&str; 24] = [
    "o", "d", "i", "ii", "s", "bc", "su", "ci", "dwo", "gcno", "ddi", "pcm", "lst", "map", "res", "sarif", "opt.yaml",
    "opt.bitstream", "opt-record.json.gz", "dot", "ptx", "cubin", "fatbin", "ltoir",
];

/// Flags, and the items in `-Wl,` and its kin, whose value is a file to write. With `=`, the value is joined.
#[rustfmt::skip]
const OUTPUT_FLAGS: [&str; 23] = [
    "-MF", "-MD", "-MMD", "--MD", "-MJ", "-Map", "--Map", "--dependency-file", "--out-implib", "-aux-info",
    "--serialize-diagnostics", "-serialize-diagnostics", "-fdeps-file=", "-fmodule-output=", "-fprofile-note=",
    "--lto-obj-path=",
    "-foptimization-record-file=", "-fthin-link-bitcode=", "-fdump-*=", "-fopt-info*=", "-a*=", "--MF", "--dependency-output",
];

/// These parts of flags make a linker's output differ from run to run.
pub const RANDOM_FLAGS: [&str; 4] =
    ["build-id=uuid", "--shuffle-sections", "--insert-timestamp", "-randomize-layout-seed"];

/// Whether the program is `ar`, `ranlib` or `nm`, under any of their names.
pub fn is_binutil(program: &[u8]) -> bool {
    is_called(program, "ar") || is_called(program, "ranlib") || is_nm(program)
}

pub fn is_nm(program: &[u8]) -> bool {
    is_called(program, "nm")
}

fn is_called(program: &[u8], tool: &str) -> bool {
    split_path(program).1.split_str("-").any(|part| part == tool.as_bytes())
}

impl TracedLine {
    fn new(purpose: Purpose, args: Vec<Arg>, sources: Vec<BString>, output: BString) -> Self {
        let is_fortran = sources.iter().any(|source| is_fortran(source))
            || args.iter().any(|arg| arg.role == Role::Language && arg.value.starts_with(b"f"));
        let uses_modules = args.iter().any(|arg| arg.role == Role::Decline(Reason::Modules));
        let destinations = OnceCell::new();
        Self { purpose, args, sources, output, reads_output: false, is_fortran, uses_modules, destinations }
    }

    pub fn parse(family: Family, words: &[BString], cwd: &[u8]) -> Result<Self, Declined> {
        let args = family.rules().split(words, &mut ResponseFiles::default())?;
        check_streams(args.iter())?;
        for arg in &args {
            match arg.role {
                Role::Decline(reason @ (Reason::Query | Reason::Timing)) => return Err(reason.with(arg.text())),
                Role::Source if arg.value == "-" => return Err(Reason::Stdin.into()),
                // nvcc pastes its arguments into shell commands. A run path is quoted, or reads an unset variable.
                _ if family == Family::Nvcc && arg.text().replace("$ORIGIN", "").find_byteset("$`").is_some() => {
                    return Err(Reason::Flag.with(arg.text()));
                }
                _ if is_unrepeatable(arg) => return Err(Reason::Flag.with(arg.text())),
                _ => {}
            }
        }
        // No trace shows what gcc hears from a module mapper over descriptors that it has inherited.
        let mapper = args.iter().rfind(|arg| arg.name == "-fmodule-mapper=").map(|arg| arg.value.clone());
        if let Some(mapper) = mapper.or_else(|| variable("CXX_MODULE_MAPPER")).filter(|it| it.starts_with(b"<")) {
            return Err(Reason::Stdin.with(format_args!("the module mapper {mapper}")));
        }
        let values = |role| args.iter().filter(move |arg| arg.role == role).map(|arg| arg.value.clone());
        let sources: Vec<BString> = values(Role::Source).collect();
        let extension = args.iter().find_map(|arg| match arg.role {
            Role::Action(extension) => Some(extension),
            _ => (arg.name == "--precompile").then_some("pcm"),
        });
        let only_reads = args.iter().any(|arg| arg.role == Role::Decline(Reason::Preprocess));
        let source = sources.first().ok_or(if extension.is_some() { Reason::NoSource } else { Reason::Link })?;
        let default = extension
            .map_or("a.out".into(), |extension| [stem(split_path(source).1), extension.as_bytes()].join(&b'.').into());
        let output = values(Role::Output).next_back().unwrap_or(default);
        // Kokkos's nvcc_wrapper has nvcc write each depfile in a run of its own.
        let writes_depfile = family == Family::Nvcc
            && args.iter().any(|arg| matches!(arg.name, "-M" | "-MM"))
            && args.iter().any(|arg| matches!(arg.role, Role::Output | Role::Dep(Dep::File)));
        let mut line = Self::new(Purpose::Compile, args, sources, output);
        // Build systems run these steps for every source, beside its compile.
        let prepares_compile = line.is_fortran || writes_depfile || line.has_flag("-fdeps-file=");
        let is_header = |source: &BString| source.ends_with_any(&[".h", ".hh", ".hpp", ".hxx"]);
        let makes_pch = line.sources.iter().all(is_header)
            || line.args.iter().any(|arg| arg.role == Role::Language && arg.value.ends_with(b"-header"));
        // CMake gives each of its probes new names, and the `cmake` shim caches them whole.
        if line.output.contains_str("cmTC_") && extension.is_none() {
            return Err(Reason::Link.into());
        }
        if line.is_probe(cwd) {
            line.purpose = Purpose::Probe;
        } else if only_reads && !prepares_compile {
            return Err(Reason::Preprocess.into());
        } else if !only_reads && extension.is_none() && !makes_pch {
            line.purpose = Purpose::Link;
        }
        // The trace cannot tell the search for that library from a look at the old output.
        if let Some(arg) = line.args.iter().find(|arg| searches_for(arg, split_path(&line.output).1)) {
            return Err(Reason::Flag.with(arg.text()));
        }
        if line.output == "-" && line.purpose != Purpose::Probe {
            return Err(Reason::Output.with("-"));
        }
        Ok(line)
    }

    /// Reads `ar KEYS ARCHIVE MEMBER…` that makes a new archive, and `ranlib ARCHIVE`. The latter is slow where it
    /// loads LLVM's plugins.
    pub fn of_archiver(program: &[u8], words: &[BString]) -> Result<Self, Declined> {
        let words = ResponseFiles::default().expand(words, false, 0)?;
        let args = Vec::from_iter(words.iter().map(Arg::source));
        check_streams(args.iter())?;
        let line = |output: &BString, members: &[BString], reads_output| Self {
            reads_output,
            ..Self::new(Purpose::Link, args.clone(), members.to_vec(), output.clone())
        };
        if is_called(program, "ranlib") {
            return match &words[..] {
                [archive] if !archive.starts_with(b"-") && as_path(archive).is_file() => Ok(line(archive, &[], true)),
                _ => Err(Reason::Link.into()),
            };
        }
        let key_words = 1 + words.iter().skip(1).take_while(|word| word.starts_with(b"-")).count();
        let Some((keys, [output, members @ ..])) = words.split_at_checked(key_words) else {
            return Err(Reason::Link.into());
        };
        let keys: Vec<u8> = keys.iter().flat_map(|word| word.strip_prefix(b"-").unwrap_or(word)).copied().collect();
        let makes_archive = keys.iter().all(|key| b"qrcsSDPTuv".contains(key)) && keys.find_byteset("qr").is_some();
        if !makes_archive
            || members.iter().any(|word| word.starts_with(b"-"))
            || as_path(output).symlink_metadata().is_ok()
        {
            return Err(Reason::Link.with("it does not make a new archive"));
        }
        Ok(line(output, members, false))
    }

    /// Reads `nm OPTION… FILE…`, which Kbuild and libtool run on what they build. GNU's is slow where it loads LLVM's
    /// plugins. It writes no file, so its first input stands in for the output in notes and messages.
    pub fn of_nm(words: &[BString]) -> Result<Self, Declined> {
        let files = Vec::from_iter(words.iter().filter(|word| !word.starts_with(b"-")).cloned());
        let is_plain_file =
            |path: &BString| as_path(path).is_file() && !path.starts_with_any(&["@", "/dev/", "/proc/"]);
        if files.is_empty() || !files.iter().all(is_plain_file) || words.iter().any(|word| word == "-") {
            return Err(Reason::Link.into());
        }
        let output = files[0].clone();
        Ok(Self::new(Purpose::Link, words.iter().map(Arg::source).collect(), files, output))
    }

    /// autoconf and Meson name their sources alike, and Kbuild compiles nothing.
    fn is_probe(&self, cwd: &[u8]) -> bool {
        let is_probe = |path: &BString| {
            path == "/dev/null"
                || split_path(path).1.starts_with(b"conftest")
                || join(cwd, path).contains_str("/meson-private/")
        };
        self.sources.iter().any(is_probe) || self.output == "/dev/null" && !self.has_flag("-fdeps-file=")
    }

    pub fn has_flag(&self, start: &str) -> bool {
        self.args.iter().any(|arg| arg.role != Role::Source && arg.text().starts_with_str(start))
    }

    /// Whether a stored result may have a file at this path. It is never up to the stored result alone.
    pub fn may_write(&self, path: &[u8]) -> bool {
        let Destinations { sources, named, stems, .. } = self.destinations.get_or_init(|| self.destinations());
        let ((folder, name), tidy_path) = (split_path(path), tidy(as_path(path)));
        if sources.contains(&tidy_path) {
            return false;
        }
        let is_in = |other: &[u8]| tidy(as_path(other)) == tidy(as_path(folder));
        let is_side_file = (is_in(b"") || is_in(split_path(&self.output).0))
            && (0..name.len()).any(|end| stems.contains(name[..end].as_bstr()) && is_side_ending(&name[end..]));
        // ThinLTO adds a number for each module to the path of `--lto-obj-path`.
        let unnumbered = tidy(as_path(path.trim_end_with(|character| character.is_ascii_digit())));
        named.contains(&tidy_path)
            || named.contains(&unnumbered) && self.args.iter().any(|arg| arg.text().contains_str("--lto-obj-path="))
            || is_side_file
            || self.is_fortran_module(path) && is_in(self.module_folder())
            || self.makes_folder_for(path)
    }

    fn destinations(&self) -> Destinations {
        let named = self.named_outputs().into_iter().chain(self.mapped_modules()).chain([self.output.clone()]);
        let stems = self.sources.iter().chain([&self.output]).map(|path| stem(split_path(path).1));
        let items = self.args.iter().flat_map(|arg| &arg.words).flat_map(|word| word.split_str(","));
        let cache_flags = ["--thinlto-cache-dir=", "-plugin-opt=cache-dir=", "--plugin-opt=cache-dir="];
        let cache =
            items.filter_map(|item| cache_flags.iter().find_map(|flag| item.strip_prefix(flag.as_bytes()))).last();
        let dwo = [&self.output[..], b"_dwo"].concat();
        Destinations {
            lto_folders: [Some(&dwo[..]), cache].map(|folder| Some(tidy(as_path(folder?)))),
            sources: self.sources.iter().map(|path| tidy(as_path(path))).collect(),
            named: named.map(|path| tidy(as_path(&path))).collect(),
            stems: stems.chain([b"a".as_slice()]).map(BString::from).collect(),
        }
    }

    /// gfortran leaves such a file untouched if it would not change, so that Make rebuilds less.
    pub fn is_fortran_module(&self, path: &[u8]) -> bool {
        let name = split_path(path).1;
        let module = name.strip_suffix(b".mod").or(name.strip_suffix(b".smod"));
        self.is_fortran
            && module.is_some_and(|module| module.iter().all(|&byte| is_word(byte) || b"@-".contains(&byte)))
    }

    /// Without a mapper, gcc keeps its modules in a folder that it makes. So does LLVM's LTO with its split debug
    /// information and its cache.
    pub fn makes_folder_for(&self, path: &[u8]) -> bool {
        let is_in_dwo_folder = || self.lto_folders()[0] == Some(tidy(as_path(split_path(path).0)));
        if self.purpose == Purpose::Link {
            return path.ends_with(b".dwo") && is_in_dwo_folder() || self.is_in_lto_cache(path);
        }
        let is_below = path.starts_with(b"gcm.cache/") && !path.split_str("/").any(|step| step == b"..");
        self.uses_modules && is_below && path.ends_with(b".gcm")
    }

    /// The linker replaces such a file whole, and never writes through it.
    pub fn is_in_lto_cache(&self, path: &[u8]) -> bool {
        let (folder, name) = split_path(path);
        name.starts_with(b"llvmcache") && self.lto_folders()[1] == Some(tidy(as_path(folder)))
    }

    /// Whether this may be a folder that the tool makes.
    pub fn may_make_folder(&self, path: &[u8]) -> bool {
        self.uses_modules && path.starts_with(b"gcm.cache")
            || self.lto_folders().iter().flatten().any(|own| *own == tidy(as_path(path)))
    }

    fn lto_folders(&self) -> &[Option<PathBuf>; 2] {
        &self.destinations.get_or_init(|| self.destinations()).lto_folders
    }

    fn module_folder(&self) -> &[u8] {
        self.args.iter().rfind(|arg| matches!(arg.name, "-J" | "-module-dir")).map_or(b"", |arg| &arg.value)
    }

    fn mapped_modules(&self) -> Vec<BString> {
        let mapper =
            self.args.iter().rfind(|arg| arg.name == "-fmodule-mapper=").filter(|arg| as_path(&arg.value).is_file());
        let text = mapper.and_then(|arg| std::fs::read(as_path(&arg.value)).ok()).unwrap_or_default();
        mapped_modules(&text).into_iter().map(|(_, file)| file).collect()
    }

    fn named_outputs(&self) -> Vec<BString> {
        let is_list = |word: &BString| word.starts_with_any(&["-Wl,", "-Wa,", "-Wp,"]);
        let words = self
            .args
            .iter()
            .filter(|arg| !matches!(arg.role, Role::Dep(Dep::All | Dep::UserHeaders)) || arg.name.starts_with("-Wp"));
        let items: Vec<&[u8]> = words
            .flat_map(|arg| &arg.words)
            .filter(|word| !word.starts_with(b"-X"))
            .flat_map(|word| word.splitn_str(if is_list(word) { usize::MAX } else { 1 }, ","))
            .collect();
        (0..items.len()).filter_map(|n| named_output(&items[n..])).map(BString::from).collect()
    }
}

/// The file to write, if `items` start with one of the `OUTPUT_FLAGS`.
fn named_output<'a>(items: &[&'a [u8]]) -> Option<&'a [u8]> {
    OUTPUT_FLAGS.iter().find_map(|flag| match flag.strip_suffix("*=") {
        Some(start) => items[0].strip_prefix(start.as_bytes())?.rsplit_once_str("=").map(|(_, path)| path),
        None => match items[0].strip_prefix(flag.as_bytes())? {
            [] => items.get(1).copied(),
            rest if flag.ends_with('=') || *flag == "-MF" => Some(rest),
            rest => rest.strip_prefix(b"="),
        },
    })
}

pub(super) fn is_fortran(source: &[u8]) -> bool {
    source.rsplit_once_str(".").is_some_and(|(_, ending)| ending.is_one_of(FORTRAN))
}

/// Each module in gcc's mapper, with its file. The lines are `MODULE FILE`.
pub(super) fn mapped_modules(text: &[u8]) -> Vec<(&[u8], BString)> {
    let pairs: Vec<_> = text.lines().filter_map(|line| line.trim_ascii().split_once_str(" ")).collect();
    let root = pairs.iter().find(|(name, _)| *name == b"$root").map_or(b"".as_slice(), |(_, root)| root);
    pairs
        .into_iter()
        .filter(|(name, _)| *name != b"$root")
        .map(|(name, file)| (name, join(root, file.trim_ascii())))
        .collect()
}

/// Whether the argument has the linker search its folders for a library of this file name.
fn searches_for(arg: &Arg, file_name: &[u8]) -> bool {
    let text = arg.words.concat();
    let items = text.strip_prefix(b"-Xlinker").unwrap_or(&text).split_str(",");
    let mut names = items.filter_map(|item| item.strip_prefix(b"-l").or(item.strip_prefix(b"--library=")));
    names.any(|name| name.strip_prefix(b":") == Some(file_name) || stem(file_name).strip_prefix(b"lib") == Some(name))
}

fn stem(name: &[u8]) -> &[u8] {
    name.rsplit_once_str(".").map_or(name, |(stem, _)| stem)
}

/// `rest` follows a stem, as in `a` + `.cpp.opt.yaml`, `prog` + `-a.su` or `a.c` + `.005t.original`.
fn is_side_ending(rest: &[u8]) -> bool {
    let is_dump = |step: &[u8]| matches!(step, [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b't' | b'r' | b'i' | b'l']);
    let has_ending = |ending: &&str| rest.strip_suffix(ending.as_bytes()).is_some_and(|rest| rest.ends_with(b"."));
    matches!(rest, [b'.' | b'-', ..]) && (SIDE_ENDINGS.iter().any(has_ending) || rest.split_str(".").any(is_dump))
}

/// A flag whose result differs from run to run, or that reports how long something took.
fn is_unrepeatable(arg: &Arg) -> bool {
    const MEASURED: [&str; 6] = ["time", "-stats", "--perf", "print-stats", "-fmem-", "-fpre-ipa-mem"];
    let mut text = arg.text();
    // The linker has response files of its own.
    for file in arg.text().split(|byte| b", ".contains(byte)).filter_map(|item| item.strip_prefix(b"@")) {
        let words = std::fs::read(as_path(file)).unwrap_or_default();
        text.extend(words.fields_with(char::is_whitespace).flat_map(|word| [b",", word].concat()));
    }
    let is_opaque = arg.role == Role::Decline(Reason::Flag) || text.starts_with(b"-Wl,") || arg.name == "-Xlinker";
    let options = || text.split(|byte| b", ".contains(byte)).filter(|item| item.starts_with(b"-"));
    let measures = |item: &[u8]| {
        // Only a plugin's or LLVM's own option has a name after the `=`.
        let ends: &[u8] = if item.contains_any(&["=-", "plugin-opt="]) { b"/" } else { b"/=" };
        let name = &item[..item.find_byteset(ends).unwrap_or(item.len())];
        name.contains_any(&MEASURED) && !name.contains_any(&["timestamp", "runtime"])
    };
    options().any(|item| item.contains_any(&RANDOM_FLAGS)) || is_opaque && (options().any(measures) || text == "-Q")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<TracedLine, Declined> {
        let words: Vec<BString> = line.split(' ').map(BString::from).collect();
        TracedLine::parse(Family::Gcc, &words, b"/build")
    }

    #[test]
    fn each_line_has_its_purpose() {
        for (line, purpose) in [
            ("a.o b.o -o prog -lm", Ok(Purpose::Link)),
            ("a.c b.c", Ok(Purpose::Link)),
            ("-c a.f90 -J mods", Ok(Purpose::Compile)),
            ("-E -cpp a.F90 -o a-pp.f90", Ok(Purpose::Compile)),
            ("-o conftest conftest.c", Ok(Purpose::Probe)),
            ("-Werror -c -x c /dev/null -o .tmp_1/tmp", Ok(Purpose::Probe)),
            ("-E a.c", Err(Reason::Preprocess)),
            ("-x c -", Err(Reason::Stdin)),
            ("-fmodules-ts -fmodule-mapper=<4>4 -c a.cc", Err(Reason::Stdin)),
            ("a.o -Wl,-z,now,--build-id=uuid", Err(Reason::Flag)),
            ("a.o -shared -o libm.so -L. -lm", Err(Reason::Flag)),
            ("a.o -Xlinker --stats", Err(Reason::Flag)),
            ("a.o -v", Err(Reason::Query)),
        ] {
            assert_eq!(parse(line).map(|line| line.purpose).map_err(|declined| declined.reason), purpose, "{line}");
        }
    }

    #[test]
    fn a_result_may_write_only_what_the_line_leads_to() {
        let link = parse("a.o -o bin/prog -Wl,-Map=prog.txt,--version-script=v.txt -Xlinker --dependency-file -Xlinker l.dep -MD b.c").unwrap();
        let fortran = parse("-c src/m.f90 -o obj/m.o -J mods -fdump-tree-all -Wa,-ahl=out.txt").unwrap();
        for (line, allowed, refused) in [
            (
                link,
                &["bin/prog", "./prog.txt", "l.dep", "bin/prog-b.d"][..],
                &["a.o", "b.c", "v.txt", "bin/prog.sh", "x.mod"][..],
            ),
            (
                fortran,
                &["mods/x.mod", "mods/x@y.smod", "obj/m.f90.005t.original", "out.txt"],
                &["x.mod", "mods/../x.mod", "obj/m.h", "/etc/m.o"],
            ),
        ] {
            allowed.iter().for_each(|path| assert!(line.may_write(path.as_bytes()), "{path}"));
            refused.iter().for_each(|path| assert!(!line.may_write(path.as_bytes()), "{path}"));
        }
    }
}
