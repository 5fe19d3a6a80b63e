//! Where an action happens, and the spelling of paths that is the same in every checkout.

use crate::bytes::{AnyOf, as_bytes, as_path, concat, join, lines_after, tidy, variable};
use crate::config::Relocate;
use crate::inputs::{Stamp, isolated_folder};
use bstr::{BString, ByteSlice};
use std::path::{Path, PathBuf};

/// Starts a portable path. The anchor's number follows; no real path has either byte there.
const MARK: u8 = 0;

#[derive(Clone, Debug)]
pub struct Place {
    pub cwd: BString,
    /// The folders that paths are stored relative to: the checkout's root and, with `relocate`, a build folder outside
    /// it and the environment of an isolated Python build. A poor choice costs hits, never soundness.
    pub anchors: Vec<BString>,
}

pub(super) static NOWHERE: Place = Place { cwd: BString::new(Vec::new()), anchors: Vec::new() };

/// The working directory as compilers record it: `$PWD`, if that is true.
pub fn working_directory() -> std::io::Result<BString> {
    let is_here = |path: &[u8]| Stamp::identity_of(path).is_some_and(|it| Some(it) == Stamp::identity_of(b"."));
    match variable("PWD") {
        Some(logical) if logical.starts_with(b"/") && is_here(&logical) => Ok(logical),
        _ => Ok(as_bytes(&std::env::current_dir()?).into()),
    }
}

/// `path` from `cwd`, with `.` and `..` resolved by name.
pub fn absolute(cwd: &[u8], path: &[u8]) -> PathBuf {
    tidy(as_path(&join(cwd, path)))
}

impl Place {
    /// `source` is absolute.
    pub fn new(cwd: BString, source: &Path, relocate: &Relocate) -> Self {
        let here = as_path(&cwd);
        let above_source = || source.ancestors().skip(1);
        let isolated = isolated_build_folder().filter(|_| *relocate != Relocate::Off);
        let isolated = isolated.as_ref().map(|folder| as_path(folder));
        let common = || above_source().find(|folder| here.starts_with(folder));
        let root = match relocate {
            // nanobind's own sources are compiled from there.
            _ if isolated.is_some_and(|folder| source.starts_with(folder)) => isolated.map(Path::to_owned),
            Relocate::Root(root) => Some(root.clone()),
            Relocate::Auto => project(source, here).or_else(|| common().map(Path::to_owned)),
            Relocate::Off => repository(source, here).or_else(common).map(Path::to_owned),
        };
        let Some(root) = root.filter(|root| root.parent().is_some()) else { return Self { cwd, anchors: Vec::new() } };
        let mut anchors = vec![root.as_path()];
        if *relocate != Relocate::Off && !here.starts_with(&root) && !root.starts_with(here) {
            anchors.push(here);
        }
        anchors.extend(isolated.filter(|folder| *folder != root));
        Self { anchors: anchors.into_iter().map(|folder| as_bytes(folder).into()).collect(), cwd }
    }

    /// Gives each anchor a name in the build folder, if that is an isolated build's. A relative path to the source or
    /// to the environment would have their random names in it. Returns whether there are such links.
    pub fn link_anchors(&self) -> bool {
        if isolated_build_folder().is_none()
            || !Path::new("CMakeCache.txt").exists() && !Path::new("build.ninja").exists()
        {
            return false;
        }
        for (number, anchor) in self.anchors.iter().enumerate().filter(|(_, anchor)| self.is_beside(anchor)) {
            let (link, anchor) = (link_name(number), as_path(anchor));
            if link.read_link().is_ok_and(|target| target != anchor) {
                let _ = std::fs::remove_file(&link);
            }
            let _ = std::os::unix::fs::symlink(anchor, link);
        }
        true
    }

    fn is_beside(&self, anchor: &[u8]) -> bool {
        !as_path(&self.cwd).starts_with(as_path(anchor))
    }

    /// The same path by way of one of the links of `link_anchors`.
    pub fn through_link(&self, path: &[u8]) -> Option<BString> {
        let [MARK, number, rest @ ..] = &self.portable(path)[..] else { return None };
        let linked = concat(&[as_bytes(&link_name(usize::from(*number))), rest]);
        let is_linked = self.is_beside(&self.anchors[usize::from(*number)]);
        (is_linked && Stamp::identity_of(&linked) == Stamp::identity_of(path)).then_some(linked)
    }

    /// Spells a path relative to its anchor, if it has one. It also takes the `OLD=NEW` of a prefix map.
    pub fn portable(&self, path: &[u8]) -> BString {
        // An isolated environment may lie inside the checkout, and comes after it.
        let anchored = self.anchors.iter().enumerate().rev().find_map(|(number, anchor)| {
            let rest = path.strip_prefix(anchor.as_slice()).filter(|rest| matches!(rest, [] | [b'/' | b'=', ..]))?;
            Some(concat(&[&[MARK, number as u8], rest]))
        });
        anchored.unwrap_or_else(|| path.into())
    }

