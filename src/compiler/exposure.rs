//! What the outputs can show besides the code: paths and macros.

use super::Invocation;
use super::flags::{Arg, Maps, Paths, Role, Sees};
use bstr::{BString, ByteSlice};

/// Which paths the outputs can show. Each level includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// Only those that the code asks for, as with `__FILE__`.
    OnRequest,
    /// The sources and the working directory, in debug information that prefix maps rewrite.
    DebugInfo,
    /// Any path, even that of the output.
    Everything,
}

impl Arg {
    pub(super) fn shows_every_path(&self) -> bool {
        self.effects.paths != Paths::Hidden
    }

    pub(super) fn records_macros(&self) -> bool {
        self.role == Role::Debug && matches!(self.effects.sees, Sees::Macros | Sees::Comments)
    }

    /// One of the flags that CMake gives gcc for every C++20 source, whether or not it has modules.
    pub(super) fn is_for_module_scan(&self) -> bool {
        matches!(self.name, "-fmodules-ts" | "-fmodule-mapper=" | "-fdeps-format=")
    }
}

impl Invocation {
    pub fn exposure(&self) -> Exposure {
        self.exposure_by(|_| true)
    }

    /// Leaves out the flags for a PCH of the project's own, which brings the paths of the place where it was built.
    pub fn exposure_without_pch(&self) -> Exposure {
        self.exposure_by(|arg| arg.role != Role::IncludePch && arg.value != "-fno-pch-timestamp")
    }

    /// The value of the only `-include-pch`.
    pub fn included_pch(&self) -> Option<&BString> {
        let mut paths = self.values(Role::IncludePch);
        paths.next().filter(|_| paths.next().is_none())
    }

    fn exposure_by(&self, counts: fn(&Arg) -> bool) -> Exposure {
        let shows_every_path = self.all_args().any(|arg| counts(arg) && arg.shows_every_path());
        if self.quirks().shows_every_path || self.makes_pch() || shows_every_path {
            Exposure::Everything
        } else if self.has_debug_info() {
            Exposure::DebugInfo
        } else {
            Exposure::OnRequest
        }
    }

    /// Whether an earlier release took one of its flags to show every path.
    pub fn once_showed_every_path(&self) -> bool {
        self.all_args()
            .any(|arg| arg.name == "-frandom-seed=" || arg.name == "-f" && super::gnu_flags::is_token_flag(arg))
    }

    /// Whether preprocessed code can learn its own path or column from the compiler proper.
    pub fn asks_where_it_is(&self, preprocessed: &[u8]) -> bool {
        const BUILTINS: [&str; 3] = ["__builtin_FILE", "__builtin_COLUMN", "__builtin_source_location"];
        const NAMING: [&str; 4] = ["__PRETTY_FUNCTION__", "__FUNCSIG__", "__builtin_FUNC", "__builtin_dump_struct"];
        let also = if self.quirks().names_types_by_place { &NAMING } else { &[][..] };
        // Reflection can ask where anything is, and a pragma that is not known may record its place, as OpenMP's do.
        BUILTINS.iter().chain(also).chain(&["source_location_of"]).any(|name| preprocessed.contains_str(name))
            || !super::pragmas_are_spelled_out(preprocessed)
    }

    /// The flags that a toolchain adds may come before the command line's or after them, so neither overrules the other.
    pub fn has_debug_info(&self) -> bool {
        let ask_for_it =
            |args: &[Arg]| args.iter().rfind(|arg| arg.role == Role::Debug).is_some_and(|arg| arg.name != "-g0");
        ask_for_it(&self.args) || ask_for_it(&self.hidden)
    }

    /// Whether every macro may be part of the output, as under `-g3`.
    pub fn has_macro_debug_info(&self) -> bool {
        self.all_args().any(Arg::records_macros)
    }

    /// A flag that may put the paths of headers into the outputs, or rewrites them.
    pub fn flag_that_shows_paths(&self) -> Option<BString> {
        self.all_args().find(|arg| arg.shows_every_path() || matches!(arg.role, Role::PrefixMap(_))).map(Arg::text)
    }

    /// The old side of each prefix map, and whether it covers debug information.
    pub fn prefix_maps(&self) -> impl Iterator<Item = (&[u8], bool)> {
        self.all_args().filter_map(|arg| match arg.role {
            Role::PrefixMap(maps) => Some((arg.value.split_str("=").next()?, maps != Maps::Macros)),
            _ => None,
        })
    }
}
