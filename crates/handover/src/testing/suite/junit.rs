//! Results in the XML format of JUnit, which CI services read.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{Results, TestResult};
use crate::plumbing::terminal::printable;

const SUITE: &str = "handover";

type Xml = Writer<Vec<u8>>;

impl Results {
    /// Returns a JUnit report, with one test case for each test.
    pub fn to_junit(&self) -> String {
        let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
        let written = self.write_junit(&mut xml);
        written.expect("writing to memory does not fail");
        String::from_utf8_lossy(&xml.into_inner()).into_owned() + "\n"
    }

    fn write_junit(&self, xml: &mut Xml) -> io::Result<()> {
        let failures = self.total(|test| test.has_failed().into());
        let skipped = self.tests.len() - failures - self.total(|test| test.passed.into());
        let seconds: f64 = self.tests.iter().map(|test| test.seconds).sum();
        let totals = [
            ("name", SUITE.to_owned()),
            ("tests", self.tests.len().to_string()),
            ("failures", failures.to_string()),
            ("errors", "0".to_owned()),
            ("skipped", skipped.to_string()),
            ("time", format!("{seconds:.3}")),
        ];
        let totals = || totals.iter().map(|(key, value)| (*key, value.as_str()));

        let write_cases = |xml: &mut Xml| {
            for test in &self.tests {
                write_case(xml, test)?;
            }
            Ok(())
        };
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        let suites = xml.create_element("testsuites").with_attributes(totals());
        suites.write_inner_content(|xml| {
            let suite = xml.create_element("testsuite").with_attributes(totals());
            suite.write_inner_content(write_cases).map(drop)
        })?;
        Ok(())
    }
}

fn write_case(xml: &mut Xml, test: &TestResult) -> io::Result<()> {
    let name = allowed_in_xml(&test.name);
    let case = xml.create_element("testcase").with_attributes([
        ("name", name.as_str()),
        ("classname", SUITE),
        ("file", name.as_str()),
        ("time", format!("{:.3}", test.seconds).as_str()),
    ]);

    if test.passed && test.failures.is_empty() {
        case.write_empty()?;
    } else {
        case.write_inner_content(|xml| write_details(xml, test))?;
    }
    Ok(())
}

fn write_details(xml: &mut Xml, test: &TestResult) -> io::Result<()> {
    let details = allowed_in_xml(&test.to_string());
    let details = BytesText::new(&details);

    if test.passed {
        xml.create_element("system-out")
            .write_text_content(details)?;
    } else if test.has_failed() {
        let message = allowed_in_xml(&first_mismatch(test)).replace('\n', " ");
        let failure = xml.create_element("failure");
        let failure = failure.with_attribute(("message", message.as_str()));
        failure.write_text_content(details)?;
    } else {
        xml.create_element("skipped").write_empty()?;
    }
    Ok(())
}

fn first_mismatch(test: &TestResult) -> String {
    let Some(failure) = test.failures.first() else {
        return "too few runs passed".into();
    };
    let mismatch = &failure.mismatches[0];
    format!(
        "turn {}: {}: expected {}, got {}",
        failure.turn, mismatch.check, mismatch.expected, mismatch.got
    )
}

/// Replaces the characters that XML cannot hold even in escaped form.
fn allowed_in_xml(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
