//! A project's own copy of Kokkos's `nvcc_wrapper`. The script itself compiles; what it shows that it
//! would run is read as an nvcc command, so whatever a site has changed in it still counts.

use crate::bytes::as_path;
use crate::compiler::ask::ask;
use crate::compiler::family::{Quirks, Rules};
use crate::compiler::flags::{Dep, Role};
use crate::compiler::response::ResponseFiles;
use crate::compiler::{Arg, Driver, Family, Invocation, Toolchain};
use crate::process::{Command, Stderr, find_program, is_script};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};

/// `mpicxx` would take the shorter `--show` for itself.
const SHOW: &str = "--nvcc-wrapper-show";

pub struct KokkosScript;

pub fn is_one(compiler: &Command) -> bool {
    let shown = ask(compiler.clone().args([SHOW, "-c", "probe.cpp"]));
    shown.is_ok_and(|shown| shown.status.success() && shown.stdout.contains_str("-x cu"))
}

impl Rules for KokkosScript {
    fn quirks(&self) -> &'static Quirks {
        &Quirks::USUAL
    }

    fn parse(&self, _driver: Driver, script: Command) -> Result<Invocation, Declined> {
        let refuse = |why: &str| Reason::Compiler.with(format_args!("{} {why}", script.program));
        // These are acted on before anything is shown.
        let acts = |word: &&BString| *word == "--replace-pragma-ident" || word.ends_with(b"-show");
        if let Some(word) = script.args.iter().find(acts) {
            return Err(Reason::Flag.with(word));
        }
        // It splits its commands at blanks and unquotes nothing, so `echo` shows the very words.
        let shown = script.clone().args([SHOW]).capture(Stderr::NoTerminal)?;
        let line = shown.stdout.lines().next_back().filter(|line| shown.status.success() && !line.contains(&b'\''));
        let words: Vec<BString> = line.unwrap_or_default().fields_with(|c| c == ' ').map(BString::from).collect();
        let mut commands = words.split(|word| word == "&&");
        let (name, args) = commands.next().and_then(<[_]>::split_first).ok_or_else(|| refuse("shows no command"))?;
        let program =
            find_program(name).filter(|path| path.ends_with(b"nvcc")).ok_or_else(|| refuse("runs no nvcc"))?;
        let driver = Driver { family: Family::Nvcc, is_wrapper: is_script(as_path(&program)) };
        let nvcc = Command { program, name: None, args: args.to_vec(), ..script.clone() };
        let mut invocation = Invocation::parse(driver, nvcc)?;
        if let Some(listing) = commands.next() {
            let request = depfile_request(listing, &invocation).ok_or_else(|| refuse("writes an unknown depfile"))?;
            invocation.args.extend(request);
        }
        // It prints warnings of its own, about flags that it then leaves out.
        invocation.key_notes.extend(script.args.iter().cloned().chain([shown.stdout.into(), shown.stderr.into()]));
        invocation.wrapper_script = Some(script);
        Ok(invocation)
    }

    fn split(&self, _words: &[BString], _files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined> {
        Err(Reason::Compiler.with("a script is read as the nvcc that it runs"))
    }

    fn probe(&self, _invocation: &Invocation) -> Result<Toolchain, Declined> {
        Err(Reason::Compiler.with("a script is read as the nvcc that it runs"))
    }

    fn per_call_fingerprint(&self, _invocation: &Invocation) -> Result<Vec<BString>, Declined> {
        Ok(Vec::new())
    }
}

/// From the script's second command, `nvcc … -M -MT TARGET -o FILE`.
fn depfile_request(listing: &[BString], compile: &Invocation) -> Option<[Arg; 3]> {
    let after = |flag: &str| Some(listing.windows(2).rfind(|pair| pair[0] == flag)?[1].clone());
    let asking = |kind, value| Arg { role: Role::Dep(kind), name: "", value, words: Vec::new() };
    let target = after("-MT").unwrap_or_else(|| compile.default_output("o"));
    listing.iter().any(|word| word == "-M").then_some([
        asking(Dep::All, BString::default()),
        asking(Dep::Target, target),
        asking(Dep::File, after("-MF").or_else(|| after("-o"))?),
    ])
}
