//! Which of CMake's children are probes, and the key that names one in any build folder.

use super::launch::Launch;
use crate::action::{Action, Manifest, Place};
use crate::bytes::{AnyOf, as_bytes, as_path, join, split_path};
use crate::digest::{Digest, Hasher};
use crate::host;
use crate::inputs::{Fact, Stamp, isolated_folder, without_isolated_folder};
use crate::journal::Cause;
use crate::process::Environment;
use bstr::{BString, ByteSlice};
use std::collections::BTreeMap;
use std::io;
use std::sync::LazyLock;

/// CMake writes these into a `try_compile` folder for itself. They name the project, and the build
/// tool does not read them; a recording that does is refused.
const UNREAD: [&str; 6] = [
    "CMakeLists.txt",
    "CMakeCache.txt",
    "cmake_install.cmake",
    "CMakeFiles/Makefile.cmake",
    "CMakeFiles/CMakeDirectoryInformation.cmake",
    "CMakeFiles/TargetDirectories.txt",
];

const MAX_FOLDER_BYTES: u64 = 32 << 20;
const MAX_SCRIPT_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The compiler, run to find out which it is.
    Identify,
    /// The build of a `try_compile`.
    Build,
    /// Ninja, tidying the logs of a `try_compile` that has none yet.
    Tidy,
    /// A tool's version or options, which CMake asks for again in each `try_compile`.
    Query,
    /// A question to Python. It runs in a folder of the user's, which is treated like any other folder.
    Python,
}

/// The contents of a folder, by relative name.
pub type Files = BTreeMap<BString, Vec<u8>>;

pub struct Probe {
    pub launch: Launch,
    pub purpose: Purpose,
    /// What the probe's folder holds before it runs.
    pub files: Files,
    key: Digest,
    /// The probe's folder with links resolved, and as CMake spells it.
    folders: [BString; 2],
    /// What differs from one run to the next, and the mark that stands for it.
    names: Vec<(BString, &'static str)>,
    /// Its only anchor is the environment of an isolated Python build, if it is part of one.
    place: Place,
}

/// The kind of folder that CMake runs probes in, if this is one.
pub fn purpose_of_folder(folder: &[u8]) -> Option<Purpose> {
    let below = &folder[build_files_folder(folder).len()..];
    match below.split_str("/").collect::<Vec<_>>()[..] {
        [b"CMakeTmp"] | [b"CMakeScratch", _] => Some(Purpose::Build),
        [[b'0'..=b'9', ..], name] if name.starts_with(b"CompilerId") => Some(Purpose::Identify),
        _ => None,
    }
}

/// The start of `path`, up to its last `/CMakeFiles/`.
fn build_files_folder(path: &[u8]) -> &[u8] {
    const NAME: &str = "/CMakeFiles/";
    path.rfind(NAME).map_or(path, |start| &path[..start + NAME.len()])
}

/// Returns `None` for anything that the project itself may have asked for, such as the program of a `try_run`.
fn purpose_of(launch: &Launch) -> Option<Purpose> {
    if purpose_of_folder(&launch.folder)? == Purpose::Identify {
        return Some(Purpose::Identify);
    }
    let args: Vec<&[u8]> = launch.args.iter().map(|arg| arg.as_slice()).collect();
    let tool = split_path(args.first()?).1;
    let is_linker = tool.split_str("-").any(|part| part == b"ld" || part.starts_with(b"ld."));
    match args[1..] {
        _ if tool.starts_with(b"cmTC_") => None,
        [b"--version"] if tool.starts_with(b"ninja") => Some(Purpose::Query),
        [b"--help"] if is_linker => Some(Purpose::Query),
        [b"-C", _, b"-t", b"recompact" | b"restat", ..] if tool.starts_with(b"ninja") => Some(Purpose::Tidy),
        [.., goal] if goal.starts_with(b"cmTC_") => Some(Purpose::Build),
        _ => None,
    }
}

impl Probe {
    pub fn recognise(launch: Launch) -> Option<Self> {
        let purpose = purpose_of(&launch)?;
        let read = |name: &str| std::fs::read(as_path(&join(&launch.folder, name.as_bytes()))).unwrap_or_default();
        let cache = read("CMakeCache.txt");
        let spelled = cache.lines().find_map(|line| line.strip_prefix(b"CMAKE_CACHEFILE_DIR:INTERNAL="));
        let folders: [BString; 2] = [launch.folder.clone(), spelled.map_or(launch.folder.clone(), Into::into)];
        let mut names: Vec<(BString, _)> = vec![(build_files_folder(&folders[0]).into(), "\0resolved\0")];
        if folders[1] != folders[0] {
            names.push((build_files_folder(&folders[1]).into(), "\0spelled\0"));
            names.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        }
        let leaf = split_path(&launch.folder).1;
        if leaf.starts_with(b"TryCompile-") {
            names.push((leaf.into(), "\0folder\0"));
        }
        let lists = read("CMakeLists.txt");
        let target = lists.find("(cmTC_").and_then(|start| lists.get(start + 1..start + 1 + "cmTC_12345".len()));
        names.extend(target.map(|target| (target.into(), "\0target\0")));
        Self::new(launch, purpose, folders, names)
    }

