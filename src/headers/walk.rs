//! Following the directives of a source for one architecture, to learn which includes are taken.

use super::condition;
use super::files::{FileId, Files, OpenHeader, Wanted};
use super::lex::{Directive, Token, spell};
use super::macros::{MAX_NESTING, Macros, take_group};
use super::stand_ins;
use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::ByteSlice;
use foldhash::HashSet;

/// One reading of a file.
pub struct Visit {
    pub file: FileId,
    /// Each resolution comes with the index of its directive, in the file's order.
    pub steps: Vec<(usize, Resolution)>,
    /// This is false if an include guard hid the whole file.
    had_effect: bool,
}

/// What became of a directive whose meaning depends on where files lie.
pub enum Resolution {
    Entered(Visit),
    /// An include of a file that was read before, and now adds nothing.
    Repeated(FileId),
    /// A condition that asked `__has_include`.
    Answered(bool),
    Once,
}

#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    /// No branch of this `#if` has been taken yet.
    Waiting,
    Done,
}

pub struct Walker<'a, 'b> {
    files: &'a mut Files<'b>,
    macros: Macros,
    seen: HashSet<FileId>,
    once: HashSet<FileId>,
    /// The directive being followed in each open file, outermost first.
    places: Vec<(OpenHeader, usize)>,
}

impl<'a, 'b> Walker<'a, 'b> {
    pub fn new(files: &'a mut Files<'b>) -> Self {
        Self { files, macros: Macros::default(), seen: HashSet::default(), once: HashSet::default(), places: vec![] }
    }

    /// The first `prologue_lines` lines of the file are not the user's. An error names its place
    /// and the includes that led there.
    pub fn walk(&mut self, start: &OpenHeader, prologue_lines: usize) -> Result<Visit> {
        self.visit(start).map_err(|error| {
            let mut places = self.places.iter().enumerate().rev().map(|(depth, (found, line))| {
                match line.checked_sub(if depth == 0 { prologue_lines } else { 0 }) {
                    Some(line) => format!("{}:{}", found.path, line + 1),
                    None => "the command line".to_owned(),
                }
            });
            let place = places.next().unwrap_or_default();
            let chain: String = places.take(20).map(|place| format!("\n  included from {place}")).collect();
            anyhow!("{place}: {error:#}{chain}")
        })
    }

    fn visit(&mut self, found: &OpenHeader) -> Result<Visit> {
        ensure!(self.places.len() < MAX_NESTING, "includes are nested more than {MAX_NESTING} deep");
        let file = self.files.all[found.file].clone();
        self.macros.spend(50 + file.outline.directives.len() / 8)?;
        let depth = self.places.len();
        self.places.push((found.clone(), 0));
        let mut visit = Visit { file: found.file, steps: Vec::new(), had_effect: file.outline.ends_with_code };
        let mut open: Vec<(Branch, usize)> = Vec::new();
        let mut code_start = 0;
        for (index, directive) in file.outline.directives.iter().enumerate() {
            self.places[depth].1 = directive.line;
            let is_active = open.last().is_none_or(|(branch, _)| *branch == Branch::Taken);
            visit.had_effect |= is_active && directive.follows_code;
            if is_active {
                let code_end = if &*directive.name == b"define" { directive.span.end } else { directive.span.start };
                self.note_standard_names(&file.text[code_start..code_end]);
            }
            code_start = directive.span.end;
            let mut step = None;
            match &*directive.name {
                b"if" | b"ifdef" | b"ifndef" => {
                    let branch = if is_active { self.choose(directive, found, &mut step)? } else { Branch::Done };
                    open.push((branch, directive.line));
                }
                b"elif" | b"else" => {
                    let (branch, _) = open.last_mut().context("there is no #if for this branch")?;
                    let is_waiting = *branch == Branch::Waiting;
                    *branch = if is_waiting { self.choose(directive, found, &mut step)? } else { Branch::Done };
                }
                b"endif" => drop(open.pop().context("there is no #if for this #endif")?),
                _ if is_active => {
                    visit.had_effect = true;
                    step = self.obey(directive, found)?;
                }
                _ => {}
            }
            visit.steps.extend(step.map(|step| (index, step)));
        }
        if let Some(&(_, line)) = open.last() {
            self.places[depth].1 = line;
            bail!("this #if has no #endif");
        }
        self.note_standard_names(&file.text[code_start..]);
        self.places.pop();
        visit.had_effect |= !visit.steps.is_empty();
        Ok(visit)
    }

