//! The branches of conditionals that no compiler for Linux takes, such as that of `#ifdef _WIN32`.
//!
//! This goes by names alone, so a file's answer is the same in every compile. Whoever relies on it checks the names
//! against the real macros, with `is_defined_on_linux`.

use super::text::identifier;
use crate::bytes::AnyOf;

const OTHER_SYSTEMS: &str = "\
    _WIN32 _WIN64 __WIN32__ WIN32 _MSC_VER __MINGW32__ __MINGW64__ __CYGWIN__ __MSYS__ __APPLE__ __MACH__ __FreeBSD__ \
    __NetBSD__ __OpenBSD__ __DragonFly__ __sun _AIX __MVS__ __PASE__ __hpux __HAIKU__ __QNX__ __QNXNTO__ __Fuchsia__ \
    __OS2__ __VMS __EMSCRIPTEN__ __wasi__ __ANDROID__ ANDROID";

/// `None` for a name that says nothing about the system.
pub fn is_defined_on_linux(name: &[u8]) -> Option<bool> {
    match name {
        b"__linux__" => Some(true),
        _ if name.is_word_of(OTHER_SYSTEMS) => Some(false),
        _ => None,
    }
}

/// The conditionals that are open at some line.
#[derive(Default)]
pub struct Branches {
    open: Vec<Branch>,
    /// A directive may have gone unseen.
    is_lost: bool,
}

struct Branch {
    is_dead: bool,
    is_in_dead: bool,
    /// This branch or an earlier one is certainly taken.
    is_decided: bool,
}

impl Branches {
    pub fn is_dead(&self) -> bool {
        !self.is_lost && self.open.last().is_some_and(|branch| branch.is_dead)
    }

    pub fn lose_track(&mut self) {
        self.is_lost = true;
    }

    pub fn follow(&mut self, keyword: &[u8], operands: &[u8]) {
        let is_taken = match keyword {
            b"ifdef" => is_defined_on_linux(operands),
            b"ifndef" => is_defined_on_linux(operands).map(|is_defined| !is_defined),
            b"if" | b"elif" => evaluate(operands),
            b"else" => Some(true),
            b"endif" => return self.open.truncate(self.open.len().saturating_sub(1)),
            // Only some standards know the first two.
            b"elifdef" | b"elifndef" | b"" => return self.lose_track(),
            _ => return,
        };
        if keyword.starts_with(b"if") {
            self.open.push(Branch { is_dead: false, is_in_dead: self.is_dead(), is_decided: false });
        }
        let Some(branch) = self.open.last_mut() else { return self.lose_track() };
        branch.is_dead = branch.is_in_dead || branch.is_decided || is_taken == Some(false);
        branch.is_decided |= is_taken == Some(true);
    }
}

/// A truth value, or `None` if it is not known.
type Truth = Option<bool>;

/// Only a condition in which no macro is expanded is read, since a macro could add operators to it.
fn evaluate(mut condition: &[u8]) -> Truth {
    const MAX_LENGTH: usize = 512;
    if condition.len() > MAX_LENGTH {
        return None;
    }
    any_of(&mut condition).filter(|_| condition.trim_ascii().is_empty()).flatten()
}

/// This and the next two take an expression off `text`, and return `None` if they cannot read it.
fn any_of(text: &mut &[u8]) -> Option<Truth> {
    let mut truth = all_of(text)?;
    while take(text, b"||") {
        let next = all_of(text)?;
        truth = if next == Some(true) || truth == Some(false) { next } else { truth };
    }
    Some(truth)
}

fn all_of(text: &mut &[u8]) -> Option<Truth> {
    let mut truth = term(text)?;
    while take(text, b"&&") {
        let next = term(text)?;
        truth = if next == Some(false) || truth == Some(true) { next } else { truth };
    }
    Some(truth)
}

fn term(text: &mut &[u8]) -> Option<Truth> {
    if take(text, b"!") {
        return Some(term(text)?.map(|truth| !truth));
    }
    if take(text, b"(") {
        return any_of(text).filter(|_| take(text, b")"));
    }
    match take_word(text) {
        b"defined" => {
            let has_brackets = take(text, b"(");
            let name = take_word(text);
            (!has_brackets || take(text, b")")).then(|| is_defined_on_linux(name))
        }
        b"0" => Some(Some(false)),
        b"1" => Some(Some(true)),
        name if is_defined_on_linux(name) == Some(false) => Some(Some(false)),
        _ => None,
    }
}

fn take(text: &mut &[u8], token: &[u8]) -> bool {
    let Some(rest) = text.trim_ascii_start().strip_prefix(token) else { return false };
    *text = rest;
    true
}

fn take_word<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let word;
    (word, *text) = identifier(text.trim_ascii_start());
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_is_known_only_if_no_other_macro_can_change_it() {
        for (condition, truth) in [
            ("defined(_WIN32) && !defined FAST", Some(false)),
            ("(defined __APPLE__ || _MSC_VER) || 0", Some(false)),
            ("defined FAST || defined(__linux__)", Some(true)),
            ("defined(_WIN32) || defined(FAST)", None),
            ("defined(FAST) || defined(_WIN32)", None),
            ("defined(FAST) && 1", None),
            ("defined(_WIN32) && FAST", None),
            ("_MSC_VER < 1900", None),
            ("0 ? 0 : 1", None),
        ] {
            assert_eq!(evaluate(condition.as_bytes()), truth, "{condition}");
        }
    }
}
