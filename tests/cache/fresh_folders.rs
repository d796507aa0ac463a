//! Configs that call `mkdtemp`.

use crate::fixture::{expect_failing, fill_cache};
use crate::support::Project;

fn config(ending: &str) -> String {
    format!(
        "import atexit, shutil, tempfile
fresh = tempfile.mkdtemp(prefix='home-')
atexit.register(shutil.rmtree, fresh)
config.environment['FRESH'] = fresh
config.substitutions.append(('%{{fresh}}', fresh))
{ending}"
    )
}

#[test]
fn the_random_name_is_left_out_and_what_the_folder_holds_is_not() {
    let project = Project::with_config(&config(""));
    project.test("absent", &["test ! -e %{fresh}/made"]);
    project.test("empty", &["ls %{fresh} | not grep ."]);
    project.test("variable", &["sh -c 'test ! -e $FRESH/made'"]);
    fill_cache(&project);
    project.configure(&config("open(os.path.join(fresh, 'made'), 'w').close()"));
    expect_failing(&project, &["absent", "empty", "variable"]);
}

#[test]
fn a_test_that_leaves_a_file_there_always_runs() {
    let project = Project::with_config(&config(""));
    project.test("a", &["echo a > %{fresh}/made"]);
    project.test("b", &["cat %{fresh}/made"]);
    for _ in 0..2 {
        let ran = project.run(&["-j1", "--order=lexical"]);
        assert!(!ran.expect_exit(0).test("a").cached);
    }
}

#[test]
fn the_name_of_an_older_folder_counts() {
    let make = || {
        let mut builder = tempfile::Builder::new();
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        builder.suffix("-folder_1").tempdir().unwrap()
    };
    let (one, project) = (make(), Project::new());
    let other = one.path().to_str().unwrap().replace("folder_1", "folder_2");
    project.configure("config.substitutions.append(('%{folder}', lit_config.params['folder']))");
    project.test("a", &["echo %{folder} | grep folder_1"]);
    // The folder is made before floodlit starts, by more than the clocks can differ.
    std::thread::sleep(std::time::Duration::from_millis(300));
    let run = |folder: &str| project.run(&["--param", &format!("folder={folder}")]);
    run(one.path().to_str().unwrap()).expect_exit(0);
    std::fs::rename(one.path(), &other).unwrap();
    let ran = run(&other);
    std::fs::rename(&other, one.path()).unwrap();
    ran.expect_exit(1);
}
