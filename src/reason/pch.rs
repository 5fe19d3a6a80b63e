//! Why a compile had no precompiled header.

use serde::{Deserialize, Serialize};
use std::fmt;

macro_rules! reasons {
    ($($name:ident => $text:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum NoPch { $(#[doc = $text] $name,)* }

        impl NoPch {
            fn sentence(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }
        }
    };
}

// Notes store a reason by its position, so a new one goes last.
reasons! {
    Other => "{}",
    NotYet => "its first headers have no PCH yet",
    // The settings and the command line.
    Off => "pch is off",
    Reproducible => "SOURCE_DATE_EPOCH is set",
    Probe => "it is a build system's probe",
    Prefix => "a PCH cannot travel through prefix",
    Language => "it is not C++ for the host, compiled by gcc or clang",
    OwnPch => "it has a PCH of its own",
    OwnForcedInclude => "it has a forced include of its own",
    RecordedCommand => "its command line is recorded in the object",
    Flag => "{} is not known to be safe with a PCH",
    // The start of the source.
    NoInclude => "it does not start with an #include that can be precompiled",
    EarlyDirective => "{} comes before any #include that can be precompiled",
    // A stored PCH that does not fit.
    Building => "another process is building its PCH",
    OtherMacros => "the PCH was built with other values of macros that it reads",
    NewMacro => "the PCH reads a macro that is defined only for this compile",
    HeaderChanged => "a header under the PCH has changed",
    Evicted => "the PCH was damaged or evicted",
    KnowsEnteredHeader => "the headers before the code of {} include it, or test its guard",
    OftenInVain => "too many compiles with this PCH had to run again without it",
    StoredWarnings => "the PCH's warnings cannot be shown as the compiler would show them here",
    // A directive that no PCH may hold.
    Incomplete => "does not compile without what follows it",
    NotTaken => "stands in a branch that is not taken",
    Twice => "has an effect when it is included twice",
    Pragma => "has `#pragma {}`, which a PCH may forget",
    PushedMacro => "leaves a macro pushed that cannot be pushed again",
    Clock => "reads the clock",
    Place => "uses {}, which would mean something else in a PCH",
    RelativePath => "is found by a relative path, which a PCH spells differently and {} would show",
    Lambda => "has a lambda in `{}`, outside any inline function or variable, which a PCH numbers anew",
    MemberSpecializations => "specializes a member twice inside its class template, and clang confuses those in a PCH",
    Using => "has `using {}`, which a PCH would hide from the debugger and which cannot be repeated",
    Initialiser => "has an initialiser",
    SomeInitialiser => "follows a header that has an initialiser",
    InitialiserOrder => "has an initialiser that a PCH would run in another order",
    Warning => "draws a warning that a PCH would lose or show in another way",
    TooLarge => "would take more than half of max_size as a PCH",
    OtherState => "follows a header that leaves the compiler in another state after a PCH",
    OtherCode => "follows a header whose code a PCH would change, or emit in another order",
    // The code after the PCH, or the compile with it.
    NotLoaded => "the compiler declined the PCH",
    Failed => "it failed in a way that the PCH may have caused",
    Colours => "a PCH would take colours from its messages",
    MessageInPch => "its messages lead into a header under the PCH",
    ReadsClock => "it reads the clock",
    Uncached => "it {}",
    HeaderSkipped => "with the PCH the compiler did not read {}",
    Twins => "a PCH could take {} for one file",
    Respelled => "its outputs could show a header's path as the PCH spells it",
    Builtin => "it asks whether {} is built in, and a PCH can change the answer",
    EnablesWarning => "a pragma switches on -W{}, which is not known to be safe with a PCH",
    PrivateFields => "it defines a part of `{}`, and with that in a PCH clang would miss an unused private field",
    Concept => "it declares `{}`, which could change the answer of a concept that a PCH forgets",
    // `pch=broad`
    NoBroadYet => "its flags have no broad PCH yet",
    WarnedWithBroad => "it failed or warned with the broad PCH, so it was compiled again without",
    WarnedLastTime => "it warned last time, and with the broad PCH a compile that warns runs twice",
    WarningHeader => "{} draws warnings, and with the broad PCH a compile that warns runs twice",
    ConfiguresHeader => "it sets the macro {}, which a header in the broad PCH reads",
    // The check on the real source.
    WidenedNamespace => "it names `{}`, to which a `using` that is repeated for the debugger adds overloads",
    Renumbered => "it has an unnamed type outside any function, which would get another symbol after the PCH",
    ByteOrderMark => "has a header with a byte order mark, whose `#pragma once` gcc's PCH forgets",
    SourceFails => "a new PCH is checked on its source, which does not compile",
    OtherTokens => "preprocesses to other tokens or macros in a PCH than in the source",
    OtherObject => "follows a header with which a PCH gave the source another object or other messages",
    OptimisedDebugInfo => "after a PCH, clang gives an optimised object other debug information",
    TracksVariables => "after a PCH, gcc may give the variables of optimised code or of a coroutine other debug information",
    Checksums => "its PCH has `using` declarations, and the checksums of their headers could not be put into its object",
    OtherPath => "leads to {}, which a PCH would find by another path",
    SecondPath => "it may also name a header as {}, which a PCH would keep out of the depfile",
    Forgotten => "may have {}, which a PCH forgets",
    Escalated => "follows a function that is immediate since it calls a `consteval` one, which clang's PCH forgets",
    NeedsForgotten => "it has {}, for which clang needs what a PCH forgets",
    Offset => "a helper for one of OpenMP's clauses is named after its place in the text, which a PCH moves",
}

/// A reason, and what it is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: NoPch,
    pub detail: String,
    /// The directive that the sentence starts with, if it is about one.
    pub directive: Option<String>,
}

impl NoPch {
    pub fn with(self, detail: impl fmt::Display) -> Refusal {
        Refusal { reason: self, detail: detail.to_string(), directive: None }
    }
}

impl From<NoPch> for Refusal {
    fn from(reason: NoPch) -> Self {
        reason.with("")
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        NoPch::Other.with(error)
    }
}

impl From<super::Declined> for Refusal {
    fn from(declined: super::Declined) -> Self {
        NoPch::Other.with(format!("it {declined}"))
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| NoPch::Other.with(format!("{error:#}")))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(directive) = &self.directive {
            write!(f, "`{directive}` ")?;
        }
        f.write_str(&self.reason.sentence().replace("{}", &self.detail))
    }
}

impl std::error::Error for Refusal {}

/// Reads a refusal from the journal, whose older lines have only the sentence.
pub fn from_journal<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Refusal, D::Error> {
    Ok(match serde_json::Value::deserialize(input)? {
        serde_json::Value::String(sentence) => NoPch::Other.with(sentence),
        value => Refusal::deserialize(&value).unwrap_or_else(|_| NoPch::Other.with(value)),
    })
}

#[cfg(test)]
mod tests {
    use super::NoPch;
    use crate::journal::PchUse;

    #[test]
    fn the_journal_gives_back_a_reason_or_an_older_line_s_sentence() {
        let read = |line: &str| serde_json::from_str::<PchUse>(line).unwrap();
        let unused = PchUse::Unused(NoPch::Flag.with("-S"));
        assert_eq!(read(&serde_json::to_string(&unused).unwrap()), unused);
        assert_eq!(read(r#"{"unused": "pch is off"}"#), PchUse::Unused(NoPch::Other.with("pch is off")));
    }
}
