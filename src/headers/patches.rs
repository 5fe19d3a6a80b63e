//! Edits to libraries that NVRTC cannot compile as they are, whatever the options and macros.

use bstr::ByteSlice;

/// A file's name, text in it, and the replacement, which has as many lines.
///
/// NVRTC refuses a static variable whose constructor does something, even where no kernel uses it.
const PATCHES: &[(&str, &str, &str)] = &[
    // Eigen 3.4 and 5 keep the CPU's cache sizes here. A local variable holds the same defaults.
    ("GeneralBlockPanelKernel.h", "static CacheSizes m_cacheSizes;", "CacheSizes m_cacheSizes;"),
    // Eigen 3.4's `lastp1` and `end` hold no data, so an empty constructor makes the same objects.
    ("SymbolicIndex.h", "\n  AddExpr(const Arg0& arg0,", "\n  AddExpr() {} AddExpr(const Arg0& arg0,"),
    ("IndexedViewHelper.h", " lastp1(last+fix<1>());", " lastp1;"),
    ("IndexedViewHelper.h", " end_t  end  = Eigen::lastp1;", " end_t end;"),
];

pub fn apply(file_name: &[u8], text: Vec<u8>) -> Vec<u8> {
    let patches = PATCHES.iter().filter(|(name, ..)| name.as_bytes() == file_name);
    patches.fold(text, |text, (_, old, new)| text.replace(old, new))
}
