//! Each module of the crate uses only those declared above it in `lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

fn rust_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// The first name in each path from the crate's root, in a module `depth` levels below that.
fn roots(source: &str, depth: usize) -> Vec<String> {
    let code: String = source.lines().flat_map(|line| line.split("//").next()).collect();
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let name = |path: &str| {
        let is_in_name = |letter: &char| letter.is_alphanumeric() || "_*".contains(*letter);
        path.trim_start().chars().take_while(is_in_name).collect::<String>()
    };
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        names.push(name(path));
        let mut braces = 0;
        for (at, letter) in path.char_indices() {
            braces += i32::from(letter == '{') - i32::from(letter == '}');
            match (braces, letter) {
                (..=0, _) => break,
                (1, '{' | ',') => names.push(name(&path[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn every_form_of_path_is_read() {
    let source = "use crate::{a::{x, y}, b}; // crate::c\n super::super::d::f(super::e, crate::F)";
    assert_eq!(roots(source, 2), ["a", "b", "d", "F"]);
}

#[test]
fn no_module_uses_a_later_one() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let modules: Vec<_> = lib
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'))
        .collect();
    assert!(modules.contains(&"kernel") && modules.contains(&"plan"));

    // Other names that the root exports are refused, since they hide where they come from.
    let (mut allowed, mut faults) = (vec!["Error", "Result"], Vec::new());
    for module in modules {
        allowed.push(module);
        for file in rust_files(src.join(module)) {
            let name = file.strip_prefix(&src).unwrap();
            let depth = name.iter().count() - usize::from(name.ends_with("mod.rs"));
            for root in roots(&fs::read_to_string(&file).unwrap(), depth) {
                if !allowed.contains(&root.as_str()) {
                    faults.push(format!("{} uses crate::{root}", name.display()));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
