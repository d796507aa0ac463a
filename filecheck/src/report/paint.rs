//! Output with optional ANSI colours.

#[derive(Clone, Copy)]
pub enum Style {
    Plain,
    Bold,
    Grey,
    Red,
    Green,
    Blue,
    Magenta,
    Cyan,
    OnCyan,
}

pub struct Painter {
    pub bytes: Vec<u8>,
    pub has_color: bool,
}

impl Painter {
    pub fn new(has_color: bool) -> Self {
        let bytes = Vec::new();
        Painter { bytes, has_color }
    }

    pub fn write(&mut self, text: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(text.as_ref());
    }

    pub fn switch_to(&mut self, style: Style) {
        if self.has_color {
            self.write(match style {
                Style::Plain => "\x1b[0m",
                Style::Bold => "\x1b[1m",
                Style::Grey => "\x1b[0;1;30m",
                Style::Red => "\x1b[0;1;31m",
                Style::Green => "\x1b[0;1;32m",
                Style::Blue => "\x1b[0;1;34m",
                Style::Magenta => "\x1b[0;1;35m",
                Style::Cyan => "\x1b[0;1;36m",
                Style::OnCyan => "\x1b[0;1;46m",
            });
        }
    }

    pub fn styled(&mut self, style: Style, text: impl AsRef<[u8]>) {
        self.switch_to(style);
        self.write(text);
        self.switch_to(Style::Plain);
    }
}
