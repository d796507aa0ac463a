use crate::support::{Project, Ran};

/// A second suite, whose config waits until `a` has run, and then does this.
fn run_beside_config(project: &Project, action: &str, flags: &[&str]) -> Ran {
    let config = format!(
        "import os, time, lit.formats
config.name, config.suffixes, config.test_format = 'late', ['.test'], lit.formats.ShTest()
for _ in range(12000):
    if os.path.exists('out/Output/a.test.tmp.ran'): break
    time.sleep(0.01)
time.sleep(0.2)
{action}"
    );
    project.write("late/lit.cfg.py", config);
    project.write("late/z.test", "RUN: true");
    project.run(&[&["late", "-j2"], flags].concat())
}

#[test]
fn a_pass_from_before_a_config_changed_its_input_does_not_stand() {
    for (output, flags) in [("%t", &["--no-cache"][..]), ("%t", &[]), ("outside", &[])] {
        let project = Project::new();
        project.write("data", "good");
        let read = format!("grep good %{{root}}/data > {output}");
        project.test("a", &[&read, "touch %t.ran"]);
        let ran = run_beside_config(&project, "open('data', 'w').write('evil')", flags);
        assert_eq!(ran.test("a").code, "FAIL", "{output} {flags:?}");
    }
}

#[test]
fn a_test_that_only_changed_its_own_input_is_not_run_again() {
    let project = Project::new();
    project.test("a", &["echo ran >> %{root}/log", "touch %t.ran"]);
    run_beside_config(&project, "", &[]).expect_exit(0);
    assert_eq!(project.read("log"), "ran\n");
}
