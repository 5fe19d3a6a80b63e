//! The variables that a compile takes to a worker. All others stay here, since any may hold a secret.

use crate::compiler::{EPOCH, Family};
use crate::inputs::{Fact, Purpose};
use crate::launch::plan::Plan;
use crate::process::{Command, Environment};
use bstr::BString;

/// Besides the first two, they lead to a driver's settings, to locales and to descriptions of terminals.
const OTHERS: [&str; 7] = [EPOCH, "NOCOLOR", "HOME", "LOCPATH", "GCONV_PATH", "TERMINFO", "TERMINFO_DIRS"];

/// The variables whose folders debug information shows. A worker needs those folders too.
pub fn naming_folders(plan: &Plan) -> &'static [&'static str] {
    if plan.invocation.family == Family::Nvcc { &["PWD", "TMPDIR"] } else { &["PWD"] }
}

/// `command` with only the variables that count. `residue` is what the audit has found.
pub fn for_worker(command: &Command, plan: &Plan, residue: &[Fact]) -> Command {
    let of_family = plan.invocation.variables();
    let is_read_by_tools = |name: &BString| {
        of_family.iter().any(|(listed, _)| name == listed.as_str())
            || plan.identity.toolchain.variables.iter().any(|(unlisted, _)| name == unlisted)
            || residue.iter().any(|fact| matches!(fact, Fact::Variables(read) if read.values().contains_key(name)))
    };
    let counts = |name: &BString| match Purpose::of(name) {
        Some(Purpose::Driver | Purpose::Messages | Purpose::Terminal) => true,
        _ => OTHERS.iter().chain(naming_folders(plan)).any(|other| name == other) || is_read_by_tools(name),
    };
    let kept = command.environment.iter().filter(|(name, _)| counts(name));
    Command { environment: kept.map(|(name, value)| (name.clone(), value.clone())).collect(), ..command.clone() }
}

/// Translations are loaded only once there is a message, so no trace shows all that a worker would need.
pub fn messages_are_in_english(environment: &Environment) -> bool {
    let value = |name| environment.get(name).filter(|value| !value.is_empty());
    let is_english = |name: &BString| matches!(name.split(|byte| b"_.@:".contains(byte)).next(), Some(b"en"));
    match ["LC_ALL", "LC_MESSAGES", "LANG"].into_iter().find_map(value) {
        None => true,
        Some(locale) if locale == "C" || locale == "POSIX" => true,
        Some(locale) => value("LANGUAGE").map_or(is_english(locale) || locale.starts_with(b"C."), is_english),
    }
}
