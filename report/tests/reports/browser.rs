//! The HTML page, in the Chromium that `FLOODLIT_TEST_CHROMIUM` names.

use std::ops::{Deref, DerefMut};

use floodlit_report::{Code, PageOptions, TestRecord, write_html};
use serde_json::{Value, json};

use crate::chromium::Browser;
use crate::support::{HOSTILE, passed_only_plainly, record, stale, written};

const HELPERS: &str = r#"
  const texts = (selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent);
  const type = (text) => {
    const box = document.querySelector("input");
    box.value = text;
    box.dispatchEvent(new Event("input"));
  };
"#;

/// A browser that has a report open.
pub struct Page {
    browser: Browser,
    file: tempfile::NamedTempFile,
}

impl Page {
    pub fn of(tests: &[TestRecord]) -> Page {
        Page::showing(&html(tests))
    }

    pub fn showing(html: &str) -> Page {
        let file = tempfile::Builder::new().suffix(".html").tempfile().unwrap();
        std::fs::write(&file, html).unwrap();
        let browser = Browser::new(1000, 700);
        let mut page = Page { browser, file };
        page.go("");
        page
    }

    pub fn show(&mut self, tests: &[TestRecord]) {
        std::fs::write(&self.file, html(tests)).unwrap();
        self.go("");
    }

    /// Loads the page afresh, at that fragment.
    pub fn go(&mut self, fragment: &str) {
        let url = format!("file://{}{fragment}", self.file.path().display());
        self.open("about:blank");
        self.open(&url);
    }
}

impl Deref for Page {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.browser
    }
}

impl DerefMut for Page {
    fn deref_mut(&mut self) -> &mut Browser {
        &mut self.browser
    }
}

fn html(tests: &[TestRecord]) -> String {
    written(tests, |out, run| {
        write_html(out, run, &PageOptions::default())
    })
}

/// An expression for the texts of the elements that match.
pub fn texts(selector: &str) -> String {
    format!("{{ {HELPERS} texts({}) }}", json!(selector))
}

/// Uses the page as a reader would, and leaves what it saw in `seen`.
const READER: &str = r##"
  const seen = {
    title: document.title,
    counts: texts("#counts span"),
    compared: texts(".compare pre"),
    marked: texts("mark"),
    logs: texts("article details pre"),
    timeline: texts("#timeline p")[0],
    slowest: texts("#slowest .row span")[1],
    firstRow: texts("#tests .row span")[0],
    injected: [window.ran ?? 0, document.images.length, document.scripts.length],
  };
  document.querySelector("#tests button").click();
  seen.rowsAfterMore = texts("#tests .row").length;
  type("PASS p/1234");
  seen.byName = texts("#tests .row");
  type("sugar");
  seen.byLog = texts("h4");
"##;

#[test]
fn the_page_explains_searches_and_keeps_output_as_text() {
    let mut tests = vec![
        stale("a", "add salt now", "add sugar now"),
        record(HOSTILE, Code::FAIL, HOSTILE),
        record("slow", Code::PASS, ""),
    ];
    (tests[0].start, tests[2].start) = (Some(100.0), Some(100.0));
    (tests[2].slot, tests[2].elapsed) = (1, Some(4.0));
    tests.extend((0..2000).map(|n| record(&format!("p/{n}"), Code::PASS, "")));
    let options = PageOptions {
        title: Some("</title><b>Linux".into()),
        ..PageOptions::default()
    };
    let page = written(&tests, |out, run| write_html(out, run, &options));
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(!page.contains("<!--") && !page.contains("http:") && !page.contains("https:"));

    let seen = read_in_chromium(&page, READER);
    assert_eq!(seen["title"], "</title><b>Linux");
    assert_eq!(
        seen["counts"],
        json!(["2 failed", "2,001 passed", "0 skipped", "1.50 s"])
    );
    assert_eq!(seen["compared"], json!(["add salt now", "add sugar now"]));
    assert_eq!(seen["marked"], json!(["salt", "sugar"]));
    let log = seen["logs"][0].as_str().unwrap();
    assert!(log.contains("</details>\n</script><script>window.ran=1</script>\n<!-- <img"));
    assert_eq!(seen["injected"], json!([0, 0, 2]));
    assert_eq!(
        seen["timeline"],
        "Workers were busy 53% of the time. \
         demo :: slow held the run up: it ran alone for 3.75 s."
    );
    assert_eq!(seen["slowest"], "demo :: slow");
    assert_eq!(seen["firstRow"], "FAIL");
    assert_eq!(seen["rowsAfterMore"], 200);
    assert_eq!(seen["byName"], json!(["PASSdemo :: p/12340.25 s"]));
    assert_eq!(seen["byLog"], json!(["FAILdemo :: a"]));
}

#[test]
fn a_test_that_passed_only_plainly_has_a_card_that_says_it_passed() {
    let tests = [
        stale("a", "salt", "sugar"),
        passed_only_plainly("b", &stale("b", "tea", "coffee").output),
        passed_only_plainly("c", HOSTILE),
    ];
    let page = written(&tests, |out, run| {
        write_html(out, run, &PageOptions::default())
    });
    let reader = r##"
      const seen = {
        counts: texts("#counts span").slice(0, 4),
        failed: texts("h4 .failed + span"),
        passed: texts("h4 .passed + span"),
        logs: texts("#failed-attempts:not([hidden]) details pre"),
        injected: [window.ran ?? 0, document.images.length],
      };
      type("coffee");
      seen.byLog = texts("h4 span");
    "##;
    let seen = read_in_chromium(&page, reader);
    assert_eq!(
        seen["counts"],
        json!([
            "1 failed",
            "2 passed",
            "0 skipped",
            "2 passed only without shortcuts"
        ])
    );
    assert_eq!(seen["failed"], json!(["demo :: a"]));
    assert_eq!(seen["passed"], json!(["demo :: b", "demo :: c"]));
    assert!(
        seen["logs"][1]
            .as_str()
            .unwrap()
            .contains("</script><script>window.ran=1")
    );
    assert_eq!(seen["injected"], json!([0, 0]));
    assert_eq!(
        seen["byLog"],
        json!(["PASS", "demo :: b", "passed only without shortcuts"])
    );
}

/// Runs the script `reader` on the page, and gives back its `seen`.
fn read_in_chromium(page: &str, reader: &str) -> Value {
    Page::showing(page).value(&format!("{{ {HELPERS} {reader} seen }}"))
}
