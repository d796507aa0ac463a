//! Lits and caches that get in the way of probing.

use std::fs;

use crate::copy::{Copy, ran_in_python};

const COLON: &str =
    "    \"\"\"executeBuiltinColon - Discard arguments and exit with status 0.\"\"\"\n";

#[test]
fn a_lit_that_hangs_in_a_probe_runs_every_test_itself() {
    let copy = Copy::new("");
    let hang = "    import time; time.sleep(1000)\n";
    copy.edit("InprocBuiltins.py", COLON, hang);
    let ran = copy.run(&[]);
    assert!(ran_in_python(ran.expect_exit(0), "bystander"));
    assert!(ran.stderr.contains("did not end"), "{}", ran.stderr);
}

#[test]
fn a_damaged_answer_is_replaced() {
    let copy = Copy::new("");
    let popd = "    shenv.cwd = shenv.dirStack.pop()\n";
    copy.edit("InprocBuiltins.py", popd, "    os._exit(0)\n");
    assert!(copy.run(&[]).stderr.contains("`popd`"));
    let answer = copy.answers().remove(0);
    let whole = fs::read(&answer).unwrap();
    fs::write(&answer, &whole[..whole.len() / 2]).unwrap();
    assert!(copy.run(&[]).stderr.contains("`popd`"));
    assert_eq!(fs::read(&answer).unwrap(), whole);
}
