//! The script that `show` prints. An outer shell prepares the files, and starts an inner one that has
//! only the test's environment.

use floodlit_lit_compat::python_text::shlex_quote;
use floodlit_lit_compat::syntax::bash_setup;
use floodlit_proto::{Job, Shell, TEMPORARY_FOLDER_VARIABLES};

use super::test::ChosenTest;
use crate::Failure;

pub fn write(test: &ChosenTest) -> Result<String, Failure> {
    let (job, commands) = (&test.job, commands(test)?);
    let mut end = String::from("END_OF_TEST");
    while commands.contains(&end) {
        end.push('_');
    }
    let shell = match job.shell() {
        Shell::Internal => r#""$BASH""#.to_owned(),
        _ => Vec::from_iter(job.interpreter.iter().map(|word| shlex_quote(word))).join(" "),
    };
    let (heading, files, variables) = (heading(test), prepare_files(job), variables(job));
    // The parentheses make it safe to paste. The commands come on descriptor 3, so that no tool can
    // read them as its input.
    Ok(format!(
        "#!/usr/bin/env bash\n{heading}(\n{files}\
         : | env -i \\\n{variables}  {shell} /dev/fd/3 3<<'{end}'\nexec 3<&-\n{commands}{end}\n)\n"
    ))
}

fn comment(text: &str) -> String {
    format!("# {}\n", text.replace(char::is_control, " "))
}

fn heading(test: &ChosenTest) -> String {
    let job = &test.job;
    let mut text = comment(&job.name);
    if job.shell() == Shell::Internal && !job.scratch_base.is_empty() {
        text += &comment("Its commands are translated from lit's internal shell.");
    }
    if test.expect_failure {
        text += &comment("It is expected to fail. This script's status is that of its commands.");
    }
    if job.retries > 0 {
        text += &comment("A run tries it again after a failure, and this script does not.");
    }
    if job.timeout_seconds > 0 {
        let seconds = job.timeout_seconds;
        text += &comment(&format!(
            "A run stops it after {seconds} s, and this script does not."
        ));
    }
    text
}

fn prepare_files(job: &Job) -> String {
    let directory = shlex_quote(&job.directory);
    let mut lines = vec![format!("mkdir -p {directory} && cd {directory}")];
    if !job.scratch_base.is_empty() {
        let scratch = shlex_quote(&format!("{}.tmp", job.scratch_base));
        lines.push(format!(r#"t={scratch} && mkdir -p "$(dirname "$t")""#));
        // A test may have left a folder that its owner cannot write to.
        let unlock = r#"find "$t"* -type d -exec chmod u+rwx {} \; 2>/dev/null"#;
        lines.push(format!(r#"{unlock}; rm -rf "$t"*"#));
    }
    if !job.preserve_tmp {
        lines.push(r#"temporary=$(mktemp -d) && trap 'rm -rf "$temporary"' EXIT"#.into());
    }
    lines.iter().map(|it| format!("{it} || exit\n")).collect()
}

fn variables(job: &Job) -> String {
    let fixed = (job.env.iter()).map(|(name, value)| shlex_quote(&format!("{name}={value}")));
    let temporary = TEMPORARY_FOLDER_VARIABLES.map(|name| format!(r#"{name}="$temporary""#));
    let all = fixed.chain((!job.preserve_tmp).then(|| temporary.join(" ")));
    all.map(|it| format!("  {it} \\\n")).collect()
}

fn commands(test: &ChosenTest) -> Result<String, Failure> {
    let job = &test.job;
    let lines = (0..job.lines.len()).map(|index| test.line(index, None));
    let lines = lines.collect::<Result<Vec<_>, _>>()?;
    let mut text = bash_setup(job, &lines);
    // lit has bash trace the commands, and a test can see that. Its internal shell traces nothing.
    text += match job.shell() {
        Shell::Internal => "set -v\n",
        _ => "set -vx\n",
    };
    for (line, original) in lines.iter().zip(&job.lines) {
        text += &format!("\n{}", comment(&original.label));
        text.extend(line.differences.iter().map(|it| comment(it)));
        text += &format!("{} || exit\n", line.text);
    }
    Ok(text)
}
