// The borrow checker refuses this, and points at the right line.
// RUN: not %rustc --crate-type lib --emit metadata -o "%t" "%s" 2>&1 | %check "%s"

pub fn twice(text: String) -> (String, String) {
    // CHECK:      error[E0382]: use of moved value: `text`
    // CHECK-NEXT: use-after-move.rs:[[#@LINE+1]]:12
    (text, text)
}
