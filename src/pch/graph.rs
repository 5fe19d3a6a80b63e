//! Which of a compile's files include which. It ignores conditionals, so it serves only for estimates.

use crate::bytes::{as_path, join, split_path, tidy};
use crate::inputs::directives::{Include, Operand};
use crate::inputs::{Inputs, SourceFile};
use bstr::{BString, ByteSlice};
use foldhash::HashMap;

/// For each file of a compile, whether it is in the set.
pub type FileSet = Vec<bool>;

pub struct Graph<'a> {
    /// The source comes first.
    pub files: &'a [SourceFile],
    /// For each file: the names that it includes, each with the file that it leads to.
    pub includes: Vec<Vec<(BString, usize)>>,
    folders: &'a [BString],
    by_name: HashMap<&'a [u8], Vec<usize>>,
}

impl<'a> Graph<'a> {
    /// `folders` is the search path.
    pub fn new(inputs: &'a Inputs, folders: &'a [BString]) -> Self {
        let files = inputs.files.as_slice();
        let mut by_name: HashMap<_, Vec<_>> = HashMap::default();
        for (number, file) in files.iter().enumerate() {
            by_name.entry(split_path(&file.path).1).or_default().push(number);
        }
        let mut graph = Self { files, includes: Vec::new(), folders, by_name };
        let includes_of = |(number, file): (usize, &SourceFile)| {
            let edge = |include: &Include| {
                let (name, beside) = match &include.operand {
                    Operand::Quoted(name) => (name, Some(split_path(&file.path).0)),
                    Operand::Angled(name) => (name, None),
                    _ => return None,
                };
                graph.resolve(name, beside, Some(number)).map(|target| (name.clone(), target))
            };
            file.includes.iter().filter_map(edge).collect()
        };
        graph.includes = files.iter().enumerate().map(includes_of).collect();
        graph
    }

    /// The file that `name` leads to from `includer`, which is passed over as `#include_next` does.
    pub fn resolve(&self, name: &[u8], beside: Option<&[u8]>, includer: Option<usize>) -> Option<usize> {
        let namesakes = self.by_name.get(split_path(name).1)?.iter().copied().filter(|&file| Some(file) != includer);
        let namesakes: Vec<_> = namesakes.collect();
        if let [only] = namesakes[..]
            && self.files[only].path.ends_with_str(name)
        {
            return Some(only);
        }
        let mut places = beside.into_iter().chain(self.folders.iter().map(|folder| folder.as_slice()));
        places.find_map(|folder| {
            let path = join(folder, name);
            let is_it =
                |other: &[u8]| other == path || name.starts_with(b".") && tidy(as_path(other)) == tidy(as_path(&path));
            namesakes.iter().copied().find(|&file| is_it(&self.files[file].path))
        })
    }

    /// Whether `<name>` leads to this file from anywhere.
    pub fn is_on_search_path(&self, name: &[u8], file: usize) -> bool {
        self.folders.iter().any(|folder| join(folder, name) == self.files[file].path)
    }

    /// These files and all that they include.
    pub fn reach(&self, start: impl IntoIterator<Item = usize>) -> FileSet {
        let (mut reached, mut pending) = (vec![false; self.files.len()], Vec::from_iter(start));
        while let Some(file) = pending.pop() {
            if !std::mem::replace(&mut reached[file], true) {
                pending.extend(self.includes[file].iter().map(|(_, target)| target));
            }
        }
        reached
    }

    pub fn bytes(&self, counts: impl Fn(usize) -> bool) -> u64 {
        self.files.iter().enumerate().filter(|(file, _)| counts(*file)).map(|(_, file)| file.stamp.size()).sum()
    }
}