    pub fn of_python(launch: Launch) -> Option<Self> {
        let spelled = launch.environment.get("PWD").map(|folder| folder.as_slice());
        let spelled =
            spelled.filter(|path| as_path(path).canonicalize().is_ok_and(|path| as_bytes(&path) == launch.folder));
        let folders = [launch.folder.clone(), spelled.map_or(launch.folder.clone(), Into::into)];
        Self::new(launch, Purpose::Python, folders, Vec::new())
    }

    fn new(
        launch: Launch,
        purpose: Purpose,
        folders: [BString; 2],
        mut names: Vec<(BString, &'static str)>,
    ) -> Option<Self> {
        let anchors = Vec::from_iter(launch.environment.get("PATH").and_then(|path| isolated_folder(path)));
        names.extend(anchors.iter().map(|folder| (folder.clone(), "\0isolated\0")));
        let place = Place { cwd: BString::default(), anchors };
        let mut probe = Self { launch, purpose, folders, names, place, files: Files::new(), key: Digest::default() };
        probe.files =
            probe.read_folder(|_| false).inspect_err(|error| log::debug!("a probe runs bare: {error}")).ok()?;
        probe.key = probe.make_key();
        Some(probe)
    }

    /// Returns the probe's variables in the form in which a recording keeps them.
    pub fn environment(&self) -> Environment {
        without_isolated_folder(&self.launch.environment).unwrap_or_else(|| self.launch.environment.clone())
    }

    /// The scripts of an isolated environment name it. This gives the digests of one as it is, and without that name.
    pub fn digests_of_script(&self, path: &[u8]) -> Option<[Digest; 2]> {
        let folder = self.place.anchors.first().filter(|_| self.place.is_anchored(path))?;
        Stamp::of(as_path(path)).filter(|stamp| stamp.is_file() && stamp.size() <= MAX_SCRIPT_BYTES)?;
        let text = std::fs::read(as_path(path)).ok().filter(|text| text.contains_str(folder) && !text.contains(&0))?;
        Some([Digest::of(&text), Digest::of(&text.replace(folder, "\0"))])
    }

    /// The spellings of the folder that CMake made for this probe alone, if there is one.
    pub fn own_folders(&self) -> &[BString] {
        if self.purpose == Purpose::Python { &[] } else { &self.folders }
    }

    /// The spellings of the folder that the key leaves out.
    pub fn homes(&self) -> [&[u8]; 2] {
        self.folders
            .each_ref()
            .map(|folder| if self.purpose == Purpose::Python { folder } else { build_files_folder(folder) })
    }

    /// The names that CMake made up for this run alone: those of the folder and of the target.
    pub fn random_names(&self) -> impl Iterator<Item = &BString> {
        self.names.iter().map(|(name, _)| name).filter(|name| !name.starts_with(b"/"))
    }

    /// Replaces this run's own names with marks.
    pub fn generalise(&self, text: &[u8]) -> BString {
        self.names.iter().fold(text.to_vec(), |text, (name, mark)| text.replace(name, mark)).into()
    }

    pub fn particularise(&self, text: &[u8]) -> BString {
        self.names.iter().fold(text.to_vec(), |text, (name, mark)| text.replace(mark, name)).into()
    }

    /// The rest of a path inside the probe's folder.
    pub fn inside<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        let rest = self.own_folders().iter().find_map(|folder| path.strip_prefix(folder.as_slice()))?;
        let rest = if rest.is_empty() { rest } else { rest.strip_prefix(b"/")? };
        (!rest.split_str("/").any(|step| step == b"..")).then_some(rest)
    }

    /// Whether a run of this probe could have made a file of this name, relative to its folder.
    fn may_make(&self, name: &[u8]) -> bool {
        let is_plain = |step: &[u8]| !matches!(step, b"" | b"." | b".." | b"CMakeFiles") && !step.contains(&0);
        self.has_files() && name.split_str("/").all(is_plain) && !self.is_left_out_of_key(name)
    }

    fn has_files(&self) -> bool {
        !matches!(self.purpose, Purpose::Query | Purpose::Python)
    }

    pub fn is_left_out_of_key(&self, name: &[u8]) -> bool {
        name.is_one_of(&UNREAD)
    }

