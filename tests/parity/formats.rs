//! Test formats that are written in Python keep their results.

use crate::run_both;
use crate::support::{Project, real_lit};

const FORMAT: &str = "
import os, lit.formats, lit.Test

class Generating(lit.formats.ShTest):
    def getTestsForPath(self, suite, path, lit_config, config):
        generated = os.path.join(suite.exec_root, 'generated.test')
        os.makedirs(suite.exec_root, exist_ok=True)
        with open(generated, 'w') as file:
            file.write('RUN: true')
        if path == ('seed.test',):
            yield lit.Test.Test(suite, (generated,), config)

    def execute(self, test, lit_config):
        result = super().execute(test, lit_config)
        result.addMicroResult('part', lit.Test.Result(lit.Test.PASS))
        return result
";

#[test]
fn a_format_may_name_a_test_by_an_absolute_path_and_add_untimed_parts() {
    let project = Project::with_config(
        "import sys; sys.path.append(root)\nimport own\nconfig.test_format = own.Generating()",
    );
    project.write("own.py", FORMAT);
    project.write("suite/seed.test", "");
    let (theirs, ours) = run_both(&project, &real_lit());
    assert_eq!(Vec::from_iter(ours.codes().into_values()), ["PASS", "PASS"]);
    assert_eq!(ours.codes(), theirs.codes());

    project
        .call(&["suite", "-o", "results.json"])
        .expect_exit(0);
    assert_eq!(
        project
            .read("results.json")
            .matches("\"elapsed\": null")
            .count(),
        1
    );
}
