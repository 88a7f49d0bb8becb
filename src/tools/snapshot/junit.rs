//! A run's verdicts as JUnit XML, which CI services display.

use maud::html;

use super::{TestCase, TestVerdict};

pub fn junit(cases: &[TestCase]) -> String {
    let count = |is_wanted: fn(&TestVerdict) -> bool| cases.iter().filter(|case| is_wanted(&case.verdict)).count();
    let failures = count(|verdict| matches!(verdict, TestVerdict::Failed(_)));
    let errors = count(|verdict| matches!(verdict, TestVerdict::Refused(_)));
    let total = format!("{:.3}", cases.iter().map(|case| case.seconds).fold(0.0, |sum, each| sum + each));
    let document = html! {
        testsuites {
            testsuite name="warpsim" tests=(cases.len()) failures=(failures) errors=(errors) time=(total) {
                @for case in cases { "\n" (testcase(case)) }
                "\n"
            }
        }
    };
    // XML 1.0 has no way at all to write these characters.
    let is_forbidden = |c: char| c < ' ' && !"\t\n\r".contains(c) || matches!(c, '\u{fffe}' | '\u{ffff}');
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", document.0.replace(is_forbidden, "\u{fffd}"))
}

fn testcase(case: &TestCase) -> maud::Markup {
    let problems = case.verdict.problems();
    let message = problems.first().and_then(|first| first.message.lines().next());
    let details: String = problems.iter().map(|problem| problem.render(false)).collect();
    html! {
        testcase classname="warpsim" name=(case.path.display()) file=(case.path.display())
            time=(format!("{:.3}", case.seconds)) {
            @match case.verdict {
                TestVerdict::Failed(_) => failure message=[message] { (details) },
                TestVerdict::Refused(_) => error message=[message] { (details) },
                _ => {},
            }
        }
    }
}