    /// The contents of the probe's folder, by relative name, but for those that `skip` picks.
    pub fn read_folder(&self, skip: impl Fn(&[u8]) -> bool) -> io::Result<Files> {
        let (mut files, mut size) = (BTreeMap::new(), 0);
        let mut pending = if self.has_files() { vec![BString::default()] } else { Vec::new() };
        while let Some(folder) = pending.pop() {
            for entry in as_path(&join(&self.launch.folder, &folder)).read_dir()? {
                let entry = entry?;
                let name = join(&folder, as_bytes(&entry.file_name()));
                // Ninja's logs hold times, and say nothing to a build that starts from scratch.
                if self.is_left_out_of_key(&name) || name.starts_with(b".ninja_") || skip(&name) {
                    continue;
                }
                let status = entry.metadata()?;
                size += status.len();
                if status.is_dir() {
                    pending.push(name);
                } else if status.is_file() && size <= MAX_FOLDER_BYTES {
                    files.insert(name, std::fs::read(entry.path())?);
                } else {
                    return Err(io::Error::other("its folder holds a link, or more than 32 MiB"));
                }
            }
        }
        Ok(files)
    }

    fn make_key(&self) -> Digest {
        let Launch { program, args, merged, .. } = &self.launch;
        let mut files: Vec<_> =
            self.files.iter().map(|(name, text)| [self.generalise(name), self.generalise(text)]).collect();
        files.sort();
        Hasher::new(concat!("cmake probe 4 ", env!("CARGO_PKG_VERSION")))
            .add(*MACHINE)
            .add(self.place.portable(program))
            .add([u8::from(*merged)])
            .add_all(self.names.iter().map(|(_, mark)| mark))
            .add_all(args.iter().map(|arg| self.generalise(arg)))
            .add_all(files.iter().flatten())
            .finish()
    }
}

impl Action for Probe {
    fn key(&self) -> Digest {
        self.key
    }

    fn path_of(&self, output: &[u8]) -> Option<BString> {
        let name = self.particularise(output);
        self.may_make(&name).then(|| join(&self.launch.folder, &name))
    }

    fn place(&self) -> &Place {
        &self.place
    }

    fn adapt(&self, manifest: &mut Manifest) -> Result<(), Cause> {
        for (number, portable) in &manifest.portable_files {
            let Some(Fact::Content { path, digest }) = manifest.facts.get_mut(*number) else {
                return Err(Cause::Damaged);
            };
            let today = self.digests_of_script(path).filter(|[_, today]| today == portable);
            *digest = today.ok_or_else(|| Cause::HeaderChanged(path.to_string()))?[0];
        }
        Ok(())
    }

    fn makes_folder_for(&self, _output: &[u8]) -> bool {
        true
    }
}

/// What a probe learns without opening a file: the processor, for `-march=native`, and the kernel.
static MACHINE: LazyLock<Digest> = LazyLock::new(|| {
    let user = rustix::process::geteuid().as_raw().to_le_bytes();
    Hasher::new("machine")
        .add_all(host::processor())
        .add(rustix::system::uname().release().to_bytes())
        .add(user)
        .finish()
});

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(folder: &str, line: &str) -> Launch {
        let args: Vec<BString> = line.split(' ').map(Into::into).collect();
        Launch { program: args[0].clone(), args, environment: Default::default(), folder: folder.into(), merged: true }
    }

    #[test]
    fn only_what_cmake_runs_for_itself_is_a_probe() {
        let scratch = "/b/CMakeFiles/CMakeScratch/TryCompile-R6CyX4";
        for (folder, line, purpose) in [
            (scratch, "/usr/bin/gmake -f Makefile cmTC_c7fd2/fast", Some(Purpose::Build)),
            ("/b/CMakeFiles/CMakeTmp", "/usr/bin/ninja -v cmTC_c7fd2", Some(Purpose::Build)),
            (scratch, "/usr/bin/x86_64-linux-gnu-ld.gold --help", Some(Purpose::Query)),
            ("/b/CMakeFiles/3.25.1/CompilerIdC", "/usr/bin/cc CMakeCCompilerId.c", Some(Purpose::Identify)),
            (scratch, "./cmTC_c7fd2 cmTC_c7fd2", None),
            (scratch, "/usr/bin/qemu-arm /b/CMakeFiles/CMakeTmp/cmTC_c7fd2", None),
            (scratch, "/usr/bin/git --version", None),
            ("/b", "/usr/bin/ninja --version", None),
        ] {
            assert_eq!(purpose_of(&launch(folder, line)), purpose, "{line}");
        }
    }

    #[test]
    fn text_moves_from_one_build_folder_to_another() {
        let probe = |folder| Probe::recognise(launch(folder, "ld --help")).unwrap();
        let one = probe("/a/CMakeFiles/CMakeScratch/TryCompile-aaaaaa");
        let other = probe("/long/b/CMakeFiles/CMakeScratch/TryCompile-bbbbbb");
        let text = one.generalise(b"/a/CMakeFiles/CMakeScratch/TryCompile-aaaaaa/x.c:1: /a/x.h");
        assert_eq!(other.particularise(&text), "/long/b/CMakeFiles/CMakeScratch/TryCompile-bbbbbb/x.c:1: /a/x.h");
    }
}
