//! How numbers, names and colour look in all that is printed.

use crate::bytes::tidy;
use clap::builder::styling::{AnsiColor, Style};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

#[derive(Clone, Copy, Default)]
pub struct Paint(bool);

impl Paint {
    pub fn for_stream(stream: &impl IsTerminal) -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self(stream.is_terminal() && !refused && !is_dumb)
    }

    pub fn apply(self, style: Style, text: &str) -> String {
        if self.0 { format!("{style}{}{style:#}", printable(text)) } else { printable(text) }
    }
}

/// Escapes control characters, so that a file's name cannot move the cursor.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown
}

pub fn duration(millis: u64) -> String {
    let seconds = millis.saturating_add(500) / 1000;
    match millis {
        0..1000 => format!("{millis} ms"),
        1000..9950 => format!("{:.1} s", millis as f64 / 1000.0),
        9950..119_500 => format!("{seconds} s"),
        119_500..3_599_500 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn seconds(millis: u64) -> f64 {
    millis as f64 / 1000.0
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

pub fn ago(moment_ms: u64) -> String {
    match now_ms().saturating_sub(moment_ms) / 1000 {
        0..2 => "just now".to_owned(),
        seconds @ 2..120 => format!("{seconds} s ago"),
        seconds @ 120..7200 => format!("{} min ago", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

/// Returns a number with its noun, such as "1 miss" or "2 misses".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        number if noun.ends_with('s') => format!("{number} {noun}es"),
        number => format!("{number} {noun}s"),
    }
}

/// The folder that paths are shown relative to. Paths outside it stay absolute, and the default has no folder.
#[derive(Default)]
pub struct Base(pub Option<PathBuf>);

impl Base {
    pub fn here() -> Self {
        Self(std::env::current_dir().ok().filter(|folder| folder.parent().is_some()))
    }

    pub fn shorten(&self, path: &str) -> String {
        let path = tidy(Path::new(path));
        let below = self.0.as_ref().and_then(|base| path.strip_prefix(base).ok());
        below.filter(|below| !below.as_os_str().is_empty()).unwrap_or(&path).display().to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_into_the_next_unit() {
        let shown = [999, 1000, 9949, 9950, 119_499, 119_500, 3_599_500].map(duration);
        assert_eq!(shown, ["999 ms", "1.0 s", "9.9 s", "10 s", "119 s", "2 min 0 s", "1 h 0 min"]);
    }
}
