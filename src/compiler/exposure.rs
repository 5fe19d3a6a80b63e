//! What the outputs can show besides the code: paths, comments and macros.

use super::Invocation;
use super::flags::{Arg, Maps, Role};
use bstr::ByteSlice;

/// Which paths the outputs can show. Each level includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// Only those that the code asks for, as with `__FILE__`.
    OnRequest,
    /// The sources and the working directory, in debug information that prefix maps rewrite.
    DebugInfo,
    /// Any, the output's too.
    Everything,
}

impl Invocation {
    pub fn exposure(&self) -> Exposure {
        let shows_everything = |arg: &Arg| {
            use Role::*;
            matches!(arg.role, Opaque | MayRead | Reads | Side(_) | Profile | RecordsCommand | IncludePch)
        };
        // Assembly quotes paths in comments.
        if self.quirks().shows_every_path
            || self.makes_pch()
            || self.has(Role::Action("s"))
            || self.all_args().any(shows_everything)
        {
            Exposure::Everything
        } else if self.has_debug_info() {
            Exposure::DebugInfo
        } else {
            Exposure::OnRequest
        }
    }

    /// Whether preprocessed code can learn its own path or column from the compiler proper.
    pub fn asks_where_it_is(&self, preprocessed: &[u8]) -> bool {
        const BUILTINS: [&str; 4] = ["__builtin_FILE", "__builtin_COLUMN", "__builtin_source_location", "#pragma omp"];
        const NAMING: [&str; 4] = ["__PRETTY_FUNCTION__", "__FUNCSIG__", "__builtin_FUNC", "__builtin_dump_struct"];
        let also = if self.quirks().names_types_by_place { &NAMING } else { &[][..] };
        BUILTINS.iter().chain(also).any(|name| preprocessed.contains_str(name))
    }

    pub fn has_debug_info(&self) -> bool {
        self.values(Role::Debug).last().is_some_and(|level| level != "0")
    }

    /// `-g3`: every macro is then part of the output.
    pub fn has_macro_debug_info(&self) -> bool {
        let records_macros =
            |arg: &Arg| arg.name == "-fdebug-macro" || arg.value.ends_with(b"3") && !arg.value.starts_with(b"dwarf");
        self.all_args().any(|arg| arg.role == Role::Debug && records_macros(arg))
    }

    /// The old side of each prefix map, and whether it covers debug information.
    pub fn prefix_maps(&self) -> impl Iterator<Item = (&[u8], bool)> {
        self.all_args().filter_map(|arg| match arg.role {
            Role::PrefixMap(maps) => Some((arg.value.split_str("=").next()?, maps != Maps::Macros)),
            _ => None,
        })
    }

    /// Whether comments or macros that the code never uses can change the outputs.
    pub fn sees_more_than_tokens(&self) -> bool {
        let reads_comments =
            ["documentation", "implicit-fallthrough=1", "implicit-fallthrough=4", "unused-macros", "everything"];
        let is_such_warning = |arg: &Arg| {
            arg.words.iter().any(|word| {
                word.starts_with(b"-W")
                    && !word.starts_with(b"-Wno-")
                    && reads_comments.iter().any(|name| word.contains_str(name))
            })
        };
        self.has_macro_debug_info()
            || self.has(Role::RecordsCommand)
            || self.has_own_pch()
            || self.all_args().any(is_such_warning)
    }

    /// Whether even a comment in a file with code in it changes the outputs.
    pub fn records_file_contents(&self) -> bool {
        self.quirks().records_file_contents && self.exposure() > Exposure::OnRequest
    }
}
