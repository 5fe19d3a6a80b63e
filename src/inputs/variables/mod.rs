//! Which environment variables a result rests on.
//!
//! Reading one is no system call, so no trace shows it. A variable counts if the table says so, or if its name occurs
//! in a program, plugin, script or configuration file that had a part in the result. That is asked anew of each
//! environment, so it makes no difference whether the variable was set then or is set only now.

mod readers;
mod table;

pub use readers::is_known_tool;
pub use table::Purpose;

use super::Stamps;
use crate::digest::Digest;
use crate::process::Environment;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// What ran. Each kind rests on more of the table's variables than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scope {
    /// Its key and its driver's plan cover those.
    Compile,
    Command,
    BuildTool,
}

/// Whatever may read variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Readers {
    pub files: Vec<BString>,
    /// The words of those that will be gone when the result is used.
    pub words: BTreeSet<BString>,
    /// A script or an unknown program ran, which may go through the whole environment.
    pub may_read_any: bool,
}

/// The variables that counted for a result, and how to find those that count in another environment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variables {
    scope: Scope,
    pub(super) readers: Readers,
    values: BTreeMap<BString, Digest>,
}

impl Variables {
    pub fn new(scope: Scope, readers: Readers, environment: &Environment, stamps: &Stamps) -> Self {
        Self { values: counted(scope, &readers, environment, stamps), scope, readers }
    }

    pub fn reader_paths_mut(&mut self) -> &mut [BString] {
        &mut self.readers.files
    }

    /// Each name with the digest of its value.
    pub fn values(&self) -> &BTreeMap<BString, Digest> {
        &self.values
    }

    /// The variables that count and differ in `environment`, each with its new value's digest.
    pub fn changes(&self, environment: &Environment, stamps: &Stamps) -> BTreeMap<BString, Option<Digest>> {
        let now = counted(self.scope, &self.readers, environment, stamps);
        let changed = now.keys().chain(self.values.keys()).filter(|&name| now.get(name) != self.values.get(name));
        changed.map(|name| (name.clone(), now.get(name).copied())).collect()
    }

    /// A variable that is not known to hold flags or paths may hold a password, and a digest lets anybody test guesses.
    pub fn possible_secret(&self) -> Option<&BString> {
        // Make passes on every `NAME=value` of its command line.
        let is_from_make = |name: &BString| name == "MAKEFLAGS" || name == "MFLAGS";
        self.values.keys().find(|name| matches!(Purpose::of(name), None | Some(Purpose::Session)) || is_from_make(name))
    }
}

fn counted(scope: Scope, readers: &Readers, environment: &Environment, stamps: &Stamps) -> BTreeMap<BString, Digest> {
    let (mut counted, mut if_in_tool, mut if_in_other) = (BTreeSet::new(), Vec::new(), Vec::new());
    for (name, _) in environment.iter() {
        use Purpose::*;
        match Purpose::of(name) {
            Some(Never) => {}
            Some(Refused | Include | Compiler | Driver) if scope == Scope::Compile => {}
            Some(Refused | Include | Compiler | Driver | Linker) if scope > Scope::Compile => _ = counted.insert(name),
            Some(Session) => if_in_other.push(name),
            _ if scope == Scope::BuildTool && table::is_of_build_tools(name) => _ = counted.insert(name),
            None if readers.may_read_any => _ = counted.insert(name),
            Some(User) if readers.may_read_any && !table::is_new_in_each_job(name) => _ = counted.insert(name),
            None if !table::is_plain_word(name) => {
                [&mut if_in_tool, &mut if_in_other].into_iter().for_each(|it| it.push(name))
            }
            _ => if_in_other.push(name),
        }
    }
    counted.extend(if_in_other.iter().copied().filter(|name| readers.words.contains(*name)));
    for file in &readers.files {
        counted.extend(readers::names_in(file, &if_in_tool, &if_in_other, stamps));
    }
    let digest = |name: &BString| Some((name.clone(), Digest::of(&without_jobserver(name, environment.get(name)?))));
    counted.into_iter().filter_map(digest).collect()
}

/// Make names its job server in these variables, and differently on every run.
fn without_jobserver(name: &[u8], value: &[u8]) -> Vec<u8> {
    if !name.ends_with(b"MAKEFLAGS") && name != b"MFLAGS" {
        return value.to_vec();
    }
    bstr::join(" ", value.split_str(" ").filter(|word| !word.starts_with(b"--jobserver-")))
}

/// The values of variables that count by their names alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedVariables {
    names: BTreeSet<BString>,
    values: BTreeMap<BString, Digest>,
}

impl NamedVariables {
    pub fn new(names: BTreeSet<BString>, environment: &Environment) -> Self {
        let values = names.iter().filter_map(|name| Some((name.clone(), Digest::of(environment.get(name)?)))).collect();
        Self { names, values }
    }

    pub(super) fn changed(&self, environment: &Environment) -> Option<&BString> {
        self.names.iter().find(|&name| environment.get(name).map(|it| Digest::of(it)) != self.values.get(name).copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::as_bytes;

    fn counted_names(file_name: &str, contents: &[u8], may_read_any: bool, names: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(file_name);
        std::fs::write(&path, contents).unwrap();
        let readers = Readers { files: vec![as_bytes(&path).into()], may_read_any, ..Readers::default() };
        let environment = names.split(' ').map(|name| (name.into(), "1".into())).collect();
        let variables = Variables::new(Scope::Compile, readers, &environment, &Stamps::new(None));
        BString::from(bstr::join(" ", variables.values.keys())).to_string()
    }

    #[test]
    fn a_script_reads_the_names_that_it_spells_or_builds() {
        let script = b"eval \"flags=\\$SITE_${lang}FLAGS\"; exec $real $SLURM_NODES \"$@\" # $_";
        let names = "real SITE_CFLAGS SLURM_NODES SLURM_JOB_ID OTHER rea _ HOME";
        assert_eq!(counted_names("as", script, false, names), "SITE_CFLAGS SLURM_NODES real");
        assert_eq!(counted_names("as", script, true, names), "HOME OTHER SITE_CFLAGS SLURM_NODES rea real");
    }

    #[test]
    fn harmless_names_and_plain_words_count_only_in_a_program_that_is_not_known() {
        // The first name lies across two of the pieces that are read.
        let program =
            [&vec![0; (256 << 10) - 4][..], b"MY_LINT_LEVEL\0HOME\0NAME\0LONGER_NAMES\0NEWROOT\0TARGET\0"].concat();
        let names = "MY_LINT_LEVEL LINT_LEVEL HOME NAME LONGER_NAME ABSENT_NAME NEWROOT TARGET";
        assert_eq!(counted_names("cc1", &program, false, names), "LINT_LEVEL MY_LINT_LEVEL NEWROOT");
        let in_plugin = "HOME LINT_LEVEL LONGER_NAME MY_LINT_LEVEL NAME NEWROOT TARGET";
        assert_eq!(counted_names("lint.so", &program, false, names), in_plugin);
    }
}