    /// A path in the checkout, as seen from the working directory. `None` if a link would lead it elsewhere.
    pub fn relative(&self, path: &[u8]) -> Option<BString> {
        let shared = as_path(&self.cwd).ancestors().position(|folder| as_path(path).starts_with(folder))?;
        let below = as_path(path).strip_prefix(as_path(&self.cwd).ancestors().nth(shared)?).ok()?;
        let relative: PathBuf =
            std::iter::repeat_n(Path::new(".."), shared).chain([below]).flat_map(Path::components).collect();
        let relative = if relative.as_os_str().is_empty() { b".".into() } else { as_bytes(&relative).to_owned() };
        let is_same = Stamp::identity_of(&relative) == Stamp::identity_of(path) && !relative.starts_with(b"-");
        (self.is_anchored(path) && is_same).then_some(relative)
    }

    pub fn localize(&self, path: &mut BString) {
        if let [MARK, number, rest @ ..] = path.as_slice() {
            *path = concat(&[self.anchors.get(usize::from(*number)).map_or(b"", |anchor| anchor), rest]);
        }
    }

    pub fn is_anchored(&self, path: &[u8]) -> bool {
        self.portable(path).first() == Some(&MARK)
    }

    pub fn is_named_in(&self, text: &[u8]) -> bool {
        self.anchors.iter().any(|anchor| text.contains_str(anchor))
    }

    /// Diagnostics from the checkout with `anchors`, as this checkout would have printed them.
    pub fn rename_in(&self, text: Vec<u8>, anchors: &[BString]) -> Vec<u8> {
        if self.anchors == anchors {
            return text;
        }
        let mut renamed = Vec::with_capacity(text.len());
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            let is_here = |(old, _): &(&BString, &BString)| {
                text[at..].strip_prefix(old.as_slice()).is_some_and(|rest| rest.starts_with(b"/"))
            };
            let pair = anchors.iter().zip(&self.anchors).rfind(is_here).filter(|_| ends_before_path(&text[..at]));
            let (old, new) = pair.map_or((1, std::slice::from_ref(&byte)), |(old, new)| (old.len().max(1), new));
            renamed.extend(new);
            at += old;
        }
        renamed
    }
}

/// A root such as `/src` also turns up in the middle of a path, where it names another folder.
fn ends_before_path(text: &[u8]) -> bool {
    let after_escape =
        text.iter().rev().take(16).position(|&byte| byte == 0x1b).map(|length| &text[text.len() - length..]);
    let is_colour = |code: &[u8]| matches!(code, [b'[', settings @ .., b'm' | b'K'] if settings.iter().all(|byte| b"0123456789;".contains(byte)));
    text.last().is_none_or(|byte| b" \t\n\"'`(<[=:,".contains(byte))
        || after_escape.is_some_and(is_colour)
        || text.ends_with_any(&["\u{2018}", "file://"])
}

pub fn isolated_build_folder() -> Option<BString> {
    isolated_folder(&variable("PATH")?)
}

fn link_name(anchor_number: usize) -> PathBuf {
    format!(".relocated-{anchor_number}").into()
}

/// The work tree that holds the build folder too, which passes over submodules, or else the nearest.
fn repository<'a>(source: &'a Path, here: &Path) -> Option<&'a Path> {
    let mut repositories = source.ancestors().skip(1).filter(|folder| folder.join(".git").exists()).peekable();
    let nearest = repositories.peek().copied();
    repositories.find(|folder| here.starts_with(folder)).or(nearest)
}

/// The root for `relocate=auto`.
fn project(source: &Path, here: &Path) -> Option<PathBuf> {
    let found_above = |source: &Path| {
        // uv fences off the sources that it unpacks with an empty `.git`.
        let is_fence = |folder: &Path| folder.join(".git").metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
        let repository = repository(source, here);
        if repository.is_some() && !source.ancestors().skip(1).any(is_fence) {
            return repository.map(Path::to_owned);
        }
        let inside = source.ancestors().skip(1).take_while(|folder| !is_fence(folder));
        inside.filter(|folder| has_build_file(folder)).last().map(Path::to_owned)
    };
    found_above(source).or_else(|| found_above(&cmake_source_folder(source)?.join("CMakeLists.txt")))
}

/// The top of the project that has generated this source in its build tree.
fn cmake_source_folder(source: &Path) -> Option<PathBuf> {
    let settings = source.ancestors().find_map(|folder| std::fs::read(folder.join("CMakeCache.txt")).ok())?;
    lines_after(&settings, "CMAKE_HOME_DIRECTORY:INTERNAL=").next().map(|folder| as_path(folder).to_owned())
}

fn has_build_file(folder: &Path) -> bool {
    ["CMakeLists.txt", "meson.build", "configure", "pyproject.toml", "setup.py", crate::config::PROJECT_FILE]
        .iter()
        .any(|name| folder.join(name).is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_is_renamed_only_where_a_path_starts() {
        let place = Place { cwd: "/code".into(), anchors: vec!["/code".into()] };
        let text = "/src/core/src/a.c:1: from \x1b[01m\x1b[K/src/b.h, lib/src/c.h, /srcs/d.h, /usr/src/e.h";
        let expected = "/code/core/src/a.c:1: from \x1b[01m\x1b[K/code/b.h, lib/src/c.h, /srcs/d.h, /usr/src/e.h";
        assert_eq!(place.rename_in(text.into(), &["/src".into()]).as_bstr(), expected);
    }
}
