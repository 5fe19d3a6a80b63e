//! Whether commands run only compilers and archivers. Any other program might notice that it runs early, twice,
//! beside another or without Make.

use crate::bytes::{AnyOf, as_path, split_path, split_shell_line};
use crate::cache::Cache;
use crate::compiler::nvcc_wrapper;
use crate::launch::Call;
use anyhow::{Context, Result, bail, ensure};
use bstr::{BString, ByteSlice};
use std::collections::HashSet;

/// A shell starts a further program at these.
const OPERATORS: [&str; 5] = ["&&", "|", ";", "`", "$("];
/// With these, a compiler or linker runs or loads code of the user's choice.
const PROGRAM_FLAGS: &str = "\
    -wrapper -specs --specs --config --prefix --ld-path -fplugin -fpass-plugin -load -plugin --plugin -fmodule-mapper";
const LINKER_MODES: [&str; 5] = ["-Bstatic", "-Bdynamic", "-Bsymbolic", "-Bno-symbolic", "-Bshareable"];

pub fn check_lines(lines: &[BString], cache: &Cache) -> Result<()> {
    let mut seen = HashSet::new();
    for line in lines {
        let words = split_shell_line(line).context("a command cannot be read")?;
        check(&words, cache, &mut seen)?;
    }
    Ok(())
}

/// `seen` has the starts of the commands that have passed.
pub fn check(words: &[BString], cache: &Cache, seen: &mut HashSet<Vec<BString>>) -> Result<()> {
    let words = match words {
        [cd, _, and, rest @ ..] if cd == "cd" && and == "&&" => rest,
        _ => words,
    };
    let has_operator = |word: &BString| word == "&" || OPERATORS.iter().any(|operator| word.contains_str(operator));
    ensure!(!words.iter().any(has_operator), "a command may run several programs");
    if let Some(flag) = words.iter().find(|word| may_name_program(word)) {
        bail!("{flag} may run a program that is no compiler");
    }
    let has_launcher = words.first().is_some_and(|first| split_path(first).1.starts_with(b"sdfg-launch"));
    let words = &words[usize::from(has_launcher)..];
    let start = words.iter().take_while(|word| !word.starts_with(b"-")).take(2).cloned().collect();
    if seen.insert(start) {
        let program = words.first().context("a command is empty")?;
        ensure!(is_known(words, cache), "{program} is no compiler or archiver");
    }
    for host in host_compilers(words).filter(|host| !as_path(host).is_dir()) {
        check(&[host, "probe.cpp".into()], cache, seen)?;
    }
    Ok(())
}

/// The flag may stand in a list for another tool, as in `-Wl,-plugin,FILE` or `-Xcompiler=-B,FOLDER`.
fn may_name_program(word: &[u8]) -> bool {
    let is_linker_path = word.find("-fuse-ld=").is_some_and(|at| word[at..].contains(&b'/'));
    // CMake's own response files hold objects, libraries and include folders.
    let is_response_file = word.starts_with(b"@") && !word.starts_with(b"@CMakeFiles/");
    // `-Bstatic` and its kin are the linker's.
    let is_folder_flag = |item: &[u8]| item.starts_with(b"-B") && !item.starts_with_any(&LINKER_MODES);
    let mut items = word.split(|byte| b",= ".contains(byte));
    is_linker_path || is_response_file || items.any(|item| item.is_word_of(PROGRAM_FLAGS) || is_folder_flag(item))
}

fn is_known(words: &[BString], cache: &Cache) -> bool {
    // A relative path starts in the command's own folder.
    let is_relative = words[0].contains(&b'/') && !words[0].starts_with(b"/");
    !is_relative
        && (nvcc_wrapper::is_ours(&words[0]) || Call::new(words).is_ok_and(|call| call.tool(Some(cache)).is_some()))
}

/// Those that nvcc is told to run.
fn host_compilers(words: &[BString]) -> impl Iterator<Item = BString> {
    words.windows(2).filter_map(|pair| {
        match pair[0].strip_prefix(b"-ccbin").or(pair[0].strip_prefix(b"--compiler-bindir"))? {
            [b'=', value @ ..] => Some(value.into()),
            _ => Some(pair[1].clone()),
        }
    })
}