    /// What the stand-ins themselves say or include does not count.
    fn note_standard_names(&mut self, code: &[u8]) {
        let is_users = || self.places.iter().all(|(open, _)| self.files.all[open.file].path.is_some());
        if !self.files.wants_libcudacxx && !stand_ins::small_ones_suffice(code) && is_users() {
            self.files.wants_libcudacxx = true;
        }
    }

    fn choose(&mut self, directive: &Directive, at: &OpenHeader, step: &mut Option<Resolution>) -> Result<Branch> {
        let holds = match &*directive.name {
            b"else" => true,
            b"ifdef" => self.macros.is_defined(macro_name(directive)?),
            b"ifndef" => !self.macros.is_defined(macro_name(directive)?),
            _ => {
                let expanded = self.expand(directive, at)?;
                let (mut rest, mut tokens, mut asked) = (&expanded[..], Vec::new(), false);
                while let Some(token) = rest.split_off_first() {
                    if token.is("__has_include") || token.is("__has_include_next") {
                        let operand = take_group(&mut rest).context("__has_include needs a name in parentheses")?;
                        let found = self.files.find(&wanted(&token.text, operand)?, at)?;
                        tokens.push(Token::new(if found.is_some() { "1" } else { "0" }));
                        asked = true;
                    } else {
                        tokens.push(token.clone());
                    }
                }
                let holds = condition::holds(&tokens)?;
                *step = asked.then_some(Resolution::Answered(holds));
                holds
            }
        };
        Ok(if holds { Branch::Taken } else { Branch::Waiting })
    }

    fn obey(&mut self, directive: &Directive, at: &OpenHeader) -> Result<Option<Resolution>> {
        self.macros.spend(1 + directive.operands.len())?;
        match &*directive.name {
            b"define" => self.macros.define(&directive.operands)?,
            b"undef" => self.macros.undefine(macro_name(directive)?),
            b"error" => bail!("#error {}", spell(&directive.operands).as_bstr()),
            b"include" | b"include_next" => return self.include(directive, at).map(Some),
            // NVRTC does not know push_macro, so no other pragma matters.
            b"pragma" if directive.operands.first().is_some_and(|word| word.is("once")) => {
                self.once.insert(at.file);
                return Ok(Some(Resolution::Once));
            }
            _ => {}
        }
        Ok(None)
    }

    fn include(&mut self, directive: &Directive, at: &OpenHeader) -> Result<Resolution> {
        let wanted = wanted(&directive.name, &self.expand(directive, at)?)?;
        let Some(found) = self.files.find(&wanted, at)? else {
            let advice = match stand_ins::with_libcudacxx(&wanted.name) {
                Some(_) => "its stand-in is libcu++, which needs C++17 and CUDA 12.6 or later (see --toolkit)",
                None => "NVRTC has no system headers, so name its folder with -I, or leave it out with --at-run-time",
            };
            bail!("cannot find {}; {advice}", wanted.name)
        };
        if self.once.contains(&found.file) {
            return Ok(Resolution::Repeated(found.file));
        }
        let is_new = self.seen.insert(found.file);
        let visit = self.visit(&found)?;
        Ok(if is_new || visit.had_effect { Resolution::Entered(visit) } else { Resolution::Repeated(found.file) })
    }

    fn expand(&mut self, directive: &Directive, at: &OpenHeader) -> Result<Vec<Token>> {
        let mut tokens = self.macros.expand(&directive.operands)?;
        for token in &mut tokens {
            match &*token.text {
                b"__LINE__" => *token = Token::new((directive.line + 1).to_string()),
                b"__INCLUDE_LEVEL__" => *token = Token::new((self.places.len() - 1).to_string()),
                b"__FILE__" => *token = Token::new([b"\"", crate::bytes::split_path(&at.path).1, b"\""].concat()),
                _ => {}
            }
        }
        Ok(tokens)
    }
}

fn macro_name(directive: &Directive) -> Result<&[u8]> {
    Ok(&directive.operands.first().context("a macro's name is missing")?.text)
}

fn wanted(asker: &[u8], operand: &[Token]) -> Result<Wanted> {
    let text = spell(operand);
    let (name, quoted) = match &text[..] {
        [b'"', rest @ ..] => (rest.split_once_str("\""), true),
        [b'<', rest @ ..] => (rest.split_once_str(">"), false),
        _ => (None, false),
    };
    let name = name.map(|(name, _)| name).filter(|name| !name.is_empty());
    let name = name.with_context(|| format!("`{}` is not a header's name", text.as_bstr()))?;
    Ok(Wanted { name: name.into(), quoted, next: asker.ends_with(b"_next") })
}
