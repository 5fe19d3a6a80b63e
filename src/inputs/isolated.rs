//! The environment that pip, uv and `build` make for one build of a Python package, in a folder with a random name.

use crate::bytes::{AnyOf, as_path};
use crate::process::Environment;
use bstr::{BString, ByteSlice};

/// Each of them puts a folder inside it on `PATH`. It must exist, or what is absent from it would be a fact about
/// another folder.
pub fn isolated_folder(path_variable: &[u8]) -> Option<BString> {
    by_name(path_variable).filter(|folder| as_path(folder).is_dir())
}

fn by_name(path_variable: &[u8]) -> Option<BString> {
    path_variable.split_str(":").filter(|folder| folder.starts_with(b"/")).find_map(|folder| {
        let (mut end, mut parent) = (0, b"".as_slice());
        for step in folder[1..].split_str("/") {
            end += 1 + step.len();
            let is_of_uv = parent.starts_with(b"builds-v") && step.starts_with(b".tmp");
            if is_of_uv || step.starts_with_any(&["pip-build-env-", "build-env-"]) {
                return Some(folder[..end].into());
            }
            parent = step;
        }
        None
    })
}

/// The same variables with a mark in place of that folder. Only a result whose facts about the folder are relative to
/// it may rest on these.
pub fn without_isolated_folder(environment: &Environment) -> Option<Environment> {
    let folder = isolated_folder(environment.get("PATH")?)?;
    Some(environment.iter().map(|(name, value)| (name.clone(), value.replace(&folder, "\0").into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_made_for_one_build_counts() {
        for (path, folder) in [
            ("/tmp/pip-build-env-a1/overlay/bin:/bin", Some("/tmp/pip-build-env-a1")),
            ("/bin:/c/uv/builds-v0/.tmpA1/bin", Some("/c/uv/builds-v0/.tmpA1")),
            ("/home/a/.venv/bin:/tmp/.tmpA1/bin::build-env-a1", None),
        ] {
            assert_eq!(by_name(path.as_bytes()), folder.map(BString::from), "{path}");
        }
    }
}
