use std::io::Write;

use floodlit_proto::sha256;

use super::*;

const CONTENT: &[u8] = b"content";

fn input(path: &str, kind: Kind) -> Input {
    Input {
        path: path.to_owned(),
        kind: kind.into(),
        mode: 0o755,
        ..Input::default()
    }
}

fn file(path: &str) -> Input {
    Input {
        size: CONTENT.len() as u64,
        sha256: sha256(CONTENT).to_vec(),
        ..input(path, Kind::File)
    }
}

/// Returns how many files were copied.
fn lay_out(root: &Root, inputs: &[Input]) -> Result<usize, LayoutError> {
    let mut copies = 0;
    let set = InputSet {
        inputs: inputs.to_vec(),
    };
    root.lay_out(&set, |_, file| {
        copies += 1;
        file.write_all(CONTENT).map(|()| true)
    })?;
    Ok(copies)
}

#[test]
fn nothing_is_written_outside_the_root() {
    let folder = tempfile::tempdir().unwrap();
    let outside = folder.path().join("outside");
    fs::create_dir(&outside).unwrap();
    let root = Root::create(&folder.path().join("run")).unwrap();
    let link = Input {
        target: text::from_os(&outside),
        ..input("/link", Kind::Link)
    };
    lay_out(&root, &[link]).unwrap();
    for path in [
        "/../../outside/x",
        "/a/../x",
        "x",
        "",
        "/",
        "//x",
        "/x/",
        "/link/x",
    ] {
        let refusal = lay_out(&root, &[file(path)]);
        assert!(
            matches!(refusal, Err(LayoutError::Refused(_))),
            "{path}: {refusal:?}"
        );
    }
    lay_out(&root, &[input("/link", Kind::Folder), file("/link/x")]).unwrap();
    drop(root);
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
    assert!(!folder.path().join("run").exists());
}

#[test]
fn a_file_is_copied_again_only_if_it_changed() {
    let folder = tempfile::tempdir().unwrap();
    let root = Root::create(&folder.path().join("run")).unwrap();
    let read_only = Input {
        mode: 0o555,
        ..input("/a", Kind::Folder)
    };
    let looked_at = Input {
        sha256: Vec::new(),
        ..file("/a/b")
    };
    let content = || fs::read(root.path().join("a/b")).unwrap();
    assert_eq!(lay_out(&root, &[read_only, looked_at.clone()]).unwrap(), 0);
    assert_eq!(content(), [0; CONTENT.len()]);
    assert_eq!(
        lay_out(&root, &[file("/a/b"), file("/a/b"), looked_at]).unwrap(),
        1
    );
    assert_eq!(content(), CONTENT);
    fs::write(root.path().join("a/b"), "changed by a test").unwrap();
    assert_eq!(lay_out(&root, &[file("/a/b")]).unwrap(), 1);
    assert_eq!(content(), CONTENT);
    lay_out(
        &root,
        &[input("/a/b", Kind::Absent), input("/c/d", Kind::Absent)],
    )
    .unwrap();
    assert!(!root.path().join("a/b").exists() && !root.path().join("c").exists());
}

#[test]
fn a_late_arrival_disturbs_those_that_read_or_listed_it() {
    let folder = tempfile::tempdir().unwrap();
    let root = Root::create(&folder.path().join("run")).unwrap();
    lay_out(&root, &[file("/a/early")]).unwrap();
    let started = root.now();
    lay_out(&root, &[file("/a/early"), file("/a/late")]).unwrap();
    let listed = Input {
        sha256: vec![0; 32],
        ..input("/a", Kind::Folder)
    };
    let read = [
        file("/a/early"),
        input("/a", Kind::Folder),
        file("/a/late"),
        listed,
    ];
    let disturbed = read.map(|input| {
        let own = Some(InputSet {
            inputs: vec![input],
        });
        root.disturbed(
            &Observation {
                own,
                ..Observation::default()
            },
            started,
        )
    });
    assert_eq!(disturbed, [false, false, true, true]);
}
