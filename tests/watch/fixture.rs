//! A project whose build copies `src/tool.c`, which is a shell script, to `bin/tool`.

use std::fs;

use crate::support::terminal::Terminal;
use crate::support::{Project, wait_until};

const WAITING: &str = "waiting for a save";
pub const BUILD: &str = "cmp -s src/tool.c bin/tool || cp src/tool.c bin/tool";

/// `config` is added to the suite's, which prints `loading` whenever it is read.
pub fn project(config: &str) -> Project {
    let project = Project::with_config(&format!("print('loading')\n{config}"));
    fs::create_dir(project.path(".git")).unwrap();
    project.write(".gitignore", "/bin\n/ignored\n");
    project.write("ignored/nothing", "");
    project.script("src/tool.c", "true");
    project.script("bin/tool", "true");
    project.test("uses", &["tool"]);
    project.test("other", &["true"]);
    set_build(&project, BUILD);
    project
}

pub fn set_build(project: &Project, command: &str) {
    let settings = format!("[run]\npaths = ['suite']\nbuild = '''{command}'''\n");
    project.write("floodlit.toml", settings);
}

pub struct Watch {
    pub terminal: Terminal,
    /// How much of the terminal's text has been given out.
    seen: usize,
}

impl Watch {
    pub fn start(project: &Project, flags: &[&str]) -> Watch {
        let mut command = project.floodlit_for_terminal();
        command.args(["watch", "--no-progress-bar", "--print-result-after=all"]);
        command.args(flags);
        let terminal = Terminal::start(command);
        Watch { terminal, seen: 0 }
    }

    /// All that is printed until floodlit next waits.
    #[track_caller]
    pub fn round(&mut self) -> String {
        let end = |text: &str| Some(text[self.seen..].find(WAITING)? + self.seen + WAITING.len());
        self.terminal.wait_for(WAITING);
        wait_until("a round ends", || end(&self.terminal.text()).is_some());
        let text = self.terminal.text();
        let end = end(&text).unwrap();
        text[std::mem::replace(&mut self.seen, end)..end].to_owned()
    }

    #[track_caller]
    pub fn interrupt(mut self) {
        self.terminal.type_keys("\x03");
        assert_eq!(self.terminal.finish(), Some(0), "{}", self.terminal.text());
    }
}

/// In one step, so that no round sees half of it.
pub fn save(project: &Project, file: &str, content: &str) {
    let path = project.path(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    project.write("ignored/saved", content);
    project.set_mode("ignored/saved", 0o755);
    fs::rename(project.path("ignored/saved"), path).unwrap();
}

/// Waits until a process has written its id to `ignored/pid`, and takes it.
pub fn take_pid(project: &Project) -> String {
    let file = project.path("ignored/pid");
    let read = || fs::read_to_string(&file).unwrap_or_default();
    wait_until("a process starts", || read().ends_with('\n'));
    let pid = read().trim().to_owned();
    fs::remove_file(&file).unwrap();
    pid
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, words: &str) {
    assert!(!text.contains(words), "{words:?} is in:\n{text}");
}
