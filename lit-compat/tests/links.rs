//! Links between the folders of a `[suite]` neither multiply its tests nor lose one.
#![cfg(unix)]

mod common;

use common::{Folder, NEWEST, load};
use floodlit_lit_compat::LoadOptions;

fn described() -> Folder {
    let folder = Folder::new();
    folder.write("suite/floodlit.toml", "[suite]\nsuffixes = ['.t']");
    folder
}

fn link(folder: &Folder, name: &str, target: &str) {
    std::os::unix::fs::symlink(folder.root.join(target), folder.root.join(name)).unwrap();
}

fn paths(folder: &Folder, input: &str) -> Vec<String> {
    let inputs = vec![folder.root.join(input)];
    let discovery = load(&LoadOptions {
        inputs,
        ..folder.options(NEWEST)
    });
    discovery
        .tests
        .iter()
        .map(|it| it.path().to_owned())
        .collect()
}

#[test]
fn folders_that_link_to_each_other_give_each_test_once() {
    let folder = described();
    let names = ["a", "b", "c", "d", "e", "f"];
    for name in names {
        folder.write(format!("suite/{name}/x.t"), "");
        for other in names {
            link(
                &folder,
                &format!("suite/{name}/to-{other}"),
                &format!("suite/{other}"),
            );
        }
    }
    assert_eq!(paths(&folder, "suite"), names.map(|it| format!("{it}/x.t")));
    assert_eq!(paths(&folder, "suite/a").len(), names.len());
}

#[test]
fn a_circle_that_leaves_the_suite_is_followed_once() {
    let folder = described();
    folder.write("suite/a/x.t", "");
    folder.write("outside/y.t", "");
    link(&folder, "suite/a/out", "outside");
    link(&folder, "outside/back", "suite/a");
    assert_eq!(paths(&folder, "suite"), ["a/out/y.t", "a/x.t"]);
}

#[test]
fn a_chain_of_double_links_does_not_double_at_each_step() {
    let folder = described();
    folder.write("suite/12/x.t", "");
    for step in 0..12 {
        folder.write(format!("suite/{step}/other"), "");
        for name in ["left", "right"] {
            link(
                &folder,
                &format!("suite/{step}/{name}"),
                &format!("suite/{}", step + 1),
            );
        }
    }
    assert_eq!(
        paths(&folder, "suite"),
        ["11/left/x.t", "11/right/x.t", "12/x.t"]
    );
}
